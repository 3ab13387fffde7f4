"""Reads relevance judgments (TREC qrels, or any table of query, item and grade) and labels.

A table of labels holds such judgments, or has a query and a column for each measure.
"""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recoeval.io.own_files import starts_with
from recoeval.io.tables.cells import CellError, as_numbers, is_nested
from recoeval.io.tables.ids import (
    holds_dates,
    holds_epochs,
    in_one_spelling,
    matched_to,
    refuse_dates_as_ids,
    rivals_of,
    sample_of,
)
from recoeval.io.tables.members import LIST_NAMES, RELEVANT_LISTS
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.rivals import (
    columns_of_numbers,
    contradicts,
    is_among,
    is_guessed,
    other_lists,
    refuse_rivals,
    refuse_row_numbers,
    unshadowed,
)
from recoeval.io.tables.schema import (
    ITEM_NAMES,
    QUERY_NAMES,
    TIME_NAMES,
    MissingColumnError,
    Schema,
    is_id_name,
    name_key,
)
from recoeval.io.tables.sniffing import LEAST_EPOCH
from recoeval.io.tables.table import Table, announce, as_lists, layout_of
from recoeval.io.tables.unclicked import ADVICE, says_what_was_shown, unclicked_rows
from recoeval.model.arrays import Floats, Mask, Ragged, offsets_from
from recoeval.model.case import SimilarIds
from recoeval.model.errors import InputError, override, suggest
from recoeval.model.ids import Ids

JUDGMENTS = Schema(
    "judgments",
    {
        "query": QUERY_NAMES,
        "item": (*ITEM_NAMES, *RELEVANT_LISTS, *LIST_NAMES, "id", "relevant", "d"),
        "grade": (
            *("relevance", "rel", "grade", "judgment", "judgement", "label", "relevance_score"),
            *("relevance_grade", "relevance_label", "relevancy", "is_relevant", "relevant"),
            *("rating", "score", "gain", "grades", "ratings", "scores", "labels", "target"),
        ),
        "iteration": ("iter", "Q0", "0", "round", "subtopic", "index"),
        "time": TIME_NAMES,
    },
    required=("query", "item"),
    numeric=("grade",),
    layouts=(("query", None, "item", "grade"), ("query", "item", "grade"), ("query", "item")),
    members=("query", "item", "grade"),
    ids=("query", "item"),
)

# These also name a system's scores, so any other numbers beside them may be the grades.
_VAGUE_GRADES = ("score", "scores", "relevance_score")
# Beside a plainer name, a rating is the item's own.
_NO_RIVALS = (*_VAGUE_GRADES, "rating", "ratings")
_USUAL_GRADES = np.arange(-2, 11)
_LABEL_WORD = re.compile(r"(?i)relev|grade|label|judg|verdict")

RELEVANCE = "relevance"
STAMP = "label_id"
is_label_sheet = starts_with(rb"(\xef\xbb\xbf)?query,[^\n]*,%b\r?\n" % STAMP.encode())
_MOST_WORDS = 12
_PLAIN_WORD = re.compile(r"\w[\w ]*")
_LABELS = Schema(
    "labels",
    {
        "stamp": (STAMP,),
        "query": QUERY_NAMES,
        "item": ITEM_NAMES,
        "answer": ("answer", "response", "generated_answer", "model_answer"),
    },
    required=("query",),
)
# What a sheet shows to people, which is no label even where it holds only numbers.
_SHOWN = ("question", "references", "contexts", "text", "rank", "influence", "notes")
# A spreadsheet saves its truth values in its user's language.
_WORDS = {
    **dict.fromkeys(("y", "t", "pass", "wahr", "vrai", "verdadero", "vero", "waar"), "1"),
    **dict.fromkeys(("n", "f", "fail", "falsch", "faux", "falso", "onwaar"), "0"),
}


@dataclass(frozen=True, eq=False)
class Judged:
    """The judgments of a file, with ids in tie order.

    `grades` has a row for each query, of ascending codes into `items`. `other_ids` has, for each
    other column that could be the item, pairs of its id and the item's.
    """

    queries: Ids
    items: Ids
    grades: Ragged
    other_ids: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)
    observations: Sequence[str] = ()
    has_words: bool = False


