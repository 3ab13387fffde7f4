"""Hashes in place of ids, for what gets committed or posted."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

KEY_VARIABLE = "RECOEVAL_REDACT_KEY"
KEYS_WITH_IDS = ("case.seed_items", "case.constraints")
_ID_FIELDS = ("id", "title")
_BLOCK = 64


class Redactor:
    """Without a key in the environment, an id that can be guessed can be found from its hash."""

    def __init__(self) -> None:
        self._key = os.environ.get(KEY_VARIABLE, "").encode(errors="replace")
        # HMAC-SHA256 (RFC 2104) with the key set up once, which the module `hmac` does for each id.
        key = self._key if len(self._key) <= _BLOCK else hashlib.sha256(self._key).digest()
        self._inner, self._outer = (
            hashlib.sha256(bytes(byte ^ pad for byte in key.ljust(_BLOCK, b"\0")))
            for pad in (0x36, 0x5C)
        )

    def __call__(self, identifier: str) -> str:
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(identifier.encode())
        outer.update(inner.digest())
        return outer.hexdigest()[:12]

    @property
    def key_id(self) -> str:
        """Tells whether two files were hashed with the same key."""
        return self("recoeval key id") if self._key else "no-key"

    def each(self, ids: Iterable[str]) -> list[str]:
        ids = list(ids)
        hashes = {identifier: self(identifier) for identifier in set(ids)}
        return list(map(hashes.__getitem__, ids))

    def config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """A config names items as seeds and in constraints."""
        case = dict(config["case"])
        if isinstance(case.get("seed_items"), list):
            case["seed_items"] = self.each(case["seed_items"])
        case["constraints"] = [
            rule | {key: self.each(rule[key]) for key in ("exclude", "include") if rule.get(key)}
            if rule["field"] in _ID_FIELDS
            else rule
            for rule in case["constraints"]
        ]
        return {**config, "case": case}
