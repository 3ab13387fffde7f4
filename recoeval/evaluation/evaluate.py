"""One job from its prepared case to its results."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recoeval.core.canonical import canonical
from recoeval.core.case import Case
from recoeval.core.hashing import Digest
from recoeval.core.ids import Ids
from recoeval.core.job import DEFAULT_KEEP, Job, System
from recoeval.core.progress import stage
from recoeval.core.provider import Provider
from recoeval.core.secrets import hide_record
from recoeval.evaluation import fingerprints
from recoeval.evaluation.answering import Answer, answer, context_for
from recoeval.evaluation.design import Design, depends_on_provider
from recoeval.evaluation.item_details import item_details
from recoeval.evaluation.judging import checked_against_people, grading_provider, with_judges_model
from recoeval.evaluation.prepared import PreparedCase
from recoeval.evaluation.proxying import (
    in_its_host,
    notes_of_a_dry_run,
    proxy_to,
    with_called_models,
)
from recoeval.evaluation.references import compare_with_references
from recoeval.evaluation.repeats import combined
from recoeval.evaluation.report import case_report, statuses
from recoeval.evaluation.scoring import SystemResult, not_run, score
from recoeval.evaluation.unjudged import pooled_judgments
from recoeval.measures.measure import Scoring
from recoeval.records.provenance import JobProvenance
from recoeval.records.report import SYSTEM, FingerprintParts, ProviderReport, Report
from recoeval.records.results import IdRows, Questions, Responses, Results


@in_its_host
@stage("fingerprinting the inputs")
def identify(job: Job, design: Design, prepared: PreparedCase) -> FingerprintParts:
    """The parts of the three fingerprints that are known before the job runs."""
    return FingerprintParts(
        inputs=prepared.input_parts,
        measures={m.name: fingerprints.measure_hash(m, prepared.case) for m in design.measures},
        system=fingerprints.system_parts(job, depends_on_provider(job)),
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
    """The judge has a provider of its own where the system is another revision's."""
    case = prepared.case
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
            answers, scored = _run_systems(
                job, design, prepared, provider, judges_provider or provider, keep
            )
    own = scored[SYSTEM]
    questions = _questions(prepared, own, keep)
    comparisons, remarks = compare_with_references(scored, design, questions, job.drift.alpha)
    systems = {
        name: replace(
            result.report,
            measures=canonical(result.report.measures),
            comparison=comparisons.get(name),
        )
        for name, result in scored.items()
    }
    parts = replace(parts, results=fingerprints.results_parts(questions.ids, own.responses))
    parts = with_called_models(parts, job, provider)
    status, review_status = statuses(case, systems, design.is_dry)
    planned = _planned_calls(job, design, prepared, provider) if design.is_dry else {}
    report = Report(
        case=case_report(job, case),
        fingerprints=fingerprints.combined(parts),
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
    titles = _titles(case, questions, responses)
    details = item_details(case, lambda: _stored_ids(questions, responses))
    costs = _costs(answers, provider)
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
) -> tuple[dict[str, Answer], dict[str, SystemResult]]:
    # The system under test goes first: if a budget runs out, it is the references that go short.
    systems = {SYSTEM: job.system, **design.references}
    answers = {}
    for name, system in systems.items():
        with stage("running the system" if name == SYSTEM else f"running the reference {name}"):
            answers[name] = answer(system, prepared, job.seed, provider)
    runs = {name: answers[name].run for name in design.references}
    judging = with_judges_model(job, judges_provider)
    judge = job.judge.build(grading_provider(job, judging))

    def scored(system: System, given: Answer) -> SystemResult:
        scoring = Scoring(prepared.case, given.run, given.candidates, runs, judge, judging)
        return score(system, scoring, design.measures, keep)

    results = {name: scored(systems[name], given) for name, given in answers.items()}
    by_seed = {job.seed: [results[SYSTEM]]}
    for seed, system in {job.seed: job.system, **job.reseeded}.items():
        for index in range(len(by_seed.setdefault(seed, [])), job.provider.repeats):
            provider.repeat = index
            with stage("running the system again"):
                again = answer(system, prepared, seed, provider, answers[SYSTEM].activity)
            by_seed[seed].append(scored(system, again))
    results[SYSTEM] = combined(by_seed, prepared.case.queries.ids.tolist())
    return answers, results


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


@stage("making the report")
def _questions(prepared: PreparedCase, scored: SystemResult, keep: int) -> Questions:
    case = prepared.case
    queries, judgments = case.queries, case.judgments
    seen = queries.seed_items
    transcripts = [(text,) for text in judgments.transcripts or ()]
    return Questions(
        queries.ids.tolist(),
        queries.texts,
        None if seen is None else IdRows.decoded(seen.head(keep), case.item_ids, Ids()),
        judgments.answers or transcripts or None,
        case.slices,
        scored.weights,
        prepared.clusters,
        judgments.unanswerable,
        prepared.digests,
        pooled_judgments(case),
        _stored_columns(case),
    )


def _stored_columns(case: Case) -> dict[str, list[Any]]:
    rows, items = range(len(case.queries)), case.items
    return {
        name: [canonical(column.type.plain(case.column(name), row, items)) for row in rows]
        for name, column in (case.queries.filled() | case.judgments.filled()).items()
        if column.stored
    }


def _stored_ids(questions: Questions, systems: Mapping[str, Responses]) -> list[str]:
    lists = (rows for own in systems.values() for rows in (own.items, own.missed))
    shown = [questions.seed_items, *lists]
    return sorted(set().union(*(rows.flat for rows in shown if rows is not None)))


def _titles(case: Case, questions: Questions, systems: Mapping[str, Responses]) -> dict[str, str]:
    if case.corpus is None or (titles := case.corpus.titles) is None:
        return {}
    ids = _stored_ids(questions, systems)
    codes = case.corpus.ids.find(ids).tolist()
    return {
        i: titles[code] for i, code in zip(ids, codes, strict=True) if code >= 0 and titles[code]
    }


def _costs(answers: Mapping[str, Answer], provider: Provider) -> JobProvenance:
    timed = {name: given.latency for name, given in answers.items() if given.latency}
    retried = {name: given.activity for name, given in answers.items() if given.activity.retries}
    usage = provider.usage()
    return JobProvenance(
        latency_p50_ms={name: round(latency["p50"], 4) for name, latency in timed.items()},
        latency_p95_ms={name: round(latency["p95"], 4) for name, latency in timed.items()},
        latency_method={name: latency["method"] for name, latency in timed.items()},
        tokens={"input": usage.input_tokens, "output": usage.output_tokens},
        cost_usd=usage.usd,
        recorded_cost_usd=answers[SYSTEM].run.recorded_cost_usd if answers else None,
        longest_list=int(answers[SYSTEM].run.lists.lengths.max()) if answers else 0,
        draws_random_numbers=bool(answers) and answers[SYSTEM].activity.draws_random_numbers,
        retries={name: own.retries for name, own in retried.items()},
        retry_seconds={name: round(own.retry_seconds, 3) for name, own in retried.items()},
    )
