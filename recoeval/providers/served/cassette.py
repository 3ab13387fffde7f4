"""The cassette: a line of JSON for each reply, with the request that led to it."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from recoeval.io.files import locked
from recoeval.model.errors import InputError
from recoeval.model.records.record import StoredKind
from recoeval.model.secrets import HIDDEN, Hider, Reach, hide_settings, known_secrets

# Each line has its own format, since recording again appends to an older file.
CASSETTE = StoredKind(
    "cassette", "check provider.cassette; after a merge, keep the lines of both sides"
)
# One of `text`, `vector`, or `error` for a reply that was paid for and is of no use.
Reply = dict[str, Any]


@dataclass
class Recording:
    """The contents of a cassette.

    `replies` maps a key to each job's reply, the latest last. `shapes` lists the distinct request
    settings, and `judge_shapes` those of judges with their own model.
    """

    replies: dict[str, dict[str, Reply]] = field(default_factory=dict)
    shapes: list[dict[str, Any]] = field(default_factory=list)
    judge_shapes: list[dict[str, Any]] = field(default_factory=list)

    def find(self, key: str, job: str) -> Reply | None:
        """Return this job's reply, or else the latest. Jobs may differ in their replies."""
        by_job = self.replies.get(key, {})
        return by_job.get(job) or next(reversed(by_job.values()), None)


def read_cassette(path: Path) -> Recording:
    try:
        status = path.stat()
        return _read(path, path.resolve(), status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise InputError(
            f"cannot read the cassette: {error.strerror}",
            str(path),
            "check provider.cassette, or record one with provider=live",
        ) from None


@lru_cache(maxsize=1)
def _read(path: Path, *_version: object) -> Recording:
    recording, torn = Recording(), []
    with path.open("rb") as stream:
        for number, raw in enumerate(stream, 1):
            line = raw.removeprefix(b"\xef\xbb\xbf").strip(b" \t\r\n\0")
            try:
                if line:
                    _add(recording, orjson.loads(line), f"{path}, line {number}")
            except orjson.JSONDecodeError:
                if not line.startswith(b"{"):
                    raise _foreign(f"{path}, line {number}") from None
                torn.append(number)
    if torn:
        logging.getLogger(__name__).warning(
            "%s: skipped %d half-written line(s), the first at line %d. Only those calls are lost.",
            *(path, len(torn), torn[0]),
        )
    return recording


def _foreign(place: str) -> InputError:
    return InputError("this is not a line of a cassette", place, CASSETTE.repair)


def _add(recording: Recording, entry: Any, place: str) -> None:
    if not isinstance(entry, dict) or "format" not in entry:
        raise _foreign(place)
    entry = CASSETTE.upgraded(entry, place)
    try:
        reply, shape = dict(entry["reply"]), dict(entry["settings"])
        if entry["service"] == "embeddings":
            reply["vector"] = np.array(reply["vector"], np.float32)
        elif not isinstance(reply.get("error") or reply["text"], str):
            raise _foreign(place)
        if "hidden" in reply:
            reply["hidden"] = [[int(start), str(tag)] for start, tag in reply["hidden"]]
        by_job = recording.replies.setdefault(entry["key"], {})
        by_job.pop(entry["job"], None)
        by_job[entry["job"]] = reply
    except (KeyError, TypeError, ValueError):
        raise _foreign(place) from None
    shapes = recording.judge_shapes if entry.get("role") == "judge" else recording.shapes
    if shape not in shapes:
        shapes.append(shape)


def append(path: Path, entries: Sequence[Mapping[str, Any]]) -> None:
    """Append entries and sync them to disk, since they were paid for."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    head = {"format": CASSETTE.version}
    lines = b"".join(orjson.dumps({**head, **entry}, option=options) for entry in entries)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as stream, locked(path):
            if lines and stream.seek(0, os.SEEK_END):
                stream.seek(-1, os.SEEK_END)
                lines = lines if stream.read(1) == b"\n" else b"\n" + lines
            stream.write(lines)
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise InputError(
            f"cannot write the cassette: {error.strerror}",
            str(path),
            "set provider.cassette to a writable file with free space",
        ) from None


class EntryHider:
    """Keeps secrets out of a cassette without changing what a replay gives."""

    def __init__(self, shape: Mapping[str, Any]) -> None:
        settings = hide_settings(dict(shape))
        # A replay needs the model's settings, so they are no secret even if a variable held them.
        public = [value for value in settings.values() if isinstance(value, str)]
        public += _plain_options(settings.get("options"))
        shown = {own for own in known_secrets() if any(own in value for value in public)}
        self._in_requests = Hider(known_secrets() - shown)
        self._in_replies = Hider(known_secrets(Reach.REPLIES) - shown).pattern
        self.settings = self.data(settings)

    def data(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self.data(name): self.data(entry) for name, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(entry) for entry in value]
        return self._in_requests(value) if isinstance(value, str) else value

    def reply(self, reply: Reply) -> Reply:
        """Hide the secrets in a reply, and list each one's position and tag under `hidden`."""
        if "text" not in reply or "hidden" in reply:
            return reply
        text = reply["text"]
        places = [[found.start(), _tag(found[0])] for found in self._in_replies.finditer(text)]
        if not places:
            return reply
        return reply | {"text": self._in_replies.sub(HIDDEN, text), "hidden": places}


def restored(reply: Reply) -> Reply:
    """Return the reply as the server sent it, or as it is if this environment lacks a secret."""
    if "hidden" not in reply:
        return reply
    by_tag, text = {_tag(secret): secret for secret in known_secrets()}, reply["text"]
    for start, tag in reply["hidden"]:
        if tag not in by_tag:
            return reply
        text = text[:start] + by_tag[tag] + text[start + len(HIDDEN) :]
    return {name: value for name, value in reply.items() if name != "hidden"} | {"text": text}


def _tag(secret: str) -> str:
    """Return a hash that tells a run's few secrets apart, but is too short to confirm a guess."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:4]


def _plain_options(value: Any) -> Iterator[str]:
    """Yield the options of one word, such as `medium` or `json_object`."""
    if isinstance(value, Mapping):
        for entry in value.values():
            yield from _plain_options(entry)
    elif isinstance(value, str) and re.fullmatch(r"[a-z_]{1,16}", value):
        yield value
