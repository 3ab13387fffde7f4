import gzip
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.io.runs import ordering, plain_runs
from recoeval.io.runs.plain_runs import read_plain_run
from recoeval.io.tables import delimited
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from tests.io.samples import FORMS, lists, run_of, stored

TREC = "q1 Q0 a 1 2.5 s\nq1 Q0 b 2 1 s\nq2 Q0 d 1 2 s\nq2 Q0 c 2 1 s\n"
SAME = {
    "trec": TREC,
    "gzip": gzip.compress(TREC.encode()),
    "utf-16": TREC.encode("utf-16"),
    "junk, ranks from 0": "q2 Q0 c 1 1 s x y\nq1 Q0 b 1 1 s\nq2 Q0 d 0 2 s z\nq1 Q0 a 0 2.5 s\n",
    "no tag": TREC.replace(" s", ""),
    "header": "qid Q0 docid rank score tag\n" + TREC,
    "rank, score": "q1,b,2,1\nq1,a,1,2.5\nq2,d,1,2\nq2,c,2,1\n",
    "score, rank": "q1,b,10,2\nq1,a,30,1\nq2,d,20,1\nq2,c,10,2\n",
    "scores": "q1 b 1\nq1 a 2.5\nq2 d 2\nq2 c 1\n",
    "falling whole scores": "q1 a 2\nq1 b 1\nq2 d 2\nq2 c 1\n",
    "ms marco": "q1\ta\t1\nq1\tb\t2\nq2\td\t1\nq2\tc\t2\n",
    "ranks under another name": "user,thing,place\nq1,a,1\nq1,b,2\nq2,d,1\nq2,c,2\n",
    "ranks alone": "rank,user,item\n2,q1,b\n1,q1,a\n1,q2,d\n2,q2,c\n",
    "pairs keep their order": "q1 a\nq2 d\nq1 b\nq2 c\n",
    "lines of items": "q1 a b\nq2 d c\n",
    "printed lists": "user,recs\nq1,\"['a', 'b']\"\nq2,['d' 'c']\n",
    "lists and scores": "user;items;scores\nq1;a b;2,5 1\nq2;d c;2 1\n",
    "nested": '{"q1": {"b": 1, "a": 2.5}, "q2": {"c": 1, "d": 2}}',
    "json lists": '{"q1": ["a", "b"], "q2": ["d", "c"]}',
    "some scored": '{"qid": "q1", "items": ["a", "b"]}\n'
    '{"qid": "q2", "items": ["d", "c"], "scores": [2, 1]}',
    "hits": '[{"qid": "q1", "hits": [{"docid": "a", "score": 2}, {"docid": "b", "score": 1}]},'
    '{"qid": "q2", "hits": [{"docid": "d", "score": 2}, {"docid": "c", "score": 1}]}]',
}


@pytest.mark.parametrize("kind", SAME)
def test_an_ordinary_run_gives_the_clean_lists(saved, kind):
    run = run_of(saved(SAME[kind]))
    assert lists(run) == [["a", "b"], ["d", "c"]]
    assert bool(run.observations) == (kind == "ranks under another name")


@pytest.mark.parametrize("form", FORMS)
def test_every_format_and_row_order_gives_the_same_run(tmp_path, form):
    rows = [("q1", 7, 1.00000000001), ("q1", 10, 1.0), ("q1", 9, 1.0), ("q2", 99, -3.0)]
    random.Random(form).shuffle(rows)
    source = stored(form, ["qid", "docno", "score"], rows, tmp_path)
    assert lists(run_of(source)) == [["7", "9", "10"], ["99"]]
    run = run_of(source, corpus=["7", "9", "10"])
    assert run.lists.codes.tolist() == [0, 1, 2, 3]
    assert run.lists.values.tolist() == [1.00000000001, 1, 1, -3]
    assert (run.extra_ids.tolist(), run.ties_matter) == (["99"], True)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["q1", "q2", "q3", "other"]),
            st.sampled_from(["a", "B", "é", "z", "10", "9", "a-long-document-id"]),
            st.sampled_from([-1.0, 0.0, 0.5, 2.0, float("inf")]),
        ),
        max_size=40,
    ),
    st.booleans(),
    st.sampled_from(["score", "distance"]),
)
def test_both_readers_sort_as_trec_eval_does(saved, monkeypatch, rows, grouped, order):
    rows = [*rows, ("q2", "a", 1.0)]
    rows = sorted(rows, key=lambda row: row[0], reverse=True) if grouped else rows
    monkeypatch.setattr(plain_runs, "BLOCK_BYTES", 100)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    monkeypatch.setattr(ordering, "BLOCK_ENTRIES", 7)
    queries, sign = ["q1", "q2", "q3"], 1 if order == "score" else -1
    ranked = [
        sorted(((sign * s, d.encode()) for q, d, s in rows if q == query), reverse=True)
        for query in queries
    ]
    text = "".join(f"{q} Q0 {d} 0 {s} tag\n" for q, d, s in rows)
    quick, careful = (
        saved(text, "quick"),
        saved(text.replace("tag", "tag more", 1) + "q9 Q0 a 0 1 t\n", "careful"),
    )
    assert read_plain_run(quick) is not None
    assert read_plain_run(careful) is None
    for path in (quick, careful):
        run = run_of(path, queries, order)
        assert lists(run) == [[item.decode() for _, item in row] for row in ranked]
        assert run.lists.values.tolist() == [score for row in ranked for score, _ in row]
        for row, items in enumerate(lists(run)):
            assert len(set(run.lists.row(row))) == len(set(items))
        judged = Ids(["z", "é"])
        expected = judged.find(item for items in lists(run) for item in items)
        assert run.extra_ids.codes_in(judged)[run.lists.codes].tolist() == expected.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TREC.replace("\n", "\r\n"),
        "# a run\n\n" + TREC.replace(" 2 ", " \t 2  ").replace("\nq2", " \n# x\n\nq2", 1),
        TREC.replace("q2 Q0 d", "#q2 Q0 z 1 9 s\nq2 Q0 d"),
        TREC.replace("s\nq2 Q0 d", "sx\n#q2 Q0 z 1 9 s\nq2 Q0 d"),
        "score,docno,qid\n1,b,q1\n2,a,q1\n2,d,q2\n1,c,q2\n\n",
    ],
)
def test_the_quick_way_takes_padding_comments_and_headers(saved, text):
    assert read_plain_run(saved(text)).queries.tolist() == ["q1", "q2"]
    assert lists(run_of(saved(text))) == [["a", "b"], ["d", "c"]]


