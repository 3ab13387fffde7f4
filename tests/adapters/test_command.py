import json
import sys

import psutil
import pytest

from recoeval.adapters import program
from recoeval.hosting.launch import Launch

PROGRAM = """
import json, os, subprocess, sys, time
def note(name, value):
    with open(name, "a") as file:
        print(value, file=file)
note("pids", os.getpid())
for line in sys.stdin:
    note("requests", line.strip())
    query = json.loads(line)
    if query["id"] == "q3":
        {fault}
    print(json.dumps({{"id": query["id"], "items": query.get("candidates") or ["a"]}}), flush=True)
{ending}
"""


@pytest.fixture
def command(cli, quick_shop, monkeypatch):
    monkeypatch.setattr(program, "program_launch", Launch)

    def run(role, *overrides, fault="pass", ending="", code=0):
        cli.write("my program.py", PROGRAM.format(fault=fault, ending=ending))
        argv = f"{role}.argv=['{sys.executable}',-S,'my program.py']"
        outcome = quick_shop(f"{role}=command", argv, *overrides, code=code)
        outcome.pids = list(map(int, (cli.home / "pids").read_text().split()))
        for pid in outcome.pids:
            assert has_ended(pid)
        return outcome

    return run


def has_ended(pid):
    try:
        process = psutil.Process(pid)
        for _ in range(100):
            if process.status() == psutil.STATUS_ZOMBIE or psutil.wait_procs([process], 0.1)[0]:
                return True
    except psutil.NoSuchProcess:
        return True
    return False


@pytest.mark.parametrize("copies", [1, 2])
def test_each_child_serves_many_queries_and_sees_no_judgment(cli, command, copies):
    outcome = command("retriever", f"retriever.concurrency={copies}")
    assert outcome.measures["mrr@10"] == 1 and len(outcome.pids) == copies
    sent = (cli.home / "requests").read_text()
    assert sorted(json.loads(line)["text"] for line in sent.splitlines())[4] == "drink 5"
    assert "hidden-item" not in sent and '"a"' not in sent


def test_a_strategy_selects_among_candidates(cli, command):
    cli.write("run.csv", "query,item,score\nq1,a,1\nq1,b,2")
    first_stage = ("retriever=file", "retriever.path=run.csv", "strategy.send_candidates=true")
    assert command("strategy", *first_stage).queries[0]["items"] == ["b", "a"]


HELPER = "subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(600)'])"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", "exited with code 1"),
        ("sys.exit(0)", "exited with code 0"),
        ("os.kill(os.getpid(), 9)", "ended by signal 9"),
        (f"note('pids', {HELPER}.pid); time.sleep(600)", "timed out"),
        ("print('loading', flush=True); time.sleep(600)", "not JSON: 'loading'"),
        ("print(json.dumps({'id': 'q2', 'items': []}), flush=True); continue", "has the id 'q2'"),
        ("print('x' * 9000, flush=True); continue", "larger than"),
        ("print('null', flush=True); continue", "None in place of a list"),
    ],
)
def test_a_fault_names_its_query_and_keeps_the_others(command, fault, message, monkeypatch):
    monkeypatch.setattr(program, "MAX_RESPONSE_BYTES", 8000)
    outcome = command("retriever", "retriever.timeout=1", fault=fault, code=3)
    [error] = outcome.json["system"]["errors"]
    assert error["query"] == "q3" and message in error["message"]
    assert outcome.measures["mrr@10"] == 0.8


def test_a_child_that_floods_its_output_fails(command):
    outcome = command("retriever", fault="print('[\"a\"]\\n' * 10**6)", code=3)
    assert "more lines than it was sent" in outcome.json["system"]["errors"][0]["message"]


def test_a_child_that_outstays_its_input_is_ended(command, monkeypatch):
    monkeypatch.setattr(program, "_GRACE_SECONDS", 0.1)
    assert command("retriever", ending="time.sleep(600)").json["status"] == "complete"


def test_a_child_that_never_answers_is_given_up_on(cli, shop):
    cli.write("dies.py", "open('starts', 'a').write('x')")
    outcome = shop("retriever=command", f"retriever.argv='{sys.executable} -S dies.py'", code=3)
    assert (cli.home / "starts").read_text() == "xxx"
    assert outcome.json["system"]["counts"]["failed"] == 5


def test_a_missing_program_is_bad_input(shop):
    outcome = shop("retriever=command", "retriever.argv=[./absent]", code=2)
    assert "'./absent' is not a program" in outcome.err
