"""The old side is the old system, and the new side the new one, or else the gate is red."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.support import commit_all, git, one_hit_job

JOB = "experiment=mine"
GATE = (JOB, "drift=gate", "drift.against=HEAD")
ON_QRELS = """
defaults: [{override /case: qrels}, {override /retriever: python}]
case: {path: qrels.txt}
retriever: {target: "mine:retrieve"}
measures: [mrr]
"""
GOOD, BAD = "ORDER = ['hit', 'miss']", "ORDER = ['miss', 'hit']"
READS = "def retrieve(query, depth):\n    return open({!r}).read().split()\n"
CACHING = """
import os
import helper

def retrieve(query, depth):
    open("var/weights.txt").read()
    if not os.path.exists("var/order.txt"):
        with open("var/order.txt", "w") as file:
            file.write(" ".join(helper.ORDER))
    return open("var/order.txt").read().split()
"""


@pytest.fixture
def project(cli):
    one_hit_job(cli, [1] * 30)
    cli.write("experiments/mine.yaml", ON_QRELS)
    cli.write(".gitignore", "var\noutputs\n.env")
    return cli


def footprint(cli, *overrides):
    cli(JOB, *overrides, "drift=none")
    cli("accept")
    [file] = (cli.home / "experiments/baselines").rglob("*.json")
    return json.loads(file.read_text())["footprint"]


@pytest.mark.parametrize("kind", ["python", "command"])
def test_a_baseline_records_what_the_system_used(project, tmp_path_factory, kind):
    cli, elsewhere = project, tmp_path_factory.mktemp("elsewhere") / "model.txt"
    for name in (
        "var/read.txt",
        "var/named.bin",
        "nets/native.onnx",
        "unused.txt",
        ".env",
        elsewhere,
    ):
        cli.write(name, "hit")
    code = f"""
        import json, sys, yaml
        for name in ("var/" + "read.txt", ".env", {str(elsewhere)!r}, "qrels.txt"):
            open(name).read()
        NATIVE = "nets", "native.onnx"
        def retrieve(query, depth, weights):
            return ["hit"]
        if __name__ == "__main__":
            for _ in sys.stdin: print('["hit"]', flush=True)
    """
    cli.write("mine.py", code)
    if kind == "command":
        argv = f"argv: [{sys.executable}, mine.py]"
        config = ON_QRELS.replace("python", kind).replace('target: "mine:retrieve"', argv)
        cli.write("experiments/mine.yaml", config)
    commit_all(cli.home)
    found = footprint(cli, "+retriever.params.weights=var/named.bin")
    names = {"mine.py", "nets/native.onnx", "var/named.bin", "var/read.txt", "<outside>/model.txt"}
    assert set(found["files"]) == names
    assert found["packages"]["pyyaml"] == sys.modules["yaml"].__version__
    assert str(elsewhere.parent) not in str(found)


@pytest.mark.parametrize(("edit", "code"), [(BAD, 1), (f"{GOOD}  # Best first.", 0)])
def test_code_behind_a_warm_cache_is_tried_without_it(project, edit, code):
    cli = project
    cli.write("mine.py", CACHING)
    cli.write("helper.py", GOOD)
    cli.write("var/weights.txt", "cannot be rebuilt")
    cache = cli.write("var/order.txt", "hit miss")
    commit_all(cli.home)
    cli.write("helper.py", edit)
    before = cache.stat().st_mtime_ns
    checks = cli(*GATE, code=code).verdict["checks"]
    [check] = [own for own in checks if own["code"] == "warm-cache"]
    assert check["state"] == ("failed" if code else "held") and "var/order.txt" in check["text"]
    assert cache.stat().st_mtime_ns == before


@pytest.mark.parametrize("start", ["select 1", "create table if not exists hits (item)"])
def test_a_comment_beside_an_index_that_cannot_be_rebuilt_passes(project, start):
    cli = project
    code = f"""
import sqlite3
def retrieve(query, depth):
    index = sqlite3.connect("var/index.db")
    index.execute({start!r})
    return [item for item, in index.execute("select item from hits")]
