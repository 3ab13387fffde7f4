"""Builds a case from a log: filters it, splits it, and makes queries of each fold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from recoeval.cases.logs.parts import Parts, span_of
from recoeval.cases.logs.periods import (
    LogCaseSettings,
    daily_rows,
    in_window,
    last_date,
    where,
    with_last_time,
)
from recoeval.cases.logs.rows import Log, UserSizes, outsized_notes
from recoeval.cases.logs.sampling import TrainingSide, highest_hash, sampled_sides, user_hashes
from recoeval.cases.logs.splits import (
    Split,
    SplitRows,
    Steps,
    audit_of,
    check_test_side,
    for_validation,
    given_sides,
    history_slices,
    observations_on,
    settled,
    sides_of,
)
from recoeval.io.own_files import guarding_inputs, note_named
from recoeval.model.arrays import Ints, Ragged, is_first, offsets_from, oldest_first
from recoeval.model.case import Case, Judgments, Queries
from recoeval.model.corpus import Corpus, Events, Histories, Interactions
from recoeval.model.errors import InputError
from recoeval.model.id_matching import Overlap
from recoeval.model.ids import Ids, encode
from recoeval.model.progress import stage

if TYPE_CHECKING:
    import polars as pl

    from recoeval.cases.logs.further import LaterColumns


@dataclass(frozen=True, eq=False)
class _Fold:
    """One fold's split of the whole log.

    Under `case.sample`, `splits` keep only the pairs, `sample` has the tested users' rows, and
    `whole` makes all users' rows again, with their further columns if it is told to.
    """

    sides: Parts[SplitRows]
    splits: Parts[Split]
    audit: Mapping[str, Any]
    sample: Split | None = None
    whole: Callable[[bool], Parts[Split]] | None = None


@stage("splitting the log")
def case_from(
    settings: LogCaseSettings,
    seed: int,
    log: Parts[Log],
    test: Parts[Log] | None = None,
    items: Corpus | None = None,
    *,
    window: Mapping[str, float] | None = None,
    later: "LaterColumns | None" = None,
) -> Case:
    """Build the case. `test` is the test side, where the user gives one. Both then have one part.

    `window` is what the log's source was told, and `later` has the columns that it still holds.
    """
    if settings.min_rating is not None and log.first().ratings is None:
        raise _no_ratings("case.min_rating", log.first())
    dropped = Counter({"below_min_rating": 0, "no_rating": 0})
    logs = [log] if test is None else [log, test]
    notes = list(dict.fromkeys(note for side in logs for note in side.first().observations))
    for side in logs:
        dropped.update(side.first().dropped)
    people = log.map(lambda own: {**own.people, **({} if test is None else test.first().people)})
    logs = [side.map(lambda own: replace(own, people={})) for side in logs]
    logs = in_window(logs, settings, dropped, window)
    notes += [] if items is None else _check_item_table(logs[0].first(), items)
    if test is not None:
        _check_given_test(*(side.first() for side in logs))
    kept = [_clicked(_filtered(with_last_time(side), settings, dropped), dropped) for side in logs]
    folds: Iterator[_Fold] = (
        _settled(sides, settings, dropped) for sides in _sides(kept, settings, seed, dropped)
    )
    if settings.sample is not None:
        folds = _sampled(list(folds), people, settings, later)
    cases, asked = [], "test_rows" if settings.split == "next_item" else "test_users"
    for number, fold in enumerate(folds, 1):
        cases.append(_case(fold, number, settings, items))
    case = cases[0] if len(cases) == 1 else _backtest(cases)
    notes += case.observations
    if settings.min_rating is None:
        notes += _dislikes([side for side in logs if side.first().unclicked is None])
    sizes = fold.splits.each(lambda own: UserSizes.of(own.test.users, own.test.user_ids))
    notes += outsized_notes(sizes, log.first().origin, "test rows", 0.5)
    if settings.has_sessions() and case.details["split"]["method"] == "time":
        notes.append(
            "A session that starts after the cutoff has no history under a time split. "
            "case.split=next_item predicts each of its events from those before."
        )
    if any(len(own.queries) < own.details["audit"][asked] for own in cases):
        notes.append(
            f"case.sample={settings.sample} leaves users untested. The split, the training rows "
            "and the audit are the whole log's. Coverage, gini and other measures of all lists "
            "together describe only the sample's lists, and change with its size."
        )
    if logs[0].first().times is not None:
        case = replace(case, daily_rows=daily_rows(logs[0].map(lambda own: own.times)))
    return _with_clusters(replace(case, observations=notes), people, settings.has_sessions())


def _sides(
    logs: Sequence[Parts[Log]], settings: LogCaseSettings, seed: int, dropped: Counter[str]
) -> Iterator[Parts[SplitRows]]:
    if settings.part == "test" and len(logs) == 1:
        return sides_of(logs[0], settings, seed, "split")
    if settings.part == "test":
        given = [side.first() for side in logs]
        user_ids = Ids.in_tie_order(user for side in given for user in side.user_ids)
        item_ids = Ids.in_tie_order(item for side in given for item in side.item_ids)
        return iter([Parts.of(given_sides(*(side.recoded(user_ids, item_ids) for side in given)))])
    train = logs[0]
    if len(logs) == 1:
        train, settings = for_validation(train, settings, seed)
    elif train.first().times is None and settings.split == "time":
        settings = settings.model_copy(update={"split": "leave_last"})
    dropped["test_side"] = sum(side.sum(len) for side in logs) - train.sum(len)
    origin = f"the training side of {train.first().origin} (case.part=validation)"
    return sides_of(train.map(partial(replace, origin=origin)), settings, seed, "validation split")


def _settled(
    sides: Parts[SplitRows], settings: LogCaseSettings, dropped: Mapping[str, int]
) -> _Fold:
    splits = sides.map(lambda own: settled(own, settings))
    if settings.sample is not None:
        splits = splits.map(Split.pairs_alone).stored()
    audit = audit_of(splits, dropped, settings.allow_seen)
    check_test_side(sides, audit)
    if settings.graded:
        for split in splits:
            if split.test.ratings is None or np.isnan(split.test.ratings).any():
                raise _no_ratings("case.graded", split.test)
    return _Fold(sides, splits, audit)


def _sampled(
    folds: Sequence[_Fold],
    people: Parts[dict[str, str]],
    settings: LogCaseSettings,
    later: "LaterColumns | None",
) -> Iterator[_Fold]:
    def whole(sides: Parts[SplitRows], has_columns: bool) -> Parts[Split]:
        splits = sides.map(lambda own: settled(own, settings))
        if further is None or not has_columns:
            return splits
        return splits.map(
            lambda own, its: replace(own, rows=replace(own.rows, further=its)), further()
        )

    assert settings.sample is not None
    hashes = [fold.splits.map(user_hashes, people).stored() for fold in folds]
    highest = highest_hash(hashes, settings.sample)
    further = None if later is None else cache(later.in_parts)
    for fold, own in zip(folds, hashes, strict=True):
        sample = settled(sampled_sides(fold.sides, own, highest, later), settings)
        yield replace(fold, sample=sample, whole=partial(whole, fold.sides))


def _case(fold: _Fold, number: int, settings: LogCaseSettings, items: Corpus | None) -> Case:
    split, whole, is_one = fold.sample or fold.splits.first(), fold.whole, settings.folds == 1
    train, test = fold.splits.map(lambda own: own.train), fold.splits.map(lambda own: own.test)
    counts = train.sum(Log.item_counts)
    corpus = _corpus(split.train.item_ids.take(np.flatnonzero(counts)), items)
    codes, extra_ids = encode(split.train.item_ids.tolist(), corpus.ids)
    case = _assembled(
        split, corpus, codes, extra_ids, settings.graded, "" if is_one else f"@{number}"
    )
    if settings.graded:
        least = span_of(test.map(lambda own: own.ratings[own.ratings > 0]))[0]
        case = replace(case, judgments=replace(case.judgments, relevant_from=float(min(least, 1))))
    if whole is not None:
        side = TrainingSide(train, lambda: whole(False).map(lambda own: own.events), codes)
        popularity = np.bincount(codes, counts, len(corpus))[: len(corpus)].astype(np.int64)

        @cache
        def scan() -> "pl.LazyFrame":
            return whole(True).frame(lambda own: own.events.scan())

        case = replace(
            case, interactions=side.deferred(popularity, fold.audit["training_users"], scan)
        )
    if (folder := settings.write_split) is not None:
        from recoeval.cases.logs.writing import write_split

        folders = [folder / f"fold-{n}" for n in range(number, settings.folds + 1)]
        # The contract checks load a case too, and are no command.
        with guarding_inputs():
            note_named(settings.model_dump())
            training = fold.splits if whole is None else whole(True)
            write_split(split, training, case.queries, *([folder] if is_one else folders))
    notes = [*split.observations, *observations_on(fold.audit, settings)]
    details = {"split": split.method, "audit": fold.audit}
    times = None if split.test.times is None else span_of(test.map(lambda own: own.times))
    return replace(case, details=details, observations=notes, date=last_date(times))


def _backtest(folds: Sequence[Case]) -> Case:
    details = {
        "split": folds[0].details["split"] | {"folds": len(folds)},
        "folds": [{**fold.details["split"], "audit": fold.details["audit"]} for fold in folds],
    }
    details["split"].pop("until")
    notes = [f"In the last fold: {note}" for note in folds[-1].observations]
    return replace(_joined(folds), details=details, observations=notes)


def _joined(folds: Sequence[Case]) -> Case:
    """Join the folds into one case. It uses the last fold's data, which contains the others'."""
    last, starts = folds[-1], offsets_from([len(fold.queries) for fold in folds]).tolist()
    slices: dict[str, list[Ints]] = defaultdict(list)
    for number, (fold, start) in enumerate(zip(folds, starts, strict=False), 1):
        for name, rows in {**fold.slices, f"fold={number}": np.arange(len(fold.queries))}.items():
            slices[name].append(start + rows)
    sizes, items = [len(fold.queries) for fold in folds], [fold.items for fold in folds]
    queries = Queries.joined([fold.queries for fold in folds], sizes, items)
    judgments = Judgments.joined([fold.judgments for fold in folds], sizes, items)
    lowest = min(fold.judgments.relevant_from for fold in folds)
    return replace(
        last,
        queries=queries,
        judgments=replace(judgments, relevant_from=lowest),
        slices={name: np.concatenate(parts) for name, parts in slices.items()},
        folds=folds,
    )


def _no_ratings(setting: str, log: Log) -> InputError:
    fix = f"name the column with case.columns.rating=NAME, or remove {setting}"
    return InputError(f"{setting} needs ratings, and the log has none", log.origin, fix)


def _filtered(log: Parts[Log], settings: LogCaseSettings, dropped: Counter[str]) -> Parts[Log]:
    if log.first().ratings is None or (settings.min_rating is None and not settings.graded):
        return log
    least = -np.inf if settings.min_rating is None else settings.min_rating
    ratings = log.map(lambda own: own.ratings)
    kept, left_out = where(log, lambda own: np.asarray(own.ratings) >= least)
    dropped["no_rating"] += (unrated := int(ratings.sum(lambda own: np.isnan(own).sum())))
    dropped["below_min_rating"] += left_out - unrated
    if left_out == log.sum(len):
        cause = f"no row is left: the highest rating is {span_of(ratings)[1]:g}"
        raise InputError(cause, log.first().origin, "lower case.min_rating")
    return kept


def _clicked(log: Parts[Log], dropped: Counter[str]) -> Parts[Log]:
    if log.first().unclicked is None:
        return log
    kept, left_out = where(log, lambda own: ~np.asarray(own.unclicked))
    if left_out == log.sum(len):
        raise InputError("no row has a click", log.first().origin, "check what wrote the log")
    dropped.update({"unclicked": left_out} if left_out else {})
    return kept


def _dislikes(logs: Sequence[Parts[Log]]) -> list[str]:
    """Note ratings of 0 or less. Rows are counted before repeats are merged."""
    sides = [log.map(lambda own: own.ratings) for log in logs if log.first().ratings is not None]
    if not (count := sum(int(ratings.sum(lambda own: (own <= 0).sum())) for ratings in sides)):
        return []
    return [
        f"{count:,} rows have a rating of 0 or less and still count as interactions; "
        "case.min_rating would drop them."
    ]


def _assembled(
    split: Split, corpus: Corpus, codes: Ints, extra_ids: Ids, graded: bool, suffix: str
) -> Case:
    """Turn a split into a case.

    `suffix` ends the id of a user's query, to tell it from the user's queries in other folds.
    """
    train, test = split.train, split.test
    pairs, events = _by_user(train, codes), _events(split.events, codes)
    trained = np.flatnonzero(pairs.lengths)
    interactions = Interactions(
        Ids(train.user_ids.take(trained)),
        _without_empty_rows(pairs),
        train.times,
        Ragged(_without_empty_rows(events.rows).offsets, events.rows.codes),
        split.events.scan,
    )
    if split.steps is None:
        opens = np.diff(test.users, prepend=-1) > 0
        asked, rows = test.users[opens], np.cumsum(opens) - 1
        users = train.user_ids.take(asked)
        queries = Queries(
            Ids(user + suffix for user in users),
            seed_items=Ragged(pairs.offsets, pairs.codes).take(asked),
            history=Histories.of(events).take(asked),
            users=users if suffix else None,
        )
    else:
        queries, rows = _steps(split.steps, codes, corpus, extra_ids), np.arange(len(test))
    if corpus.available is not None:
        queries = replace(queries, times=_query_times(test, rows, len(queries)))
    grades = test.ratings if graded and test.ratings is not None else np.ones(len(test))
    judgments = Judgments(
        Ragged.from_pairs(len(queries), rows, codes[test.items], grades), extra_ids
    )
    assert queries.seed_items is not None
    lengths = queries.seed_items.lengths if split.steps is None else split.steps.lengths
    slices = history_slices(lengths)
    return Case(
        queries, corpus, interactions, judgments, slices=slices, human_measure="user_satisfaction"
    )


def _query_times(test: Log, rows: Ints, size: int) -> tuple[float, ...]:
    """A query is asked when its first test row happens. `rows` has each test row's query."""
    if test.times is None or np.isnan(test.times).any():
        cause = "availability needs the time of each test row, and the log lacks some"
        raise InputError(cause, test.origin, "name the column with case.columns.time=NAME")
    times = np.full(size, np.inf)
    np.minimum.at(times, rows, test.times)
    return tuple(times.tolist())