@dataclass(frozen=True, eq=False)
class LabelTable:
    """The labels of a file, with NaN for an empty cell.

    `items` is None where whole answers are labelled. `stamps` and `answers` say what each row's
    labels were given to, where the table says so.
    """

    origin: str
    queries: Sequence[str]
    items: Sequence[str] | None
    columns: dict[str, Floats]
    stamps: Sequence[str] | None = None
    answers: Sequence[str] | None = None


def read_judgments(
    source: Any,
    columns: Mapping[str, str | None] | None = None,
    corpus: Ids | None = None,
    words: Mapping[str, float | None] | None = None,
    setting: str | None = "case.columns",
    similar: SimilarIds = None,
) -> Judged:
    """Read judgments.

    Without a grade column, each pair has grade 1. An empty grade is no judgment, but its query
    stays. `columns` is the user's `setting`, and `words` is `case.grades`.
    """
    schema = JUDGMENTS.naming(columns, None if columns is None else setting)
    table = read_table(source, schema)
    table = table if schema.chosen else _with_roles_settled(table)
    table, has_clicks = _with_clicks_as_grades(unshadowed(table), schema)
    _refuse_other_readings(table, schema)
    if similar == "merge":
        table = in_one_spelling(table, "query", similar)
    queries = table.unspread.codes("query")[1]
    grades = _grades(table, schema, words)
    if not (is_judged := ~np.isnan(grades)).all():
        table, grades = table.take(np.flatnonzero(is_judged)), grades[is_judged]
    if corpus is not None:
        table = matched_to(table, "item", schema, corpus, "corpus")
    if not len(table):
        fix = f"name the column that has the grades with {schema.key_of('grade')}"
        fix = fix if len(is_judged) and schema.setting else "list the items of each query"
        raise InputError("no item is judged", table.origin, fix)
    codes, own = table.codes("query")
    rows = own.codes_in(queries)[codes]
    item_codes, items = table.codes("item")
    keys = rows.astype(np.int64) * len(items) + item_codes
    order = np.lexsort((-grades, keys)) if has_clicks else np.argsort(keys, kind="stable")
    repeated = keys[order[1:]] == keys[order[:-1]]
    clashes = np.flatnonzero(repeated & (grades[order[1:]] != grades[order[:-1]]))
    if len(clashes) and not has_clicks:
        first, second = order[clashes[0] : clashes[0] + 2].tolist()
        raise InputError(
            f"conflicting judgments: query {queries[rows[first]]!r} has item "
            f"{items[item_codes[first]]!r} with grades {grades[first]:g} and {grades[second]:g}",
            f"{table.place(first)} and {table.unit} {table.lines[second]}",
            table.fix("item", "keep one of the two"),
        )
    order = order[np.concatenate([[True], ~repeated])]
    offsets = offsets_from(np.bincount(rows[order], minlength=len(queries)))
    rivals = rivals_of(table, "item", schema) if corpus is None else {}
    other_ids = {name: _pairs(table, name) for name in rivals}
    observations = announce(table)
    by_query = Ragged(offsets, item_codes[order], grades[order] + 0.0)
    has_words = table.has("grade") and not table.take(np.arange(1)).holds_numbers("grade")
    return Judged(queries, items, by_query, other_ids, observations, has_words)


def _with_clicks_as_grades(table: Table, schema: Schema) -> tuple[Table, bool]:
    """Grade a log of impressions by its clicks, unless another column plainly has the grades."""
    if (found := unclicked_rows(table)) is None:
        return table, False
    name, unclicked = found
    own = table.name_of("grade") if table.has("grade") else None
    is_log = says_what_was_shown(table)
    is_score = is_log and is_guessed(table, "grade") and is_among(own or "", _VAGUE_GRADES)
    note = f"These judgments are a log of impressions. {ADVICE}"
    if own not in (None, name) and not is_score:
        return (table.assuming(note) if is_log else table), False
    # Beside a request's id alone, `label` may well hold people's judgments.
    if own == name and schema.is_usual("grade", name) and not is_log:
        return table, False
    if own != name:
        columns = {**table.columns, name: pl.Series(~unclicked).cast(pl.Float64)}
        table = replace(table.with_role("grade", name), columns=columns)
    table = replace(table, chosen=table.chosen | {"grade"})
    return table.assuming(f"{note} An item is relevant if it was ever clicked."), True


