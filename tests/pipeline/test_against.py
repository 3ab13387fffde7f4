"""`drift.against`: the old system on today's data."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import ROOT, commit_all, git, one_hit_job, write_ranks

GATE = ("experiment=mine", "drift=gate", "drift.against=HEAD")
MODEL = """
from collections import Counter

from shop_model import helper

class Model:
    def __init__(self, skip):
        self.skip = skip

    def prepare(self, context):
        self.ranked = helper.rank(Counter(row.item for row in context.interactions))[self.skip:]

    def retrieve(self, query, depth):
        seen = set(query.seed_items)
        return [item for item in self.ranked[: depth + len(seen)] if item not in seen][:depth]
"""
HELPER = "def rank(counts):\n    return sorted(counts, key=lambda item: ({}counts[item], item))"
PROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "shop-model"
version = "1"
"""
ON_MOVIELENS = """
defaults: [{override /case: interactions}, {override /retriever: python}]
case: {path: ratings.csv, split: leave_last}
retriever: {target: "shop_model.model:Model", params: {skip: 0}}
references: []
"""
ON_QRELS = """
defaults: [{override /case: qrels}, {override /retriever: python}]
case: {path: qrels.txt}
retriever: {target: "mine:retrieve"}
measures: [mrr]
"""
PLUGIN = "import helper\ndef retrieve(query, depth):\n    return helper.ORDER"
GOOD, BAD = "ORDER = ['hit', 'miss']", "ORDER = ['miss', 'hit']"


def state_of_git(folder):
    files = (path for path in (folder / ".git").rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def environment_with(cli, tmp_path_factory, *install):
    """A virtual environment that has this one's packages, and whatever is installed into it."""
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "outer.pth").write_text("\n".join(p for p in sys.path if "site-packages" in p))
    python = folder / "bin" / "python"
    if install:
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
        subprocess.run(
            [python, "-m", "pip", "install", *options, *install], cwd=cli.home, check=True
        )
    return python, packages


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["beside the config", "pip install -e from src"])
def test_new_rows_pass_and_a_broken_helper_or_a_setting_fails(
    cli, public_data, tmp_path_factory, monkeypatch, layout
):
    package = "shop_model" if layout == "beside the config" else "src/shop_model"
    for name, text in {"__init__": "", "model": MODEL, "helper": HELPER.format("-")}.items():
        cli.write(f"{package}/{name}.py", text)
    cli.write("experiments/mine.yaml", ON_MOVIELENS)
    cli.write("pyproject.toml", PROJECT)
    ratings = (public_data("ml-latest-small") / "ratings.csv").read_text()
    cli.write("ratings.csv", ratings)
    commit_all(cli.home)
    run = cli
    if package.startswith("src"):
        python, _ = environment_with(cli, tmp_path_factory, "--editable", ".")
        monkeypatch.setattr(sys, "executable", str(python))
        run = cli.process
    cli.write("ratings.csv", ratings + "".join(f"{u},193609,4,1537800000\n" for u in range(1, 8)))
    cli.write(f"{package}/model.py", MODEL)
    before = state_of_git(cli.home)
    assert run(*GATE).verdict["status"] == "unchanged"
    cli.write(f"{package}/helper.py", HELPER.format("+"))
    verdict = run(*GATE, code=1).verdict
    assert (verdict["status"], verdict["changed_files"]) == ("regressed", [f"{package}/helper.py"])
    cli.write(f"{package}/helper.py", HELPER.format("-"))
    cli.write("experiments/mine.yaml", ON_MOVIELENS.replace("skip: 0", "skip: 3000"))
    verdict = run(*GATE, code=1).verdict
    assert verdict["config_diff"] == [{"key": "retriever.params.skip", "before": 0, "after": 3000}]
    assert state_of_git(cli.home) == before
    assert not (cli.home / "outputs/baselines").exists()


@pytest.fixture
def repository(cli):
    one_hit_job(cli, [1] * 30)
    cli.write("experiments/mine.yaml", ON_QRELS)
    cli.write("mine.py", PLUGIN)
    return cli


@pytest.mark.parametrize("way", ["PYTHONPATH", "sys.path", "a finder", "a command"])
def test_each_way_to_the_work_trees_code_leads_to_the_old_code(repository, way):
    cli, library = repository, repository.home / "lib"
    cli.write("lib/helper.py", GOOD)
    finder = f"""
import importlib.util, sys
class Finder:
    def find_spec(self, name, *rest):
        if name == "helper":
            return importlib.util.spec_from_file_location(name, "{library}/helper.py")
sys.meta_path.append(Finder())
"""
    lead = {"sys.path": f"import sys\nsys.path.insert(0, '{library}')\n", "a finder": finder}
    cli.write("mine.py", lead.get(way, "") + PLUGIN)
    if way == "a command":
        serve = (
            "import helper, json, sys\n"
            "for _ in sys.stdin: print(json.dumps(helper.ORDER), flush=True)"
        )
        cli.write("serve.py", serve)
        command = ON_QRELS.replace("python", "command").replace(
            'target: "mine:retrieve"', f"argv: [{sys.executable}, serve.py]"
        )
        cli.write("experiments/mine.yaml", command)
    commit_all(cli.home)
    cli.write("lib/helper.py", BAD)
    path = {} if way in lead else {"PYTHONPATH": f"{ROOT}:{library}"}
    assert cli.process(*GATE, env=path, code=1).verdict["status"] == "regressed"


