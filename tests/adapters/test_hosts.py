"""Hosts under the Python API, side by side, and what they know of the user's files."""

import hashlib
import importlib
import os
import py_compile
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import recoeval
from recoeval.adapters.hosted_system import Target
from recoeval.adapters.python_system import connect
from recoeval.hosting.child import ChildHost
from recoeval.hosting.hosts import Sources, hosted, used_sources
from recoeval.hosting.launch import Launch
from recoeval.model.case import Request
from recoeval.model.context import Context
from recoeval.model.errors import IncompleteError
from recoeval.model.provider import Provider
from recoeval.testing import check_retriever

CASE = ("case=qrels", "case.path=qrels.txt", "measures=[mrr]", "drift=none")
PLUGIN = "import helper\ndef retrieve(query, depth): return helper.ranking()"


@pytest.fixture(autouse=True)
def judgments(cli):
    cli.write("qrels.txt", "1 0 a 1\n2 0 a 1")


def run(target="mine:retrieve", *overrides):
    return recoeval.run(*CASE, "retriever=python", f"retriever.target={target}", *overrides)


def mrr(*arguments):
    return run(*arguments)["system"]["measures"]["mrr"]


def write_helper(cli, ranking):
    """Always with the same length and time, which is all that cached bytecode is checked by."""
    path = cli.write("helper.py", f"def ranking(): return list({ranking!r})")
    os.utime(path, (1_700_000_000, 1_700_000_000))
    return path


def test_an_edit_between_two_calls_is_run_and_no_edit_imports_nothing_again(cli, capsys):
    cli.write("mine.py", f"print('importing')\n{PLUGIN}")
    py_compile.compile(write_helper(cli, "ab"))
    assert mrr() == mrr() == 1 and capsys.readouterr().err.count("importing") == 1
    write_helper(cli, "ba")
    assert mrr() == 0.5


def test_a_data_file_that_was_read_at_import_is_read_again(cli):
    cli.write("mine.py", "ids = list(open('ids').read())\ndef retrieve(query, depth): return ids")
    cli.write("ids", "ab")
    assert mrr() == 1
    cli.write("ids", "ba")
    assert mrr() == 0.5


def test_the_callers_module_keeps_its_state_and_is_refused_once_edited(cli):
    cli.write("mine.py", PLUGIN)
    path = write_helper(cli, "ab")
    py_compile.compile(path)
    sys.path.insert(0, str(cli.home))
    helper = importlib.import_module("helper")
    helper.ranking = lambda: list("xyza")
    assert mrr() == 0.25
    write_helper(cli, "ba")
    for _ in ("as it is", "reloaded from stale bytecode"):
        with pytest.raises(recoeval.RecoevalError, match=r"helper\.py has changed"):
            run()
        importlib.reload(helper)
    Path(helper.__cached__).unlink()
    importlib.reload(helper)
    assert mrr() == 0.5


def test_an_exit_does_not_end_the_calling_program(cli):
    cli.write("mine.py", "import ctypes\ndef retrieve(query, depth): ctypes.CDLL(None).exit(9)")
    assert run().exit_code == 3
    with pytest.raises(AssertionError, match="2 of 2 queries failed"):
        check_retriever(lambda query, depth: os._exit(9), *CASE)


def test_an_object_of_the_main_program_may_hang_or_change_folder(cli, monkeypatch):
    asked, released = [], threading.Event()

    def retrieve(query, depth):
        asked.append(query.id)
        os.chdir(cli.home.parent)
        return released.wait() if query.id == "1" else ["a"]

    monkeypatch.setattr(sys.modules["__main__"], "retrieve", retrieve, raising=False)
    finished = run("__main__:retrieve", "retriever.timeout=0.3")
    released.set()
    assert (asked, finished.exit_code, Path.cwd()) == (["1", "2"], 3, cli.home)
    assert finished["system"]["measures"]["mrr"] == 0.5
    assert (cli.home / finished.folder / "report.json").exists()


def test_sources_are_those_that_were_used_and_survive_a_restart(cli):
    source = """
    import json, os, helper
    def retrieve(query, depth):
        if query.id == "1":
            import late
            open("ids").read()
            open("log", "w").close(), open("log").read()
            os._exit(0)
        return helper.ranking()
    """
    paths = [write_helper(cli, "ab"), cli.write("late.py", ""), cli.write("mine.py", source)]
    cli.write("ids", "ab"), cli.write("unused.py", "")
    with hosted():
        assert used_sources() == Sources()
        assert mrr() == 0.5
        hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
        assert used_sources().changed() == []
        write_helper(cli, "ba"), cli.write("ids", "ba"), paths[1].unlink()
        sources = used_sources()
    assert sources.modules == hashes and list(sources.files) == ["ids"]
    assert sources.changed() == ["helper.py", "ids", "late.py"]


def test_hosts_with_their_own_folders_live_side_by_side(cli):
    serve = "import os, sys\nfor _ in sys.stdin: print(os.environ['REPLY'], flush=True)"
    hosts = []
    for name, ranking in (("old", "ba"), ("new", "ab")):
        cli.write(f"{name}/mine.py", PLUGIN)
        cli.write(f"{name}/src/helper.py", f"def ranking(): return list({ranking!r})")
        cli.write(f"{name}/serve.py", serve)
        reply = {"REPLY": str(list(ranking)).replace("'", '"')}
        hosts.append(ChildHost(Launch(Path(name), Path(sys.executable), (Path("src"),), reply)))
    command = ("retriever=command", f"retriever.argv=['{sys.executable}',serve.py]")
    old, new = hosts
    with old.current():
        assert mrr() == recoeval.run(*CASE, *command)["system"]["measures"]["mrr"] == 0.5
    with new.current():
        assert mrr() == 1
        session = new.session()
        old.close()
        assert mrr() == 1 and new.session() is session
    new.close()


class Counting(Provider):
    mode = "counting"

    def __init__(self):
        self.heard = []

    def shout(self, words, *, mark):
        self.heard.append(words)
        return " ".join(words) + mark

    def chat(self, messages, schema=None):
        raise IncompleteError("the budget ran out")

    def map(self, work, inputs):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(work, inputs))


def test_any_method_of_the_provider_is_served_by_the_parent(cli):
    source = """
    import asyncio, threading
    class Asker:
        async def prepare(self, context):
            provider, meeting = context.provider, threading.Barrier(2)
            def shout(word):
                meeting.wait(30)
                return provider.shout((part for part in [word]), mark="!")
            assert await asyncio.to_thread(provider.map, shout, "ab") == ["a!", "b!"]
            assert provider.mode == "counting" and provider.usage().calls == 0
            provider.map(provider.chat, [[]])
        def retrieve(self, query, depth): ...
    """
    cli.write("mine.py", source)
    context = Context(None, None, Request(), 7, Counting())
    with hosted(), pytest.raises(IncompleteError, match="prepare failed: the budget ran out"):
        connect(Target("retriever", "mine:Asker", {}, 1), 60, 1, context)
    assert sorted(context.provider.heard) == [["a"], ["b"]]