def test_between_tabs_a_space_pads_a_cell_or_belongs_to_an_id(saved):
    padded = saved("q1\tQ0\ta\t1\t  2.5\ts\n")
    assert read_plain_run(padded).scores.tolist() == [2.5]
    assert lists(run_of(saved("q1\tQ0\tphone 12\t1\t2\t\n"), ["q1"])) == [["phone 12"]]


def test_scores_that_are_not_finite_are_kept_for_the_checker(saved):
    run = run_of(saved("qid,doc,score\nq1,a,nan\nq1,b,1\nq1,c,inf\nq2,a,NA\n"))
    assert lists(run) == [["c", "b", "a"], ["a"]]
    np.testing.assert_array_equal(run.lists.values, [np.inf, 1, np.nan, np.nan])


def test_the_order_setting(saved):
    path = saved("q1 Q0 b 2 0.4 s\nq1 Q0 a 1 0.1 s\nq1 Q0 c 3 0.9 s\n")
    for order in ("distance", "rank"):
        run = run_of(path, ["q1"], order)
        assert (lists(run), run.ties_matter) == ([["a", "b", "c"]], order == "distance")
    mixed = run_of(saved("q1 Q0 a 1 1 s\nq1 Q0 b 2 3 s\nq1 Q0 c 3 2 s\n"), ["q1"])
    assert lists(mixed) == [["b", "c", "a"]]
    assert "retriever.order=rank" in mixed.observations[0]


def test_a_partial_overlap_is_counted(saved):
    run = run_of(saved("1 Q0 a 1 2 s\n2 Q0 a 1 2 s\n"), ["1", "3"])
    assert (lists(run), run.counts) == ([["a"], []], {"queries_not_in_case": 1})
    assert len(run.observations) == 2


@pytest.mark.parametrize(
    ("content", "order", "message"),
    [
        ("q1 Q0 a 1 0.1 s\nq1 Q0 b 2 0.4 s\n", "score", "retriever.order=distance"),
        ('{"q1": [["a", 0.1], ["b", 0.4]]}', "score", "retriever.order=distance"),
        ("qid,doc,distance\nq1,a,0.1\n", "score", "retriever.order=distance"),
        (TREC, "distance", "retriever.order=score"),
        ("q1 a\nq1 b\n", "distance", "needs a column"),
        ("q1 a 2\nq1 b 1\nq1 c 3\n", "score", "ranks or scores"),
        ("qid,doc,bm25\nq1,a,1\nq1,b,2\n", "score", "'bm25' may be one"),
        (TREC.replace("q", ""), "score", "'1', '2'.*'q1', 'q2'"),
        (TREC.replace("q", "Q"), "score", "letter case"),
        (TREC + "q2 Q0 e 3 0.", "score", "line 5"),
        (TREC + "q2 Q0 e 3 low s\n", "score", "not a number.*line 5"),
        (TREC + "q2 Q0 phone 12 3 0.5 s\n", "score", "line 5.*tabs"),
        ('{"qid": "q1", "items": ["a", "b"], "scores": [1]}', "score", "2 items have 1 score"),
        ('{"q": "q1", "items": ["a", "b"]}\n{"q": "q1", "items": ["c"]}', "score", "lines 1 and 2"),
        ("system,qid,doc,score\nold,q1,a,1\nnew,q1,b,1\n", "score", "several systems"),
    ],
)
def test_a_damaged_or_ambiguous_run_is_refused(saved, content, order, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        run_of(saved(content), order=order)


def test_nists_runs_equal_a_plain_sort(public_data):
    for name in ("results.test", "results.trunc", "results.comment.test"):
        path, entries = public_data("trec_eval") / name, {}
        for query, _, item, _, score, *_ in map(str.split, path.read_text().splitlines()):
            entries.setdefault(query, []).append((float(score), item))
        expected = [[item for _, item in sorted(row, reverse=True)] for row in entries.values()]
        assert lists(run_of(path, list(entries))) == expected
