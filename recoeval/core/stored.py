"""Kinds of stored file. Each has its own format version and its own chain of migrations."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from recoeval.core.errors import InputError

Json = dict[str, Any]


@dataclass(frozen=True)
class StoredKind:
    """`name` names the file in messages, and `repair` says how to get a good one.

    The first migration turns format 1 into format 2, and so on. Adding a key needs none,
    but `completed` may supply it for the files that lack it. Both are in records/migrations.py.
    """

    name: str
    repair: str
    migrations: tuple[Callable[[Json], Json], ...] = ()
    completed: Callable[[Json], Json] | None = None

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def read(self, path: Path) -> Json:
        try:
            content = path.read_bytes()
        except OSError as error:
            cause = f"cannot read the {self.name}: {error.strerror}"
            raise InputError(cause, str(path), self.repair) from None
        return self.parse(content, str(path))

    def parse(self, content: bytes, place: str) -> Json:
        try:
            document = orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))
        except orjson.JSONDecodeError as error:
            cause = "it holds a merge conflict" if "\n<<<<<<< " in error.doc else error.msg
            raise self.damaged(cause, f"{place}, line {error.lineno}") from None
        return self.upgraded(document, place)

    def upgraded(self, document: Any, place: str) -> Json:
        """The document in the newest format."""
        version = document.get("format") if isinstance(document, dict) else None
        if type(version) is not int or version < 1:
            raise self.damaged("it has no format version", place)
        if version > self.version:
            raise InputError(
                f"the {self.name} has format {version}, and this recoeval reads up to format "
                f"{self.version}",
                place,
                "upgrade recoeval; a newer version wrote this file",
            )
        current: Json = document
        try:
            for migrate in self.migrations[version - 1 :]:
                current = migrate(current) | {"format": current["format"] + 1}
            current = current if self.completed is None else self.completed(current)
        except KeyError as error:
            raise self.damaged(f"it lacks {error}", place) from None
        except (IndexError, TypeError, ValueError, AttributeError) as error:
            raise self.damaged(str(error), place) from None
        return current

    def damaged(self, cause: str, place: str) -> InputError:
        return InputError(f"the {self.name} is damaged: {cause}", place, self.repair)
