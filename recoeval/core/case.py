"""A case: a corpus, queries, and judgments that no system may see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from recoeval.core.arrays import Ints, Mask, Ragged
from recoeval.core.corpus import Corpus, Field, Interactions, Labels, Tags, pick
from recoeval.core.events import Histories
from recoeval.core.ids import Ids
from recoeval.core.prefixes import Prefixes
from recoeval.core.request import Request
from recoeval.core.run import Run


@dataclass(frozen=True, eq=False)
class Queries:
    """A batch of queries: all that a system is told about them.

    `seed_items` holds a playlist's seeds or a user's training history, as distinct corpus codes:
    ascending, unless they are prefixes. `history` has the same in order and with repeats.
    `profiles` holds JSON data, such as the people of a protocol. `users` names each query's user
    as the training side does, where that is not the query's id. `user_fields` has the columns of
    the user table, with a row for each query.
    """

    ids: Ids
    texts: Sequence[str] | None = None
    seed_items: Ragged | Prefixes | None = None
    audio: Sequence[Path | None] | None = None
    profiles: Sequence[Mapping[str, Any]] | None = None
    history: Histories | None = None
    users: Sequence[str] | None = None
    user_fields: Mapping[str, Field] = field(default_factory=dict)

    @property
    def user_ids(self) -> Ids:
        return self.ids if self.users is None else Ids(self.users)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints) -> Self:
        return type(self)(
            Ids(self.ids.take(rows)),
            pick(self.texts, rows),
            None if self.seed_items is None else self.seed_items.take(rows),
            pick(self.audio, rows),
            pick(self.profiles, rows),
            None if self.history is None else self.history.take(rows),
            pick(self.users, rows),
            {name: column.take(rows) for name, column in self.user_fields.items()},
        )

    def user_at(self, row: int) -> dict[str, Any]:
        return {name: column.value_of(row) for name, column in self.user_fields.items()}


@dataclass(frozen=True, order=True)
class Quote:
    """Words that answer a question, and the ids of the documents that hold them.

    It has several `parts` where only those sentences of a longer excerpt are in the document.
    """

    parts: tuple[str, ...]
    documents: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Judgments:
    """What is right for each query.

    `grades` has distinct ascending item codes in each row, and the grades as its values. A code
    beyond the corpus points into `extra_ids`, which are distinct and in tie order. `rubrics` holds
    the hidden side of a protocol as JSON data. `other_ids` has, for each further column of ids in
    the judgments' file, pairs of its id and the item's.
    """

    grades: Ragged | None = None
    extra_ids: Ids = field(default_factory=Ids)
    relevant_from: float = 1.0
    answers: Sequence[tuple[str, ...]] | None = None
    unanswerable: Mask | None = None
    transcripts: Sequence[str] | None = None
    rubrics: Sequence[Mapping[str, Any]] | None = None
    other_ids: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)
    quotes: Sequence[tuple[Quote, ...]] | None = None

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            grades=None if self.grades is None else self.grades.take(rows),
            answers=pick(self.answers, rows),
            unanswerable=None if self.unanswerable is None else self.unanswerable[rows],
            transcripts=pick(self.transcripts, rows),
            rubrics=pick(self.rubrics, rows),
            quotes=pick(self.quotes, rows),
        )


@dataclass(frozen=True, eq=False)
class Case:
    """`slices` maps `column=value` to query rows, and `details` joins the report's `case` block.

    `checks` must all hold before a system is run. `human_measure` names what only a person can
    judge, and `review_questions` are what that person is asked. Observations may be posted in a
    pull request, so they hold counts and never ids. With `skips_own_id`, the item that has a
    query's id is left out of every list for that query. `query_columns` are the further columns
    of the queries' table, and `cluster` names the one that relates them unless the user does.
    A backtest has `folds`, oldest first: a system answers each query within the fold that has it.
    `item_groups` are the fields by whose values the report groups the items.
    """

    queries: Queries
    corpus: Corpus | None = None
    interactions: Interactions | None = None
    judgments: Judgments = field(default_factory=Judgments)
    request: Request = field(default_factory=Request)
    slices: Mapping[str, Ints] = field(default_factory=dict)
    version: int | str | None = None
    # Default measures that depend on the data, to go before and after those of the case's option.
    first_measures: Sequence[str] = field(default=(), kw_only=True)
    last_measures: Sequence[str] = field(default=(), kw_only=True)
    # For traces: the responses that were recorded for the queries with these ids.
    recorded: Callable[[Ids], Run] | None = field(default=None, kw_only=True)
    details: Mapping[str, Any] = field(default_factory=dict)
    observations: Sequence[str] = ()
    checks: Mapping[str, bool] = field(default_factory=dict)
    human_measure: str = "usefulness"
    review_questions: Sequence[str] = ()
    skips_own_id: bool = False
    query_columns: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    cluster: str | None = None
    folds: Sequence["Case"] = ()
    item_groups: Sequence[str] = ()

    @property
    def item_ids(self) -> Ids:
        return Ids() if self.corpus is None else self.corpus.ids

    def take(self, rows: Ints) -> Self:
        """The same case with only these queries, in this order."""
        new_rows = np.full(len(self.queries), -1)
        new_rows[rows] = np.arange(len(rows))
        moved = {name: new_rows[members] for name, members in self.slices.items()}
        return replace(
            self,
            queries=self.queries.take(rows),
            judgments=self.judgments.take(rows),
            query_columns={name: pick(own, rows) or () for name, own in self.query_columns.items()},
            slices={name: np.sort(at[at >= 0]) for name, at in moved.items() if (at >= 0).any()},
        )

    def with_user_fields(self, fields: Mapping[str, Field]) -> Self:
        """`fields` have a row for each query, and each fold gets those of its own."""
        folds = []
        for fold in self.folds:
            rows = fold.queries.ids.codes_in(self.queries.ids)
            folds.append(fold.with_user_fields({n: own.take(rows) for n, own in fields.items()}))
        return replace(self, queries=replace(self.queries, user_fields=fields), folds=folds)

    def as_asked(self, row: int) -> tuple["Case", int]:
        """The case in which a system met this query, and its row there."""
        for fold in self.folds:
            if (own := int(fold.queries.ids.find([self.queries.ids[row]])[0])) >= 0:
                return fold, own
        return self, row

    @cached_property
    def offers(self) -> frozenset[str]:
        """Capabilities, derived from the data. `core.capabilities` says what each means."""
        corpus = self.corpus if self.corpus is not None else Corpus(Ids())
        described = any(isinstance(column, Labels | Tags) for column in corpus.fields.values())
        has_features = corpus.vectors is not None or described
        present = {
            "corpus": self.corpus is not None,
            "text": corpus.texts is not None and self.queries.texts is not None,
            "vectors": corpus.vectors is not None,
            "item_features": has_features,
            "item_similarity": has_features or self.interactions is not None,
            "artists": "artist" in corpus.fields,
            "interactions": self.interactions is not None,
            "seeds": self.queries.seed_items is not None,
            "audio": any(self.queries.audio or ()),
            "profiles": self.queries.profiles is not None,
            "judgments": self.judgments.grades is not None,
            "answers": self.judgments.answers is not None,
            "quotes": self.judgments.quotes is not None,
            "passages": corpus.texts is not None or self.recorded is not None,
            "traces": self.recorded is not None,
            "transcripts": self.judgments.transcripts is not None,
            "protocol": self.judgments.rubrics is not None,
            "playlist": self.request.playlist is not None,
            "limit": self.request.limit is not None,
        }
        return frozenset(name for name, has in present.items() if has)
