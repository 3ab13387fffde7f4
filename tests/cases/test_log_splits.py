from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.cases.logs.building import case_from
from recoeval.cases.logs.parts import Parts
from recoeval.cases.logs.periods import LogCaseSettings
from recoeval.cases.logs.rows import Log
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids, decode
from recoeval.pipeline.evaluation.fingerprints import prepared_from

ROWS = st.lists(
    st.tuples(
        st.sampled_from(["1", "2", "10", "u"]),
        st.sampled_from(["3", "20", "100", "007", "7", "a", "b"]),
        st.integers(1, 5),
        st.integers(1, 6),
    ),
    min_size=6,
    max_size=30,
)
SPLITS = st.sampled_from(["time", "leave_last", "random"])


def log_of(rows, timed=True):
    users, items, ratings, times = zip(*rows, strict=True)
    user_ids, item_ids = Ids.in_tie_order(users), Ids.in_tie_order(items)
    numbers = np.array(ratings, float), np.array(times, float) if timed else None
    return Log("log", user_ids, item_ids, user_ids.find(users), item_ids.find(items), *numbers)


def case_of(rows, split, seed=7, timed=True, **keys):
    """None where a side would be empty."""
    keys = {"type": "log", "split": split, "cutoff": "0.6", "graded": False, **keys}
    try:
        return case_from(LogCaseSettings(**keys), seed, Parts.of(log_of(rows, timed)))
    except InputError as error:
        assert "side is empty" in error.cause or "no row is left" in error.cause
        return None


def sides(case):
    def pairs(users, rows):
        items = decode(rows.codes, case.item_ids, case.judgments.extra_ids)
        found = list(zip(users.take(rows.owners()), items, strict=True))
        assert len(found) == len(set(found))
        return set(found)

    train = pairs(case.interactions.users, case.interactions.histories)
    seeds = pairs(case.queries.ids, case.queries.seed_items)
    assert seeds == {pair for pair in train if pair[0] in case.queries.ids.tolist()}
    assert case.judgments.grades.lengths.min() > 0
    return train, pairs(case.queries.ids, case.judgments.grades)


@given(ROWS, SPLITS, st.sampled_from([None, 3]), st.booleans())
def test_no_row_is_lost_and_the_audit_adds_up(rows, split, min_rating, allow_seen):
    if case := case_of(rows, split, min_rating=min_rating, allow_seen=allow_seen):
        train, test = sides(case)
        audit = case.details["audit"]
        assert train | test == {row[:2] for row in rows if row[2] >= (min_rating or 0)}
        assert len(train & test) == (audit["overlap"] if allow_seen else 0)
        assert (audit["training_rows"], audit["test_rows"]) == (len(train), len(test))
        assert audit["rows"] == len(rows)
        assert audit["cold_users"] == len({u for u, _ in test} - {u for u, _ in train})
        assert audit["cold_users"] == len(case.slices.get("history=cold", ()))
        assert audit["cold_items"] == len({i for _, i in test} - {i for _, i in train})
        assert set(case.item_ids) == {item for _, item in train}


@given(ROWS, st.integers(1, 7), st.booleans())
def test_a_time_split_tests_on_rows_from_the_cutoff_on(rows, cutoff, allow_seen):
    train = {row[:2] for row in rows if row[3] < cutoff}
    test = {row[:2] for row in rows if row[3] >= cutoff} - (set() if allow_seen else train)
    case = case_of(rows, "time", cutoff=cutoff, allow_seen=allow_seen)
    assert (case and sides(case)) == ((train, test) if train and test else None)
    assert not case or case.details["audit"]["training_rows_later_than_test"] == 0


@given(ROWS)
def test_leave_last_takes_the_latest_new_item_and_the_later_line_on_a_tie(rows):
    by_user = defaultdict(dict)
    for line, (user, item, _, time) in sorted(enumerate(rows), key=lambda r: (r[1][3], -r[0])):
        by_user[user].setdefault(item, (time, line))
    expected = {(user, max(own, key=own.get)) for user, own in by_user.items() if len(own) > 1}
    case = case_of(rows, "leave_last")
    assert (sides(case)[1] if case else set()) == expected


@given(ROWS, st.sampled_from(["time", "random"]), st.booleans(), st.randoms())
def test_row_order_and_doubled_rows_leave_no_trace(rows, split, allow_seen, random):
    other = random.sample(rows + rows[:4], len(rows) + 4)
    first, second = (case_of(r, split, allow_seen=allow_seen, graded=True) for r in (rows, other))
    assert (first and prepared_from(first).input_parts) == (
        second and prepared_from(second).input_parts
    )


def test_a_random_split_follows_the_seed_and_the_share():
    rows = [(str(n % 10), str(n // 10), 1, 1) for n in range(100)]
    first, second = (sides(case_of(rows, "random", seed, cutoff=0.29)) for seed in (1, 2))
    assert first != second
    assert len(first[0]) == len(second[0]) == 29


@pytest.mark.parametrize(("allow_seen", "last"), [(False, "b"), (True, "a")])
@pytest.mark.parametrize("timed", [False, True])
def test_a_repeat_is_a_test_item_only_where_it_may_be_recommended(allow_seen, last, timed):
    rows = [("u", "a", 1, 1), ("u", "b", 1, 2), ("u", "a", 1, 3)]
    case = case_of(rows, "leave_last", timed=timed, allow_seen=allow_seen)
    assert sides(case)[1] == {("u", last)}
    assert any("no times" in note for note in case.observations) != timed


def test_the_audit_counts_training_rows_from_the_future():
    rows = [
        ("u", "a", 1, 1),
        ("u", "b", 1, 2),
        ("v", "a", 1, 2),
        ("v", "c", 1, 3),
        ("v", "b", 1, 4),
    ]
    assert case_of(rows, "leave_last").details["audit"]["training_rows_later_than_test"] == 1
