"""The settings that say where a model is served and what it costs. None may hold a key."""

import re
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, NonNegativeFloat

from recoeval.core.secrets import remember
from recoeval.core.settings import FreeForm, Settings, Text

# These would undo the token limit that the budget relies on, or change the form of the reply.
_OUR_FIELDS = {"model", "messages", "n", "best_of", "stream", "max_tokens", "max_completion_tokens"}


class Prices(Settings):
    """US dollars for a million tokens, or for a minute of audio."""

    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    embedding: NonNegativeFloat | None = None
    audio_minute: NonNegativeFloat | None = None


def _is_a_name(name: str) -> str:
    looks_like_a_key = len(name) > 30 and name not in (name.upper(), name.lower())
    if looks_like_a_key or not re.fullmatch(r"[A-Za-z_]\w*", name):
        remember(name)
        raise ValueError("give the name of an environment variable, not the key itself")
    return name


def _is_an_address(url: str) -> str:
    parts = urlsplit(url)
    names = " ".join(name for name, _ in parse_qsl(parts.query))
    if "@" in parts.netloc or re.search("key|token|secret|password", names, re.IGNORECASE):
        remember(url)
        raise ValueError("a key belongs in the variable that api_key_env names")
    is_plain = url.isprintable() and " " not in url
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.port == 0
        or not is_plain
    ):
        raise ValueError("an address such as http://127.0.0.1:8080/v1 is needed")
    return url


def _leave_our_fields(options: dict[str, Any]) -> dict[str, Any]:
    if taken := sorted(_OUR_FIELDS & set(options)):
        raise ValueError(f"{taken[0]} cannot be set among the options")
    return options


KeyVariable = Annotated[Text, AfterValidator(_is_a_name)]
BaseUrl = Annotated[Text, AfterValidator(_is_an_address)]
ChatOptions = Annotated[FreeForm, AfterValidator(_leave_our_fields)]
