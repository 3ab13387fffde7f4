"""Secrets that were typed into a request's settings, which must reach no file or message."""

import base64
import re
from typing import Any
from urllib.parse import unquote

from recoeval.formats.text.secrets import remember_secret
from recoeval.systems.adapters.templates import NAMES, is_placeholder

HIDDEN = "[hidden]"
_SECRET_NAME = (
    r"token|secret|password|passwd|pwd|\bauth|authorization|cookie|\bsig|signature|credentials?|jwt"
    r"|(?:\b|api_?|access_?|secret_?|auth_?)key"
)
_USER_INFO = re.compile(r"^((?:\w+://)?)([^/?#]*)@")
_PLACEHOLDER = rf"\$(?:{'|'.join(NAMES)})(?:[.&#]|$)"
_SECRET_PARAMETER = re.compile(
    rf"([?&][^=&]*(?:{_SECRET_NAME})=)(?!{_PLACEHOLDER})([^&#]+)", re.IGNORECASE
)
_SECRET_KEY = re.compile(rf"(?:{_SECRET_NAME})$", re.IGNORECASE)
_SMALLEST_SECRET_NUMBER = 100_000


def is_secret_header(name: str) -> bool:
    return re.search(rf"(?:{_SECRET_NAME}|session(?:-?id)?)\b", name, re.IGNORECASE) is not None


def remember_header(name: str, value: str) -> None:
    if is_secret_header(name) and "${" not in value:
        # A server may echo the token without the word `Bearer`.
        for secret in (value.strip(), *value.split()[-1:]):
            remember_secret(secret)


def remember_url(url: str) -> None:
    if "${" in url:
        return
    secrets = [match[2] for match in _SECRET_PARAMETER.finditer(url)]
    if match := _USER_INFO.match(url):
        user, _, password = match[2].partition(":")
        basic = base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace"))
        secrets += [f"{match[2]}@", password or user, basic.decode()]
    for secret in secrets:
        remember_secret(secret)
        remember_secret(unquote(secret))


def public_data(data: Any, *, is_secret: bool = False, is_nested: bool = False) -> Any:
    """A body or query parameters, with what stands under a secret's name hidden and remembered."""
    if isinstance(data, dict):
        # Further down, `key` is how filters name a field, and what follows it decides results.
        named = {key for key in data if _SECRET_KEY.search(key)} - ({"key"} if is_nested else set())
        return {
            key: public_data(entry, is_secret=is_secret or key in named, is_nested=True)
            for key, entry in data.items()
        }
    if isinstance(data, list):
        return [public_data(entry, is_secret=is_secret, is_nested=True) for entry in data]
    is_text = isinstance(data, str) and data and not is_placeholder(data)
    if not is_secret or not (is_text or (type(data) is int and data >= _SMALLEST_SECRET_NUMBER)):
        return data
    remember_header("secret", str(data))
    return HIDDEN


def public_url(url: str) -> str:
    return _SECRET_PARAMETER.sub(rf"\1{HIDDEN}", _USER_INFO.sub(r"\1", url))
