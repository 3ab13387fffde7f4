"""Each release writes a project's files, and this code must open them whole."""

import json
import shutil

import pytest

from tests.journeys.test_init import run_step
from tests.model_server import ModelServer
from tests.release.running import commands, python
from tests.support import Command, commit_all, one_hit_job

PLUGIN = """
def case():
    return {
        "corpus": [{"id": "tent", "price": 180}, {"id": "stove", "price": 45}],
        "queries": {"q1": "shelter", "q2": "cooking"},
        "judgments": {"q1": ["tent"], "q2": ["stove"]},
    }

def retrieve(query, depth, first):
    return [first, "stove"]

def price(query, response, judgments, corpus):
    return corpus[response.items[0]]["price"]
"""
# Through the release's own functions, which are the only way to stand in for a person.
REVIEW = """
from pathlib import Path
try:
    from recoeval.records.job_folder import read_job
except ImportError:
    from recoeval.evaluation.folder import read_job
from recoeval.review import rounds
from recoeval.review.contest import Contest

contest = Contest.by_default(read_job(Path("runs/log")))
review = rounds.review_for(contest, 5)
opened = rounds.open_round(review, contest, "owner", automated=False)
for index, task in enumerate(opened.tasks):
    for field, choices in rounds._choices(review.setup, task).items():
        value = choices[index % len(choices)]
        rounds.answer(review, opened.number, index, field, value, automated=False)
    rounds.answer(review, opened.number, index, "reason", "A scripted answer.", automated=False)
rounds.finish(review, opened.number, automated=False)
"""
QRELS = ["case=qrels", "case.path=qrels.txt", "retriever.path=run.txt"]
QUESTIONS = ["case=golden_qa", "case.max_queries=4", "strategy=agentic"]
REPLAY = ["provider=replay", "provider.cassette=calls.jsonl"]
JOBS = {
    "playlist": ["case=narrow_era", "retriever=bounded"],
    "log": ["case=shop", "case.max_queries=30"],
    "qrels": [*QRELS, "case.slices=slices.csv"],
    "redacted": [*QRELS, "case.name=private", "output.redact=true"],
    "rag": [*QUESTIONS, "retriever=hybrid", "judge=proxy"],
    "protocol": ["case=duo", "provider=offline", "strategy=bridge_fit"],
    "plugin": ["experiment=mine"],
    "replay": [*QUESTIONS, "retriever=naive", *REPLAY],
}
SWEEP = ["-m", "case=sparse", "retriever=full,bounded", "seed=1,2"]
EXPORTED = ["log", "qrels", "sweep"]


def model(body):
    request = json.loads(body["messages"][1]["content"])
    if "searches" in request:
        return {"enough": True, "query": ""}
    return {"answer": "1642", "citations": [request["passages"][0]["id"]], "abstained": False}


def write_project(project):
    one_hit_job(project, [1, 2, 3, 4, 5] * 10)
    project.write("slices.csv", "query,half\n" + "".join(f"q{n},{n % 2}\n" for n in range(50)))
    project.write("shop_code.py", PLUGIN)
    project.write(
        "experiments/mine.yaml",
        """
        defaults: [override /case: python, override /retriever: python]
        case: {target: "shop_code:case"}
        retriever: {target: "shop_code:retrieve", params: {first: tent}}
        measures: [mrr, "shop_code:price"]
        """,
    )


@pytest.fixture(scope="module")
def written(release, tmp_path_factory):
    """The project's folder, and the tally that the release printed there."""
    home = tmp_path_factory.mktemp("project")
    write_project(Command(home))
    lines = []
    for name, job in (JOBS | {"sweep": SWEEP}).items():
        lines += [[*job, f"output.dir=runs/{name}"], ["accept"]]
    lines += [["export", f"runs/{name}", "--format", "csv"] for name in EXPORTED]
    with ModelServer(chat=model) as server, pytest.MonkeyPatch.context() as patch:
        patch.delenv("OPENAI_API_KEY", raising=False)
        record = [*QUESTIONS, "retriever=naive", *server.live(max_calls=30), "drift=none"]
        printed = commands(release, home, record, *lines)
    python(release, home, REVIEW)
    (tally,) = commands(release, home, ["review", "runs/log", "--tally", "--format", "json"])
    exports = dict(zip(EXPORTED, printed[-len(EXPORTED) :], strict=True))
    return home, {"tally": json.loads(tally), "exports": exports}


@pytest.fixture
def old(cli, written):
    """What the release printed, with a copy of its project in the current folder."""
    shutil.copytree(written[0], cli.home, dirs_exist_ok=True)
    return written[1]


def stored(path):
    return json.loads(path.read_text())


