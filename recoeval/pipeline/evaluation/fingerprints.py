"""A prepared case, and the four fingerprints of a job.

Each fingerprint is a hash over named parts, so that a difference can be named. Each query also has
a short digest, by which a baseline recognises it when other queries have changed.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from recoeval.io.words import plain
from recoeval.measures.measure import Measure
from recoeval.model.arrays import Ints
from recoeval.model.case import COLUMNS, Case, Request
from recoeval.model.columns import FIELDS, ITEM_SETS, Fingerprint, Hashes
from recoeval.model.context import Memo
from recoeval.model.corpus import Corpus, DeferredInteractions, Interactions
from recoeval.model.hashing import Digest
from recoeval.model.job import Job
from recoeval.model.records.report import SELF_MATCHES_KEPT
from recoeval.model.records.results import Responses, responses_hash, values_hash
from recoeval.model.secrets import hide_settings

# The order and the names under which release 0.2.0 hashed its columns. Both are frozen. A column
# that is not listed comes after these, under its own name, and only in a case that has it.
_FIRST_COLUMNS = {
    "queries": (
        "ids",
        "texts",
        "history",
        "folds",
        "user_fields",
        "seed_items",
        "audio",
        "profiles",
    ),
    "judgments": (
        *("grades", "extra_ids", "relevant_from", "unanswerable"),
        *("answers", "transcripts", "rubrics"),
    ),
    "quotes": ("quotes",),
}
_FIRST_NAMES = {
    "texts": "text",
    "seed_items": "history",
    "user_fields": "user",
    "transcripts": "transcript",
    "rubrics": "rubric",
}


@dataclass(eq=False)
class LoadedData:
    """A case's data and fitted models, shared by jobs that differ only in their request."""

    data: Case
    memo: Memo = field(default_factory=Memo)

    @cached_property
    def data_parts(self) -> dict[str, str]:
        return {
            "corpus": _corpus_hash(self.data.corpus),
            "split": _split_hash(self.data.interactions),
        }


@dataclass(frozen=True, eq=False)
class PreparedCase:
    """A case that is ready to be run, with its clusters and its hashes.

    `shown` has the same queries with an old revision's tables. Systems are then given that.
    """

    case: Case
    loaded: LoadedData
    clusters: Ints | None = None
    shown: "PreparedCase | None" = None

    @property
    def memo(self) -> Memo:
        return self.loaded.memo

    @cached_property
    def digests(self) -> list[str]:
        return _query_digests(self.case)

    @cached_property
    def input_parts(self) -> dict[str, str]:
        return self.loaded.data_parts | {
            "queries": _columns_hash(self.case, "queries"),
            "request": _request_hash(self.case.request),
            "judgments": _columns_hash(self.case, "judgments"),
            **(SELF_MATCHES_KEPT if self.case.request.keeps_self_matches else {}),
        }


def prepared_from(case: Case) -> PreparedCase:
    """Prepare a case that was built in memory. Its queries must be in tie order."""
    return PreparedCase(case, LoadedData(case))


def _corpus_hash(corpus: Corpus | None) -> str:
    digest = Digest("corpus")
    if corpus is None:
        return digest.hex()
    digest.texts(corpus.ids.tolist()).texts(corpus.titles).texts(corpus.texts)
    FIELDS.hash_into(digest, corpus.fields)
    if (periods := corpus.available) is not None:
        digest.array(periods.spans.lengths, "<i8").array(periods.starts[periods.spans.codes], "<f8")
        digest.array(periods.stops[periods.spans.codes], "<f8")
    return digest.array(corpus.vectors, "<f4").hex()


def _split_hash(interactions: Interactions | None) -> str:
    if isinstance(interactions, DeferredInteractions):
        return interactions.fingerprint
    digest = Digest("split")
    if interactions is not None:
        ITEM_SETS.hash_into(digest.texts(interactions.users.tolist()), interactions.histories)
        digest.array(interactions.times, "<f8")
    return digest.hex()


def _columns_hash(case: Case, fingerprint: Fingerprint) -> str:
    """The hash of the columns that are declared to join this fingerprint."""
    digest, first = Digest(fingerprint), _FIRST_COLUMNS[fingerprint]
    for name in first:
        if name != "folds":
            COLUMNS[name].type.hash_into(digest, _hashed_form(case, name))
            continue
        for fold in case.folds:
            digest.data([_split_hash(fold.interactions), _columns_hash(fold, fingerprint)])
    for name, column in sorted((case.queries.filled() | case.judgments.filled()).items()):
        if column.fingerprint == fingerprint and name not in first:
            column.type.hash_into(digest.data(name), _hashed_form(case, name))
    return digest.hex()


def query_hashes(case: Case, names: Iterable[str]) -> Hashes:
    """A hash for each query of its values in these columns, with ids in place of item codes."""
    total = np.zeros(len(case.queries), np.uint64)
    salts = _FIRST_NAMES | {"grades": f"grades from {float(case.judgments.relevant_from)}"}
    for name in names:
        column = COLUMNS[name]
        if column.fingerprint and column.type.is_filled(case.column(name)):
            own = column.type.row_hashes(
                _hashed_form(case, name), case.items, salts.get(name, name)
            )
            total += np.uint64(0) if own is None else own
    return total


def _query_digests(case: Case) -> list[str]:
    text = (query_hashes(case, COLUMNS) >> np.uint64(32)).astype(">u4").tobytes().hex()
    return [text[start : start + 8] for start in range(0, len(text), 8)]


def _hashed_form(case: Case, name: str) -> Any:
    """Return a column as it is hashed. Quotes lose their case, spacing and punctuation."""
    if name != "quotes":
        return case.column(name)
    rows = case.judgments.quotes or ()
    return [sorted([plain(part) for part in quote.parts] for quote in own) for own in rows]


def _request_hash(request: Request) -> str:
    digest = Digest("request").data([request.limit, request.allow_seen, request.min_score])
    rules = sorted({Digest("constraint").data(asdict(rule)).hex() for rule in request.constraints})
    rules += [f"forbidden tool {name}" for name in request.forbidden_tools]
    return digest.texts(rules).data(request.playlist and asdict(request.playlist)).hex()


def measure_hash(measure: Measure, case: Case) -> str:
    """Hash a measure's definition. If it reads quotes, their hash is the second half.

    That is because format 1 kept quotes out of `inputs`.
    """
    own = Digest("measure").data([measure.name, measure.definition]).hex()
    if "quotes" not in measure.needs:
        return own
    quotes = _columns_hash(case, "quotes")
    return definition_part(own) + quotes[len(own) // 2 :]


def definition_part(hashed: str) -> str:
    """The part of a measure's hash that stays when its quotes change."""
    return hashed[: len(hashed) // 2]


def system_parts(job: Job, with_provider: bool) -> dict[str, str]:
    parts = {**job.system.parts, **({"provider": job.provider} if with_provider else {})}
    settings = hide_settings({group: part.identity() for group, part in parts.items()})
    return {group: Digest(group).data(own).hex() for group, own in settings.items()}


def results_parts(query_ids: list[str], responses: Responses) -> dict[str, str]:
    return {
        "responses": responses_hash(query_ids, responses),
        "values": values_hash(responses.values),
    }
