"""`output.compact` changes the files of a run folder, and nothing that is read from them."""

import json
import lzma
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given

import recoeval
from recoeval.commands.review.rounds import review_for
from recoeval.store.queries import read_packed, write_lines, write_packed
from tests.commands.review.reviewing import complete_round, likes, reviewed, two_runs
from tests.store.test_query_lines import LINES, one_by_one, results_of
from tests.support import one_hit_job, write_ranks, write_slices

COMPACT = "output.compact=true"


def names(folder):
    return {path.name for path in folder.iterdir()}


def accepted_bytes(cli, run):
    shutil.rmtree(cli.home / "experiments", ignore_errors=True)
    cli("accept", run)
    return {path: path.read_bytes() for path in (cli.home / "experiments").rglob("*.json")}


@given(LINES)
def test_packed_queries_hold_all_of_the_lines(lines):
    questions, systems = read_packed(b"".join(write_packed(results_of(lines))), "here")
    back = SimpleNamespace(questions=questions, systems=systems)
    assert b"".join(write_lines(back)) == one_by_one(lines)


def test_ids_that_hardly_repeat_are_packed_as_they_come(cli, monkeypatch):
    monkeypatch.setattr("recoeval.store.queries._SAMPLE", 2)
    job = one_hit_job(cli, [1, 2, 5])
    lines = cli(*job).read("queries.jsonl")
    cli(*job, COMPACT)
    assert cli("export", "--format", "jsonl").out == lines


@pytest.mark.parametrize(
    "job",
    [
        ["case=shop", "drift.seeds=2"],
        ["case=golden_qa"],
        ["case=empty_window"],
        ["case=golden_qa", "provider=dry"],
        ["case=duo"],
    ],
    ids=" ".join,
)
def test_a_job_has_the_same_report_verdict_lines_and_baseline(cli, job):
    plain = cli(*job, "drift=none", "output.dir=plain", code=None)
    small = cli(*job, "drift=none", "output.dir=small", COMPACT, code=plain.code)
    assert names(small.folder) ^ names(plain.folder) == {"queries.jsonl", "queries.packed"}
    for name in ("report.json", "verdict.json", "config.yaml"):
        assert small.read(name) == plain.read(name)
    assert cli("export", "small", "--format", "jsonl").out == plain.read("queries.jsonl")
    if plain.json["status"] == "complete":
        assert accepted_bytes(cli, "small") == accepted_bytes(cli, "plain")
    if job[0] == "case=shop":
        assert 5 * (small.folder / "queries.packed").stat().st_size < len(
            plain.read("queries.jsonl")
        )


@pytest.mark.parametrize("queries", [30, 300], ids=["archived lines", "packed queries"])
def test_every_command_reads_a_compact_sweep_as_it_does_a_plain_one(cli, queries):
    job = [*one_hit_job(cli, [1, 2, 5] * (queries // 3)), "drift=none", "-m", "seed=1,2"]
    job.append(write_slices(cli, tier=["gold", "basic"] * (queries // 2)))
    cli(*job, "output.dir=before")
    write_ranks(cli, "run.txt", [2, 3, 5] * (queries // 3))
    # A baseline names the packages that were loaded, and a comparison loads another.
    cli(*job, "output.dir=run")
    cli("diff", "before", "run")
    seen = []
    for setting in ("output.compact=false", COMPACT):
        run = cli(*job, "output.dir=run", setting)
        first = min(run.folder.glob("000-*"))
        rows = recoeval.history(runs=True, folder=first)
        seen.append(
            [
                run.out,
                cli("diff", "before", "run", "--gate", code=1).out,
                cli("diff", first, "before/" + first.name).out,
                cli("export", "run", "--format", "latex").out.count("\n"),
                cli("export", first, "--format", "trec").out,
                cli("export", first, "--format", "jsonl").out,
                cli("export", first, "--format", "labels", "--unjudged", code=None).out,
                [row | {"time": None} for row in rows],
                len(recoeval.history(runs=True, folder="run")),
                accepted_bytes(cli, "run"),
            ]
        )
    assert seen[0] == seen[1]
    assert names(first) == {"job.packed.xz", *["queries.packed"] * (queries > 100)}
    assert json.loads(lzma.decompress((run.folder / "sweep.json.xz").read_bytes())) == run.json


def test_a_rerun_with_the_other_setting_resumes_and_leaves_nothing_of_the_first(cli):
    job = [*one_hit_job(cli, [1, 2, 5] * 50), "drift=none", "output.dir=run", "output.resume=true"]
    for sweep in ([], ["-m", "seed=1,2"]):
        listings = []
        for setting in ("output.compact=false", COMPACT) * 2:
            run = cli(*job, *sweep, setting)
            listings.append(sorted(run.folder.rglob("*")))
        assert listings[:2] == listings[2:]
        assert not {"queries.jsonl", "sweep.json"} & {path.name for path in listings[1]}
        assert not {"queries.packed", "job.packed.xz"} & {path.name for path in listings[2]}
        verdicts = [own["verdict"] for own in run.json["jobs"]] if sweep else [run.verdict]
        assert all("kept" in verdict["note_codes"] for verdict in verdicts)


def test_a_failed_rerun_makes_a_compact_sweep_unacceptable(cli):
    job = [*one_hit_job(cli, [1, 2]), "-m", "seed=1,2", "output.dir=run", COMPACT]
    run = cli(*job)
    (cli.home / "qrels.txt").unlink()
    cli(*job, code=2)
    assert not (run.folder / "sweep.json.xz").exists()
    assert "failed" in cli("accept", "run", code=2).err


@pytest.mark.parametrize("name", ["queries.packed", "job.packed.xz", "../sweep.json.xz"])
@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:99] + b[100:]])
def test_a_damaged_file_is_named(cli, name, damage):
    run = cli(*one_hit_job(cli, [1, 2] * 60), "-m", "seed=1,2", "output.dir=run", COMPACT)
    path = min(run.folder.glob("000-*")) / name
    path.write_bytes(damage(path.read_bytes()))
    error = cli("accept", "run", code=2).err
    assert path.name in error and "again" in error


def test_the_lines_of_a_compact_job_are_asked_for_with_the_way_to_get_them(cli):
    job = one_hit_job(cli, [1, 2, 5])
    first = cli(*job, "output.dir=run", COMPACT)
    again = *job, "retriever.path=run/queries.jsonl"
    error = cli(*again, code=2).err
    assert "output.compact=false" in error and "export run --to run/queries.jsonl" in error
    cli("export", "run", "--to", "run/queries.jsonl")
    assert cli(*again).measures == first.measures
    cli("accept", "run")


def test_a_review_of_plain_folders_holds_for_their_compact_reruns(cli):
    review_pair = two_runs(cli)
    review = review_for(review_pair, 8)
    complete_round(review, review_pair, likes("new"))
    tally = cli("review", "challenger", "--tally").json
    assert tally["tally"]["reviews"][0]["people"]["preferences"]["all"]["ties"] == 0
    two_runs(cli, COMPACT)
    assert cli("review", "challenger", "--tally").json == tally
    lists = "strategy=file", "strategy.path=challenger.jsonl", "measures=[mrr]", "drift=none"
    run = cli("-m", "case=qrels", "case.path=qrels.txt", *lists, "seed=7,8", COMPACT)
    job = min(run.folder.glob("000-*"))
    assert cli("review", job, "--tally").json == tally
    served = []
    reviewed(cli, job, "--against", "incumbent", "--rater", "second", work=served.append)
    assert served
