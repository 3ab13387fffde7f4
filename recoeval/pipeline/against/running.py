"""Runs a system from a revision's copy, with its imports and its files led there."""

import json
import os
import site
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from recoeval.hosting.hosts import current_launch, hosted
from recoeval.hosting.launch import Launch
from recoeval.hosting.redirect import sitecustomize
from recoeval.hosting.user_code import one_short_line
from recoeval.model.case import Case
from recoeval.model.errors import InputError
from recoeval.model.job import Job, System
from recoeval.model.progress import stage
from recoeval.model.records.results import Results
from recoeval.model.settings import Settings
from recoeval.pipeline.against.checkout import Checkout, NoComparisonError, checked_out
from recoeval.pipeline.evaluation.proxying import host_of, proxy_to
from recoeval.pipeline.footprint import (
    LIBRARIES_CACHES,
    PROJECT_FILES,
    case_files,
    named_paths,
    source_roots,
    system_data,
)
from recoeval.pipeline.workspace import NewSide

Part = TypeVar("Part", bound=Settings)
_LOG = "used.jsonl"


class Ran(NamedTuple):
    """`used` has the paths that its Python processes logged, by the kind of line."""

    results: Results
    used: dict[str, list[str]]


def ready_copy(
    side: NewSide,
    commit: str,
    from_work_tree: Collection[Path] = (),
    hidden: Collection[Path] = (),
) -> AbstractContextManager[Checkout]:
    """A copy with today's data, in which `drift.setup` has run."""
    set_up = partial(_set_up, side) if side.job.drift.setup else None
    tables = [own for own in system_data(side.job).values() if isinstance(own, Path)]
    exam = [path for path in case_files(side.job) if path not in tables]
    return checked_out(commit, exam, from_work_tree, tables=tables, hidden=hidden, set_up=set_up)


