"""Reads a reply in any form that users give it, and defines how a call can fail.

A list is read as it is, and never cleaned up.
"""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import orjson

from recoeval.hosting.user_code import one_short_line
from recoeval.io.text import MAX_JSON_DEPTH, MAX_RESPONSE_BYTES, MIB
from recoeval.model.arrays import Floats
from recoeval.model.plugin import Query, Response

# Also the end of a generator that has none.
MAX_ITEMS = MAX_RESPONSE_BYTES // 16
TOO_LARGE = f"it is larger than {MAX_RESPONSE_BYTES // MIB} MiB"
_FORMS = "return ids or (id, score) pairs, best first"
_LARGEST_EXACT = 2**53

_ID_KEYS = ("id", "item_id", "doc_id", "item", "_id")
TEXT_KEYS = ("answer", "response", "output", "output_text", "result", "completion", "content")
SOURCE_KEYS = (
    *("sources", "source_documents", "documents", "docs", "contexts", "retrieved_contexts"),
    *("chunks", "passages", "citations"),
)
# These have one meaning, whether they stand in the evidence or beside it.
_EVIDENCE_KEYS = ("passages", "citations", "tool_calls")
_READ = ("items", "scores", "text", "evidence", *_EVIDENCE_KEYS)


class Streamed(NamedTuple):
    """The seconds to a stream's first token, and the event that closed the stream, if one did."""

    first_token: float
    end: str | None


@dataclass(frozen=True, eq=False)
class Reply:
    """One query's reply, checked and in one form.

    `by_score` is true where the order came from the scores, and not from the system. `ids_from` is
    the key that stood in for "items", and `ignored` has keys that were not read.
    """

    ids: list[str]
    scores: Floats | None = None
    text: str | None = None
    evidence: dict[str, Any] | None = None
    by_score: bool = False
    ids_from: str | None = None
    ignored: tuple[str, ...] = ()
    streamed: Streamed | None = None

    def deduplicated(self) -> "Reply":
        """Keep each id's first hit, which is its best even where the scores are distances."""
        first: dict[str, int] = {}
        for at, item in enumerate(self.ids):
            first.setdefault(item, at)
        if len(first) == len(self.ids):
            return self
        kept, evidence = list(first.values()), self.evidence
        if evidence and isinstance(signals := evidence.get("signals"), dict):
            cut = {
                name: [values[at] for at in kept]
                for name, values in signals.items()
                if isinstance(values, list) and len(values) == len(self.ids)
            }
            evidence = evidence | {"signals": signals | cut}
        scores = None if self.scores is None else self.scores[kept]
        return replace(self, ids=list(first), scores=scores, evidence=evidence)

    def packed(self) -> tuple[Any, ...]:
        """Return the fields as built-in types, which pass between processes much faster."""
        scores = None if self.scores is None else self.scores.tobytes()
        return (
            self.ids,
            scores,
            self.text,
            self.evidence,
            self.by_score,
            self.ids_from,
            self.ignored,
        )

    @classmethod
    def unpacked(cls, packed: tuple[Any, ...]) -> "Reply":
        ids, scores, *rest = packed
        return cls(ids, None if scores is None else np.frombuffer(scores), *rest)


