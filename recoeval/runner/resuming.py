"""`output.resume`: which finished jobs may be kept, and need not run again."""

from dataclasses import replace
from pathlib import Path

from recoeval.core.canonical import canonical
from recoeval.core.errors import RecoevalError
from recoeval.core.hashing import Digest, hash_path
from recoeval.core.job import Job, System
from recoeval.core.provider import MODELS
from recoeval.core.version import __version__
from recoeval.evaluation.design import Design, design
from recoeval.evaluation.evaluate import identify
from recoeval.evaluation.judging import before_checks
from recoeval.evaluation.prepared import PreparedCase
from recoeval.evaluation.proxying import in_its_host
from recoeval.records.job_folder import read_job, report_file
from recoeval.records.results import Results

# recoeval cannot see the code behind these, and so cannot know that it is unchanged.
_OUT_OF_SIGHT = ("http", "command")


@in_its_host
def resume_key(job: Job, designed: Design, prepared: PreparedCase) -> str:
    """A hash of what decides a job's results beside its config and its fingerprints."""
    digest = Digest("resume").data(__version__).array(prepared.clusters, "<i8")
    for label, rows in sorted(prepared.case.slices.items()):
        digest.data(label).array(rows, "<i8")
    if prepared.case.recorded is not None:
        digest.data(job.case.identity())
    for system in designed.references.values():
        digest.data({group: part.identity() for group, part in system.parts.items()})
    if job.judge.labels is not None:
        digest.data(hash_path(job.judge.labels))
    return digest.data(_program_files(job.system)).hex()


def _program_files(system: System) -> list[str]:
    """The hashes of the files that a command's arguments name."""
    words = [
        w for part in system.parts.values() for a in getattr(part, "argv", ()) for w in a.split()
    ]
    return [hash_path(Path(word)) for word in words if len(word) < 255 and Path(word).is_file()]


def kept_results(folder: Path, job: Job, prepared: PreparedCase) -> Results | None:
    """What an earlier invocation finished with the same config, inputs, system and code."""
    is_unseen = any(part.type in _OUT_OF_SIGHT for part in job.system.parts.values())
    if report_file(folder) is None or (is_unseen and job.drift.type == "gate"):
        return None
    from recoeval.plugins.sources import Sources

    try:
        results = read_job(folder)
    except RecoevalError:
        return None
    designed, provenance = design(job, prepared.case), results.provenance
    parts = results.report.fingerprint_parts
    system = {name: hashed for name, hashed in parts.system.items() if name != MODELS}
    is_same = (
        results.report.status != "incomplete"
        and canonical(results.config) == canonical(job.config)
        and before_checks(results.report.definitions) == before_checks(designed.definitions)
        and replace(parts, system=system, results={}) == identify(job, designed, prepared)
        and provenance.resume_key == resume_key(job, designed, prepared)
        and not Sources(provenance.code, provenance.files_read).changed()
    )
    return results if is_same else None
