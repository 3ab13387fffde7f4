"""Evaluates one job: runs and scores its systems, compares them, and assembles the results."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recoeval.measures.comparison import Side, compare_sides
from recoeval.measures.families.cost import costs_of
from recoeval.measures.measure import Scoring
from recoeval.model.case import Case
from recoeval.model.hashing import Digest, canonical
from recoeval.model.job import DEFAULT_KEEP, OWN_TYPES, Job, System
from recoeval.model.progress import stage
from recoeval.model.provider import Provider
from recoeval.model.records.report import (
    SYSTEM,
    Comparison,
    FingerprintParts,
    ProviderReport,
    Report,
    ReviewStatus,
    Status,
    SystemReport,
    combined_fingerprints,
)
from recoeval.model.records.results import (
    JobProvenance,
    Questions,
    Results,
)
from recoeval.model.secrets import hide_record
from recoeval.pipeline.evaluation.answering import Answer, answer, context_for
from recoeval.pipeline.evaluation.choices import (
    check_choices,
    check_threshold,
    refuse_judgments_as_run,
)
from recoeval.pipeline.evaluation.describing import (
    case_report,
    item_details,
    item_titles,
    stored_questions,
)
from recoeval.pipeline.evaluation.design import Design, depends_on_provider
from recoeval.pipeline.evaluation.fingerprints import (
    PreparedCase,
    measure_hash,
    results_parts,
    system_parts,
)
from recoeval.pipeline.evaluation.judging import (
    checked_against_people,
    grading_provider,
    with_judges_model,
)
from recoeval.pipeline.evaluation.proxying import (
    in_its_host,
    notes_of_a_dry_run,
    proxy_to,
    with_called_models,
)
from recoeval.pipeline.evaluation.scoring import SystemResult, combined, not_run, score
from recoeval.pipeline.evaluation.unjudged import about_lead, moved_by_holes

_KEPT_DAYS = 28


@in_its_host
@stage("fingerprinting the inputs")
def identify(job: Job, design: Design, prepared: PreparedCase) -> FingerprintParts:
    """Return the parts of the three fingerprints that are known before the job runs."""
    return FingerprintParts(
        inputs=prepared.input_parts,
        measures={m.name: measure_hash(m, prepared.case) for m in design.measures},
        system=system_parts(job, depends_on_provider(job)),
        results={},
    )


@in_its_host
def evaluate(
    job: Job,
    design: Design,
    prepared: PreparedCase,
    provider: Provider,
    judges_provider: Provider | None = None,
) -> Results:
    """Run and score a job. `judges_provider` is given if the system is another revision's."""
    case = prepared.case
    check_choices(job, case, design.measures)
    keep = job.output.keep or max(DEFAULT_KEEP, case.request.limit or 0)
    parts = identify(job, design, prepared)
    known = {"inputs": parts.inputs, "measures": parts.measures, "system": parts.system}
    provider.job = Digest("job").data([known, job.seed]).hex()[:16]
    if design.is_dry or not all(case.checks.values()):
        answers: dict[str, Answer] = {}
        notes = notes_of_a_dry_run(job) if design.is_dry else []
        scored = {SYSTEM: not_run(job.system, design.measures, len(case.queries))}
    else:
        with proxy_to(provider, job, len(case.queries)) as notes:
            design, answers, scored = _run_systems(
                job, design, prepared, provider, judges_provider or provider, keep
            )
        parts = replace(parts, measures={m.name: measure_hash(m, case) for m in design.measures})
    own = scored[SYSTEM]
    questions = stored_questions(prepared, own, keep)
    comparisons, remarks = _compare_with_references(scored, design, questions, job.drift.alpha)
    systems = {
        name: replace(
            result.report,
            measures=canonical(result.report.measures),
            comparison=comparisons.get(name),
        )
        for name, result in scored.items()
    }
    parts = replace(parts, results=results_parts(questions.ids, own.responses))
    parts = with_called_models(parts, job, provider)
    status, review_status = _statuses(case, systems, design.is_dry)
    planned = _planned_calls(job, design, prepared, provider) if design.is_dry else {}
    report = Report(
        case=case_report(job, case),
        fingerprints=combined_fingerprints(parts),
        fingerprint_parts=parts,
        definitions=design.definitions,
        dialect=job.dialect,
        human={case.human_measure: "unmeasured"},
        status=status,
        review_status=review_status,
        provider=ProviderReport(job.provider.type, provider.usage().calls, planned),
        system=systems.pop(SYSTEM),
        references=systems,
        observations=(
            *case.observations,
            *own.observations,
            *remarks,
            *provider.observations(),
            *notes,
        ),
    )
    responses = {name: result.responses for name, result in scored.items()}
    titles = item_titles(case, questions, responses)
    details = item_details(case, questions, responses)
    last_days = dict(list(case.daily_rows.items())[-_KEPT_DAYS:])
    costs = replace(_costs(job, answers, provider), data_date=case.date, daily_rows=last_days)
    results = Results(report, job.config, questions, responses, titles, costs, details=details)
    # All has been measured and hashed, and every file and view is made from what is returned.
    return hide_record(checked_against_people(job, results), lambda text: _is_id(case, text))


