"""The test side, scored once for the winner and once for the untuned settings."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

from recoeval.core.errors import Exit, RecoevalError
from recoeval.core.job import Job, Label
from recoeval.drift.store import baseline_name
from recoeval.evaluation.comparison import Side, compare_sides
from recoeval.records.comparison import Change
from recoeval.records.job_folder import report_file, void_job
from recoeval.records.outcome import Outcome
from recoeval.records.results import Results
from recoeval.records.tuning import Values
from recoeval.records.verdict import Note
from recoeval.render.sentences import problems
from recoeval.runner.failures import failure_of
from recoeval.runner.publishing import publish_job
from recoeval.runner.resuming import kept_results
from recoeval.runner.workspace import Workspace
from recoeval.studies.tune.trials import ungated
from recoeval.studies.tune.yardstick import Yardstick

logger = logging.getLogger(__name__)

BEST, UNTUNED = "best", "untuned"


@dataclass
class Scored:
    test: Values | None = None
    untuned: Values | None = None
    queries: int | None = None
    comparison: dict[str, Change] = field(default_factory=dict)
    reasons: list[Note] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    exit_code: Exit = Exit.DONE


def score_test_side(
    best: Job, untuned: Job, measure: str, workspace: Workspace, folder: Path
) -> Scored:
    after = _outcome(best, workspace, folder / BEST)
    known = after.results if best.config == untuned.config else None
    before = _outcome(untuned, workspace, folder / UNTUNED, known)
    new, old = _if_measured(after), _if_measured(before)
    scored = Scored(exit_code=after.exit_code)
    if after.exit_code:
        text = f"The winner fails on the test side: {' '.join(problems(after))}"
        scored.reasons.append(Note("winner-fails", text))
    if old is None:
        text = f"The untuned settings could not be scored: {' '.join(problems(before))}"
        scored.reasons.append(Note("untuned-unscored", text))
        scored.exit_code = max(scored.exit_code, before.exit_code)
    else:
        scored.untuned = old.report.system.measures
    if new is None:
        return scored
    scored.test, scored.queries = new.report.system.measures, new.report.case.queries
    yardstick = Yardstick.of(best, workspace.prepare(best), measure)
    if old is not None and yardstick.asks_the_same(workspace.prepare(untuned)):
        scored.comparison = _compared(old, new, measure, best.drift.alpha)
    elif old is not None:
        text = "The winner's test queries differ from those of the untuned settings."
        scored.notes.append(Note("test-differs", f"{text} Their values cannot be compared."))
    return scored


def _outcome(job: Job, workspace: Workspace, folder: Path, known: Results | None = None) -> Outcome:
    job = replace(
        job, label=Label(name=folder.name, baseline=baseline_name(job), redact=job.redact)
    )
    try:
        results = known
        if results is None and job.output.resume:
            results = kept_results(folder, job, workspace.prepare(job))
        if results is None:
            if folder.name == BEST and report_file(folder):
                logger.warning(
                    "The test side was scored in this folder before. To search again after seeing "
                    "its values makes them optimistic."
                )
            void_job(folder)
            logger.info("Scoring the %s settings on the test side.", folder.name)
            results = workspace.measure(job)
    except (RecoevalError, MemoryError) as error:
        return Outcome(job.label, folder, failure=failure_of(error))
    scored = ungated(job, results, folder)
    return publish_job(scored, job.output)


def _if_measured(outcome: Outcome) -> Results | None:
    results = outcome.results
    return results if results is not None and results.report.is_measured else None


def _compared(old: Results, new: Results, measure: str, alpha: float) -> dict[str, Change]:
    before, after = (replace(Side.of(results), items=None) for results in (old, new))
    signs = {n: own.sign for n, own in new.report.definitions.items() if n in before.means}
    questions = replace(new.questions, slices={})
    return compare_sides(before, after, questions, signs, [measure], alpha).measures
