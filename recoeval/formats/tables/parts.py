"""Picks one table of a database, or one sheet of a workbook."""

from collections.abc import Callable, Sequence

from recoeval.core.errors import InputError, suggest
from recoeval.formats.tables.schema import MissingColumnError


def choose_part(
    names: Sequence[str], wanted: str | None, fits: Callable[[str], bool], kind: str, origin: str
) -> str:
    """The one that the path names after `#`, or else the only one with the right columns."""
    if wanted is not None:
        for name in sorted(names, key=lambda name: name != wanted):
            if name.casefold() == wanted.casefold():
                return name
        raise InputError(f"there is no {kind} {wanted!r}", origin, suggest(wanted, names))
    if not names:
        raise InputError(f"the file has no {kind}", origin, "check what wrote it")
    fitting = names if len(names) == 1 else [name for name in names if fits(name)]
    if len(fitting) == 1:
        return fitting[0]
    raise (InputError if fitting else MissingColumnError)(
        f"the file has several {kind}s: {', '.join(names[:20])}",
        origin,
        f"name one after the path, as in '{origin}#{(fitting or names)[0]}'",
    )
