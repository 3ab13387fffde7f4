"""Composes the job as it would be with a revision's retriever, strategy and provider."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from recoeval.config.composition import JobConfig, key_path
from recoeval.config.jobs import job_of
from recoeval.config.library import Library
from recoeval.config.overrides import Override
from recoeval.config.sweeps import job_configs_of
from recoeval.config.trees import assign, select
from recoeval.model.errors import InputError
from recoeval.model.job import Job
from recoeval.pipeline.against.checkout import Checkout, NoComparisonError
from recoeval.pipeline.gate.confirming import reseeded
from recoeval.pipeline.workspace import SYSTEM_GROUPS, NewSide

# They say where a user's own system is, and nothing of how it behaves.
_LOCATING_KEYS = ("target", "argv", "url", "path", "users", "items")
_BUDGET_KEYS = ("max_calls", "max_usd", "model_prices")


class OldConfig(NamedTuple):
    """`job_config` has the old system with today's case, and `whole` is the revision's own."""

    job_config: JobConfig
    whole: JobConfig


def old_config(side: NewSide, checkout: Checkout, revision: str) -> OldConfig:
    def hides(file: Path) -> bool:
        """An untracked config is a part of the change, unless it is of what both sides share."""
        is_linked = file.is_relative_to(checkout.copy) and checkout.is_shared(file)
        return is_linked and file.parent.name not in ("case", "judge", "drift")

    folders = map(checkout.in_copy, side.config_dirs)
    library = Library(
        checkout.current_folder, [folder for folder in folders if folder.is_dir()], hides
    )
    experiment = side.job.experiment
    if experiment is not None and not _has_experiment(library, side, experiment):
        text = f"The experiment {experiment} does not exist at {revision}"
        raise NoComparisonError("new-experiment", text, is_new=True)
    with fitting(revision), quiet():
        whole = _counterpart(side.job_config, job_configs_of(_for_both_sides(side), library))
    if whole is None:
        text = f"At {revision}, the experiment {experiment} has no job like {side.job.label.name}"
        raise NoComparisonError("new-job", text, is_new=True)
    groups = set(SYSTEM_GROUPS)
    job_config = replace(
        side.job_config,
        tree=side.job_config.tree | {group: whole.tree.get(group) for group in groups},
        choices=side.job_config.choices | {group: whole.choices[group] for group in groups},
        chosen=side.job_config.chosen - groups | whole.chosen & groups,
        layers=whole.layers,
        overrides=whole.overrides,
        idle_deletions=(),
    )
    return OldConfig(job_config, whole)


def _has_experiment(library: Library, side: NewSide, name: str) -> bool:
    """A user's experiment is not the bundled one of the same name."""
    today = Library(Path.cwd(), side.config_dirs).options("experiment", bundled=False)
    if name in today:
        return name in library.options("experiment", bundled=False)
    return name in library.experiments()


@contextmanager
def fitting(revision: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        text = f"The system of {revision} cannot be set up on today's case: {error.one_line()}."
        raise NoComparisonError("old-config-unfit", text) from None


@contextmanager
def quiet() -> Iterator[None]:
    """Warnings about a revision's config or data would be taken for today's."""
    logger = logging.getLogger("recoeval")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _for_both_sides(side: NewSide) -> list[Override]:
    """The command line's overrides, without those that change the system.

    A system that only the command line sets up has no other config at any revision, so there the
    keys that say where it is hold for both sides.
    """
    job_config = side.job_config
    given = [replace(o, sweeps=False) for o in job_config.overrides if not o.from_experiment]
    paths = [key_path(override.key) for override in given]
    located = {path[0] for path in paths if path[1:] and path[1] in _LOCATING_KEYS}
    if job_config.choices["experiment"] is not None:
        located.clear()
    return [
        override
        for override, (group, *rest) in zip(given, paths, strict=True)
        if group not in SYSTEM_GROUPS
        or override.key in side.standing
        or (group in located and set(rest[:1]) <= {*_LOCATING_KEYS})
    ]


def _counterpart(job_config: JobConfig, old: list[JobConfig]) -> JobConfig | None:
    """The old job with the same swept values, or else the one system that is most like this."""

    def swept(own: JobConfig) -> set[str]:
        return {str(override) for override in own.overrides if override.from_experiment}

    def alike(*groups: str) -> list[JobConfig]:
        return [own for own in old if all(own.choices[g] == job_config.choices[g] for g in groups)]

    same_values = [own for own in old if swept(own) == swept(job_config)]
    for found in (same_values, alike("case", *SYSTEM_GROUPS), alike("case"), old):
        systems = {repr([own.tree.get(group) for group in SYSTEM_GROUPS]) for own in found}
        if len(systems) == 1:
            return found[0]
    return None


def old_job(side: NewSide, job_config: JobConfig, revision: str) -> Job:
    """Only today's config can approve spending, and `drift.url` names the old service."""
    new, tree = side.job, job_config.tree
    if select(tree, ("provider", "type")) == "live":
        if new.provider.type != "live":
            raise NoComparisonError(
                "old-side-spends",
                f"The system of {revision} calls a live model, and this run has approved no "
                "spending. Run it with provider=live and a budget.",
            )
        for key in _BUDGET_KEYS:
            tree = assign(tree, ("provider", key), getattr(new.provider, key))
    if False in (new.provider.proxy, select(tree, ("provider", "proxy"))):
        tree = assign(tree, ("provider", "proxy"), new.provider.proxy)
    for group in SYSTEM_GROUPS:
        if new.drift.url is not None and select(tree, (group, "type")) == "http":
            tree = assign(tree, (group, "url"), side.job_config.tree["drift"]["url"])
    with fitting(revision):
        old = job_of(config := replace(job_config, tree=tree))
        step = side.workspace.repeat
        return with_system_of(new, reseeded(old, config, step) if step else old)


def with_system_of(job: Job, other: Job) -> Job:
    """All else stays, even where the config derives it from the system's settings."""
    config = {key: other.config[key] for key in (*SYSTEM_GROUPS, "choices", "seed")}
    return replace(
        job,
        system=other.system,
        reseeded=other.reseeded,
        provider_name=other.provider_name,
        provider=other.provider,
        seed=other.seed,
        config={**job.config, **config},
    )
