"""Where a call of the user's own client is sent, and with which key."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

LOOPBACK = ("localhost", "127.0.0.1", "::1")
BEARER_OF_ANTHROPIC = "ANTHROPIC_AUTH_TOKEN"
# The values that the proxy has replaced in this process, while it runs the caller's own code.
replaced_variables: dict[str, str | None] = {}


def variable(name: str) -> str:
    """An environment variable as the user set it."""
    return (replaced_variables.get(name, os.environ.get(name)) or "").strip()


class Vendor(NamedTuple):
    """The variables that a vendor's clients read, in the order of precedence.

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
    """The root of the API and the key's variable, given the provider's settings for both.

    The provider's server takes the calls of the vendor whose API it has. A server on this machine
    may have both. All other calls go where the client would have sent them.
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


def _origin(url: str) -> str:
    return urlsplit(url).netloc.lower()
