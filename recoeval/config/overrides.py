"""Overrides in Hydra's grammar, with ordinary paths, URLs and ids taken as they are written."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

from recoeval.io.yaml_files import parse_yaml, scalar
from recoeval.model.errors import InputError
from recoeval.model.places import is_address
from recoeval.model.secrets import hide_settings
from recoeval.model.settings import Numeral

if TYPE_CHECKING:
    from hydra.core.override_parser.types import IntervalSweep

MAX_JOBS = 100_000
COMMAND_LINE = "the command line"

_GUARD = "_as_written_"
_SHAPE = re.compile(r"(\+{0,2}|~)([\w@./-]+)(?:=(.*))?", re.DOTALL)
_PLAIN = re.compile(r"[\w./@-]+")
_NAME = re.compile(r"[A-Za-z][\w@-]*", re.ASCII)
_KEYWORDS = frozenset({"null", "true", "false", "inf", "nan"})
_RANGE = re.compile(r"range\((?:(0|[1-9][0-9]{0,4}),)?([1-9][0-9]{0,4})\)")
_FUNCTION = re.compile(r"(range|glob|choice|interval|sort|shuffle|tag|int|float|str|bool)\(.*\)")
_FROM_A_LIST = re.compile(r"\[(\*|-?\d*)\][.\[]")
_GLOB = re.compile(r"[\[{][\w,.!=-]+[\]}][^\s,]*[\w*/]")
_ENTRY = re.compile(r"""('[^']*'|"[^"]*"|[^:'"]+):(.+)""")
_MARK = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|[()\[\]{},]""")
_NUMBER_TOKEN = re.compile(r"(?<![\w.])[-+]?[\d.][\d._]*(?:[eE][-+]?\d+)?(?![\w.])")


@dataclass(frozen=True)
class Interval:
    """Every number from `low` to `high`. It `has_whole_ends` if neither was given a fraction."""

    low: float
    high: float
    is_log: bool = False
    is_integer: bool = False
    has_whole_ends: bool = False

    def __str__(self) -> str:
        text = f"interval({self.low:.12g},{self.high:.12g})"
        text = f"int({text})" if self.is_integer else text
        return f"tag(log,{text})" if self.is_log else text


@dataclass(frozen=True)
class Override:
    """One key with one value, or where it `sweeps` with several or with one `Interval`."""

    key: str
    values: tuple[Any, ...]
    prefix: str = ""
    sweeps: bool = False
    origin: str = COMMAND_LINE
    is_glob: bool = False

    @property
    def value(self) -> Any:
        return self.values[0]

    @property
    def from_experiment(self) -> bool:
        return self.origin != COMMAND_LINE

    def without_secrets(self) -> "Override":
        return replace(self, values=tuple(hide_settings(own, self.key) for own in self.values))

    def each(self) -> list["Override"]:
        if isinstance(self.value, Interval):
            fix = "search it with `recoeval tune`, or use range() or list the values"
            raise InputError(
                "a sweep cannot run over an interval", f"{self}, on {self.origin}", fix
            )
        return [replace(self, values=(value,)) for value in self.values]

    def __str__(self) -> str:
        if self.prefix == "~":
            return f"~{self.key}"
        return f"{self.key}={','.join(map(_spell, self.values))}"


def parse_override(
    text: str, options: Callable[[str], list[str]], origin: str = COMMAND_LINE
) -> Override:
    """Parse one `key=value`. `options` lists a group's options, for `glob()`."""
    shape = _SHAPE.fullmatch(text)
    if shape is None or (shape[3] is None and shape[1] != "~"):
        raise InputError(f"{text!r} is not an override", origin, "write key=value, with no spaces")
    prefix, key, source = shape[1], shape[2], shape[3] or ""
    # Hydra's parser takes longer to start than a small job takes to run.
    if not source or _PLAIN.fullmatch(source):
        return Override(key, (scalar(source),), prefix, origin=origin)
    if is_address(source):
        # An address may list several hosts, so only a comma before another address sweeps.
        addresses = re.split(r",(?=[\w+]+://)", source)
        return Override(key, tuple(addresses), prefix, len(addresses) > 1, origin)
    place = f"{text}, on {origin}"
    values, sweeps = _simple_value(source) or _parse_value(key, source, options, place)
    return Override(key, tuple(values), prefix, sweeps, origin, source.startswith("glob("))


def _simple_value(source: str) -> tuple[list[Any], bool] | None:
    """Read a range, or a list or sweep of names, as `_parse_value` would but without Hydra."""
    if ends := _RANGE.fullmatch(source):
        numbers = range(int(ends[1] or 0), int(ends[2]))
        return (list(numbers), True) if numbers else None
    is_list = source[0] + source[-1] == "[]"
    names = (source[1:-1] if is_list else source).split(",")
    if source == "[]":
        return [[]], False
    if not all(_NAME.fullmatch(name) and name.lower() not in _KEYWORDS for name in names):
        return None
    return ([names], False) if is_list else (names, len(names) > 1)


