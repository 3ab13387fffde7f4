"""`shards=N`, with the same job in one process as the reference."""

import json
import os
import signal
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

import recoeval
from tests.model_server import ModelServer
from tests.support import commit_all

pytestmark = pytest.mark.slow
LAUNCHERS = {
    "joblib": ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
    "submitit": ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5"],
}
EVERYWHERE = {"local": [], **LAUNCHERS}
SECRET = "sk-very-0123456789abcdef"
QUESTIONS = 12
# `asked` notes each query with its process. A file named after a query makes it misbehave.
NOTING = """
import os, pathlib, psutil, time

def asked(query):
    with open("asked.txt", "a") as log:
        print(query.id, os.getpid(), query.user_id, len(query.history), file=log, sep="\\t")
    if os.path.exists(once := f"kill-{query.id}") or os.path.exists(f"always-{once}"):
        pathlib.Path(once).unlink(missing_ok=True)
        psutil.Process().parent().parent().kill()  # The worker, above the watchdog.
        time.sleep(60)
    while os.path.exists(f"hold-{query.id}"):
        time.sleep(0.05)
"""
MODELS = """
import random
from noting import asked

class Drawing:
    def prepare(self, context):
        self.context, self.items = context, sorted(context.corpus)

    def retrieve(self, query, depth):
        asked(query)
        return self.context.rng.permutation(self.items)[:depth].tolist()

    def select(self, query, candidates):
        asked(query)
        return self.context.rng.permutation(list(candidates))[:3].tolist()

class Batched:
    prepare = Drawing.prepare

    def retrieve_batch(self, queries, depth):
        list(map(asked, queries))
        return [self.context.rng.permutation(self.items)[:depth].tolist() for _ in queries]

class Again:
    def prepare(self, context):
        self.items = context.scan().collect()["item_id"].unique().sort().to_list()
        assert {row.item for row in context.interactions} == set(self.items)

    def retrieve(self, query, depth):
        asked(query)
        return self.items[:depth]

def plain(query, candidates):
    asked(query)
    number = int(query.id[1:])
    sources = [f"d{number % 4}"] if number % 2 else []
    return {"text": open("word.txt").read(), "sources": sources, "answer": "unread"}

def faulty(query, candidates):
    asked(query)
    return [f"d{3 // (int(query.id[1:]) % 4)}"]

class Seeded:
    def __init__(self):
        self.random = random.Random(1)

    def select(self, query, candidates):
        return self.random.sample(["d0", "d1", "d2", "d3"], 3)

shown = {"d0": 0, "d1": 0, "d2": 0}

def in_rotation(query, candidates):
    shown[item := min(shown, key=shown.get)] += 1
    return [item]

cache = {}

def caching(query, candidates):
    asked(query)
    return cache.setdefault(query.id, ["d1"])
"""
PROGRAM = """
import json, sys, types
from noting import asked

for line in sys.stdin:
    query = types.SimpleNamespace(**{"user_id": None, "history": []} | json.loads(line))
    asked(query)
    print(json.dumps({"items": [f"d{len(query.text) % 4}"]}), flush=True)
"""
QA = ["case=qa", "case.path=questions.jsonl", "case.corpus=corpus.jsonl", "measures=[mrr]"]
LOG = ["case=interactions", "case.path=log.csv", "case.limit=3", "case.allow_seen=true"]


def python(role, name):
    return [f"{role}=python", f"{role}.target=models:{name}"]


PLAIN = [*QA, *python("strategy", "plain")]


def write_lines(cli, name, rows):
    cli.write(name, "\n".join(map(json.dumps, rows)))