@stage("running drift.setup")
def _set_up(side: NewSide, checkout: Checkout) -> None:
    """The command may call a model, as to embed a corpus, so it gets today's proxy and budget."""
    job, queries = side.job, len(side.workspace.prepare(side.job).case.queries)
    with (
        hosted(launch_for(checkout, job, job.drift.python, checkout.scratch / _LOG)),
        host_of(job),
        side.workspace.provider_for(job) as provider,
        proxy_to(provider, job, queries),
    ):
        done = subprocess.run(
            job.drift.setup or "",
            shell=True,
            cwd=checkout.current_folder,
            env=current_launch().variables(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    if done.returncode:
        lines = done.stdout.decode(errors="replace").replace(f"{checkout.copy}/", "").splitlines()
        said = f" ({one_short_line(lines[-1])})" if lines and not job.redact else ""
        raise NoComparisonError(
            "setup-failed",
            f"drift.setup exited with code {done.returncode} at {checkout.commit[:12]}{said}. Make "
            "it work in a fresh checkout of that commit.",
        )


def run_from(
    checkout: Checkout,
    job: Job,
    side: NewSide,
    python: Path | None,
    shown: Case | None = None,
    *,
    own_caches: bool = False,
) -> Ran:
    """`job` has the system to run. It is measured and judged as the new side is.

    With `own_caches`, the user's cache folder and the temporary folder are empty for it.
    """
    if sys.platform == "win32" and any(p.type == "python" for p in job.system.parts.values()):
        raise NoComparisonError(
            "in-process",
            "On Windows, Python plugins run in recoeval's own process, which has today's code, so "
            "the old system cannot be run. Run the gate on Linux or macOS, or under WSL.",
        )
    launch = launch_for(checkout, job, python, checkout.scratch / _LOG)
    if own_caches:
        launch = replace(launch, environment={**launch.environment, **_empty_caches(checkout)})
    results = side.workspace.measure_instead(side.job, in_copy(checkout, job), launch, shown)
    used = defaultdict(list)
    if (checkout.scratch / _LOG).exists():
        for kind, path in map(json.loads, (checkout.scratch / _LOG).read_bytes().splitlines()):
            used[kind].append(path)
    return Ran(results, used)


def _empty_caches(checkout: Checkout) -> dict[str, str]:
    """The variables for a home folder that has links to all but the caches of the user's code."""
    real = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home, temporary = checkout.scratch / "home", checkout.scratch / "tmp"
    cache = home / ".cache"
    for folder in (home, cache, temporary):
        folder.mkdir()
    for path in Path.home().glob("*"):
        if path.name != cache.name:
            (home / path.name).symlink_to(path)
    for path in real.glob("*"):
        if LIBRARIES_CACHES.fullmatch(path.name):
            (cache / path.name).symlink_to(path)
    return {"HOME": str(home), "XDG_CACHE_HOME": str(cache), "TMPDIR": str(temporary)}


def in_copy(checkout: Checkout, job: Job) -> Job:
    """With each file that its system names taken from the copy."""

    def moved(system: System) -> System:
        retriever, strategy = _moved(checkout, system.retriever), _moved(checkout, system.strategy)
        return replace(system, retriever=retriever, strategy=strategy)

    return replace(
        job,
        system=moved(job.system),
        reseeded={seed: moved(system) for seed, system in job.reseeded.items()},
        provider=_moved(checkout, job.provider),
    )


def _moved(checkout: Checkout, part: Part) -> Part:
    changes: dict[str, object] = {key: checkout.in_copy(path) for key, path in named_paths(part)}
    for key, value in part:
        # A local model is a folder, or else a name on the hub.
        if (
            key.endswith("model")
            and isinstance(value, str)
            and getattr(part, "type", "") == "local"
        ):
            if (folder := checkout.in_copy(Path(value))).exists() or Path(value).exists():
                changes[key] = str(folder)
        elif key == "argv":
            tree, copy = f"{checkout.tree}{os.sep}", f"{checkout.copy}{os.sep}"
            changes[key] = tuple(word.replace(tree, copy) for word in value)
    return part.model_copy(update=changes)


def launch_for(checkout: Checkout, job: Job, python: Path | None, log: Path | None) -> Launch:
    """Without a `log`, nothing watches the code, and so nothing slows it down."""
    interpreter = python and _interpreter(python)
    targets = [getattr(part, "target", "") for part in job.system.parts.values()]
    settings = {
        "tree": str(checkout.tree),
        "copy": str(checkout.copy),
        "log": str(log or os.devnull),
        "projects": list(map(str, source_roots(checkout.copy, _project_files(checkout.copy)))),
        "targets": [_module_of(target) for target in targets if target],
        "python": list(sys.version_info[:2]),
        "fallback": site.getsitepackages() if interpreter else [],
    }
    search = {
        name: [str(checkout.in_copy(Path(entry))) for entry in entries if entry]
        for name in ("PATH", "PYTHONPATH")
        for entries in [os.environ.get(name, "").split(os.pathsep)]
    }
    search["PYTHONPATH"].insert(0, str(Path(sitecustomize.__file__).parent))
    search["PATH"][:0] = [str(interpreter.parent)] if interpreter else []
    environment = {name: os.pathsep.join(entries) for name, entries in search.items()} | {
        sitecustomize.VARIABLE: json.dumps(settings),
        "PWD": str(checkout.current_folder),
        # Shared modules lie in the work tree.
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return Launch(checkout.current_folder, interpreter, environment=environment)


def _module_of(target: str) -> str:
    module = target.partition(":")[0] if ":" in target else target.rpartition(".")[0]
    return module.removesuffix(".py").removeprefix("./").replace("/", ".")


def _interpreter(given: Path) -> Path:
    path = given / "bin" / "python" if given.is_dir() else given
    if not os.access(path, os.X_OK):
        fix = "name a Python program, or the folder of a virtual environment"
        raise InputError(f"{path} is no program", "drift.python", fix)
    return path.absolute()


def _project_files(copy: Path) -> list[str]:
    found = (
        Path(folder, n) for folder, _, files in os.walk(copy) for n in PROJECT_FILES if n in files
    )
    return sorted(str(path.relative_to(copy)) for path in found)
