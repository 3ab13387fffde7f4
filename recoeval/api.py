"""The Python API. No function changes its arguments; bad input raises `RecoevalError`."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import orjson

from recoeval.cases.qrels import case_from
from recoeval.commands.history import read_history
from recoeval.config.jobs import one_job
from recoeval.config.library import Library, bundled_root
from recoeval.hosting.hosts import end_of_run
from recoeval.io.files import remove_abandoned
from recoeval.io.own_files import guarding_inputs
from recoeval.io.runs.queries import read_slices
from recoeval.measures.measure import MeasureOptions
from recoeval.measures.registry import find_measure, is_import_path
from recoeval.model.arrays import Ints
from recoeval.model.case import Case, SimilarIds
from recoeval.model.errors import InputError
from recoeval.model.hashing import canonical
from recoeval.model.ids import Ids
from recoeval.model.job import Job
from recoeval.model.provider import Provider
from recoeval.model.records.record import Json, as_json
from recoeval.model.records.results import Results
from recoeval.pipeline.evaluation.answering import GivenRun
from recoeval.pipeline.evaluation.choices import with_similar_ids
from recoeval.pipeline.evaluation.clusters import numbered
from recoeval.pipeline.evaluation.design import design
from recoeval.pipeline.evaluation.evaluate import evaluate as evaluate_job
from recoeval.pipeline.evaluation.fingerprints import prepared_from
from recoeval.pipeline.gate.comparing import compare as compare_results
from recoeval.pipeline.main import run_jobs
from recoeval.report.history import flat_records
from recoeval.store.baselines import baseline_of
from recoeval.systems.saved import run_from

logger = logging.getLogger(__name__)

# A path, a dict such as {query: {item: value}}, a list of records, or a pandas or polars frame.
Source = Any
Order = Literal["score", "distance", "rank"]


class Finished(dict[str, Any]):
    """The JSON that the command prints, with the run's exit code, folder and verdict."""

    exit_code: int
    folder: Path
    verdict: Json | None


class Evaluation(dict[str, float | None]):
    """Each measure's mean, under its canonical name."""

    per_query: dict[str, dict[str, float]]
    violations: dict[str, int | None]
    tie_ranges: dict[str, list[float]]


def run(*overrides: str) -> Finished:
    """Run what the command line would run with these overrides; "-m" among them makes a sweep.

    A failed gate or an incomplete run raises nothing: read `exit_code`. `verdict` is None for a
    sweep, whose jobs each hold their own.
    """
    flags = {"-m", "--multirun"}
    own = [text for text in overrides if text not in flags]
    remove_abandoned()
    try:
        with guarding_inputs():
            summary, _, printed, _ = run_jobs(own, multirun=not flags.isdisjoint(overrides))
    finally:
        end_of_run()
    finished = Finished(canonical(printed))
    finished.exit_code, finished.folder = int(summary.exit_code), summary.folder
    finished.verdict = canonical(as_json(summary.single and summary.single.verdict))
    return finished


def evaluate(
    judgments: Source,
    run: Source | None = None,
    measures: str | Iterable[str] | None = None,
    *,
    dialect: str = "trec",
    relevant_from: float | None = None,
    order: Order = "score",
    similar_ids: SimilarIds = None,
) -> Evaluation:
    """Measure a run over every judged query. Nothing is written.

    A run may be a table of written answers. One that also holds its questions is given alone.
    The result also has `per_query` (measure, then query), `violations` and `tie_ranges`.
    """
    if run is None:
        judgments, run = None, judgments
    settings = {"dialect": dialect, "case.relevant_from": relevant_from}
    job, [case] = _job_and_cases(judgments, [run], measures, settings, similar_ids)
    results = _measure(job, case, run, order)
    system, ids = results.report.system, results.questions.ids
    evaluation = Evaluation({name: system.measures[name] for name in results.report.measure_names})
    evaluation.per_query = {
        name: dict(zip(ids, values.tolist(), strict=True))
        for name, values in results.responses.values.items()
    }
    evaluation.violations = system.violations
    evaluation.tie_ranges = canonical(system.tie_ranges)
    return evaluation