@pytest.fixture
def cli(cli):
    for name, text in {"noting": NOTING, "models": MODELS, "program": PROGRAM}.items():
        cli.write(f"{name}.py", text)
    cli.write("word.txt", "Yes.")
    write_lines(cli, "corpus.jsonl", ({"id": f"d{n}", "text": f"tower {n}"} for n in range(4)))
    rows = [
        {"id": f"q{n}", "question": f"Is tower {n} open?", "relevant": [f"d{n % 3}"]}
        for n in range(QUESTIONS)
    ]
    write_lines(cli, "questions.jsonl", rows)
    events = (f"u{n % 7},i{n * n % 23},{1_700_000_000 + 7200 * n}" for n in range(150) if n % 11)
    cli.write("log.csv", "\n".join(["user,item,time", *events]))
    shown = (f"r{n // 3},u{n // 3 % 5},i{n % 7},{n % 3 + 1},{int(n % 5 == 0)}" for n in range(90))
    cli.write("shown.csv", "\n".join(["request,user,item,position,clicked", *shown]))
    return cli


def asked(cli):
    """Each query that was asked since the last call, with its process, user and turn."""
    path = cli.home / "asked.txt"
    rows = [line.split("\t") for line in path.read_text().splitlines()] if path.exists() else []
    path.unlink(missing_ok=True)
    return rows


def stored(outcome):
    return outcome.read("report.json"), outcome.read("queries.jsonl")


def same_in_shards(cli, job, *divided, code=0):
    """Return both runs, and what the divided one asked."""
    whole = cli(*job, code=code)
    expected, _ = stored(whole), asked(cli)
    shards = cli.process(*job, *(divided or ["shards=3"]), code=code)
    assert stored(shards) == expected
    return whole, shards, asked(cli)


def processes(rows):
    return len({row[1] for row in rows})


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("launcher", EVERYWHERE)
def test_each_query_is_asked_once_by_one_of_the_workers(cli, launcher):
    whole, shards, rows = same_in_shards(cli, PLAIN, "shards=2", *EVERYWHERE[launcher])
    assert (len(rows), processes(rows)) == (QUESTIONS, 2)
    assert shards.read("config.yaml") == whole.read("config.yaml")
    ours, theirs = (json.loads(run.read("provenance.json")) for run in (shards, whole))
    assert "word.txt" in ours["footprint"]["files"]
    assert all(ours[key] == theirs[key] for key in ("footprint", "code", "files_read"))
    assert not list(shards.folder.glob(".recoeval-*"))


JOBS = {
    "draws": [*LOG, *python("retriever", "Drawing"), "drift.seeds=2"],
    "batches": [*LOG, *python("retriever", "Batched"), "retriever.batch_size=2"],
    "candidates": [*LOG, "retriever=item_knn", *python("strategy", "Drawing")],
    "both": [*LOG, *python("retriever", "Drawing"), *python("strategy", "Drawing")],
    "events": [*LOG, *python("retriever", "Again")],
    "sample": [*LOG, *python("retriever", "Again"), "case.sample=5"],
    "folds": [*LOG, *python("retriever", "Drawing"), "case.folds=2", "case.horizon=2d"],
    "impressions": ["case=impressions", "case.path=shown.csv", *python("retriever", "Drawing")],
    "command": [*QA, "strategy=command", f"strategy.argv=[{sys.executable},program.py]"],
    "cache": [*QA, *python("strategy", "caching")],
    "errors": [*QA, *python("strategy", "faulty")],
}


@pytest.mark.parametrize("name", JOBS)
def test_the_report_is_the_same_bytes(cli, name):
    _, shards, rows = same_in_shards(cli, JOBS[name], "shards=2", code=3 * (name == "errors"))
    assert processes(rows) >= 2 and "one process" not in shards.err


def test_more_shards_than_queries_and_a_built_in_system(cli):
    assert processes(same_in_shards(cli, [*PLAIN, "case.max_queries=2"], "shards=50")[2]) == 2
    assert "built-in" in same_in_shards(cli, [*LOG, "retriever=item_knn"])[1].err
    assert "shards" in cli(*PLAIN, "shards=0", code=2).err


def test_the_python_api_divides_too(cli):
    recoeval.run(*PLAIN, "shards=2")
    assert processes(asked(cli)) == 2


