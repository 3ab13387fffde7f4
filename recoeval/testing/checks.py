"""The contract: what a system must do for its measurements to mean something."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from recoeval.core.job import System
from recoeval.evaluation.answering import Answer
from recoeval.evaluation.proxying import host_of
from recoeval.measures.invariants import INVARIANTS, check_invariants
from recoeval.systems.adapters.own_system import DEPTH_WITHOUT_LIMIT
from recoeval.systems.adapters.settings import AdapterSettings, PythonSettings
from recoeval.testing.trial import Trial, TrialAnswer, replies_of

Replies = dict[str, TrialAnswer]
# A batch and a single query take different paths through a numerical library.
_SCORE_TOLERANCE = 1e-5


def problems_of(trial: Trial, is_portable: bool) -> Iterator[str]:
    """`is_portable` says that another process can import the system."""
    given = trial.answer()
    first = replies_of(given.run, trial.prepared)
    if failed := [f"query {query!r}: {r.error}" for query, r in first.items() if r.error]:
        yield f"answers: {len(failed)} of {len(first)} queries failed; {failed[0]}"
        return
    if not any(reply.items or reply.text for reply in first.values()):
        yield "answers: every reply is empty, so nothing could be checked"
        return
    violations = check_invariants(trial.prepared.case, given.run)
    for name, example in {e["invariant"]: e for e in reversed(violations.examples)}.items():
        yield f"{name}: in query {example['query']!r}, item {example['item']!r} {INVARIANTS[name]}"
    yield from _retriever_problems(trial, given)
    for name, advice, run_again in _second_runs(trial, is_portable):
        again = run_again()
        if differing := [query for query in first if not _agree(first[query], again[query])]:
            query = differing[0]
            yield (
                f"{name}: {len(differing)} of {len(first)} queries differ; query {query!r} gave "
                f"{_brief(first[query], again[query])} and then "
                f"{_brief(again[query], first[query])}. {advice}"
            )
            # A system that does not repeat itself would fail the later comparisons too.
            return


def _retriever_problems(trial: Trial, given: Answer) -> Iterator[str]:
    system = trial.job.system
    if given.candidates is None or not isinstance(system.retriever, AdapterSettings):
        return
    limit = trial.prepared.case.request.limit
    depth = system.retriever.depth or system.strategy.candidate_depth(limit) or DEPTH_WITHOUT_LIMIT
    found = replies_of(given.candidates, trial.prepared)
    if deep := [query for query, reply in found.items() if len(reply.items) > depth]:
        yield f"depth: query {deep[0]!r} got {len(found[deep[0]].items)} items for depth {depth}"
    if unsorted := [query for query, reply in found.items() if not _is_sorted(reply.scores)]:
        yield f"best_first: the scores of query {unsorted[0]!r} neither fall nor rise throughout"


def _is_sorted(scores: list[float | None]) -> bool:
    """Distances rise, and are as good as scores that fall."""
    steps = [b - a for a, b in pairwise(score for score in scores if score is not None)]
    return all(step <= 0 for step in steps) or all(step >= 0 for step in steps)


def _second_runs(
    trial: Trial, is_portable: bool
) -> Iterator[tuple[str, str, Callable[[], Replies]]]:
    yield "repeatable", "Draw from context.rng, and keep no state between runs.", trial.replies
    prepared = trial.prepared
    if (size := len(prepared.case.queries)) > 1:
        backwards = replace(prepared, case=prepared.case.take(np.arange(size)[::-1]))
        advice = "A reply must not depend on the queries before it."
        yield "order", advice, lambda: trial.replies(prepared=backwards)
        with host_of(trial.job):
            unbatched = _without_batches(trial.job.system)
        if unbatched is not None:
            advice = "A batch must give what each of its queries gives alone."
            yield "batch", advice, lambda: trial.replies(unbatched)
    if is_portable:
        advice = "A new process gave another result: sort sets, and do not use hash()."
        yield "repeatable", advice, trial.replies_in_new_process


def _without_batches(system: System) -> System | None:
    single = {
        group: part.model_copy(update={"batch_size": 1})
        for group, part in system.parts.items()
        if isinstance(part, PythonSettings) and part.has_batch_form()
    }
    return replace(system, **single) if single else None  # type: ignore[arg-type]


def _agree(one: TrialAnswer, other: TrialAnswer) -> bool:
    if replace(one, scores=[]) != replace(other, scores=[]) or len(one.scores) != len(other.scores):
        return False
    left, right = (np.array(reply.scores, np.float64) for reply in (one, other))
    return np.allclose(left, right, _SCORE_TOLERANCE, _SCORE_TOLERANCE, equal_nan=True)


def _brief(reply: TrialAnswer, other: TrialAnswer) -> str:
    """The first part in which the two differ."""
    if reply.error:
        return f"an error ({reply.error})"
    part = next((p for p in ("items", "text") if getattr(reply, p) != getattr(other, p)), "scores")
    text = repr(getattr(reply, part))
    return text if len(text) <= 120 else f"{text[:117]}..."
