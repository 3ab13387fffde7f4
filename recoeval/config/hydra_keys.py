"""The keys under `hydra` that apply here, and what to use in place of the others."""

from recoeval.config.overrides import Override
from recoeval.config.trees import Tree, leaves, select, without
from recoeval.core.errors import InputError, suggest

_KEYS = ("launcher", "launcher_name", "mode", "run.dir", "sweep.dir", "sweeper.params")
_UNDER_TUNE = {
    "sweeper.n_trials": "tune.trials",
    "sweeper.n_jobs": "tune.batch",
    "sweeper.direction": "tune.measure",
    "sweeper.sampler.seed": "tune.seed",
}


def checked_hydra(hydra: Tree, source: str) -> Tree:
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
        if not any(f"{key}.".startswith(f"{known}.") for known in _KEYS):
            raise InputError(
                f"hydra.{key} has no effect here: recoeval runs the jobs and keeps their folders",
                place,
                f"`recoeval tune` has {_UNDER_TUNE[key]} for it"
                if key in _UNDER_TUNE
                else suggest(key, set(_KEYS) - {"launcher_name"}, "hydra."),
            )
    return hydra


def run_folder(hydra: Tree, *, is_sweep: bool) -> dict[str, Override]:
    """As in Hydra, a sweep has `sweep.dir` and one job `run.dir`. Either serves for both."""
    single, sweep = select(hydra, ("run", "dir")), select(hydra, ("sweep", "dir"))
    folder = (sweep or single) if is_sweep else (single or sweep)
    return {"output.dir": Override("output.dir", (folder,))} if folder else {}