def _refuse_other_readings(table: Table, schema: Schema) -> None:
    """Refuse a table in which the items or the grades might be a system's."""
    if not is_among(table.name_of("item"), (*RELEVANT_LISTS, "relevant")):
        refuse_rivals(table, "item", other_lists(table, "item"), schema.key_of("item"))
    refuse_row_numbers(table, "item", schema.key_of("item"))
    if not is_guessed(table, "grade") or not table.holds_numbers("grade"):
        return
    is_vague = is_among(table.name_of("grade"), _VAGUE_GRADES)
    is_doubtful = is_vague and not _look_like_grades(table.numbers("grade"))
    rivals = [
        name
        for name in columns_of_numbers(table)
        if (
            is_doubtful
            or (is_vague and _look_like_grades(table.numbers(name)))
            or (schema.is_usual("grade", name) and not is_among(name, _NO_RIVALS))
        )
        and contradicts(table.numbers("grade"), table.numbers(name))
    ]
    if is_doubtful:
        rivals = [*(name for name in table.others if _are_other_labels(table, name)), *rivals]
    refuse_rivals(table, "grade", rivals, schema.key_of("grade"), is_vague=is_vague)


def _look_like_grades(values: Floats) -> bool:
    return bool((np.isin(values, _USUAL_GRADES) | np.isnan(values)).all())


def _are_other_labels(table: Table, name: str) -> bool:
    """Whether a column holds a few words, of which the grades are no mere translation."""
    if sample_of(table, name).is_empty() or is_id_name(name) or table.holds_numbers(name):
        return False
    pairs = pl.DataFrame({"word": table.strings(name), "grade": table.numbers("grade")}).unique()
    words = pairs["word"].n_unique()
    return bool(_LABEL_WORD.search(name)) and 1 < words < min(len(pairs), _MOST_WORDS)


def _pairs(table: Table, name: str) -> list[tuple[str, str]]:
    pairs = pl.DataFrame({"other": table.strings(name), "own": table.ids("item")})
    return pairs.drop_nulls().unique(maintain_order=True).rows()


def _with_roles_settled(table: Table) -> Table:
    """Tell a headerless log, such as MovieLens' `user item rating time`, from TREC's qrels."""
    if table.named or not len(table) or table.grouped is not None:
        return table

    def holds_times(name: str) -> bool:
        numbers = sample_of(table, name).cast(pl.Float64, strict=False)
        are_large = (
            len(numbers) > 0 and (numbers.fill_nan(None) > LEAST_EPOCH).fill_null(False).all()
        )
        return are_large or holds_dates(table, name)

    width, roles = len(table.columns), table.roles
    if width == 4 and holds_times("4"):
        roles = {"query": "1", "item": "2", "grade": "3", "time": "4"}
    elif width == 3 and holds_times("3"):
        roles = {"query": "1", "item": "2", "time": "3"}
    # TREC's second column is a round or a subtopic, and has few values.
    if (
        width == 4
        and (holds_dates(table, "3") or holds_epochs(table, "3"))
        and (holds_dates(table, "3") or not sample_of(table, "2").str.contains(r"^Q?\d$").all())
    ):
        roles = {"query": "1", "item": "2", "time": "3", "grade": "4"}
    table = replace(table, roles=roles)
    for role in ("query", "item"):
        refuse_dates_as_ids(table, role)
    if not table.has("time"):
        return table
    return table.assuming(f"The judgments have no header, and are read as: {layout_of(table)}.")


