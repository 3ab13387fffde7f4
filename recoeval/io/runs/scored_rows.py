"""Reads a file that scores each row of a log of impressions, as a click model's predictions do.

Unlike a run, it may score one item differently on different requests of the same query.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from recoeval.io.runs.entries import RUN, entries_of, one_system
from recoeval.io.runs.ranked import Names, read_run, with_queries
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.rivals import is_among
from recoeval.io.tables.table import Table
from recoeval.model.case import Run, SimilarIds
from recoeval.model.context import ScoredRows
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.impressions import REQUEST_NAMES, Impressions

_SETTING = "retriever.order"
_PAIR = ["query", "item"]


def read_scored_rows(
    path: Path,
    log: Impressions,
    queries: Ids,
    item_ids: Ids,
    columns: Names | None,
    system: str | None,
    similar: SimilarIds,
) -> Run | None:
    """Return the rows' scores, and lists ordered by each item's mean. None if it is a plain run."""
    schema = RUN.naming(columns, "retriever.columns")
    table = one_system(read_table(path, schema), system, _SETTING)
    if not table.has("score") or not len(table):
        return None
    logged = pl.DataFrame({"query": log.queries, "item": log.rows.codes}).cast(pl.Int32)
    given, owners = pl.DataFrame(), None
    if log.request_hashes is not None and (requests := _requests(table, log)) is not None:
        given = requests.to_frame("request")
        logged = logged.with_columns(request=log.request_hashes[log.requests])
        known = logged.filter(log.starts_request)
        # Requests may be numbered anew for each user, and then do not name the query.
        if known["request"].is_unique().all():
            owners = requests.replace_strict(known["request"], known["query"], default=-1)
    if owners is None:
        table = with_queries(table, schema, queries, similar)
        codes, found = table.codes("query")
        owners = pl.Series(found.codes_in(queries)[codes])
    codes, found = table.codes("item")
    given = pl.DataFrame([*given, owners.alias("query").cast(pl.Int32)]).with_columns(
        item=pl.Series(found.codes_in(item_ids)[codes], dtype=pl.Int32), id=table.ids("item")
    )
    if "request" not in given and (
        len(given) < len(logged) or not given.select("query", "id").is_duplicated().any()
    ):
        return None
    entries = entries_of(table, "score", _SETTING)
    if entries.scores is None or not (owners >= 0).any():
        return None
    given = given.with_columns(score=table.numbers("score", required=True))
    given = given.filter(pl.col("query") >= 0)
    # Sorting keeps the order of the rows from changing a mean's last digits.
    means = given.group_by("query", "id").agg(pl.col("score").sort().mean())
    lists = means.sort("query", "score", descending=[False, True]).select(
        pl.Series("query", queries.tolist()).gather(means["query"].sort()), "score", item="id"
    )
    run = read_run(lists, queries, item_ids, "score", _SETTING, similar=similar)
    notes = [*entries.observations, *run.observations]
    if len(means) < len(given):
        notes.append("The file scores single rows, so lists are ordered by an item's mean score.")
    scores = _aligned(log, logged, given.filter(pl.col("item") >= 0), table).fill_null(np.nan)
    return ScoredRows(**vars(replace(run, observations=notes)), row_scores=scores.to_numpy())


def _requests(table: Table, log: Impressions) -> pl.Series | None:
    """Return the hashes of the file's request ids, if it has a column of the log's."""
    for name in table.columns:
        if is_among(name, (log.request_column, *REQUEST_NAMES)):
            hashes = table.ids(name).hash()
            if hashes.is_in(pl.Series(log.request_hashes).implode()).any():
                return hashes
    return None


def _aligned(
    log: Impressions, logged: pl.DataFrame, given: pl.DataFrame, table: Table
) -> pl.Series:
    """Return each logged row's score. Rows that no id tells apart are matched in their order."""
    keys = [*_PAIR, "request"] if "request" in given else _PAIR
    score, turn = pl.col("score"), pl.int_range(pl.len()).over(keys).alias("turn")
    groups = given.group_by(keys).agg(score.first(), rows=pl.len(), varies=score.n_unique() > 1)
    rows = logged.join(groups, keys, "left", maintain_order="left")
    if not rows["varies"].any():
        return rows["score"]
    miscounted = pl.col("varies") & (pl.col("rows") != pl.len().over(keys))
    # The log is sorted by request, so it no longer has the order of its file.
    is_reordered = log.request_hashes is not None and "request" not in given
    if is_reordered or rows.select(miscounted.any()).item():
        raise InputError(
            "an item has several scores for one query, and nothing says which row each is for",
            table.origin,
            "give the log and this file a column request_id, with one row for each shown item",
        )
    in_turn = rows.with_columns(turn).join(
        given.select(*keys, turn, own=score), [*keys, "turn"], "left", maintain_order="left"
    )
    return in_turn["own"].fill_null(rows["score"])
