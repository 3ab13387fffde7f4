"""Hashes in place of ids and slice values, for what gets committed or posted.

The key is RECOEVAL_REDACT_KEY, or else comes from the data. docs/drift.md has the guarantee.
"""

import hashlib
import os
import random
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cache, cached_property
from hashlib import blake2b
from math import comb
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from recoeval.measures.comparison import MIN_SLICE
from recoeval.model.hashing import compact_json
from recoeval.model.records.outcome import Outcome, Summary
from recoeval.model.records.report import FEW_QUERIES
from recoeval.model.records.results import BaselineHead, JobProvenance, Questions, Results, Vault

KEY_VARIABLE = "RECOEVAL_REDACT_KEY"
KEYS_WITH_IDS = ("case.seed_items", "case.constraints")
HIDDEN_SLICE = re.compile(r"(.*)=hidden-[0-9a-f]{8}", re.DOTALL)
_ID_FIELDS = ("id", "title")
_BLOCK = 64
# How many queries, or values of a column, open a vault.
_NEEDED = 6
# Under drift.queries=unpaired the queries are expected to differ, so a long search is in vain.
_TRIES, _TRIES_IF_UNPAIRED = 30_000, 500
_Value = TypeVar("_Value")

_PRIME, _WIDTH = 2**127 - 1, 16
# The expected number of roots, which keeps a vault at about 2 kB.
_SAMPLE = 96
# How many numbers complete the same `needed - 1` in one try.
_LAST_ONES = 12


class Redactor:
    """Hashes ids with one key."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        # HMAC-SHA256 (RFC 2104) with the key set up once, which the module `hmac` does for each id.
        key = key if len(key) <= _BLOCK else hashlib.sha256(key).digest()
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
        return self("recoeval key id") if self.key else "no-key"

    def each(self, ids: Iterable[str]) -> list[str]:
        ids = list(ids)
        hashes = {identifier: self(identifier) for identifier in set(ids)}
        return list(map(hashes.__getitem__, ids))

    def slice(self, label: str) -> str:
        return f"{label.partition('=')[0]}=hidden-{self(label)[:8]}"


def _users_key() -> Redactor | None:
    key = os.environ.get(KEY_VARIABLE, "").encode(errors="replace")
    return Redactor(key) if key else None


class _DataKey(Redactor):
    def __init__(self, number: int) -> None:
        super().__init__(as_bytes(number))
        self.number = number

    @property
    def key_id(self) -> str:
        return key_id(self.number)


@dataclass
class _Secrets:
    """What only a holder of the data has: a number for each query, from its id and its content."""

    numbers: list[int]
    opened: dict[Vault, Redactor | None] = field(default_factory=dict)

    @cached_property
    def key(self) -> _DataKey:
        return _DataKey(as_number(b"".join(map(as_bytes, self.numbers))))


_KNOWN: WeakKeyDictionary[Questions, _Secrets] = WeakKeyDictionary()


def _secrets(results: Results) -> _Secrets | None:
    """None for an old run folder, which lacks the digests or the salt."""
    questions, salt = results.questions, results.report.case.salt
    if questions.digests is None or (salt is None and len(questions.ids) < FEW_QUERIES):
        return None
    if questions not in _KNOWN:
        pairs = zip(questions.ids, questions.digests, strict=True)
        contents = (f"{digest}/{query}".encode() for query, digest in pairs)
        _KNOWN[questions] = _Secrets(list(map(as_number, contents)))
    return _KNOWN[questions]


def _salted(numbers: list[int], results: Results, count: int) -> list[int]:
    """For a baseline of `count` queries. A few are too easy to guess, so the corpus counts too."""
    if count >= FEW_QUERIES:
        return numbers
    salt = (results.report.case.salt or "").encode()
    return [as_number(salt + as_bytes(number)) for number in numbers]


def own_redactor(results: Results) -> Redactor:
    """The user's key, or one that follows from these results' data."""
    if (given := _users_key()) is not None:
        return given
    if (secrets := _secrets(results)) is None:
        content = [results.provenance.queries_sha256, results.responses.items.flat]
        return _DataKey(as_number(compact_json(content)))
    return _DataKey(_salted([secrets.key.number], results, len(secrets.numbers))[0])


def redactor_of(head: BaselineHead, results: Results) -> Redactor | None:
    """The one that hashed this baseline. None if it has real ids, or its key is not at hand."""
    if head.redaction is None:
        return None
    if head.vault is None:
        # Without the variable, releases up to 0.2.0 hashed with an empty key.
        known = Redactor(b""), _users_key()
        return next((own for own in known if own and own.key_id == head.redaction), None)
    if (secrets := _secrets(results)) is None:
        return None
    if head.vault not in secrets.opened:
        is_unpaired = results.config["drift"].get("queries") == "unpaired"
        numbers = _salted(secrets.numbers, results, head.vault.size)
        key = unlocked(head.vault, numbers, _TRIES_IF_UNPAIRED if is_unpaired else _TRIES)
        secrets.opened[head.vault] = None if key is None else _DataKey(key)
    return secrets.opened[head.vault]


def key_to_store(results: Results, replaced: BaselineHead | None) -> tuple[Redactor, Vault | None]:
    """The key for a new baseline, and its vault if it comes from the data.

    It keeps the key of the baseline that it replaces, so that `diff` can pair their queries.
    """
    redactor, secrets = own_redactor(results), _secrets(results)
    if secrets is None or not isinstance(redactor, _DataKey):
        return redactor, None
    if replaced is not None and isinstance(kept := redactor_of(replaced, results), _DataKey):
        redactor = kept
    numbers = _salted(secrets.numbers, results, len(secrets.numbers))
    return redactor, locked(redactor.number, numbers, min(_NEEDED, (len(numbers) + 1) // 2))


def _labels_of(column: str, results: Results) -> list[str]:
    """The largest slice first."""
    slices = results.questions.slices
    own = (label for label in slices if label.startswith(f"{column}="))
    return sorted(own, key=lambda label: (-len(slices[label]), label))


def column_key_to_store(
    column: str, results: Results, main: Redactor
) -> tuple[Redactor, Vault] | None:
    """A key for one column's slices that other questions can open, by having the same values."""
    labels, slices = _labels_of(column, results), results.questions.slices
    if len(labels) < 2:
        return None
    tested = labels[: max(2, sum(len(slices[label]) >= MIN_SLICE for label in labels))]
    key, numbers = (
        as_number(main.key + column.encode()),
        [as_number(own.encode()) for own in tested],
    )
    return _DataKey(key), locked(key, numbers, min(_NEEDED, len(numbers)))


