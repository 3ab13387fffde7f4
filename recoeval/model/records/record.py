"""The base of the typed records, their conversion to and from JSON, and kinds of stored file."""

from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

import orjson
from pydantic import GetCoreSchemaHandler, TypeAdapter, ValidationError
from pydantic_core import CoreSchema, core_schema

from recoeval.model.errors import InputError

_PLAIN = frozenset({str, int, float, bool, type(None)})
_SEQUENCES = (list, tuple)

Json = dict[str, Any]


@dataclass(frozen=True)
class StoredKind:
    """A kind of stored file, with its own format version and chain of migrations.

    `name` names the file in messages, and `repair` says how to get a good one. The first migration
    turns format 1 into format 2, and so on. Adding a key needs none, but `completed` may supply it
    for the files that lack it. Both are in store/migrations.py.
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
        """Migrate a document to the newest format."""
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


class Record:
    """A dataclass whose JSON leaves out each field that has its default.

    A field that is added later gets a default, so files from before it still open. A record whose
    JSON has another shape than its fields overrides both `to_json` and `fields_from`.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def to_json(self) -> Json:
        kind: type = type(self)
        return {
            name: value if type(value) in _PLAIN else as_json(value)
            for name, default in _defaults(kind)
            if (value := getattr(self, name)) is not default and value != default
        }

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        return stored

    @classmethod
    def from_json(cls, stored: Json, kind: StoredKind, place: str) -> Self:
        own: type = cls
        try:
            record: Self = _adapter(own).validate_python(stored)
        except ValidationError as error:
            finding = error.errors()[0]
            where = ".".join(map(str, finding["loc"]))
            fault = "not a number" if finding["type"].startswith("float_") else finding["msg"]
            raise kind.damaged(f"{where}: {fault.lower()}".lstrip(": "), place) from None
        return record

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        inner: Any = dict(handler.resolve_ref_schema(handler(source)))
        # A second use of the record goes by this reference, and must not skip `fields_from`.
        reference = inner.pop("ref", None)
        return core_schema.no_info_before_validator_function(
            lambda value: cls.fields_from(value) if isinstance(value, dict) else value,
            inner,
            ref=reference,
        )


class OpenRecord(Record):
    """A record to whose JSON components may add keys. Its field `details` holds them."""

    def to_json(self) -> Json:
        known = super().to_json()
        details: Json = known.pop("details", {})
        return details | known

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        known = cls.__dataclass_fields__
        return stored | {"details": {key: stored[key] for key in stored if key not in known}}


def as_json(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Record):
        return value.to_json()
    if isinstance(value, dict):
        return {key: own if type(own) in _PLAIN else as_json(own) for key, own in value.items()}
    if isinstance(value, _SEQUENCES):
        return [own if type(own) in _PLAIN else as_json(own) for own in value]
    return value


@cache
def _defaults(kind: type) -> list[tuple[str, Any]]:
    return [
        (field.name, field.default if field.default_factory is MISSING else field.default_factory())
        for field in fields(kind)
    ]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
