"""Contract checks to run on your own system, from pytest or any other test runner.

    def test_contract():
        check_retriever("my_module:retrieve", "case=qrels", "case.path=qrels.txt")

They say whether a system is fit to be measured and gated. They say nothing of its quality.
"""

import itertools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import orjson

from recoeval.adapters.options import AdapterSettings, PythonSettings
from recoeval.adapters.own_system import DEPTH_WITHOUT_LIMIT
from recoeval.config import jobs
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.io.files import temporary_folder
from recoeval.measures.invariants import INVARIANTS, check_invariants
from recoeval.model.case import Run
from recoeval.model.errors import IncompleteError
from recoeval.model.hashing import canonical
from recoeval.model.ids import decode
from recoeval.model.job import Job, System
from recoeval.model.secrets import hide
from recoeval.pipeline.evaluation.answering import Answer, answer
from recoeval.pipeline.evaluation.design import check_provider, design
from recoeval.pipeline.evaluation.fingerprints import PreparedCase
from recoeval.pipeline.evaluation.proxying import host_of, proxy_to
from recoeval.pipeline.prepare import CaseStore

__all__ = ["check_retriever", "check_strategy", "check_system"]

# Gives an import path to what has none, such as a function defined inside a test.
_given = SimpleNamespace()
_numbers = itertools.count()
# A batch and a single query take different paths through a numerical library.
_SCORE_TOLERANCE = 1e-5

_QUERIES = 100
_REPEAT = "import sys; from recoeval.testing import _repeat; _repeat(*sys.argv[1:])"


def check_retriever(plugin: Any, *overrides: str) -> None:
    """`check_system` for a function, a class, an object or an import path, as the retriever."""
    __tracebackhide__ = True
    _check_plugin("retriever", plugin, ["strategy=as_is", *overrides])


def check_strategy(plugin: Any, *overrides: str) -> None:
    """`check_system` for a function, a class, an object or an import path, as the strategy."""
    __tracebackhide__ = True
    _check_plugin("strategy", plugin, overrides)


def check_system(*overrides: str) -> None:
    """Raise AssertionError with every way in which the job's system breaks the contract.

    Nothing is written. `overrides` are those of the command line. Unless they set
    `case.max_queries`, the first 100 queries are asked, up to five times each.
    """
    __tracebackhide__ = True
    problems: list[str] = []
    is_portable = not any(f"{__name__}:" in text for text in overrides)
    with temporary_folder() as scratch:
        for number in range(len(_jobs_of(overrides))):
            problems += _problems_of(_Trial(overrides, number, scratch), is_portable)
    if problems:
        listed = "".join(f"\n- {problem}" for problem in dict.fromkeys(problems))
        raise AssertionError(hide(f"the system breaks its contract:{listed}"))


def _check_plugin(role: str, plugin: Any, overrides: Sequence[str]) -> None:
    __tracebackhide__ = True
    name = f"plugin{next(_numbers)}"
    setattr(_given, name, plugin)
    target = plugin if isinstance(plugin, str) else f"{__name__}:_given.{name}"
    keys = {role: "python", f"{role}.target": target}
    # The command line takes a key once.
    chosen = {text.partition("=")[0].lstrip("+"): text for text in overrides}
    try:
        check_system(*(chosen | {key: f"{key}={value}" for key, value in keys.items()}).values())
    finally:
        delattr(_given, name)


@dataclass(frozen=True)
class _Reply:
    items: list[str]
    scores: list[float | None]
    text: str | None
    error: str | None


_Replies = dict[str, _Reply]


