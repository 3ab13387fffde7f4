"""What a reply holds under names of its own, so that none of it is lost without a word."""

from collections.abc import Mapping
from typing import Any

ID_KEYS = ("id", "item_id", "doc_id", "item", "_id")
TEXT_KEYS = ("answer", "response", "output", "output_text", "result", "completion", "content")
SOURCE_KEYS = (
    *("sources", "source_documents", "documents", "docs", "contexts", "retrieved_contexts"),
    *("chunks", "passages", "citations"),
)
# These have one meaning, whether they stand in the evidence or beside it.
EVIDENCE_KEYS = ("passages", "citations")
_READ = ("items", "scores", "text", "evidence", *EVIDENCE_KEYS)


def id_in(entry: Any) -> str | None:
    """The id of an object that has one."""
    if not isinstance(entry, Mapping):
        return None
    name = next((entry[key] for key in ID_KEYS if key in entry), None)
    return str(name) if isinstance(name, str | int) and not isinstance(name, bool) else None


def sources_in(reply: Mapping[Any, Any]) -> tuple[str, list[str]] | None:
    """The key and the distinct ids of the sources, where they have the form of ids."""
    for key in SOURCE_KEYS:
        if isinstance(entries := reply.get(key), list | tuple) and entries:
            ids = [id_in(entry) or _bare_id(entry) for entry in entries]
            if None not in ids:
                return key, [name for name in dict.fromkeys(ids) if name is not None]
    return None


def _bare_id(entry: Any) -> str | None:
    is_a_passage = isinstance(entry, str) and len(entry.split()) != 1
    return None if is_a_passage else id_in({"id": entry})


def ignored_keys(reply: Mapping[Any, Any]) -> list[str]:
    """Those that seem to hold a part which the reply lacks. A key such as `took_ms` does not."""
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


def advice(keys: list[str], mapping_key: str | None) -> str:
    """What to write instead. `mapping_key` is the setting that a service or a program has."""
    texts = [key for key in keys if key in TEXT_KEYS]
    if mapping_key is not None:
        parts = ["text"] * bool(texts) + ["items", "passages"] * (texts != keys)
        return f"say where its parts are with {' and '.join(f'{mapping_key}.{p}' for p in parts)}"
    return (
        'return the ids under "items", the answer under "text", and what the model read under '
        '"passages", as [{"id": ..., "text": ...}]'
    )