def _grades(table: Table, schema: Schema, words: Mapping[str, float | None] | None) -> Floats:
    """Return each row's grade, or NaN where it has none."""
    if table.has("grade"):
        known = {} if table.known is None else table.known.grades
        own = {word.casefold() for word in words or ()}
        words = {w: g for w, g in known.items() if w.casefold() not in own} | dict(words or {})
        table = _with_graded_words(table, words, has_key=schema.setting == "case.columns")
        grades = table.numbers("grade")
        # Beside graded lists, a bare list of items is relevant by its form, and so not unjudged.
        must_have = np.isinf(grades) | (np.isnan(grades) & _in_bare_list(table))
        table.take(np.flatnonzero(must_have)).numbers("grade", required=True)
        return grades
    if words:
        cause = "case.grades is set, and the judgments have no grade column"
        raise InputError(cause, table.origin, f"set {schema.key_of('grade')}=NAME")
    for name in table.others if "grade" not in table.chosen else ():
        if (
            not (table.named or table.chosen)
            or is_id_name(name)
            or JUDGMENTS.is_usual("item", name)
        ):
            continue
        if table.holds_numbers(name) or _LABEL_WORD.search(name):
            raise InputError(
                f"no grade column in the judgments, but column {name!r} may be one",
                table.origin,
                f"set {override(schema.key_of('grade'), name)}; "
                f"or {schema.key_of('grade')}=none, if every row is a relevant item"
                if schema.setting
                else "rename it to relevance; or remove it, if every row is a relevant item",
            )
    return np.where(table.strings("item").is_null().to_numpy(), np.nan, 1.0)


def _in_bare_list(table: Table) -> Mask:
    """Mark the rows whose query lists plain ids, where the grades stand inside the lists."""
    whole = table.unspread
    if table.grouped is None or whole.has("grade") or "grade" in table.chosen:
        return np.zeros(len(table), bool)
    cells = as_lists(whole.raw("item"))
    if cells.dtype != pl.Object:
        return np.zeros(len(table), bool)
    bare = [isinstance(c, list) and not any(isinstance(e, dict | list) for e in c) for c in cells]
    return table.ids("query").is_in(whole.ids("query").filter(bare).implode()).to_numpy()


def _with_graded_words(table: Table, words: Mapping[str, float | None], *, has_key: bool) -> Table:
    """Replace the words of `case.grades` by their numbers, in any letter case."""
    column = table.raw("grade")
    if is_nested(column) or (
        not words and column.cast(pl.Float64, strict=False).count() == len(table)
    ):
        return table
    cells = table.strings("grade")
    exact = {word: "" if grade is None else repr(grade) for word, grade in words.items()}
    folded = {word.casefold(): grade for word, grade in exact.items()}
    distinct = cells.drop_nulls().unique(maintain_order=True).to_list()
    found = {cell: exact.get(cell, folded.get(cell.casefold(), cell)) for cell in distinct}
    graded = replace(table, columns={**table.columns, table.name_of("grade"): cells.replace(found)})
    unknown = [cell for cell in distinct if found[cell] == cell and _is_word(cell)]
    if unknown and has_key:
        given = {word: "null" if grade is None else f"{grade:g}" for word, grade in words.items()}
        entries = (given | dict.fromkeys(unknown[:_MOST_WORDS], "N")).items()
        pairs = ",".join(f"{w if _PLAIN_WORD.fullmatch(w) else repr(w)}:{n}" for w, n in entries)
        raise InputError(
            f"grade: {unknown[0][:60]!r} is not a number",
            f"{table.place(cells.to_list().index(unknown[0]))}, column {table.name_of('grade')}",
            f"give each word a number N, as in {shlex.quote(f'case.grades={{{pairs}}}')}; "
            "or name another column with case.columns.grade",
        )
    return graded


def _is_word(cell: str) -> bool:
    try:
        as_numbers(pl.Series([cell]), decimal_comma=True)
    except CellError:
        return True
    return False


def measure_key(name: str) -> str:
    """Normalise a name, so that the column `Answer relevance (0-1)` finds `answer_relevancy`."""
    return name_key(re.sub(r"\s*\(.*\)\s*$", "", name)).replace("relevance", "relevancy")


