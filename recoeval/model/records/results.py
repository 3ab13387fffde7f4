"""A job's results, provenance and baseline as they are stored: ids as text, values rounded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveInt

from recoeval.model.arrays import Floats, Ints, Mask, Ragged, offsets_from, spans
from recoeval.model.hashing import Digest
from recoeval.model.ids import Ids, decode
from recoeval.model.records.record import Json, Record, StoredKind
from recoeval.model.records.report import (
    SYSTEM,
    Defined,
    FingerprintParts,
    Fingerprints,
    Report,
    Uncertainty,
)
from recoeval.model.records.verdict import VerdictStatus
from recoeval.model.secrets import hide_settings

PROVENANCE_FILE = StoredKind("provenance", "run the job again")
OUTSIDE = "<outside>/"
# The hash of a file that the system both reads and writes.
REWRITTEN = "rewritten"

# What a run stores of an item beside its title, for a person who reviews it.
# Any of `artist`, `link`, `picture` and `audio`, as the table has them. A protocol's candidate has
# a `title`, a `description` and `facts`.
ItemDetails = dict[str, str]

# SVG is left out, because it can hold a script.
MEDIA_TYPES = {
    **{f".{name}": f"image/{name}" for name in ("avif", "gif", "jpeg", "png", "webp")},
    **{f".{name}": f"audio/{name}" for name in ("aac", "flac", "ogg", "wav")},
    ".jpg": "image/jpeg",
    ".m4a": "audio/mp4",
    ".mp3": "audio/mpeg",
    ".opus": "audio/ogg",
}
_WEB_ADDRESS = re.compile(r"https?://[^\s/\\][^\x00-\x1f]*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class IdRows:
    """A list of ids for each query, held flat."""

    offsets: Ints
    flat: list[str]

    @classmethod
    def decoded(cls, rows: Ragged, known: Ids, extra: Ids) -> Self:
        return cls(rows.offsets, decode(rows.codes, known, extra))

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Self:
        return cls(offsets_from([len(row) for row in rows]), list(chain.from_iterable(rows)))

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def span(self, row: int) -> slice:
        return slice(int(self.offsets[row]), int(self.offsets[row + 1]))

    def row(self, row: int) -> list[str]:
        return self.flat[self.span(row)]

    def head(self, limit: int | None) -> Self:
        """Each list cut to its first `limit` ids."""
        if limit is None or self.lengths.max(initial=0) <= limit:
            return self
        lengths = np.minimum(self.lengths, limit)
        kept = spans(self.offsets[:-1], lengths).tolist()
        return type(self)(offsets_from(lengths), list(map(self.flat.__getitem__, kept)))

    def take(self, rows: Ints) -> Self:
        return self.of([self.row(row) for row in rows.tolist()])

    def rows(self) -> list[list[str]]:
        return [self.flat[start:stop] for start, stop in pairwise(self.offsets.tolist())]


@dataclass(frozen=True, eq=False)
class Responses:
    """One system's answers. `scores` runs beside `items.flat`, with NaN for none.

    `found` and `missed` are the relevant items, and `stages` (beside `missed.flat`) says where each
    miss was lost. Where the system ran under several seeds or was repeated, `replicates` has each
    measure's values with a row for each run. `reasons` has a judge's own words by measure, and
    `model_labels` the grades that it gave to each query's items. `relevant` has all relevant items
    of each query whose `found` and `missed` lack some, and `violations` the rules and items of each
    query that broke a rule.
    """

    items: IdRows
    values: Mapping[str, Floats]
    scores: Floats | None = None
    texts: Sequence[str | None] | None = None
    evidence: Sequence[Mapping[str, Any] | None] | None = None
    errors: Mapping[int, str] = field(default_factory=dict)
    found: IdRows | None = None
    missed: IdRows | None = None
    stages: Sequence[str] = ()
    replicates: Mapping[str, Floats] = field(default_factory=dict)
    reasons: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    model_labels: Sequence[Mapping[str, float]] = ()
    relevant: IdRows | None = field(default=None, kw_only=True)
    violations: Mapping[int, Sequence[tuple[str, str]]] = field(default_factory=dict, kw_only=True)

    @property
    def has_text(self) -> Mask | None:
        """The queries that got an answer in words, or were told that there is none.

        For an agent that writes nothing at all, they are those that got a tool call.
        """
        if self.texts is None:
            called = np.array([bool(own and own.get("tool_calls")) for own in self.evidence or ()])
            return called if called.any() else None
        abstained = [bool(own and own.get("abstained")) for own in self.evidence or ()]
        has_words: Mask = np.array(list(map(bool, self.texts)))
        return has_words | np.array(abstained) if abstained else has_words


@dataclass(frozen=True, eq=False)
class Pool:
    """Judgments that also name items as not relevant. `grades` runs beside `items.flat`."""

    items: IdRows
    grades: Floats
    relevant_from: float

    def take(self, rows: Ints) -> "Pool":
        positions = spans(self.items.offsets[rows], self.items.lengths[rows])
        return Pool(self.items.take(rows), self.grades[positions], self.relevant_from)


@dataclass(frozen=True, eq=False)
class Questions:
    """What was asked, to be read beside the responses. `seed_items` is cut like the lists.

    Related queries have the same number in `clusters`. `digests` has a short hash of each query's
    text, history and judgments. `further` has the columns that are declared as stored.
    """

    ids: list[str]
    texts: Sequence[str] | None = None
    seed_items: IdRows | None = None
    answers: Sequence[Sequence[str]] | None = None
    slices: Mapping[str, Ints] = field(default_factory=dict)
    weights: Mapping[str, Floats] = field(default_factory=dict)
    clusters: Ints | None = None
    unanswerable: Mask | None = None
    digests: list[str] | None = None
    pool: Pool | None = None
    further: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def take(self, rows: Ints) -> "Questions":
        """Select these queries, with only the columns that a comparison needs."""
        new_rows = np.full(len(self.ids), -1)
        new_rows[rows] = np.arange(len(rows))
        moved = {name: new_rows[members] for name, members in self.slices.items()}
        return Questions(
            [self.ids[row] for row in rows.tolist()],
            slices={name: np.sort(at[at >= 0]) for name, at in moved.items() if (at >= 0).any()},
            weights={name: own[rows] for name, own in self.weights.items()},
            clusters=None if self.clusters is None else self.clusters[rows],
            unanswerable=None if self.unanswerable is None else self.unanswerable[rows],
            pool=self.pool and self.pool.take(rows),
        )


@dataclass(frozen=True)
class Footprint(Record):
    """What a system used. A file outside the repository is named by OUTSIDE and its last name.

    files     The hash of each module and file, by its path from the current folder.
    data      The same for the case's tables that it was given, and for its cassette.
    packages  The version of each installed package that it imported.
    built     The files that it wrote without having read them.
    is_whole  False where a part is out of sight: a service, or a program that is not Python.
    """

    files: dict[str, str] = field(default_factory=dict)
    data: dict[str, str] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    built: tuple[str, ...] = ()
    is_whole: bool = True

    def edited_since(self, then: "Footprint | None") -> set[str]:
        """The files that both systems used and whose content differs, caches aside."""
        old = {} if then is None else {n: h for n, h in then.files.items() if n not in then.built}
        new = {n: h for n, h in self.files.items() if n not in self.built and h != REWRITTEN}
        return {name for name in old.keys() & new.keys() if old[name] not in (new[name], REWRITTEN)}


@dataclass(frozen=True)
class Hardware(Record):
    cpu: str
    cores: int | None
    ram_gb: float
    gpus: tuple[str, ...]
    best_backend: str


@dataclass(frozen=True)
class Provenance(Record):
    """Where and when an invocation ran. None of it enters a report.

    It is empty for results that are never written.
    """

    git_commit: str | None = None
    git_dirty: bool | None = None
    generated_at: str = ""
    platform: str = ""
    hardware: Hardware | None = None
    packages: dict[str, str] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str | None]:
        return {"platform": self.platform or None, **self.packages}

    def to_json(self) -> Json:
        return {"git_commit": None, "git_dirty": None} | super().to_json()


@dataclass(frozen=True, kw_only=True)
class JobProvenance(Provenance):
    """One job's provenance, with what the job cost. Latencies are by system.

    seconds       How long running and scoring the job took.
    retries       By system, the calls to a service or a program that were sent again.
    retry_seconds The time in their failed attempts and waits. Latencies leave out the waits.
    recorded_cost_usd  The sum of the system's or the traces' own costs. `cost_usd` is what this
                  job spent.
    unanswered_by_run  Where the system was asked again, the unanswered queries of each run.
    first_token_p50_ms, first_token_p95_ms  The system's, where its replies were streams.
    longest_list  Tells an export whether `output.keep` cut anything.
    code          The hash of each of the user's own modules that was loaded, by its path.
    files_read    A stamp of each other file that this code read.
    overrides     Those that make this job, so that a page can give a command for it.
    data_date     The case's `date`.
    daily_rows    The rows on each of a log's last days, by which the gate notices lost rows.
    about         What its case, retrievers and strategies are, by `group=option`.
    resume_key    A hash of what decides the results beside the fingerprints and that code.
    """

    latency_p50_ms: dict[str, float]
    latency_p95_ms: dict[str, float]
    latency_method: dict[str, str]
    tokens: dict[str, int]
    cost_usd: float | None
    longest_list: int
    seconds: float = 0.0
    recorded_cost_usd: float | None = None
    draws_random_numbers: bool = False
    unanswered_by_run: tuple[int, ...] = ()
    first_token_p50_ms: float | None = None
    first_token_p95_ms: float | None = None
    retries: dict[str, int] = field(default_factory=dict)
    retry_seconds: dict[str, float] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    files_read: dict[str, str] = field(default_factory=dict)
    footprint: Footprint | None = None
    resume_key: str | None = None
    overrides: tuple[str, ...] | None = None
    about: dict[str, str] = field(default_factory=dict)
    dataset_version: str = ""
    data_date: str | None = None
    daily_rows: dict[str, int] = field(default_factory=dict)
    report_sha256: str | None = None
    queries_sha256: str | None = None

    def to_json(self) -> Json:
        return super().to_json() | {"format": PROVENANCE_FILE.version}


@dataclass(frozen=True, eq=False)
class Results:
    """All of a job's folder but the verdict. `systems` has SYSTEM, then the references by name."""

    report: Report
    config: Mapping[str, Any]
    questions: Questions
    systems: Mapping[str, Responses]
    titles: Mapping[str, str]
    provenance: JobProvenance
    details: Mapping[str, ItemDetails] = field(default_factory=dict, kw_only=True)
    # The folder that the results were read from or written to.
    folder: Path | None = field(default=None, kw_only=True)
    # That folder has no queries.jsonl.
    is_compact: bool = field(default=False, kw_only=True)

    @property
    def responses(self) -> Responses:
        return self.systems[SYSTEM]

    @property
    def where_all_queries_are(self) -> str:
        return "`recoeval export --format jsonl`" if self.is_compact else "queries.jsonl"

    @property
    def is_of_traces(self) -> bool:
        return bool(self.config["strategy"].get("type") == "recorded")

    @property
    def redact(self) -> bool:
        return bool(self.config["output"]["redact"])

    @property
    def experiment(self) -> str | None:
        name: str | None = self.config["choices"]["experiment"]
        return name


