"""Expands a command's overrides into the configs of all its jobs.

It also checks the keys under `hydra`, and finds where a command with a broken config would write.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

from recoeval.config.composition import Composer, JobConfig, known_keys
from recoeval.config.defaults import Defaults
from recoeval.config.groups import COMPONENT_GROUPS, GROUPS
from recoeval.config.interpolation import resolve
from recoeval.config.library import Library, merged
from recoeval.config.overrides import MAX_JOBS, Override, parse_override, too_many_jobs
from recoeval.config.trees import MISSING, Tree, assign, leaves, merge, select, without
from recoeval.io.own_files import note_named
from recoeval.model.errors import InputError, raise_all, suggest
from recoeval.model.progress import stage
from recoeval.model.secrets import hide_settings

logger = logging.getLogger(__name__)

_NAMING_KEYS = {*COMPONENT_GROUPS, "seed", "case.name", "case.part", "drift.name"} - {"judge"}

_HYDRA_KEYS = ("launcher", "launcher_name", "mode", "run.dir", "sweep.dir", "sweeper.params")
_TUNE_EQUIVALENTS = {
    "sweeper.n_trials": "tune.trials",
    "sweeper.n_jobs": "tune.batch",
    "sweeper.direction": "tune.measure",
    "sweeper.sampler.seed": "tune.seed",
}

_OUTPUT_KEYS = ("output", "hydra")
_FOLDER_KEYS = ("output.dir", "hydra.run.dir", "hydra.sweep.dir")


@dataclass(frozen=True)
class Invocation:
    """One command's job configs and its launcher.

    `whole_experiments` are those whose jobs the command line did not narrow or rename.
    `known_experiments` has every experiment that exists. It is set where the command stands for all
    of them: it has a glob, or it names each of the user's own, as the workflow of `init` does.
    """

    job_configs: tuple[JobConfig, ...]
    is_sweep: bool
    whole_experiments: frozenset[str] = frozenset()
    launcher: str = "basic"
    launcher_settings: Tree = field(default_factory=dict)
    known_experiments: frozenset[str] | None = None


@stage("reading the config")
def expand(arguments: Sequence[str], library: Library, *, multirun: bool = False) -> Invocation:
    return _expanded(*parse_all(arguments, library), library, multirun, " ".join(arguments))


def job_configs_of(overrides: Sequence[Override], library: Library) -> list[JobConfig]:
    """Expand overrides that have been parsed already, as a sweep."""
    given = {o.key + ".*" * (o.key in GROUPS and isinstance(o.value, dict)): o for o in overrides}
    return list(_expanded(given, {}, library, True, "").job_configs)


def _expanded(
    given: dict[str, Override], hydra_given: Tree, library: Library, multirun: bool, command: str
) -> Invocation:
    composer = Composer(Defaults(library))
    chosen = given.pop("experiment", None)
    combinations: list[list[Override]] = []
    hydra: Tree = {}
    whole, named, sweeps = set(), set(), multirun
    given_keys = {override.key for override in given.values()}
    for experiment in chosen.each() if chosen else [None]:
        head = [experiment] if experiment else []
        selection = composer.defaults.select(head)
        own = merged(selection.layers)
        source = selection.layers[-1].file.source
        hydra = checked_hydra(merge(own.get("hydra") or {}, hydra_given), source)
        axes = sweeper_axes(hydra, library, source)
        variants = variants_of(own.get("jobs"), source)
        own_keys = {*axes, *(key for variant in variants for key in variant)}
        sweeps = sweeps or bool(own_keys) or str(hydra.get("mode")).upper() == "MULTIRUN"
        named.add(selection.choices["experiment"])
        if experiment and not given_keys & (own_keys | _NAMING_KEYS):
            whole.add(str(selection.choices["experiment"]))
        for variant in variants:
            overrides = [
                *head,
                *overlay(run_folder(hydra, is_sweep=sweeps) | axes | variant, given),
            ]
            if len(combinations) + math.prod(len(o.values) for o in overrides) > MAX_JOBS:
                raise too_many_jobs(command or source)
            combinations.extend(map(list, product(*(override.each() for override in overrides))))
    if not sweeps:
        _refuse_lists([*given.values(), *([chosen] if chosen else [])])
    own_experiments = set(library.options("experiment", bundled=False)) if chosen else set()
    is_all = chosen is not None and (chosen.is_glob or set() < own_experiments <= named)
    return Invocation(
        compose_all(composer, combinations),
        sweeps,
        frozenset(whole),
        str(hydra.get("launcher_name") or "basic"),
        hydra.get("launcher") or {},
        library.experiments() if is_all else None,
    )


def parse_all(arguments: Sequence[str], library: Library) -> tuple[dict[str, Override], Tree]:
    """Parse the arguments into the overrides by key, and the settings under `hydra`."""
    given: dict[str, Override] = {}
    hydra: Tree = {}
    errors = []
    for argument in arguments:
        try:
            override = parse_override(argument, library.options)
        except InputError as error:
            # The message quotes the argument, so its secrets must be known first.
            key, _, text = argument.partition("=")
            hide_settings(text.strip("'\""), key)
            errors.append(InputError(error.cause, error.place, error.fix))
            continue
        key = override.without_secrets().key  # From here on, messages hide what it holds.
        if key in ("hydra/launcher", "hydra/sweeper"):
            hydra[f"{key.removeprefix('hydra/')}_name"] = override.value
        elif key.startswith("hydra.sweeper.params."):
            swept = key.removeprefix("hydra.sweeper.params.")
            text = argument.partition("=")[2] if override.sweeps else override.value
            hydra = assign(hydra, ("sweeper", "params", swept), text)
        elif key.startswith(("hydra.", "hydra/")):
            hydra = assign(hydra, tuple(key[len("hydra.") :].split(".")), override.value)
        else:
            if key in GROUPS and isinstance(override.value, dict):
                key += ".*"  # Values for the group, which leave its choice standing.
            elif _chooses(override):
                given.pop(f"{key}.type", None)
            given.pop(key, None)
            given[key] = override
    raise_all(errors)
    return given, hydra


def _chooses(override: Override) -> bool:
    is_option = override.value is not None and not isinstance(override.value, dict)
    return override.key in GROUPS and override.prefix != "~" and is_option


def sweeper_axes(hydra: Tree, library: Library, source: str) -> dict[str, Override]:
    params = select(hydra, ("sweeper", "params")) or {}
    if not isinstance(params, dict):
        raise InputError("hydra.sweeper.params must be a map", source, "write `seed: 1,2,3`")
    axes = {}
    for key, value in _flattened(params):
        if isinstance(value, str):
            axis = parse_override(f"{key}={value}", library.options, source)
        else:
            is_sweep = isinstance(value, list) and key not in ("measures", "references") and value
            axis = Override(key.lstrip("+"), tuple(value) if is_sweep else (value,), origin=source)
        axes[axis.key] = replace(axis, sweeps=True)
    return axes


def variants_of(jobs: Any, source: str) -> list[dict[str, Override]]:
    """Read an experiment's `jobs`, which lists combinations that are no full grid."""
    if jobs is None:
        return [{}]
    if not (isinstance(jobs, list) and jobs and all(isinstance(job, dict) for job in jobs)):
        fix = "write entries such as '- {retriever: bm25, strategy: rerank}'"
        raise InputError("`jobs` must be a list of maps", source, fix)
    return [
        {key: Override(key, (value,), sweeps=True, origin=source) for key, value in _flattened(job)}
        for job in jobs
    ]


