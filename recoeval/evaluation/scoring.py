"""Score one system's run: its part of the report, and its responses as they are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recoeval.core.arrays import Floats, Ragged
from recoeval.core.canonical import canonical, rounded
from recoeval.core.job import System
from recoeval.core.progress import stage
from recoeval.core.stored import Json
from recoeval.evaluation.backtests import fold_means
from recoeval.evaluation.run_ids import check_overlap
from recoeval.measures.invariants import check_invariants, violations_by_row
from recoeval.measures.item_groups import group_report
from recoeval.measures.losses import STAGES, Losses, attribute_losses
from recoeval.measures.measure import Measure, Scoring, Values
from recoeval.records.report import QueryError, SystemReport, Violation
from recoeval.records.results import IdRows, Responses

EXAMPLES = 20


@dataclass(frozen=True, eq=False)
class SystemResult:
    report: SystemReport
    responses: Responses
    weights: dict[str, Floats]
    observations: list[str]


@stage("computing the measures")
def score(system: System, scoring: Scoring, measures: Sequence[Measure], keep: int) -> SystemResult:
    case, run = scoring.case, scoring.run
    observations = [*run.observations, *check_overlap(scoring)]
    values = {measure.name: measure.compute(scoring) for measure in measures}
    violations = check_invariants(case, run)
    losses = attribute_losses(scoring)
    errors = {row: text for result in values.values() for row, text in result.errors.items()}
    responses = _stored(scoring, values, losses, errors | dict(run.errors), keep)
    responses = replace(responses, violations=violations_by_row(case, run, violations, keep))
    details = {**run.details}
    if case.folds:
        details["folds"] = fold_means(case, responses.values)
    if groups := group_report(scoring):
        details["item_groups"] = groups
    counts = {
        "queries": len(case.queries),
        "unanswered": _unanswered(scoring),
        "failed": len(responses.errors),
        **run.counts,
    }
    for result in values.values():
        details |= result.details
        counts |= result.counts
        observations += result.observations
    report = SystemReport(
        retriever=system.retriever_name,
        strategy=system.strategy_name,
        measures={name: result.mean for name, result in values.items()},
        violations=violations.counts,
        counts=counts,
        examples=_examples(scoring, responses),
        violation_examples=tuple(Violation(**example) for example in violations.examples),
        errors=tuple(
            QueryError(case.queries.ids[row], message)
            for row, message in sorted(responses.errors.items())[:EXAMPLES]
        ),
        tie_ranges={name: v.tie_range for name, v in values.items() if v.tie_range},
        losses=losses.counts() if losses else {},
        checks={name: bool(held) for v in values.values() for name, held in v.checks.items()},
        details=canonical(details),
    )
    if report.tie_ranges:
        observations.append("Tied scores could move some measures; the report gives their ranges.")
    if violations.counts["threshold"] is None:
        observations.append("min_score was not checked, because the system returned no scores.")
    weights = {name: v.weights for name, v in values.items() if v.weights is not None}
    return SystemResult(report, responses, weights, list(dict.fromkeys(observations)))


def not_run(system: System, measures: Sequence[Measure], queries: int) -> SystemResult:
    report = SystemReport(
        retriever=system.retriever_name,
        strategy=system.strategy_name,
        measures={measure.name: None for measure in measures},
        violations={},
        counts={"queries": queries},
        examples=(),
    )
    nothing = Responses(IdRows.of([[]] * queries), {})
    return SystemResult(report, nothing, {}, ["No system was run, so nothing was measured."])


def _unanswered(scoring: Scoring) -> int:
    run = scoring.run
    empty = [r for r in np.flatnonzero(run.lists.lengths == 0).tolist() if r not in run.errors]
    return len(empty) if run.texts is None else sum(not run.texts[row] for row in empty)


def _stored(
    scoring: Scoring,
    values: Mapping[str, Values],
    losses: Losses | None,
    errors: Mapping[int, str],
    keep: int,
) -> Responses:
    case, run = scoring.case, scoring.run
    kept = run.lists.head(keep)
    scores = None
    if kept.values is not None:
        has_score = np.isfinite(kept.values)
        if run.scored is not None:
            has_score &= np.repeat(np.asarray(run.scored, bool), kept.lengths)
        scores = np.where(has_score, rounded(kept.values), np.nan) if has_score.any() else None
    rows, labels = range(len(kept)), [v.model_labels for v in values.values() if v.model_labels]
    responses = Responses(
        IdRows.decoded(kept, case.item_ids, run.extra_ids),
        {name: rounded(v.per_query) for name, v in values.items() if v.per_query is not None},
        scores,
        list(run.texts) if run.texts and any(run.texts) else None,
        run.evidence,
        dict(errors),
        reasons={
            name: [v.reasons.get(row) for row in rows] for name, v in values.items() if v.reasons
        },
        model_labels=[
            {item: grade for own in labels for item, grade in own.get(row, {}).items()}
            for row in (rows if labels else ())
        ],
    )
    if losses is None:
        return responses
    stages = Ragged(losses.missed.offsets, losses.stages).head(keep).codes
    found, missed, every = losses.found.head(keep), losses.missed.head(keep), losses.relevant
    is_cut = found.lengths + missed.lengths < every.lengths
    ids = case.item_ids, case.judgments.extra_ids
    whole = IdRows.decoded(every.where(is_cut[every.owners()]), *ids) if is_cut.any() else None
    return replace(
        responses,
        found=IdRows.decoded(found, *ids),
        missed=IdRows.decoded(missed, *ids),
        relevant=whole,
        stages=np.array(STAGES, dtype=object)[stages].tolist(),
    )


def _examples(scoring: Scoring, responses: Responses) -> tuple[Json, ...]:
    examples = []
    for row, query in enumerate(scoring.case.queries.ids.tolist()[:EXAMPLES]):
        example: Json = {"query": query, "items": responses.items.row(row)}
        if responses.texts is not None:
            example["text"] = responses.texts[row]
        examples.append(example)
    return tuple(examples)
