"""Reads a catalogue: a row for each track, or for each place of a track in a playlist."""

import logging
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from recoeval.cases.item_columns import UNUSED, USUAL_NAMES, CatalogColumns
from recoeval.cases.items import Merger, other_fields, read_vectors, with_columns_named, years_in
from recoeval.io.tables.cells import encoded, is_nested
from recoeval.io.tables.ids import matched_to
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import Schema, name_key
from recoeval.io.tables.table import Table, announce, note_day_numbers
from recoeval.model.corpus import Corpus, Field, Labels, Numbers, Tags, as_tags
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids

logger = logging.getLogger(__name__)
_PLURALS = {"artists", "artistnames", "artistname(s)", "playlists", "playlistids"}
_LARGEST_COUNT = 2**63


@dataclass(frozen=True, eq=False)
class Catalog:
    """A catalogue as read.

    `playlists` has each track's playlists, and `columns` the source of each role.
    """

    corpus: Corpus
    playlists: Tags | None
    columns: Mapping[str, str | list[str]]
    observations: Sequence[str]


def read_catalog(path: Path, columns: CatalogColumns, seed_items: Sequence[str] = ()) -> Catalog:
    table = _read(path, columns, seed_items)
    tracks, ids = table.codes("id")
    merger = Merger(tracks, len(ids))
    sources: dict[str, str | list[str]] = dict(table.roles)
    vectors, spent = None, list[str]()
    chosen = [table.name_of("vector")] if table.has("vector") else list(columns.vector or ())
    if chosen not in ([], [UNUSED]):
        vectors, spent = read_vectors(table, chosen)
        vectors = merger.vectors(vectors) if vectors.any() else None
        sources["vector"] = [Path(name).name if name.endswith(".npy") else name for name in chosen]
    by_row = {**other_fields(table, spent), **_signal_fields(table)}
    fields = {name: merger.field(name, by_row[name]) for name in sorted(by_row)}
    titles = None
    if table.has("title"):
        labels = merger.labels("title", Labels(*encoded(table.strings("title"))))
        names = [*labels.names, ""]
        titles = [names[code] for code in labels.codes.tolist()]
        if "year" not in fields and columns.year is None and (years := years_in(titles)):
            fields["year"], sources["year"] = years, sources["title"]
    corpus = Corpus(ids, titles, fields=fields, vectors=vectors)
    playlists = None
    if table.has("playlist"):
        playlists = merger.tags(as_tags(_credited(table, "playlist")))
    if table.has("year") and isinstance(dated := by_row["year"], Numbers):
        table = note_day_numbers(table, "year", dated.values)
    observations = announce(table)
    observations += [*_merge_notes(table, merger, len(ids)), *_gap_notes(corpus)]
    named = {role: fields.get(role) for role in ("artist", "styles", "genres")}
    observations += _lookalike_notes({**named, "playlist": playlists})
    return Catalog(corpus, playlists, sources, observations)


def _read(path: Path, columns: CatalogColumns, seed_items: Sequence[str]) -> Table:
    chosen = columns.model_dump(exclude={"vector"}, exclude_none=True)
    unused = {role for role, name in chosen.items() if name == UNUSED and role != "id"}
    if columns.vector is not None:
        unused.add("vector")
    roles = {role: names for role, names in USUAL_NAMES.items() if role not in unused}
    schema = Schema(
        "catalogue",
        roles,
        ("id",),
        ("popularity", "plays"),
        setting="case.columns",
        ids=("id",),
        lists=("artist", "styles", "genres", "playlist"),
        extras=columns.vector or (),
    )
    table = read_table(path, schema, {role: chosen[role] for role in chosen if role in roles})
    name = table.name_of("id")
    # An album's id would merge its tracks.
    if (
        columns.id is None
        and not schema.is_usual("id", name)
        and not table.has("playlist")
        and table.ids("id").is_duplicated().any()
    ):
        raise schema.lacks("id", list(table.columns), table.origin)
    if columns.id is None and seed_items and (table.codes("id")[1].find(seed_items) < 0).any():
        table = matched_to(table, "id", schema, Ids(seed_items), "seed items")
    return with_columns_named(table, finds_title=columns.title is None)


