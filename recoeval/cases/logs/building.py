"""From a log to a case."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.cases.logs.audit import audit_of, history_slices, observations_on
from recoeval.cases.logs.matching import check_given_test, check_item_table
from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.cases.logs.splits import Split, given_split, split_log
from recoeval.cases.logs.users import outsized_notes
from recoeval.core.arrays import Floats, Ints, Ragged, offsets_from
from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.corpus import Corpus, Interactions
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids, encode


def case_from(
    settings: LogCaseSettings,
    seed: int,
    log: Log,
    test: Log | None = None,
    items: Corpus | None = None,
    sources: Sequence[Path] = (),
) -> Case:
    """`test` is a given test side, and `sources` are the files that must not be written over."""
    if settings.min_rating is not None and log.ratings is None:
        raise _no_ratings("case.min_rating", log)
    filtered = Counter({"below_min_rating": 0, "no_rating": 0})
    sides = [log] if test is None else [log, test]
    notes = list(dict.fromkeys(note for side in sides for note in side.observations))
    for side in sides:
        filtered.update(side.dropped)
    notes += [] if items is None else check_item_table(log, items.ids)
    if test is None:
        split = split_log(_filtered(log, settings, filtered), settings, seed)
    else:
        notes += check_given_test(log, test)
        user_ids = Ids.in_tie_order([*log.user_ids, *test.user_ids])
        item_ids = Ids.in_tie_order([*log.item_ids, *test.item_ids])
        log, test = (
            _filtered(side, settings, filtered).recoded(user_ids, item_ids) for side in (log, test)
        )
        split = given_split(log, test, settings.allow_seen)
    case = _assembled(split, items, settings.graded)
    if settings.write_split is not None:
        from recoeval.cases.logs.writing import write_split

        write_split(split, settings.write_split, sources)
    audit = audit_of(split, filtered, settings.allow_seen)
    notes += [*split.observations, *observations_on(audit, settings.allow_seen)]
    if settings.min_rating is None:
        notes += _dislikes(sides)
    notes += outsized_notes(split.test.users, split.test.user_ids, log.origin, "test rows", 0.5)
    return replace(case, details={"split": split.method, "audit": audit}, observations=notes)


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


def _dislikes(logs: Sequence[Log]) -> list[str]:
    """Rows are counted as the file has them, before repeats are merged."""
    sides = [log.ratings for log in logs if log.ratings is not None]
    if not (count := sum(int((ratings <= 0).sum()) for ratings in sides)):
        return []
    return [
        f"{count:,} rows have a rating of 0 or less and still count as interactions; "
        "case.min_rating would drop them."
    ]


def _assembled(split: Split, items: Corpus | None, graded: bool) -> Case:
    """The corpus leaves out items that only the test side has: their ids would give it away."""
    train, test = split.train, split.test
    corpus = _corpus(train, items)
    codes, extra_ids = encode(train.item_ids.tolist(), corpus.ids)
    size = len(train.user_ids)
    counts, test_counts = (np.bincount(side.users, minlength=size) for side in (train, test))
    trained, asked = np.flatnonzero(counts), np.flatnonzero(test_counts)
    history = codes[train.items]
    interactions = Interactions(
        Ids(train.user_ids.take(trained)),
        Ragged(offsets_from(counts[trained]), history, train.ratings),
        train.times,
    )
    seed_items = Ragged(offsets_from(counts), history).take(asked)
    grades = _grades(test) if graded else np.ones(len(test))
    rows: Ints = np.repeat(np.arange(len(asked)), test_counts[asked])
    judgments = Judgments(
        Ragged.from_pairs(len(asked), rows, codes[test.items], grades),
        extra_ids,
        relevant_from=float(grades[grades > 0].min(initial=1.0)),
    )
    return Case(
        Queries(Ids(train.user_ids.take(asked)), seed_items=seed_items),
        corpus,
        interactions,
        judgments,
        slices=history_slices(seed_items.lengths),
        human_measure="user_satisfaction",
    )


def _corpus(train: Log, items: Corpus | None) -> Corpus:
    trained = train.item_ids.take(np.flatnonzero(np.bincount(train.items)))
    if items is None:
        return Corpus(Ids(trained))
    if (items.ids.find(trained) >= 0).all():
        return items
    from recoeval.cases.logs.items import widened

    return widened(items, Ids.in_tie_order([*items.ids, *trained]))


def _grades(test: Log) -> Floats:
    if test.ratings is None:
        raise _no_ratings("case.graded", test)
    return test.ratings
