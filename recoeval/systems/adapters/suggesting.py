"""For a reply that cannot be read: the keys that it has, and a mapping that would read it."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from recoeval.core.ids import Ids
from recoeval.plugins.messages import one_short_line
from recoeval.systems.adapters.other_keys import TEXT_KEYS

_DEEPEST, _MOST_KEYS, _SHOWN_KEYS = 8, 300, 16
# The likeliest first. A hit's `_id` is often that of a chunk, and its `doc` the document's.
_ID_NAMES = ("doc_id", "document_id", "docid", "doc", "item_id", "item", "sku", "id", "_id", "ids")
_LIST_NAMES = ("source", "sources", "results", "documents", "docs", "hits", "items", "data")
_SCORE_NAMES = ("score", "_score", "scores", "relevance_score", "similarity")
_PASSAGE_NAMES = ("text", "content", "page_content", "passage", "chunk", "body", "contexts")


def keys_and_mapping(document: Any, role: str, known: Ids) -> str:
    """Holds keys alone, and never a value. It is empty where the reply has no keys."""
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


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Each path with a sample of its values. A list's first entry stands for all."""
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
