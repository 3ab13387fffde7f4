"""Reads tool calls in our shape, OpenAI's or Anthropic's, as `{name, arguments}`."""

import json
from collections.abc import Mapping
from typing import Any

ToolCall = dict[str, Any]

_ARGUMENT_KEYS = ("arguments", "input", "args", "input_parameters", "parameters")
# Entries that stand beside the calls in a message's content or a response's output.
_OTHER_BLOCKS = ("text", "output_text", "thinking", "redacted_thinking", "reasoning")


def tool_calls_in(given: Any) -> list[ToolCall]:
    """Read a call, a message, or a list of either. It raises ValueError for any other shape.

    Arguments that are no JSON object stay as they came, since a model may well write those.
    """
    if given is None:
        return []
    if isinstance(given, list | tuple):
        return [call for entry in given for call in tool_calls_in(entry)]
    if isinstance(given, str) and len(given.split()) == 1 and given[0] not in "[{":
        return [{"name": given, "arguments": {}}]
    if not isinstance(given, Mapping):
        raise ValueError("a tool call is neither a name nor an object")
    kind = str(given.get("type"))
    if kind in _OTHER_BLOCKS or kind.endswith(("_result", "_output")):
        return []
    if "role" in given:
        blocks = given.get("content") if isinstance(given.get("content"), list) else None
        return tool_calls_in([given.get("tool_calls"), given.get("function_call"), blocks])
    call = given["function"] if isinstance(given.get("function"), Mapping) else given
    if not isinstance(name := call.get("name"), str) or not name:
        raise ValueError('a tool call has no "name"')
    keys = [key for key in _ARGUMENT_KEYS if call.get(key) not in (None, "")]
    return [{"name": name, "arguments": _parsed(call[keys[0]]) if keys else {}}]


def _parsed(arguments: Any) -> Any:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments
