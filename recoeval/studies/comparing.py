"""A job measured and compared, with its stored baseline or with an old revision's system."""

from recoeval.drift.verdict import finding_for
from recoeval.evaluation.design import design
from recoeval.records.baseline import Baseline
from recoeval.records.results import Results
from recoeval.studies.new_side import Compared, NewSide


def compared(side: NewSide, kept: Results | None, stored: Baseline | None) -> Compared:
    """`kept` are results that need not be measured again."""
    job = side.job
    has_old_side = job.drift.against is not None and job.drift.type != "none"
    if has_old_side and not design(job, side.workspace.prepare(job).case).is_dry:
        from recoeval.studies.against.old_side import against_revision

        return against_revision(side, kept, stored)
    results = kept or side.workspace.measure(job)
    return Compared(results, finding_for(results, job.drift, job.label, stored), stored)
