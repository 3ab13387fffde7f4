"""The lines of a run as columns, in the order of the source."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recoeval.io.tables.cells import codes_among, is_nested, series_of
from recoeval.io.tables.ids import refuse_dates_as_ids, undecided
from recoeval.io.tables.members import LIST_NAMES, RELEVANT_LISTS
from recoeval.io.tables.rivals import (
    columns_of_numbers,
    contradicts,
    is_among,
    is_guessed,
    other_lists,
    refuse_rivals,
    refuse_row_numbers,
)
from recoeval.io.tables.schema import (
    ITEM_NAMES,
    QUERY_NAMES,
    TIME_NAMES,
    UNUSED,
    Schema,
    name_key,
)
from recoeval.io.tables.table import Table, announce
from recoeval.model.arrays import Floats, Ints, Mask, offsets_from
from recoeval.model.errors import InputError, override, suggest
from recoeval.model.ids import Ids

log = logging.getLogger(__name__)
Order = Literal["score", "distance", "rank"]

_HIGHEST_FIRST_RANK = 10
_RISING_FOR_EACH_FALLING = 10
_DISTANCE_NAMES = ("distance", "dist", "distances", "l2", "cosine_distance", "l2_distance")
# These also name judgments, so any other numbers beside them may be the scores.
_VAGUE_SCORES = ("relevance", "rating", "value")
RUN = Schema(
    "run",
    {
        "query": QUERY_NAMES,
        "item": (*ITEM_NAMES, *LIST_NAMES, "id", "d"),
        "score": (
            *("score", "scores", "similarity", "sim", "prediction", "pred", "predicted_rating"),
            *("predicted_score", "relevance_score", "retrieval_score", "rsv", "probability"),
            *("prob", "est", *_DISTANCE_NAMES, *_VAGUE_SCORES),
        ),
        "rank": ("rank", "ranks", "position", "pos", "ranking", "order", "rnk", "doc_position"),
        "system": (),
        "iteration": ("iter", "Q0", "index"),
        "tag": ("run", "run_id", "run_name", "run_tag", "name", "model"),
        "time": TIME_NAMES,
    },
    required=("query", "item"),
    numeric=("score", "rank"),
    layouts=(
        ("query", None, "item", "rank", "score", None),
        ("query", "item", "rank", "score"),
        ("query", None, "item", "score"),
        ("query", "item", "score"),
        ("query", "item"),
    ),
    members=("query", "item", "score"),
    ids=("query", "item"),
)


@dataclass(frozen=True, eq=False)
class Entries:
    """The lines of a run, with neighbouring lines of one query joined into a stretch.

    `owners` has each stretch's code in `queries`, and `lengths` its number of lines. `unscored`
    marks queries whose list came without scores. `observations` say what was assumed.
    `score_column` is set where a file's scores were taken without the user naming them.
    """

    origin: str
    queries: Ids
    owners: Ints
    lengths: Ints
    items: pl.Series
    scores: Floats | None = None
    ranks: NDArray[Any] | None = None
    unscored: Mask | None = None
    observations: Sequence[str] = ()
    score_column: str | None = None


def entries_of(table: Table, order: Order, setting: str) -> Entries:
    queries = table.unspread.codes("query")[1]
    counts, query_ids = table.ids("query").rle().struct.unnest().get_columns()
    owners = codes_among(query_ids, series_of(queries))
    lengths = counts.to_numpy().astype(np.int64)
    entries = Entries(table.origin, queries, owners, lengths, table.ids("item"))
    if not len(table):
        return entries
    refuse_dates_as_ids(table, "item")
    table = _with_roles_settled(table, entries, order, setting)
    _refuse_other_readings(table, np.repeat(owners, lengths), order, setting)
    has_scores = table.has("score") and not _scores_whole_lists(table)
    scores = table.numbers("score") if has_scores else None
    unscored = None
    if scores is not None and table.grouped is not None:
        given = table.raw("score").is_not_null().to_numpy()
        unscored = np.bincount(np.repeat(owners, lengths), given, len(queries)) == 0
        scores = (
            np.where(np.repeat(unscored[owners], lengths), 0.0, scores) if given.any() else None
        )
    ranks: NDArray[Any] | None = None
    if table.has("rank"):
        ranks = table.numbers("rank", required=scores is None or order == "rank")
    elif is_ordered_list(table) and "rank" not in table.chosen:
        refuse_repeats(table.unspread)
        ranks = np.arange(len(table))
    return replace(
        entries,
        score_column=None if "score" in table.chosen else table.roles.get("score"),
        scores=scores,
        ranks=ranks,
        unscored=unscored,
        observations=announce(table),
    )


def _scores_whole_lists(table: Table) -> bool:
    """Whether the score is a record's own, such as a confidence, which would tie all its items."""
    whole = table.unspread
    if not is_ordered_list(table) or not whole.has("score") or is_nested(whole.raw("score")):
        return False
    if not whole.raw("score").cast(pl.Float64, strict=False).count():
        return False
    pairs = pl.DataFrame({"query": table.ids("query"), "score": table.raw("score")})
    return pairs.n_unique() == pairs["query"].n_unique()


