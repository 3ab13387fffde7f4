"""Reads chat messages as `{role, content}`, and finds which questions share a conversation."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from recoeval.cases.text.records import FileRecord, text_of, unpacked
from recoeval.model.case import Message
from recoeval.model.errors import InputError

_ROLE_KEYS = ("role", "speaker", "from", "sender", "type")
_TEXT_KEYS = ("content", "text", "value", "message", "parts")
_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "agent", "ai", "bot", "chatbot", "gpt", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_TOOL_ROLES = ("tool", "function")
_FIX = 'write a list such as [{"role": "user", "content": "..."}, {"role": "assistant", ...}]'
CONVERSATION_ID = re.compile(
    r"(?i)(conversation|conv|thread|chat|session|dialog(ue)?)[-_ ]?id|conversation"
)


class Turn(Protocol):
    """A question or a trace, with the messages before it and its further columns."""

    @property
    def id(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def history(self) -> Sequence[Message]: ...
    @property
    def further(self) -> Mapping[str, str]: ...


def is_chat(cell: Any) -> bool:
    """Whether a cell holds a list of messages."""
    value = unpacked(cell)
    return isinstance(value, list) and bool(value) and _first_of(value[0], _ROLE_KEYS) is not None


def messages_in(cell: Any, place: str) -> list[Message]:
    """Read messages, or pairs of a question and its answer. Tool calls and results are left out."""
    if (entries := unpacked(cell)) in (None, ""):
        return []
    if not isinstance(entries, list | tuple):
        raise InputError("the conversation is not a list of messages", place, _FIX)
    said: list[tuple[Any, Any]] = []
    for entry in entries:
        if isinstance(entry, list | tuple) and len(entry) == 2:
            has_role = str(entry[0]).lower() in _ROLES
            said += [tuple(entry)] if has_role else zip(("user", "assistant"), entry, strict=True)
        elif (role := _first_of(entry, _ROLE_KEYS)) is None:
            raise InputError("a message of the conversation has no role", place, _FIX)
        elif entry.keys().isdisjoint((*_TEXT_KEYS, "tool_calls", "function_call")):
            raise InputError("a message of the conversation has no content", place, _FIX)
        else:
            said.append((role, _first_of(entry, _TEXT_KEYS)))
    messages: list[Message] = []
    for given, content in said:
        if (role := str(given).lower()) in _TOOL_ROLES:
            continue
        if role not in _ROLES:
            cause = f"a message has the role {given!r}"
            raise InputError(cause, place, "write user, assistant or system")
        if text := _text(content, place):
            messages.append({"role": _ROLES[role], "content": text})
    return messages


def last_question(messages: Sequence[Message], place: str) -> tuple[list[Message], str, str]:
    """Split a chat at the user's last message: the history, the question and any reply to it."""
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    if not asked:
        raise InputError("no message is the user's, so there is no question", place, _FIX)
    replies = [one["content"] for one in messages[asked[-1] :] if one["role"] == "assistant"]
    return list(messages[: asked[-1]]), messages[asked[-1]]["content"], "".join(replies[-1:])


def asked_in(record: FileRecord) -> tuple[list[Message], str, str]:
    """Return a record's history, its question, and any reply that its messages end in."""
    values, place = record.values, record.place
    given = values.get("history")
    if given is None and is_chat(values.get("messages")):
        given = values["messages"]
    try:
        history = messages_in(given, place)
    except InputError as error:
        raise record.error("history", error.cause, str(error.fix)) from None
    if is_chat(values.get("question")):
        earlier, text, reply = last_question(messages_in(values["question"], place), place)
        return earlier or history, text, reply
    question = {"role": "user", "content": (text := record.text("question"))}
    # A log of the whole chat holds the question too, and its reply must not reach the system.
    if history[-1:] == [question] or (question in history[-2:] and values.get("history") is None):
        return last_question(history, place)
    return history, text, ""


def conversation_names(turns: Sequence[Turn]) -> list[str | None]:
    """Name each turn's conversation: by a column, or else after the first of its turns."""
    said = [[m["content"] for m in q.history if m["role"] == "user"] + [q.text] for q in turns]
    starts = conversation_starts(list(map(tuple, said)))
    named = (
        (value for name, value in q.further.items() if CONVERSATION_ID.fullmatch(name) and value)
        for q in turns
    )
    return [next(own, turns[start].id) for own, start in zip(named, starts, strict=True)]


def turn_slices(turns: Sequence[Turn]) -> defaultdict[str, list[int]]:
    """Return the rows of the first turns and of the follow-ups, if there is any follow-up."""
    members = defaultdict(list)
    follows = [any(message["role"] == "user" for message in turn.history) for turn in turns]
    for row, is_follow_up in enumerate(follows if any(follows) else ()):
        members["turn=follow-up" if is_follow_up else "turn=first"].append(row)
    return members


def conversation_starts(turns: Sequence[tuple[str, ...]]) -> list[int]:
    """For each question, the row of the earliest question in the same conversation.

    `turns` has what the user said, up to the question. A question belongs with the longest one that
    continues it, so conversations that only open with the same words stay apart.
    """
    longest: dict[tuple[str, ...], tuple[str, ...]] = {}
    for own in sorted(turns, key=lambda own: (-len(own), own)):
        for length in range(1, len(own) + 1):
            longest.setdefault(own[:length], own)
    first: dict[tuple[str, ...], int] = {}
    for row in sorted(range(len(turns)), key=lambda row: len(turns[row])):
        first.setdefault(longest[turns[row]], row)
    return [first[longest[own]] for own in turns]


def _first_of(entry: Any, keys: Sequence[str]) -> Any:
    if not isinstance(entry, Mapping):
        return None
    return next((entry[key] for key in keys if entry.get(key) is not None), None)


def _text(content: Any, place: str) -> str:
    """Return a message's text. Of a list of parts, such as pictures, only the texts count."""
    if not isinstance(content, list):
        return text_of(content, "message", place)
    texts = (
        part.get("text", part.get("content") if part.get("type") == "text" else None)
        if isinstance(part, Mapping)
        else part
        for part in content
    )
    return "\n".join(filter(None, (text_of(text, "message", place) for text in texts)))
