"""No command replaces or deletes a file that it reads, or one that recoeval did not write."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import recoeval
from recoeval.model.errors import InputError
from tests.support import ROOT, accepted, commit_all, one_hit_job

NAMES = [
    *("summary.md", "summary.html", "junit.xml", "verdict.json", "report.json", "config.yaml"),
    *("queries.jsonl", "queries.packed", "titles.json", "provenance.json", "sweep.json"),
    *("sweep.json.xz", "job.packed.xz", "tuning.json"),
]
SHOP = ["case=shop", "retriever=popular", "drift=none"]
TUNE = ["tune", "case=shop", "retriever=item_knn", "retriever.neighbors=3,5"]
PLUGIN = """
import os, time
from pathlib import Path

{top}

class Mine:
    def prepare(self, context):
        {prepare}

    def retrieve(self, query, k):
        {answer}
        return ["hit"]
"""


@pytest.fixture
def job(cli):
    return [*one_hit_job(cli, [1, 2, 3]), "drift=none"]


def plugin(cli, top="", prepare="pass", answer="pass"):
    cli.write("mine.py", PLUGIN.format(top=top, prepare=prepare, answer=answer))
    return ["case=qrels", "case.path=qrels.txt", "retriever=python", "retriever.target=mine:Mine"]


def files(cli):
    paths = (path for path in cli.home.rglob("*") if path.is_file())
    skipped = {"latest-unfinished", "__pycache__"}
    return {path: path.read_bytes() for path in paths if skipped.isdisjoint(path.parts)}


def refused(cli, *arguments, place):
    """Checks the exit code, the message, and that no file was written."""
    before = files(cli)
    message = cli(*arguments, code=2).err
    assert place in message and "fix:" in message, message
    assert files(cli) == before
    return message


def has_failed(folder):
    verdict = json.loads((folder / "verdict.json").read_text())
    return verdict["fails_gate"] and "<error" in (folder / "junit.xml").read_text()


@pytest.mark.parametrize(
    "spelling", ["eval/queries.jsonl", "eval/../eval/queries.jsonl", "soft.jsonl", "hard.jsonl"]
)
def test_an_input_in_the_run_folder_stays(cli, job, spelling):
    earlier = cli(*job).folder
    Path("eval").mkdir()
    shutil.copy(earlier / "queries.jsonl", "eval")
    Path("soft.jsonl").symlink_to("eval/queries.jsonl")
    Path("hard.jsonl").hardlink_to("eval/queries.jsonl")
    Path("alias").symlink_to("eval")
    for folder in ("eval", "alias", cli.home / "eval"):
        arguments = *job, f"retriever.path={spelling}", f"output.dir={folder}"
        assert "an input" in refused(cli, *arguments, place="queries.jsonl")
    with pytest.raises(InputError, match="an input"):
        recoeval.run(*arguments)
    # The next command does not read it.
    cli(*job, "output.dir=eval")


@pytest.mark.parametrize("name", NAMES)
def test_a_users_file_in_the_run_folder_stays(cli, job, name):
    cli.write(f"mine/{name}", '{"format": 1, "query": "mine"}\n')
    refused(cli, *job, "output.dir=mine", place=name)
    refused(cli, *job, "output.dir=mine", "typo=1", place="typo")


@pytest.mark.parametrize("edit", ["w", "a"])
def test_a_summary_put_there_later_stays_and_the_earlier_verdict_does_not(cli, edit):
    gate = [*accepted(cli, *one_hit_job(cli, [1, 2, 3])), "output.dir=run", "output.file=out.json"]
    for mistake in ([], ["typo=1"]):
        Path("run/summary.md").unlink(missing_ok=True)
        cli(*gate)
        with Path("run/summary.md").open(edit) as stream:
            stream.write("My notes\n")
        mine = Path("run/summary.md").read_bytes()
        cli(*gate, *mistake, code=2)
        assert Path("run/summary.md").read_bytes() == mine and has_failed(Path("run"))
        assert json.loads(Path("out.json").read_text())["status"] == "failed"
        assert "failed" in cli("accept", "run", code=2).err


def test_a_refusal_comes_before_the_split_and_the_other_jobs(cli):
    cli.write("mine/summary.md", "mine")
    for verb in (SHOP, TUNE):
        refused(cli, *verb, "case.write_split=split", "output.dir=mine", place="summary.md")
    cli.write("sweep/001-dense_full+current_seed-2/report.json", "mine")
    refused(cli, "-m", "case=dense", "seed=1,2", "output.dir=sweep", place="report.json")
    cli.write("search/best/titles.json", "mine")
    refused(cli, *TUNE, "output.dir=search", place="titles.json")


def test_output_file_is_only_ever_an_earlier_result(cli, job):
    accepted(cli, *job)
    baseline = next(Path("experiments/baselines").rglob("*.json"))
    cli.write("notes.json", '{"status": "failed", "exit_code": 1, "error": "mine"}')
    Path("link.json").symlink_to("nowhere")
    os.mkfifo("pipe")
    for name in ("run.txt", "./qrels.txt", "notes.json", baseline, "link.json", "pipe", "outputs"):
        refused(cli, *job, f"output.file={name}", place=Path(name).name)
        refused(cli, *job, f"output.file={name}", "typo=1", place="typo")
    refused(cli, *job, "output.dir=run", "output.file=run/verdict.json", place="verdict.json")
    cli.write("empty.json", "")
    for name in ("empty.json", "run/report.json"):
        for mistake in ([], [], ["seed=x"], []):
            cli(*job, "output.dir=run", f"output.file={name}", *mistake, code=2 * len(mistake))
        assert json.loads(Path(name).read_text())["status"] == "complete"


def test_a_failed_run_leaves_an_earlier_result_that_it_names_as_input(cli, job):
    cli(*job, "output.file=old.json")
    named = *plugin(cli), "retriever.params.earlier=old.json", "output.file=old.json"
    refused(cli, *named, place="old.json")
    refused(cli, *named, "typo=1", place="typo")


def test_a_baseline_and_a_config_are_inputs(cli, job):
    refused(cli, *job, "drift.dir=a", "drift.name=report", "output.dir=a", place="report.json")
    cli(*job, "output.dir=run")
    Path("experiments").mkdir()
    Path("experiments/again.yaml").symlink_to("../run/config.yaml")
    assert "an input" in cli("experiment=again", "output.dir=run", code=2).err
    cli.write("mine/notes.json", '{"format": 1}')
    cli(*job, "drift.dir=mine", "drift.name=notes")
    refused(cli, "accept", place="notes.json")


@pytest.mark.parametrize("when", ["top", "prepare", "answer"])
def test_a_file_that_a_plugin_reads_stays(cli, job, when):
    cli(*job, "output.dir=run")
    earlier = Path("run/queries.jsonl").read_bytes()
    mine = plugin(cli, **{when: "Path('run/queries.jsonl').read_text()"})
    assert "an input" in cli(*mine, "output.dir=run", code=2).err
    for _ in range(2):
        with pytest.raises(InputError, match="an input"):
            recoeval.run(*mine, "output.dir=run")
    assert Path("run/queries.jsonl").read_bytes() == earlier and has_failed(Path("run"))
    refused(cli, *mine, "output.file=mine.py", place="mine.py")


@pytest.mark.parametrize("when", ["prepare", "answer"])
@pytest.mark.parametrize("name", ["run/report.json", "out.json"])
def test_an_earlier_result_that_a_plugin_reads_is_put_back(cli, job, when, name):
    places = "output.dir=run", "output.file=out.json"
    cli(*job, *places)
    earlier = Path(name).read_bytes()
    assert "an input" in cli(*plugin(cli, **{when: f"open({name!r})"}), *places, code=2).err
    assert Path(name).read_bytes() == earlier and has_failed(Path("run"))


def test_a_split_replaces_only_an_earlier_split(cli):
    rows = "user_id,item_id,rating,timestamp\n1,2,3,4\n"
    cli.write("data/train.csv", rows)
    refused(cli, *SHOP, "case.write_split=data", place="train.csv")
    cli.write("folds/fold-2/test.csv", rows)
    refused(cli, *SHOP, "case.write_split=folds", "case.folds=2", place="test.csv")
    cli(*SHOP, "case.write_split=split")
    first = Path("split/train.csv").read_bytes()
    cli(*SHOP, "case.write_split=split", "case.cutoff=0.7")
    assert Path("split/train.csv").read_bytes() != first
    cli.write("split/train.csv", rows)
    refused(cli, *SHOP, "case.write_split=split", place="train.csv")


@pytest.mark.parametrize(
    ("form", "name"),
    [
        *(("csv", "a.csv"), ("latex", "a.tex"), ("trec", "a.trec"), ("jsonl", "a.jsonl")),
        *(("labels", "a.csv"), ("labels", "a.xlsx")),
    ],
)
def test_export_replaces_only_an_earlier_export(cli, job, form, name):
    cli(*job, "output.dir=other")
    cli(*job, "output.dir=run")
    export = "export", "run", "--format", form, "--to"
    cli(*export, name)
    cli(*export, name)
    cli.write(name, "name,status\nmine,good\n")
    Path("hard").hardlink_to("run/queries.jsonl")
    for to in (name, "run.txt", "run/report.json", "run/queries.jsonl", "hard"):
        refused(cli, *export, to, place=to)
    refused(cli, *export, "other/queries.jsonl", place="other/queries.jsonl")


@pytest.mark.parametrize("name", ["a.html", "a.csv", "a.json"])
def test_history_replaces_only_an_earlier_history(cli, job, name):
    folder = cli(*job).folder
    for _ in range(2):
        cli("history", "--runs", "--to", name)
    for to in (cli.write(name, "mine"), folder / "report.json", folder / "summary.html"):
        refused(cli, "history", "--runs", "--to", to, place=to.name)


def test_questions_and_cassettes_are_not_added_to_another_file(cli):
    text = "The night ferry to Oslo leaves Kiel at nine, and arrives on the next morning."
    cli.write("docs.jsonl", json.dumps({"id": "a", "text": text}))
    refused(cli, "questions", "docs.jsonl", "--to", "./docs.jsonl", place="docs.jsonl")
    live = "provider=live", "provider.model=m", "provider.max_calls=0"
    live += ("provider.base_url=http://127.0.0.1:9/v1",)
    ask = "questions", "docs.jsonl", *live, "--to", "new.jsonl"
    cli.write("dicts.txt", "{'mine': 1}\n")
    for cassette in ("new.jsonl", "docs.jsonl", "dicts.txt"):
        refused(cli, *ask, f"provider.cassette={cassette}", place=cassette)
    refused(cli, *live, "provider.cassette=a.json", "output.file=a.json", place="a.json")


def test_tune_keeps_the_experiment_that_it_reads(cli):
    cli.write("experiments/mine.yaml", "case: shop\nretriever: item_knn")
    again = "tune", "experiment=mine", TUNE[-1], "tune.save=mine", "tune.overwrite=true"
    refused(cli, *again, place="mine.yaml")


def test_every_kind_of_run_can_follow_every_other_in_one_folder(cli, job):
    sweep, compact = ["-m", *job, "seed=1,2"], "output.compact=true"
    for arguments in (job, sweep, [*sweep, compact], TUNE, TUNE, [*job, compact], sweep, job):
        cli(*arguments, "output.dir=run", "output.file=out.json")
    assert not Path("run/queries.packed").exists() and not Path("run/sweep.json").exists()


@pytest.mark.parametrize("name", ["1/run", "2/compact", "2/sweep", "2/compact-sweep", "2/tuned"])
def test_a_stored_folder_can_be_run_into(cli, job, name):
    shutil.copytree(ROOT / f"tests/stored/format-{name}", "run")
    cli(*job, "output.dir=run")


def test_a_runs_summary_is_no_document(cli):
    cli.write("docs/a.md", "The ferry leaves at nine.")
    cli.write("q.jsonl", '{"id": "q", "question": "When is the ferry?", "relevant": ["a.md"]}')
    qa = "case=qa", "case.path=q.jsonl", "case.corpus=docs", "output.dir=docs/results"
    assert cli(*qa).json["fingerprints"] == cli(*qa).json["fingerprints"]


def test_another_tools_latest_stays(cli, job):
    mine = cli.write("outputs/latest", "checkpoint-500\n")
    assert "outputs/latest" in cli(*job).err
    assert mine.read_text() == "checkpoint-500\n"
    refused(cli, "accept", place="outputs/latest")


def test_a_killed_run_leaves_no_verdict_and_the_next_removes_its_files(cli, job, monkeypatch):
    temporary = cli.home / "outputs" / "tmp"
    wait = "[os.write(2, b'on\\n'), time.sleep(int(os.getenv('WAIT', 0)))]"
    waits = f"context.database(); os.getcwd() == {str(cli.home)!r} or {wait}"  # In the old side.
    mine = [*plugin(cli, prepare=waits), "output.dir=run", "output.file=out.json"]
    commit_all(cli.home)
    cli(*mine)
    others = {temporary / "recoeval-notes", temporary / "recoeval-link"}
    cli.write("outputs/tmp/recoeval-notes/files/mine.txt", "mine")
    (temporary / "recoeval-link").symlink_to(cli.home)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    environment = {"TMPDIR": str(temporary), "WAIT": "60"}
    with cli.start(*mine, "drift=gate", "drift.against=HEAD", env=environment) as child:
        try:
            assert "on\n" in child.stderr
            in_use = set(temporary.iterdir())
            cli(*job)
            assert set(temporary.iterdir()) == in_use and len(in_use - others) >= 2
        finally:
            child.kill()
    assert not Path("run/verdict.json").exists() and not Path("run/report.json").exists()
    assert json.loads(Path("out.json").read_text())["status"] == "failed"
    torn = cli.write("run/.report.json.0123456789ab.tmp", "{")
    cli(*mine)
    assert set(temporary.iterdir()) == others and not torn.exists()
    assert (temporary / "recoeval-notes/files/mine.txt").exists()