def compare(
    judgments: Source,
    before: Source,
    after: Source,
    measures: str | Iterable[str] | None = None,
    *,
    slices: Source | None = None,
    tolerance: float | str = 0.05,
    min_effect: float = 0.02,
    alpha: float = 0.05,
    clusters: Mapping[Any, Any] | None = None,
    primary: str | None = None,
    also: Iterable[str] = (),
    tolerances: Mapping[str, float | str] | None = None,
    max_drop: float | str | None = None,
    max_unanswered: float | str = "1%",
    dialect: str = "trec",
    relevant_from: float | None = None,
    order: Order = "score",
    similar_ids: SimilarIds = None,
) -> Json:
    """Compare two runs under the gate's rule. Nothing is written.

    `judgments` may be None where both runs are tables of answers that hold their questions.
    Returns a verdict's `status`, `reasons`, `notes` and `comparison`, and each run's `violations`.
    """
    limits = {"tolerance": tolerance, "min_effect": min_effect, "alpha": alpha, "primary": primary}
    limits |= {"max_drop": max_drop, "max_unanswered": max_unanswered}
    rule: Json = {f"drift.{key}": value for key, value in limits.items()}
    rule["drift.also"] = [also] if isinstance(also, str) else list(also)
    rule |= {f"drift.tolerances.{name}": value for name, value in (tolerances or {}).items()}
    settings = {"dialect": dialect, "case.relevant_from": relevant_from, **rule}
    job, cases = _job_and_cases(judgments, [before, after], measures, settings, similar_ids)
    if slices is not None:
        groups, remarks = read_slices(_source(slices), cases[1].queries.ids, similar_ids)
        cases[1] = replace(cases[1], slices=groups)
        if cases[0].queries.ids.tolist() == cases[1].queries.ids.tolist():
            cases[0] = replace(cases[0], slices=groups)
        for remark in remarks:
            logger.warning(remark)
    old, new = _measure(job, cases[0], before, order), _measure(job, cases[1], after, order)
    if clusters is not None:
        related = _clusters(clusters, new.questions.ids)
        new = replace(new, questions=replace(new.questions, clusters=related))
    finding = compare_results(baseline_of(old), new, job.drift)
    verdict: Json = canonical(finding.to_json())
    del verdict["config_diff"]
    verdict["violations"] = {
        "before": old.report.system.violations,
        "after": new.report.system.violations,
    }
    return verdict


def history(
    name: str | None = None, *, runs: bool = False, folder: str | os.PathLike[str] | None = None
) -> list[Json]:
    """Return one flat record for each version of a baseline in git, or with `runs` for each job.

    They come oldest first and fit a data frame as they are. What is missing is logged as a warning.
    """
    found = read_history(name, runs=runs, folder=None if folder is None else Path(folder))
    for note in found.notes:
        logger.warning("%s", note.text)
    return flat_records(found)


def _clusters(clusters: Mapping[Any, Any], query_ids: list[str]) -> Ints:
    fix = "give a dict from each query's id to its user or session"
    if not hasattr(clusters, "items"):
        raise InputError(f"the clusters are a {type(clusters).__name__}", "clusters", fix)
    known = {str(query): own for query, own in clusters.items() if own == own}
    if known.keys().isdisjoint(query_ids):
        raise InputError("the clusters name none of the judged queries", "clusters", fix)
    if missing := sum(query not in known for query in query_ids):
        logger.warning("%d queries have no cluster, so each counts as one of its own.", missing)
    return numbered([known.get(query) for query in query_ids], "clusters")


def _source(source: Source) -> Source:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


def _job_and_cases(
    judgments: Source,
    runs: list[Source],
    measures: str | Iterable[str] | None,
    settings: Json,
    similar_ids: SimilarIds,
) -> tuple[Job, list[Case]]:
    """Return the job, and the case of each run. Written answers are scored as traces are."""
    from recoeval.cases.text.frames import answered_case, holds_answers

    least = settings.pop("case.relevant_from")
    if measures is not None:
        settings["measures"] = [measures] if isinstance(measures, str) else list(map(str, measures))
    if judgments is None or holds_answers(runs[0]) or _reads_answers(settings.get("measures", ())):
        if least is not None:
            raise InputError("written answers have no grades", "relevant_from", "leave it out")
        questions = None if any(judgments is run for run in runs) else _source(judgments)
        job = _job(["case=traces", "output.redact=false"], settings)
        return job, [answered_case(questions, _source(run)) for run in runs]
    graded = {} if least is None else {"case.relevant_from": least}
    job = _job(["case=qrels", "retriever.path=given"], settings | graded)
    case = case_from(_source(judgments), 1.0 if least is None else least, similar=similar_ids)
    return job, [with_similar_ids(case, similar_ids)] * len(runs)


def _reads_answers(measures: Iterable[str]) -> bool:
    built_in = (name for name in measures if not is_import_path(name))
    needs = {need for name in built_in for need in find_measure(name, MeasureOptions()).needs}
    return bool(needs & {"written_text", "judge", "passages", "quotes"})


def _job(options: list[str], settings: Mapping[str, Any]) -> Job:
    """Compose a job from the bundled config alone, so the current folder cannot change a result."""
    values = [f"{key}={orjson.dumps(canonical(value)).decode()}" for key, value in settings.items()]
    return one_job([*options, "case.path=given", *values], Library(bundled_root()))


def _measure(job: Job, case: Case, source: Source, order: Order) -> Results:
    if case.recorded is None:
        given = GivenRun.of(
            run_from(_source(source), case.queries, Ids(), order, similar=case.request.similar_ids)
        )
        job = replace(job, system=replace(job.system, retriever=given))
    results = evaluate_job(job, design(job, case), prepared_from(case), Provider())
    system = results.report.system
    if broken := [f"{count} {name}" for name, count in system.violations.items() if count]:
        logger.warning("The run breaks invariants: %s.", ", ".join(broken))
    for error in system.errors:
        logger.warning("Query %s failed: %s", error.query, error.message)
    return results