def _flattened(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def overlay(own: dict[str, Override], given: dict[str, Override]) -> list[Override]:
    """Lay the command line's overrides over the experiment's.

    A job that picks one of the experiment's swept options is still a job of that sweep.
    """
    overruled = {f"{override.key}.type" for override in given.values() if _chooses(override)}
    overrides = {key: override for key, override in own.items() if key not in overruled}
    for key, override in given.items():
        narrows = (
            key in own
            and key in GROUPS
            and set(map(str, override.values)) <= set(map(str, own[key].values))
        )
        overrides[key] = replace(own[key], values=override.values) if narrows else override
    return list(overrides.values())


def _refuse_lists(overrides: list[Override]) -> None:
    raise_all(
        [
            InputError(
                f"{override.key} has several values, which makes a sweep",
                override.origin,
                f"add -m; or for one list write {override.key}=[a,b], "
                f"and for text with a comma \"{override.key}='a,b'\"",
            )
            for override in overrides
            if override.sweeps
        ]
    )


def compose_all(composer: Composer, combinations: list[list[Override]]) -> tuple[JobConfig, ...]:
    job_configs, errors = [], []
    for overrides in combinations:
        try:
            job_configs.append(composer.compose(overrides))
        except InputError as error:
            errors.append(error)
    raise_all(errors)
    return without_keys_of_other_options(_without_unusable_matches(job_configs))


def _without_unusable_matches(job_configs: list[JobConfig]) -> list[JobConfig]:
    """Drop the options that a glob matched but that only work with a file of the user's."""
    usable = []
    for job_config in job_configs:
        lacking = [
            (choice, ".".join((choice.key, *path)))
            for choice in job_config.overrides
            if choice.is_glob
            for path, value in leaves(job_config.tree.get(choice.key))
            if value == MISSING
        ]
        if lacking:
            logger.warning("%s is left out of the glob: it needs %s.", *lacking[0])
        else:
            usable.append(job_config)
    return usable or job_configs


def without_keys_of_other_options(job_configs: list[JobConfig]) -> tuple[JobConfig, ...]:
    """Drop from each job the keys that only other jobs' options have.

    In `retriever=popular,ease retriever.l2=1,10`, the l2 is for EASE alone.
    """
    known = [
        {g: known_keys(g, job_config.tree) for g in COMPONENT_GROUPS} for job_config in job_configs
    ]
    anywhere = {g: frozenset().union(*(keys[g] for keys in known)) for g in COMPONENT_GROUPS}
    trimmed = []
    for job_config, keys in zip(job_configs, known, strict=True):
        foreign = [(g, key) for g in COMPONENT_GROUPS for key in anywhere[g] - keys[g] if keys[g]]
        kept = tuple(o for o in job_config.overrides if tuple(o.key.split(".")[:2]) not in foreign)
        trimmed.append(
            replace(job_config, tree=reduce(without, foreign, job_config.tree), overrides=kept)
        )
    return tuple(trimmed)


def checked_hydra(hydra: Tree, source: str) -> Tree:
    """Return the settings under `hydra`, or refuse one that has no effect and name its stand-in."""
    place = f"the command line or {source}"
    if (sweeper := hydra.get("sweeper_name") or "basic") != "basic":
        raise InputError(
            f"hydra/sweeper={sweeper} is not supported: recoeval expands its sweeps itself",
            place,
            "leave it out and run `recoeval tune`, which searches intervals with Optuna, as in "
            "`recoeval tune 'retriever.k1=interval(0.5,2)' tune.trials=30`",
        )
    for path, _ in leaves(without(hydra, ("sweeper_name",))):
        key = ".".join(path)
        if not any(f"{key}.".startswith(f"{known}.") for known in _HYDRA_KEYS):
            raise InputError(
                f"hydra.{key} has no effect here: recoeval runs the jobs and keeps their folders",
                place,
                f"`recoeval tune` has {_TUNE_EQUIVALENTS[key]} for it"
                if key in _TUNE_EQUIVALENTS
                else suggest(key, set(_HYDRA_KEYS) - {"launcher_name"}, "hydra."),
            )
    return hydra


def run_folder(hydra: Tree, *, is_sweep: bool) -> dict[str, Override]:
    """Turn Hydra's folder settings into an override of `output.dir`.

    As in Hydra, a sweep has `sweep.dir` and one job `run.dir`. Either serves for both.
    """
    single, sweep = select(hydra, ("run", "dir")), select(hydra, ("sweep", "dir"))
    folder = (sweep or single) if is_sweep else (single or sweep)
    return {"output.dir": Override("output.dir", (folder,))} if folder else {}


def output_places(arguments: Sequence[str], config_dirs: Sequence[Path]) -> dict[str, Path]:
    """Return the `dir` and `file` that a command with a broken config would have written.

    They come from the overrides that can be read and from their experiment. Any other file that
    these name is taken as an input.
    """
    library = Library(Path.cwd(), [folder for folder in config_dirs if folder.is_dir()])
    tree: Tree = {}
    for argument in sorted(
        arguments, key=lambda text: not text.lstrip("+").startswith("experiment=")
    ):
        if not argument.lstrip("+").startswith(_OUTPUT_KEYS):
            note_named(argument)
        with suppress(InputError):
            override = parse_override(argument, library.options)
            if override.key == "experiment":
                tree = merged(Defaults(library).select(override.each()[:1]).layers)
            elif override.key.startswith(_OUTPUT_KEYS):
                tree = assign(tree, tuple(override.key.split(".")), override.value)
    note_named([value for key, value in tree.items() if not key.startswith(_OUTPUT_KEYS)])
    places = {}
    for name, keys in {"dir": _FOLDER_KEYS, "file": ("output.file",)}.items():
        values = (select(tree, tuple(key.split("."))) for key in keys)
        if (value := next(filter(None, values), None)) is not None:
            with suppress(InputError, RuntimeError):
                resolved = resolve({name: str(value)}, lambda _: "", call_resolvers=True)
                places[name] = Path(str(resolved[name])).expanduser()
    return places
