"""Replaces ids and slice values by keyed hashes in what gets committed or posted.

The key is RECOEVAL_REDACT_KEY, or else is derived from the data and stored in a vault that the same
data opens. docs/drift.md states the guarantee.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from recoeval.measures.comparison import MIN_SLICE
from recoeval.model.hashing import compact_json
from recoeval.model.records.outcome import Outcome, Summary
from recoeval.model.records.report import FEW_QUERIES
from recoeval.model.records.results import BaselineHead, JobProvenance, Questions, Results, Vault
from recoeval.store.migrations import FORMER_DEFAULT_KEY
from recoeval.store.vault import as_bytes, as_number, key_id, locked, unlocked

_KEY_VARIABLE = "RECOEVAL_REDACT_KEY"
KEYS_WITH_IDS = ("case.seed_items", "case.constraints")
HIDDEN_SLICE = re.compile(r"(.*)=hidden-[0-9a-f]{8}", re.DOTALL)
_ID_FIELDS = ("id", "title")
_BLOCK = 64
# How many queries, or values of a column, open a vault.
_NEEDED = 6
# Under drift.queries=unpaired the queries are expected to differ, so a long search is in vain.
_TRIES, _TRIES_IF_UNPAIRED = 30_000, 500
_Value = TypeVar("_Value")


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
        """A public name for the key, which shows whether two files share it."""
        return self("recoeval key id") if self.key else "no-key"

    def each(self, ids: Iterable[str]) -> list[str]:
        ids = list(ids)
        hashes = {identifier: self(identifier) for identifier in set(ids)}
        return list(map(hashes.__getitem__, ids))

    def slice(self, label: str) -> str:
        return f"{label.partition('=')[0]}=hidden-{self(label)[:8]}"


class _DataKey(Redactor):
    """A redactor whose key is derived from the data."""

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


def _users_key() -> Redactor | None:
    key = os.environ.get(_KEY_VARIABLE, "").encode(errors="replace")
    return Redactor(key) if key else None


def _secrets(results: Results) -> _Secrets | None:
    """Return the data's secrets, or None for an old run folder that lacks digests or a salt."""
    questions, salt = results.questions, results.report.case.salt
    if questions.digests is None or (salt is None and len(questions.ids) < FEW_QUERIES):
        return None
    if questions not in _KNOWN:
        pairs = zip(questions.ids, questions.digests, strict=True)
        contents = (f"{digest}/{query}".encode() for query, digest in pairs)
        _KNOWN[questions] = _Secrets(list(map(as_number, contents)))
    return _KNOWN[questions]


def _salted(numbers: list[int], results: Results, count: int) -> list[int]:
    """Mix the corpus's salt into the numbers, if `count` queries are few enough to guess."""
    if count >= FEW_QUERIES:
        return numbers
    salt = (results.report.case.salt or "").encode()
    return [as_number(salt + as_bytes(number)) for number in numbers]


def own_redactor(results: Results) -> Redactor:
    """Return a redactor with the user's key, or else with a key derived from these results."""
    if (given := _users_key()) is not None:
        return given
    if (secrets := _secrets(results)) is None:
        content = [results.provenance.queries_sha256, results.responses.items.flat]
        return _DataKey(as_number(compact_json(content)))
    return _DataKey(_salted([secrets.key.number], results, len(secrets.numbers))[0])


def redactor_of(head: BaselineHead, results: Results) -> Redactor | None:
    """Return the redactor that hashed a baseline, or None if it has real ids or an unknown key."""
    if head.redaction is None:
        return None
    if head.vault is None:
        known = Redactor(FORMER_DEFAULT_KEY), _users_key()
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
    """Return the key for a new baseline, and its vault if the key comes from the data.

    The key of the replaced baseline is kept, so that `diff` can pair their queries.
    """
    redactor, secrets = own_redactor(results), _secrets(results)
    if secrets is None or not isinstance(redactor, _DataKey):
        return redactor, None
    if replaced is not None and isinstance(kept := redactor_of(replaced, results), _DataKey):
        redactor = kept
    numbers = _salted(secrets.numbers, results, len(secrets.numbers))
    return redactor, locked(redactor.number, numbers, min(_NEEDED, (len(numbers) + 1) // 2))


def _labels_of(column: str, results: Results) -> list[str]:
    """Return the labels of a column's slices, the largest slice first."""
    slices = results.questions.slices
    own = (label for label in slices if label.startswith(f"{column}="))
    return sorted(own, key=lambda label: (-len(slices[label]), label))


def column_key_to_store(
    column: str, results: Results, main: Redactor
) -> tuple[Redactor, Vault] | None:
    """Return a key and a vault for one column's slices.

    Other questions can open this vault if they have the same values in the column.
    """
    labels, slices = _labels_of(column, results), results.questions.slices
    if len(labels) < 2:
        return None
    tested = labels[: max(2, sum(len(slices[label]) >= MIN_SLICE for label in labels))]
    key = as_number(main.key + column.encode())
    numbers = [as_number(label.encode()) for label in tested]
    return _DataKey(key), locked(key, numbers, min(_NEEDED, len(numbers)))


def column_redactor_of(head: BaselineHead, column: str, results: Results) -> Redactor | None:
    if (stored := head.slice_vaults.get(column)) is None:
        return None
    numbers = [as_number(label.encode()) for label in _labels_of(column, results)]
    key = unlocked(stored, numbers, _TRIES_IF_UNPAIRED)
    return None if key is None else _DataKey(key)


def without_data() -> Callable[[str], str]:
    """Return a function that hides ids without the data: by the user's key, or by numbers."""
    numbers: dict[str, str] = {}
    return _users_key() or (lambda text: numbers.setdefault(text, f"hidden-{len(numbers) + 1}"))


def hidden_config(config: Mapping[str, Any], hide: Callable[[str], str]) -> dict[str, Any]:
    """Return the config with the item ids of its seeds and constraints hidden."""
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
    """Name the parts of the inputs whose plain hash would confirm a guess of a few ids."""
    rules = results.config["case"]["constraints"]
    is_guessable = {
        "queries": len(results.questions.ids) < FEW_QUERIES,
        "request": any(rule["field"] in _ID_FIELDS for rule in rules),
    }
    return [part for part, is_so in is_guessable.items() if is_so]


def inputs_to_post(results: Results) -> str:
    """Return the fingerprint of the inputs, keyed if it could confirm a guess of a few ids."""
    inputs = results.report.fingerprints.inputs
    return own_redactor(results)(inputs) if results.redact and guessable_parts(results) else inputs


def slice_hider(results: Results, redactor: Redactor) -> Callable[[_Value], _Value]:
    """Return a function that hides, throughout a record, the slices that the user did not name."""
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
    """Return the summary without the slice values and fingerprint that `output.redact` hides."""
    made, results = summary.provenance, summary.single.results if summary.single else None
    if isinstance(made, JobProvenance) and results is not None:
        plain, keyed = results.report.fingerprints.inputs[:12], inputs_to_post(results)[:12]
        made = replace(made, dataset_version=made.dataset_version.replace(plain, keyed))
    return replace(summary, jobs=list(map(_job_to_post, summary.jobs)), provenance=made)


def _job_to_post(job: Outcome) -> Outcome:
    results = job.results
    if results is None or not job.label.redact or not results.report.case.unnamed_slices:
        return job
    hide = slice_hider(results, own_redactor(results))
    questions = replace(results.questions, slices=hide(dict(results.questions.slices)))
    results = replace(results, report=hide(results.report), questions=questions)
    return replace(job, results=results, verdict=hide(job.verdict))
