"""A baseline: an accepted report, with what each query got."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, PositiveInt

from recoeval.core.arrays import Floats, Ints, Mask
from recoeval.core.secrets import hide_settings
from recoeval.core.stored import Json
from recoeval.records.record import Record
from recoeval.records.report import Defined, FingerprintParts, Fingerprints
from recoeval.records.results import IdRows
from recoeval.records.verdict import VerdictStatus


@dataclass(frozen=True)
class Acceptance(Record):
    """The verdict against the baseline that was replaced, known by its `results` fingerprint."""

    replaced: str
    status: VerdictStatus
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Vault(Record):
    """A key that opens for `needed` of the `size` secrets that locked it. See drift/vault.py."""

    key_id: str
    size: PositiveInt
    needed: PositiveInt
    polynomial: Annotated[
        str, Field(pattern=r"^([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$")
    ]


@dataclass(frozen=True, kw_only=True)
class BaselineHead(Defined):
    """All but the queries.

    weighted   The measures whose mean is a ratio of sums.
    redaction  The id of the key that hashed the ids, or None.
    vault      Holds that key, if it came from the data. The rows are then in the order of their
               hashes, and `stored_values` is the hash of the values in that order.
    slice_vaults  By column, the key of the hidden labels in `slice_samples`.
    unnamed_slices  As in the report. Redaction hides the values of these columns.
    slices     The size of each slice that is large enough to be named; None in format 1.
    code       The hash of each of the user's own modules; None in format 1.
    lists_cut_at  How many items of each list a large baseline keeps, or None for all.
    hides_secrets  The config has secrets, which the system's fingerprint leaves out.
    intervals  The 95% interval of each mean.
    slice_samples  For drift.queries=unpaired: each measure's count, mean and variance by slice.
    """

    name: str
    experiment: str | None
    measures: dict[str, float | None]
    fingerprints: Fingerprints
    fingerprint_parts: FingerprintParts
    weighted: tuple[str, ...]
    config: Json
    environment: dict[str, str | None]
    redaction: str | None
    slices: dict[str, int] | None
    code: dict[str, str] | None
    query_count: int | None = None
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    slice_samples: dict[str, dict[str, tuple[int, float, float]]] | None = None
    acceptance: Acceptance | None = None
    lists_cut_at: int | None = None
    hides_secrets: bool = False
    vault: Vault | None = None
    slice_vaults: dict[str, Vault] = field(default_factory=dict)
    stored_values: str | None = None
    unnamed_slices: tuple[str, ...] = ()

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        # Older releases stored keys that were typed into a config.
        known = super().fields_from(stored)
        return known | {"config": hide_settings(known["config"])} if "config" in known else known


@dataclass(frozen=True, eq=False)
class Baseline:
    """`has_text` and `replicates` are as in `Responses`, and `digests` as in `Questions`.

    Where the lists were cut, `list_hashes` has a short hash of each whole one.
    """

    head: BaselineHead
    query_ids: list[str]
    values: Mapping[str, Floats]
    items: IdRows
    has_text: Mask | None = None
    replicates: Mapping[str, Floats] = field(default_factory=dict)
    digests: list[str] | None = None
    list_hashes: Ints | None = None

    def take(self, rows: Ints) -> "Baseline":
        """These rows in this order, under the same head."""
        at = rows.tolist()
        return Baseline(
            self.head,
            [self.query_ids[row] for row in at],
            {name: column[rows] for name, column in self.values.items()},
            self.items.take(rows),
            None if self.has_text is None else self.has_text[rows],
            {name: runs[:, rows] for name, runs in self.replicates.items()},
            self.digests and [self.digests[row] for row in at],
            None if self.list_hashes is None else self.list_hashes[rows],
        )
