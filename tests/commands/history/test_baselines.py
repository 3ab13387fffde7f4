import csv
import io
import json
import shutil
import statistics

import pandas as pd
import polars as pl
import pytest
from scipy import stats

import recoeval
from tests.commands.history.past import FILE, NAME, accept, accepted, commit, output, trend
from tests.support import ROOT, git


def test_rows_have_the_commit_the_measures_and_what_changed(cli):
    first = accepted(cli, [1, 2, 4, 1], subject="=First")
    commit(cli.home, "Unrelated")
    second = accepted(cli, 2, "retriever.order=rank")
    third = accepted(cli, 4, "retriever.order=rank", queries=5)
    accept(cli, 5, "retriever.order=rank", queries=5)
    state = {path: path.stat().st_mtime_ns for path in (cli.home / ".git").rglob("*")}
    found = cli("history")
    assert state == {path: path.stat().st_mtime_ns for path in (cli.home / ".git").rglob("*")}
    assert trend(found) == [(first, 0.6875), (second, 0.5), (third, 0.25), (None, 0.2)]
    rows = found.json["rows"]
    assert {row["name"] for row in rows} == {NAME} and rows[3]["source"] == "uncommitted"
    seconds = int(output(cli.home, "show", "-s", "--format=%ct", first))
    assert pd.Timestamp(rows[0]["time"]).timestamp() == seconds
    order = {"key": "retriever.order", "before": "score", "after": "rank"}
    assert [row["changes"] for row in rows] == [[], [order], [], []]
    assert [bool(row["changed_data"]) for row in rows] == [False, False, True, False]
    expected = stats.ttest_1samp([1, 0.5, 0.25, 1], 0).confidence_interval()
    assert rows[0]["intervals"]["mrr"] == pytest.approx(list(expected), abs=1e-6)

    table = cli("history", "--format", "table").out
    assert "retriever.order score to rank" in table and "the data changed" in table
    lines = list(csv.DictReader(io.StringIO(cli("history", "--format", "csv").out)))
    assert [line["mrr"] for line in lines] == ["0.6875", "0.5", "0.25", "0.2"]
    assert lines[0]["subject"] == "'=First"


def test_data_frames_take_rows_with_different_measures(cli):
    accepted(cli, 1, "measures=[mrr]")
    accepted(cli, 2, "measures=[mrr,recall@3]")
    records = recoeval.history()
    # polars infers its types from the first hundred.
    padded = [records[0]] * 120 + records
    assert pl.DataFrame(padded)["recall@3"][-1] == 1
    frame = pd.DataFrame(records)
    assert frame["mrr"].tolist() == [1, 0.5] and frame["recall@3"].isna().tolist() == [True, False]
    assert frame["recall@3"].dtype == float and "measures" in frame["changes"][1]


def test_a_baseline_keeps_its_past_through_moves_renames_and_deletion(cli):
    first = accepted(cli, 1)
    git(cli.home, "mv", "experiments/baselines", "accepted")
    commit(cli.home)
    second = accepted(cli, 2, "drift.dir=accepted")
    assert trend(cli("history")) == trend(cli("history", "drift.dir=accepted"))
    git(cli.home, "mv", "accepted/qrels", "accepted/main")
    commit(cli.home)
    found = cli("history", NAME)
    assert trend(found) == [(first, 1), (second, 0.5)]
    assert {row["name"] for row in found.json["rows"]} == {"main/file+as_is/seed-7"}
    shutil.rmtree(cli.home / "accepted")
    gone = commit(cli.home)
    found = cli("history")
    assert len(trend(found)) == 2 and f"deleted in commit {gone[:10]}" in found.err


@pytest.mark.slow
def test_a_file_follows_the_side_of_a_merge_that_was_kept(cli):
    expected = [(accepted(cli, 1), 1)]
    git(cli.home, "switch", "-c", "kept")
    expected += [(accepted(cli, 2), 0.5), (accepted(cli, 4), 0.25)]
    git(cli.home, "switch", "main")
    commit(cli.home)
    git(cli.home, "merge", "kept")
    git(cli.home, "switch", "-c", "discarded")
    accepted(cli, 5)
    git(cli.home, "switch", "main")
    git(cli.home, "merge", "--strategy=ours", "discarded")
    assert trend(cli("history")) == expected

    git(cli.home, "switch", "-c", "rival")
    accepted(cli, 8)
    git(cli.home, "switch", "main")
    expected.append((accepted(cli, 2), 0.5))
    git(cli.home, "merge", "--strategy=ours", "--no-commit", "rival")
    expected.append((accepted(cli, 10), 0.1))
    for setting in (
        "log.showRoot=false",
        "log.follow=true",
        "color.ui=always",
        "log.decorate=full",
    ):
        git(cli.home, "config", *setting.split("="))
    assert trend(cli("history")) == expected


