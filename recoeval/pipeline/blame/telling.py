"""Adds a cause that `blame` found to the stored runs that had the same loss, and to no other."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from recoeval.io import git
from recoeval.io.files import locked
from recoeval.model.errors import InputError
from recoeval.model.hashing import canonical
from recoeval.model.job import OUTPUTS, Job
from recoeval.model.records.verdict import CAUSE_UNTESTED, Blame, Finding
from recoeval.pipeline.publish import rewrite_views
from recoeval.pipeline.workspace import Compared
from recoeval.store.job_folder import StoredJob, report_file, write_verdict
from recoeval.store.run_folder import job_folders, latest_run


def tell_failed_runs(job: Job, compared: Compared, found: Blame) -> Iterator[Path]:
    """Rewrite the verdict and the summaries of each such run, and yield its folder."""
    runs = {*OUTPUTS.glob("*/"), *filter(None, [job.output.dir])}
    with suppress(InputError):
        runs.add(latest_run("blame"))
    for run in sorted(runs):
        # A run that is unfinished, damaged or read-only stays as it is.
        with suppress(InputError, OSError):
            for folder in filter(None, job_folders(run).values()):
                if not _has_this_loss(folder, compared, found):
                    continue
                with locked(run):
                    # Another run may have taken the folder during the wait.
                    if _has_this_loss(folder, compared, found):
                        verdict = StoredJob(folder).verdict()
                        notes = tuple(own for own in verdict.notes if own.code != CAUSE_UNTESTED)
                        write_verdict(folder, replace(verdict, notes=notes, blame=found))
                        rewrite_views(folder, compared.baseline)
                        yield run


def _has_this_loss(folder: Path, compared: Compared, found: Blame) -> bool:
    """Whether a stored job ran this system on this data, and lost against the same old side."""
    stored, (results, finding, _) = StoredJob(folder), compared
    verdict = stored.verdict()
    if verdict.status != "regressed" or _old_side(verdict) != _old_side(finding):
        return False
    then, made = stored.report().fingerprints, stored.provenance()
    now, used = results.report.fingerprints, results.provenance.footprint
    if used is None or made.footprint is None or made.footprint.files != used.files:
        return False
    # A system that is known to vary never gives the same results twice.
    varies = bool(results.responses.replicates) and used.is_whole
    if then != (replace(now, results=then.results) if varies else now):
        return False
    if found.causes[0].kind == "commit":
        return made.git_commit == results.provenance.git_commit
    # A file that the system was not seen to read must be older than the run.
    root = git.repository_root() if git.is_in_repository() else Path.cwd()
    named = {root / name for cause in found.causes for name in cause.changes}
    unseen = filter(Path.exists, named - {Path(name).resolve() for name in used.files})
    written = (report_file(folder) or folder).stat().st_mtime_ns
    return all(path.stat().st_mtime_ns <= written for path in unseen)


def _old_side(finding: Finding) -> object:
    """What a finding compared with, and what it found to differ."""
    changes = finding.comparison.changes if finding.comparison else []
    means = {name: change.before for name, change in changes if not change.slice}
    lost = sorted({name for name, change in changes if change.status == "regressed"})
    settings = [change.to_json() for change in finding.config_diff]
    return canonical([finding.against.commit if finding.against else means, lost, settings])
