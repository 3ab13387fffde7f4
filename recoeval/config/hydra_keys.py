"""The keys under `hydra` that apply here, and what to use in place of the others."""

from recoeval.config.overrides import Override
from recoeval.config.trees import Tree, leaves, select, without
from recoeval.core.errors import InputError, suggest

_KEYS = ("launcher", "launcher_name", "mode", "run.dir", "sweep.dir", "sweeper.params")


def checked_hydra(hydra: Tree, source: str) -> Tree:
    place = f"the command line or {source}"
    if (sweeper := hydra.get("sweeper_name") or "basic") != "basic":
        raise InputError(
            f"hydra/sweeper={sweeper} is not supported: recoeval expands its sweeps itself",
            place,
            "list the values to try, as in `-m retriever.k1=0.9,1.2 'seed=range(3)'`, "
            "or under hydra.sweeper.params",
        )
    for path, _ in leaves(without(hydra, ("sweeper_name",))):
        key = ".".join(path)
        if not any(f"{key}.".startswith(f"{known}.") for known in _KEYS):
            raise InputError(
                f"hydra.{key} has no effect here: recoeval runs the jobs and keeps their folders",
                place,
                suggest(key, set(_KEYS) - {"launcher_name"}, "hydra."),
            )
    return hydra


def run_folder(hydra: Tree, *, is_sweep: bool) -> dict[str, Override]:
    """As in Hydra, a sweep has `sweep.dir` and one job `run.dir`. Either serves for both."""
    single, sweep = select(hydra, ("run", "dir")), select(hydra, ("sweep", "dir"))
    folder = (sweep or single) if is_sweep else (single or sweep)
    return {"output.dir": Override("output.dir", (folder,))} if folder else {}
