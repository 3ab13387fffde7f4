import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recoeval.model.arrays import Ragged
from recoeval.model.ids import Ids, decode, encode, tie_key, tie_order

rows = st.lists(st.lists(st.integers(0, 8), max_size=6), min_size=1, max_size=6)


@given(rows)
def test_locate_finds_the_first_position_as_a_list_does(lists):
    ragged = Ragged.from_rows(lists)
    pairs = [(row, code) for row in range(len(lists)) for code in range(10)]
    found = ragged.locate(*map(np.array, zip(*pairs, strict=True)))
    assert found.tolist() == [
        ragged.offsets[row] + lists[row].index(code) if code in lists[row] else -1
        for row, code in pairs
    ]


@given(rows, st.integers(1, 4))
def test_cutting_and_filtering_equal_those_of_lists(lists, limit):
    ragged = Ragged.from_rows(lists)
    head, even = ragged.head(limit), ragged.where(ragged.codes % 2 == 0)
    assert head.split(head.codes.tolist()) == [row[:limit] for row in lists]
    assert even.split(even.codes.tolist()) == [[c for c in row if c % 2 == 0] for row in lists]


def test_numeric_ids_sort_as_numbers_and_ahead_of_text():
    assert Ids.in_tie_order(["b", "10", "9", "007", "7", "A"]).tolist() == [
        "007",
        "7",
        "9",
        "10",
        "A",
        "b",
    ]


@given(st.lists(st.text("012", min_size=1, max_size=20), unique=True))
def test_the_fast_order_of_digits_equals_the_stated_one(ids):
    assert [ids[i] for i in tie_order(ids)] == sorted(ids, key=tie_key)


@given(st.lists(st.text("ab1", max_size=2)))
def test_ids_survive_encoding_whether_known_or_not(ids):
    known = Ids(["1", "a"])
    codes, extra = encode(ids, known)
    assert decode(codes, known, extra) == ids
