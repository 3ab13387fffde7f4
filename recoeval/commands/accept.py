"""Make a finished run the baseline that later runs are compared with.

If a baseline exists, the run is first compared with it on the queries that both have,
and the verdict is printed.
"""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from recoeval.commands.arguments import Parser
from recoeval.config.validation import stored_drift
from recoeval.model.errors import Exit, InputError
from recoeval.model.records.results import Acceptance, Baseline, BaselineHead
from recoeval.pipeline.gate.verdict import accepted_over
from recoeval.report.blocks import number, printable
from recoeval.store.baseline_file import read_baseline
from recoeval.store.baselines import LOCAL, baseline_path, baseline_to_store, write_baseline
from recoeval.store.job_folder import read_job, read_verdict
from recoeval.store.run_folder import job_folders, latest_run


class _Candidate(NamedTuple):
    job_folder: Path
    destination: Path
    baseline: Baseline
    remarks: list[str]


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("accept", __doc__)
    parser.add_argument(
        "run", nargs="?", type=Path, help="a run or job folder (default: the latest)"
    )
    parser.add_argument("--local", action="store_true", help=f"write to {LOCAL}, which git ignores")
    options = parser.parse_args(arguments)
    run_folder = options.run or latest_run("accept")
    # Everything is checked before anything is written.
    chosen: dict[Path, _Candidate] = {}
    for name, job_folder in job_folders(run_folder).items():
        if job_folder is None:
            cause = f"{name} did not finish, so this sweep cannot become the baseline"
            raise InputError(cause, str(run_folder), "run it again, or accept one job's folder")
        candidate = _candidate(job_folder, options.local)
        path = baseline_path(candidate.destination, candidate.baseline.head.name)
        if path in chosen:
            first = shlex.quote(str(chosen[path].job_folder))
            raise InputError(
                f"several jobs of this sweep share the baseline {candidate.baseline.head.name}",
                str(run_folder),
                f"name one job's folder: recoeval accept {first}",
            )
        chosen[path] = candidate
    if not chosen:
        raise InputError("every job of this run was skipped", str(run_folder), "run one that fits")
    for path, candidate in chosen.items():
        write_baseline(candidate.destination, candidate.baseline, replace=True)
        for line in (f"Accepted {candidate.job_folder} as {path}", *candidate.remarks):
            print(printable(line))
    return Exit.DONE


def _candidate(folder: Path, is_local: bool) -> _Candidate:
    results = read_job(folder)
    if not results.report.is_sound:
        raise InputError(
            f"a run with the status {results.report.status} cannot become a baseline",
            str(folder),
            "accept a run that answered every query and broke no rule",
        )
    name, drift = read_verdict(folder).baseline.name, stored_drift(results.config)
    destination = LOCAL if is_local else drift.dir
    if not (path := baseline_path(destination, name)).exists():
        return _Candidate(folder, destination, baseline_to_store(results, name), [])
    old = read_baseline(path)
    new = baseline_to_store(results, name, old.head)
    new, acceptance = accepted_over(old, new, results, drift)
    return _Candidate(folder, destination, new, list(_remarks(old.head, new.head, acceptance)))


def _remarks(old: BaselineHead, new: BaselineHead, acceptance: Acceptance) -> Iterator[str]:
    meaning = {
        "regressed": " You have accepted a regression, and `diff REV` shows it as one.",
        "incomparable": " They could not be compared, so you may have accepted a regression.",
    }
    status = acceptance.status
    yield f"Against the baseline that it replaces: {status}.{meaning.get(status, '')}"
    yield from acceptance.reasons
    for name in sorted(new.measures):
        if (before := old.measures.get(name, new.measures[name])) != new.measures[name]:
            yield f"{name}: {number(before)} -> {number(new.measures[name])}"
