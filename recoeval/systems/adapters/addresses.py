"""Secrets that were typed into a URL or a header, which must still reach no file or message."""

import base64
import re
from urllib.parse import unquote

from recoeval.formats.text.secrets import remember_secret

HIDDEN = "[hidden]"
_SECRET_NAME = (
    r"token|secret|password|passwd|pwd|\bauth|authorization|cookie|\bsig|signature|credentials?|jwt"
    r"|(?:\b|api_?|access_?|secret_?|auth_?)key"
)
_USER_INFO = re.compile(r"^((?:\w+://)?)([^/?#]*)@")
_SECRET_PARAMETER = re.compile(rf"([?&][^=&]*(?:{_SECRET_NAME})=)([^&#]+)", re.IGNORECASE)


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


def public_url(url: str) -> str:
    return _SECRET_PARAMETER.sub(rf"\1{HIDDEN}", _USER_INFO.sub(r"\1", url))