def _parse_value(
    key: str, source: str, options: Callable[[str], list[str]], place: str
) -> tuple[list[Any], bool]:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import Glob, IntervalSweep
    from hydra.errors import HydraException

    guarded = source if _FUNCTION.fullmatch(source) else _NUMBER_TOKEN.sub(_guard, source)
    try:
        parsed = OverridesParser.create().parse_override(f"key={guarded}")
    except (HydraException, RecursionError) as error:
        if _FUNCTION.fullmatch(source):
            cause = str(error).splitlines()[0] if str(error) else "too deeply nested"
            raise InputError(cause, place, "see Hydra's override grammar") from None
        return _outside_the_grammar(source, place)
    if not parsed.is_sweep_override():
        return [_as_written(parsed._value)], False
    if isinstance(pattern := parsed.value(), IntervalSweep):
        return [_interval(pattern, source, place)], True
    if isinstance(pattern, Glob):
        values = pattern.filter(options(key))
    else:
        values = list(islice(parsed.sweep_iterator(), MAX_JOBS + 1))
    if len(values) > MAX_JOBS:
        raise too_many_jobs(place)
    if not values:
        known = ", ".join(options(key))
        fix = f"the options are: {known}" if known else "give it at least one value"
        raise InputError("the sweep matches nothing, so nothing would be checked", place, fix)
    return [_as_written(value) for value in values], True


def _interval(sweep: "IntervalSweep", source: str, place: str) -> Interval:
    low, high = sweep.start, sweep.end
    assert low is not None and high is not None
    if not (low < high and math.isfinite(high - low)):
        raise InputError("an interval needs two finite ends, the lower one first", place)
    if unknown := sorted(sweep.tags - {"log"}):
        raise InputError(f"the tag {unknown[0]} has no effect", place, "the only tag is log")
    if sweep.tags and low <= 0:
        raise InputError("a log scale needs ends above 0", place, "raise the lower end")
    is_whole = re.search(r"\.|\d[eE]|float", source) is None
    return Interval(low, high, bool(sweep.tags), isinstance(low, int), is_whole)


def _outside_the_grammar(source: str, place: str) -> tuple[list[Any], bool]:
    """Read a value that Hydra refuses, such as one with non-ASCII letters, `~`, `#`, `=` or `(`."""
    if source[0] in "[{" and not (_FROM_A_LIST.match(source) or _GLOB.fullmatch(source)):
        return [_list_or_map(source, place)], False
    if len(parts := _parts(source)) > 1 and "://" not in source and ", " not in source:
        return [scalar(part) for part in parts], True
    return [source], False


def _list_or_map(source: str, place: str) -> Any:
    """Read YAML, or Hydra's `{key:value}` and `[value]` with any words and paths inside."""
    parts = [part.strip() for part in _parts(source[1:-1])]
    if source[0] + source[-1] == "{}":
        entries = [_ENTRY.fullmatch(part) for part in parts]
        if all(entries) and not any(entry and entry[2].startswith(" ") for entry in entries):
            return {e[1].strip("'\""): _entry(e[2], place) for e in entries if e}
    elif source[0] + source[-1] == "[]" and any(re.match(r"\w[\w.]*\[", part) for part in parts):
        return [_entry(part, place) for part in parts]
    return parse_yaml(source, place).data


def _entry(source: str, place: str) -> Any:
    if source.startswith(("[", "{", "'", '"')):
        return _list_or_map(source, place)
    return scalar(source)


def _parts(source: str) -> list[str]:
    """Split at the commas that stand outside of brackets and quotes."""
    cuts, depth = [-1], 0
    for mark in _MARK.finditer(source):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        cuts += [mark.start()] * (mark[0] == "," and depth <= 0)
    return [source[start + 1 : end] for start, end in pairwise([*cuts, len(source)])]


def _guard(token: re.Match[str]) -> str:
    """Mark a number such as 1.10 as text, since Hydra's parser would read it as 1.1."""
    return _GUARD + token[0] if isinstance(scalar(token[0]), Numeral) else token[0]


def _as_written(value: Any) -> Any:
    from hydra.core.override_parser.types import QuotedString

    if isinstance(value, QuotedString):
        return value.text.replace(_GUARD, "")
    if isinstance(value, list):
        return [_as_written(entry) for entry in value]
    if isinstance(value, dict):
        return {str(_as_written(key)): _as_written(entry) for key, entry in value.items()}
    return (
        scalar(value.replace(_GUARD, "")) if isinstance(value, str) and _GUARD in value else value
    )


def as_argument(override: Override) -> str:
    """Write an override so that it reads back as this one value, with quotes where needed."""
    plain = f"{override.prefix.replace('~', '')}{override}"
    with suppress(InputError):
        if parse_override(plain, lambda _: []).values == override.values:
            return plain
    return f"{override.prefix}{override.key}={_quoted(override.value)}"


def too_many_jobs(place: str) -> InputError:
    return InputError(f"a sweep is limited to {MAX_JOBS:,} jobs", place, "split it into several")


def _spell(value: Any) -> str:
    return _nested(value, _spell_scalar)


def _spell_scalar(value: Any) -> str:
    return str(value) if isinstance(value, str | Interval) else json.dumps(value)


def _quoted(value: Any) -> str:
    return _nested(value, _quoted_scalar)


def _quoted_scalar(value: Any) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    is_text = isinstance(value, str) and not isinstance(value, Numeral)
    return QuotedString(value, Quote.single).with_quotes() if is_text else _spell(value)


def _nested(value: Any, scalar: Callable[[Any], str]) -> str:
    """Write lists and maps in the grammar of overrides."""
    if isinstance(value, list):
        return f"[{','.join(_nested(entry, scalar) for entry in value)}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_nested(own, scalar)}" for key, own in value.items()) + "}"
    return scalar(value)
