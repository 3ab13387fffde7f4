"""The JSON that an invocation prints: a job's report, or a sweep's jobs with theirs inline."""

from recoeval.core.stored import Json
from recoeval.records.outcome import Outcome, Summary
from recoeval.records.sweep import Sweep, SweepJob
from recoeval.render.sentences import problems


def document(summary: Summary) -> Json:
    own = summary.single and summary.single.report
    return (own or _sweep_record(summary)).to_json()


def add_provenance(printed: Json, summary: Summary) -> None:
    printed["provenance"] = summary.provenance.to_json()
    for entry, job in zip(printed.get("jobs", ()), summary.jobs, strict=False):
        entry["provenance"] = job.results and job.results.provenance.to_json()


def _sweep_record(summary: Summary) -> Sweep:
    return Sweep(
        jobs=tuple(map(_job, summary.jobs)),
        reasons=tuple(summary.reasons),
        duplicates=summary.duplicates,
        leaderboards=tuple(summary.leaderboards),
        over_seeds=tuple(summary.over_seeds),
        exit_code=summary.exit_code,
    )


def _job(job: Outcome) -> SweepJob:
    return SweepJob(
        name=job.name,
        folder=None if job.results is None else job.folder.name,
        overrides=job.label.overrides,
        varied=dict(job.label.varied),
        outcome=job.ending,
        reason=" ".join(problems(job)) or None,
        exit_code=job.exit_code,
        report=job.report,
        verdict=job.verdict,
    )
