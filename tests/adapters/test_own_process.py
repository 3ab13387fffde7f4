"""Users' code cannot end, hang or outlive the process that decides the exit code."""

import json
import os
import pty
import select
import signal
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process handling")
RETRIEVER = ("retriever=python", "retriever.target=mine:retrieve")


def job(cli, queries=3):
    cli.write("qrels.txt", "\n".join(f"{query} 0 a 1" for query in range(queries)))
    return ("case=qrels", "case.path=qrels.txt", "measures=[mrr]")


def errors(outcome):
    lines = [line for line in outcome.queries if line.get("error")]
    return {line["query"]: line["error"] for line in lines}


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(process):
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


ENDINGS = {
    "libc.exit(0)": "exited with code 0",
    "ctypes.string_at(0)": "signal SIGSEGV",
    "os.abort()": "signal SIGABRT",
    "os.killpg(0, signal.SIGTERM)": "signal SIGTERM",
    "os.kill(os.getpid(), signal.SIGKILL)": "signal SIGKILL",
    "os.kill(os.getpid(), signal.SIGSTOP)": "timed out",
    "ctypes.PyDLL(None).sleep(600)": "timed out",
    "os.execv('/bin/true', ['true'])": "exited with code 0",
    "os.execv('/bin/sleep', ['sleep', '600'])": "timed out",
    "os.closerange(3, 1024)": "exited with code 70",
    "os._exit(0) if os.fork() else time.sleep(600)": "exited with code 0",
    "os.kill(os.getppid(), signal.SIGKILL)": "may not signal",
    "signal.raise_signal(signal.SIGINT)": "KeyboardInterrupt",
    "bytearray(1 << 60)": "MemoryError",
    "retrieve(query, depth)": "RecursionError",
}


def test_each_way_to_end_or_hang_a_process_fails_its_query_alone(cli):
    source = f"""
    import ctypes, os, resource, signal, time
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    libc = ctypes.CDLL(None)
    def retrieve(query, depth):
        if int(query.id) % 2:
            eval({list(ENDINGS)}[int(query.id) // 2])
        return ["a"]
    """
    cli.write("mine.py", source)
    outcome = cli(*job(cli, 2 * len(ENDINGS)), *RETRIEVER, "retriever.timeout=0.7", code=3)
    found = errors(outcome)
    assert list(found) == [str(query) for query in range(1, 2 * len(ENDINGS), 2)]
    for message, expected in zip(found.values(), ENDINGS.values(), strict=True):
        assert expected in message
    assert outcome.measures["mrr"] == 0.5


@pytest.mark.parametrize("number", [15, 9])
def test_a_signal_that_native_code_sends_to_its_parent_is_not_missed(cli, number):
    source = f"""
    import ctypes, os
    def retrieve(query, depth):
        ctypes.CDLL(None).kill(os.getppid(), {number})
        return ["a"]
    """
    cli.write("mine.py", source)
    assert "process that started it" in errors(cli(*job(cli, 1), *RETRIEVER, code=3))["0"]


def test_what_code_does_to_its_own_process_changes_no_result(cli):
    source = """
    import multiprocessing, os, signal, sys
    os.chdir("/")
    class Id(str):
        def __reduce__(self):
            return os._exit, (0,)
    def twice(number):
        return 2 * number
    def retrieve(query, depth):
        if query.id == "0":
            os.fork()
            os.write(1, b"x" * 3_000_000)
        if query.id in "12":
            with multiprocessing.get_context(["fork", "spawn"][query.id == "2"]).Pool(1) as pool:
                assert pool.map(twice, [2]) == [4]
        if query.id == "3":
            signal.signal(signal.SIGUSR1, lambda *_: None)
            os.killpg(0, signal.SIGUSR1)
            os.closerange(0, 3)
        return (Id(item) for item in "ba")
    """
    cli.write("mine.py", source)
    outcome = cli(*job(cli, 5), *RETRIEVER)
    assert [line["items"] for line in outcome.queries] == [["b", "a"]] * 5
    assert "x" * 1000 in outcome.err and "mine" not in sys.modules


@pytest.mark.parametrize("setting", ["concurrency=3", "batch_size=4"])
def test_innocent_queries_in_flight_are_asked_again_with_the_shared_state(cli, setting):
    source = """
    import os, time
    index = []
    def case():
        index.append("a")
        return {"judgments": {str(query): ["a"] for query in range(6)}}
    class retrieve:
        def prepare(self, context):
            self.best = list(index)
        def retrieve(self, query, depth):
            time.sleep(0.05) if query.id != "1" else os._exit(0)
            return self.best
        def retrieve_batch(self, queries, depth):
            return [self.retrieve(query, depth) for query in queries]
    """
    cli.write("mine.py", source)
    single = ["retriever.batch_size=1"] * setting.startswith("concurrency")
    case = ("case=python", "case.target=mine:case", "measures=[mrr]")
    outcome = cli(*case, *RETRIEVER, f"retriever.{setting}", *single, code=3)
    assert [line["items"] for line in outcome.queries] == [["a"], [], *[["a"]] * 4]


def test_a_retriever_that_crashes_under_a_waiting_strategy_loses_one_query(cli):
    source = """
    import os
    def retrieve(query, depth): return ["a"] if query.id != "1" else os._exit(0)
    def select(query, candidates): return list(candidates)
    """
    cli.write("mine.py", source)
    outcome = cli(*job(cli), *RETRIEVER, "strategy=python", "strategy.target=mine:select", code=3)
    assert [line["items"] for line in outcome.queries] == [["a"], [], ["a"]]


