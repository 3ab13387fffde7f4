import json
import pickle
import wave
from pathlib import Path
from textwrap import dedent

import pytest

from tests.adapters.conftest import SAVES_ITS_STATE

ROLES = pytest.mark.parametrize("role", ["retriever", "strategy"])


def errors(outcome):
    return {e["query"]: e["message"] for e in outcome.json["system"].get("errors", [])}


def left(name):
    """A variable of the module `mine`, as it stood when its process ended."""
    return pickle.loads(Path("state.pickle").read_bytes())[name]


def items(outcome):
    return [line["items"] for line in outcome.queries]


@ROLES
def test_a_function_is_measured_and_its_prints_go_to_stderr(quick_plugin, role):
    source = """
    print("loading")
    def target(query, given, first="a"):
        print("asked", query.id, query.text, query.limit)
        return [first, "a"]
    """
    outcome = quick_plugin(role, source, f"{role}.params.first=b")
    assert outcome.measures["mrr@10"] == 0.5
    assert "loading" in outcome.err and "asked q2 drink 2 10" in outcome.err
    assert json.loads(outcome.read("provenance.json"))["latency_method"]["system"] == "each query"


@pytest.mark.parametrize(
    ("overrides", "depth"), [([], 10), (["case.limit=null"], 1000), (["retriever.depth=33"], 33)]
)
def test_depth_is_always_an_int(quick_plugin, overrides, depth):
    source = f"def target(query, depth): return ['a'] if depth == {depth} else None"
    assert quick_plugin("retriever", source, *overrides).measures["mrr@10"] == 1


@ROLES
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (mine.py, line 4)"),
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(0)", "exited with code 0"),
        ("return 'a'", "malformed reply"),
        ("return None", "malformed reply"),
        ("return (1 / n for n in [0])", "ZeroDivisionError"),
        ("time.sleep(600)", "timed out"),
        ("all(True for _ in iter(int, 1))", "timed out"),
    ],
)
def test_a_fault_names_its_query_and_keeps_the_others(quick_plugin, role, fault, message):
    source = f"""
    import os, sys, time
    def target(query, given):
        if query.id == "q3":
            {fault}
        return ["a"]
    """
    timeout = 0.5 if message == "timed out" else 60
    outcome = quick_plugin(role, source, f"{role}.timeout={timeout}", code=3)
    assert outcome.json["status"] == "incomplete"
    assert list(errors(outcome)) == ["q3"] and message in errors(outcome)["q3"]
    assert items(outcome) == [["a"], ["a"], [], ["a"], ["a"]]
    assert outcome.measures["mrr@10"] == 0.8
    assert "q3" in outcome.err and "Traceback" not in outcome.err


@pytest.mark.slow
def test_a_system_that_always_hangs_is_given_up_on_and_the_process_ends(plugin):
    source = """
    import time
    from concurrent.futures import ThreadPoolExecutor
    def target(query, depth):
        return ThreadPoolExecutor().submit(time.sleep, 600).result()
    """
    found = errors(plugin("retriever", source, "retriever.timeout=0.2", code=3, process=True))
    assert [message.split(":")[0] for message in found.values()] == [
        *["timed out"] * 3,
        *["not asked"] * 2,
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def __init__(self): raise KeyError('index')", "constructor failed: KeyError"),
        ("def prepare(self, context): raise SystemExit(0)", "prepare failed: SystemExit"),
        ("def prepare(self, context): time.sleep(600)", "prepare did not finish within 0.6 s"),
    ],
)
def test_a_failed_start_makes_the_run_incomplete(quick_plugin, body, message):
    source = f"import time\nclass target:\n  {body}\n  def retrieve(self, query, depth): return []"
    assert (
        message in errors(quick_plugin("retriever", source, "retriever.timeout=0.03", code=3))["q1"]
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def target(query): ...", "cannot call target(query, depth)"),
        ("target = 3", "cannot be called"),
        ("class target:\n  def select(self, q, c): ...", "no method retrieve"),
        ("class target:\n  needs = ['vektors']\n  def retrieve(s, q, d): ...", "mean vectors?"),
        ("class target:\n  needs = 'vectors'\n  def retrieve(s, q, d): ...", "needs item vectors"),
        ("raise SystemExit(0)", "mine: SystemExit"),
    ],
)
def test_an_unusable_target_is_bad_input(quick_plugin, source, message):
    assert message in quick_plugin("retriever", source, code=2).err


