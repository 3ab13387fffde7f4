"""Loads each case's data once, and applies a job's request, slices and query limit to it."""

import logging
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.canonical import compact_json
from recoeval.core.case import Case
from recoeval.core.components import CaseSettings
from recoeval.core.context import Memo
from recoeval.core.errors import InputError
from recoeval.core.ids import tie_order
from recoeval.core.prefixes import as_prefixes
from recoeval.core.progress import stage
from recoeval.evaluation.clusters import with_clusters
from recoeval.evaluation.constraints import check_constraints
from recoeval.evaluation.holdout import on_part
from recoeval.evaluation.prepared import LoadedData, PreparedCase
from recoeval.evaluation.user_fields import user_slices, with_matched_columns
from recoeval.measures.item_fields import described_by, field_named

logger = logging.getLogger(__name__)

# Counted in array entries and characters: about 2 GB of loaded cases.
_KEPT_ENTRIES = 400_000_000


def data_key(settings: CaseSettings, seed: int) -> bytes:
    data = settings.model_dump(mode="json", exclude=set(settings.request_keys))
    return compact_json([data, seed if settings.uses_seed() else None])


class CaseStore:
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
    histories = None if case.interactions is None else case.interactions.histories
    lists = (histories, case.queries.seed_items, case.judgments.grades)
    size += sum(3 * len(as_prefixes(rows).whole.codes) for rows in lists if rows is not None)
    if (history := case.queries.history) is not None:
        size += 4 * len(history.events.rows.codes)
    return size + sum(map(_size, case.folds))


def _slices(settings: CaseSettings, case: Case) -> tuple[dict[str, Ints], list[str]]:
    """Those of the user table and of `case.slices`, and observations."""
    given, fields = settings.slices, case.queries.user_fields
    if isinstance(given, Path) and given == getattr(settings, "users", None):
        # Its ids are those of users, which a session, a fold or a next event does not have.
        given = tuple(fields)
    elif isinstance(given, Path) and not given.exists():
        # One column, written without brackets.
        given = tuple(n for n in fields if n.casefold() == str(given).casefold()) or given
    slices = user_slices(case, given if isinstance(given, tuple) else None)
    if (cluster := settings.cluster) and cluster.casefold() not in case.query_columns:
        slices |= user_slices(case, [n for n in fields if n.casefold() == cluster.casefold()])
    if not isinstance(given, Path):
        return slices, []
    from recoeval.formats.runs.slices import read_slices

    listed, remarks = read_slices(given, case.queries.ids)
    columns = {label.partition("=")[0] for label in listed}
    others = {key: rows for key, rows in slices.items() if key.partition("=")[0] not in columns}
    return others | listed, remarks


@stage("preparing the queries")
def _apply(settings: CaseSettings, data: Case) -> Case:
    if not len(data.queries):
        raise InputError("the case has no queries, so nothing would be checked", "case", "add some")
    groups = [field_named(data.corpus, name, "case.item_groups") for name in settings.item_groups]
    if settings.diversity_over:
        # A misspelt column is refused before any system runs.
        described_by(data.corpus, settings.diversity_over)
    case = replace(data, request=settings.request(data), item_groups=tuple(dict.fromkeys(groups)))
    case = with_matched_columns(case)
    observations = check_constraints(case)
    for observation in observations:
        logger.warning(observation)
    slices, remarks = _slices(settings, case)
    case = replace(case, slices={**case.slices, **slices})
    observations += remarks
    case = on_part(case, settings)
    order = tie_order(case.queries.ids.tolist()[: settings.max_queries])
    if len(order) < len(case.queries):
        observations.append(f"Only the first {len(order)} of {len(case.queries)} queries were run.")
    if not np.array_equal(order, np.arange(len(case.queries))):
        case = case.take(order)
    return replace(case, observations=(*case.observations, *observations))
