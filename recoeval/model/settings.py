"""The base of all validated settings, and the value types that they share."""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from recoeval.model.first_keys import first_keys
from recoeval.model.hashing import hash_path
from recoeval.model.places import Place, is_address

# JSON readers hold whole numbers exactly up to here.
_LARGEST_WHOLE_NUMBER = 2**53


class Numeral(str):
    """A number that would not print back as it was written, such as 007 or 1.10.

    It stays text until a setting's type says whether an id or a number was meant.
    """

    __slots__ = ()


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Numeral) else value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple | dict) or value is None else [value]


def as_plain(value: Any) -> Any:
    """Read the numerals in free-form data as numbers. One with a leading zero stays an id."""
    if isinstance(value, dict):
        return {str(key): as_plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(entry) for entry in value]
    if not isinstance(value, Numeral):
        return value
    if value.isdigit():
        return str(value)
    return int(value) if value.lstrip("+-").replace("_", "").isdigit() else float(value)


def _home_expanded(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        return path


def _as_place(value: Any, _: ValidatorFunctionWrapHandler) -> Place:
    if not isinstance(value := _as_text(value), str | os.PathLike):
        raise ValueError("a path or an address is needed")
    if not str(value).partition("#")[0]:
        raise ValueError("the path or URL is empty, as a secret is in a fork's pull request")
    return str(value) if is_address(value) else _home_expanded(Path(value))


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
FreeForm = Annotated[dict[str, Any], BeforeValidator(as_plain)]
LocalPath = Annotated[Path, BeforeValidator(_as_text), AfterValidator(_home_expanded)]
# A file, a folder or a glob as a `Path`, or the address of a store or a database as text.
DataPlace = Annotated[Place, WrapValidator(_as_place)]


class Settings(BaseModel):
    """The base of validated settings, which are frozen and refuse unknown keys.

    `operational` names the keys that cannot change a result. A case's `verbatim` keys hold people's
    own words, in which `${` is text. `section` is the key under which the settings stand in a
    config.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)
    section: ClassVar[str] = ""
    operational: ClassVar[frozenset[str]] = frozenset()
    verbatim: ClassVar[frozenset[str]] = frozenset()

    @field_validator("*", mode="wrap")
    @classmethod
    def _check_number(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        validated = handler(value)
        if isinstance(value, bool) and type(validated) in (int, float):
            raise ValueError("a number is needed")
        if type(validated) is int and abs(validated) >= _LARGEST_WHOLE_NUMBER:
            raise ValueError("the number is too large")
        return validated

    def stored(self, without: Iterable[str] = ()) -> dict[str, Any]:
        """The settings as a stored config and a fingerprint hold them.

        A key that came after the first release is left out while it has its default, so that older
        baselines still match. A new key's default must therefore keep the earlier behaviour.
        """
        kept = first_keys(self.section, getattr(self, "type", None))
        left_out = _later_defaults(self, kept) | dict.fromkeys(without, True)
        return self.model_dump(mode="json", exclude=left_out)

    def identity(self) -> dict[str, Any]:
        """What a fingerprint covers: the settings, with a file's content in place of its path."""
        values = self.stored(without=self.operational)
        for name in values:
            if isinstance(path := getattr(self, name), Path):
                values[name] = hash_path(path)
        return values


def _later_defaults(value: Any, kept: frozenset[str], prefix: str = "") -> dict[Any, Any]:
    """The keys at any depth that have their default and are not `kept`, as pydantic's `exclude`."""
    if isinstance(value, dict | list | tuple):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        return {at: found for at, own in entries if (found := _later_defaults(own, kept, prefix))}
    left_out: dict[str, Any] = {}
    for name, field in type(value).model_fields.items() if isinstance(value, BaseModel) else ():
        own, key = getattr(value, name, None), prefix + name
        if key not in kept and own == field.get_default(call_default_factory=True):
            left_out[name] = True
        elif found := _later_defaults(own, kept, f"{key}."):
            left_out[name] = found
    return left_out


def _as_limit(value: Any) -> float | str:
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError("write a number such as 0.02, or a share such as 10%") from None
    if not math.isfinite(number) or number < 0:
        raise ValueError("input should be greater than or equal to 0, and finite")
    return f"{number:g}%" if text.endswith("%") else number


def _at_most_100_percent(value: float | str) -> float | str:
    if amount(value, 1) > 1:
        raise ValueError("a share is at most 100%; write 5% or 0.05")
    return value


def amount(limit: float | str, value: float) -> float:
    """Convert a limit, which may be a share such as "10%", to the units of `value`."""
    return float(limit[:-1]) / 100 * abs(value) if isinstance(limit, str) else limit


def spelt(limit: float | str) -> str:
    """Format a limit as a user would write it."""
    return limit if isinstance(limit, str) else f"{limit:g}"


# A limit in the measure's own units, or a share of its value such as "10%".
Tolerance = Annotated[float | str, PlainValidator(_as_limit)]
Share = Annotated[Tolerance, AfterValidator(_at_most_100_percent)]
