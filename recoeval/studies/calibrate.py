"""How far a judge can be trusted: its scores, from a table or a run, against people's labels."""

from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.evaluation.calibration import Labelled, calibration_of
from recoeval.evaluation.label_matching import FEWEST_LABELS, with_run, with_table
from recoeval.evaluation.label_scales import Cuts
from recoeval.formats.runs.labels import read_labels
from recoeval.measures.families.judged import NAMES
from recoeval.records.calibration import Calibration
from recoeval.records.job_folder import read_job
from recoeval.runner.run_folder import job_folders


def calibrate(human: Path, judged: Path, cuts: Cuts, measure: str | None) -> list[Calibration]:
    """One for each measure that has enough labels."""
    if human.is_dir():
        fix = "give people's labels first, and the run second"
        raise InputError("people's labels must be a table, not a folder", str(human), fix)
    if judged.is_dir():
        results = read_job(_only_job(judged))
        labels = read_labels(human, results.report.measure_names, results.questions.ids)
        matched = with_run(labels, results, measure)
    else:
        names = [*NAMES, *filter(None, [measure])]
        labels = read_labels(human, names)
        matched = with_table(labels, read_labels(judged, names), measure)
    enough = [labelled for labelled in matched if len(labelled.rows) >= FEWEST_LABELS]
    if not enough:
        raise _too_few(matched[0], labels.queries[0], human)
    return [calibration_of(labelled, cuts) for labelled in enough]


def _only_job(folder: Path) -> Path:
    jobs = [job for job in job_folders(folder).values() if job is not None]
    if len(jobs) != 1:
        fix = f"name the job whose answers were labelled, such as {jobs[0]}" if jobs else "run it"
        raise InputError(f"this sweep has {len(jobs)} finished jobs", str(folder), fix)
    return jobs[0]


def _too_few(labelled: Labelled, example: str, human: Path) -> InputError:
    cause = (
        f"{len(labelled.rows)} of the labels match rows that the judge scored, which is too few."
    )
    fix = "label a sheet from `recoeval export RUN --format labels`"
    if not labelled.stale and len(queries := labelled.scores.queries):
        fix = f"label more rows, with the judge's ids: it has {queries[0]!r}, and you {example!r}"
    return InputError(" ".join([cause, *labelled.notes]), str(human), fix)
