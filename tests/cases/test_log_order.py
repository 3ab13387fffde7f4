"""What a system is shown of a log, and when. A recording plugin stands on the user's side."""

import csv
import json
import pickle
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.cases.plain_data import case_from as plain_case
from recoeval.hosting.plain_objects import query_at
from recoeval.model.arrays import stable_order
from recoeval.model.case import Request
from tests.cases.test_log_splits import ROWS, case_of

SPY = """
import json

class Spy:
    def prepare(self, context):
        self.write({"training": list(context.interactions), "corpus": list(context.corpus)})

    def retrieve(self, query, depth):
        seeds, history = query.seed_items, list(query.history)
        self.write({"id": query.id, "user": query.user_id, "seeds": seeds, "history": history})
        return []

    def write(self, line):
        with open("seen.jsonl", "a") as file:
            print(json.dumps(line), file=file)
"""
CLICKS = """
user_id,session_id,item_id,event_type,time,price
ann,s1,tea,view,1,4
ann,s1,mug,view,2,9
ann,s1,mug,purchase,3,9
,s2,pot,view,4,35
,s2,tea,purchase,5,4
ann,s3,pot,view,11,35
,s4,tea,view,12,4
ann,s3,lid,view,13,2
,s4,mug,Purchase,14,9
ann,s3,tea,purchase,15,4
,s5,mug,view,16,9
,s5,mug,purchase,17,9
"""
OWN = ("case=interactions", "case.path=log.csv", "drift=none")
SESSIONS = (*OWN, "case.columns.session=session_id", "case.split=next_item", "case.cutoff=10")


def spied(cli, *overrides):
    """The outcome, what each `prepare` was given, and the queries in the order of asking."""
    cli.write("spy.py", SPY)
    seen = cli.write("seen.jsonl", "")
    outcome = cli(*overrides, "retriever=python", "retriever.target=spy:Spy", "references=[]")
    lines = list(map(json.loads, seen.read_text().splitlines()))
    return outcome, [x for x in lines if "training" in x], [x for x in lines if "id" in x]


def queries_of(case):
    rows = range(len(case.queries))
    return [query_at(row, case.queries, case.item_ids, Request()) for row in rows]


def rows_of(path):
    return [tuple(row) for row in csv.reader(path.read_text().splitlines())]


def test_a_line_of_items_keeps_its_order_everywhere(cli):
    cli.write("log.csv", "u1 z m a q k\nu2 k a z\n")
    _, (prepared,), queries = spied(cli, *OWN, "case.split=leave_last", "case.write_split=split")
    assert [query["seeds"] for query in queries] == [list("zmaq"), list("ka")]
    assert queries[1]["history"] == [{"item": i, "time": None, "rating": None} for i in "ka"]
    assert [row[1] for row in prepared["training"]] == list("zmaqka")
    assert [row[1] for row in rows_of(cli.home / "split/train.csv")[1:]] == list("zmaqka")


@pytest.mark.slow
@given(ROWS, st.sampled_from(["time", "leave_last"]), st.booleans(), st.booleans())
def test_a_history_is_the_users_rows_before_the_test_row(rows, split, allow_seen, timed):
    timed |= split == "time"
    if not (case := case_of(rows, split, timed=timed, allow_seen=allow_seen)):
        return
    ids = [*case.item_ids, *case.judgments.extra_ids]
    for at, query in enumerate(queries_of(case)):
        own = sorted((r for r in rows if r[0] == query.id), key=lambda r: r[3] * timed)
        own = [(item, rating, time if timed else None) for _, item, rating, time in own]
        history = [(event.item, event.rating, event.time) for event in query.history]
        targets = {ids[code] for code in case.judgments.grades.row(at)}
        earlier = [row for row in own if allow_seen or row[0] not in targets]
        if split == "time":
            assert history == [r for r in own if r[2] < float(case.details["split"]["cutoff"])]
        elif not allow_seen:
            assert history == earlier[: len(history)]
        if timed:
            due = [[r[2] for r in own if r[0] == item] for item in targets]
            assert all(e.time <= min(map(max if allow_seen else min, due)) for e in query.history)
        assert query.seed_items == tuple(dict.fromkeys(row[0] for row in history))
        assert set(query.seed_items) == set(case.item_ids.take(case.queries.seed_items.row(at)))


