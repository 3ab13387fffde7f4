"""What a built-in system is given, the batch protocols that it implements, and undecided runs."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from recoeval.model.arrays import Floats, Ints
from recoeval.model.case import Queries, Request, Run
from recoeval.model.corpus import Corpus, Interactions
from recoeval.model.ids import Ids
from recoeval.model.impressions import Impressions
from recoeval.model.provider import Provider

T = TypeVar("T")


class Memo:
    """Indexes and fitted models, shared by the jobs of a sweep that load the same data."""

    def __init__(self, size: int = 12) -> None:
        self._size = size
        self._built: OrderedDict[Hashable, Any] = OrderedDict()

    def __call__(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return the cached value, or build it.

        `key` must cover every setting that `build` reads, including the request's.
        """
        if key not in self._built:
            self._built[key] = build()
        self._built.move_to_end(key)
        value: T = self._built[key]
        while len(self._built) > self._size:
            self._built.popitem(last=False)
        return value


@dataclass
class Activity:
    """What a system did on the way to its answers. It goes to the provenance, never to a report.

    `retry_seconds` is the time spent in attempts that failed and in the waits after them.
    `seconds_saved` is the time that shards saved, by which the system itself is no faster.
    """

    draws_random_numbers: bool = False
    retries: int = 0
    retry_seconds: float = 0.0
    seconds_saved: float = 0.0


@dataclass(frozen=True, eq=False)
class Context:
    """The data and services that a system is built with. It never holds judgments.

    `on_close` registers clean-up to run when the system is done. `shown` is a log of impressions
    without its rewards.
    """

    corpus: Corpus | None
    interactions: Interactions | None
    request: Request
    seed: int
    provider: Provider = field(default_factory=Provider)
    memo: Memo = field(default_factory=Memo)
    on_close: Callable[[Callable[[], object]], object] = lambda _cleanup: None
    activity: Activity = field(default_factory=Activity)
    recorded: Callable[[Ids], Run] | None = None
    shown: Impressions | None = None

    @property
    def items(self) -> Corpus:
        """The corpus, for a component that declared a need for one."""
        assert self.corpus is not None
        return self.corpus

    def random(self, name: str) -> np.random.Generator:
        return random_stream(self.seed, name)

    def random_for_training(self, name: str) -> np.random.Generator:
        """Return a generator, and mark the system as one that draws random numbers.

        Call it outside `memo`, so that a job which reuses the model is marked too.
        """
        self.activity.draws_random_numbers = True
        return self.random(name)


def random_stream(seed: int, name: str) -> np.random.Generator:
    """Return a separate generator for each name, so that a new use does not change the others."""
    return np.random.default_rng([seed, int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])])


class Retriever(Protocol):
    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        """Candidates for each query. `depth` is how many are wanted; None sets no bound."""
        ...


class Candidates:
    """The job's retriever, which is built and run only if the strategy reads from it."""

    def __init__(self, build: Callable[[], Retriever], queries: Queries, depth: int | None) -> None:
        self._build, self._queries = build, queries
        self._retriever: Retriever | None = None
        self.depth = depth
        self.fetched: Run | None = None

    @property
    def retriever(self) -> Retriever:
        """The retriever itself, for a strategy that asks further queries of its own."""
        if self._retriever is None:
            self._retriever = self._build()
        return self._retriever

    def fetch(self) -> Run:
        """Retrieve the candidates once.

        The pipeline adds their errors, counts, details and observations to the strategy's run.
        """
        if self.fetched is None:
            self.fetched = self.retriever.retrieve(self._queries, self.depth)
        return self.fetched


class Strategy(Protocol):
    def select(self, queries: Queries, candidates: Candidates) -> Run: ...


@dataclass(frozen=True)
class Reading:
    """One way to read a saved run, with `column` as its item ids.

    `pairs` gives each entry's query row and item code, and the ids that the codes stand for.
    """

    column: str
    is_usual: bool
    pairs: Callable[[], tuple[Ints, Ints, Ids]]
    run: Callable[[], Run]


@dataclass(frozen=True, eq=False)
class UndecidedRun(Run):
    """A saved run in which several columns could hold the items.

    Systems never see judgments, so the reader offers each reading, and the evaluation takes the one
    whose ids the case knows. The first reading is the one that the column names favour.
    """

    readings: Sequence[Reading] = ()
    origin: str = ""


@dataclass(frozen=True, eq=False)
class ScoredRows(Run):
    """A saved run that has a score, or NaN, for each row of the case's log of impressions."""

    row_scores: Floats | None = None
