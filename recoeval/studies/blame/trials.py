"""Runs of a job's other versions, within a number of runs and one provider budget."""

import logging
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from recoeval.core.arrays import Floats
from recoeval.core.errors import RecoevalError
from recoeval.core.job import Job
from recoeval.records.results import Results
from recoeval.studies.against import proof
from recoeval.studies.against.checkout import checked_out
from recoeval.studies.against.old_config import NoComparisonError
from recoeval.studies.against.old_side import run_revision
from recoeval.studies.against.running import case_files, run_from
from recoeval.studies.blame.failed_value import FailedValue
from recoeval.studies.blame.search import StoppedError
from recoeval.studies.new_side import NewSide

logger = logging.getLogger(__name__)


@dataclass
class Trials:
    side: NewSide
    failed: FailedValue
    max_runs: int
    runs: int

    def values_of(self, about: str, measure: Callable[[], Results]) -> Floats | None:
        """None for a version that cannot run, which is no evidence for or against it."""
        if self.runs >= self.max_runs:
            raise StoppedError("max-runs")
        self.runs += 1
        try:
            results = measure()
            values = self.failed.both_sides(results)[1] if results.report.is_measured else None
        except (RecoevalError, NoComparisonError):
            values = None
        if values is None and self.side.workspace.is_budget_spent:
            raise StoppedError("budget")
        found = "cannot run" if values is None else f"{self.failed.sign * values.mean():.4f}"
        logger.info("Run %d, %s: %s", self.runs, about, found)
        return values

    def in_work_tree(self, job: Job) -> Results:
        own = with_spare_cassette(job, self.side.workspace.scratch)
        return self.side.workspace.measure_instead(self.side.job, own)

    def with_files(
        self, job: Job, commit: str, applied: Collection[Path], undone: Collection[Path]
    ) -> Results:
        """Each run gets a fresh copy, since the one before may have left a model there."""
        with checked_out(commit, case_files(job), applied) as checkout:
            own = with_spare_cassette(job, self.side.workspace.scratch, checkout.in_copy)
            ran = run_from(checkout, own, self.side, self.side.job.drift.python)
            proof.check_code(checkout, ran, undone, commit)
        return ran.results

    def at_commit(self, commit: str, changed: Collection[Path]) -> Results:
        with checked_out(commit, case_files(self.side.job)) as checkout:
            return run_revision(self.side, checkout, changed, commit[:12]).ran.results


def with_spare_cassette(job: Job, scratch: Path, find: Callable[[Path], Path] = Path) -> Job:
    """A live run records its calls, and a trial's do not belong in the user's cassette."""
    cassette = getattr(job.provider, "cassette", None)
    if job.provider.type != "live" or cassette is None:
        return job
    spare = scratch / "blame" / cassette.name
    if not spare.exists() and find(cassette).exists():
        spare.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(find(cassette), spare)
    return replace(job, provider=job.provider.model_copy(update={"cassette": spare.absolute()}))