def _with_clusters(case: Case, known: Parts[dict[str, str]], has_sessions: bool) -> Case:
    """Cluster the queries by user. An anonymous session is a cluster of its own."""
    owners = case.queries.user_ids.tolist()
    if case.queries.users is None and not has_sessions:
        return case
    columns = {"user": owners}
    if has_sessions:
        asked = set(owners)
        users = {session: part[session] for part in known for session in asked & part.keys()}
        people = [users.get(session, f"session {session}") for session in owners]
        columns = {"user": people, "session": owners}
    cluster = next((name for name, own in columns.items() if len(set(own)) > 1), None)
    notes = []
    if cluster is None and len(owners) > 1:
        notes = ["All queries are one user's, so a test says nothing about other users."]
    return replace(
        case, query_columns=columns, cluster=cluster, observations=[*case.observations, *notes]
    )


def _steps(steps: Steps, codes: Ints, corpus: Corpus, extra_ids: Ids) -> Queries:
    """Make a query for each event to predict, named USER#N for the user's Nth event."""
    log, lengths = steps.rows, steps.lengths
    events = replace(_events(log, codes), extra_ids=extra_ids)
    targets = log.take(steps.targets)
    by_line = np.argsort(targets.lines)
    times = None if targets.times is None else targets.times[by_line]
    turns = np.argsort(by_line[oldest_first(np.zeros(len(targets), np.int32), times)])
    history = Histories(events, targets.users, lengths, turns)
    is_seed = is_first(log.users, log.items) & (events.rows.codes < len(corpus))
    users = log.user_ids.take(targets.users)
    ids = Ids(f"{user}#{n + 1}" for user, n in zip(users, lengths.tolist(), strict=True))
    return Queries(ids, seed_items=history.items.where(is_seed), history=history, users=users)


