"""Where data is: a local file, folder or glob as a `Path`, or a store's or database's address."""

import os
import re
from itertools import takewhile
from pathlib import Path

from recoeval.model.hashing import split_part

# An address stays text, because `Path` would drop one of its two slashes.
Place = Path | str

WILDCARD = re.compile(r"[*?]|\[.+\]|\{.*,.*\}")
_ADDRESS = re.compile(r"(?:jdbc:)?[A-Za-z][\w+.-]+://")
# SQLAlchemy names its own driver after a plus.
_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)


def is_address(place: object) -> bool:
    return isinstance(place, str) and bool(_ADDRESS.match(place))


def is_postgres(place: object) -> bool:
    return isinstance(place, str) and bool(_POSTGRES.match(place))


def split_glob(path: Path) -> tuple[Path, tuple[str, ...]]:
    """Split a glob into its fixed folder and the patterns below it. A name that exists is fixed."""
    for at, name in enumerate(path.parts if split_part(path)[1] is None else ()):
        if WILDCARD.search(name) and not os.path.lexists(Path(*path.parts[: at + 1])):
            return Path(*path.parts[:at]), path.parts[at:]
    return path, ()


def name_of(place: object) -> str | None:
    """A name for the data, which stays when a glob takes in other days."""
    if isinstance(place, Path):
        names = place.parts if split_glob(place)[1] else None
    else:
        # A password stands before the host, or after the question mark.
        address, _, table = str(place).rpartition("@")[2].partition("#")
        names = (table.replace(".", "_"),) if table else (*address.partition("?")[0].split("/"),)
    if names is None:
        name = Path(str(place)).absolute().name
    else:
        name = Path(*takewhile(lambda own: not WILDCARD.search(own) and "=" not in own, names)).name
    return Path(name.removesuffix(".gz")).stem or None
