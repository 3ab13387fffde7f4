"""A case (a corpus, a query table and a request), and the run with which a system answers it.

The table has two halves: `Queries`, which systems see, and `Judgments`, which they never do. Each
column is declared once, here. Selecting, joining, hashing, storing and what users' code is given
all follow from its `Column`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np

from recoeval.model.arrays import Floats, Ints, Mask, Prefixes, Ragged
from recoeval.model.columns import (
    FIELDS,
    FILES,
    FLAGS,
    HISTORIES,
    ITEM_SETS,
    ITEM_VALUES,
    JSON,
    QUERY_IDS,
    SHARED,
    TEXTS,
    Column,
    ColumnTable,
    Items,
)
from recoeval.model.corpus import Corpus, Field, Histories, Interactions, Labels, Tags, pick
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.impressions import IMPRESSIONS, Impressions
from recoeval.model.tool_calls import ToolCall

# A message of a conversation: its `role` (user, assistant or system) and its `content`.
Message = Mapping[str, str]
# The one of a case's `query_columns` that names each question's conversation.
CONVERSATION = "conversation"


def stored_messages(columns: Mapping[str, Sequence[Any]], row: int) -> Sequence[Message]:
    """Return the messages before a question, from the stored columns of a run."""
    return (columns["conversation"][row] if "conversation" in columns else None) or ()


def transcript(history: Sequence[Message], question: str) -> str:
    """Write a question after its conversation, for a reader that takes one text."""
    lines = [f"{message['role']}: {message['content']}" for message in history]
    return "\n".join([*lines, f"user: {question}"]) if lines else question


@dataclass(frozen=True, eq=False)
class Queries(ColumnTable):
    """A batch of queries: all that a system is told about them.

    `seed_items` holds a playlist's seeds or a user's training history, as distinct corpus codes:
    ascending, unless they are prefixes. `history` has the same in order and with repeats.
    `profiles` holds JSON data, such as the people of a protocol. `users` names each query's user
    as the training side does, where that is not the query's id. `user_fields` has the columns of
    the user table or of `case.fields`, with a row for each query. `conversation` has the messages
    before each question. `shown` has the items that a log showed for it, in their usual order.
    `times` has when each is asked, in epoch seconds, where a rule depends on it.
    """

    ids: Annotated[Ids, Column(QUERY_IDS, "queries", given_as="id")]
    texts: Annotated[Sequence[str] | None, Column(TEXTS, "queries", given_as="text")] = None
    seed_items: Annotated[
        Ragged | Prefixes | None,
        Column(ITEM_SETS, "queries", ("seeds", "seed items or a history for each query")),
    ] = None
    audio: Annotated[
        Sequence[Path | None] | None,
        Column(FILES, "queries", ("audio", "audio files"), given_as="audio"),
    ] = None
    profiles: Annotated[
        Sequence[Mapping[str, Any]] | None,
        Column(JSON, "queries", ("profiles", "people's profiles"), given_as="profiles"),
    ] = None
    history: Annotated[Histories | None, Column(HISTORIES, "queries")] = None
    # A query's id is made from its user, so the ids cover this column.
    users: Annotated[Sequence[str] | None, Column(TEXTS, None)] = None
    user_fields: Annotated[
        Mapping[str, Field], Column(FIELDS, "queries", given_as="user_fields")
    ] = field(default_factory=dict)
    conversation: Annotated[
        Sequence[Sequence[Message]] | None,
        Column(JSON, "queries", given_as="history", stored=True),
    ] = None
    # It is made from the impressions, which cover it.
    shown: Annotated[Ragged | None, Column(ITEM_SETS, None)] = None
    times: Annotated[Sequence[float] | None, Column(JSON, "queries", given_as="time")] = None

    def messages_before(self, row: int) -> Sequence[Message]:
        return (self.conversation[row] if self.conversation else None) or ()

    @property
    def user_ids(self) -> Ids:
        return self.ids if self.users is None else Ids(self.users)

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, order=True)
class Quote:
    """Words that answer a question, and the ids of the documents that hold them.

    It has several `parts` where only those sentences of a longer excerpt are in the document.
    """

    parts: tuple[str, ...]
    documents: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Judgments(ColumnTable):
    """What is right for each query.

    `grades` has distinct ascending item codes in each row, and the grades as its values. A code
    beyond the corpus points into `extra_ids`, which are distinct and in tie order. `rubrics` holds
    the hidden side of a protocol as JSON data. `other_ids` has, for each further column of ids in
    the judgments' file, pairs of its id and the item's. `expected_tools` is None for a question
    that does not say, and empty for one that needs no call.
    """

    grades: Annotated[
        Ragged | None, Column(ITEM_VALUES, "judgments", ("judgments", "relevance judgments"))
    ] = None
    extra_ids: Annotated[Ids, Column(SHARED, "judgments")] = field(default_factory=Ids)
    relevant_from: Annotated[float, Column(SHARED, "judgments")] = 1.0
    answers: Annotated[
        Sequence[tuple[str, ...]] | None,
        Column(TEXTS, "judgments", ("answers", "reference answers"), given_as="answers"),
    ] = None
    unanswerable: Annotated[Mask | None, Column(FLAGS, "judgments")] = None
    transcripts: Annotated[
        Sequence[str] | None, Column(TEXTS, "judgments", ("transcripts", "reference transcripts"))
    ] = None
    rubrics: Annotated[
        Sequence[Mapping[str, Any]] | None,
        Column(JSON, "judgments", ("protocol", "a protocol's checks")),
    ] = None
    other_ids: Annotated[Mapping[str, Sequence[tuple[str, str]]], Column(SHARED, None)] = field(
        default_factory=dict
    )
    quotes: Annotated[
        Sequence[tuple[Quote, ...]] | None,
        Column(JSON, "quotes", ("quotes", "questions with quotes")),
    ] = None
    expected_tools: Annotated[
        Sequence[Sequence[ToolCall] | None] | None,
        Column(
            JSON,
            "judgments",
            ("tools", "questions with expected_tools"),
            given_as="expected_tools",
            stored=True,
        ),
    ] = None
    impressions: Annotated[
        Impressions | None,
        Column(IMPRESSIONS, "judgments", ("impressions", "a log of impressions")),
    ] = None

    @cached_property
    def about_tools_alone(self) -> Mask | None:
        """Where others name documents, the questions that name none and say which tools to call."""
        if self.expected_tools is None or self.grades is None:
            return None
        has_tools = np.array([calls is not None for calls in self.expected_tools], bool)
        alone: Mask = has_tools & (self.grades.lengths == 0)
        return alone


COLUMNS = {**Queries.columns(), **Judgments.columns()}


@dataclass(frozen=True)
class Range:
    """Inclusive bounds on a numeric field. An item without a value is outside them."""

    field: str
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Exclusion:
    """Labels that are forbidden, in any letter case. One matching tag excludes an item."""

    field: str
    exclude: tuple[str, ...]


@dataclass(frozen=True)
class Inclusion:
    """Labels of which an item needs at least one, in any letter case."""

    field: str
    include: tuple[str, ...]


@dataclass(frozen=True)
class UserMatch:
    """A rule that an item must share a value with the query's user.

    A user without a value may get no item.
    """

    field: str
    match_user: str


@dataclass(frozen=True)
class UserRange:
    """Inclusive bounds on a numeric field, from columns of the query's user.

    A user without a value may get no item, and an item without one is outside the bounds.
    """

    field: str
    min_user: str | None = None
    max_user: str | None = None


@dataclass(frozen=True)
class GroupCap:
    """A cap on the items of one list that share a value.

    Items without a value share one cap. An item with several tags counts towards each.
    """

    field: str
    max_per_value: int


# What an item meets or breaks by itself, whoever asks.
ItemRule = Range | Exclusion | Inclusion
UserRule = UserMatch | UserRange
Constraint = ItemRule | UserRule | GroupCap


@dataclass(frozen=True)
class PlaylistControls:
    mode: str
    per_seed_limit: int
    weights: Mapping[str, float]


SimilarIds = Literal["keep", "merge"] | None


@dataclass(frozen=True)
class Request:
    """What every query of a case asks for: a list length, hard rules and a playlist's controls.

    `controls` repeats, for the report alone, the settings that became constraints.
    `keeps_self_matches` lifts BEIR's rule that a query may not retrieve the item with its own id.
    `similar_ids` says whether ids that differ only in spelling are one. With `cuts_long_texts`, an
    embedding model reads only the start of a long document, as in BEIR's published runs.
    """

    limit: int | None = None
    constraints: tuple[Constraint, ...] = ()
    allow_seen: bool = False
    min_score: float | None = None
    playlist: PlaylistControls | None = None
    controls: Mapping[str, Any] = field(default_factory=dict)
    keeps_self_matches: bool = False
    similar_ids: SimilarIds = None
    cuts_long_texts: bool = False
    forbidden_tools: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Run:
    """One response for each query, exactly as a system returned it.

    `lists` holds item codes, best first, and their scores as its values. A code beyond the corpus
    points into `extra_ids`. An id may stand there more than once, but within one query it always
    has the same code.

    lists         An unanswered or failed query has an empty row.
    scored        Where only some queries came with scores, which ones; the rest hold zeros.
    all_eligible  A retriever offers every eligible item, and leaves `lists` empty.
    ties_matter   The order came from the scores, so equal scores could have fallen either way.
    is_oracle     The exhaustive oracle made these lists, from every eligible item.
    is_logged     The lists stand for all that a log of impressions showed, request by request.
    is_recorded   It comes from traces, so its latency and cost are theirs, or else unknown.
    passed_over   Candidates that ranked high enough for the list and that a cap kept out of it.
    evidence      JSON data for each query. Pages understand `signals` (name to one value for each
                  item), `passages` (each with `id` and `text`), `citations` (ids), `abstained`
                  and `paths`. Measures also read `tool_calls` and `cost`.
    chunks        For a strategy, from a retriever that cuts documents: each query's passages, and
                  after them the best chunk of every other listed document.
    errors        Query row to message. Any error makes the run incomplete.
    latency_ms    For each query, where they were timed apart.
    first_token_ms  For each query, where the replies were streams.
    counts, details, observations
                  Join the report, so they hold no clock, path or machine. Observations hold no ids.
    """

    lists: Ragged
    extra_ids: Ids = field(default_factory=Ids)
    scored: Sequence[bool] | None = None
    all_eligible: bool = False
    ties_matter: bool = False
    passed_over: Ragged | None = None
    texts: Sequence[str | None] | None = None
    evidence: Sequence[Mapping[str, Any] | None] | None = None
    errors: Mapping[int, str] = field(default_factory=dict)
    latency_ms: Floats | None = None
    counts: Mapping[str, int] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    observations: Sequence[str] = ()
    is_oracle: bool = False
    is_recorded: bool = False
    recorded_cost_usd: float | None = None
    chunks: Sequence[Sequence[dict[str, str]]] | None = None
    first_token_ms: Floats | None = None
    is_logged: bool = False

    @classmethod
    def failed(cls, size: int, message: str) -> Self:
        return cls(Ragged.empty(size), errors=dict.fromkeys(range(size), message))

    def evidence_of(self, row: int) -> Mapping[str, Any]:
        return (self.evidence[row] if self.evidence is not None else None) or {}


@dataclass(frozen=True, eq=False)
class Case:
    """The data of one evaluation: the queries, their judgments, the corpus and the request.

    `slices` maps `column=value` to query rows, and `details` joins the report's `case` block.
    `checks` must all hold before a system is run. `human_measure` names what only a person can
    judge, and `review_questions` are what that person is asked. Observations may be posted in a
    pull request, so they hold counts and never ids. With `skips_own_id`, the item that has a
    query's id is left out of every list for that query. `query_columns` are the further columns of
    the queries' table, and `cluster` names the one that relates them unless the user does. A
    backtest has `folds`, oldest first: a system answers each query within the fold that has it.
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
    # Grades that stand for words are gains, and whoever chose them meant 1 as the threshold.
    has_graded_words: bool = field(default=False, kw_only=True)
    # For traces whose latencies were left out: what to raise if a job needs them.
    lacks_latency_unit: InputError | None = field(default=None, kw_only=True)
    # The UTC date of the newest row that is measured. It is in no fingerprint.
    date: str | None = field(default=None, kw_only=True)
    # A log's rows by UTC date, oldest first. They are in no fingerprint either.
    daily_rows: Mapping[str, int] = field(default_factory=dict, kw_only=True)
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

    @property
    def items(self) -> Items:
        return Items(self.item_ids, self.judgments.extra_ids)

    def column(self, name: str) -> Any:
        """The values of one of `COLUMNS`."""
        return getattr(self.queries if name in Queries.columns() else self.judgments, name)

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
        """Attach user fields that have a row for each query, to the folds as well."""
        folds = []
        for fold in self.folds:
            rows = fold.queries.ids.codes_in(self.queries.ids)
            folds.append(fold.with_user_fields({n: own.take(rows) for n, own in fields.items()}))
        return replace(self, queries=replace(self.queries, user_fields=fields), folds=folds)

    def as_asked(self, row: int) -> tuple["Case", int]:
        """Return the fold in which this query was asked, or else this case, and its row there."""
        for fold in self.folds:
            if (own := int(fold.queries.ids.find([self.queries.ids[row]])[0])) >= 0:
                return fold, own
        return self, row

    @cached_property
    def offers(self) -> frozenset[str]:
        """The capabilities that the data has. `components.CAPABILITIES` describes each."""
        corpus = self.corpus if self.corpus is not None else Corpus(Ids())
        described = any(isinstance(column, Labels | Tags) for column in corpus.fields.values())
        has_features = corpus.vectors is not None or described
        log = self.judgments.impressions
        present = {
            "corpus": self.corpus is not None,
            "text": corpus.texts is not None and self.queries.texts is not None,
            "vectors": corpus.vectors is not None,
            "item_features": has_features,
            "item_similarity": has_features or self.interactions is not None,
            "artists": "artist" in corpus.fields,
            "interactions": self.interactions is not None,
            "passages": corpus.texts is not None or self.recorded is not None,
            "traces": self.recorded is not None,
            "positions": log is not None and log.positions is not None,
            "propensities": log is not None and log.propensities is not None,
            "playlist": self.request.playlist is not None,
            "limit": self.request.limit is not None,
        }
        columns = self.queries.filled() | self.judgments.filled()
        present |= {column.offers[0]: True for column in columns.values() if column.offers}
        return frozenset(name for name, has in present.items() if has)
