"""Running a system from a checkout, with a record of which files it used."""

import json
import os
import site
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from recoeval.core.errors import InputError
from recoeval.core.job import Job, System
from recoeval.core.settings import Settings
from recoeval.plugins import recording
from recoeval.plugins.launch import Launch
from recoeval.plugins.redirect import sitecustomize
from recoeval.records.results import Results
from recoeval.studies.against.checkout import Checkout
from recoeval.studies.new_side import NewSide

Part = TypeVar("Part", bound=Settings)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_LOG = "used.jsonl"


class Ran(NamedTuple):
    """`used` has the paths that its Python processes logged, by the kind of line."""

    results: Results
    used: dict[str, list[str]]


def named_paths(part: Settings) -> Iterator[tuple[str, Path]]:
    return ((key, value) for key, value in part if isinstance(value, Path))


def case_files(job: Job) -> list[Path]:
    return [path for part in (job.case, job.judge) for _, path in named_paths(part)]


def system_files(job: Job) -> list[Path]:
    parts = *job.system.parts.values(), job.provider
    return [path for part in parts for _, path in named_paths(part)]


def run_from(checkout: Checkout, job: Job, side: NewSide, python: Path | None) -> Ran:
    """`job` has the system to run. It is measured and judged as the new side is."""
    launch = launch_for(checkout, job, python, checkout.scratch / _LOG)
    results = side.workspace.measure_instead(side.job, in_copy(checkout, job), launch)
    used = defaultdict(list)
    if (checkout.scratch / _LOG).exists():
        for kind, path in map(json.loads, (checkout.scratch / _LOG).read_bytes().splitlines()):
            used[kind].append(path)
    return Ran(results, used)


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
        "projects": list(map(str, _projects(checkout.copy))),
        "targets": [_module_of(target) for target in targets if target],
        "recording": recording.__file__,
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


def _projects(copy: Path) -> Iterator[Path]:
    """The folders from which a package of the repository could have been installed."""
    for folder, children, files in os.walk(copy):
        children.sort()
        if any(name in files for name in _PROJECT_FILES):
            yield from (Path(folder) / "src", Path(folder))
