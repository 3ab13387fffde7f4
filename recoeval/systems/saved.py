"""Systems that answer with what was saved earlier: a run, whole responses, or traces."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from recoeval.model.case import Queries, Run, SimilarIds
from recoeval.model.components import RetrieverSettings, StrategySettings
from recoeval.model.context import Candidates, Context, Retriever, Strategy
from recoeval.model.ids import Ids
from recoeval.model.impressions import Impressions
from recoeval.model.settings import LocalPath, Settings, Text

Order = Literal["score", "distance", "rank"]


class RunColumns(Settings):
    query: Text | None = None
    item: Text | None = None
    score: Text | None = None
    rank: Text | None = None
    system: Text | None = None


class ResponseColumns(RunColumns):
    text: Text | None = None
    evidence: Text | None = None
    error: Text | None = None


def run_from(
    source: Any,
    queries: Queries,
    item_ids: Ids,
    order: Order = "score",
    columns: RunColumns | None = None,
    system: str | None = None,
    similar: SimilarIds = None,
) -> Run:
    """Read a run from a path, a dict, a list of records or a data frame."""
    from recoeval.io.runs.ranked import read_run

    names = None if columns is None else columns.model_dump()
    return read_run(source, queries.ids, item_ids, order, "retriever.order", names, system, similar)


@dataclass(frozen=True)
class SavedRun:
    path: Path
    order: Order
    item_ids: Ids
    columns: RunColumns | None = None
    system: str | None = None
    similar: SimilarIds = None
    shown: Impressions | None = None

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        """Return the whole file at any depth, so that a miss can be told from a low rank."""
        log = self.shown
        if log is not None and self.order == "score" and len(queries) == len(log.rows):
            from recoeval.io.runs.scored_rows import read_scored_rows

            names = None if self.columns is None else self.columns.model_dump()
            known = log, queries.ids, self.item_ids
            if rows := read_scored_rows(self.path, *known, names, self.system, self.similar):
                return rows
        return run_from(
            self.path, queries, self.item_ids, self.order, self.columns, self.system, self.similar
        )


class FileRetrieverSettings(RetrieverSettings):
    path: LocalPath
    order: Order
    columns: RunColumns = RunColumns()
    system: Text | None = None

    def build(self, context: Context) -> Retriever:
        item_ids = Ids() if context.corpus is None else context.corpus.ids
        reading = self.columns, self.system, context.request.similar_ids
        return SavedRun(self.path, self.order, item_ids, *reading, context.shown)


@dataclass(frozen=True)
class SavedResponses:
    """Whole responses that a system saved earlier. They are neither cut nor cleaned up."""

    path: Path
    order: Order
    item_ids: Ids
    columns: ResponseColumns | None = None
    system: str | None = None
    similar: SimilarIds = None

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        from recoeval.io.runs.ranked import read_responses

        spoken = queries.audio is not None
        names = None if self.columns is None else self.columns.model_dump()
        return read_responses(
            self.path,
            queries.ids,
            self.item_ids,
            self.order,
            spoken,
            names,
            self.system,
            self.similar,
        )


class FileStrategySettings(StrategySettings):
    reads_candidates = "never"
    writes_text = True

    path: LocalPath
    order: Order
    columns: ResponseColumns = ResponseColumns()
    system: Text | None = None

    def build(self, context: Context) -> Strategy:
        item_ids = Ids() if context.corpus is None else context.corpus.ids
        return SavedResponses(
            self.path, self.order, item_ids, self.columns, self.system, context.request.similar_ids
        )


@dataclass(frozen=True)
class RecordedResponses:
    """The responses that came with a case's traces."""

    responses: Callable[[Ids], Run]

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        return self.responses(queries.ids)


class RecordedStrategySettings(StrategySettings):
    needs = frozenset({"traces"})
    reads_candidates = "never"
    writes_text = True

    def build(self, context: Context) -> Strategy:
        assert context.recorded is not None
        return RecordedResponses(context.recorded)
