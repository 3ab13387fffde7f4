"""Turns the replies and chunks of OpenAI's and Anthropic's APIs into a reply of our own shape."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from recoeval.adapters.replies import CallError, MalformedError
from recoeval.hosting.user_code import one_short_line
from recoeval.model.tool_calls import ToolCall, tool_calls_in

_ANTHROPIC_EVENTS = ("message_start", "message_delta", "message_stop", "content_block_")
_OWN_KEYS = (
    "choices",
    "content",
    "output",
    "message",
    "delta",
    "content_block",
    "response",
    "text",
)
_USAGE = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}


@dataclass
class Chat:
    """A model's reply, gathered from its chunks. An agent's stream may hold several messages.

    `is_open` says that a message has begun and not ended.
    """

    has_begun: bool = False
    is_open: bool = False
    pieces: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    _by_index: dict[Any, ToolCall] = field(default_factory=dict)
    _usages: list[dict[str, Any]] = field(default_factory=list)

    def add(self, chunk: Mapping[str, Any]) -> dict[str, Any]:
        """Read a chunk or a whole reply, and return the keys that are left for other readers."""
        kind = str(chunk.get("type"))
        try:
            if _has_choices(chunk):
                self._choices(chunk)
            elif kind.startswith(_ANTHROPIC_EVENTS):
                self._anthropic(kind, chunk)
            elif kind.startswith("response."):
                self._responses(kind, chunk)
            elif kind == "message" and isinstance(chunk.get("content"), list):
                self._whole(chunk, chunk["content"])
            elif chunk.get("object") == "response":
                self._whole(chunk, chunk["output"])
            else:
                return dict(chunk)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"it is not in OpenAI's or Anthropic's shape throughout ({error!r})"
            raise MalformedError(one_short_line(cause)) from None
        self.has_begun = True
        return {key: value for key, value in chunk.items() if key not in _OWN_KEYS}

    def parts(self) -> dict[str, Any]:
        """Return the `text` and the `evidence`."""
        evidence: dict[str, Any] = {"tool_calls": self.calls}
        if usages := list(filter(None, self._usages)):
            evidence["usage"] = {
                ours: sum(own.get(ours) or own.get(theirs) or 0 for own in usages)
                for ours, theirs in _USAGE.items()
            }
            if all(type(own.get("cost")) in (int, float) for own in usages):
                evidence["cost"] = sum(own["cost"] for own in usages)
        return {"text": "".join(self.pieces) or None, "evidence": evidence}

    def _open(self) -> None:
        if not self.is_open:
            self.is_open, self._by_index = True, {}
            self._usages.append({})

    def _count(self, usage: Mapping[str, Any] | None) -> None:
        """Keep a message's latest counts, which include its earlier ones."""
        self._usages = self._usages or [{}]
        self._usages[-1] |= {key: n for key, n in (usage or {}).items() if type(n) in (int, float)}

    def _say(self, text: Any) -> None:
        if isinstance(text, list):
            text = "".join(part.get("text") or "" for part in text)
        if text:
            self.pieces.append("" + text)

    def _choices(self, chunk: Mapping[str, Any]) -> None:
        for choice in (own for own in chunk["choices"] if not own.get("index")):
            delta = choice.get("delta") or choice.get("message") or {}
            text = delta.get("content") or delta.get("refusal")
            fragments = delta.get("tool_calls") or []
            if delta.get("function_call"):
                fragments = [{"index": 0, "function": delta["function_call"]}]
            if text or fragments or not self.has_begun:
                self._open()
            self._say(text)
            for fragment in fragments:
                self._fragment(fragment)
            if choice.get("finish_reason") == "error":
                raise CallError("the system reported an error as its finish_reason")
            self.is_open &= not choice.get("finish_reason")
        self._count(chunk.get("usage"))

    def _fragment(self, fragment: Mapping[str, Any]) -> None:
        index, function = fragment.get("index"), fragment.get("function") or {}
        call = self._by_index.get(index)
        # Some servers give all calls one index, or none.
        is_another = call and function.get("name") and fragment.get("id") != call["id"]
        if call is None or (is_another and (fragment.get("id") or index is None)):
            call = self._by_index[index] = {"id": fragment.get("id"), "name": "", "arguments": ""}
            self.calls.append(call)
        call["name"] = call["name"] or function.get("name")
        given = function.get("arguments") or ""
        call["arguments"] = call["arguments"] + given if isinstance(given, str) else given

    def _anthropic(self, kind: str, chunk: Mapping[str, Any]) -> None:
        if kind == "message_stop":
            self.is_open = False
            return
        self._open()
        self._count(chunk.get("usage") or (chunk.get("message") or {}).get("usage"))
        part = chunk.get("content_block") or chunk.get("delta") or {}
        self._say(part.get("text"))
        if str(part.get("type")).endswith("tool_use"):
            call = {"name": part["name"], "arguments": "", "input": part.get("input")}
            self._by_index[chunk.get("index")] = call
            self.calls.append(call)
        elif "partial_json" in part:
            self._by_index[chunk.get("index")]["arguments"] += part["partial_json"]

    def _responses(self, kind: str, chunk: Mapping[str, Any]) -> None:
        self._open()
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._say(chunk["delta"])
        elif kind == "response.failed":
            error = chunk["response"].get("error")
            raise CallError(one_short_line(f"the system reported an error: {error}"))
        elif kind in ("response.completed", "response.incomplete"):
            self.calls += _calls_among(chunk["response"].get("output") or [])
            self._count(chunk["response"].get("usage"))
            self.is_open = False

    def _whole(self, reply: Mapping[str, Any], blocks: list[Any]) -> None:
        for block in blocks:
            self._say(block["content"] if block.get("type") == "message" else block.get("text"))
        self.calls += _calls_among(blocks)
        self._count(reply.get("usage"))


def with_chat_parts(rest: dict[str, Any], chat: Chat) -> dict[str, Any]:
    """Add the chat's text and evidence to a reply's other keys, which take precedence."""
    if not chat.has_begun:
        return rest
    parts = chat.parts()
    try:
        parts["evidence"]["tool_calls"] = tool_calls_in([chat.calls, rest.get("tool_calls")])
    except ValueError as error:
        raise MalformedError(str(error)) from None
    own = rest["evidence"] if isinstance(rest.get("evidence"), dict) else {}
    return rest | {"text": parts["text"] or rest.get("text"), "evidence": parts["evidence"] | own}


def _has_choices(chunk: Mapping[str, Any]) -> bool:
    choices = chunk.get("choices")
    if not isinstance(choices, list):
        return False
    if not choices:
        return "usage" in chunk or "object" in chunk
    first = choices[0] if isinstance(choices[0], dict) else {}
    is_an_end = "finish_reason" in first and first.keys().isdisjoint(("text", "message"))
    return is_an_end or isinstance(first.get("delta", first.get("message")), dict)


def _calls_among(blocks: list[Any]) -> list[ToolCall]:
    kinds = ("tool_use", "function_call", "mcp_call", "custom_tool_call")
    return [block for block in blocks if str(block.get("type")).endswith(kinds)]