@given(ROWS, st.integers(2, 6), st.booleans())
def test_next_item_predicts_each_event_from_exactly_those_before_it(rows, cutoff, allow_seen):
    expected = {}
    for user in {row[0] for row in rows}:
        own = [(row[1], row[3]) for row in sorted(rows, key=lambda r: r[3]) if row[0] == user]
        for at, (item, time) in enumerate(own):
            is_new = item not in [earlier for earlier, _ in own[:at]]
            if at and time >= cutoff and own[at - 1] != (item, time) and (is_new or allow_seen):
                expected[f"{user}#{at + 1}"] = own[:at], item
    case = case_of(rows, "next_item", cutoff=cutoff, allow_seen=allow_seen)
    if not case:
        assert not expected or min(row[3] for row in rows) >= cutoff
        return
    ids, found = [*case.item_ids, *case.judgments.extra_ids], {}
    for at, query in enumerate(queries_of(case)):
        target = ids[case.judgments.grades.row(at)[0]]
        found[query.id] = [(event.item, event.time) for event in query.history], target
        seeds = case.item_ids.take(case.queries.seed_items.row(at))
        assert seeds == [item for item in query.seed_items if item in case.item_ids.tolist()]
    assert found == expected
    assert case.details["audit"]["rows"] == len(rows)
    assert set(case.item_ids) == {row[1] for row in rows if row[3] < cutoff}


def test_the_prefixes_of_a_long_history_are_not_copied():
    rows = [("u", str(n), 1, n) for n in range(5000)]
    queries = case_of(rows, "next_item", cutoff=2500).queries
    assert queries.history.lengths.sum() > 9_000_000
    assert len(pickle.dumps(queries)) < 400_000


def test_sessions_are_asked_in_the_order_of_time_and_clustered_by_user(cli):
    cli.write("log.csv", CLICKS)
    outcome, (prepared,), queries = spied(cli, *SESSIONS, "case.write_split=split")
    assert [(query["id"], query["user"], query["seeds"]) for query in queries] == [
        ("s3#2", "s3", ["pot"]),
        ("s4#2", "s4", ["tea"]),
        ("s3#3", "s3", ["pot", "lid"]),
    ]
    columns = {"user_id": "ann", "event_type": "view", "price": 2}
    assert queries[2]["history"][1] == {"item": "lid", "time": 13, "rating": None, **columns}
    assert max(row[3] for row in prepared["training"]) < 10
    assert "lid" not in prepared["corpus"]
    clusters = {line["query"]: line["cluster"] for line in outcome.queries}
    assert clusters["s3#2"] == clusters["s3#3"] != clusters["s4#2"]
    assert rows_of(cli.home / "split/test.csv")[:2] == [
        ("query_id", "user_id", "item_id", "timestamp"),
        ("s3#2", "s3", "lid", "13"),
    ]


def test_a_batch_never_holds_one_querys_answer_in_anothers_history():
    rows = [(user, f"i{n}", 1, n) for n in range(6) for user in "uv"]
    queries = case_of(rows, "next_item", cutoff=3).queries
    batches = [queries.ids.take(np.array(rows)) for rows in queries.history.batches(100)]
    assert batches == [["u#4", "v#4"], ["u#5", "v#5"], ["u#6", "v#6"]]


def test_an_item_of_the_history_that_training_lacks_still_counts_as_seen(cli):
    cli.write("log.csv", CLICKS)
    cli.write("echo.py", "def last(query, depth):\n    return [query.history[-1].item]\n")
    outcome = cli(*SESSIONS, "retriever=python", "retriever.target=echo:last", code=None)
    assert outcome.json["system"]["violations"]["seed_items"] == 3


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ((), {"s4#2": ["view"], "s3#3": ["view", "view"]}),
        (("case.allow_seen=true",), {"s4#2": ["view"], "s3#3": ["view"] * 2, "s5#2": ["view"]}),
        (("case.split=leave_last",), {"s2": ["view"], "s3": ["view", "view"], "s4": ["view"]}),
    ],
)
def test_events_choose_the_targets_and_leave_the_history_whole(cli, keys, expected):
    cli.write("log.csv", CLICKS)
    outcome, _, queries = spied(cli, *SESSIONS, "case.events=[purchase]", *keys)
    assert {q["id"]: [e["event_type"] for e in q["history"]] for q in queries} == expected
    assert outcome.json["case"]["audit"]["rows"] == 12