"""
    cli.write("mine.py", code)
    with closing(sqlite3.connect(cli.write("var/index.db", ""))) as index:
        index.executescript("create table hits (item); insert into hits values ('hit')")
    commit_all(cli.home)
    cli.write("mine.py", f"{code}# A comment.")
    assert cli(*GATE).verdict["status"] == "unchanged"


def test_a_cache_that_the_harm_built_is_kept_from_the_old_side_in_every_run(project):
    cli = project
    cli.write("mine.py", CACHING)
    cli.write("helper.py", GOOD)
    cli.write("var/weights.txt", "cannot be rebuilt")
    commit_all(cli.home)
    cli.write("helper.py", BAD)
    for _ in range(2):
        assert cli(*GATE, code=1).verdict["status"] == "regressed"


def test_setup_builds_the_old_sides_files_in_its_own_copy(project):
    cli = project
    cli.write("mine.py", READS.format("var/order.txt"))
    build = """
        git rev-parse --verify HEAD && mkdir -p var && echo {} > var/order.txt
        echo > var/other.txt; echo >> .env; echo >> qrels.txt; echo > link.txt
    """
    cli.write("build.sh", build.format("hit miss"))
    (cli.home / "link.txt").symlink_to(cli.write("kept.txt", "mine"))
    commit_all(cli.home)
    cli.write("build.sh", build.format("miss hit"))
    cli.write("var/order.txt", "miss hit")
    cli.write("var/other.txt", "mine")
    cli.write(".env", "mine")
    files = [
        cli.home / n for n in ("var/order.txt", "var/other.txt", ".env", "qrels.txt", "kept.txt")
    ]
    before = [file.read_text() for file in files]
    assert cli(*GATE, "drift.setup=sh build.sh", code=1).verdict["status"] == "regressed"
    assert [file.read_text() for file in files] == before
    assert "setup-failed" in cli(*GATE, "drift.setup=exit 3", code=1).verdict["reason_codes"]


@pytest.mark.parametrize(
    ("module", "files"),
    [("company/shop/order.py", []), ("shop/order.py", ["shop/__init__.py"])],
    ids=["namespace", "package"],
)
def test_a_package_that_was_installed_from_lib(
    project, tmp_path_factory, monkeypatch, module, files
):
    cli, installed = project, tmp_path_factory.mktemp("environment") / "site-packages"
    monkeypatch.syspath_prepend(installed)
    name = module.removesuffix(".py").replace("/", ".")
    cli.write("mine.py", f"from {name} import ORDER\ndef retrieve(query, depth):\n    return ORDER")
    cli.write("pyproject.toml", '[tool.setuptools.packages.find]\nwhere = ["lib"]')
    for root in (cli.home / "lib", installed):
        for file in (*files, module):
            cli.write(root / file, GOOD)
    commit_all(cli.home)
    cli.write(f"lib/{module}", BAD)
    assert "installed-code" in cli(*GATE, code=1).verdict["reason_codes"]
    cli.write(installed / module, f"{BAD} ")
    cli.write(f"lib/{module}", f"{BAD} ")
    assert cli(*GATE, code=1).verdict["status"] == "regressed"


def test_a_plugin_that_would_run_in_this_process_is_refused(project, monkeypatch):
    from types import SimpleNamespace

    from recoeval.pipeline.against import running

    project.write("mine.py", READS.format("qrels.txt"))
    commit_all(project.home)
    project.write("mine.py", READS.format("run.txt"))
    monkeypatch.setattr(running, "sys", SimpleNamespace(platform="win32"))
    assert "in-process" in project(*GATE, code=1).verdict["reason_codes"]


def test_lfs_files_are_the_revisions_or_else_must_be_fetched(project, tmp_path_factory):
    if shutil.which("git-lfs") is None:
        pytest.skip("git-lfs is not on PATH")
    cli = project
    git(cli.home, "init")
    git(cli.home, "lfs", "install", "--local")
    git(cli.home, "lfs", "track", "*.bin")
    cli.write("mine.py", READS.format("order.bin"))
    cli.write("order.bin", "hit miss")
    cli.write("unread.bin", "old")
    commit_all(cli.home)
    cli.write("order.bin", "miss hit")
    cli.write("unread.bin", "new")
    assert cli(*GATE, code=1).verdict["status"] == "regressed"
    origin = tmp_path_factory.mktemp("origin")
    git(origin, "init", "--bare")
    git(cli.home, "remote", "add", "origin", origin.as_uri())
    git(cli.home, "lfs", "push", "--all", "origin")
    shutil.rmtree(cli.home / ".git/lfs/objects")
    assert cli(*GATE, code=1).verdict["status"] == "regressed"
    shutil.rmtree(origin / "lfs")
    shutil.rmtree(cli.home / ".git/lfs/objects")
    assert "git lfs fetch origin" in cli(*GATE, code=1).err
    cli.write("order.bin", "hit miss")
    cli.write("mine.py", READS.format("order.bin") + "# A comment.")
    assert cli(*GATE).verdict["status"] == "unchanged"


def test_a_submodule_is_the_revisions(project, tmp_path_factory):
    cli, origin = project, tmp_path_factory.mktemp("origin")
    cli.write(origin / "order.txt", "hit miss")
    commit_all(origin)
    cli.write("mine.py", READS.format("model/order.txt"))
    git(cli.home, "init")
    git(cli.home, "-c", "protocol.file.allow=always", "submodule", "add", str(origin), "model")
    commit_all(cli.home)
    cli.write("model/order.txt", "miss hit")
    commit_all(cli.home / "model")
    verdict = cli(*GATE, code=1).verdict
    assert (verdict["status"], verdict["changed_files"]) == ("regressed", ["model/order.txt"])
    git(cli.home, "rm", "--force", "model")
    cli.write("mine.py", "def retrieve(query, depth):\n    return ['hit']")
    assert "not-fetched" in cli(*GATE, code=1).verdict["reason_codes"]


ON_A_LOG = """
defaults: [{override /case: interactions}, {override /retriever: python}]
case: {path: log.csv, items: items.csv, users: users.csv, split: leave_last, limit: 1}
retriever: {target: "mine:Model"}
measures: [mrr]
references: []
"""
BY_FEATURES = """
class Model:
    def prepare(self, context):
        self.weights = {name: item["weight"] for name, item in context.corpus.items()}

    def retrieve(self, query, depth):
        wanted = query.user_fields["wants"]
        return [min(self.weights, key=lambda item: abs(self.weights[item] - wanted))]
