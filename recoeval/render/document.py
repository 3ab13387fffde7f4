"""The JSON that an invocation prints: a job's report, or a sweep's jobs with theirs inline."""

from recoeval.evaluation.results import FORMAT, Json
from recoeval.render.sentences import problems
from recoeval.render.summary import JobOutcome, Summary


def document(summary: Summary, *, with_provenance: bool = False) -> Json:
    first = summary.jobs[0].results
    if not summary.is_sweep and first is not None:
        return first.report | ({"provenance": first.provenance} if with_provenance else {})
    return {
        "format": FORMAT,
        "jobs": [_job(job, with_provenance) for job in summary.jobs],
        "reasons": list(summary.reasons),
        "duplicates": summary.duplicates,
        "leaderboards": list(summary.leaderboards),
        "over_seeds": list(summary.over_seeds),
        **({"provenance": summary.provenance} if with_provenance else {}),
    }


def _job(job: JobOutcome, with_provenance: bool) -> Json:
    return {
        "name": job.name,
        "folder": None if job.results is None else job.folder.name,
        "overrides": list(job.overrides),
        "varied": dict(job.varied),
        "outcome": job.outcome,
        "reason": " ".join(problems(job)) or None,
        "report": job.results and job.results.report,
        "verdict": job.verdict,
        **({"provenance": job.results and job.results.provenance} if with_provenance else {}),
    }
