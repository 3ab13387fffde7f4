"""Loads each case's data once, and applies a job's request, slices, holdout and query limit."""

import logging
from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path

import numpy as np

from recoeval.io.tables.schema import name_key
from recoeval.measures.families.item_groups import described_by, field_named
from recoeval.measures.invariants import unavailable
from recoeval.model.arrays import Ints, Mask, Ragged, as_prefixes
from recoeval.model.case import (
    Case,
    Constraint,
    Exclusion,
    GroupCap,
    Inclusion,
    Range,
    UserMatch,
    UserRange,
)
from recoeval.model.components import CaseSettings
from recoeval.model.context import Memo
from recoeval.model.corpus import (
    DeferredInteractions,
    Field,
    Labels,
    Numbers,
    Tags,
    as_number,
    as_tags,
)
from recoeval.model.errors import InputError, MisfitError, raise_all, suggest
from recoeval.model.hashing import compact_json
from recoeval.model.ids import tie_order
from recoeval.model.progress import stage
from recoeval.pipeline.evaluation.choices import with_similar_ids
from recoeval.pipeline.evaluation.clusters import cluster_labels, with_clusters
from recoeval.pipeline.evaluation.fingerprints import LoadedData, PreparedCase

logger = logging.getLogger(__name__)

# Counted in array entries and characters: about 2 GB of loaded cases.
_KEPT_ENTRIES = 400_000_000

_VALIDATION = "This is the validation side, for choosing settings; report the test side's values."

_CONSTRAINTS = "case.constraints"
_BLANK_USERS = (
    "{:,} of {:,} queries have no user with a value for {!r}. No item is allowed for them: a list "
    "is empty or a violation."
)
_BLANK_ITEMS = "{:,} of {:,} items have no value for {!r}, and so are never allowed."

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
    case = _with_matched_columns(with_similar_ids(case, settings.similar_ids))
    observations = _check_constraints(case) + _check_availability(case)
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


def _check_constraints(case: Case) -> list[str]:
    """Raise for a constraint that could never apply, and note values that match no item."""
    rules = case.request.constraints
    if not rules:
        return []
    if case.corpus is None:
        raise MisfitError(
            "constraints need the items' fields, and this case has no corpus",
            _CONSTRAINTS,
            "remove them, or use a case with an item table",
        )
    errors, observations = [], []
    for rule in rules:
        if rule.field not in case.corpus.field_names:
            fix = suggest(rule.field, case.corpus.field_names)
            errors.append(InputError(f"the items have no field {rule.field!r}", _CONSTRAINTS, fix))
        elif error := _wrong_type(rule, column := case.corpus.column(rule.field)):
            errors.append(error)
        elif isinstance(rule, Exclusion) and (idle := _matching_nothing(rule.exclude, column)):
            observations.append(
                f"{idle} of {len(rule.exclude)} values excluded for {rule.field!r} match no item; "
                "check their spelling."
            )
        elif isinstance(rule, Inclusion | UserMatch | UserRange):
            try:
                observations += (
                    _on_bounds(case, rule, column)
                    if isinstance(rule, UserRange)
                    else _on_wanted_values(case, rule, column)
                )
            except InputError as fault:
                errors.append(fault)
    raise_all(errors)
    return observations


