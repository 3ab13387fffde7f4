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
            summary, printed, _ = run_jobs(own, multirun=not flags.isdisjoint(overrides))
    finally:
        end_of_run()
    finished = Finished(canonical(printed))
    finished.exit_code, finished.folder = int(summary.exit_code), summary.folder
    finished.verdict = canonical(as_json(summary.single and summary.single.verdict))
    return finished


def evaluate(
    judgments: Source,
    run: Source,
    measures: str | Iterable[str] | None = None,
    *,
    dialect: str = "trec",
    relevant_from: float | None = None,
    order: Order = "score",
    similar_ids: SimilarIds = None,
) -> Evaluation:
    """Measure a run over every judged query. Nothing is written.

    The result also has `per_query` (measure, then query), `violations` and `tie_ranges`.
    """
    job = _job(measures, {"dialect": dialect, "case.relevant_from": relevant_from})
    results = _measure(job, _case(judgments, relevant_from, similar_ids), run, order)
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

    Returns a verdict's `status`, `reasons`, `notes` and `comparison`, and each run's `violations`.
    """
    limits = {"tolerance": tolerance, "min_effect": min_effect, "alpha": alpha, "primary": primary}
    limits |= {"max_drop": max_drop, "max_unanswered": max_unanswered}
    rule: Json = {f"drift.{key}": value for key, value in limits.items()}
    rule["drift.also"] = [also] if isinstance(also, str) else list(also)
    rule |= {f"drift.tolerances.{name}": value for name, value in (tolerances or {}).items()}
    job = _job(measures, {"dialect": dialect, "case.relevant_from": relevant_from, **rule})
    case = _case(judgments, relevant_from, similar_ids)
    if slices is not None:
        groups, remarks = read_slices(_source(slices), case.queries.ids, similar_ids)
        case = replace(case, slices=groups)
        for remark in remarks:
            logger.warning(remark)
    old, new = (_measure(job, case, source, order) for source in (before, after))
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


def _job(measures: str | Iterable[str] | None, settings: Mapping[str, Any]) -> Job:
    """Compose a job from the bundled config alone, so the current folder cannot change a result."""
    if measures is not None:
        names = [measures] if isinstance(measures, str) else list(map(str, measures))
        settings = {**settings, "measures": names}
    settings = {k: v for k, v in settings.items() if (k, v) != ("case.relevant_from", None)}
    values = [f"{key}={orjson.dumps(canonical(value)).decode()}" for key, value in settings.items()]
    overrides = ["case=qrels", "case.path=given", "retriever.path=given", *values]
    return one_job(overrides, Library(bundled_root()))


def _case(judgments: Source, relevant_from: float | None, similar_ids: SimilarIds) -> Case:
    least = 1.0 if relevant_from is None else relevant_from
    return with_similar_ids(case_from(_source(judgments), least), similar_ids)


def _measure(job: Job, case: Case, source: Source, order: Order) -> Results:
    given = GivenRun.of(run_from(_source(source), case.queries, Ids(), order))
    job = replace(job, system=replace(job.system, retriever=given))
    results = evaluate_job(job, design(job, case), prepared_from(case), Provider())
    system = results.report.system
    if broken := [f"{count} {name}" for name, count in system.violations.items() if count]:
        logger.warning("The run breaks invariants: %s.", ", ".join(broken))
    for error in system.errors:
        logger.warning("Query %s failed: %s", error.query, error.message)
    return results