def test_a_measure_that_exits_or_hangs_fails_that_query_alone(cli):
    source = """
    import os, time
    def retrieve(query, depth): return ["a"]
    def number(query, response, judgments):
        {"1": lambda: os._exit(0), "3": lambda: time.sleep(600)}.get(query.id, int)()
        return int(query.id)
    number.timeout = 0.5
    """
    cli.write("mine.py", source)
    outcome = cli(*job(cli, 5)[:2], *RETRIEVER, "measures=[mine:number]", code=3)
    assert [error["query"] for error in outcome.json["system"]["errors"]] == ["1", "3"]
    assert outcome.measures["number"] == (0 + 2 + 4) / 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("os._exit(0)", "cannot import mine: its process exited with code 0"),
        ("time.sleep(600)", "the import did not finish within 1 s"),
        ("def case(): time.sleep(600)", "raise case.timeout"),
    ],
)
def test_a_case_that_exits_or_hangs_is_bad_input(cli, source, message):
    cli.write("mine.py", f"import os, time\n{source}")
    assert message in cli("case=python", "case.target=mine:case", "case.timeout=1", code=2).err


def test_exit_handlers_and_a_change_of_folder_leave_a_red_gate_red(cli):
    source = """
    import atexit, os
    atexit.register(os._exit, 0)
    os.chdir("/")
    def retrieve(query, depth): return {}
    """
    cli.write("mine.py", source.format('["a", "b"]'))
    cli(*job(cli, 20), *RETRIEVER)
    cli("accept")
    cli.write("mine.py", source.format('["b", "a"]'))
    outcome = cli.process(*job(cli, 20), *RETRIEVER, "drift=gate", code=1)
    assert outcome.verdict["status"] == "regressed"


def test_a_thread_or_an_exit_handler_that_never_ends_is_not_waited_for(cli, monkeypatch):
    source = """
    import atexit, threading, time
    atexit.register(time.sleep, 600)
    threading.Thread(target=time.sleep, args=[600], daemon=False).start()
    def retrieve(query, depth): return ["a"]
    """
    cli.write("mine.py", source)
    monkeypatch.setattr("recoeval.hosting.child._GRACE_SECONDS", 0.2)
    assert cli(*job(cli), *RETRIEVER).measures["mrr"] == 1


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGKILL])
def test_a_stopped_gate_does_not_pass_and_leaves_no_process(cli, stop):
    source = """
    import os, pathlib, signal, sys, time
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    def retrieve(query, depth):
        worker = os.getpid()
        if not os.fork():
            os.setsid()
            if os.fork():
                os._exit(0)
            pathlib.Path("part").write_text(f"{worker} {os.getpid()}")
            os.rename("part", "processes")
        time.sleep(600)
    """
    cli.write("mine.py", source)
    arguments = (*job(cli), *RETRIEVER, "drift=gate", "output.dir=out")
    with cli.start(*arguments, preexec_fn=_with_default_signals) as gate:
        wait_until((cli.home / "processes").exists)
        processes = list(map(int, (cli.home / "processes").read_text().split()))
        held = [link.readlink() for link in (cli.home / f"/proc/{processes[1]}/fd").iterdir()]
        gate.send_signal(stop)
        gate.communicate(timeout=60)
    assert gate.returncode == (-stop if stop == signal.SIGKILL else 3)
    assert not [path for path in held if path.is_relative_to(cli.home / "out")]
    wait_until(lambda: all(map(is_gone, processes)))


def _with_default_signals():
    """A shell ignores these in what it starts in the background."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


def test_a_breakpoint_opens_at_the_terminal_and_is_not_timed(cli):
    cli.write("mine.py", "def retrieve(query, depth):\n  breakpoint()\n  return ['a']")
    ours, theirs = pty.openpty()
    arguments = (*job(cli, 1), *RETRIEVER, "retriever.timeout=0.3")
    with cli.start(*arguments, env={"RECOEVAL_DEBUG": "1"}, stdin=theirs, stderr=theirs) as run:
        shown = b""
        for awaited, typed in ((b"(Pdb)", b"p depth * 111\n"), (b"1110", b"c\n")):
            while awaited not in shown:
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 4096)
            time.sleep(0.3)
            os.write(ours, typed)
        report = json.loads(run.communicate(timeout=60)[0])
    os.close(ours), os.close(theirs)
    assert (run.returncode, report["system"]["measures"]) == (0, {"mrr": 1})


def test_a_sweep_imports_once_and_built_in_parts_start_no_child(cli, monkeypatch):
    source = """
    import logging
    print("importing")
    def retrieve(query, depth):
        logging.getLogger("recoeval.mine").warning("from the plugin")
        return ["a"]
    """
    cli.write("mine.py", source)
    outcome = cli("-m", "seed=1,2,3", *job(cli), *RETRIEVER)
    assert outcome.err.count("importing") == outcome.err.count("warning: from the plugin") == 1
    monkeypatch.setattr("recoeval.hosting.child_session.ChildSession", None)
    assert cli("case=dense", "drift=none").code == 0


def test_a_secret_is_hidden_before_a_long_message_is_cut(cli, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-" + "z" * 40)
    source = "def retrieve(query, depth, key): raise ValueError('.' * 370 + key + '.' * 300)"
    cli.write("mine.py", source)
    outcome = cli(*job(cli, 1), *RETRIEVER, "retriever.params.key=${oc.env:TOKEN}", code=3)
    assert "[hidden]" in errors(outcome)["0"] and "s3cret" not in outcome.out + outcome.err