def test_versions_that_cannot_be_read_are_named_and_the_rest_stay(cli):
    first = accepted(cli, 1)
    whole = (cli.home / FILE).read_text()
    faults = {
        whole[:-30]: "damaged",
        whole.replace('"format": 3', '"format": 99'): "format 99",
        whole.replace('    ["q1"', '<<<<<<< HEAD\n    ["q1"'): "merge conflict",
        "version https://git-lfs.github.com/spec/v1\n": "Git LFS",
    }
    cli.write("experiments/baselines/notes.json", "[]")
    commits = [cli.write(FILE, text) and commit(cli.home) for text in faults]
    (cli.home / FILE).unlink()
    last = accepted(cli, 2)
    text = (cli.home / FILE).read_text()
    for saved in ("\ufeff" + text.replace("\n", "\r\n"), json.dumps(json.loads(text))):
        (cli.home / FILE).write_bytes(saved.encode())
        found = cli("history")
        assert trend(found) == [(first, 1), (last, 0.5)]
    for note, own, cause in zip(found.json["notes"], commits, faults.values(), strict=True):
        assert own[:10] in note and cause in note


def test_a_subfolder_has_its_own_baselines_and_a_shallow_clone_says_so(cli, monkeypatch):
    odd = 'é "*[x] \t:'
    for folder, rank in ((odd, 1), ("other", 2), (odd, 4)):
        accept(cli, rank)
        shutil.copytree("experiments", f"{folder}/experiments", dirs_exist_ok=True)
        shutil.rmtree("experiments")
        commit(cli.home)
    assert len({row["name"] for row in cli("history").json["rows"]}) == 2
    git(cli.home, "clone", "--depth=1", cli.home.as_uri(), "clone")
    monkeypatch.chdir(cli.home / odd)
    found = cli("history", NAME)
    assert [value for _, value in trend(found)] == [1, 0.25] and not found.json["notes"]
    monkeypatch.chdir(cli.home / "clone" / odd)
    found = cli("history")
    assert [value for _, value in trend(found)] == [0.25] and "--unshallow" in found.err


def test_a_partial_clone_says_what_it_lacks_and_fetches_nothing(cli, monkeypatch):
    *_, last = (accepted(cli, rank) for rank in (1, 2, 4))
    git(cli.home, "config", "uploadpack.allowFilter", "true")
    git(cli.home, "clone", "--filter=blob:none", cli.home.as_uri(), "clone")
    monkeypatch.chdir(cli.home / "clone")
    found = cli("history")
    assert trend(found) == [(last, 0.25)] and found.json["note_codes"] == ["unreadable"] * 2


def test_a_name_selects_and_a_wrong_one_is_refused(cli):
    assert "--runs" in cli("history", code=2).err
    git(cli.home, "init")
    assert "No baseline" in cli("history").err
    accept(cli, 1)
    accept(cli, 2, "drift.name='<b> é:[x]'", "drift.dir=elsewhere")
    assert trend(cli("history", "qrels")) == trend(cli("history", "*/seed-7")) == [(None, 1)]
    assert trend(cli("history", "<b> é:[x]")) == [(None, 0.5)]
    assert NAME in cli("history", NAME.replace("7", "8"), code=2).err


def test_baselines_of_format_1_get_intervals_from_their_queries(cli):
    shutil.copytree(ROOT / "tests/stored/format-1/experiments", "experiments")
    commit(cli.home)
    found = cli("history").json
    assert len(found["rows"]) == len(list(cli.home.glob("experiments/**/*.json")))
    checked = 0
    for row in found["rows"]:
        stored = json.loads((cli.home / row["path"]).read_text())
        assert row["measures"] == stored["measures"] and row["queries"] == len(stored["queries"])
        for name, bounds in row["intervals"].items():
            column = stored["columns"][1].index(name)
            values = [own[column] for _, own, _ in stored["queries"] if own[column] is not None]
            margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
            mean = statistics.mean(values)
            assert bounds == pytest.approx([mean - margin, mean + margin], abs=1e-6)
            checked += 1
    assert checked
