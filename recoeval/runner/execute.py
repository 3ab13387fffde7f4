"""Run one planned job, judge it against its baseline, and write its folder."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from recoeval.core.canonical import canonical
from recoeval.core.errors import RecoevalError
from recoeval.core.job import Job
from recoeval.drift.store import find_baseline
from recoeval.drift.unhashing import with_baseline_titles
from recoeval.drift.verdict import verdict_for
from recoeval.evaluation.case_store import CaseStore
from recoeval.evaluation.design import design
from recoeval.evaluation.evaluate import evaluate, identify
from recoeval.evaluation.folder import REPORT, clear_job, read_job, write_job
from recoeval.evaluation.results import Json, Results
from recoeval.formats.text.secrets import scrub
from recoeval.render.summary import JobOutcome
from recoeval.runner.plan import Slot
from recoeval.runner.provenance import provenance


@dataclass(frozen=True)
class Workspace:
    """What all jobs of one invocation share, on whichever machine they run."""

    folder: Path
    repository: Json

    @property
    def scratch(self) -> Path:
        """Empty at the start of an invocation, and removed at its end."""
        return self.folder / ".recoeval-work"


def execute(job: Job, slot: Slot, workspace: Workspace, cases: CaseStore) -> JobOutcome:
    folder = workspace.folder / slot.folder_name
    # A damaged baseline stops the job before it has cost anything.
    found = find_baseline(job.drift, slot.claim.name)
    prepared = cases.prepare(job.case, job.seed)
    designed = design(job, prepared.case)
    results = None
    if job.output.resume:
        results = _finished(folder, job, identify(job, designed, prepared))
    if results is None:
        clear_job(folder)
        with closing(job.provider.open(workspace.scratch / "provider")) as provider:
            results = evaluate(job, designed, prepared, provider)
        made = provenance(workspace.repository) | {"dataset_version": _dataset_version(results)}
        results = replace(results, provenance=results.provenance | made)
    verdict = verdict_for(results, job.drift, slot.claim, found)
    baseline = None if found is None else found.baseline
    if baseline is not None and verdict["comparison"]:
        results = with_baseline_titles(results, baseline, prepared.case.corpus)
    results = write_job(folder, results, verdict)
    return slot.outcome(workspace.folder, results=results, verdict=verdict, baseline=baseline)


def execute_in_sweep(job: Job, slot: Slot, workspace: Workspace, cases: CaseStore) -> JobOutcome:
    """One job's bad input does not stop the others."""
    try:
        return execute(job, slot, workspace, cases)
    except RecoevalError as error:
        return slot.outcome(workspace.folder, error=scrub(str(error)), error_code=error.exit_code)


def _finished(folder: Path, job: Job, parts: Json) -> Results | None:
    """What an earlier invocation finished with the same config, inputs and system."""
    if not (folder / REPORT).exists():
        return None
    try:
        results = read_job(folder)
    except RecoevalError:
        return None
    stored = results.report["fingerprint_parts"]
    is_same = canonical(results.config) == canonical(job.config)
    is_same &= all(stored[name] == part for name, part in parts.items())
    return results if is_same and results.report["status"] != "incomplete" else None


def _dataset_version(results: Results) -> str:
    case = results.report["case"]
    version = "" if case["version"] is None else f" v{case['version']}"
    return f"{case['name']}{version} ({results.report['fingerprints']['inputs'][:12]})"