def column_redactor_of(head: BaselineHead, column: str, results: Results) -> Redactor | None:
    if (stored := head.slice_vaults.get(column)) is None:
        return None
    numbers = [as_number(label.encode()) for label in _labels_of(column, results)]
    key = unlocked(stored, numbers, _TRIES_IF_UNPAIRED)
    return None if key is None else _DataKey(key)


def without_data() -> Callable[[str], str]:
    """Hides ids where no data is at hand: by the user's key, or else by numbering them."""
    numbers: dict[str, str] = {}
    return _users_key() or (lambda text: numbers.setdefault(text, f"hidden-{len(numbers) + 1}"))


def hidden_config(config: Mapping[str, Any], hide: Callable[[str], str]) -> dict[str, Any]:
    """A config names items as seeds and in constraints."""
    case = dict(config["case"])
    if isinstance(case.get("seed_items"), list):
        case["seed_items"] = list(map(hide, case["seed_items"]))
    case["constraints"] = [
        rule | {key: list(map(hide, rule[key])) for key in ("exclude", "include") if rule.get(key)}
        if rule["field"] in _ID_FIELDS
        else rule
        for rule in case["constraints"]
    ]
    return {**config, "case": case}


def guessable_parts(results: Results) -> list[str]:
    """The parts of the inputs whose plain hash would confirm a guess of a few ids."""
    rules = results.config["case"]["constraints"]
    is_guessable = {
        "queries": len(results.questions.ids) < FEW_QUERIES,
        "request": any(rule["field"] in _ID_FIELDS for rule in rules),
    }
    return [part for part, is_so in is_guessable.items() if is_so]


def inputs_to_post(results: Results) -> str:
    """The fingerprint of the inputs, keyed where a guess of a few ids could be tested on it."""
    inputs = results.report.fingerprints.inputs
    return own_redactor(results)(inputs) if results.redact and guessable_parts(results) else inputs


def slice_hider(results: Results, redactor: Redactor) -> Callable[[_Value], _Value]:
    """Hides the values of the slices that the user did not name, in all texts of a record."""
    prefixes = tuple(f"{column}=" for column in results.report.case.unnamed_slices)
    labels = [label for label in results.questions.slices if label.startswith(prefixes)]
    if not labels:
        return lambda value: value
    pattern = re.compile("|".join(map(re.escape, sorted(labels, key=len, reverse=True))))

    def hide(value: Any) -> Any:
        if isinstance(value, str):
            return pattern.sub(lambda found: redactor.slice(found[0]), value)
        if isinstance(value, dict):
            return {hide(key): hide(own) for key, own in value.items()}
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(hide, value))
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **hide(vars(value)))
        return value

    return hide