@dataclass(frozen=True)
class _Trial:
    """One job's system, run as often as the checks ask, here or in another process.

    All runs share `scratch`, and with it a live provider's budget.
    """

    overrides: Sequence[str]
    number: int
    scratch: Path

    @cached_property
    def job(self) -> Job:
        return _jobs_of(self.overrides)[self.number]

    @cached_property
    def prepared(self) -> PreparedCase:
        job = self.job
        case = job.case.model_copy(update={"max_queries": job.case.max_queries or _QUERIES})
        with host_of(job):
            prepared = CaseStore().prepare(case, job.seed)
        check_provider(job, design(job, prepared.case).opens_provider)
        return prepared

    def answer(self, system: System | None = None, prepared: PreparedCase | None = None) -> Answer:
        prepared = prepared or self.prepared
        with (
            closing(self.job.provider.open(self.scratch)) as provider,
            proxy_to(provider, self.job, len(prepared.case.queries)),
        ):
            return answer(system or self.job.system, prepared, self.job.seed, provider)

    def replies(
        self, system: System | None = None, prepared: PreparedCase | None = None
    ) -> _Replies:
        return _replies_of(self.answer(system, prepared).run, prepared or self.prepared)

    def replies_in_new_process(self) -> _Replies:
        """Run the system under another hash seed, which reorders every set of strings."""
        hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        paths = os.pathsep.join(map(str, filter(None, sys.path)))
        child = subprocess.run(
            [sys.executable, "-c", _REPEAT, str(self.scratch), str(self.number), *self.overrides],
            env={**os.environ, "PYTHONHASHSEED": hash_seed, "PYTHONPATH": paths},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if child.returncode:
            last_lines = child.stderr.decode(errors="replace")[-1000:]
            raise IncompleteError(f"the system cannot be run in a new process:\n{last_lines}")
        saved = orjson.loads((self.scratch / "replies.json").read_bytes())
        return {query: _Reply(**reply) for query, reply in saved.items()}


def _problems_of(trial: _Trial, is_portable: bool) -> Iterator[str]:
    """Yield each breach of the contract. `is_portable` means a new process finds the system."""
    given = trial.answer()
    first = _replies_of(given.run, trial.prepared)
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


def _retriever_problems(trial: _Trial, given: Answer) -> Iterator[str]:
    system = trial.job.system
    if given.candidates is None or not isinstance(system.retriever, AdapterSettings):
        return
    limit = trial.prepared.case.request.limit
    depth = system.retriever.depth or system.strategy.candidate_depth(limit) or DEPTH_WITHOUT_LIMIT
    found = _replies_of(given.candidates, trial.prepared)
    if deep := [query for query, reply in found.items() if len(reply.items) > depth]:
        yield f"depth: query {deep[0]!r} got {len(found[deep[0]].items)} items for depth {depth}"
    if unsorted := [query for query, reply in found.items() if not _is_sorted(reply.scores)]:
        yield f"best_first: the scores of query {unsorted[0]!r} neither fall nor rise throughout"


def _is_sorted(scores: list[float | None]) -> bool:
    """Tell whether the scores fall throughout, or rise throughout as distances do."""
    steps = [b - a for a, b in pairwise(score for score in scores if score is not None)]
    return all(step <= 0 for step in steps) or all(step >= 0 for step in steps)


def _second_runs(
    trial: _Trial, is_portable: bool
) -> Iterator[tuple[str, str, Callable[[], _Replies]]]:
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


def _agree(one: _Reply, other: _Reply) -> bool:
    if replace(one, scores=[]) != replace(other, scores=[]) or len(one.scores) != len(other.scores):
        return False
    left, right = (np.array(reply.scores, np.float64) for reply in (one, other))
    return np.allclose(left, right, _SCORE_TOLERANCE, _SCORE_TOLERANCE, equal_nan=True)


def _brief(reply: _Reply, other: _Reply) -> str:
    """Show the first part of a reply that differs from the other reply."""
    if reply.error:
        return f"an error ({reply.error})"
    part = next((p for p in ("items", "text") if getattr(reply, p) != getattr(other, p)), "scores")
    text = repr(getattr(reply, part))
    return text if len(text) <= 120 else f"{text[:117]}..."


def _jobs_of(overrides: Sequence[str]) -> list[Job]:
    return jobs.jobs_of(expand(overrides, Library(Path.cwd(), ())))


def _replies_of(run: Run, prepared: PreparedCase) -> _Replies:
    lists = run.lists
    return {
        query: _Reply(
            decode(lists.row(row), prepared.case.item_ids, run.extra_ids),
            [] if lists.values is None else canonical(lists.values[lists.span(row)]),
            None if run.texts is None else run.texts[row],
            run.errors.get(row),
        )
        for row, query in enumerate(prepared.case.queries.ids)
    }


def _repeat(scratch: str, number: str, *overrides: str) -> None:
    """Run a trial as the child process of `replies_in_new_process`, and save its replies."""
    replies = _Trial(overrides, int(number), Path(scratch)).replies()
    plain = {query: asdict(reply) for query, reply in replies.items()}
    Path(scratch, "replies.json").write_bytes(orjson.dumps(plain))
    # A thread that the system left running must not hold up the test.
    os._exit(0)
