from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.model.case import Exclusion, GroupCap, Range, Request
from recoeval.model.corpus import Corpus, Labels, Numbers, Tags
from recoeval.model.ids import Ids
from recoeval.systems.eligibility import GroupCaps, allowed_items

CORPUS = Corpus(
    Ids("abcde"),
    titles=["One", "Two", "two", "", "Five"],
    fields={
        "price": Numbers(np.array([1, 2.5, np.nan, 10, np.nan])),
        "brand": Labels.of(["Acme", None, "acme", "Straße", None]),
        "tags": Tags.of([["x", "y"], [], ["y"], ["z"], []]),
    },
)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([], "abcde"),
        ([Range("price", 1, 2.5)], "ab"),
        ([Range("price", min=2)], "bd"),
        ([Range("price", max=2)], "a"),
        ([Exclusion("price", ("2.50", "10", "free"))], "ace"),
        ([Exclusion("brand", ("ACME", "strasse"))], "be"),
        ([Exclusion("tags", ("Y",))], "bde"),
        ([Exclusion("id", ("c",)), Exclusion("title", ("one",))], "bde"),
    ],
)
def test_ranges_and_exclusions(rules, expected):
    allowed = allowed_items(CORPUS, Request(constraints=tuple(rules)))
    assert "".join(CORPUS.ids.take(np.flatnonzero(allowed))) == expected


@pytest.mark.parametrize(
    ("caps", "expected"),
    [
        ({}, "abcde"),
        ({"price": 1}, "abcd"),
        ({"brand": 1}, "abcd"),
        ({"tags": 1}, "abd"),
        ({"tags": 0}, ""),
        ({"tags": 2, "price": 1}, "abcd"),
    ],
)
def test_caps(caps, expected):
    request = Request(constraints=tuple(GroupCap(*cap) for cap in caps.items()))
    taken = GroupCaps(CORPUS, request).select(np.arange(5), None)
    assert "".join(CORPUS.ids.take(taken)) == expected


@given(
    st.lists(st.sets(st.sampled_from("uvwxyz"), max_size=3), min_size=1, max_size=80),
    st.integers(1, 3),
    st.integers(1, 9),
)
def test_a_long_list_is_cut_as_a_plain_loop_would(tag_sets, most, limit):
    corpus = Corpus(Ids(map(str, range(len(tag_sets)))), fields={"tags": Tags.of(tag_sets)})
    ranked = np.arange(len(corpus))[::-1]
    counts, expected = Counter(), []
    for item in ranked:
        groups = tag_sets[item] or {None}
        if all(counts[group] < most for group in groups):
            counts.update(groups)
            expected.append(item)
    caps = GroupCaps(corpus, Request(constraints=(GroupCap("tags", most),)))
    assert ranked[caps.select(ranked, limit)].tolist() == expected[:limit]
