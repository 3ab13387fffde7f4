"""The names of an item table's columns, and of the fields that they become."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from recoeval.io.tables.schema import UNUSED as UNUSED
from recoeval.io.tables.schema import name_key
from recoeval.model.case import Constraint, Exclusion, Inclusion
from recoeval.model.corpus import Corpus, Numbers
from recoeval.model.settings import Settings, Text, Texts

TRUTH_VALUES = {"false": "0", "true": "1"}
USUAL_NAMES: Mapping[str, tuple[str, ...]] = {
    "id": (
        *("track_id", "song_id", "item_id", "movie_id", "recording_id", "product_id", "id"),
        *("track_uri", "spotify_track_uri", "spotify_id", "uri", "tid", "isrc", "sku"),
        *("item", "track", "song"),
    ),
    "title": ("title", "track_name", "track_title", "song_name", "song_title", "name", "track"),
    "artist": (
        *("artist", "artist_name", "artists", "track_artist", "artist_names", "artist_name(s)"),
        *("artist(s)_name", "artist_id", "artist_uri", "performer", "album_artist"),
    ),
    "year": (
        *("year", "release_year", "released_year", "release_date", "released"),
        *("album_release_date", "track_album_release_date", "date"),
    ),
    "popularity": ("popularity", "track_popularity", "song_popularity"),
    "plays": ("plays", "play_count", "listen_count", "listens", "view_count"),
    "styles": ("styles", "style", "subgenres", "subgenre", "tags"),
    "genres": ("genres", "genre", "track_genre", "track_genres", "artist_genres"),
    "vector": ("vector", "embedding", "embeddings"),
    "playlist": (
        *("playlist", "playlist_id", "pid", "playlist_uri", "playlist_name"),
        *("playlists", "playlist_ids"),
    ),
}


class CatalogColumns(Settings):
    id: Text | None = None
    title: Text | None = None
    artist: Text | None = None
    year: Text | None = None
    popularity: Text | None = None
    plays: Text | None = None
    styles: Text | None = None
    genres: Text | None = None
    vector: Texts | None = None
    playlist: Text | None = None


def field_name(column: str) -> str:
    """Name the field of a column that has no role. It avoids roles' names, which signals read."""
    name = re.sub(r"[\s-]+", "_", column.casefold())
    return f"{name}_column" if name in USUAL_NAMES else name


def with_field_names(
    rules: Iterable[Constraint], corpus: Corpus, columns: Mapping[str, object]
) -> tuple[Constraint, ...]:
    """Rewrite constraints that name a file's column, so that they name its field.

    `columns` maps each role to the file's name for it.
    """
    fields = {
        **{name_key(name.removesuffix("_column")): name for name in corpus.field_names},
        **{name_key(str(name)): role for role, name in columns.items() if role != "vector"},
        **{name_key(name): name for name in corpus.field_names},
    }
    named = []
    for rule in rules:
        field = rule.field
        if field not in corpus.field_names and fields.get(name_key(field)) in corpus.field_names:
            field = fields[name_key(field)]
        if isinstance(corpus.fields.get(field), Numbers):
            if isinstance(rule, Exclusion):
                rule = replace(rule, exclude=_as_numerals(rule.exclude))
            elif isinstance(rule, Inclusion):
                rule = replace(rule, include=_as_numerals(rule.include))
        named.append(replace(rule, field=field))
    return tuple(named)


def _as_numerals(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({TRUTH_VALUES.get(value.lower(), value) for value in values}))
