"""From a log to a case."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from recoeval.cases.logs.assembly import assembled, with_clusters
from recoeval.cases.logs.audit import audit_of, observations_on
from recoeval.cases.logs.folds import backtest_of
from recoeval.cases.logs.matching import check_given_test, check_item_table
from recoeval.cases.logs.periods import in_window, with_last_time
from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.cases.logs.splits import Sides, for_validation, given_sides, sides_of
from recoeval.cases.logs.targets import Split, settled
from recoeval.cases.logs.users import outsized_notes
from recoeval.core.case import Case
from recoeval.core.corpus import Corpus
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.core.own_files import guarding_inputs, note_named
from recoeval.core.progress import stage


@stage("splitting the log")
def case_from(
    settings: LogCaseSettings,
    seed: int,
    log: Log,
    test: Log | None = None,
    items: Corpus | None = None,
) -> Case:
    """`test` is a given test side."""
    if settings.min_rating is not None and log.ratings is None:
        raise _no_ratings("case.min_rating", log)
    dropped = Counter({"below_min_rating": 0, "no_rating": 0})
    logs = [log] if test is None else [log, test]
    notes = list(dict.fromkeys(note for side in logs for note in side.observations))
    for side in logs:
        dropped.update(side.dropped)
    logs = in_window(logs, settings, dropped)
    notes += [] if items is None else check_item_table(logs[0], items.ids)
    notes += [] if test is None else check_given_test(*logs)
    kept = [_filtered(with_last_time(side), settings, dropped) for side in logs]
    folds = []
    for number, sides in enumerate(_sides(kept, settings, seed, dropped), 1):
        split = settled(sides, settings)
        folds.append(_fold(split, number, settings, items, dropped))
    case = folds[0] if len(folds) == 1 else _backtest(folds)
    notes += case.observations
    if settings.min_rating is None:
        notes += _dislikes(logs)
    notes += outsized_notes(split.test.users, split.test.user_ids, log.origin, "test rows", 0.5)
    if settings.has_sessions() and split.method["method"] == "time":
        notes.append(
            "A session that starts after the cutoff has no history under a time split. "
            "case.split=next_item predicts each of its events from those before."
        )
    if test is not None:
        log = replace(log, people={**log.people, **test.people})
    return with_clusters(replace(case, observations=notes), log, settings.has_sessions())


def _sides(
    logs: Sequence[Log], settings: LogCaseSettings, seed: int, dropped: Counter[str]
) -> Iterator[Sides]:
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
    case = assembled(split, items, settings.graded, "" if is_one else f"@{number}")
    if (folder := settings.write_split) is not None:
        from recoeval.cases.logs.writing import write_split

        folders = [folder / f"fold-{n}" for n in range(number, settings.folds + 1)]
        # The contract checks load a case too, and are no command.
        with guarding_inputs():
            note_named(settings.model_dump())
            write_split(split, case.queries, *([folder] if is_one else folders))
    audit = audit_of(split, dropped, settings.allow_seen)
    notes = [*split.observations, *observations_on(audit, settings)]
    return replace(case, details={"split": split.method, "audit": audit}, observations=notes)


def _backtest(folds: Sequence[Case]) -> Case:
    details = {
        "split": folds[0].details["split"] | {"folds": len(folds)},
        "folds": [{**fold.details["split"], "audit": fold.details["audit"]} for fold in folds],
    }
    details["split"].pop("until")
    notes = [f"In the last fold: {note}" for note in folds[-1].observations]
    return replace(backtest_of(folds), details=details, observations=notes)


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