@pytest.mark.parametrize(
    ("reply", "invariant"),
    [
        ("['a', 'a']", "duplicates"),
        ("['a', 'zzz']", "unknown_items"),
        ("[('a', float('nan'))]", "non_finite"),
        ("['a', 'b', 'c']", "over_limit"),
    ],
)
def test_lists_reach_the_invariants_as_they_were_returned(quick_plugin, reply, invariant):
    outcome = quick_plugin("strategy", f"def target(q, c): return {reply}", "case.limit=2", code=1)
    assert {k: n for k, n in outcome.json["system"]["violations"].items() if n} == {invariant: 5}


@pytest.mark.slow
def test_calls_overlap_up_to_the_bound_and_their_order_changes_nothing(cli, plugin):
    source = """
    import threading
    meeting, running, most = threading.Barrier(2), [], []
    def target(query, depth, meet=False):
        running.append(1)
        most.append(len(running))
        if meet and query.id != "q5":
            meeting.wait(30)
        running.pop()
        return ["x" + query.id, "a"]
    """
    alone = plugin("retriever", source, code=1)
    together = plugin(
        "retriever", source, "retriever.concurrency=2", "retriever.params.meet=true", code=1
    )
    assert max(left("most")) == 2
    assert together.json["system"] == alone.json["system"]


@pytest.mark.slow
def test_the_version_is_in_the_fingerprint_and_time_outs_are_not(plugin):
    def fingerprint(version, *overrides):
        source = f"class target:\n  version = {version}\n  def retrieve(s, q, d): return ['a']"
        return plugin("retriever", source, *overrides).json["fingerprints"]["system"]

    first = fingerprint(1)
    assert first == fingerprint(1, "retriever.timeout=9", "retriever.concurrency=3")
    assert first != fingerprint(2)


def test_validation_imports_nothing(cli, plugin):
    plugin("strategy", "open('imported', 'w')", "measures=[mine:m]", "--cfg", "job")
    assert not (cli.home / "imported").exists()


BATCH = """
sizes = []
class target:
    def __init__(self, fault=None):
        self.fault = fault
    def {method}_batch(self, queries, given):
        sizes.append(len(queries))
        ids = [query.id for query in queries]
        if self.fault == "crash" and "q2" in ids or self.fault == "big" and len(ids) > 1:
            raise ValueError("no")
        return [["a"] for query in ids if (self.fault, query) != ("short", "q2")]
"""


@pytest.mark.parametrize(("role", "method"), [("retriever", "retrieve"), ("strategy", "select")])
def test_the_batch_form(plugin, role, method):
    outcome = plugin(role, BATCH.format(method=method), f"{role}.batch_size=3")
    assert left("sizes") == [3, 2] and outcome.measures["mrr@10"] == 1


@pytest.mark.parametrize(("fault", "blamed"), [("crash", "q2"), ("short", "q2"), ("big", "q1")])
def test_a_failed_batch_names_one_query(quick_plugin, fault, blamed):
    source = BATCH.format(method="retrieve")
    outcome = quick_plugin("retriever", source, f"retriever.params.fault={fault}", code=3)
    assert list(errors(outcome)) == [blamed] and outcome.measures["mrr@10"] == 0.8


@pytest.mark.parametrize(
    "fault", ["await asyncio.sleep(600)", "time.sleep(600)", "sys.exit(1)", "1 / 0"]
)
def test_async_methods(quick_plugin, fault):
    source = f"""
    import asyncio, sys, time
    class target:
        async def prepare(self, context):
            self.best = min(context.corpus, key=lambda item: context.corpus[item]["title"])
        async def retrieve(self, query, depth):
            await asyncio.sleep(0)
            if query.id == "q2":
                {fault}
            yield self.best
    """
    outcome = quick_plugin("retriever", source, "retriever.timeout=0.5", code=3)
    assert list(errors(outcome)) == ["q2"] and outcome.measures["mrr@10"] == 0.8


def test_a_connection_from_import_time_works_in_the_calls(plugin):
    source = """
    import sqlite3
    database = sqlite3.connect(":memory:")
    def target(query, depth):
        return database.execute("select 'a', 0.5").fetchall()
    """
    assert plugin("retriever", source).measures["mrr@10"] == 1


def test_a_module_that_needs_the_main_thread_is_imported(plugin):
    source = """
    import signal
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    def target(query, depth): return ["a"]
    """
    assert plugin("retriever", source).measures["mrr@10"] == 1


