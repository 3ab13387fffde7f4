"""Where data is: a local file, folder or glob as a `Path`, or a store's or database's address."""

import os
import re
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