def read_labels(
    path: Path,
    measures: Collection[str],
    queries: Sequence[str] = (),
    named: Mapping[str, str] | None = None,
    setting: str | None = None,
) -> LabelTable:
    """Read a table of labels.

    A column that is named after one of `measures` takes its name. Where there is none, every other
    column of numbers is read. Of several columns that could be the query, the one that holds
    `queries` is taken. `named` has the user's column for a role or a measure, from `setting`.
    """
    named = named or {}
    known = {measure_key(name): name for name in measures}
    given = {key: name for key, name in named.items() if key not in (*_LABELS.roles, "grade")}
    if unknown := [key for key in given if measure_key(key) not in known]:
        fix = suggest(unknown[0], [*_LABELS.roles, "grade", *measures])
        raise InputError(f"{unknown[0]!r} is no role and no measure of the run", str(path), fix)
    if "grade" in named:
        return _judgments_as_labels(path, named, setting)
    schema = replace(_LABELS.naming(named, setting), extras=tuple(given.values()))
    try:
        table = read_table(path, schema)
    except InputError as error:
        if given or is_label_sheet(path):
            raise
        try:
            return _judgments_as_labels(path, named, setting)
        except MissingColumnError:
            raise error from None
    free = [name for name in table.others if name not in map(table.name_of, given.values())]
    names = {known[measure_key(n)]: n for n in free if measure_key(n) in known}
    names |= {known[measure_key(key)]: table.name_of(name) for key, name in given.items()}
    if any("passage" not in name and "context" not in name for name in names):
        # Beside a label of the answer, a column such as `passage` is only there to be read.
        table = replace(table, roles={r: name for r, name in table.roles.items() if r != "item"})
    if table.has("item"):
        grades = [name for name in table.others if JUDGMENTS.is_usual("grade", name)]
        grades.sort(key=lambda name: name_key(name) != RELEVANCE)
        names = dict(zip([RELEVANCE], [*names.values(), *grades], strict=False))
    # In JSON's `{query: {item: grade}}`, each item would pass for a measure.
    elif not names and ".json" not in path.suffixes:
        free = [name for name in table.others if name_key(name) not in _SHOWN]
        names = {
            name: name for name in free if _with_words_as_numbers(table, name).holds_numbers(name)
        }
    if not names and table.has("stamp"):
        raise InputError("the sheet holds no label", table.origin, "fill it in, and save it")
    if not names or not (table.named or given):
        return _judgments_as_labels(path, named, setting)
    if queries and not table.has("stamp"):
        table = matched_to(table, "query", schema, Ids(dict.fromkeys(queries)), "run")
    announce(table)
    columns = {measure: _label_values(table, name) for measure, name in names.items()}
    return LabelTable(
        table.origin,
        table.ids("query").to_list(),
        table.ids("item").to_list() if table.has("item") else None,
        columns,
        table.texts("stamp") if table.has("stamp") else None,
        table.texts("answer") if table.has("answer") else None,
    )


def _judgments_as_labels(path: Path, named: Mapping[str, str], setting: str | None) -> LabelTable:
    judged = read_judgments(path, named, setting=setting)
    grades = judged.grades
    assert grades.values is not None
    # As in trec_eval, a negative grade is no judgment.
    values = np.where(grades.values < 0, np.nan, grades.values)
    queries, items = judged.queries.take(grades.owners()), judged.items.take(grades.codes)
    return LabelTable(str(path), queries, items, {RELEVANCE: values})


def _with_words_as_numbers(table: Table, name: str) -> Table:
    if (column := table.raw(name)).dtype != pl.String:
        return table
    words = column.str.strip_chars().str.to_lowercase()
    read = words.replace_strict(_WORDS, default=column, return_dtype=pl.String)
    return replace(table, columns={**table.columns, name: read})


def _label_values(table: Table, name: str) -> Floats:
    values = _with_words_as_numbers(table, name).numbers(name)
    if len(endless := np.flatnonzero(np.isinf(values))):
        raise InputError(f"{name}: a label is not finite", table.place(endless[0]), "correct it")
    return np.where(values < 0, np.nan, values) if table.has("item") else values