TWO_STAGES = """
import time
calls = []
def retrieve(query, depth, pause=0):
    calls.append(depth)
    time.sleep(pause)
    return [("b", 2), ("a", 1)] if query.id != "q4" else 1 / 0
def target(query, candidates, read=True):
    if not read:
        return ["a"]
    return [item for _, item in sorted(zip(candidates.scores or [], candidates))] or ["c"]
"""
FIRST_STAGE = ("retriever=python", "retriever.target=mine:retrieve")


def test_candidates_are_fetched_only_if_read(plugin):
    plugin("strategy", TWO_STAGES, *FIRST_STAGE, "strategy.params.read=false")
    assert left("calls") == []


@pytest.mark.parametrize("concurrency", [1, 3])
def test_candidates_are_fetched_once_and_off_the_strategys_clock(plugin, concurrency):
    slow = ("retriever.params.pause=0.15", "strategy.timeout=0.5")
    outcome = plugin(
        "strategy", TWO_STAGES, *FIRST_STAGE, *slow, f"strategy.concurrency={concurrency}", code=3
    )
    assert left("calls") == [100] * 5
    assert items(outcome) == [["a", "b"]] * 3 + [[], ["a", "b"]]
    assert list(errors(outcome)) == ["q4"]


def test_reading_candidates_without_a_retriever_is_bad_input(quick_plugin):
    assert "has no retriever" in quick_plugin("strategy", TWO_STAGES, code=2).err


def test_all_eligible_candidates_obey_the_rules_and_leave_out_seeds(cli):
    source = """
    class Everything:
        def prepare(self, context):
            self.years = {id: item["year"] or 0 for id, item in context.corpus.items()}
        def select(self, query, candidates):
            eligible = {id for id, year in self.years.items() if year >= 1990}
            assert {"field": "year", "min": 1990, "max": None} in query.constraints
            assert set(candidates) == eligible - set(query.seed_items) != set(self.years)
            return candidates[:1]
    """
    cli.write("mine.py", source)
    outcome = cli("strategy=python", "strategy.target=mine:Everything", "case.year_min=1990")
    assert outcome.measures["fill"] == 0.1


LOOKING = """
import gc, pathlib, sqlite3, types
seen = {}
def reachable(*roots):
    found, stack = {}, list(roots)
    while stack:
        value = stack.pop()
        if id(value) not in found and not isinstance(value, type | types.ModuleType):
            found[id(value)] = value
            stack += [] if isinstance(value, types.FunctionType) else gc.get_referents(value)
    return list(found.values())
class target:
    def prepare(self, context):
        self.context = context
        database = context.database()
        seen["path"] = pathlib.Path(database)
        seen["dump"] = "".join(sqlite3.connect(context.database()).iterdump())
        seen["items"] = database.execute("select id, title, price, tags from items").fetchall()
        seen["beer"] = database.execute("select item_id from item_tags where tag='beer'").fetchall()
        seen["item"] = dict(context.corpus["a"])
    def retrieve(self, query, depth):
        objects = reachable(self.context, query)
        seen["types"] = {type(value).__name__ for value in objects}
        seen["strings"] = {value for value in objects if isinstance(value, str)}
        return ["a"]
"""


def test_the_context_holds_the_data_and_no_judgment(plugin):
    plugin("retriever", LOOKING)
    seen = left("seen")
    assert seen["item"] == {
        "id": "a",
        "title": "Ale",
        "text": "pale ale",
        "price": 3,
        "tags": ["beer", "pale"],
    }
    assert seen["items"][:2] == [("7", "Seven", 1, '["soft"]'), ("a", "Ale", 3, '["beer","pale"]')]
    assert seen["beer"] == [("a",), ("b",)]
    assert "Corpus" in seen["types"] and not seen["types"] & {"Case", "Judgments", "Memo"}
    assert "pale ale" in seen["strings"] and "hidden-item" not in seen["strings"]
    assert "pale ale" in seen["dump"] and "hidden-item" not in seen["dump"]
    assert not Path(seen["path"]).parent.exists()


