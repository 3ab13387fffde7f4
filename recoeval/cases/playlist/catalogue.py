"""Reads a catalogue: a row for each track, or for each place of a track in a playlist."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recoeval.cases.playlist.columns import (
    TRUTH_VALUES,
    UNUSED,
    USUAL_NAMES,
    ColumnSettings,
    field_name,
)
from recoeval.cases.playlist.merging import Merger
from recoeval.cases.playlist.vectors import read_vectors
from recoeval.core.arrays import Ragged
from recoeval.core.corpus import Corpus, Field, Labels, Numbers, Tags
from recoeval.core.errors import InputError
from recoeval.formats.cells import is_nested
from recoeval.formats.coding import encoded
from recoeval.formats.reader import read_table
from recoeval.formats.schema import Schema, name_key
from recoeval.formats.table import Table

_YEAR_IN_TITLE = re.compile(r"\(((?:18|19|20)\d\d)(?:[-–]\d*)?\)+$")
_PLURALS = {"artists", "artistnames", "artistname(s)", "playlists", "playlistids"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """`playlists` has each track's playlists, and `columns` the source of each role."""

    corpus: Corpus
    playlists: Tags | None
    columns: Mapping[str, str | list[str]]
    observations: Sequence[str]


def read_catalogue(path: Path, columns: ColumnSettings) -> Catalogue:
    table = _read(path, columns)
    tracks, ids = table.codes("id")
    merger = Merger(tracks, len(ids))
    sources: dict[str, str | list[str]] = dict(table.roles)
    vectors, spent = None, list[str]()
    chosen = [table.name_of("vector")] if table.has("vector") else list(columns.vector or ())
    if chosen not in ([], [UNUSED]):
        vectors, spent = read_vectors(table, chosen)
        vectors = merger.vectors(vectors) if vectors.any() else None
        sources["vector"] = [Path(name).name if name.endswith(".npy") else name for name in chosen]
    by_row = {**_other_fields(table, spent), **_signal_fields(table)}
    fields = {name: merger.field(name, by_row[name]) for name in sorted(by_row)}
    titles = None
    if table.has("title"):
        labels = merger.labels("title", Labels(*encoded(table.strings("title"))))
        names = [*labels.names, ""]
        titles = [names[code] for code in labels.codes.tolist()]
        if "year" not in fields and columns.year is None and (years := _years_in(titles)):
            fields["year"], sources["year"] = years, sources["title"]
    corpus = Corpus(ids, titles, fields=fields, vectors=vectors)
    playlists = None
    if table.has("playlist"):
        playlists = merger.tags(_as_tags(_credits(table, "playlist")))
    observations = [*_merge_notes(table, merger, len(ids)), *_gap_notes(corpus)]
    return Catalogue(corpus, playlists, sources, observations)


def _read(path: Path, columns: ColumnSettings) -> Table:
    chosen = columns.model_dump(exclude={"vector"}, exclude_none=True)
    unused = {role for role, name in chosen.items() if name == UNUSED and role != "id"}
    if columns.vector is not None:
        unused.add("vector")
    roles = {role: names for role, names in USUAL_NAMES.items() if role not in unused}
    schema = Schema("catalogue", roles, ("id",), ("popularity", "plays"), setting="case.columns")
    return read_table(path, schema, {role: chosen[role] for role in chosen if role in roles})


def _signal_fields(table: Table) -> dict[str, Field]:
    readers: dict[str, Callable[[], Field]] = {
        "artist": lambda: _credits(table, "artist"),
        "year": lambda: Numbers(table.years("year")),
        "popularity": lambda: _bounded(table, "popularity", 100, "between 0 and 100"),
        "plays": lambda: _bounded(table, "plays", np.finfo(float).max, "a count"),
        "styles": lambda: table.tags("styles"),
        "genres": lambda: table.tags("genres"),
    }
    return {role: read() for role, read in readers.items() if table.has(role)}


def _bounded(table: Table, role: str, highest: float, expected: str) -> Numbers:
    values = table.numbers(role)
    if len(odd := np.flatnonzero((values < 0) | (values > highest))):
        raise InputError(
            f"{role}: {values[odd[0]]:g} is not {expected}",
            f"{table.place(int(odd[0]))}, column {table.name_of(role)}",
            f"correct or empty the cell, or do without the signal: case.columns.{role}={UNUSED}",
        )
    return Numbers(values)


def _holds_lists(table: Table, role: str) -> bool:
    """Names may hold commas and the like, so cells are split only where they are plainly lists."""
    if is_nested(table.raw(role)):
        return True
    text = table.strings(role).drop_nulls()
    if len(text) and text.str.contains(r"""^\[(\s*['"\d].*)?\]$""").all():
        return True
    if name_key(table.name_of(role)) in _PLURALS:
        return text.str.contains("[|;]").any()
    return text.str.contains(r"\S\|\S").any() and not table.ids("id").is_duplicated().any()


def _credits(table: Table, role: str) -> Labels | Tags:
    """A row's artist or playlist, or several of them."""
    if not _holds_lists(table, role):
        return table.labels(role)
    tags = table.tags(role)
    if tags.rows.lengths.max() > 1:
        return tags
    codes = np.full(len(table), -1, np.int32)
    codes[tags.rows.owners()] = tags.rows.codes
    return Labels(codes, tags.names)


def _as_tags(column: Labels | Tags) -> Tags:
    if isinstance(column, Tags):
        return column
    each = Ragged(np.arange(len(column.codes) + 1), column.codes)
    return Tags(each.where(column.codes >= 0), column.names)


def _other_fields(table: Table, spent: Sequence[str]) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    columns: dict[str, str] = {}
    for name in table.others:
        if name in spent or (column := table.inferred(name)) is None:
            continue
        if isinstance(column, Labels) and set(column.names) <= TRUTH_VALUES.keys():
            # As numbers, because that is all that SQLite keeps of them.
            column = Numbers(table.numbers(name))
        if (earlier := columns.setdefault(field_name(name), name)) != name:
            cause = f"the columns {earlier!r} and {name!r} have nearly the same name"
            raise InputError(cause, table.origin, "rename one")
        fields[field_name(name)] = column
    return fields


def _years_in(titles: Sequence[str]) -> Numbers | None:
    """From titles such as "Heat (1995)", where at least half are written so."""
    found = map(_YEAR_IN_TITLE.search, titles)
    years = np.array([float(match[1]) if match else np.nan for match in found])
    return Numbers(years) if np.isnan(years).mean() <= 0.5 else None


def _merge_notes(table: Table, merger: Merger, tracks: int) -> list[str]:
    notes = []
    if tracks < len(table) and not table.has("playlist"):
        notes.append(f"{len(table)} rows repeat some ids, and were merged into {tracks} tracks.")
    for name, (count, rows) in sorted(merger.conflicts.items()):
        notes.append(
            f"Rows with one id conflict on {name} for {count} of {tracks} tracks; "
            "the lowest value was kept."
        )
        _log.warning("%s See id %r in %s.", notes[-1], table.ids("id")[rows[0]], table.place(*rows))
    return notes


def _gap_notes(corpus: Corpus) -> list[str]:
    """Said aloud, because a column under an unusual name would otherwise be ignored in silence."""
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
