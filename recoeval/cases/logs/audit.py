"""What a split did to the rows, and what a reader of the results must know about it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.cases.logs.targets import Split
from recoeval.core.arrays import Ints

_HISTORY_BANDS = {"cold": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100+": 100}


def history_slices(lengths: Ints) -> dict[str, Ints]:
    """Fixed bands, so that a slice means the same in every report."""
    bands = np.searchsorted(list(_HISTORY_BANDS.values()), lengths, side="right") - 1
    rows = {name: np.flatnonzero(bands == band) for band, name in enumerate(_HISTORY_BANDS)}
    return {f"history={name}": members for name, members in rows.items() if len(members)}


def audit_of(split: Split, filtered: Mapping[str, int], allow_seen: bool) -> dict[str, Any]:
    """`rows` is the sum of `dropped`, `training_rows` and `test_rows`."""
    train, test = split.train, split.test
    dropped = {
        **filtered,
        **split.dropped,
        "repeated_pair": split.repeats,
        "seen_in_training": 0 if allow_seen else split.overlap,
    }
    users, items = (
        [np.bincount(codes, minlength=size) > 0 for codes in sides]
        for sides, size in (
            ((train.users, test.users), len(train.user_ids)),
            ((train.items, test.items), len(train.item_ids)),
        )
    )
    return {
        "rows": sum(dropped.values()) + len(train) + len(test),
        "dropped": dropped,
        "training_rows": len(train),
        "training_users": int(users[0].sum()),
        "training_items": int(items[0].sum()),
        "test_rows": len(test),
        "test_users": int(users[1].sum()),
        "test_items": int(items[1].sum()),
        "cold_users": int((users[1] & ~users[0]).sum()),
        "cold_items": int((items[1] & ~items[0]).sum()),
        "test_rows_of_cold_items": int((~items[0][test.items]).sum()),
        "overlap": split.overlap,
        "training_rows_later_than_test": _later_than_test(split),
    }


def _later_than_test(split: Split) -> int | None:
    if split.train.times is None or split.test.times is None:
        return None
    return int((split.train.times > np.fmin.reduce(split.test.times)).sum())


def observations_on(audit: Mapping[str, Any], settings: LogCaseSettings) -> list[str]:
    notes, allow_seen, is_stepwise = [], settings.allow_seen, settings.split == "next_item"
    if (cold := audit["cold_users"]) and not is_stepwise:
        notes.append(
            f"{cold:,} of {audit['test_users']:,} test users are cold: they have no training "
            "history. The slice history=cold reports them separately."
        )
    if unreachable := audit["test_rows_of_cold_items"]:
        notes.append(
            f"{unreachable:,} of {audit['test_rows']:,} test rows are of items without a training "
            "row, which a model of the log alone cannot find."
        )
    if overlap := audit["overlap"]:
        outcome = (
            "they count as test items, because case.allow_seen is set"
            if allow_seen
            else "they stay in training only. Set case.allow_seen=true to predict repeats"
        )
        if not is_stepwise and not settings.events:
            notes.append(
                f"Training and test overlap in {overlap:,} pairs of user and item; {outcome}."
            )
        elif not allow_seen:
            notes.append(
                f"{overlap:,} events are not predicted, because their item is already in the "
                "user's history, as when a view precedes a purchase. Set case.allow_seen=true to "
                "predict them."
            )
    if later := audit["training_rows_later_than_test"]:
        notes.append(
            f"{later:,} of {audit['training_rows']:,} training rows are later than the first test "
            "row, so a model can learn from the future. A time split rules that out."
        )
    return notes
