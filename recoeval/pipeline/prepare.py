"""Loads each case's data once, and applies a job's request, slices, holdout and query limit."""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path

import numpy as np

from recoeval.measures.families.item_groups import described_by, field_named
from recoeval.model.arrays import Ints, Mask, Ragged, as_prefixes
from recoeval.model.case import (
    Case,
)
from recoeval.model.components import CaseSettings
from recoeval.model.context import Memo
from recoeval.model.corpus import (
    DeferredInteractions,
    as_tags,
)
from recoeval.model.errors import InputError
from recoeval.model.hashing import compact_json
from recoeval.model.ids import tie_order
from recoeval.model.progress import stage
from recoeval.pipeline.evaluation.choices import with_similar_ids
from recoeval.pipeline.evaluation.clusters import cluster_labels, with_clusters
from recoeval.pipeline.evaluation.fingerprints import LoadedData, PreparedCase
from recoeval.pipeline.evaluation.rules import (
    check_availability,
    check_constraints,
    user_field,
    with_matched_columns,
)

logger = logging.getLogger(__name__)

# Counted in array entries and characters: about 2 GB of loaded cases.
_KEPT_ENTRIES = 400_000_000

_VALIDATION = "This is the validation side, for choosing settings; report the test side's values."


# By default a column defines slices only if its values are few and shared, unlike names.
_MOST_VALUES = 20
_QUERIES_FOR_EACH_VALUE = 2


def data_key(settings: CaseSettings, seed: int) -> bytes:
    data = settings.model_dump(mode="json", exclude=set(settings.request_keys))
    return compact_json([data, seed if settings.uses_seed() else None])


class CaseStore:
    """Prepares cases, and keeps the most recently used data in memory."""

    def __init__(self) -> None:
        self._loaded: OrderedDict[bytes, tuple[LoadedData, int]] = OrderedDict()
        self._entries = 0
        self._current: LoadedData | None = None
        self._last: tuple[tuple[bytes, CaseSettings], PreparedCase] | None = None

    def prepare(self, settings: CaseSettings, seed: int) -> PreparedCase:
        key = data_key(settings, seed)
        if self._last is None or self._last[0] != (key, settings):
            loaded = self._load(key, settings, seed)
            case, clusters = with_clusters(_apply(settings, loaded.data), settings.cluster)
            self._last = (key, settings), PreparedCase(case, loaded, clusters)
        return self._last[1]

    def _load(self, key: bytes, settings: CaseSettings, seed: int) -> LoadedData:
        if key not in self._loaded:
            with stage("loading the case"):
                data = settings.load(seed)
            self._loaded[key] = LoadedData(data), _size(data)
            self._entries += self._loaded[key][1]
        self._loaded.move_to_end(key)
        loaded = self._loaded[key][0]
        while self._entries > _KEPT_ENTRIES and len(self._loaded) > 1:
            self._entries -= self._loaded.popitem(last=False)[1][1]
        # Jobs run grouped by their data, so the models fitted on other data are done with.
        if self._current is not None and self._current is not loaded:
            self._current.memo = Memo()
        self._current = loaded
        return loaded


def _size(case: Case) -> int:
    size = 20 * len(case.queries)
    if (corpus := case.corpus) is not None:
        size += 20 * len(corpus) + sum(map(len, corpus.texts or ()))
        size += 0 if corpus.vectors is None else corpus.vectors.size
    if isinstance(log := case.interactions, DeferredInteractions):
        # Its rows take room on disk, and in memory once a system asks for them.
        size += 3 * int(log.popularity(len(case.item_ids)).sum())
        log = None
    histories = None if log is None else log.histories
    lists = (histories, case.queries.seed_items, case.judgments.grades)
    size += sum(3 * len(as_prefixes(rows).whole.codes) for rows in lists if rows is not None)
    if (history := case.queries.history) is not None:
        size += 4 * len(history.events.rows.codes)
    return size + sum(map(_size, case.folds))


@stage("preparing the queries")
def _apply(settings: CaseSettings, data: Case) -> Case:
    if not len(data.queries):
        raise InputError("the case has no queries, so nothing would be checked", "case", "add some")
    groups = [field_named(data.corpus, name, "case.item_groups") for name in settings.item_groups]
    if settings.diversity_over:
        # A misspelt column is refused before any system runs.
        described_by(data.corpus, settings.diversity_over)
    forbidden = tuple(sorted({name.casefold() for name in settings.forbidden_tools}))
    request = replace(settings.request(data), forbidden_tools=forbidden)
    case = replace(data, request=request, item_groups=tuple(dict.fromkeys(groups)))
    case = with_matched_columns(with_similar_ids(case, settings.similar_ids))
    observations = check_constraints(case) + check_availability(case)
    for observation in observations:
        logger.warning(observation)
    slices, remarks = _slices(settings, case)
    case = replace(case, slices={**case.slices, **slices})
    observations += remarks
    case = _on_part(case, settings)
    order = tie_order(case.queries.ids.tolist()[: settings.max_queries])
    if len(order) < len(case.queries):
        observations.append(f"Only the first {len(order)} of {len(case.queries)} queries were run.")
    if not np.array_equal(order, np.arange(len(case.queries))):
        case = case.take(order)
    return replace(case, observations=(*case.observations, *observations))