def _on_wanted_values(case: Case, rule: Inclusion | UserMatch, column: Field) -> list[str]:
    """Check a rule that allows only some values.

    If nothing matches it, every list is empty, and that would pass as obeying it.
    """
    notes, tags = [], as_tags(column)
    if isinstance(rule, Inclusion):
        wanted, whose = list(rule.include), "values included"
    else:
        users = as_tags(case.queries.user_fields[rule.match_user])
        wanted = users.names.take(np.unique(users.rows.codes))
        whose = f"values of the users' {rule.match_user!r}"
        if not wanted:
            cause = f"no user of the test has a value for {rule.match_user!r}"
            raise InputError(cause, _CONSTRAINTS, "fill in the column of the user table")
        if blank := int((users.rows.lengths == 0).sum()):
            notes.append(_BLANK_USERS.format(blank, len(users.rows), rule.match_user))
    if not len(tags.rows.codes):
        raise InputError(
            f"no item has a value for {rule.field!r}", _CONSTRAINTS, "fill in the column"
        )
    if (idle := _matching_nothing(wanted, column)) == len(wanted):
        raise InputError(
            f"no item's {rule.field!r} is among the {whose}, so nothing would be allowed: the "
            f"items have {tags.names[0]!r}, and the rule asks for {wanted[0]!r}",
            _CONSTRAINTS,
            "write the values the same way, and several in one cell as a|b",
        )
    if idle:
        notes.append(
            f"{idle:,} of {len(wanted):,} {whose} match no item's {rule.field!r}; "
            "check their spelling."
        )
    if blank := int((tags.rows.lengths == 0).sum()):
        notes.append(_BLANK_ITEMS.format(blank, len(tags.rows), rule.field))
    return notes


def _on_bounds(case: Case, rule: UserRange, column: Field) -> list[str]:
    """Check that a rule's bounds are numbers, and that it allows somebody something."""
    assert isinstance(column, Numbers)
    notes, values = [], column.values[~np.isnan(column.values)]
    for name, sign in ((rule.min_user, -1), (rule.max_user, 1)):
        if name is None:
            continue
        if not isinstance(bounds := case.queries.user_fields[name], Numbers):
            sample = ", ".join(map(repr, bounds.names.tolist()[-3:]))
            cause = f"a bound needs numbers, and the users' {name!r} holds labels such as {sample}"
            raise InputError(cause, _CONSTRAINTS, "make the column numeric, or use match_user")
        if not (sign * bounds.values >= (sign * values).min(initial=np.inf)).any():
            cause = f"no item's {rule.field!r} is within any user's {name!r}, so nothing is allowed"
            raise InputError(cause, _CONSTRAINTS, "give both columns in the same unit")
        if blank := int(np.isnan(bounds.values).sum()):
            notes.append(_BLANK_USERS.format(blank, len(case.queries), name))
    if blank := len(column.values) - len(values):
        notes.append(_BLANK_ITEMS.format(blank, len(column.values), rule.field))
    return notes


def _check_availability(case: Case) -> list[str]:
    """Hold the periods against the log, since what a user chose was probably available."""
    if case.corpus is None or case.corpus.available is None or case.judgments.grades is None:
        return []
    grades = case.judgments.grades
    known = grades.where(grades.codes < len(case.corpus))
    available = int((~unavailable(case, known.owners(), known.codes)).sum())
    if not available:
        raise InputError(
            "no test item was available at its query's time, so no system could find one",
            "case.stock, case.columns.available_from or case.columns.available_until",
            "check that the dates cover the test period, and that the ids are those of the log",
        )
    if not (others := len(grades.codes) - available):
        return []
    return [
        f"{others:,} of {len(grades.codes):,} test items were not available at their query's "
        "time. No system may list them, and they count as missed."
    ]


def _wrong_type(rule: Constraint, column: Field) -> InputError | None:
    if isinstance(rule, Range | UserRange) and not isinstance(column, Numbers):
        sample = ", ".join(map(repr, column.names.tolist()[-3:]))
        return InputError(
            f"a range needs numbers, and {rule.field!r} holds labels such as {sample}",
            _CONSTRAINTS,
            "use exclude, or make the column numeric",
        )
    if isinstance(rule, Exclusion) and isinstance(column, Numbers):
        try:
            list(map(float, rule.exclude))
        except ValueError:
            cause = f"{rule.field!r} holds numbers, so it cannot exclude {list(rule.exclude)}"
            return InputError(cause, _CONSTRAINTS, "list numbers, or use min and max")
    return None


def _matching_nothing(values: Sequence[str], column: Field) -> int:
    if isinstance(column, Numbers):
        return sum(not (column.values == as_number(value)).any() for value in values)
    names = {name.casefold() for name in column.names}
    return sum(value.casefold() not in names for value in values)


