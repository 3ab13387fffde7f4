"""Finds the parts of a service's reply by JMESPath, and suggests expressions that would do so."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from recoeval.adapters.replies import (
    TEXT_KEYS,
    CallError,
    MalformedError,
    UnrecognisedError,
    id_in,
    shown,
)
from recoeval.adapters.streams import BROKE_OFF, joined_lists, joined_text
from recoeval.hosting.user_code import one_short_line
from recoeval.measures.families.cost import dollars
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.plugin import Response
from recoeval.model.tool_calls import tool_calls_in

_USUAL = {"items": list, "scores": list, "text": str, "evidence": dict}
# The parts that are no lists of hits, and so need no nulls to keep their places.
_NOT_HITS = ("text", "tool_calls", "cost", "done")

_DEEPEST, _MOST_KEYS, _SHOWN_KEYS = 8, 300, 16
# The likeliest first. A hit's `_id` is often that of a chunk, and its `doc` the document's.
_ID_NAMES = ("doc_id", "document_id", "docid", "doc", "item_id", "item", "sku", "id", "_id", "ids")
_LIST_NAMES = ("source", "sources", "results", "documents", "docs", "hits", "items", "data")
_SCORE_NAMES = ("score", "_score", "scores", "relevance_score", "similarity")
_PASSAGE_NAMES = ("text", "content", "page_content", "passage", "chunk", "body", "contexts")


class ReplyMapping:
    """The compiled expressions of a `reply` setting, one for each part."""

    def __init__(self, expressions: Mapping[str, str], role: str) -> None:
        self._expressions, self._place = expressions, f"{role}.reply"
        self._trees = {part: self._compiled(part) for part in expressions}

    def response_in(self, document: Any, usual: Any, chunks: Sequence[Any] | None) -> Response:
        """Extract the response from the document, or from the chunks if it came as a stream.

        A part that has no expression is read from `usual`, under its usual name.
        """
        parts: dict[str, Any] = {"items": usual} if isinstance(usual, list) else {}
        if isinstance(usual, dict):
            parts = {k: usual[k] for k, kind in _USUAL.items() if type(usual.get(k)) is kind}
        if "items" in self._trees:
            parts.pop("scores", None)
        for part in sorted(self._trees, key="done".__ne__):
            found = self._search(part, document) if chunks is None else self._gather(part, chunks)
            parts[part] = self._checked(part, *found)
        evidence = dict(parts.get("evidence") or {})
        if isinstance(usual, dict) and isinstance(usual.get("tool_calls"), list):
            evidence.setdefault("tool_calls", usual["tool_calls"])
        if "passages" in self._trees:
            evidence["passages"] = self._passages(parts["passages"], parts.get("items"))
        if "citations" in self._trees:
            evidence["citations"] = self._ids("citations", parts["citations"])
        if "tool_calls" in self._trees and not evidence.get("tool_calls"):
            # A misspelt path must not pass for a report of no calls.
            evidence.pop("tool_calls", None)
        for part in ("abstained", "tool_calls", "cost"):
            if parts.get(part) is not None:
                evidence[part] = parts[part]
        if "items" not in parts:
            named = [id_in(passage) for passage in evidence.get("passages") or ()]
            named = [name for name in named if name is not None] or evidence.get("citations") or []
            read = {*parts, *evidence.keys() & {"tool_calls"}}
            if (
                not named
                and not {"text", "passages", "citations", "abstained", "tool_calls"} & read
            ):
                raise UnrecognisedError(f'it has no "items", and {self._place}.items is not set')
            parts["items"] = list(dict.fromkeys(named))
        return Response(parts["items"], parts.get("scores"), parts.get("text"), evidence or None)

    def _compiled(self, part: str) -> Any:
        try:
            return jmespath.compile(self._expressions[part]).parsed
        except (JMESPathError, RecursionError) as error:
            reason = str(error).partition("\n")[0].rstrip(":")
            fix = 'write a path such as hits.hits[]._id, with a key like "doc-id" in double quotes'
            cause = f"{self._expressions[part]!r} is not JMESPath: {reason}"
            raise InputError(cause, f"{self._place}.{part}", fix) from None

    @property
    def leaves_sources(self) -> bool:
        """Whether no expression says where the reply's documents are."""
        return self._trees.keys().isdisjoint(("items", "scores", "passages", "citations"))

    def first_token(self, chunks: Sequence[Any]) -> int | None:
        """Return the place of the first chunk in which a text or a tool call is found."""
        parts = self._trees.keys() & {"text", "tool_calls"}
        places = (at for at, chunk in enumerate(chunks) for p in parts if self._search(p, chunk)[0])
        return next(places, None)

    def _what(self, part: str) -> str:
        return f"{self._place}.{part} ({self._expressions[part]})"

    def _search(self, part: str, document: Any) -> tuple[Any, bool]:
        """Return what a part's expression finds, and whether a key on its way was absent."""
        search = _Search() if part in _NOT_HITS else _SearchKeepingNulls()
        try:
            return search.visit(self._trees[part], document), search.has_missed
        except (JMESPathError, TypeError) as error:
            raise MalformedError(one_short_line(f"{self._what(part)} failed: {error}")) from None

    def _gather(self, part: str, chunks: Sequence[Any]) -> tuple[Any, bool]:
        """As `_search`, in each chunk. Texts and lists are joined, and any other part is the last.

        False is nothing, so that `event == 'token' && data` picks chunks.
        """
        results = [self._search(part, chunk) for chunk in chunks]
        if part in ("abstained", "done"):
            flags = [found for found, _ in results if found is not None]
            return next(filter(None, flags), False) if flags else None, False
        every = [
            found
            for found, _ in results
            if found is not None
            and found is not False
            and not (isinstance(found, dict) and set(map(type, found.values())) == {type(None)})
        ]
        if not every:
            return None, all(has_missed or found is False for found, has_missed in results)
        if part == "cost":
            return every[-1], False
        if part != "text":
            return joined_lists([own if type(own) is list else [own] for own in every], part), False
        odd = [own for own in every if not isinstance(own, str)]
        return odd[0] if odd else joined_text(every), False

    def _checked(self, part: str, found: Any, has_missed: bool) -> Any:
        what = self._what(part)
        if part == "done" and not found:
            raise CallError(f"{BROKE_OFF}: {what} holds for no chunk")
        if part == "tool_calls":
            # A service may leave the key out where it called no tool.
            try:
                return None if found is None and has_missed else tool_calls_in(found)
            except ValueError as error:
                raise MalformedError(f"{what}: {error}") from None
        if part == "abstained":
            # A service may send its flag only when it declines.
            if found not in (None, True, False):
                fix = "compare it, as in status == 'refused'"
                raise MalformedError(f"{what} finds {shown(found)}, not true or false; {fix}")
            return None if found is None else bool(found)
        is_all_null = isinstance(found, list) and set(map(type, found)) == {type(None)}
        if has_missed and (found is None or is_all_null):
            raise UnrecognisedError(f"{what} finds nothing")
        if part == "cost" and found is not None:
            if math.isnan(cost := dollars(found)):
                raise MalformedError(f"{what} finds {shown(found)}, not an amount of dollars")
            return cost
        return found if part in _NOT_HITS else self._hits(part, found)

    def _hits(self, part: str, found: Any) -> list[Any] | None:
        what = self._what(part)
        if found is None:
            return None if part == "scores" else []
        if not isinstance(found, list):
            raise MalformedError(f"{what} finds {shown(found)}, where a list is needed")
        if part != "scores" and None in found:
            raise MalformedError(
                f"{what} finds nothing in hit {found.index(None) + 1} of {len(found)}; "
                "to leave such hits out, filter them as in hits[?id].id"
            )
        return found

    def _passages(self, found: list[Any], items: Any) -> list[Any]:
        """Check the passages. Bare texts get the items' ids if both come from one list of hits."""
        if not all(isinstance(e.get("text") if isinstance(e, dict) else e, str) for e in found):
            raise MalformedError(
                f"{self._place}.passages must find texts, or objects with a text, as "
                "hits[].{id: doc, text: content} does"
            )
        hits = {self._expressions.get(p, "").rpartition("]")[0] for p in ("items", "passages")}
        if len(hits) == 1 and hits != {""} and len(found) == len(items):
            ids = self._ids("items", items)
            found = [
                {"id": name, "text": entry} if isinstance(entry, str) else entry
                for name, entry in zip(ids, found, strict=True)
            ]
        return [
            entry | {"id": name} if isinstance(entry, dict) and (name := id_in(entry)) else entry
            for entry in found
        ]

    def _ids(self, part: str, found: list[Any]) -> list[str | None]:
        ids = [id_in(entry if isinstance(entry, dict) else {"id": entry}) for entry in found]
        if None in ids:
            odd = shown(found[ids.index(None)])
            raise MalformedError(f"{self._place}.{part} finds {odd}, which is not an id")
        return ids