def test_turns_stay_in_order_in_one_worker(cli):
    job = [*LOG, *python("retriever", "Drawing"), "case.split=next_item"]
    by_user = defaultdict(list)
    for row in (rows := same_in_shards(cli, job)[2]):
        by_user[row[2]].append(row)
    assert processes(rows) == 3 and len(rows) > len(by_user)
    for own in by_user.values():
        turns = [int(row[3]) for row in own]
        assert processes(own) == 1 and turns == sorted(turns)


@pytest.mark.parametrize("has_history", [True, False])
def test_a_conversation_stays_in_one_worker(cli, has_history):
    turn = {"relevant": ["d1"], "answer": "More."}
    turn |= {"history": [{"role": "user", "content": "Hello"}]} if has_history else {}
    turns = (
        {"id": f"q{n}", "conversation_id": f"c{n // 4}", **turn, "question": f"{n}?"}
        for n in range(8)
    )
    write_lines(cli, "questions.jsonl", turns)
    rows = same_in_shards(cli, [*PLAIN, *["case.fields=[conversation_id]"] * (not has_history)])[2]
    assert len({(int(row[0][1:]) // 4, row[1]) for row in rows}) == processes(rows) == 2


@pytest.mark.parametrize("name", ["Seeded", "in_rotation"])
def test_a_system_that_remembers_earlier_queries_is_run_whole(cli, name):
    assert "one process" in same_in_shards(cli, [*QA, *python("strategy", name)])[1].err


@pytest.mark.parametrize("launcher", EVERYWHERE)
def test_a_lost_workers_shard_is_run_again(cli, launcher):
    expected = stored(cli(*PLAIN))
    cli.write("kill-q5", "")
    again = cli.process(*PLAIN, "shards=2", *EVERYWHERE[launcher])
    assert stored(again) == expected and "A worker died" in again.err


@pytest.mark.parametrize("change", [None, "word.txt", "models.py", "questions.jsonl", "seed"])
def test_resume_keeps_finished_shards_unless_something_changed(cli, change):
    job = [*PLAIN, "shards=2", "output.dir=run"]
    poison = cli.write("always-kill-q5", "")
    failed = cli.process(*job, code=3)
    assert failed.json["status"] == "incomplete" and "worker died" in failed.out
    assert Counter(row[0] for row in asked(cli))["q5"] == 3
    poison.unlink()
    if change == "seed":
        job.append("seed=8")
    elif change:
        text = (cli.home / change).read_text()
        cli.write(change, text.replace("open", "shut") if change.endswith("l") else text + "#")
    resumed = stored(cli.process(*job, "output.resume=true"))
    assert len(asked(cli)) == (QUESTIONS if change else QUESTIONS // 2)
    assert resumed == stored(cli(*job, "shards=1"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_local_workers_end_with_the_command_which_can_be_resumed(cli, ending):
    job = [*PLAIN, "shards=2", "output.dir=run"]
    hold = cli.write("hold-q5", "")
    with cli.start(*job) as command:
        wait_for(lambda: list(cli.home.glob("run/.recoeval-shards/[!.]*")))
        wait_for(lambda: "q5" in (cli.home / "asked.txt").read_text())
        started = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(ending)
        command.communicate(timeout=60)
    hold.unlink()
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in started))
    asked(cli)
    cli.process(*job, "output.resume=true")
    assert len(asked(cli)) == QUESTIONS // 2


def test_a_sweep_divides_own_systems_and_launches_the_other_jobs(cli):
    sweep = ["-m", *LOG, "retriever=popular,drawing", "seed=1,2", "drift=none"]
    cli.write("conf/retriever/drawing.yaml", "defaults: [python]\ntarget: models:Drawing")
    expected, _ = cli(*sweep).json, asked(cli)
    assert cli.process(*sweep, "shards=2", *LAUNCHERS["joblib"]).json == expected
    assert processes(asked(cli)) == 4


def test_the_gate_divides_the_old_side_and_the_confirming_runs(cli):
    code = """
        from noting import asked
        def select(query, candidates):
            asked(query)
            return [f"d{(int(query.id[1:]) + SHIFT) % 3}"]
        """
    noting = NOTING.replace('"asked.txt"', "os.environ['ASKED']")
    cli.write("noting.py", noting)
    cli.write("mine.py", code.replace("SHIFT", "0"))
    commit_all(cli.home)
    cli.write("mine.py", code.replace("SHIFT", "1"))
    job = [
        *QA,
        "strategy=python",
        "strategy.target=mine:select",
        "drift=gate",
        "drift.against=HEAD",
    ]
    env = {"ASKED": str(cli.home / "asked.txt")}
    whole, once = cli.process(*job, code=1, env=env), asked(cli)
    shards, rows = cli.process(*job, "shards=2", code=1, env=env), asked(cli)
    assert stored(shards) == stored(whole) and shards.verdict == whole.verdict
    assert len(rows) == len(once) >= 3 * QUESTIONS
    assert processes(rows) == 2 * len(rows) // QUESTIONS


@contextmanager
def service(on_request):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            on_request()
            reply = {"items": [f"d{len(query['text']) % 4}"], "text": self.headers["X-Api-Key"]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_services_secret_reaches_no_file(cli):
    """submitit writes its tasks to files, and the service repeats the secret in each reply."""
    seen = {}

    def read_files():
        for folder, _, names in os.walk(cli.home / "outputs"):
            for path in (cli.home / folder / name for name in names):
                try:
                    seen[path] = path.read_bytes()
                except FileNotFoundError:
                    continue

    with service(read_files) as url:
        job = [*QA, "strategy=http", f"strategy.url={url}", f"+strategy.headers.X-Api-Key={SECRET}"]
        same_in_shards(cli, job, "shards=3", *LAUNCHERS["submitit"])
    read_files()
    assert any(".recoeval-work" in path.parts for path in seen)
    assert not [path for path, content in seen.items() if SECRET.encode() in content]


CLIENT = """
import json, os, urllib.request
from noting import asked

def chat(text):
    body = json.dumps({"model": "big", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

class Chatting:
    def __init__(self, same=False):
        self.same = same

    def prepare(self, context):
        self.context, self.plan = context, chat("Plan")
        context.provider.embed(["an index"])

    def select(self, query, candidates):
        text = chat("Same" if self.same else query.text)
        asked(query)
        common = self.context.provider.chat([{"role": "user", "content": "Common"}])
        return {"items": ["d1"], "text": f"{self.plan} {text} {common}"}
"""
CHATTING = [*QA, "strategy=python", "strategy.target=client:Chatting", "provider.proxy=true"]
REPLAY = ["provider=replay", "provider.cassette=calls.jsonl"]
CALLS = QUESTIONS + 3


@pytest.fixture
def model(cli, monkeypatch):
    cli.write("client.py", CLIENT)
    with ModelServer(chat=lambda body: body["messages"][0]["content"].upper()) as server:
        monkeypatch.setenv("OPENAI_API_KEY", SECRET)
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


def test_model_calls_are_paid_once_even_for_a_lost_worker_and_can_be_replayed(cli, model):
    job = [*CHATTING, *model.live(max_calls=CALLS)]
    expected = stored(cli(*job))
    cli.write("kill-q5", "")
    assert stored(cli.process(*job, "shards=3")) == expected
    assert model.calls == 2 * CALLS
    same_in_shards(cli, [*CHATTING, *REPLAY])


def test_one_budget_covers_all_shards(cli, model):
    run = cli.process(*CHATTING, *model.live(max_calls=CALLS - 2), "shards=3", code=3)
    assert model.calls == CALLS - 2 and "the budget ran out" in run.out


def test_a_replay_gives_equal_requests_their_replies_in_order(cli, model):
    model.chat = lambda body: f"Sample {model.calls}"
    job = [*CHATTING, "+strategy.params.same=true"]
    cli(*job, *model.live(max_calls=CALLS))
    assert "one process" in same_in_shards(cli, [*job, *REPLAY])[1].err
