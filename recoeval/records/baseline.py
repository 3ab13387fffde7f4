"""A baseline: an accepted report, with what each query got."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from recoeval.core.arrays import Floats, Mask
from recoeval.core.stored import Json
from recoeval.records.record import Record
from recoeval.records.report import Definition, FingerprintParts, Fingerprints
from recoeval.records.results import IdRows


@dataclass(frozen=True, kw_only=True)
class BaselineHead(Record):
    """All but the queries.

    weighted   The measures whose mean is a ratio of sums.
    redaction  The id of the key that hashed the ids, or None.
    slices     The size of each slice that is large enough to be named; None in format 1.
    code       The hash of each of the user's own modules; None in format 1.
    """

    name: str
    experiment: str | None
    measures: dict[str, float | None]
    fingerprints: Fingerprints
    fingerprint_parts: FingerprintParts
    definitions: dict[str, Definition]
    weighted: tuple[str, ...]
    config: Json
    environment: dict[str, str | None]
    redaction: str | None
    slices: dict[str, int] | None
    code: dict[str, str] | None


@dataclass(frozen=True, eq=False)
class Baseline:
    """`has_text` marks the queries that got an answer in words. `replicates` as in `Responses`."""

    head: BaselineHead
    query_ids: list[str]
    values: Mapping[str, Floats]
    items: IdRows
    has_text: Mask | None = None
    replicates: Mapping[str, Floats] = field(default_factory=dict)
