"""What collaborative models share: training data, ranking under the rules, and memory checks.

A column is an item that has a training row. Users without a history get the popular list.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from recoeval.model.arrays import (
    Floats,
    Ints,
    Mask,
    Prefixes,
    Ragged,
    as_prefixes,
    offsets_from,
    spans,
)
from recoeval.model.case import Queries, Run
from recoeval.model.components import RetrieverSettings
from recoeval.model.context import Context, Retriever
from recoeval.model.corpus import Interactions
from recoeval.model.errors import InputError
from recoeval.model.hashing import rounded
from recoeval.model.memory import free_bytes
from recoeval.model.progress import Advance, progress
from recoeval.systems.eligibility import Audiences, GroupCaps, allowed_items, passed_over
from recoeval.systems.top_k import block_rows, even_parts, in_blocks, parts_by_width, stacked

_Top = Callable[[Ints, int, Ragged], Ragged]
_DEEPENING = 8
_FEW_AUDIENCES = 32
# Each row counts as at least this wide, which bounds the number of users in a block.
_LEAST_WIDTH = 1024


@dataclass(frozen=True, eq=False)
class Training:
    """The training interactions as models see them.

    `items` has each column's corpus code, ascending, and `columns` each code's column or -1.
    """

    log: Interactions
    items: Ints
    columns: Ints
    counts: Floats

    @cached_property
    def histories(self) -> Ragged:
        """Each user's columns. A model that needs only `counts` causes no rows to be loaded."""
        return Ragged(self.log.histories.offsets, self.columns[self.log.histories.codes])

    @cached_property
    def matrix(self) -> Any:
        """Users by columns, with 1 for each interaction, whatever its rating."""
        return as_matrix(self.histories, len(self.items))


@dataclass(frozen=True, eq=False)
class Task:
    """Users to rank for. `histories` and `allowed` are in the training's columns.

    `passed_over` collects, by query row, the items that a cap kept out of a list.
    """

    training: Training
    queries: Queries
    histories: Prefixes
    allowed: Mask
    passed_over: dict[int, Ints] = field(default_factory=dict)

    def seen(self, rows: Ints) -> Ragged:
        """The histories of one block of queries."""
        return self.histories.take(rows).head(None)


@dataclass(frozen=True, eq=False)
class Ranker:
    """A fitted model, ready to rank for the users of one task.

    `top(query rows, depth, excluded columns)` gives the best allowed columns with their scores.

    `knows` marks the users whom it can rank for, if a history is not enough. `widths` has how
    many scores it holds for each user, if not one for each column.
    """

    top: _Top
    knows: Mask | None = None
    widths: Ints | None = None
    counts: Mapping[str, int] = field(default_factory=dict)
    observations: Sequence[str] = ()


class ModelSettings(RetrieverSettings):
    """The base of the models' settings. `fit` returns a function from a task to its ranker."""

    needs: ClassVar[frozenset[str]] = frozenset({"interactions", "seeds"})

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        raise NotImplementedError

    def build(self, context: Context) -> Retriever:
        return Recommender(context, self.fit(context))