def test_a_plugin_sees_the_training_side_of_a_split_alone(cli):
    rows = [f"u{u},i{(u + n) % 6},{1700000000 + n}" for u in range(6) for n in range(4)]
    cli.write("log.csv", "\n".join(["user,item,timestamp", *rows]))
    source = """
    seen = {}
    class Looking:
        def prepare(self, context):
            seen["rows"] = [(row.user, row.item, row.time) for row in context.interactions]
            query = "select user_id, item_id, time from interactions"
            seen["stored"] = context.database().execute(query).fetchall()
            assert context.interactions[-1] == list(context.interactions)[-1]
        def retrieve(self, query, depth):
            seen[query.id] = query.seed_items
            return []
    """
    cli.write("mine.py", dedent(source) + SAVES_ITS_STATE)
    case = ("case=interactions", "case.path=log.csv", "case.split=leave_last", "references=[]")
    cli(*case, "retriever=python", "retriever.target=mine:Looking")
    seen = left("seen")
    training = {(f"u{u}", f"i{(u + n) % 6}", 1700000000 + n) for u in range(6) for n in range(3)}
    assert set(seen["rows"]) == set(seen["stored"]) == training
    assert seen["u0"] == ("i0", "i1", "i2")


def test_a_plugin_cannot_spoil_the_case_for_later_jobs(cli):
    source = """
    class Vandal:
        def prepare(self, context):
            for item in context.corpus.values():
                item["vector"][:] = 0
                item["genres"].clear()
            context.corpus.clear()
            context.database().execute("delete from items")
        def select(self, query, candidates):
            query.constraints[0]["max_per_value"] = 0
            return []
    """
    cli.write("mine.py", source)
    cli.write("conf/strategy/vandal.yaml", "defaults: [python, _self_]\ntarget: mine:Vandal")
    after = cli("-m", "strategy=vandal,current", "drift=none").json["jobs"][1]["report"]
    assert after == cli("drift=none").json


def test_a_querys_draws_follow_the_seed_and_not_the_other_queries(quick_plugin):
    source = """
    class target:
        def prepare(self, context):
            self.rng = context.rng
        def retrieve(self, query, depth):
            if query.id == "q1":
                self.rng.random(query.limit)
            return [("a", self.rng.random())]
    """

    def draws(*overrides):
        return [line["scores"][0] for line in quick_plugin("retriever", source, *overrides).queries]

    first = draws()
    assert len(set(first)) == 5 and first[1:] == draws("case.limit=11")[1:]
    assert not set(first) & set(draws("seed=8"))


def test_a_plugin_cannot_spend_without_approval(plugin):
    source = """
    prepared = []
    class target:
        def prepare(self, context):
            prepared.append(context.provider.embed(["ale"]).shape[0])
        def retrieve(self, query, depth): return ["a"]
    """
    assert "provider.max_calls" in plugin("retriever", source, "provider=live", code=2).err
    assert left("prepared") == []
    plugin("retriever", source, "provider=offline")
    assert left("prepared") == [1]


WHY = "Alex gets a playful, romantic story and Sam gets a kinetic, stylish race. " * 2


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("{'title': 'Run Lola Run', 'description': WHY}", 0),
        ("Response(text=json.dumps({'title': 'Run Lola Run', 'description': WHY}))", 0),
        ("Response([item for item in candidates if 'lola' in item.lower()], text=WHY)", 0),
        ("{'title': 'Run Lola Run'}", 1),
        ("candidates[:1]", 1),
    ],
)
def test_replies_under_the_duo_protocol(cli, reply, code):
    source = f"""
    import json
    from recoeval import Response
    WHY = {WHY!r}
    def select(query, candidates):
        assert "Alex" in str(query.profiles) and "bridge_" not in str(query.profiles)
        return {reply}
    """
    cli.write("mine.py", source)
    outcome = cli("case=duo", "strategy=python", "strategy.target=mine:select", code=code)
    assert outcome.json["status"] == ["awaiting-owner-review", "automated-checks-failed"][code]


def test_a_query_carries_its_recording_and_not_its_transcript(cli):
    with wave.open(str(cli.home / "one.wav"), "wb") as clip:
        clip.setparams((1, 2, 16000, 0, "NONE", ""))
        clip.writeframes(bytes(3200))
    cli.write("clips.csv", "id,audio,text\n1,one.wav,good morning")
    source = """
    from recoeval import Response
    def select(query, candidates):
        assert query.audio.samefile("one.wav") and "morning" not in repr(query)
        return Response(text="good evening")
    """
    cli.write("mine.py", source)
    system = ("strategy=python", "strategy.target=mine:select")
    assert cli("case=speech", "case.path=clips.csv", *system).measures["wer"] == 0.5
