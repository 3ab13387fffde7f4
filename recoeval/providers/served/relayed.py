"""Requests from the user's own OpenAI or Anthropic client: where they go, and their limits."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from recoeval.model.errors import IncompleteError

# The names of the token limit in each API. Replies are recorded whole, as JSON text.
LIMIT_FIELDS = {
    "chat": ("max_completion_tokens", "max_tokens"),
    "responses": ("max_output_tokens",),
    "messages": ("max_tokens",),
}
# With these the server reads input that is not in the request, or bills more than tokens.
_UNBOUNDED_FIELDS = (
    "previous_response_id",
    "conversation",
    "prompt",
    "web_search_options",
    "mcp_servers",
    "container",
    "audio",
)
_LINKS = ("url", "image_url", "file_url", "file_id")
_TOOLS_OF_THE_CLIENT = ("function", "custom", "bash_", "text_editor_", "memory_")

LOOPBACK = ("localhost", "127.0.0.1", "::1")
BEARER_OF_ANTHROPIC = "ANTHROPIC_AUTH_TOKEN"
# The values that the proxy has replaced in this process, while it runs the caller's own code.
replaced_variables: dict[str, str | None] = {}


class Vendor(NamedTuple):
    """An API vendor, with the variables that its clients read, in order of precedence.

    `version` is the part of the path that a client adds to its base URL.
    """

    url_names: tuple[str, ...]
    key_names: tuple[str, ...]
    default_url: str
    version: str

    def own_url(self) -> str:
        """The base URL of a client that recoeval does not run."""
        return next(filter(None, map(variable, self.url_names)), self.default_url).rstrip("/")

    def has_own_url(self) -> bool:
        return self.own_url() != self.default_url

    def key_name(self) -> str:
        return next(filter(variable, self.key_names), self.key_names[0])


# LlamaIndex and LangChain read the second name of each URL.
OPENAI = Vendor(
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",), "https://api.openai.com/v1", ""
)
ANTHROPIC = Vendor(
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"),
    ("ANTHROPIC_API_KEY", BEARER_OF_ANTHROPIC),
    "https://api.anthropic.com",
    "/v1",
)
VENDORS = (OPENAI, ANTHROPIC)


def destination(vendor: Vendor, base_url: str | None, key_name: str) -> tuple[str, str]:
    """Return the API root and the key's variable for a call from this vendor's client.

    `base_url` and `key_name` are the provider's settings. The provider's server takes the calls of
    the vendor whose API it has, and a server on this machine may have both. All other calls go
    where the client would have sent them.
    """
    own = vendor.own_url() + vendor.version, vendor.key_name()
    is_anthropics_key = key_name in ANTHROPIC.key_names
    if base_url is None:
        return own if vendor is ANTHROPIC or is_anthropics_key else (own[0], key_name)
    # A gateway in ANTHROPIC_BASE_URL may have both APIs, unless OpenAI's calls have another.
    is_apart = OPENAI.has_own_url() and _origin(OPENAI.own_url()) != _origin(base_url)
    hosts = _origin(ANTHROPIC.default_url), _origin(ANTHROPIC.own_url()) if is_apart else None
    is_anthropics = is_anthropics_key or _origin(base_url) in hosts
    is_local = urlsplit(base_url).hostname in LOOPBACK
    if vendor is OPENAI and not is_anthropics:
        return base_url, key_name
    if not vendor.has_own_url() and (is_local or (vendor is ANTHROPIC and is_anthropics)):
        is_a_vendors_key = is_anthropics_key or key_name in OPENAI.key_names
        return base_url, own[1] if is_a_vendors_key else key_name
    return own


def variable(name: str) -> str:
    """An environment variable as the user set it."""
    return (replaced_variables.get(name, os.environ.get(name)) or "").strip()


def body_to_send(
    service: str, given: Mapping[str, Any], shape: Mapping[str, Any]
) -> dict[str, Any]:
    """The client's request, with a token limit no higher than the provider's."""
    if given.get("background"):
        cause = "a background response runs on after its request, and so cannot be capped"
        raise IncompleteError(cause, fix="leave out background=True")
    body = dict(given)
    if service == "chat" and "model" in shape:
        body.setdefault("model", shape["model"])
        if body["model"] == shape["model"]:
            body = shape.get("options", {}) | body
    if most := shape.get("max_tokens"):
        names = LIMIT_FIELDS[service]
        usual = shape.get("max_tokens_field", names[0]) if service == "chat" else names[0]
        for name in [name for name in names if _count(body, name)] or [usual]:
            body[name] = min(_count(body, name) or most, most)
        thinking = body.get("thinking")
        if isinstance(thinking, dict) and (_count(thinking, "budget_tokens") or 0) >= most:
            cause = f"the request's thinking budget does not fit into provider.max_tokens={most}"
            raise IncompleteError(cause, fix="raise provider.max_tokens")
    return dict(sorted(body.items()))


def chat_body_of_0_2(given: Mapping[str, Any], shape: Mapping[str, Any]) -> dict[str, Any]:
    """Return the body that keys a cassette of 0.2.0, in which the provider's settings won."""
    body, names = {**given, **shape.get("options", {})}, LIMIT_FIELDS["chat"]
    body |= {name: shape[name] for name in ("model", "temperature") if name in shape}
    if "max_tokens" in shape:
        field = shape.get("max_tokens_field", names[0])
        if body.get("max_tokens") is not None:
            field = "max_tokens"
        body = {name: value for name, value in body.items() if name not in names}
        body[field] = min(filter(None, [token_limit("chat", given), shape["max_tokens"]]))
    return dict(sorted(body.items()))


