"""Composes the job as it would be with a revision's retriever, strategy and provider.

It also lists the limits that a change loosened. The change is judged under its own limits, so its
reviewer must see them.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from recoeval.config.composition import JobConfig, key_path
from recoeval.config.jobs import job_of
from recoeval.config.library import Library
from recoeval.config.overrides import Override
from recoeval.config.sweeps import job_configs_of
from recoeval.config.trees import assign, select
from recoeval.model.errors import InputError
from recoeval.model.job import DriftSettings, Job
from recoeval.model.records.report import Report
from recoeval.model.settings import amount, spelt
from recoeval.pipeline.against.checkout import Checkout, NoComparisonError
from recoeval.pipeline.evaluation.design import under_gate
from recoeval.pipeline.workspace import SYSTEM_GROUPS, NewSide
from recoeval.report.blocks import setting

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
        whole = _counterpart(
            side.job_config, job_configs_of(_for_both_sides(side.job_config), library)
        )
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


def _for_both_sides(job_config: JobConfig) -> list[Override]:
    """The command line's overrides, without those of the system.

    A system that only the command line sets up has no other config at any revision, so there the
    keys that say where it is hold for both sides.
    """
    given = [replace(o, sweeps=False) for o in job_config.overrides if not o.from_experiment]
    paths = [key_path(override.key) for override in given]
    located = {path[0] for path in paths if path[1:] and path[1] in _LOCATING_KEYS}
    if job_config.choices["experiment"] is not None:
        located.clear()
    return [
        override
        for override, (group, *rest) in zip(given, paths, strict=True)
        if group not in SYSTEM_GROUPS or (group in located and set(rest[:1]) <= {*_LOCATING_KEYS})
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
        return with_system_of(new, job_of(replace(job_config, tree=tree)))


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


def loosened(old: Job, new: Job, report: Report) -> list[str]:
    """Each as its key with the old value and the new. `report` is the new job's."""
    changes = [
        *_of_the_rule(old.drift, new.drift, report),
        *_of_the_measures(old, new, report),
        *_of_fixed_limits(old, new),
        *_of_the_case(old.config["case"], new.config["case"]),
    ]
    return list(dict.fromkeys(changes))


def _moved(key: str, before: Any, after: Any) -> str:
    return f"{key} ({setting(before)} to {setting(after)})"


def _is_wider(before: float | str | None, after: float | str | None, value: float) -> bool:
    return before is not None and (after is None or amount(after, value) > amount(before, value))


def _of_the_rule(old: DriftSettings, new: DriftSettings, report: Report) -> Iterator[str]:
    leading = next(filter(None, map(report.system.measures.get, report.gated_measures)), 1.0)
    scales = {"min_effect": 1.0, "max_unanswered": 1.0, "latency": 1.0, "max_drop": leading}
    is_looser = {
        **{
            key: _is_wider(getattr(old, key), getattr(new, key), own) for key, own in scales.items()
        },
        "type": old.type == "gate" != new.type,
        "alpha": new.alpha < old.alpha,
        "exact": old.exact > new.exact,
        # Each of these takes power from some test, or moves what it compares with.
        "primary": old.primary != new.primary,
        "seeds": old.seeds != new.seeds,
        "anchor": old.anchor not in (None, new.anchor),
        "against": old.against not in (None, new.against),
    }
    for key in (key for key, holds in is_looser.items() if holds):
        yield _moved(f"drift.{key}", getattr(old, key), getattr(new, key))


def _of_the_measures(old: Job, new: Job, report: Report) -> Iterator[str]:
    if dropped := [n for n in old.measures if n not in (*new.measures, *report.definitions)]:
        yield f"measures (without {', '.join(dropped)})"
    try:
        # Without a gate, a name that today's job does not measure is passed over.
        lenient = old.drift.model_copy(update={"type": "none"})
        then = under_gate(report.definitions, lenient, report.dialect)
    except InputError:
        yield "the gate's measures (it named one that is gone)"
        return
    for name in report.measure_names:
        before, after = then[name], report.definitions[name]
        if before.gated and not after.gated:
            yield f"{name} (no longer gated)"
        elif _is_wider(before.tolerance, after.tolerance, report.system.measures[name] or 0):
            is_own = before.own_tolerance or after.own_tolerance
            key = f"drift.tolerances.{name}" if is_own else "drift.tolerance"
            yield _moved(key, spelt(before.tolerance or 0), spelt(after.tolerance or 0))


def _of_fixed_limits(old: Job, new: Job) -> Iterator[str]:
    for kind, sign in (("min", 1), ("max", -1)):
        now = getattr(new.require, kind)
        for name, limit in getattr(old.require, kind).items():
            if name not in now or sign * now[name] < sign * limit:
                yield _moved(f"require.{kind}.{name}", limit, now.get(name))


def _of_the_case(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    if any(rule not in new["constraints"] for rule in old["constraints"]):
        yield "case.constraints (a rule is gone or changed)"
    is_looser = {
        "slices": old["slices"] != new["slices"]
        and (old["slices"] is not None or not new["slices"]),
        "users": old.get("users") is not None and new.get("users") is None,
        "cluster": new.get("cluster") not in (None, old.get("cluster")),
        "max_queries": new["max_queries"] not in (None, old["max_queries"]),
        "allow_seen": new["allow_seen"] and not old["allow_seen"],
    }
    for key in (key for key, holds in is_looser.items() if holds):
        yield _moved(f"case.{key}", old.get(key), new.get(key))
