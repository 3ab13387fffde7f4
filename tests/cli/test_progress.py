"""What standard error shows of long work. Each test waits for a line, and none for a time."""

import io
import json
import os
import pty
import select
import time
from contextlib import redirect_stderr, suppress

import pytest

from recoeval.cli import progress as shown
from recoeval.cli.progress import Screen
from recoeval.model.progress import IDLE, progress, stage
from tests.support import PROGRESS

SLOW_PREPARE = """
import os, time
class Mine:
    def prepare(self, context):
        while not os.path.exists("go"):
            time.sleep(0.02)
        print("prepared")
    def select(self, query, candidates):
        return [2, 3]
"""
JOB = ("strategy=python", "strategy.target=mine:Mine")


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def on_screen(text):
    """The lines that a terminal is left with."""
    lines = []
    for line in text.split("\n"):
        lines.append("")
        for part in line.split("\r"):
            lines[-1] = part + lines[-1][len(part) :]
    return [line.rstrip() for line in lines]


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(shown, "_TICK_SECONDS", 0.005)
    monkeypatch.setattr(shown, "_LOG_QUIET_SECONDS", 0)


def test_a_step_that_reports_nothing_is_named_in_a_log(cli):
    cli.write("mine.py", SLOW_PREPARE)
    with cli.start(*JOB) as child:
        line = next(line for line in child.stderr if "prepare" in line)
        cli.write("go", "")
        out, _ = child.communicate(timeout=60)
    assert line.endswith(" s] running the system > your strategy's prepare\n")
    assert child.returncode == 0 and json.loads(out)["system"]


def test_a_terminal_gets_a_status_line_that_leaves_no_trace(cli):
    cli.write("mine.py", SLOW_PREPARE)
    ours, theirs = pty.openpty()
    seen = b""
    with cli.start(*JOB, stdout=theirs, stderr=theirs, env={"TERM": "xterm"}) as child:
        os.close(theirs)
        with suppress(OSError):
            while select.select([ours], [], [], 60)[0] and (part := os.read(ours, 4096)):
                seen += part
                if b"your strategy's prepare" in seen:
                    cli.write("go", "")
        os.close(ours)
        cli.write("go", "")
    lines = on_screen(seen.decode())
    assert child.returncode == 0 and b"your strategy's prepare" in seen
    assert lines[0] == "prepared" and not any(" s] " in line for line in lines)


def test_counted_work_shows_its_count_and_its_end(at_once):
    with redirect_stderr(io.StringIO()) as err, shown.showing_progress("running"):
        wait_until(lambda: "] running\n" in err.getvalue())
        with stage("a\x1b[2J\nname"), progress("ranking", 2000) as advance:
            advance(500)
            wait_until(lambda: "500/2,000 (25%)" in err.getvalue())
            advance(1500)
    assert "] a\\x1b[2J name > ranking: 2,000/2,000 (100%)\n" in err.getvalue()
    assert not PROGRESS.sub("", err.getvalue())


def test_a_command_that_waits_for_a_person_shows_nothing(at_once):
    with redirect_stderr(io.StringIO()) as err, shown.showing_progress("running"), stage(IDLE):
        time.sleep(0.1)
        assert err.getvalue().count("\n") <= 1


def test_a_short_command_shows_nothing(monkeypatch):
    monkeypatch.setattr(shown, "_TICK_SECONDS", 0.005)
    monkeypatch.setattr(shown, "_LOG_QUIET_SECONDS", 3600)
    with redirect_stderr(io.StringIO()) as err, shown.showing_progress("running"):
        with progress("ranking", 2) as advance:
            advance(1)
            time.sleep(0.05)
        assert err.getvalue() == ""


def test_a_status_line_fits_the_terminal_and_spares_a_prompt():
    screen = Screen(err := io.StringIO(), is_terminal=True)
    screen.draw("[3 s] " + "語" * 200 + " > ranking: 1/2", " [#-]")
    (line,) = on_screen(err.getvalue())
    assert line.startswith("[3 s] ...語") and line.endswith("ranking: 1/2")
    assert len(line) + line.count("語") < 80
    screen.sharing(err).write("(Pdb) ")
    screen.draw("[4 s] running")
    assert err.getvalue().endswith("\r(Pdb) ")
