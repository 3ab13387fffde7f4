"""One job from its prepared case to its results."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from recoeval.core.canonical import canonical
from recoeval.core.case import Case
from recoeval.core.hashing import Digest
from recoeval.core.ids import Ids
from recoeval.core.job import DEFAULT_KEEP, Job
from recoeval.core.provider import Provider
from recoeval.evaluation import fingerprints, report
from recoeval.evaluation.answering import Answer, answer, context_for
from recoeval.evaluation.case_store import PreparedCase
from recoeval.evaluation.design import Design, uses_provider
from recoeval.evaluation.references import compare_with_references
from recoeval.evaluation.repeats import with_repeats
from recoeval.evaluation.results import SYSTEM, IdRows, Json, Questions, Responses, Results
from recoeval.evaluation.scoring import SystemResult, score
from recoeval.measures.measure import Scoring


def identify(job: Job, design: Design, prepared: PreparedCase) -> dict[str, dict[str, str]]:
    """The parts of the three fingerprints that are known before the job runs."""
    return {
        "inputs": prepared.input_parts,
        "measures": {m.name: fingerprints.measure_hash(m) for m in design.measures},
        "system": fingerprints.system_parts(job, uses_provider(job.system)),
    }


def evaluate(job: Job, design: Design, prepared: PreparedCase, provider: Provider) -> Results:
    case = prepared.case
    keep = job.output.keep or max(DEFAULT_KEEP, case.request.limit or 0)
    usage: Json = {"mode": job.provider.type}
    parts = identify(job, design, prepared)
    provider.job = Digest("job").data([parts, job.seed]).hex()[:16]
    if design.is_dry or not all(case.checks.values()):
        answers: dict[str, Answer] = {}
        scored = {SYSTEM: _not_run(design, len(case.queries))}
        if design.is_dry:
            usage["planned_calls"] = _planned_calls(job, design, prepared, provider)
    else:
        answers, scored = _run_systems(job, design, prepared, provider, keep)
    questions = _questions(case, scored[SYSTEM], keep)
    systems = {SYSTEM: job.system, **design.references}
    blocks = {
        name: result.block
        | {"retriever": systems[name].retriever_name, "strategy": systems[name].strategy_name}
        for name, result in scored.items()
    }
    comparisons, remarks = compare_with_references(scored, design, questions, job.drift.alpha)
    parts["results"] = fingerprints.results_parts(questions.ids, scored[SYSTEM].responses)
    assembled = {
        **report.head(job, case, design, parts),
        **report.statuses(case, blocks, design.is_dry),
        "provider": usage | {"calls": provider.usage().calls},
        "system": blocks[SYSTEM],
        "references": {name: blocks[name] | {"comparison": c} for name, c in comparisons.items()},
        "observations": [
            *case.observations,
            *scored[SYSTEM].observations,
            *remarks,
            *provider.observations(),
        ],
    }
    responses = {name: result.responses for name, result in scored.items()}
    return Results(
        canonical(assembled),
        job.config,
        questions,
        responses,
        _titles(case, questions, responses),
        _costs(answers, provider) | {"longest_list": _longest_list(answers)},
    )


def _run_systems(
    job: Job, design: Design, prepared: PreparedCase, provider: Provider, keep: int
) -> tuple[dict[str, Answer], dict[str, SystemResult]]:
    # The system under test goes first: if a budget runs out, it is the references that go short.
    systems = {SYSTEM: job.system, **design.references}
    answers = {
        name: answer(system, prepared, job.seed, provider) for name, system in systems.items()
    }
    runs = {name: answers[name].run for name in design.references}
    judge = job.judge.build(provider)

    def scored(given: Answer) -> SystemResult:
        scoring = Scoring(prepared.case, given.run, given.candidates, runs, judge)
        return score(scoring, design.measures, keep)

    results = {name: scored(given) for name, given in answers.items()}
    repeats = [results[SYSTEM]]
    for index in range(1, job.provider.repeats):
        provider.repeat = index
        repeats.append(scored(answer(job.system, prepared, job.seed, provider)))
    results[SYSTEM] = with_repeats(repeats, prepared.case.queries.ids.tolist())
    return answers, results


def _not_run(design: Design, queries: int) -> SystemResult:
    block = {
        "measures": {measure.name: None for measure in design.measures},
        "violations": {},
        "counts": {"queries": queries},
        "examples": [],
    }
    nothing = Responses(IdRows.of([[]] * queries), {})
    return SystemResult(block, nothing, {}, ["No system was run, so nothing was measured."])


def _planned_calls(job: Job, design: Design, prepared: PreparedCase, provider: Provider) -> Json:
    context = context_for(prepared, job.seed, provider)
    aspects = [measure.name for measure in design.measures if "judge" in measure.needs]
    calls: Counter[str] = Counter()
    for system in [job.system] * job.provider.repeats + list(design.references.values()):
        calls.update(job.judge.planned_calls(prepared.case, aspects))
        for part in system.parts.values():
            calls.update(part.planned_calls(context, prepared.case.queries))
        for _ in range(system.strategy.further_searches()):
            calls.update(system.retriever.planned_search_calls(prepared.case.queries))
    return {**calls, "total": calls.total()}


def _questions(case: Case, scored: SystemResult, keep: int) -> Questions:
    queries, judgments = case.queries, case.judgments
    seed_items = queries.seed_items
    transcripts = [(text,) for text in judgments.transcripts or ()]
    return Questions(
        queries.ids.tolist(),
        queries.texts,
        None if seed_items is None else IdRows.decoded(seed_items.head(keep), case.item_ids, Ids()),
        judgments.answers or transcripts or None,
        case.slices,
        scored.weights,
    )


def _titles(case: Case, questions: Questions, systems: Mapping[str, Responses]) -> dict[str, str]:
    if case.corpus is None or (titles := case.corpus.titles) is None:
        return {}
    shown = [
        questions.seed_items,
        *(rows for r in systems.values() for rows in (r.items, r.missed)),
    ]
    ids = sorted(set().union(*(rows.flat for rows in shown if rows is not None)))
    codes = case.corpus.ids.find(ids).tolist()
    return {
        i: titles[code] for i, code in zip(ids, codes, strict=True) if code >= 0 and titles[code]
    }


def _longest_list(answers: Mapping[str, Answer]) -> int:
    """Tells an export whether `output.keep` cut anything."""
    return int(answers[SYSTEM].run.lists.lengths.max()) if answers else 0


def _costs(answers: Mapping[str, Answer], provider: Provider) -> Json:
    timed = {name: given.latency for name, given in answers.items() if given.latency}
    usage = asdict(provider.usage())
    return {
        "latency_p50_ms": {name: round(latency["p50"], 4) for name, latency in timed.items()},
        "latency_p95_ms": {name: round(latency["p95"], 4) for name, latency in timed.items()},
        "latency_method": {name: latency["method"] for name, latency in timed.items()},
        "tokens": {"input": usage["input_tokens"], "output": usage["output_tokens"]},
        "cost_usd": usage["usd"],
    }