def stored_baseline(path):
    """With each query's cells by column name, so that a further column is no difference."""
    baseline = stored(path)
    names = list(map(str, baseline.pop("columns")))
    return baseline | {"queries": [dict(zip(names, q, strict=True)) for q in baseline["queries"]]}


def holds(new, old):
    """Whether the new data has all of the old. It may have more keys, and another version."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key == "format" or (key in new and holds(new[key], old[key])) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", JOBS)
def test_an_unchanged_system_is_unchanged_with_the_same_fingerprints(cli, old, name):
    before = stored(cli.home / "runs" / name / "report.json")
    run = cli(*JOBS[name], "drift=gate")
    moved = {
        part
        for part, old in before["fingerprints"].items()
        if run.json["fingerprints"][part] != old
    }
    # The formulas of the measures of answers have been revised since.
    assert len(before["fingerprints"]) == 4
    assert moved == ({"measures"} if "token_f1" in run.measures else set())
    assert run.verdict["status"] == "unchanged"
    assert run.measures == before["system"]["measures"]
    assert any(value is not None for value in run.measures.values())
    cli("diff", f"runs/{name}", run.folder)


def test_old_baselines_catch_a_regression(cli, old):
    one_hit_job(cli, [5] * 50)
    for name in ("qrels", "redacted"):
        assert cli(*JOBS[name], "drift=gate", code=1).verdict["status"] == "regressed"


def test_an_old_sweep_is_gated_and_resumed(cli, old):
    folder = cli.home / "runs/sweep"
    before = [stored(path)["fingerprints"] for path in sorted(folder.glob("*/report.json"))]
    for more in (["drift=gate"], ["output.dir=runs/sweep", "output.resume=true"]):
        jobs = cli(*SWEEP, *more).json["jobs"]
        assert len(before) == 4 and [job["report"]["fingerprints"] for job in jobs] == before


def test_accepting_old_runs_gives_the_old_baselines(cli, old):
    folder = cli.home / "experiments/baselines"
    before = {path: stored_baseline(path) for path in folder.rglob("*.json")}
    shutil.rmtree(folder)
    for name in (*JOBS, "sweep"):
        cli("accept", f"runs/{name}")
    assert len(before) == len(JOBS) + 4 and set(folder.rglob("*.json")) == set(before)
    after = {path: stored_baseline(path) for path in before}
    for baseline in (*before.values(), *after.values()):
        if baseline.pop("redaction"):
            # The hashes now have a key and order the rows, so the values alone stay.
            values = next(name for name in baseline["queries"][0] if name.startswith("["))
            baseline["queries"] = sorted(str(query[values]) for query in baseline["queries"])
    assert [path for path in before if not holds(after[path], before[path])] == []
    assert cli(*JOBS["log"], "drift=gate").verdict["status"] == "unchanged"


def test_diff_reads_an_old_baseline_from_git(cli, old):
    commit_all(cli.home)
    one_hit_job(cli, [5] * 50)
    cli(*JOBS["qrels"])
    cli("accept", "--reason", "Other queries")
    (change,) = cli("diff", "HEAD", "--format", "json").json["baselines"]
    assert change["name"] == "qrels/file+as_is/seed-7"


def test_old_runs_export_the_same_columns_first(cli, old):
    for name, table in old["exports"].items():
        assert table.count("\n") > 1
        rows = cli("export", f"runs/{name}", "--format", "csv").out.splitlines()
        # Further columns follow those of the release.
        for row, released in zip(rows, table.splitlines(), strict=True):
            assert f"{row},".startswith(f"{released},")


def test_an_old_review_has_the_same_tally(cli, old):
    assert old["tally"]["tally"]["tables"]
    new, old = cli("review", "runs/log", "--tally", "--format", "json").json, old["tally"]
    assert new["state"] == old["state"] != "stale"
    assert holds(new["tally"]["reviews"], old["tally"]["reviews"])
    cells = str([table["rows"] for table in old["tally"]["tables"]])
    rows = [table["rows"] for table in new["tally"]["tables"]]
    assert str(rows) == cells.replace("'rival'", "'comparison system'")


def test_the_workflow_of_the_release_fails_on_a_baseline_without_its_experiment(cli, release):
    commands(release, cli.home, ["init"])
    first = cli.home / "experiments/my_system.yaml"
    second = cli.write("experiments/second.yaml", first.read_text())
    commands(release, cli.home, ["-m", "experiment=my_system,second"], ["accept"])
    second.unlink()
    done = run_step(cli, "Gate", RUNNER_TEMP=str(cli.home))
    assert done.returncode == 1, done.stderr
    assert "baselines/second/sample/" in (cli.home / "run/summary.md").read_text()