def _by_user(log: Log, codes: Ints) -> Ragged:
    counts = np.bincount(log.users, minlength=len(log.user_ids))
    return Ragged(offsets_from(counts), codes[log.items], log.ratings)


def _without_empty_rows(rows: Ragged) -> Ragged:
    return Ragged(offsets_from(rows.lengths[rows.lengths > 0]), rows.codes, rows.values)


def _events(log: Log, codes: Ints) -> Events:
    return Events(_by_user(log, codes), log.times, log.further_columns())


def _corpus(trained: list[str], items: Corpus | None) -> Corpus:
    """Leave out the items that only the test side has, since their ids would leak it."""
    if items is None:
        return Corpus(Ids(trained))
    if (items.ids.find(trained) >= 0).all():
        return items
    from recoeval.cases.logs.tables import widened

    return widened(items, Ids.in_tie_order([*items.ids, *trained]))


def _check_given_test(train: Log, test: Log) -> None:
    """Compare the two sides' ids. All may be new, as long as spelling is not the reason."""
    sides = {"user": (test.user_ids, train.user_ids), "item": (test.item_ids, train.item_ids)}
    for what, ids in sides.items():
        if (met := Overlap(*ids)).is_misspelled:
            met.require(f"training and test share no {what}", "the test", test.origin)


def _check_item_table(log: Log, items: Corpus) -> list[str]:
    met, fix = Overlap(log.item_ids, items.ids), "name its id column with case.columns.id=NAME"
    if items.available is not None:
        lacking = f"{len(met.missing):,} of the log's {len(log.item_ids):,} items"
        return [f"{lacking} have no dates or stock, and are never allowed."] * bool(met.missing)
    met.require("the item table has none of the log's items", "the log", "case.items", fix)
    if not met.missing:
        return []
    return [
        f"The item table lacks {len(met.missing):,} of the log's {len(log.item_ids):,} items, "
        "which have no fields and so fail every min or max constraint.",
    ]
