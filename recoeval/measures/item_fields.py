"""The fields of the items that a setting names, for groups and for diversity."""

from collections.abc import Sequence
from dataclasses import replace

from recoeval.core.corpus import Corpus, Tags, as_tags
from recoeval.core.errors import InputError, MisfitError, suggest
from recoeval.formats.tables.schema import name_key

VECTOR = "vector"
_DIVERSITY = "case.diversity_over"


def field_named(corpus: Corpus | None, given: str, place: str) -> str:
    """A setting may spell a column as the file does."""
    if corpus is None or not corpus.fields:
        cause = f"{given!r} must be a field of the items, and this case's items have none"
        raise MisfitError(cause, place, "give an item table, as with case.items")
    fields = {name_key(name.removesuffix("_column")): name for name in corpus.fields}
    found = given if given in corpus.fields else fields.get(name_key(given))
    if found is None:
        raise InputError(f"the items have no field {given!r}", place, suggest(given, corpus.fields))
    if not len(as_tags(corpus.fields[found]).rows.codes):
        raise InputError(f"no item has a value for {given!r}", place, "fill in the column")
    return found


def described_by(corpus: Corpus | None, chosen: Sequence[str]) -> Corpus:
    """The items with only the chosen features. Each number counts as a label."""
    if VECTOR in map(name_key, chosen) and corpus is not None and corpus.vectors is not None:
        if len(set(map(name_key, chosen))) > 1:
            cause = "vectors and labels cannot be mixed in one cosine"
            raise InputError(cause, _DIVERSITY, f"name {VECTOR} alone, or leave it out")
        return corpus
    names = [field_named(corpus, name, _DIVERSITY) for name in chosen]
    assert corpus is not None
    fields: dict[str, Tags] = {name: as_tags(corpus.fields[name]) for name in names}
    return replace(corpus, fields=fields, vectors=None)
