"""Reading the JSON files that recoeval stored, with their format version checked."""

from pathlib import Path
from typing import Any

import orjson

from recoeval.core.errors import InputError


def read_stored(path: Path, kind: str, newest: int, repair: str) -> dict[str, Any]:
    """`kind` names the file in messages, and `repair` says how to get a good one."""
    try:
        document = orjson.loads(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise InputError(f"cannot read the {kind}: {error.strerror}", str(path), repair) from None
    except orjson.JSONDecodeError as error:
        cause = "it holds a merge conflict" if "\n<<<<<<< " in error.doc else error.msg
        place = f"{path}, line {error.lineno}"
        raise InputError(f"the {kind} is damaged: {cause}", place, repair) from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"the {kind} is damaged: it has no format version", str(path), repair)
    if version > newest:
        raise InputError(
            f"the {kind} has format {version}, and this recoeval reads up to format {newest}",
            str(path),
            "upgrade recoeval; a newer version wrote this file",
        )
    stored: dict[str, Any] = document
    return stored
