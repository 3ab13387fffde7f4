"""Keeping secrets out of a cassette, without changing what a replay gives."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from recoeval.formats.text.secrets import HIDDEN, known_secrets, pattern_of, spellings
from recoeval.providers.served.cassette import Reply

_CREDENTIAL_NAME = re.compile(r"key|token|secret|passw|auth|credential|cookie", re.IGNORECASE)
_PLAIN_OPTION = re.compile(r"[a-z_]{1,16}")  # Such as `medium` or `json_object`.


class Hider:
    """A replay needs the model's settings, so they are no secret even if a variable held them."""

    def __init__(self, shape: Mapping[str, Any], api_key: str) -> None:
        public = [value for value in shape.values() if isinstance(value, str)]
        public += _plain_options(shape.get("options"))
        known = known_secrets()
        shown = {secret for secret in known if any(secret in value for value in public)}
        self._secrets = pattern_of(known - (shown - spellings(api_key)))

    def data(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self.data(name): self.data(entry) for name, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(entry) for entry in value]
        return self._secrets.sub(HIDDEN, value) if isinstance(value, str) else value

    def reply(self, reply: Reply) -> Reply:
        """`hidden` has the place that each secret had in the text, and a tag to find it by."""
        if "text" not in reply or "hidden" in reply:
            return reply
        places = [
            [found.start(), _tag(found[0])] for found in self._secrets.finditer(reply["text"])
        ]
        return reply | {"text": self.data(reply["text"]), "hidden": places} if places else reply


def restored(reply: Reply) -> Reply:
    """The reply as the server sent it. It stays as it is if this environment lacks a secret."""
    if "hidden" not in reply:
        return reply
    by_tag, text = {_tag(secret): secret for secret in known_secrets()}, reply["text"]
    for start, tag in reply["hidden"]:
        if tag not in by_tag:
            return reply
        text = text[:start] + by_tag[tag] + text[start + len(HIDDEN) :]
    return {name: value for name, value in reply.items() if name != "hidden"} | {"text": text}


def _tag(secret: str) -> str:
    """Enough to tell a run's few secrets apart, and too short to identify one among guesses."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:4]


def _plain_options(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, entry in value.items():
            if not _CREDENTIAL_NAME.search(name):
                yield from _plain_options(entry)
    elif isinstance(value, str) and _PLAIN_OPTION.fullmatch(value):
        yield value