def column_key(setting: str, role: str) -> str:
    """The key that names a role's column, beside the `setting` of the order."""
    return f"{setting.removesuffix('order')}columns.{role}"


def is_ordered_list(table: Table) -> bool:
    """Whether the items came as lists, whose order means something, unlike an object's."""
    if table.grouped is None or len(table) <= len(table.grouped):
        return False
    cells = table.grouped.raw("item")
    if cells.dtype == pl.String:
        return not cells.str.contains(r"^\s*\{.*:").any()
    return cells.dtype != pl.Object or not any(hasattr(cell, "keys") for cell in cells)


def refuse_repeats(table: Table) -> None:
    ids = table.ids("query")
    if not (is_first := ids.is_first_distinct()).all():
        second = int((~is_first).arg_true()[0])
        place = table.place(int((ids == ids[second]).arg_true()[0]), second)
        raise InputError(
            f"query {ids[second]!r} has two responses",
            place,
            table.fix("query", "keep one of them"),
        )


def one_system(table: Table, wanted: str | None, setting: str) -> Table:
    """Keep the rows of the `wanted` system, or else of the main one.

    A run folder's queries.jsonl also holds the reference systems.
    """
    whole, key = table.unspread, f"{setting.removesuffix('order')}system"
    if not whole.has("system") and wanted is not None:
        fix = f"set {column_key(setting, 'system')}=NAME"
        raise InputError(f"{key} is set, and no column names the system", table.origin, fix)
    if not whole.has("system"):
        return table
    names = whole.strings("system").unique(maintain_order=True).to_list()
    if wanted is None and len(names) == 1:
        return table
    if wanted is not None and wanted not in names:
        fix = suggest(wanted, filter(None, names), f"{key}=")
        raise InputError(f"the file has no system {wanted!r}", table.origin, fix)
    if (wanted := wanted or "system") not in names:
        cause = f"the file holds several systems: {', '.join(map(repr, names[:5]))}"
        fix = f"keep one, as with {override(key, next(filter(None, names)))}"
        raise InputError(cause, table.origin, f"{fix}; or set {column_key(setting, 'system')}=none")

    def own(part: Table) -> Table:
        return part.take((part.strings("system") == wanted).arg_true().to_numpy())

    return replace(own(table), grouped=None if table.grouped is None else own(table.grouped))


def _with_roles_settled(table: Table, entries: Entries, order: Order, setting: str) -> Table:
    """Decide from their values which unnamed columns hold the score and the rank."""
    if table.chosen & {"score", "rank"} or (table.chosen and not table.has("score")):
        _check_names(table, order, setting)
        return table
    if table.named and (not table.has("score") or "score" in RUN.match([table.name_of("score")])):
        _check_names(table, order, setting)
        return table
    _check_not_judgments(table, setting)
    roles = dict(table.roles)
    if "6" in table.columns:
        _check_tags(table)
    elif roles.get("rank") == "3":
        is_whole = [bool((table.numbers(name) % 1 == 0).all()) for name in ("3", "4")]
        counts = [_counts_up(table.numbers(name), entries) for name in ("3", "4")]
        if (is_whole[1] and not is_whole[0]) or (counts[1] and not counts[0]):
            roles |= {"rank": "4", "score": "3"}
    elif "score" in roles and "rank" not in roles and _is_rank(table, entries, order, setting):
        roles["rank"] = roles.pop("score")
        if order == "score" and _counts_up(table.numbers("score"), entries):
            log.warning("%s: the last column counts up, so it is read as the rank", table.origin)
        elif order == "score":
            table = table.assuming(
                "The run's last column holds rising whole numbers, so it is read as the rank; "
                "its gaps are closed."
            )
    return replace(table, roles=roles)


def _refuse_other_readings(table: Table, queries: Ints, order: Order, setting: str) -> None:
    """Refuse a table in which another column could hold the lists, or their order."""
    if is_among(table.name_of("item"), RELEVANT_LISTS):
        refuse_rivals(table, "item", other_lists(table, "item"), column_key(setting, "item"))
    refuse_row_numbers(table, "item", column_key(setting, "item"))
    role = "score" if table.has("score") and order != "rank" else "rank"
    if not is_guessed(table, role):
        return

    def differs(name: str) -> bool:
        own, other = (
            table.numbers(n) * (-1 if is_among(n, (*_DISTANCE_NAMES, *RUN.roles["rank"])) else 1)
            for n in (table.name_of(role), name)
        )
        return contradicts(own, other, queries)

    is_vague = is_among(own := table.name_of(role), _VAGUE_SCORES)
    names = [
        name
        for name in columns_of_numbers(table)
        if is_vague or (RUN.is_usual(role, name) and not is_among(name, _VAGUE_SCORES))
    ]
    key = column_key(setting, role)
    if role == "score" and table.has("rank") and (names or is_vague):
        if not differs(rank := table.name_of("rank")):
            return
        if is_vague and order == "score":
            readings = {f"{rank!r} orders the lists": {key: UNUSED}}
            readings |= {f"{name!r} does": {key: name} for name in (*names, own)}
            raise undecided(table, f"column {own!r} may hold judgments, and not scores", readings)
    refuse_rivals(table, role, list(filter(differs, names)), key, is_vague=is_vague)


