"""A finished invocation's summary, read back from its folder."""

from pathlib import Path

from recoeval.core.errors import Exit, InputError
from recoeval.evaluation.folder import read_job, read_verdict
from recoeval.evaluation.results import Json
from recoeval.render.summary import ITEMS_IN_MEMORY, JobOutcome, Summary

_CODES = {"failed": Exit.BAD_INPUT, "incomplete": Exit.INCOMPLETE}


def job_summary(folder: Path) -> Summary:
    results = read_job(folder)
    config, system = results.config, results.report["system"]
    parts = [config["choices"]["experiment"], results.report["case"]["name"]]
    parts += [f"{system['retriever']}+{system['strategy']}", f"seed-{config['seed']}"]
    verdict = read_verdict(folder)
    name = "/".join(filter(None, parts)) if config["drift"]["name"] else verdict["baseline"]["name"]
    redact = config["output"]["redact"]
    job = JobOutcome(name, folder, redact=redact, results=results, verdict=verdict)
    return Summary(folder, [job], provenance=results.provenance)


def sweep_summary(folder: Path, sweep: Json) -> Summary:
    """With the provenance of its last job, since a sweep stores none of its own."""
    jobs, room = [], ITEMS_IN_MEMORY
    for entry in sweep["jobs"]:
        job = _job(folder, entry)
        room -= job.stored_items
        jobs.append(job if room >= 0 else job.without_lists())
    made = [job.results.provenance for job in jobs if job.results is not None]
    if not made:
        raise InputError("no job of this sweep finished", str(folder), "run it again")
    shared = ("git_commit", "git_dirty", "generated_at", "platform", "hardware", "packages")
    return Summary(
        folder,
        jobs,
        is_sweep=True,
        reasons=sweep["reasons"],
        own_code=Exit.FAILED if sweep["reasons"] else Exit.DONE,
        leaderboards=sweep["leaderboards"],
        over_seeds=sweep["over_seeds"],
        duplicates=sweep["duplicates"],
        provenance={key: made[-1][key] for key in shared},
    )


def _job(folder: Path, entry: Json) -> JobOutcome:
    name, outcome = entry["name"], entry["outcome"]
    if entry["folder"] is None:
        is_skipped = outcome == "skipped"
        fails_gate = is_skipped and entry["reason"].endswith("fails the gate")
        code = Exit.FAILED if fails_gate else _CODES.get(outcome, Exit.DONE)
        return JobOutcome(
            name, folder, error=entry["reason"], error_code=code, is_skipped=is_skipped
        )
    own = folder / Path(entry["folder"]).name
    results = read_job(own)
    redact = results.config["output"]["redact"]
    return JobOutcome(
        name, own, entry["overrides"], entry["varied"], redact, results, entry["verdict"]
    )
