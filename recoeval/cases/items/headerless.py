"""Names the columns of an item table without a header, where their content shows what they are."""

from dataclasses import replace

import polars as pl

from recoeval.formats.tables.id_columns import sample_of
from recoeval.formats.tables.table import Table

# The flags of MovieLens 100K's u.item, in the order of its u.genre.
_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
)
_BEFORE_THE_FLAGS = 5


def with_columns_named(table: Table, *, finds_title: bool) -> Table:
    """The text after the id is the title, and MovieLens's genres are known by their form."""
    if table.named or table.name_of("id") != "1":
        return table
    if finds_title and not table.has("title") and "2" in table.others:
        cells = sample_of(table, "2")
        if not table.holds_numbers("2") and cells.n_unique() > 0.9 * len(cells):
            table = table.with_role("title", "2")
    flags = list(table.columns)[_BEFORE_THE_FLAGS:]
    if len(flags) == len(_GENRES) and all(table.strings(f).is_in(["0", "1"]).all() for f in flags):
        marks = pl.DataFrame({g: table.strings(f) for g, f in zip(_GENRES, flags, strict=True)})
        names = [pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _GENRES[1:]]
        genres = marks.select(pl.concat_str(names, separator="|", ignore_nulls=True)).to_series()
        kept = {name: table.columns[name] for name in table.roles.values()}
        name = f"{flags[0]}-{flags[-1]}"
        return replace(table, columns=kept | {name: genres}).with_role("genres", name)
    is_three = len(table.columns) == 3 and "3" in table.others and not table.has("genres")
    if is_three and sample_of(table, "3").str.contains(r"\S\|\S").any():
        return table.with_role("genres", "3")
    return table
