"""Harm that a gate could miss because something around the comparison changed."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.support import ROOT, accepted, one_hit_job, write_ranks, write_slices

PLUGIN = ["retriever=python", "retriever.target=mine:retrieve"]


class TestASliceThatIsGone:
    @pytest.fixture
    def gate(self, cli):
        job = one_hit_job(cli, [1] * 30 + [2] * 170)
        gate = accepted(cli, *job, write_slices(cli, tier=["gold"] * 30 + ["plain"] * 170))
        write_ranks(cli, "run.txt", [9] * 30 + [1] * 170)
        return gate

    def test_without_the_table(self, cli, gate):
        assert "tier=gold" in cli(*gate, code=1).err
        result = cli(*gate, "case.slices=null", code=1)
        assert result.verdict["reason_codes"] == ["slices-gone"]
        assert "tier=gold (30 queries, now 0)" in result.err

    @pytest.mark.parametrize("lost", [30, 16])
    def test_when_its_ids_no_longer_match(self, cli, gate, lost):
        rows = (cli.home / "slices.csv").read_text().split("\n")
        rows[1 : lost + 1] = [f"old-{row}" for row in rows[1 : lost + 1]]
        cli.write("slices.csv", "\n".join(rows))
        assert f"tier=gold (30 queries, now {30 - lost})" in cli(*gate, code=1).err

    def test_with_a_baseline_of_format_1(self, cli, gate):
        path = next((cli.home / "experiments").rglob("*.json"))
        stored = json.loads(path.read_text())
        del stored["slices"], stored["code"]
        path.write_text(json.dumps(stored | {"format": 1}))
        assert "tier=gold" in cli(*gate, "case.slices=null", code=1).err
        (cli.home / "slices.csv").unlink()
        assert "those of slices.csv" in cli(*gate, "case.slices=null", code=1).err


def test_a_measure_that_loses_its_values_is_not_compared_on_the_rest(cli):
    own = """
    def quality(query, response, judgments):
        return None if int(query.id[1:]) < int(open("lost").read()) else 0.5
    """
    cli.write("own.py", own)
    cli.write("lost", "0")
    gate = accepted(cli, *one_hit_job(cli, [1] * 400)[:3], "measures=[mrr,own:quality]")
    cli.write("lost", "399")
    assert "quality has no value for 399 of the 400 queries" in cli(*gate, code=1).err
    cli.write("lost", "2")
    assert "2 lost theirs" in " ".join(cli(*gate).verdict["notes"])
    few = write_slices(cli, group=["a"] * 20 + ["b"] * 380)
    assert "2 of the 20 queries of group=a" in cli(*gate, few, code=1).err


def test_what_is_worse_and_not_gated_is_in_the_headline_and_also_adds_to_the_defaults(cli):
    gate = accepted(cli, "case=shop", "case.max_queries=300", "references=[]")
    harm = "retriever.neighbors=2"
    passed = cli(*gate, harm, "drift.measures=[coverage]")
    headline = passed.read("summary.md").split("\n")[0]
    assert "Worse, and not gated" in headline and "ndcg@10" in headline
    assert "nothing regressed" not in headline
    failed = cli(*gate, harm, "drift.also=[coverage]", code=1)
    assert {name for name, own in failed.json["definitions"].items() if own["gated"]} >= {
        "coverage",
        "ndcg@10",
    }
    assert "did you mean" in cli(*gate, "drift.also=[coverag]", code=2).err


class TestResume:
    RESUME = ("output.dir=run", "output.resume=true")

    def test_runs_again_what_the_slices_changed(self, cli):
        gate = accepted(cli, *one_hit_job(cli, [1] * 30 + [2] * 270))
        write_ranks(cli, "run.txt", [3] * 30 + [1] * 40 + [2] * 230)
        slices = write_slices(cli, group=["a"] * 300)
        assert "not run" not in cli(*gate, slices, *self.RESUME).err
        kept = cli(*gate, slices, *self.RESUME)
        assert "was not run" in kept.err and "was not run" in kept.read("summary.md")
        write_slices(cli, group=["cold"] * 30 + ["warm"] * 270)
        cli(*gate, slices, *self.RESUME, code=1)

    @pytest.mark.parametrize(
        ("name", "text"), [("helper.py", "STEP = -1"), ("order.txt", "miss hit")]
    )
    def test_runs_again_what_a_plugin_loads(self, cli, name, text):
        plugin = """
        def retrieve(query, depth):
            from helper import STEP
            return open("order.txt").read().split()[::STEP]
        """
        cli.write("mine.py", plugin)
        cli.write("helper.py", "STEP = +1")
        cli.write("order.txt", "hit miss")
        gate = [*one_hit_job(cli, [1, 1])[:2], *PLUGIN, "drift=gate", *self.RESUME]
        cli(*gate, code=1)
        cli("accept")
        assert "kept" in cli(*gate).verdict["note_codes"]
        cli.write(name, text)
        assert cli(*gate, code=1).verdict["status"] == "regressed"


class TestAfterARunThatFailed:
    @pytest.mark.parametrize(
        "mistake", ["sede=1", "--no-such-flag", "retriever.path=absent.txt", "case=nonsense"]
    )
    def test_its_folder_says_so(self, cli, mistake):
        gate = [*accepted(cli, *one_hit_job(cli, [1, 2])), "output.dir=run", "output.file=o.json"]
        green = cli(*gate)
        cli(*gate, mistake, code=2)
        assert "the run failed" in green.read("summary.md")
        assert "the run failed" in green.read("summary.html")
        assert ElementTree.fromstring(green.read("junit.xml")).get("errors") == "1"
        assert (green.verdict["fails_gate"], green.verdict["exit_code"]) == (True, 2)
        assert json.loads((cli.home / "o.json").read_text())["status"] == "failed"
        for words in (["accept"], ["accept", "run"], ["diff", "run", "run", "--gate"]):
            assert "failed" in cli(*words, code=2).err
        assert "kept" in cli(*gate, "output.resume=true").verdict["note_codes"]
        cli("accept")

    def test_also_where_the_experiment_names_the_folder(self, cli):
        cli.write("experiments/mine.yaml", "output: {dir: run}")
        green = cli("experiment=mine")
        cli("experiment=mine", "seed=-1", code=2)
        assert "the run failed" in green.read("summary.md")

    def test_accept_names_the_run_before_it(self, cli):
        earlier = cli().folder.relative_to(cli.home)
        cli("sede=1", code=2)
        assert f"recoeval accept {earlier}" in cli("accept", code=2).err
        assert not (cli.home / "experiments").exists()
        cli("accept", earlier)

    def test_a_folder_of_the_users_own_is_left_alone(self, cli):
        cli.write("docs/summary.md", "mine")
        cli("output.dir=docs", "sede=1", code=2)
        assert [path.read_text() for path in (cli.home / "docs").iterdir()] == ["mine"]


def test_a_job_that_cannot_fit_in_memory_does_not_end_its_sweep(cli):
    sweep = ["-m", "case=shop", "case.max_queries=20", "references=[]", "retriever=als"]
    result = cli(*sweep, "retriever.iterations=1", "retriever.factors=8,2000000000,16", code=2)
    assert [job["outcome"] for job in result.json["jobs"]] == ["ok", "failed", "ok"]
    assert "use fewer factors" in result.json["jobs"][1]["reason"]


def test_any_error_ends_its_job_alone(cli, monkeypatch):
    from recoeval.pipeline import workspace

    def evaluate(job, *rest, real=workspace.evaluate):
        if job.seed > 1:
            raise MemoryError if job.seed == 2 else ZeroDivisionError("in a library")
        return real(job, *rest)

    monkeypatch.setattr(workspace, "evaluate", evaluate)
    jobs = cli("-m", "seed=2,3,1", code=3).json["jobs"]
    assert [job["outcome"] for job in jobs] == ["incomplete", "incomplete", "ok"]


def test_a_value_from_the_environment_changes_nothing_that_is_measured(cli, monkeypatch):
    cli.write("docs.jsonl", json.dumps({"id": "d", "text": "The seat of Iceland is Reykjavik."}))
    asked = {"id": "q", "question": "Which city?", "answers": ["Reykjavik"], "relevant": ["d"]}
    cli.write("asked.jsonl", json.dumps(asked))
    cli.write("said.jsonl", json.dumps({"query": "q", "items": ["d"], "text": "Reykjavik"}))
    job = ["case=qa", "case.path=asked.jsonl", "case.corpus=docs.jsonl", "strategy=file"]
    plain = cli(*job, "strategy.path=said.jsonl")
    monkeypatch.setenv("CITY", "Reykjavik")
    hidden = cli(*job, "strategy.path=said.jsonl", "drift.name=${oc.env:CITY}")
    assert hidden.measures["exact_match"] == 1
    assert hidden.json["fingerprints"] == plain.json["fingerprints"]
    assert hidden.queries[0]["text"] == hidden.json["system"]["examples"][0]["text"] == "[hidden]"


def test_another_seed_under_a_pinned_name_is_not_blamed_on_code(cli):
    job = ["case=shop", "case.max_queries=50", "references=[]", "retriever=als", "drift.name=one"]
    gate = accepted(cli, *job, "retriever.iterations=1")
    notes = " ".join(cli(*gate, "seed=8", code=None).verdict["notes"])
    assert "The seed is 8" in notes and "code or a service" not in notes


def test_a_run_folder_of_format_1_keeps_its_exit_code(cli):
    from recoeval.store.run_folder import read_summary

    shutil.copytree(ROOT / "tests/stored/format-1/run", cli.home / "run")
    assert read_summary(cli.home / "run").exit_code == 0
    path = cli.home / "run/verdict.json"
    path.write_text(path.read_text().replace('"fails_gate": false', '"fails_gate": true'))
    assert read_summary(cli.home / "run").exit_code == 1