def token_limit(service: str, body: Mapping[str, Any]) -> int | None:
    """Return a request's token limit. Of two limits, the server may read the higher one."""
    return max(filter(None, (_count(body, name) for name in LIMIT_FIELDS[service])), default=None)


def most_output_tokens(service: str, body: Mapping[str, Any]) -> int:
    samples = max(_count(body, "n") or 1, _count(body, "best_of") or 1)
    return (token_limit(service, body) or 0) * samples


def _count(body: Mapping[str, Any], name: str) -> int | None:
    value = body.get(name)
    if value is None or (type(value) is int and value > 0):
        return value
    raise IncompleteError(f"the request's {name} is not a whole number above 0")


def is_cut(document: Mapping[str, Any]) -> bool:
    """Whether the server ended this reply at the token limit."""
    choices = document.get("choices")
    parts = [document, document.get("incomplete_details")]
    return any(
        part.get(name) in ("length", "max_tokens", "max_output_tokens")
        for part in parts + (choices if isinstance(choices, list) else [])
        if isinstance(part, dict)
        for name in ("finish_reason", "stop_reason", "reason")
    )


def unbounded_parts(body: Mapping[str, Any]) -> Iterator[str]:
    """The parts of a request whose cost follows neither from its size nor from its token limit."""
    yield from (name for name in _UNBOUNDED_FIELDS if body.get(name) not in (None, [], ""))
    for tool in body.get("tools") or ():
        if not (kind := str(tool.get("type") or "custom")).startswith(_TOOLS_OF_THE_CLIENT):
            yield f"the server's tool {kind}"
    if _has_link(body.get("messages") or body.get("input")):
        yield "a link to an image or a file"


def _has_link(content: Any) -> bool:
    if isinstance(content, list):
        return any(map(_has_link, content))
    if not isinstance(content, dict):
        return False
    links = (content.get(name) for name in _LINKS)
    return any(isinstance(link, str) and not link.startswith("data:") for link in links) or any(
        _has_link(content.get(name))
        for name in ("content", "output", "source", "image_url", "file")
    )


def _origin(url: str) -> str:
    return urlsplit(url).netloc.lower()
