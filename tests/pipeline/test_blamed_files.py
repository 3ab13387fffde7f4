"""`blame` names the files that a system reads, and shows the cause on the run that failed."""

import json
import sys
from pathlib import Path

import pytest

from tests.browser import serious_faults
from tests.support import accepted, commit_all, one_hit_job

PLUGIN = """
import json
from pathlib import Path

def retrieve(query, depth, strict=False):
    prompt = Path(__file__).with_name("prompt.txt").read_text()
    hurt = json.loads(Path("weights.json").read_text())["hurt"]
    is_hurt = "vague" in prompt or (strict and "terse" in prompt) or hurt
    return ["miss", "hit"] if is_hurt and int(query.id[1:]) % 2 else ["hit", "miss"]
"""
EXPERIMENT = """
defaults: [{override /case: qrels}, {override /retriever: python}]
case: {path: qrels.txt}
retriever: {target: "mine:retrieve", params: {strict: false}}
measures: [mrr]
"""
JOB, FOUND = "experiment=mine", "prompt.txt explains 100% of the loss"


@pytest.fixture
def gate(cli):
    one_hit_job(cli, [1] * 60)
    cli.write("mine.py", PLUGIN)
    cli.write("prompt.txt", "Be exact.")
    cli.write("weights.json", '{"hurt": 0}')
    cli.write("experiments/mine.yaml", EXPERIMENT)
    arguments = accepted(cli, JOB)
    commit_all(cli.home)
    return arguments


def causes(result):
    return [cause["changes"] for cause in result.json["causes"]]


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.slow
def test_the_failed_run_and_a_page_show_the_one_harmful_file_of_three(cli, gate, page):
    cli.write("prompt.txt", "Be vague.")
    cli.write("weights.json", '{"hurt": 0, "unused": 1}')
    cli.write("mine.py", PLUGIN + "# A remark.")
    failed = cli(*gate, "output.dir=outputs/failed", code=1)
    assert failed.verdict["changed_files"] == ["mine.py", "prompt.txt", "weights.json"]
    before = files_of("outputs/failed")
    cli("case=dense")
    for _ in range(2):
        found = cli("blame", JOB, "--to", "blame.html")
    assert causes(found) == [["prompt.txt"]]
    assert found.json["harmless"] == ["mine.py", "weights.json"]
    after = files_of("outputs/failed")
    rewritten = {name for name in after if after[name] != before[name]}
    assert rewritten - {"junit.xml"} == {"verdict.json", "summary.md", "summary.html"}
    assert json.loads(after["verdict.json"])["exit_code"] == 1
    assert FOUND in after["summary.md"].decode()
    for name in ("outputs/failed/summary.html", "blame.html"):
        page.goto((cli.home / name).as_uri())
        assert FOUND in page.locator("header").inner_text() and not serious_faults(page)
    cli.write("mine.html", "<p>My own page")
    assert "mine.html" in cli("blame", JOB, "--to", "mine.html", code=2).err
    assert ".html" in cli("blame", JOB, "--to", "blame.csv", code=2).err


@pytest.mark.slow
def test_a_run_with_the_same_results_from_another_cause_is_left_alone(cli, gate):
    cli.write("weights.json", '{"hurt": 1}')
    cli(*gate, "output.dir=outputs/other", code=1)
    before = files_of("outputs/other")
    cli.write("weights.json", '{"hurt": 0}')
    cli.write("prompt.txt", "Be vague.")
    assert causes(cli("blame", JOB)) == [["prompt.txt"]]
    assert files_of("outputs/other") == before
    assert FOUND in cli(*gate, "drift.blame=true", "output.dir=outputs/other", code=1).err
    cli.write("weights.json", '{"hurt": 1}')
    cli.write("prompt.txt", "Be exact.")
    assert "prompt.txt" not in cli(*gate, "output.dir=outputs/other", code=1).read("summary.md")


@pytest.mark.slow
def test_a_committed_file_that_harms_only_with_a_setting(cli, gate):
    cli.write("prompt.txt", "Be terse.")
    commit_all(cli.home)
    found = cli("blame", JOB, "retriever.params.strict=true")
    assert causes(found) == [["prompt.txt", "retriever.params.strict"]]


def test_outside_git_the_only_edited_file_is_named(cli):
    one_hit_job(cli, [1] * 60)
    for name, text in {"mine.py": PLUGIN, "prompt.txt": "", "weights.json": '{"hurt": 0}'}.items():
        cli.write(name, text)
    cli.write("experiments/mine.yaml", EXPERIMENT)
    accepted(cli, JOB)
    cli.write("prompt.txt", "Be vague.")
    assert causes(cli("blame", JOB)) == [["prompt.txt"]]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the program is a shell script")
def test_a_template_that_a_shell_script_reads_unseen(cli):
    one_hit_job(cli, [1] * 60)
    cli.write("serve.sh", 'while read -r line; do cat "$(cat which)"; done\n')
    good, bad = '{"items": ["hit", "miss"]}\n', '{"items": ["miss", "hit"]}\n'
    for name, text in {"which": "a.tpl", "a.tpl": good, "b.tpl": bad}.items():
        cli.write(name, text)
    job = "case=qrels", "case.path=qrels.txt", "retriever=command", "retriever.argv=[sh,serve.sh]"
    gate = accepted(cli, *job)
    commit_all(cli.home)
    cli.write("which", "b.tpl")
    other = cli(*gate, code=1)
    cli.write("which", "a.tpl")
    cli.write("a.tpl", bad)
    own = cli(*gate, code=1)
    assert causes(cli("blame", *gate)) == [["a.tpl"]]
    assert "a.tpl explains" in own.read("summary.md") and "a.tpl" not in other.read("summary.md")
