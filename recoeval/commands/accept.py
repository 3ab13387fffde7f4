"""Make a finished run the baseline that later runs are compared with.

The run is first judged as the gate would judge it, and the verdict is printed.
A run that lost is accepted only with --reason, which the gate then shows to reviewers.
"""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from recoeval.commands.arguments import Parser
from recoeval.config.validation import stored_drift
from recoeval.model.errors import Exit, InputError
from recoeval.model.records.results import Acceptance, Baseline, BaselineHead
from recoeval.model.records.verdict import Finding
from recoeval.model.secrets import hide
from recoeval.pipeline.accepting import acceptance_of, compare_as_accepted, judged, with_acceptance
from recoeval.pipeline.gate.confirming import with_variation
from recoeval.report.blocks import number, printable
from recoeval.report.page import caveat_adder
from recoeval.store.baseline_file import read_baseline
from recoeval.store.baselines import LOCAL, baseline_path, baseline_to_store, write_baseline
from recoeval.store.job_folder import read_job, read_verdict, report_file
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
    parser.add_argument("--reason", help="why a loss is worth it; it is stored in the baseline")
    options = parser.parse_args(arguments)
    reason = hide(" ".join((options.reason or "").split())) or None
    run_folder = options.run or latest_run("accept")
    # Everything is checked before anything is written.
    chosen: dict[Path, _Candidate] = {}
    # An unfinished job comes first, so that no system is run again in vain.
    for name, job_folder in sorted(job_folders(run_folder).items(), key=lambda job: bool(job[1])):
        if job_folder is None:
            cause = f"{name} did not finish, so this sweep cannot become the baseline"
            raise InputError(cause, str(run_folder), "run it again, or accept one job's folder")
        candidate = _candidate(job_folder, options.local, reason)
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


def _candidate(folder: Path, is_local: bool, reason: str | None) -> _Candidate:
    results = read_job(folder)
    if not results.report.is_sound:
        raise InputError(
            f"a run with the status {results.report.status} cannot become a baseline",
            str(folder),
            "accept a run that answered every query and broke no rule",
        )
    verdict = read_verdict(folder)
    name, destination = (
        verdict.baseline.name,
        LOCAL if is_local else stored_drift(results.config).dir,
    )
    path, written = baseline_path(destination, name), report_file(folder) or folder
    old = read_baseline(path) if path.exists() else None
    if is_local:
        finding, remarks = compare_as_accepted(old, results) if old else Finding(()), list[str]()
    else:
        is_current = old is None or path.stat().st_mtime_ns < written.stat().st_mtime_ns
        results, remarks = with_variation(results)
        finding = judged(results, verdict, old, is_current=is_current)
    new = baseline_to_store(results, name, old.head if old else None)
    acceptance = acceptance_of(finding, old, reason)
    if acceptance.losses and not (reason or is_local):
        raise InputError(
            f"this run lost, so accepting it needs a reason. {' '.join(acceptance.losses[:3])}",
            str(folder),
            f'if the loss is meant, run: recoeval accept {shlex.quote(str(folder))} --reason "..."',
        )
    if old is not None or reason:
        new = with_acceptance(new, results, old, finding, acceptance)
        remarks += _remarks((old or new).head, new.head, acceptance)
    return _Candidate(folder, destination, new, remarks)


def _remarks(old: BaselineHead, new: BaselineHead, acceptance: Acceptance) -> Iterator[str]:
    meaning = {
        "regressed": " You have accepted a regression, and the gate shows it with your reason.",
        "incomparable": " They could not be compared, so you may have accepted a regression.",
    }
    if (status := acceptance.status) != "not-checked":
        yield f"Against the baseline that it replaces: {status}.{meaning.get(status, '')}"
    say = caveat_adder([new.definitions])
    yield from map(say, acceptance.reasons)
    for name in sorted(new.measures):
        if (before := old.measures.get(name, new.measures[name])) != new.measures[name]:
            yield f"{say(name)}: {number(before)} -> {number(new.measures[name])}"