def _signal_fields(table: Table) -> dict[str, Field]:
    """Read the columns that playlist signals and rules use, with a value for each row."""
    readers: dict[str, Callable[[], Field]] = {
        "artist": lambda: _credited(table, "artist"),
        "year": lambda: Numbers(table.years("year")),
        "popularity": lambda: _bounded(table, "popularity", 100, "between 0 and 100"),
        "plays": lambda: _bounded(_ungrouped(table, "plays"), "plays", _LARGEST_COUNT, "a count"),
        "styles": lambda: table.tags("styles"),
        "genres": lambda: table.tags("genres"),
    }
    return {role: read() for role, read in readers.items() if table.has(role)}


def _ungrouped(table: Table, role: str) -> Table:
    """Remove thousands separators. Counts are whole, so 1.200 and 1,200 both mean 1200."""
    if table.raw(role).dtype != pl.String:
        return table
    text = table.strings(role)
    numerals = text.filter(text.str.contains(r"\d"))
    grouped = numerals.str.contains(r"^(0|[1-9]\d{0,2}([.,]\d{3})*)$").all()
    if not grouped or numerals.str.contains(r"^\d+[.,]000$").all():
        return table
    plain = text.str.replace_all(r"[.,](\d{3})", "$1")
    return replace(table, columns={**table.columns, table.name_of(role): plain})


def _bounded(table: Table, role: str, highest: float, expected: str) -> Numbers:
    values = table.numbers(role)
    if len(odd := np.flatnonzero((values < 0) | (values > highest))):
        raise InputError(
            f"{role}: {values[odd[0]]:g} is not {expected}",
            f"{table.place(int(odd[0]))}, column {table.name_of(role)}",
            f"correct or empty the cell, or ignore the column with case.columns.{role}={UNUSED}",
        )
    return Numbers(values)


def _holds_lists(table: Table, role: str) -> bool:
    """Return whether the cells are plainly lists, since a single name may hold a comma too."""
    if is_nested(table.raw(role)):
        return True
    text = table.strings(role).drop_nulls()
    if (
        len(text)
        and text.str.contains(
            r"""(?s)^(\[(\s*(['"\d]|np\.).*)?\]|array\(\[.*\)|\(['"].*['"],?\))$"""
        ).all()
    ):
        return True
    if name_key(table.name_of(role)) in _PLURALS:
        return text.str.contains("[|;]").any()
    return text.str.contains(r"\S\|\S").any() and not table.ids("id").is_duplicated().any()


def _credited(table: Table, role: str) -> Labels | Tags:
    """Read each row's artist or playlist, or several of them."""
    if not _holds_lists(table, role):
        return table.labels(role)
    tags = table.tags(role)
    if tags.rows.lengths.max() > 1:
        return tags
    codes = np.full(len(table), -1, np.int32)
    codes[tags.rows.owners()] = tags.rows.codes
    return Labels(codes, tags.names)


def _merge_notes(table: Table, merger: Merger, tracks: int) -> list[str]:
    notes = []
    if tracks < len(table) and not table.has("playlist"):
        notes.append(f"{len(table)} rows repeat some ids, and were merged into {tracks} tracks.")
    for name, (count, rows) in sorted(merger.conflicts.items()):
        notes.append(
            f"Rows with one id conflict on {name} for {count} of {tracks} tracks; "
            "the lowest value was kept."
        )
        logger.warning(
            "%s See id %r in %s.", notes[-1], table.ids("id")[rows[0]], table.place(*rows)
        )
    return notes


def _gap_notes(corpus: Corpus) -> list[str]:
    """Name the missing signals, or a column under an unusual name would be ignored silently."""
    notes = []
    signals = ("year", "popularity", "plays", "styles", "genres")
    absent = [name for name in signals if name not in corpus.fields]
    if corpus.vectors is None:
        absent.append("vector")
    elif lacking := int((~corpus.vectors.any(axis=1)).sum()):
        notes.append(f"{lacking} of {len(corpus)} tracks have no complete vector.")
    if absent:
        notes.append(f"The catalogue has no {', '.join(absent)}; case.columns can name columns.")
    if "artist" not in corpus.fields:
        notes.append("The catalogue has no artist column, so there is no artist cap.")
    return notes


def _lookalike_notes(columns: Mapping[str, Field | None]) -> list[str]:
    notes = []
    for role, column in columns.items():
        if not isinstance(column, Labels | Tags):
            continue
        first: dict[str, str] = {}
        twins = []
        for name in column.names:
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if first.setdefault(plain, name) != name:
                twins.append((first[plain], name))
        if twins:
            notes.append(
                f"{len(twins)} of {len(column.names)} {role} names differ from another only in "
                "letter case or the like, and count as different."
            )
            logger.warning("%s See %r and %r.", notes[-1], *twins[0])
    return notes