@pytest.mark.parametrize(
    "load", ["import runpy\nORDER = runpy.run_path({!r})['ORDER']", "exec(open({!r}).read())"]
)
def test_code_that_is_loaded_from_the_work_tree_by_its_path_is_refused(repository, load):
    cli = repository
    cli.write("helper.py", load.format(str(cli.write("order.py", GOOD))))
    commit_all(cli.home)
    cli.write("order.py", BAD)
    assert "used order.py from the work tree" in cli(*GATE, code=1).err


def test_a_package_that_was_installed_from_the_repository(
    repository, tmp_path_factory, monkeypatch
):
    cli = repository
    cli.write("pyproject.toml", PROJECT)
    cli.write("src/helper/__init__.py", GOOD)
    commit_all(cli.home)
    cli.write("src/helper/__init__.py", BAD)
    installed = tmp_path_factory.mktemp("environment") / "site-packages"
    monkeypatch.syspath_prepend(installed)
    cli.write(installed / "helper/__init__.py", GOOD)
    assert "Install it again" in cli(*GATE, code=1).err
    cli.write(installed / "helper/__init__.py", BAD)
    assert cli(*GATE, code=1).verdict["status"] == "regressed"


def test_drift_python_gives_the_old_side_its_own_packages(
    repository, tmp_path_factory, monkeypatch
):
    cli = repository
    cli.write("requirements.txt", "helper==1")
    commit_all(cli.home)
    cli.write("requirements.txt", "helper==2")
    python, packages = environment_with(cli, tmp_path_factory)
    (packages / "outer.pth").unlink()
    cli.write(packages / "helper.py", GOOD)
    monkeypatch.syspath_prepend(
        cli.write(tmp_path_factory.mktemp("new") / "site-packages/helper.py", BAD).parent
    )
    assert cli(*GATE, f"drift.python={python}", code=1).verdict["status"] == "regressed"
    assert "drift.python" in cli(*GATE, "drift.python=nowhere", code=2).err


def test_untracked_files_are_shared_and_named_and_own_measures_are_todays(repository):
    cli = repository
    cli.write("helper.py", "ORDER = open('models/order.txt').read().split()")
    cli.write(".gitignore", "models")
    cli.write("own.py", "def constant(query, response, judgments):\n    return 1")
    commit_all(cli.home)
    cli.write("models/order.txt", "hit miss")
    cli.write("own.py", "def constant(query, response, judgments):\n    return 0")
    result = cli(*GATE, "measures=[mrr,own:constant]")
    assert result.verdict["status"] == "unchanged"
    assert "models/order.txt" in result.verdict["against"]["untracked"]


def test_a_system_that_git_does_not_track_is_not_compared_with_itself(repository):
    cli = repository
    cli.write(".gitignore", "*.py\nrun.txt")
    commit_all(cli.home)
    cli.write("helper.py", BAD)
    assert "mine.py is not tracked" in cli(*GATE, code=1).err
    assert "run.txt is not tracked" in cli(*one_hit_job(cli, [2]), *GATE[1:], code=1).err


def test_a_tracked_run_is_the_revisions_and_overrides_of_the_system_are_the_new_sides(cli):
    job = one_hit_job(cli, [1] * 30)
    commit_all(cli.home)
    write_ranks(cli, "run.txt", [2] * 30)
    assert cli(*job, *GATE[1:], code=1).verdict["changed_files"] == ["run.txt"]
    sweep = ["-m", "case=dense", "strategy.weights.sonic=0,0.3", *GATE[1:]]
    assert cli(*sweep, code=1).json["jobs"][0]["verdict"]["status"] == "regressed"


def test_each_job_of_an_experiment_finds_its_own_old_system(cli):
    text = (
        "case: shop\ncase.max_queries: 200\nreferences: []\n"
        "jobs: [{retriever: popular}, {retriever.neighbors: %d}]"
    )
    cli.write("app/experiments/mine.yaml", text % 100)
    commit_all(cli.home)
    cli.write("app/experiments/mine.yaml", text % 1)
    jobs = json.loads(cli.process(*GATE, cwd=cli.home / "app", code=1).out)["jobs"]
    assert [job["verdict"]["status"] for job in jobs] == ["unchanged", "regressed"]