def keys_and_mapping(document: Any, role: str, known: Ids) -> str:
    """Return a hint for an unreadable reply: its keys, and a mapping that would read it.

    The hint never holds a value, and is empty where the reply has no keys.
    """
    leaves = dict(islice(_leaves(document, "", 0), _MOST_KEYS))
    if not leaves.keys() - {"", "[]"}:
        return ""
    # The hits come first, since a reply may start with many keys about itself.
    paths = sorted(leaves, key=lambda path: "[]" not in path)
    keys = one_short_line(", ".join(paths[:_SHOWN_KEYS]) + ", ..." * (len(paths) > _SHOWN_KEYS))
    if not (mapping := _mapping(leaves, role, known)):
        return f"; its keys are {keys}; say where its parts are with {role}.reply"
    written = ", ".join(f"{part}: '{path}'" for part, path in mapping.items())
    return f"; its keys are {keys}; try {role}.reply: {{{one_short_line(written)}}}"


class _Search(TreeInterpreter):
    """An interpreter that records an absent key, which JMESPath does not tell from a null."""

    has_missed = False

    def visit_field(self, node: Any, value: Any) -> Any:
        if value is not None and not (isinstance(value, dict) and node["value"] in value):
            self.has_missed = True
        return super().visit_field(node, value)