def to_post(summary: Summary) -> Summary:
    """The summary without the slice values and the fingerprint that `output.redact` hides."""
    made, results = summary.provenance, summary.single.results if summary.single else None
    if isinstance(made, JobProvenance) and results is not None:
        plain, keyed = results.report.fingerprints.inputs[:12], inputs_to_post(results)[:12]
        made = replace(made, dataset_version=made.dataset_version.replace(plain, keyed))
    return replace(summary, jobs=list(map(_to_post, summary.jobs)), provenance=made)


def _to_post(job: Outcome) -> Outcome:
    results = job.results
    if results is None or not job.label.redact or not results.report.case.unnamed_slices:
        return job
    hide = slice_hider(results, own_redactor(results))
    questions = replace(results.questions, slices=hide(dict(results.questions.slices)))
    results = replace(results, report=hide(results.report), questions=questions)
    return replace(job, results=results, verdict=hide(job.verdict))


# A key that is stored in the open, and that only a holder of several secrets can get back.
#
# This is the fuzzy vault of Juels and Sudan, in the compact form of Dodis, Ostrovsky, Reyzin and
# Smith ("Fuzzy Extractors", 2008, section 6.2). Each secret is hashed to a number modulo a prime.
# The vault is the polynomial that has a sample of these numbers as roots, without its lowest
# `needed - 1` coefficients and with the key added to the next one. At those roots it therefore
# equals a polynomial of degree `needed - 1` whose leading coefficient is the key. Any `needed`
# roots determine that one. Fewer give a random number, as do any `needed` numbers of which one is
# no root.


def as_number(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=_WIDTH).digest()) % _PRIME


def as_bytes(number: int) -> bytes:
    return number.to_bytes(_WIDTH)


def key_id(key: int) -> str:
    return blake2b(as_bytes(key), digest_size=12, person=b"key id").hexdigest()


def _sample(numbers: Sequence[int], count: int, nonce: bytes) -> list[int]:
    """The bound follows from the count alone. One taken from a secret would give it away."""
    bound = _PRIME * _SAMPLE // count
    return sorted({as_number(nonce + as_bytes(number)) for number in numbers if number < bound})


def locked(key: int, numbers: Sequence[int], needed: int) -> Vault:
    """A vault that opens for any `needed` of these numbers."""
    # Git keeps the earlier vaults, and two with most roots in common would give away the others.
    nonce = as_bytes(as_number(b"nonce" + b"".join(map(as_bytes, [key, *numbers]))))
    coefficients = [1]
    for root in _sample(numbers, len(numbers), nonce):
        pairs = zip([0, *coefficients], [*coefficients, 0], strict=True)
        coefficients = [(lower - root * own) % _PRIME for lower, own in pairs]
    first, *rest = coefficients[needed - 1 :]
    text = b64encode(nonce + b"".join(map(as_bytes, [(first + key) % _PRIME, *rest]))).decode()
    return Vault(key_id(key), len(numbers), needed, text)


def unlocked(vault: Vault, numbers: Sequence[int], tries: int) -> int | None:
    """The key, if enough of the vault's secrets are among these numbers."""
    needed, count, content = vault.needed, vault.size, b64decode(vault.polynomial)
    nonce, *parts = (content[at : at + _WIDTH] for at in range(0, len(content), _WIDTH))
    stored = list(map(int.from_bytes, parts))
    xs = _sample(numbers, count, nonce)
    ys = [_value_at(x, stored) * pow(x, needed - 1, _PRIME) % _PRIME for x in xs]

    @cache
    def inverse(one: int, other: int) -> int:
        return pow(xs[one] - xs[other], -1, _PRIME)

    draw = random.Random(0)
    for _ in range(min(tries, 30 * comb(len(xs), needed))):
        chosen = draw.sample(range(len(xs)), min(len(xs), needed - 1 + _LAST_ONES))
        points = [(at, ys[at]) for at in chosen]
        # Newton's divided differences. The last of them is the leading coefficient.
        for _ in range(needed - 1):
            pivot, level = points.pop()
            points = [(at, (y - level) * inverse(at, pivot) % _PRIME) for at, y in points]
        for _, key in points:
            if key_id(key) == vault.key_id:
                return key
    return None


def _value_at(x: int, coefficients: Sequence[int]) -> int:
    value = 0
    for coefficient in reversed(coefficients):
        value = (value * x + coefficient) % _PRIME
    return value