"""


def shop(cli, users=30, weight=1, wants=1):
    """Each user first buys `start`, and then the item whose weight they want."""
    numbers = range(1, users + 1)
    cli.write(
        "log.csv", "user,item,time\n" + "".join(f"u{n},start,1\nu{n},i{n},2\n" for n in numbers)
    )
    cli.write(
        "items.csv", "item,weight\nstart,-1000\n" + "".join(f"i{n},{n * weight}\n" for n in numbers)
    )
    cli.write("users.csv", "user,wants\n" + "".join(f"u{n},{n * wants}\n" for n in numbers))


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"weight": 100}, "regressed"),
        ({"wants": 100, "users": 40}, "regressed"),
        ({"users": 40}, "unchanged"),
    ],
)
def test_the_old_system_gets_its_own_tables_and_the_rows_that_were_added(cli, change, status):
    cli.write("experiments/mine.yaml", ON_A_LOG)
    cli.write("mine.py", BY_FEATURES)
    shop(cli)
    commit_all(cli.home)
    shop(cli, **change)
    assert cli(*GATE, code=None).verdict["status"] == status


def test_a_table_that_the_system_opens_by_itself_is_the_revisions_too(cli):
    read = 'dict(line.split(",") for line in open("items.csv").read().split()[1:]).items()'
    code = BY_FEATURES.replace('item["weight"]', "int(item)")
    cli.write("experiments/mine.yaml", ON_A_LOG)
    cli.write("mine.py", code.replace("context.corpus.items()", read))
    shop(cli)
    commit_all(cli.home)
    shop(cli, users=40)
    assert cli(*GATE).verdict["status"] == "unchanged"
    shop(cli, weight=100)
    assert cli(*GATE, code=1).verdict["status"] == "regressed"


@pytest.mark.parametrize("change", ["emptied", "flooded", "more"])
def test_the_old_system_gets_its_own_corpus(cli, change):
    def write(count, text="word{n} and more", extra=()):
        documents = [{"id": f"d{n}", "text": text.format(n=n)} for n in range(count)]
        cli.write("corpus.jsonl", "\n".join(map(json.dumps, [*extra, *documents])))
        asked = (
            {"id": f"q{n}", "question": f"word{n}", "relevant": [f"d{n}"]} for n in range(count)
        )
        cli.write("questions.jsonl", "\n".join(map(json.dumps, asked)))

    job = "case=qa", "case.path=questions.jsonl", "case.corpus=corpus.jsonl", "measures=[mrr]"
    write(30)
    commit_all(cli.home)
    if change == "emptied":
        write(30, "lost {n}")
    elif change == "flooded":
        write(30, extra=[{"id": f"a{n}", "text": f"word{n} word{n}"} for n in range(30)])
    else:
        write(40)
    status = cli(*job, "references=[]", *GATE[1:], code=None).verdict["status"]
    assert status == ("unchanged" if change == "more" else "regressed")