def test_an_untracked_option_is_a_change_and_is_not_shared(cli):
    cli.write("README", "first")
    commit_all(cli.home)
    cli.write("conf/strategy/current.yaml", "type: current\nweights: {sonic: 0}")
    assert cli(*GATE[1:], code=1).verdict["status"] == "regressed"


def test_a_new_experiment_fails_until_it_has_a_baseline(cli):
    cli.write("README", "first")
    commit_all(cli.home)
    cli.write("experiments/mine.yaml", "case: dense")
    assert cli(*GATE, code=1).verdict["status"] == "no-baseline"
    cli("accept")
    assert cli(*GATE).verdict["status"] == "unchanged"


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("helper.py", "raise ValueError('broken')", "cannot run on today's case"),
        ("helper.py", "ORDER = None", "failed on 30 of 30 queries"),
        ("experiments/mine.yaml", ON_QRELS + "retriever.gone: 1", "unknown key retriever.gone"),
        ("experiments/mine.yaml", ON_QRELS + "provider: live", "approved no spending"),
    ],
    ids=["import", "queries", "config", "spending"],
)
def test_an_old_side_that_cannot_run_is_no_pass(repository, name, text, said):
    cli = repository
    cli.write("helper.py", GOOD)
    cli.write(name, text)
    commit_all(cli.home)
    cli.write("helper.py", GOOD)
    cli.write("experiments/mine.yaml", ON_QRELS)
    assert said in cli(*GATE, "drift=local", code=1).err


def test_a_shallow_clone_is_told_to_fetch(cli):
    for number in range(2):
        cli.write("origin/README", str(number))
        commit_all(cli.home / "origin")
    git(cli.home, "clone", "--depth=1", f"file://{cli.home}/origin", "clone")
    result = cli.process("drift=gate", "drift.against=HEAD~1", cwd=cli.home / "clone", code=2)
    assert "fetch-depth: 0" in result.err


def test_a_service_needs_another_url_for_its_old_side(cli):
    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'["hit"]' if self.path == "/old" else b'["miss", "hit"]')

        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        job = [
            *one_hit_job(cli, [1] * 3)[:2],
            "retriever=http",
            f"retriever.url={url}/new",
            *GATE[1:],
        ]
        commit_all(cli.home)
        assert "drift.url=URL" in cli(*job, code=1).err
        assert cli(*job, f"drift.url={url}/old", code=1).verdict["status"] == "regressed"
        server.shutdown()


@pytest.mark.slow
def test_a_system_that_is_slower_beyond_the_ratio_fails(repository):
    cli = repository
    cli.write(
        "mine.py",
        "import helper, time\ndef retrieve(query, depth):\n"
        "    time.sleep(helper.WAIT)\n    return ['hit']",
    )
    cli.write("helper.py", "WAIT = 0.002")
    commit_all(cli.home)
    cli.write("helper.py", "WAIT = 0.04")
    result = cli(*GATE, "drift.latency=1.5", code=1)
    assert result.verdict["reason_codes"] == ["slower"] and "latency" not in result.out
    commit_all(cli.home)
    cli.write("helper.py", "WAIT = 0.04  # In seconds.")
    assert cli(*GATE, "drift.latency=1.5").verdict["against"]["latency"]["turns"] == 12


CACHING = """
import json, os
import helper

def retrieve(query, depth):
    if not os.path.exists({path!r}):
        os.makedirs(os.path.dirname({path!r}), exist_ok=True)
        with open({path!r} + ".part", "w") as file:
            json.dump(helper.ORDER, file)
        os.replace({path!r} + ".part", {path!r})
    with open({path!r}) as file:
        return json.load(file)
"""


def harmed_with_cache(cli, path):
    cli.write("mine.py", CACHING.format(path=str(path)))
    cli.write("helper.py", GOOD)
    commit_all(cli.home)
    cli.write("helper.py", BAD)


def test_the_old_side_keeps_its_cached_model_out_of_a_shared_folder(cli, repository):
    harmed_with_cache(cli, "cache/models/order.json")
    cli.write("cache/other.txt", "shared")
    assert cli(*GATE, code=1).verdict["status"] == "regressed"
    assert json.loads((cli.home / "cache/models/order.json").read_text()) == ["miss", "hit"]
    assert (cli.home / "cache/other.txt").read_text() == "shared"


def test_a_model_that_the_old_side_cached_elsewhere_is_no_pass(cli, repository, tmp_path_factory):
    path = tmp_path_factory.mktemp("elsewhere") / "order.json"
    harmed_with_cache(cli, path)
    verdict = cli(*GATE, code=1).verdict
    assert (verdict["status"], verdict["reason_codes"]) == ("incomparable", ["shared-cache"])
