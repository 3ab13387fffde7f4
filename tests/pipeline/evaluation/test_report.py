import json

import jsonschema
import pytest

from tests.support import ROOT, one_hit_job, write_ranks

SCHEMA = json.loads((ROOT / "docs" / "report.schema.json").read_text())


@pytest.mark.parametrize(
    "overrides",
    [
        ["case=dense", "repeats=2"],
        ["case=empty_window"],
        ["case=shop"],
        ["case=golden_qa", "strategy=agentic", "judge=proxy"],
        ["case=golden_qa", "retriever=naive", "provider=dry"],
        ["case=duo"],
        ["case=duo", "strategy=bridge_fit", "provider=offline"],
    ],
    ids=" ".join,
)
def test_reports_follow_the_published_schema(cli, overrides):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    report = cli(*overrides).json
    assert [error.message for error in validator.iter_errors(report)] == []
    assert not validator.is_valid(report | {"status": "passed"})


def test_a_reference_gets_the_paired_comparison_and_a_remark_when_it_is_not_beaten(cli):
    job = [*one_hit_job(cli, [1] * 30), "references=[old]"]
    cli.write("conf/retriever/old.yaml", "defaults: [file]\npath: old.txt")
    write_ranks(cli, "old.txt", [2] * 30)
    report = cli(*job).json
    entry = report["references"]["old"]["comparison"]["measures"]["mrr"]
    assert (entry["difference"], entry["wins"], report["observations"]) == (0.5, 30, [])
    write_ranks(cli, "old.txt", [1] * 29 + [2])
    assert "does not beat old on mrr" in cli(*job).json["observations"][0]


def test_a_reference_that_breaks_a_rule_fails_the_job(cli):
    cli.write("conf/retriever/old.yaml", "defaults: [file]\npath: old.txt")
    cli.write("old.txt", "q0 Q0 hit 1 2 s\nq0 Q0 hit 2 1 s")
    assert (
        "Reference old: duplicates" in cli(*one_hit_job(cli, [1]), "references=[old]", code=1).err
    )


def test_ids_that_partly_lost_their_zeros_need_a_choice(cli):
    cli.write("qrels.txt", "q1 0 007 1\nq2 0 120 1")
    cli.write("run.txt", "q1 Q0 7 1 2 s\nq2 Q0 120 1 2 s")
    job = "case=qrels", "case.path=qrels.txt", "retriever.path=run.txt"
    assert "leading zeros" in cli(*job, code=2).err
    assert cli(*job, "case.similar_ids=keep").measures["mrr"] == 0.5
    assert cli(*job, "case.similar_ids=merge").measures["mrr"] == 1


def test_a_moved_file_keeps_every_fingerprint_and_each_change_moves_its_own(cli):
    job = one_hit_job(cli, [1, 2])
    first = cli(*job).json["fingerprints"]

    def moved(*changes):
        return {k for k, v in cli(*job, *changes).json["fingerprints"].items() if v != first[k]}

    cli.write("copy/run.txt", (cli.home / "run.txt").read_text())
    cli.write("copy/j.csv", "query,item,grade\nq1,hit,1\nq0,hit,1")
    assert moved("case.path=copy/j.csv", "retriever.path=copy/run.txt", "seed=1") == set()
    assert moved("dialect=recbole") == {"measures"}
    assert moved("case.limit=50") == {"inputs"}
    assert moved("retriever.order=rank") >= {"system"}
    write_ranks(cli, "run.txt", [1, 3])
    assert moved() == {"system", "results"}


def test_judgments_given_as_the_run_do_not_score_perfectly(cli):
    job = one_hit_job(cli, [1, 2])
    assert "looks like judgments" in cli(*job, "retriever.path=qrels.txt", code=2).err