def _is_id(case: Case, text: str) -> bool:
    known = case.queries.ids, case.item_ids, case.judgments.extra_ids
    return any(ids.find([text])[0] >= 0 for ids in known)


def _run_systems(
    job: Job,
    design: Design,
    prepared: PreparedCase,
    provider: Provider,
    judges_provider: Provider,
    keep: int,
) -> tuple[Design, dict[str, Answer], dict[str, SystemResult]]:
    """Run and score each system. The design gains the measures that the system reported."""
    # The system under test goes first: if a budget runs out, it is the references that go short.
    systems = {SYSTEM: job.system, **design.references}
    answers = {}
    for name, system in systems.items():
        with stage("running the system" if name == SYSTEM else f"running the reference {name}"):
            answers[name] = answer(system, prepared, job.seed, provider)
    runs = {name: answers[name].run for name in design.references}
    first = Scoring(prepared.case, answers[SYSTEM].run, answers[SYSTEM].candidates)
    design = design.with_reported(
        [name for name, (m, _) in design.if_reported.items() if m.compute(first).mean is not None]
    )
    judging = with_judges_model(job, judges_provider)
    judge = job.judge.build(grading_provider(job, judging))

    def scored(system: System, given: Answer) -> SystemResult:
        scoring = Scoring(prepared.case, given.run, given.candidates, runs, judge, judging)
        refuse_judgments_as_run(job, system, scoring)
        result = score(system, scoring, design.measures, keep)
        notes = check_threshold(job, scoring, design.measures)
        return replace(result, observations=[*result.observations, *notes])

    results = {name: scored(systems[name], given) for name, given in answers.items()}
    by_seed = {job.seed: [results[SYSTEM]]}
    for seed, system in {job.seed: job.system, **job.reseeded}.items():
        for index in range(len(by_seed.setdefault(seed, [])), job.provider.repeats):
            provider.repeat = index
            with stage("running the system again"):
                again = answer(system, prepared, seed, provider, answers[SYSTEM].activity)
            by_seed[seed].append(scored(system, again))
    results[SYSTEM] = combined(by_seed, prepared.case.queries.ids.tolist())
    return design, answers, results


def _planned_calls(
    job: Job, design: Design, prepared: PreparedCase, provider: Provider
) -> dict[str, int]:
    context = context_for(prepared, job.seed, provider)
    aspects = [measure.name for measure in design.measures if "judge" in measure.needs]
    calls: Counter[str] = Counter()
    own = [job.system, *job.reseeded.values()] * job.provider.repeats
    # The old revision's system is taken to call as much as this one.
    own *= 2 if job.drift.against else 1
    for system in (*own, *design.references.values()):
        calls.update(job.judge.planned_calls(prepared.case, aspects))
        for measure in design.measures:
            calls.update(
                {kind: n * len(prepared.case.queries) for kind, n in measure.calls.items()}
            )
        for part in system.parts.values():
            calls.update(part.planned_calls(context, prepared.case.queries))
        for _ in range(system.strategy.further_searches()):
            calls.update(system.retriever.planned_search_calls(prepared.case.queries, context))
    return {**calls, "total": calls.total()}


