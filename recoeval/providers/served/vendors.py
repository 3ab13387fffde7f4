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
    has_own_url = vendor.own_url() != vendor.default_url
    is_anthropics = key_name in ANTHROPIC.key_names or (
        base_url is not None
        and _origin(base_url) in (_origin(ANTHROPIC.own_url()), _origin(ANTHROPIC.default_url))
        and _origin(base_url) != _origin(OPENAI.own_url())
        and urlsplit(base_url).hostname not in LOOPBACK
    )
    is_local = base_url is not None and urlsplit(base_url).hostname in LOOPBACK
    if vendor is OPENAI:
        if not is_anthropics or (is_local and not has_own_url):
            return base_url or own[0], own[1] if is_anthropics else key_name
    elif base_url and not has_own_url and (is_anthropics or is_local):
        return base_url, own[1] if key_name in OPENAI.key_names else key_name
    return own


def _origin(url: str) -> str:
    return urlsplit(url).netloc.lower()