def test_a_misspelt_event_type_or_session_column_is_refused(cli):
    cli.write("log.csv", CLICKS)
    assert "purchase" in cli(*SESSIONS, "case.events=[view,purchse]", code=2).err
    assert "case.columns.session" in cli(*OWN, "case.columns.session=visit", code=2).err


def test_sessions_that_are_numbered_for_each_user_stay_apart(cli):
    cli.write("log.csv", "user,visit,item\nann,1,a\nann,1,b\nbob,1,c\nbob,1,a\n")
    _, _, queries = spied(cli, *OWN, "case.columns.session=visit", "case.split=leave_last")
    assert {query["id"]: query["seeds"] for query in queries} == {"ann/1": ["a"], "bob/1": ["c"]}


def test_a_given_test_file_is_predicted_event_by_event(cli):
    cli.write("log.csv", "user,item,page\nann,b,home\nann,a,cart\nbob,c,home\n")
    cli.write("test.csv", "user,item,page\nann,c,mail\nann,d,home\n")
    _, _, queries = spied(cli, *OWN, "case.test=test.csv", "case.split=next_item")
    assert [[(e["item"], e["page"]) for e in query["history"]] for query in queries] == [
        [("b", "home"), ("a", "cart")],
        [("b", "home"), ("a", "cart"), ("c", "mail")],
    ]


def test_plain_data_keeps_its_order_and_a_query_stays_plain():
    asked = [{"id": "u", "seed_items": ["z", "a", "z", "m"]}]
    (query,) = queries_of(plain_case({"corpus": list("amz"), "queries": asked}, 1, "case"))
    assert (query.seed_items, len(query.history)) == (("z", "a", "m"), 4)
    rows = [{"user": "u", "item": i, "time": t, "page": i * 2} for i, t in ("a3", "z1", "m3")]
    query, cold = queries_of(plain_case({"interactions": rows, "queries": ["u", "v"]}, 1, "case"))
    assert (query.seed_items, query.history[-1].page, cold.history) == (tuple("zam"), "mm", ())
    assert pickle.loads(pickle.dumps(query)).history == replace(query, limit=3).history != ()
    assert "history" not in json.dumps(vars(query))
    assert json.loads(json.dumps(asdict(query)))["history"][0]["item"] == "z"


@given(st.lists(st.sampled_from([0.0, -3.0, 2.0, 2.5, 1e9, 1e18, np.nan]), max_size=12))
def test_the_packed_sort_is_a_stable_sort(values):
    assert stable_order(np.array(values)).tolist() == np.argsort(values, kind="stable").tolist()


def test_a_program_gets_the_history_only_on_request(cli):
    cli.write("log.csv", "u1 z m a\nu2 a z\n")
    program = """
        import sys
        for line in sys.stdin:
            with open("requests.jsonl", "a") as file:
                file.write(line)
            print("[]", flush=True)
    """
    cli.write("serve.py", program)
    job = (*OWN, "case.split=leave_last", "case.max_queries=1", "retriever=command")
    for key in ("send_history=false", "send_history=true", "body={rows: $history}"):
        cli(*job, f"retriever.argv=[{sys.executable},serve.py]", f"retriever.{key}")
    plain, full, own = map(json.loads, (cli.home / "requests.jsonl").read_text().splitlines())
    history = [{"item": item, "time": None, "rating": None} for item in "zm"]
    assert (plain["seed_items"], plain.keys() & {"history", "user_id"}) == (["z", "m"], set())
    assert (full, own) == (plain | {"user_id": "u1", "history": history}, {"rows": history})