def _user_field(case: Case, given: str, place: str) -> str:
    """Find the user table's column that a setting names, perhaps in another spelling."""
    if not (fields := case.queries.user_fields):
        cause = f"{given!r} must be a column of a user table, and this case has none"
        raise InputError(
            cause,
            place,
            "give one with case.users for a log, or name the column in case.fields for questions",
        )
    if (found := {name_key(name): name for name in fields}.get(name_key(given))) is None:
        cause = f"the user table has no column {given!r} with a value in it"
        raise InputError(cause, place, suggest(given, fields))
    return found


def _user_slices(case: Case, columns: Sequence[str] | None) -> dict[str, Ints]:
    """Slice by these user columns, or by default by those that sort users into a few groups."""
    fields, slices = case.queries.user_fields, dict[str, Ints]()
    taken = {label.partition("=")[0] for label in case.slices}
    for given in fields if columns is None else columns:
        name = _user_field(case, given, "case.slices")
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


def _with_matched_columns(case: Case) -> Case:
    """Spell the rules' user columns as the table does, and split cells such as `EU;US`."""
    if case.corpus is None:
        return case
    items, users, rules = dict(case.corpus.fields), dict(case.queries.user_fields), []
    for rule in case.request.constraints:
        if isinstance(rule, UserMatch):
            rule = replace(rule, match_user=_user_field(case, rule.match_user, _CONSTRAINTS))
            if rule.field in items:
                theirs, ours = users[rule.match_user], items[rule.field]
                items[rule.field] = _as_lists(ours, as_tags(theirs).names.tolist())
                users[rule.match_user] = _as_lists(theirs, as_tags(ours).names.tolist())
        elif isinstance(rule, UserRange):
            ends = rule.min_user, rule.max_user
            rule = UserRange(rule.field, *(n and _user_field(case, n, _CONSTRAINTS) for n in ends))
        elif isinstance(rule, Inclusion) and rule.field in items:
            items[rule.field] = _as_lists(items[rule.field], rule.include)
        # A playlist's index is shared by jobs with other caps, so its fields must stay.
        elif isinstance(rule, GroupCap) and rule.field in items and case.request.playlist is None:
            items[rule.field] = _in_one_case(items[rule.field])
        rules.append(rule)
    case = replace(case, request=replace(case.request, constraints=tuple(rules)))
    if any(column is not case.queries.user_fields[name] for name, column in users.items()):
        case = case.with_user_fields(users)
    return _with_item_fields(case, items)


def _with_item_fields(case: Case, fields: dict[str, Field]) -> Case:
    assert case.corpus is not None
    if all(column is case.corpus.fields[name] for name, column in fields.items()):
        return case
    folds = []
    for fold in case.folds:
        rows = fold.item_ids.codes_in(case.item_ids)
        folds.append(_with_item_fields(fold, {n: own.take(rows) for n, own in fields.items()}))
    return replace(case, corpus=replace(case.corpus, fields=fields), folds=folds)


def _in_one_case(column: Field) -> Field:
    """Merge the values that differ only in letter case, so that they share one cap."""
    if isinstance(column, Numbers):
        return column
    first = {name.casefold(): name for name in reversed(column.names.tolist())}
    if len(first) == len(column.names):
        return column
    names = [first[name.casefold()] for name in column.names]
    if isinstance(column, Labels):
        return Labels.of([*names, None]).take(column.codes)
    return Tags.of(column.rows.split([names[code] for code in column.rows.codes.tolist()]))


def _as_lists(column: Field, wanted: Collection[str]) -> Field:
    """Split a column's cells if one lists only known values. `Korea, Republic of` stays whole."""
    if not isinstance(column, Labels):
        return column
    known = {name.casefold() for name in (*column.names, *wanted)}
    for mark in ";,":
        cells = [
            [part.strip() for part in name.split(mark) if part.strip()] for name in column.names
        ]
        if any(len(own) > 1 and known.issuperset(map(str.casefold, own)) for own in cells):
            return Tags.of([*cells, []]).take(np.where(column.codes < 0, len(cells), column.codes))
    return column