@dataclass(frozen=True)
class Acceptance(Record):
    """The verdict against the baseline that was replaced, known by its `results` fingerprint.

    `losses` are those of the `reasons` that needed the `reason` of `accept --reason`.
    """

    replaced: str
    status: VerdictStatus
    reasons: tuple[str, ...]
    reason: str | None = None
    losses: tuple[str, ...] = ()


@dataclass(frozen=True)
class Vault(Record):
    """A key that opens for `needed` of the `size` secrets that lock it. See store/redaction.py."""

    key_id: str
    size: PositiveInt
    needed: PositiveInt
    polynomial: Annotated[
        str, Field(pattern=r"^([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$")
    ]


@dataclass(frozen=True, kw_only=True)
class BaselineHead(Defined):
    """All of a baseline except its rows for each query.

    weighted   The measures whose mean is a ratio of sums.
    redaction  The id of the key that hashed the ids, or None.
    vault      Holds that key, if it came from the data. The rows are then in the order of their
               hashes, and `stored_values` is the hash of the values in that order.
    slice_vaults  By column, the key of the hidden labels in `slice_samples`.
    unnamed_slices  As in the report. Redaction hides the values of these columns.
    slices     The size of each slice that is large enough to be named; None in format 1.
    code       The hash of each of the user's own modules; None in format 1.
    footprint  What the system used; None up to version 0.2.0.
    lists_cut_at  How many items of each list a large baseline keeps, or None for all.
    hides_secrets  The config has secrets, which the system's fingerprint leaves out.
    unanswered_by_run  As in the provenance. With it and no replicates, the system is deterministic.
    intervals  The 95% interval of each mean.
    data_date, references  For `history`: the case's `date`, and each reference system's means.
    daily_rows  As in the provenance.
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
    footprint: Footprint | None = None
    query_count: int | None = None
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    slice_samples: dict[str, dict[str, tuple[int, float, float]]] | None = None
    uncertainty: dict[str, Uncertainty] = field(default_factory=dict)
    acceptance: Acceptance | None = None
    lists_cut_at: int | None = None
    hides_secrets: bool = False
    unanswered_by_run: tuple[int, ...] = ()
    vault: Vault | None = None
    slice_vaults: dict[str, Vault] = field(default_factory=dict)
    stored_values: str | None = None
    unnamed_slices: tuple[str, ...] = ()
    data_date: str | None = None
    daily_rows: dict[str, int] = field(default_factory=dict)
    references: dict[str, dict[str, float | None]] = field(default_factory=dict)

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        # Older releases stored keys that were typed into a config.
        known = super().fields_from(stored)
        return known | {"config": hide_settings(known["config"])} if "config" in known else known


@dataclass(frozen=True, eq=False)
class Baseline:
    """An accepted report, with what each query got.

    `has_text` and `replicates` are as in `Responses`, and `digests` as in `Questions`. Where the
    lists were cut, `list_hashes` has a short hash of each whole one. `texts` has the start of each
    answer, which is shown and never compared.
    """

    head: BaselineHead
    query_ids: list[str]
    values: Mapping[str, Floats]
    items: IdRows
    has_text: Mask | None = None
    replicates: Mapping[str, Floats] = field(default_factory=dict)
    digests: list[str] | None = None
    list_hashes: Ints | None = None
    texts: Sequence[str | None] | None = None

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
            self.texts and [self.texts[row] for row in at],
        )


def answered(side: Baseline | Responses) -> Mask:
    """The queries that got a list or an answer. An abstention is an answer."""
    has_list: Mask = side.items.lengths > 0
    return has_list if (has_text := side.has_text) is None else has_list | has_text


def as_floats(values: Sequence[float | None]) -> Floats:
    """Convert stored values to an array, with NaN for JSON's null."""
    return np.array(values, dtype=np.float64)


def is_web_address(text: str) -> bool:
    return _WEB_ADDRESS.fullmatch(text) is not None


def responses_hash(query_ids: list[str], responses: Responses) -> str:
    digest = Digest("responses").texts(query_ids).array(responses.items.offsets, "<i8")
    digest.texts(responses.items.flat).array(responses.scores, "<f8").texts(responses.texts)
    return digest.data(sorted(responses.errors)).hex()


def values_hash(values: Mapping[str, Floats]) -> str:
    digest = Digest("values")
    for name, per_query in sorted(values.items()):
        digest.data(name).array(per_query, "<f8")
    return digest.hex()
