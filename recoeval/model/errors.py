"""Errors that users see, and the exit codes that go with them."""

import difflib
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any

from recoeval.model.secrets import hide

# Set in the environment, it shows tracebacks.
DEBUG_VARIABLE = "RECOEVAL_DEBUG"
_WIDEST_ROW = 120


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3


class RecoevalError(Exception):
    """A fault with a cause, a place and a fix. It is shown without a traceback."""

    exit_code = Exit.BAD_INPUT
    # For a list of problems: their count and the first, which is all that fits into a sentence.
    brief = ""

    def __init__(self, cause: str, place: str = "", fix: str = "") -> None:
        cause, place, fix = (text and hide(str(text)) for text in (cause, place, fix))
        super().__init__(cause, place, fix)
        self.cause, self.place, self.fix = cause, place, fix

    def __str__(self) -> str:
        lines = [self.cause]
        if self.place:
            lines.append(f"  at:  {self.place}")
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join(lines)

    def one_line(self) -> str:
        parts = filter(None, [self.cause, self.place, self.fix])
        return self.brief or re.sub(r"\n {4,}", "; ", "; ".join(parts))


class InputError(RecoevalError):
    """Bad config or input."""


class MisfitError(InputError):
    """Valid parts that do not fit together. A sweep skips the job instead of stopping."""


class ManyInputErrors(InputError):  # noqa: N818
    """Every problem that one check found, so that one edit can fix them all."""

    def __init__(self, errors: Sequence[InputError]) -> None:
        super().__init__(f"{len(errors)} problems in the config")
        self.errors = tuple(errors)
        self.brief = f"{self.cause}, such as: {errors[0].one_line()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.errors,)

    def __str__(self) -> str:
        return "\n\n".join([self.cause, *map(str, self.errors)])


class IncompleteError(RecoevalError):
    """A system or a provider failed, or the budget ran out."""

    exit_code = Exit.INCOMPLETE


def raise_all(errors: Sequence[InputError]) -> None:
    """Raise the distinct errors as one, if there are any."""
    flat = [
        part
        for error in errors
        for part in (error.errors if isinstance(error, ManyInputErrors) else (error,))
    ]
    distinct = list({str(error): error for error in flat}.values())
    if len(distinct) == 1:
        raise distinct[0]
    if distinct:
        raise ManyInputErrors(distinct)


def suggest(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A fix for a name that is not known: the nearest one, or else what there is."""
    names = sorted(set(known))
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.55)
    if nearest:
        return f"did you mean {prefix}{nearest[0]}?"
    if not names:
        return "remove it"
    return "use one of: " + ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")


def ambiguous(
    cause: str, place: str, readings: Mapping[str, Mapping[str, object]], rows: Sequence[str] = ()
) -> InputError:
    """The error for data that can be read in several ways. It shows the file's first `rows`.

    `readings` maps each way, such as "column 3 is the rank", to the settings that choose it.
    """
    shown = [row if len(row) <= _WIDEST_ROW else f"{row[:_WIDEST_ROW]}..." for row in rows]
    printable = ["".join(c if c.isprintable() else " " for c in row) for row in shown]
    choices = [
        f"if {reading}, set {' '.join(override(*pair) for pair in settings.items())}"
        for reading, settings in readings.items()
    ]
    return InputError("\n    | ".join([cause, *printable]), place, "\n       ".join(choices))


def override(key: str, value: object) -> str:
    """A setting as it is typed in a shell, quoted for Hydra too where it must be."""
    text = str(value)
    if not re.fullmatch(r"[\w.-]+", text, re.ASCII):
        text = '"' + text.replace('"', '\\"') + '"'
    return shlex.quote(f"{key}={text}")


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(
        f"{what} needs the '{extra}' extra, which is not installed",
        fix=f"in a clone of recoeval, run: pip install '.[{extra}]'",
    )