class Recommender:
    """A retriever that ranks with a fitted model, in blocks and under the request's rules."""

    def __init__(self, context: Context, model: Callable[[Task], Ranker]) -> None:
        self._model, self._request, self._corpus = model, context.request, context.items
        self._training = training_of(context)
        self._allowed = allowed_items(context.items, context.request)[self._training.items]
        self._caps = GroupCaps(context.items, context.request)

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        seed_items = (
            Ragged.empty(len(queries)) if queries.seed_items is None else queries.seed_items
        )
        histories = as_prefixes(seed_items).recoded(self._training.columns)
        task = Task(self._training, queries, histories, self._allowed)
        ranker = self._model(task)
        depth = min(depth or len(self._allowed), len(self._allowed))
        audiences = Audiences.of(self._corpus, self._request, queries)
        with progress("ranking users", len(queries)) as advance:
            if audiences is None:
                lists = self._lists(ranker, task, depth, advance)
            else:
                lists = self._lists_by_audience(audiences, ranker, task, depth, advance)
        assert lists.values is not None
        notes = list(ranker.observations)
        if impersonal := int((~_is_personal(ranker, task)).sum()):
            notes.append(f"{impersonal:,} of {len(queries):,} users got the popular list.")
        skipped = [task.passed_over[row] for row in sorted(task.passed_over)]
        return Run(
            replace(lists, values=rounded(lists.values)),
            passed_over=Ragged.from_rows(skipped) if self._caps else None,
            counts={"cold_users": int((task.histories.lengths == 0).sum()), **ranker.counts},
            observations=notes,
        )

    def _lists_by_audience(
        self, audiences: Audiences, ranker: Ranker, task: Task, depth: int, advance: Advance
    ) -> Ragged:
        """Each audience is ranked among its own items, so no list is left short by a filter."""
        blocks, order, is_done = [], list[Ints](), np.zeros(len(task.queries), bool)
        if len(audiences.wanted) > _FEW_AUDIENCES and not self._caps:
            # It is quicker to rank everyone further down, and then filter.
            reach = min(_DEEPENING * depth, len(task.allowed))
            deep = self._lists(ranker, task, reach, lambda _: None)
            kept = deep.where(audiences.allow(deep)).head(depth)
            is_done = kept.lengths == depth
            blocks, order = [kept.take(np.flatnonzero(is_done))], [np.flatnonzero(is_done)]
            advance(len(order[0]))
        for number, members in audiences.members():
            if not len(rows := members[~is_done[members]]):
                continue
            allowed = task.allowed & audiences.allowed(number, task.training.items)
            own = Task(task.training, task.queries.take(rows), task.histories.take(rows), allowed)
            blocks.append(self._lists(self._model(own), own, depth, advance))
            task.passed_over.update({int(rows[at]): kept for at, kept in own.passed_over.items()})
            order.append(rows)
        return stacked(blocks).take(np.argsort(np.concatenate(order)))

    def _lists(self, ranker: Ranker, task: Task, depth: int, advance: Advance) -> Ragged:
        is_personal = _is_personal(ranker, task)
        groups = np.flatnonzero(is_personal), np.flatnonzero(~is_personal)

        def lists_for(own: Ranker, rows: Ints) -> Ragged:
            least = max(_DEEPENING * depth, _LEAST_WIDTH)
            if own.widths is None:
                parts = even_parts(len(rows), block_rows(max(len(task.allowed), least)))
            else:
                parts = parts_by_width(np.maximum(own.widths[rows], least))
            return in_blocks(
                lambda part: self._ranked(own.top, task, rows[part], depth), parts, advance
            )

        blocks = [lists_for(ranker, groups[0]), lists_for(popular_ranker(task), groups[1])]
        return stacked(blocks).take(np.argsort(np.concatenate(groups)))

    def _ranked(
        self, top: _Top, task: Task, rows: Ints, depth: int, reach: int | None = None
    ) -> Ragged:
        """Rank a block, as corpus codes. Where caps leave a list short, rank further down."""
        reach = reach or depth * (_DEEPENING if self._caps else 1)
        seen = Ragged.empty(len(rows)) if self._request.allow_seen else task.seen(rows)
        found = top(rows, reach, seen)
        found = replace(found, codes=self._training.items[found.codes])
        if not self._caps:
            return found
        wanted = min(depth, self._request.limit or depth)
        taken = np.zeros(len(found.codes), bool)
        for row in range(len(found)):
            places = self._caps.select(found.row(row), depth)
            taken[found.offsets[row] + places] = True
            shown = places[: self._request.limit]
            is_full = len(shown) == wanted
            # A list that stays short has passed over all the rest.
            skipped = (
                passed_over(found.row(row), shown) if is_full else np.delete(found.row(row), shown)
            )
            task.passed_over[int(rows[row])] = skipped
        capped = found.where(taken)
        is_short = (capped.lengths < wanted) & (found.lengths == reach)
        full, short = np.flatnonzero(~is_short), np.flatnonzero(is_short)
        reach *= _DEEPENING
        blocks = [capped.take(full)]
        for start in range(0, len(short), step := block_rows(_DEEPENING * reach)):
            blocks.append(self._ranked(top, task, rows[short[start : start + step]], depth, reach))
        return stacked(blocks).take(np.argsort(np.concatenate([full, short])))


def popular_ranker(task: Task) -> Ranker:
    order = FixedOrder(task.training.counts, task.allowed)
    widths = task.histories.lengths
    return Ranker(lambda _rows, depth, excluded: order.top(depth, excluded), widths=widths)


class FixedOrder:
    """One ranking for every user, less the items that are excluded for each."""

    def __init__(self, scores: Floats, allowed: Mask) -> None:
        order = np.argsort(-scores, kind="stable").astype(np.int32)
        self._order = order[allowed[order]]
        self._scores = scores[self._order]
        self._ranks = np.full(len(scores), len(scores))
        self._ranks[self._order] = np.arange(len(self._order))

    def top(self, depth: int, excluded: Ragged) -> Ragged:
        """Return the first `depth` items for each row of `excluded`, without that row's items."""
        lengths = np.minimum(depth + excluded.lengths, len(self._order))
        offsets, ranks = offsets_from(lengths), spans(np.zeros_like(lengths), lengths)
        rows, barred = excluded.owners(), self._ranks[excluded.codes]
        keep = np.ones(len(ranks), bool)
        keep[(offsets[rows] + barred)[barred < lengths[rows]]] = False
        kept = Ragged(offsets, ranks).where(keep).head(depth)
        return Ragged(kept.offsets, self._order[kept.codes], self._scores[kept.codes])


def _is_personal(ranker: Ranker, task: Task) -> Mask:
    has_history = task.histories.lengths > 0
    return has_history if ranker.knows is None else has_history & ranker.knows


def training_of(context: Context) -> Training:
    def build() -> Training:
        assert context.interactions is not None
        counts = context.interactions.popularity(len(context.items))
        items = np.flatnonzero(counts).astype(np.int32)
        columns = np.where(counts > 0, np.cumsum(counts > 0) - 1, -1).astype(np.int32)
        return Training(context.interactions, items, columns, counts[items].astype(np.float64))

    return context.memo("training", build)


def as_matrix(rows: Ragged, width: int, value: ArrayLike = 1.0) -> Any:
    from scipy.sparse import csr_array

    # SciPy would widen the indices of both sides of each product to match 64-bit offsets.
    index = np.int32 if len(rows.codes) < 2**31 else np.int64
    parts = np.full(len(rows.codes), value), rows.codes.astype(index), rows.offsets.astype(index)
    return csr_array(parts, shape=(len(rows), width))


def as_rows(matrix: Any) -> Ragged:
    """The rows of a CSR matrix, without a copy. Those of a product have their codes in no order."""
    return Ragged(matrix.indptr, matrix.indices, matrix.data)


def check_memory(needed: int, items: int, place: str, fix: str) -> None:
    if (free := free_bytes()) < needed:
        cause = f"the model needs {needed / 1e9:,.1f} GB of memory for {items:,} items"
        raise InputError(f"{cause}, and {free / 1e9:,.1f} GB is free", place, fix)