class _SearchKeepingNulls(_Search):
    """An interpreter whose projections keep nulls.

    Dropping them, as JMESPath does, would move hits up and put them beside others' scores.
    """

    def visit_projection(self, node: Any, value: Any) -> Any:
        return self._projected(super().visit_projection, node, value)

    def visit_filter_projection(self, node: Any, value: Any) -> Any:
        return self._projected(super().visit_filter_projection, node, value)

    def visit_value_projection(self, node: Any, value: Any) -> Any:
        return self._projected(super().visit_value_projection, node, value)

    def visit_boxed(self, node: Any, value: Any) -> list[Any]:
        return [self.visit(node["children"][0], value)]

    def _projected(self, project: Callable[[Any, Any], Any], node: Any, value: Any) -> Any:
        source, each, *rest = node["children"]
        boxed = {"type": "boxed", "children": [each]}
        boxes = project({**node, "children": [source, boxed, *rest]}, value)
        # Something other than a list stands where the hits were expected.
        self.has_missed |= boxes is None and self.visit(_listed_by(source), value) is not None
        return boxes and [box[0] for box in boxes]


def _listed_by(source: Any) -> Any:
    return source["children"][0] if source["type"] == "flatten" else source


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield each path with a sample of its values. A list's first entry stands for all."""
    if isinstance(value, dict) and value and depth < _DEEPEST:
        for key, entry in value.items():
            name = key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key)
            yield from _leaves(entry, f"{path}.{name}" if path else name, depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        yield from _leaves(value[0] if value else None, f"{path}[]", depth + 1)
    else:
        yield path, value


def _mapping(leaves: dict[str, Any], role: str, known: Ids) -> dict[str, str]:
    ids = [path for path, value in leaves.items() if "[]" in path and type(value) in (str, int)]
    samples = [str(leaves[path]).encode(errors="replace").decode() for path in ids]
    codes = known.find(samples).tolist()
    in_corpus = [path for path, code in zip(ids, codes, strict=True) if code >= 0]
    texts = [path for path, value in leaves.items() if isinstance(value, str)]
    named = (*_ID_NAMES, *_LIST_NAMES)
    items = _named(in_corpus, named) or next((p for p in in_corpus if p in texts), None)
    found = {"items": items or _named(ids, named)}
    hits = (found["items"] or "").rpartition("[]")[0]
    beside = [path for path in leaves if "[]" in path and path.rpartition("[]")[0] == hits]
    found["scores"] = _named(beside, _SCORE_NAMES) if found["items"] else None
    if role == "strategy":
        found["text"] = _named([path for path in texts if "[]" not in path], ("text", *TEXT_KEYS))
        if "choices[].message.content" in texts:
            found["text"] = "choices[0].message.content"
        found["passages"] = _named([path for path in beside if path in texts], _PASSAGE_NAMES)
    return {part: path for part, path in found.items() if path}


def _named(paths: list[str], names: tuple[str, ...]) -> str | None:
    by_name = {path.rpartition(".")[2].rstrip("[]").lower(): path for path in reversed(paths)}
    return next((by_name[name] for name in names if name in by_name), None)
