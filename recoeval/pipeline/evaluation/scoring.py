"""Scores a system's run, and combines several runs of it: repeats of a live model, or seeds."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recoeval.measures.contexts import reports_calls
from recoeval.measures.families.item_groups import group_report
from recoeval.measures.invariants import check_invariants, violations_by_row
from recoeval.measures.losses import STAGES, Losses, attribute_losses
from recoeval.measures.measure import Measure, Scoring, Values, mean_of
from recoeval.model.arrays import Floats, Ragged
from recoeval.model.hashing import canonical, rounded
from recoeval.model.job import OWN_TYPES, System
from recoeval.model.progress import stage
from recoeval.model.records.record import Json
from recoeval.model.records.report import QueryError, Repeats, Spread, SystemReport, Violation
from recoeval.model.records.results import IdRows, Responses, responses_hash
from recoeval.pipeline.evaluation.folds import fold_means
from recoeval.pipeline.evaluation.run_ids import check_overlap
from recoeval.stats.differences import mean_over_runs

_EXAMPLES = 20


@dataclass(frozen=True, eq=False)
class SystemResult:
    """One system's part of the report, and its responses as they are stored."""

    report: SystemReport
    responses: Responses
    weights: dict[str, Floats]
    observations: list[str]


@stage("computing the measures")
def score(system: System, scoring: Scoring, measures: Sequence[Measure], keep: int) -> SystemResult:
    case, run = scoring.case, scoring.run
    observations = [*run.observations, *check_overlap(scoring, measures)]
    values = {measure.name: measure.compute(scoring) for measure in measures}
    violations = check_invariants(case, run)
    losses = attribute_losses(scoring)
    errors = {row: text for result in values.values() for row, text in result.errors.items()}
    responses = _stored(
        scoring, values, losses, errors | violations.errors | dict(run.errors), keep
    )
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
    checks = {name: bool(held) for v in values.values() for name, held in v.checks.items()}
    is_own = any(part.type in (*OWN_TYPES, "file", "recorded") for part in system.parts.values())
    if case.request.forbidden_tools and is_own and not reports_calls(run):
        checks["tool_calls_reported"] = False
        observations.append(
            "No reply has tool_calls, so case.forbidden_tools could not be checked. Map them with "
            "reply.tool_calls, or give evidence.tool_calls, as an empty list if there were none."
        )
    report = SystemReport(
        retriever=system.used_retriever,
        strategy=system.strategy_name,
        measures={name: result.mean for name, result in values.items()},
        violations=violations.counts,
        counts=counts,
        examples=_examples(scoring, responses),
        violation_examples=tuple(Violation(**example) for example in violations.examples),
        errors=tuple(
            QueryError(case.queries.ids[row], message)
            for row, message in sorted(responses.errors.items())[:_EXAMPLES]
        ),
        tie_ranges={name: v.tie_range for name, v in values.items() if v.tie_range},
        uncertainty={name: v.uncertainty for name, v in values.items() if v.uncertainty},
        losses=losses.counts() if losses else {},
        checks=checks,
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
        retriever=system.used_retriever,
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
    empty = [r for r in empty if not (run.evidence and (run.evidence[r] or {}).get("tool_calls"))]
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
    for row, query in enumerate(scoring.case.queries.ids.tolist()[:_EXAMPLES]):
        example: Json = {"query": query, "items": responses.items.row(row)}
        if responses.texts is not None:
            example["text"] = responses.texts[row]
        examples.append(example)
    return tuple(examples)


def spread(values: Sequence[float | None]) -> Spread | None:
    measured = [value for value in values if value is not None]
    if not measured:
        return None
    deviation = statistics.stdev(measured) if len(measured) > 1 else None
    return Spread(statistics.fmean(measured), deviation, min(measured), max(measured))


def combined(by_seed: Mapping[int, Sequence[SystemResult]], query_ids: list[str]) -> SystemResult:
    """Combine each seed's repeats into one result. A failure in any run counts against the job."""
    runs = [run for repeats in by_seed.values() for run in repeats]
    first, reports = runs[0], [run.report for run in runs]
    if len(runs) == 1:
        return first
    repeats = Repeats(
        len(runs),
        len({responses_hash(query_ids, run.responses) for run in runs}),
        {name: spread([own.measures[name] for own in reports]) for name in first.report.measures},
        {name: sum(own.checks.get(name, True) for own in reports) for name in first.report.checks},
        tuple(by_seed) if len(by_seed) > 1 else (),
    )
    report = _with_all_failures(reports, repeats)
    names = [
        name for name in first.responses.values if all(name in r.responses.values for r in runs)
    ]
    if not repeats.seeds:
        note = (
            f"Values and responses are those of the first of {len(runs)} repeats; "
            "checks, violations, failures and the comparison with a baseline cover all of them."
        )
        responses = replace(first.responses, replicates={n: _stacked(runs, n) for n in names})
        return SystemResult(report, responses, first.weights, [*first.observations, note])
    replicates = {
        name: rounded(np.stack([mean_over_runs(_stacked(own, name)) for own in by_seed.values()]))
        for name in names
    }
    values = {name: rounded(mean_over_runs(table)) for name, table in replicates.items()}
    means = {name: entry.mean if entry else None for name, entry in repeats.measures.items()}
    means |= {name: mean_of(values[name], first.weights.get(name)) for name in names}
    return SystemResult(
        replace(report, measures=means, tie_ranges={}),
        replace(first.responses, values=values, replicates=replicates),
        first.weights,
        [*first.observations, _about_seeds(repeats)],
    )


def _stacked(runs: Sequence[SystemResult], name: str) -> Floats:
    return np.stack([run.responses.values[name] for run in runs])


def _about_seeds(repeats: Repeats) -> str:
    if repeats.distinct_responses == 1:
        return (
            f"All {len(repeats.seeds)} seeds gave the same responses. If the system draws random "
            "numbers, it does not take them from the job's seed, so training noise was not "
            "tested: use context.rng, or pass ${seed} in its params."
        )
    return (
        f"Values are means over {len(repeats.seeds)} seeds, and the responses are those of the "
        "first; checks, violations and failures cover all of them."
    )


def _with_all_failures(reports: Sequence[SystemReport], repeats: Repeats) -> SystemReport:
    first = reports[0]
    return replace(
        first,
        repeats=repeats,
        uncertainty=first.uncertainty
        | {name: one for own in reports for name, one in own.uncertainty.items() if one.doubt},
        checks={name: count == len(reports) for name, count in repeats.checks_held.items()},
        counts=first.counts | {"failed": max(own.failed for own in reports)},
        violations={
            name: count or max((own.violations[name] or 0) for own in reports) or count
            for name, count in first.violations.items()
        },
        errors=next((own.errors for own in reports if own.errors), ()),
        violation_examples=next(
            (r.violation_examples for r in reports if r.violation_examples), ()
        ),
    )