def _slices(settings: CaseSettings, case: Case) -> tuple[dict[str, Ints], list[str]]:
    """Return the slices of the user table and of `case.slices`, and observations about them."""
    given, fields = settings.slices, case.queries.user_fields
    if isinstance(given, Path) and given == getattr(settings, "users", None):
        # Its ids are those of users, which a session, a fold or a next event does not have.
        given = tuple(fields)
    elif isinstance(given, Path) and not given.exists():
        # One column, written without brackets.
        given = tuple(n for n in fields if n.casefold() == str(given).casefold()) or given
    slices = _user_slices(case, given if isinstance(given, tuple) else None)
    if (cluster := settings.cluster) and cluster.casefold() not in case.query_columns:
        slices |= _user_slices(case, [n for n in fields if n.casefold() == cluster.casefold()])
    if not isinstance(given, Path):
        return slices, []
    from recoeval.io.runs.queries import read_slices

    listed, remarks = read_slices(given, case.queries.ids, settings.similar_ids, settings.slices_id)
    columns = {label.partition("=")[0] for label in listed}
    others = {key: rows for key, rows in slices.items() if key.partition("=")[0] not in columns}
    return others | listed, remarks


def _is_set_aside(keys: Sequence[str], share: float) -> Mask:
    """Assign a query to the test side by the hash of its key, so that it never changes sides."""
    hashes = b"".join(blake2b(key.encode(), digest_size=8).digest() for key in keys)
    aside: Mask = np.frombuffer(hashes, ">u8") / 2.0**64 < share
    return aside


def _on_part(case: Case, settings: CaseSettings) -> Case:
    """Keep the side that `case.part` names. `case.holdout` sets the test side's queries aside."""
    notes = [_VALIDATION] if settings.part == "validation" else []
    if settings.holdout is not None:
        labels = cluster_labels(case, settings.cluster)
        keys = [label or query for label, query in zip(labels, case.queries.ids, strict=True)]
        is_test = _is_set_aside(keys, settings.holdout)
        rows = np.flatnonzero(is_test == (settings.part == "test"))
        counts = f"case.holdout sets {is_test.sum():,} of {len(keys):,} queries aside for the test"
        if not len(rows):
            cause = f"the {settings.part} side is empty: {counts}"
            raise InputError(cause, "case.holdout", "choose a share nearer 0.5, or add queries")
        case = case.take(rows)
        notes.append(f"{counts}; only the {len(rows):,} of the {settings.part} side were run.")
    if not notes:
        return case
    details = {**case.details, "part": settings.part}
    return replace(case, details=details, observations=(*case.observations, *notes))


def _user_slices(case: Case, columns: Sequence[str] | None) -> dict[str, Ints]:
    """Slice by these user columns, or by default by those that sort users into a few groups."""
    fields, slices = case.queries.user_fields, dict[str, Ints]()
    taken = {label.partition("=")[0] for label in case.slices}
    for given in fields if columns is None else columns:
        name = user_field(case, given, "case.slices")
        tags = as_tags(fields[name])
        rows = Ragged.from_pairs(len(tags.names), tags.rows.codes, tags.rows.owners())
        used = np.flatnonzero(rows.lengths).tolist()
        if columns is None:
            people = len(set(case.query_columns.get("user", ()))) or len(case.queries)
            is_few = len(used) <= min(_MOST_VALUES, people / _QUERIES_FOR_EACH_VALUE)
            is_everyone = len(used) == 1 and len(rows.codes) == len(case.queries)
            if not is_few or is_everyone or name.casefold() in taken:
                continue
        elif not used:
            cause = f"no user of the test has a value for {name!r}, so it defines no slice"
            raise InputError(cause, "case.slices", "fill in the column, or name another")
        elif name.casefold() in taken:
            cause = f"the case has slices of its own that are named {name.casefold()}"
            raise InputError(cause, "case.slices", "rename the user table's column")
        slices |= {f"{name.casefold()}={tags.names[code]}": rows.row(code) for code in used}
    return slices
