"""Builds a case from a log: filters it, splits it, and makes queries of each fold."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from recoeval.cases.logs.periods import LogCaseSettings, in_window, last_date, with_last_time
from recoeval.cases.logs.rows import Log, outsized_notes
from recoeval.cases.logs.splits import (
    Split,
    SplitRows,
    Steps,
    audit_of,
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


@stage("splitting the log")
def case_from(
    settings: LogCaseSettings,
    seed: int,
    log: Log,
    test: Log | None = None,
    items: Corpus | None = None,
) -> Case:
    """Build the case. `test` is the test side, where the user gives one."""
    if settings.min_rating is not None and log.ratings is None:
        raise _no_ratings("case.min_rating", log)
    dropped = Counter({"below_min_rating": 0, "no_rating": 0})
    logs = [log] if test is None else [log, test]
    notes = list(dict.fromkeys(note for side in logs for note in side.observations))
    for side in logs:
        dropped.update(side.dropped)
    logs = in_window(logs, settings, dropped)
    notes += [] if items is None else _check_item_table(logs[0], items)
    if test is not None:
        _check_given_test(*logs)
    kept = [_clicked(_filtered(with_last_time(side), settings, dropped), dropped) for side in logs]
    folds = []
    for number, sides in enumerate(_sides(kept, settings, seed, dropped), 1):
        split = settled(sides, settings)
        folds.append(_fold(split, number, settings, items, dropped))
    case = folds[0] if len(folds) == 1 else _backtest(folds)
    notes += case.observations
    if settings.min_rating is None:
        notes += _dislikes([side for side in logs if side.unclicked is None])
    notes += outsized_notes(split.test.users, split.test.user_ids, log.origin, "test rows", 0.5)
    if settings.has_sessions() and split.method["method"] == "time":
        notes.append(
            "A session that starts after the cutoff has no history under a time split. "
            "case.split=next_item predicts each of its events from those before."
        )
    if test is not None:
        log = replace(log, people={**log.people, **test.people})
    return _with_clusters(replace(case, observations=notes), log, settings.has_sessions())


def _sides(
    logs: Sequence[Log], settings: LogCaseSettings, seed: int, dropped: Counter[str]
) -> Iterator[SplitRows]:
    if settings.part == "test" and len(logs) == 1:
        return sides_of(logs[0], settings, seed, "split")
    if settings.part == "test":
        user_ids = Ids.in_tie_order(user for side in logs for user in side.user_ids)
        item_ids = Ids.in_tie_order(item for side in logs for item in side.item_ids)
        return iter([given_sides(*(side.recoded(user_ids, item_ids) for side in logs))])
    train = logs[0]
    if len(logs) == 1:
        train, settings = for_validation(train, settings, seed)
    elif train.times is None and settings.split == "time":
        settings = settings.model_copy(update={"split": "leave_last"})
    dropped["test_side"] = sum(map(len, logs)) - len(train)
    train = replace(train, origin=f"the training side of {train.origin} (case.part=validation)")
    return sides_of(train, settings, seed, "validation split")


def _fold(
    split: Split,
    number: int,
    settings: LogCaseSettings,
    items: Corpus | None,
    dropped: Mapping[str, int],
) -> Case:
    ratings = split.test.ratings
    if settings.graded and (ratings is None or np.isnan(ratings).any()):
        raise _no_ratings("case.graded", split.test)
    is_one = settings.folds == 1
    case = _assembled(split, items, settings.graded, "" if is_one else f"@{number}")
    if (folder := settings.write_split) is not None:
        from recoeval.cases.logs.writing import write_split

        folders = [folder / f"fold-{n}" for n in range(number, settings.folds + 1)]
        # The contract checks load a case too, and are no command.
        with guarding_inputs():
            note_named(settings.model_dump())
            write_split(split, case.queries, *([folder] if is_one else folders))
    audit = audit_of(split, dropped, settings.allow_seen)
    notes = [*split.observations, *observations_on(audit, settings)]
    details = {"split": split.method, "audit": audit}
    return replace(case, details=details, observations=notes, date=last_date(split.test.times))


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


def _filtered(log: Log, settings: LogCaseSettings, dropped: Counter[str]) -> Log:
    if log.ratings is None or (settings.min_rating is None and not settings.graded):
        return log
    least = -np.inf if settings.min_rating is None else settings.min_rating
    dropped["no_rating"] += int(np.isnan(log.ratings).sum())
    dropped["below_min_rating"] += int((log.ratings < least).sum())
    if not len(kept := log.take(log.ratings >= least)):
        cause = f"no row is left: the highest rating is {np.nanmax(log.ratings):g}"
        raise InputError(cause, log.origin, "lower case.min_rating")
    return kept


def _clicked(log: Log, dropped: Counter[str]) -> Log:
    if log.unclicked is None or not (unclicked := log.unclicked[log.lines]).any():
        return log
    if unclicked.all():
        raise InputError("no row has a click", log.origin, "check what wrote the log")
    dropped["unclicked"] += int(unclicked.sum())
    return log.take(~unclicked)


def _dislikes(logs: Sequence[Log]) -> list[str]:
    """Note ratings of 0 or less. Rows are counted before repeats are merged."""
    sides = [log.ratings for log in logs if log.ratings is not None]
    if not (count := sum(int((ratings <= 0).sum()) for ratings in sides)):
        return []
    return [
        f"{count:,} rows have a rating of 0 or less and still count as interactions; "
        "case.min_rating would drop them."
    ]


def _assembled(split: Split, items: Corpus | None, graded: bool, suffix: str) -> Case:
    """Turn a split into a case.

    The corpus leaves out items that only the test side has, since their ids would leak it. `suffix`
    ends the id of a user's query, to tell it from the user's queries in other folds.
    """
    train, test = split.train, split.test
    corpus = _corpus(train, items)
    codes, extra_ids = encode(train.item_ids.tolist(), corpus.ids)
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
        Ragged.from_pairs(len(queries), rows, codes[test.items], grades),
        extra_ids,
        relevant_from=float(grades[grades > 0].min(initial=1.0)),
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


def _with_clusters(case: Case, log: Log, has_sessions: bool) -> Case:
    """Cluster the queries by user. An anonymous session is a cluster of its own."""
    owners = case.queries.user_ids.tolist()
    if case.queries.users is None and not has_sessions:
        return case
    columns = {"user": owners}
    if has_sessions:
        people = [log.people.get(session, f"session {session}") for session in owners]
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


def _corpus(train: Log, items: Corpus | None) -> Corpus:
    trained = train.item_ids.take(np.flatnonzero(np.bincount(train.items)))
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