def _costs(job: Job, answers: Mapping[str, Answer], provider: Provider) -> JobProvenance:
    timed = {name: given.latency for name, given in answers.items() if given.latency}
    retried = {name: given.activity for name, given in answers.items() if given.activity.retries}
    usage = provider.usage()
    p50 = p95 = None
    if answers and (first := answers[SYSTEM].run.first_token_ms) is not None:
        p50, p95 = np.nanpercentile(first, [50, 95]).round(4).tolist()
    return JobProvenance(
        first_token_p50_ms=p50,
        first_token_p95_ms=p95,
        latency_p50_ms={name: round(latency["p50"], 4) for name, latency in timed.items()},
        latency_p95_ms={name: round(latency["p95"], 4) for name, latency in timed.items()},
        latency_method={name: latency["method"] for name, latency in timed.items()},
        tokens={"input": usage.input_tokens, "output": usage.output_tokens},
        cost_usd=usage.usd,
        recorded_cost_usd=_reported_cost(job, answers[SYSTEM]) if answers else None,
        longest_list=int(answers[SYSTEM].run.lists.lengths.max()) if answers else 0,
        draws_random_numbers=bool(answers) and answers[SYSTEM].activity.draws_random_numbers,
        retries={name: own.retries for name, own in retried.items()},
        retry_seconds={name: round(own.retry_seconds, 3) for name, own in retried.items()},
    )


def _reported_cost(job: Job, given: Answer) -> float | None:
    """Sum the costs that the system reported. The sum is unknown if any query lacks its own."""
    if given.run.recorded_cost_usd is not None:
        return given.run.recorded_cost_usd
    runs = [] if job.system.strategy.type not in OWN_TYPES and given.candidates else [given.run]
    if given.candidates and (job.system.retriever.type in OWN_TYPES or not runs):
        runs.append(given.candidates)
    totals = [float(costs_of(run).sum()) for run in runs]
    # A strategy's own figure is taken to cover a retriever that reports none.
    return None if math.isnan(totals[0]) else float(np.nansum(totals))


def _statuses(
    case: Case, systems: Mapping[str, SystemReport], is_dry: bool
) -> tuple[Status, ReviewStatus]:
    is_protocol = "protocol" in case.offers
    if any(system.failed for system in systems.values()):
        return "incomplete", "not-run"
    if not all({**case.checks, **systems[SYSTEM].checks}.values()):
        return "automated-checks-failed", "blocked-by-automated-checks"
    if any(any(system.violations.values()) for system in systems.values()):
        return "invariants-violated", "blocked-by-automated-checks" if is_protocol else "not-run"
    if is_dry:
        return "protocol-ready" if is_protocol else "dry-run", "not-run"
    if is_protocol:
        return "awaiting-owner-review", "pending-owner-review"
    return "complete", "not-run"


@stage("comparing with the references")
def _compare_with_references(
    scored: Mapping[str, SystemResult], design: Design, questions: Questions, alpha: float
) -> tuple[dict[str, Comparison], list[str]]:
    """Compare the system with each reference, which is the `before` side, and add observations."""
    ranking = [measure for measure in design.measures if measure.gated]
    signs = {measure.name: design.definitions[measure.name].sign for measure in ranking}
    headline = next(
        (measure.name for measure in ranking if measure.needs & {"judgments", "impressions"}), ""
    )
    pooled = [name for name in signs if design.definitions[name].is_pooled]
    comparisons, observations = {}, []
    for name, reference in scored.items():
        if name == SYSTEM:
            continue
        comparison = compare_sides(
            _side(reference),
            _side(scored[SYSTEM]),
            questions,
            signs,
            list(signs),
            alpha,
            unsliced=pooled,
        )
        comparisons[name] = comparison
        observations += [
            f"Reference {name}: {text}"
            for text in reference.observations
            if text not in scored[SYSTEM].observations
        ]
        change = comparison.measures.get(headline)
        if change is None or change.queries is None:
            continue
        dialect = next(m.definition.get("dialect", "") for m in ranking if m.name == headline)
        measure = moved_by_holes(headline, design.definitions[headline], dialect)
        lists = {name: reference.responses.items, "this system": scored[SYSTEM].responses.items}
        observations += filter(None, [about_lead(measure, questions, lists, change.difference)])
        is_ahead = change.gain(signs[headline]) > 0
        if not is_ahead if change.p_better is None else change.p_better > alpha:
            observations.append(
                f"The system does not beat {name} on {headline}: {change.after:.4f} against "
                f"{change.before:.4f}{', a lead that noise could explain' if is_ahead else ''}."
            )
    return comparisons, observations


def _side(scored: SystemResult) -> Side:
    own = scored.responses
    # The report gives the first of several repeats, and so does its comparison.
    is_reseeded = scored.report.repeats is not None and scored.report.repeats.seeds
    return Side(
        scored.report.measures,
        own.values,
        own.items,
        own.replicates if is_reseeded else {},
        scored.report.uncertainty,
    )
