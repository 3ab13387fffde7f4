"""Ctrl-C while the main thread is in a native call that would never return."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

# The command, with one function of the pipeline replaced from its nth call on.
PROGRAM = """
import hashlib, importlib, sys, tempfile, time
from pathlib import Path
from recoeval.commands.interrupts import interrupts
from recoeval.cli.main import entry_point
from recoeval.model.interrupts import waited_for
from recoeval.io.files import write_atomic

def endless():
    print("stuck", file=sys.stderr, flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1, 64_000)

def native():
    with tempfile.TemporaryDirectory(dir=".", suffix=".tmp"):
        write_atomic(Path("half"), (endless() for _ in "x"))

def swallowing():
    try:
        print("stuck", file=sys.stderr, flush=True)
        time.sleep(600)
    except KeyboardInterrupt:
        pass

def briefly():
    print("stuck", file=sys.stderr, flush=True)
    while not interrupts.has_arrived:
        time.sleep(0.01)

def paid_for():
    import polars
    with waited_for():
        try:
            print("stuck", file=sys.stderr, flush=True)
            sys.stdin.read()
        finally:
            time.sleep(1)
            print("still waiting", file=sys.stderr, flush=True)
            endless()

home, name, nth, instead = sys.argv[1:5]
del sys.argv[1:5]
module, _, owner = home.partition(":")
holder = importlib.import_module(module)
holder = getattr(holder, owner) if owner else holder
usual, calls = getattr(holder, name), []

def replaced(*arguments):
    calls.append(None)
    if len(calls) == int(nth):
        globals()[instead]()
    return usual(*arguments)

setattr(holder, name, replaced)
entry_point()
"""
STARTING = ("recoeval.commands.run", "stage")
LOADING = ("recoeval.pipeline.prepare", "_apply")
SCORING = ("recoeval.pipeline.evaluation.evaluate", "score")
PLACES = ("output.dir=run", "output.file=copy.json")


def interrupted(cli, place, *arguments, nth=1, instead="native", stop=signal.SIGINT, again=None):
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, *place, str(nth), instead, *arguments],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            for awaited in filter(None, ("stuck", again)):
                assert f"{awaited}\n" in child.stderr
                child.send_signal(stop)
            assert child.wait(60) == 3
        finally:
            child.kill()
        assert not list(cli.home.rglob("*.tmp")) and not (cli.home / "half").exists()
        return child.stderr.read()


@pytest.mark.parametrize(
    ("place", "instead", "stop"),
    [
        (STARTING, "briefly", signal.SIGINT),
        (LOADING, "native", signal.SIGINT),
        (SCORING, "native", signal.SIGTERM),
    ],
)
def test_no_earlier_verdict_and_no_temporary_file_stays(cli, place, instead, stop):
    cli(*PLACES)
    assert "error: interrupted" in interrupted(cli, place, *PLACES, instead=instead, stop=stop)
    for name in ("run/verdict.json", "copy.json"):
        assert json.loads(Path(name).read_text())["exit_code"] == 3
    assert "Interrupted" in Path("run/junit.xml").read_text()
    cli("accept", "run", code=2)


def test_a_sweep_gets_its_summary_and_can_be_resumed(cli):
    sweep = ("-m", "seed=1,2,3", "references=[]", *PLACES)
    assert "output.resume=true" in interrupted(cli, SCORING, *sweep, nth=2)
    jobs = json.loads(Path("copy.json").read_text())["jobs"]
    assert [job["outcome"] for job in jobs] == ["ok", "incomplete", "incomplete"]
    assert not Path("run/verdict.json").exists()
    assert cli(*sweep, "output.resume=true").err.count("kept, and not run again") == 1


def test_the_users_processes_end_too(cli):
    note = "import os, time\nopen('pids', 'a').write(f'{os.getpid()} ')\n"
    cli.write("mine.py", note + "def retrieve(query, k): return [2, 3]")
    cli.write("own.py", note + "input()\nprint('[2, 3]', flush=True)\ntime.sleep(60)")
    job = ("retriever=python", "retriever.target=mine:retrieve", "strategy=command")
    closing = ("recoeval.adapters.program:_Child", "end")
    interrupted(cli, closing, *job, f"strategy.argv=[{sys.executable},own.py]")
    processes = Path("pids").read_text().split()
    assert len(processes) == 2
    for process in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(int(process), 0)


def test_an_interrupt_that_a_library_swallows_is_no_success(cli):
    interrupted(cli, SCORING, instead="swallowing")


def test_what_is_paid_for_is_waited_for_until_a_second_interrupt(cli):
    assert "interrupted" in interrupted(cli, SCORING, instead="paid_for", again="still waiting")