def _check_names(table: Table, order: Order, setting: str) -> None:
    if table.has("score") and order == "score":
        name = table.name_of("score")
        if name_key(name.rpartition(".")[2]) in map(name_key, _DISTANCE_NAMES):
            cause = f"column {name!r} holds distances, which would be ranked highest first"
            raise InputError(cause, table.origin, f"set {setting}=distance")
    elif not table.has("score") and not table.has("rank") and table.grouped is None:
        if order == "rank" or "score" in table.chosen:
            return
        names = [name for name in columns_of_numbers(table) if not RUN.is_usual("item", name)]
        # Fractions come first, as whole numbers beside them may well be the judgments.
        if names := sorted(names, key=lambda name: not (table.numbers(name) % 1 > 0).any()):
            raise InputError(
                f"no score or rank column in the run, but column {names[0]!r} may be one",
                table.origin,
                f"set {override(column_key(setting, 'score'), names[0])}, "
                f"or {override(column_key(setting, 'rank'), names[0])}; "
                f"or {setting}=rank to keep the rows' order"
                + f". Other numbers are in {', '.join(names[1:6])}"
                * (len(names) > 1),
            )


def _check_not_judgments(table: Table, setting: str) -> None:
    """Refuse TREC judgments, which read as a run would score perfectly against themselves."""
    if len(table.columns) == 4 and table.roles.get("item") == "3" and "2" in table.columns:
        is_iteration = (table.strings("2") == "0").all()
        if is_iteration and (table.numbers("score") % 1 == 0).all():
            raise InputError(
                "this looks like judgments (query 0 item grade), not like a run",
                table.origin,
                f"name the run's file; if this is one, set {column_key(setting, 'score')}=4",
            )


def _check_tags(table: Table) -> None:
    """Refuse a line such as `q1 Q0 phone 12 1 2.5 tag`, whose id has a space that shifts it."""
    is_number = table.raw("6").str.contains(r"^-?[\d.]+(e-?\d+)?$")
    if is_number.any() and not is_number.all():
        raise InputError(
            "this line has a number in column six, where others have the run's name",
            table.place(int(is_number.arg_true()[0])),
            "separate the columns by tabs if ids hold spaces",
        )


def _counts_up(values: Floats, entries: Entries) -> bool:
    """Whether each query's values, sorted, are 1, 2, 3... or 0, 1, 2..."""
    owners = np.repeat(entries.owners, entries.lengths)
    if not (values % 1 == 0).all() or (first := values.min()) not in (0, 1):
        return False
    order = np.lexsort((values, owners))
    starts = offsets_from(np.bincount(owners))[owners[order]]
    return bool((values[order] == first + np.arange(len(values)) - starts).all())


def _is_rank(table: Table, entries: Entries, order: Order, setting: str) -> bool:
    """Whether a line's only number is a rank, as in MS MARCO's `query item rank`, or a score."""
    values = table.numbers("score")
    is_whole = bool((values % 1 == 0).all())
    if order != "score" or not is_whole or values.min() < 0:
        return order == "rank" and is_whole
    owners = np.repeat(entries.owners, entries.lengths)
    grouped = np.argsort(owners, kind="stable")
    steps = np.diff(values[grouped])[np.diff(owners[grouped]) == 0]
    rising, falling = int((steps > 0).sum()), int((steps < 0).sum())
    if not rising:
        return False
    starts_low = values.min() <= _HIGHEST_FIRST_RANK
    if not falling and starts_low and rising * 2 > len(steps):
        return True
    if rising > falling * _RISING_FOR_EACH_FALLING or (
        starts_low and _are_shuffled(values, owners)
    ):
        raise InputError(
            "the last column could hold ranks or scores",
            table.origin,
            f"set {setting}=rank, or {column_key(setting, 'score')}={table.name_of('score')}",
        )
    return False


def _are_shuffled(values: Floats, owners: Ints) -> bool:
    """Whether each query's values could be its ranks in any order, with up to half left out."""
    order = np.lexsort((values, owners))
    steps = np.diff(values[order])[np.diff(owners[order]) == 0]
    return bool((steps > 0).all() and steps.mean() <= 2 and values.min() <= 2)