class CallError(Exception):
    """A failed call to the user's system. Its message is complete, and goes into the report.

    `is_passing` says that the same call may succeed later, and `wait` is the seconds that the
    system asked to wait.
    """

    def __init__(
        self, message: str, *, is_passing: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.is_passing, self.wait = is_passing, wait


class MalformedError(CallError):
    """A reply that cannot be read."""

    def __str__(self) -> str:
        return f"malformed reply: {self.args[0]}"


class UnrecognisedError(MalformedError):
    """Output with none of the parts of a reply, which may be a stray line."""


class OutageError(CallError):
    """The system hung, went away or cannot be reached. After a few of these it is given up on."""


def read_reply(given: Any, query: Query) -> Reply:
    if isinstance(given, Reply):
        return given
    if isinstance(given, Mapping) and not all(map(_is_number, given.values())):
        return read_object(given, query)
    if not isinstance(given, Response):
        return _read_list(given)
    may_lack_items = given.text is not None or _is_an_agents({"evidence": given.evidence})
    reply = _read_list(() if given.items is None and may_lack_items else given.items)
    if given.scores is not None:
        if reply.scores is not None:
            raise MalformedError("it has scores both among its items and beside them")
        scores = _listed(given.scores, "scores")
        if len(scores) != len(reply.ids):
            raise MalformedError(f"it has {len(reply.ids)} items and {len(scores)} scores")
        reply = replace(reply, scores=_scores(scores))
    return replace(reply, text=_text(given.text), evidence=_evidence(given.evidence))


def refuse_error(given: Mapping[Any, Any]) -> None:
    if given.get("error"):
        raise CallError(one_short_line(f"the system reported an error: {given['error']}"))


def read_object(given: Mapping[Any, Any], query: Query) -> Reply:
    """Read a reply that is a dict.

    Under a protocol, one with neither items nor text is itself the answer, and the protocol checks
    its shape.
    """
    refuse_error(given)
    if "items" not in given and "text" not in given and not _is_an_agents(given):
        if query.profiles is not None:
            return Reply([], text=_json(given, "answer").decode())
        cause = f'an object with neither "items" nor "text": {shown(list(given)[:8])}'
        raise UnrecognisedError(f"{cause}; {advice([], None)}")
    items, scores, text, evidence = map(given.get, ("items", "scores", "text", "evidence"))
    beside = {k: given[k] for k in _EVIDENCE_KEYS if _is_json_list(given.get(k))}
    ids_from = None
    if items is None and scores is None and (sources := _sources_in(given)):
        ids_from, items = sources
        entries = given[ids_from]
        if all(isinstance(e, Mapping) and isinstance(e.get("text"), str) for e in entries):
            passages = [{"id": id_in(e), "text": e["text"]} for e in entries]
            beside.setdefault("passages", passages)
    if "tool_calls" in given and given["tool_calls"] is None:
        beside["tool_calls"] = []
    if beside and isinstance(evidence, Mapping | None):
        evidence = {**beside, **(evidence or {})}
    ignored = _ignored_keys(given)
    ignored += [k for k in _EVIDENCE_KEYS if given.get(k) is not None and k not in beside]
    reply = read_reply(Response(items, scores, text, evidence), query)  # type: ignore[arg-type]
    return replace(reply, ids_from=ids_from, ignored=tuple(k for k in ignored if k != ids_from))


def shown(value: Any) -> str:
    """Describe a value for a message, without the memory address that would vary between runs."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value[:8]))}{', ...' * (len(value) > 8)}]"
    if isinstance(value, str):
        return repr(one_short_line(value)[:120])
    is_plain = value is None or isinstance(value, numbers.Number | np.generic)
    return str(value)[:40] if is_plain else f"a {type(value).__name__}"


def id_in(entry: Any) -> str | None:
    """Return the id of an object, or None if it has none."""
    if not isinstance(entry, Mapping):
        return None
    name = next((entry[key] for key in _ID_KEYS if key in entry), None)
    return str(name) if isinstance(name, str | int) and not isinstance(name, bool) else None


def advice(keys: list[str], mapping_key: str | None) -> str:
    """Say how to make these keys count. `mapping_key` is a service's or program's setting."""
    texts = [key for key in keys if key in TEXT_KEYS]
    if mapping_key is not None:
        parts = ["text"] * bool(texts) + ["items", "passages"] * (texts != keys)
        return f"say where its parts are with {' and '.join(f'{mapping_key}.{p}' for p in parts)}"
    return (
        'return the ids under "items", the answer under "text", and what the model read under '
        '"passages", as [{"id": ..., "text": ...}]'
    )


def _is_an_agents(reply: Mapping[Any, Any]) -> bool:
    """Whether a reply has tool calls, and no answer under a key that would have to be mapped."""
    evidence = reply.get("evidence")
    has_calls = "tool_calls" in reply or (
        isinstance(evidence, Mapping) and "tool_calls" in evidence
    )
    return has_calls and not any(reply.get(key) for key in TEXT_KEYS)


def _is_json_list(value: Any) -> bool:
    try:
        return isinstance(value, list | tuple) and bool(_json({"list": value}, "list"))
    except MalformedError:
        return False


def _is_number(value: Any) -> bool:
    value = value.tolist() if hasattr(value, "tolist") else value
    return isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)


def _read_list(given: Any) -> Reply:
    if hasattr(given, "iloc") and not hasattr(given, "columns"):
        given = _from_series(given)
    if isinstance(given, Mapping):
        return _by_score(given)
    if isinstance(given, np.ndarray) and given.ndim > 1 and given.dtype.kind in "iu":
        # With two ids in it, a batch of one, as index libraries return it, would pass for a pair.
        raise MalformedError(f"an array of integers with the shape {given.shape}; return one row")
    entries = _listed(given, "items")
    kinds = set(map(type, entries))
    if not any(issubclass(kind, tuple | list | Mapping | np.ndarray) for kind in kinds):
        return Reply(_ids(entries))
    pairs = list(map(_pair, entries))
    return Reply(_ids([item for item, _ in pairs]), _scores([score for _, score in pairs]))


def _from_series(series: Any) -> Any:
    """Read a pandas Series as ids, or as scores with the ids as its index."""
    if series.dtype.kind == "f" and series.index.is_unique:
        return series.to_dict()
    if series.dtype.kind in "iu" and (series.index.name or series.index.dtype.kind not in "iu"):
        raise MalformedError("a Series of ids or of counts? Return its .tolist() or .to_dict()")
    return series


def _by_score(given: Mapping[Any, Any]) -> Reply:
    """Rank a mapping of id to score as in a run file: score descending, then id descending."""
    ids, scores = _ids(list(given)), np.array(list(map(_score, given.values())), np.float64)
    keys = list(zip(np.where(np.isnan(scores), -np.inf, scores).tolist(), ids, strict=True))
    order = sorted(range(len(ids)), key=keys.__getitem__, reverse=True)
    return Reply([ids[at] for at in order], scores[order], by_score=True)


def _listed(given: Any, what: str) -> list[Any]:
    if hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, set | frozenset):
        raise MalformedError(f"the {what} are a set, which has no order; {_FORMS}")
    is_junk = isinstance(given, str | bytes | bytearray | Mapping) or hasattr(given, "columns")
    if is_junk or not isinstance(given, Iterable):
        hint = f"{_FORMS}, or a Response with text" if isinstance(given, str) else _FORMS
        raise MalformedError(f"{shown(given)} in place of a list of {what}; {hint}")
    entries = list(islice(given, MAX_ITEMS + 1))
    if len(entries) > MAX_ITEMS:
        raise MalformedError(f"it has more than {MAX_ITEMS:,} {what}")
    return entries


def _pair(entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, Mapping):
        key = next((key for key in _ID_KEYS if key in entry), None)
        if key is None:
            raise MalformedError(f'an item has no "id", only {shown(list(entry))}')
        return entry[key], entry.get("score", entry.get("_score"))
    entry = entry.tolist() if isinstance(entry, np.ndarray) else entry
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise MalformedError(f"{shown(entry)} is not an (id, score) pair; {_FORMS}")
    item, score = entry
    # An array of pairs has one type, which turns integer ids into floats.
    is_whole = isinstance(item, float) and item.is_integer() and abs(item) < _LARGEST_EXACT
    return int(item) if is_whole else item, score


def _ids(entries: list[Any]) -> list[str]:
    kinds = set(map(type, entries))
    if kinds <= {int}:
        return list(map(str, entries))
    ids = entries if kinds == {str} else list(map(_id, entries))
    _check_text("".join(ids), "an id")
    return ids


def _id(entry: Any) -> str:
    if isinstance(entry, str):
        return str.__str__(entry)
    if isinstance(entry, bytes):
        return entry.decode(errors="surrogateescape")
    if isinstance(entry, UUID):
        return str(entry)
    if isinstance(entry, numbers.Integral) and not isinstance(entry, bool):
        return str(int(entry))
    raise MalformedError(f"{shown(entry)} is not an id; ids are strings or integers")


def _scores(entries: list[Any]) -> Floats | None:
    kinds = set(map(type, entries))
    if kinds <= {type(None)}:
        return None
    return np.array(entries if kinds == {float} else list(map(_score, entries)), np.float64)


def _score(entry: Any) -> float:
    """Read a score. Null becomes NaN, since JSON has no NaN and most languages write null."""
    if entry is not None and not _is_number(entry):
        raise MalformedError(f"{shown(entry)} is not a score; scores are numbers")
    return math.nan if entry is None else float(entry)


def _text(text: Any) -> str | None:
    if text is None:
        return None
    if isinstance(text, Mapping):
        return _json(text, "text").decode()
    if not isinstance(text, str):
        raise MalformedError(f"its text is {shown(text)}, not a string")
    _check_text(text, "its text")
    return str.__str__(text)


def _check_text(text: str, what: str) -> None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise MalformedError(f"{what} is not valid Unicode") from None
    if size > MAX_RESPONSE_BYTES:
        raise MalformedError(TOO_LARGE)


def _evidence(evidence: Any) -> dict[str, Any] | None:
    if evidence is None:
        return None
    if not isinstance(evidence, Mapping):
        raise MalformedError(f"its evidence is {shown(evidence)}, not an object")
    data: dict[str, Any] = orjson.loads(_json(evidence, "evidence"))
    if _depth(data) > MAX_JSON_DEPTH:
        raise MalformedError(f"its evidence is nested more than {MAX_JSON_DEPTH} levels deep")
    return data


def _depth(data: Any) -> int:
    """Return how deeply the data is nested.

    The table readers' own check would import their library while a query is being timed.
    """
    if not isinstance(data, dict | list) or not data:
        return 0
    return 1 + max(map(_depth, data.values() if isinstance(data, dict) else data))


def _json(value: Mapping[Any, Any], what: str) -> bytes:
    try:
        data = orjson.dumps(dict(value), _plain, orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise MalformedError(f"its {what} is not JSON data: {error}") from None
    if len(data) > MAX_RESPONSE_BYTES:
        raise MalformedError(TOO_LARGE)
    return data


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "model_dump"):  # Such as a tool call from OpenAI's or Anthropic's client.
        return value.model_dump(mode="json")
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def _sources_in(reply: Mapping[Any, Any]) -> tuple[str, list[str]] | None:
    """Return the key of a reply's sources and their distinct ids, if they look like ids."""
    for key in SOURCE_KEYS:
        if isinstance(entries := reply.get(key), list | tuple) and entries:
            ids = [id_in(entry) or _bare_id(entry) for entry in entries]
            if None not in ids:
                return key, [name for name in dict.fromkeys(ids) if name is not None]
    return None


def _bare_id(entry: Any) -> str | None:
    is_a_passage = isinstance(entry, str) and len(entry.split()) != 1
    return None if is_a_passage else id_in({"id": entry})


def _ignored_keys(reply: Mapping[Any, Any]) -> list[str]:
    """Return the unread keys that seem to hold a part which the reply lacks, unlike `took_ms`."""
    lacks_items, lacks_text = reply.get("items") is None, reply.get("text") is None
    evidence = reply.get("evidence")
    has_passages = "passages" in reply or (isinstance(evidence, Mapping) and "passages" in evidence)
    found = []
    for key, value in reply.items():
        if key in _READ or not isinstance(key, str):
            continue
        if value is None or (isinstance(value, list | tuple) and not value):
            continue
        if isinstance(value, str):
            is_missed = (lacks_text and key in TEXT_KEYS) or (lacks_items and key in SOURCE_KEYS)
        elif key in SOURCE_KEYS:
            is_missed = lacks_items or not has_passages
        else:
            is_missed = lacks_items and (isinstance(value, list | tuple | set) or _is_array(value))
        if is_missed:
            found.append(key)
    return found


def _is_array(value: Any) -> bool:
    return bool(getattr(value, "ndim", 0))
