"""What the models share: full ranking in blocks, the request's rules, and users without history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from recoeval.core.arrays import Ints, Mask, Ragged
from recoeval.core.canonical import rounded
from recoeval.core.case import Queries
from recoeval.core.components import RetrieverSettings
from recoeval.core.context import Context, Retriever
from recoeval.core.prefixes import Prefixes, as_prefixes
from recoeval.core.progress import Advance, progress
from recoeval.core.run import Run
from recoeval.systems.blocks import block_rows, even_parts, in_blocks, parts_by_width, stacked
from recoeval.systems.collaborative.fixed_order import FixedOrder
from recoeval.systems.collaborative.training import Training, training_of
from recoeval.systems.eligibility import Audiences, GroupCaps, allowed_items, passed_over

Top = Callable[[Ints, int, Ragged], Ragged]
_DEEPENING = 8
_LARGEST_BLOCK = 4096
# A block of narrow rows is kept to about as many.
_LEAST_WIDTH = 1024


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
    """`top(query rows, depth, excluded columns)` gives the best allowed columns with their scores.

    `knows` marks the users whom it can rank for, if a history is not enough. `widths` has how
    many scores it holds for each user, if not one for each column.
    """

    top: Top
    knows: Mask | None = None
    widths: Ints | None = None
    counts: Mapping[str, int] = field(default_factory=dict)
    observations: Sequence[str] = ()


def popular_ranker(task: Task) -> Ranker:
    order = FixedOrder(task.training.counts, task.allowed)
    widths = task.histories.lengths
    return Ranker(lambda _rows, depth, excluded: order.top(depth, excluded), widths=widths)


def _is_personal(ranker: Ranker, task: Task) -> Mask:
    has_history = task.histories.lengths > 0
    return has_history if ranker.knows is None else has_history & ranker.knows


class ModelSettings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"interactions", "seeds"})

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        raise NotImplementedError

    def build(self, context: Context) -> Retriever:
        return Recommender(context, self.fit(context))


class Recommender:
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
                lists = self._lists_by_audience(audiences, task, depth, advance)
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
        self, audiences: Audiences, task: Task, depth: int, advance: Advance
    ) -> Ragged:
        """Each audience is ranked among its own items, so no list is left short by a filter."""
        blocks, order = [], []
        for number, rows in audiences.members():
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
            least = _DEEPENING * depth
            if own.widths is None:
                step = block_rows(max(len(task.allowed), least))
                parts = even_parts(len(rows), min(_LARGEST_BLOCK, step))
            else:
                parts = parts_by_width(np.maximum(own.widths[rows], max(least, _LEAST_WIDTH)))
            return in_blocks(
                lambda part: self._ranked(own.top, task, rows[part], depth), parts, advance
            )

        blocks = [lists_for(ranker, groups[0]), lists_for(popular_ranker(task), groups[1])]
        return stacked(blocks).take(np.argsort(np.concatenate(groups)))

    def _ranked(
        self, top: Top, task: Task, rows: Ints, depth: int, reach: int | None = None
    ) -> Ragged:
        """In corpus codes. Where caps leave a list short, its user is ranked further down."""
        reach = reach or depth * (_DEEPENING if self._caps else 1)
        seen = Ragged.empty(len(rows)) if self._request.allow_seen else task.seen(rows)
        found = top(rows, reach, seen)
        found = replace(found, codes=self._training.items[found.codes])
        if not self._caps:
            return found
        taken = np.zeros(len(found.codes), bool)
        for row in range(len(found)):
            places = self._caps.select(found.row(row), depth)
            taken[found.offsets[row] + places] = True
            shown = places[: self._request.limit]
            is_full = len(shown) == min(depth, self._request.limit or depth)
            # A list that stays short has passed over all the rest.
            skipped = (
                passed_over(found.row(row), shown) if is_full else np.delete(found.row(row), shown)
            )
            task.passed_over[int(rows[row])] = skipped
        capped = found.where(taken)
        wanted = min(depth, self._request.limit or depth)
        is_short = (capped.lengths < wanted) & (found.lengths == reach)
        full, short = np.flatnonzero(~is_short), np.flatnonzero(is_short)
        reach *= _DEEPENING
        blocks = [capped.take(full)]
        for start in range(0, len(short), step := block_rows(_DEEPENING * reach)):
            blocks.append(self._ranked(top, task, rows[short[start : start + step]], depth, reach))
        return stacked(blocks).take(np.argsort(np.concatenate([full, short])))
