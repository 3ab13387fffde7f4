"""Runs the scenarios, and gives a row for each."""

import json
import shutil
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from benchmarks.changes.projects import Project
from benchmarks.changes.repository import Repository, StepError, accept, commit, create
from benchmarks.changes.scenarios import SCENARIOS, Scenario

Row = dict[str, Any]
# A harm loses more than this share of its measure, and a harmless change does not.
_REAL_LOSS = 0.02


def changes(folder: Path) -> list[Row]:
    """The rows of all scenarios, as a part of a benchmark report."""
    return list(trials(SCENARIOS, folder))


def trials(scenarios: Iterable[Scenario], folder: Path) -> Iterator[Row]:
    """Leaves each scenario's repository in `folder/NAME/repository`."""
    bases: dict[str, Repository] = {}
    for scenario in scenarios:
        project = scenario.project
        row = {
            "change": scenario.name,
            "kind": project.kind,
            "expected": "red" if scenario.harmful else "green",
            "keys": " ".join(scenario.keys),
        }
        try:
            if project.name not in bases:
                bases[project.name] = _base(project, Path(mkdtemp(prefix="base-", dir=folder)))
            base = bases[project.name]
            yield row | _trial(scenario, base, folder / scenario.name / "repository")
        except StepError as error:
            yield row | {
                "right": False,
                "exit_code": None,
                "status": "not run",
                "reason": str(error),
            }


def _base(project: Project, folder: Path) -> Repository:
    """The project with an accepted baseline on its default branch."""
    if not shutil.which(project.needs):
        raise StepError(f"{project.needs} is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    repository = create(folder, project.experiment, port)
    for step in (project.files, commit, accept(), commit):
        step(repository)
    shutil.rmtree(folder / "outputs")
    return repository


def _trial(scenario: Scenario, base: Repository, folder: Path) -> Row:
    repository = base.copy(folder)
    repository.git("switch", "--create", "change")
    scenario.change(repository)
    if scenario.committed:
        commit(repository)

    measure = scenario.measure or scenario.project.measure
    exam = {"kind": scenario.project.kind, **scenario.project.exam(repository)}
    before, after = (
        _truth(side, exam)[measure] for side in (repository.earlier or base, repository)
    )
    if (after < before * (1 - _REAL_LOSS)) != scenario.harmful:
        raise StepError(f"mislabelled: {measure} goes from {before:.3f} to {after:.3f}")

    # A CI job starts without the local baselines and verdicts of its author's runs.
    shutil.rmtree(folder / "outputs", ignore_errors=True)
    done = repository.evaluate(*scenario.keys, check=False)
    verdict = _verdict(folder)
    # A crash of Python exits with 1 too, so only a verdict that has this exit code counts.
    decided = verdict.get("exit_code") == done.returncode
    reasons = verdict.get("reasons") or ([] if decided else done.stderr.strip().splitlines()[-1:])
    return {
        "right": decided and done.returncode == (1 if scenario.harmful else 0),
        "exit_code": done.returncode,
        "status": verdict.get("status", "no verdict"),
        "reason": reasons[0] if reasons else "",
        "measure": measure,
        "before": round(before, 4),
        "after": round(after, 4),
    }


def _truth(repository: Repository, exam: dict[str, object]) -> dict[str, float]:
    with TemporaryDirectory() as scratch:
        copy = repository.copy(Path(scratch) / "copy")
        shutil.rmtree(copy.folder / ".cache", ignore_errors=True)
        request = json.dumps({"experiment": copy.experiment, **exam})
        script = str(Path(__file__).with_name("truth.py"))
        return json.loads(copy.run(copy.python, script, stdin=request).stdout)


def _verdict(folder: Path) -> dict[str, Any]:
    try:
        run = (folder / "outputs/latest").read_text().strip()
        return json.loads((folder / run / "verdict.json").read_bytes())
    except FileNotFoundError:
        return {}
