"""What 0.2.0 stored must open in every later version. Never edit or renew `tests/stored/`.

The baselines `cut` and `hashed` were packed under lowered limits, to keep them small. `hashed` has
the packing from before the release.
"""

import hashlib

import pytest

from recoeval.model.records.studies import TRIAL_FILE, TUNING_FILE, StoredTrial, Tuning
from recoeval.store.baseline_file import read_baseline
from recoeval.store.job_folder import read_job
from recoeval.store.reviews.rounds import reviews_of
from tests.store.frozen import lost_keys, unprinted_keys, verdict, with_format
from tests.support import commit_all, write_ranks

JUDGED = [
    *("case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "references=[]"),
    *("strategy=file", "strategy.path=answers.jsonl", "measures=[mrr,correctness]"),
    *("judge=llm", "judge.model=test-judge"),
]
SEARCH = [
    *("tune", "case=interactions", "case.path=log.csv", "case.split=leave_last", "case.limit=3"),
    *("measures=[ndcg@3]", "references=[]", "retriever.neighbors=1,5"),
]
BLAME = ["blame", "experiment=plain", "retriever.params.misses=5"]
# Of the queries.jsonl that the same jobs wrote without output.compact.
HASHES = ["c89ee90ae2310f3b", "e65298320a94f7c4", "dbdf47b48c8437d9"]


def write_many(cli):
    """Enough queries for a packed baseline, whose files are too large to keep."""
    cli.write("many-qrels.txt", "\n".join(f"q{query} 0 hit 1" for query in range(5001)))
    write_ranks(cli, "many-run.txt", [1, 2, 3] * 1667)


@pytest.fixture
def stored(cli):
    return with_format(cli, 2)


@pytest.mark.parametrize("experiment", ["plain", "packed", "cut", "hashed"])
def test_baselines_still_gate_exactly(stored, experiment):
    write_many(stored)
    found = verdict(stored(f"experiment={experiment}", "drift=gate"))
    assert (found["status"], found["comparison"]["churn"]["lists_changed"]) == ("unchanged", 0)


def test_a_baseline_has_its_slices_code_seeds_and_acceptance(stored):
    baseline = read_baseline(next((stored.home / "experiments/baselines/plain").rglob("*.json")))
    head = baseline.head
    assert (head.slices, list(head.code)) == ({"tier=basic": 6, "tier=gold": 6}, ["mine.py"])
    assert head.acceptance.status == "improved"
    assert baseline.replicates["mrr"].tolist() == [[1, 0.5] * 6] * 2


def test_the_hashes_of_queries_and_of_cut_lists_still_match(stored):
    path = next((stored.home / "experiments/baselines/cut").rglob("*.json"))
    assert read_baseline(path).head.lists_cut_at == 1
    with (stored.home / "log.csv").open("a") as log:
        log.write("another,one,1\nanother,two,2\n")
    shared = "drift.queries=shared", "drift.allow=[corpus]", "drift.measures=[ndcg@3]"
    found = verdict(stored("experiment=cut", "measures=[ndcg@3]", "drift=gate", *shared))
    assert (found["status"], found["queries"]["shared"]) == ("unchanged", 70)


def test_history_and_diff_and_the_anchor_read_packed_baselines(stored):
    write_many(stored)
    commit_all(stored.home)
    assert len(stored("history", "--format", "json").json["rows"]) == 4
    write_ranks(stored, "many-run.txt", [1, 3, 3] * 1667)
    stored("experiment=packed", "drift=none")
    stored("accept", "--reason", "It is cheaper")
    assert "regress" in stored("diff", "HEAD", "--format", "markdown").out
    anchored = stored("experiment=packed", "drift=gate", "drift.anchor=HEAD", code=1)
    assert verdict(anchored)["anchor"]["status"] == "regressed"


@pytest.mark.parametrize(
    ("folder", "job"),
    [
        ("compact-sweep", ["experiment=both"]),
        ("judged", [*JUDGED, "provider=replay", "provider.cassette=calls.jsonl"]),
    ],
)
def test_run_folders_are_compared_exported_and_accepted(stored, folder, job):
    stored(*job, "drift=none", "output.dir=today")
    stored("diff", folder, "today", "--gate", "drift.exact=true")
    assert stored("export", folder, "--format", "csv").out.count("complete") >= 1
    stored("accept", folder)
    stored(*job, "drift=gate", "drift.exact=true")


def test_packed_and_archived_queries_give_the_lines_that_they_stood_for(stored):
    jobs = [stored.home / "compact", *sorted((stored.home / "compact-sweep").glob("0*"))]
    texts = [stored("export", job, "--format", "jsonl").out for job in jobs]
    assert [text.count("\n") for text in texts] == [140, 12, 140]
    assert [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts] == HASHES


def test_a_plain_sweep_and_a_judges_reasons_open(stored):
    assert stored("export", "sweep").out.count("complete") == 2
    assert all(read_job(stored.home / "judged").responses.reasons["correctness"])


def test_a_search_opens_with_its_trials_and_its_experiment(stored):
    trials = list((stored.home / "tuned/trials").glob("*.json"))
    files = [(Tuning, TUNING_FILE, stored.home / "tuned/tuning.json")]
    for record, kind, path in files + [(StoredTrial, TRIAL_FILE, path) for path in trials]:
        assert not lost_keys(record, kind, path)
    assert len(trials) >= 2
    stored("accept", "tuned/best")
    best = read_job(stored.home / "tuned/best").report.system.measures
    assert stored("--config-dir", "tuned", "experiment=tuned").measures == best


def test_a_review_is_tallied_and_its_open_round_keeps_its_address(stored):
    (tally,) = stored("review", "compact", "--tally").json["tally"]["reviews"]
    assert tally["people"] is None and tally["automation"]
    (review,) = reviews_of(read_job(stored.home / "compact"))
    assert [bool(round_.finished_at) for round_ in review.rounds()] == [True, False]
    assert review.address(2).token


@pytest.mark.parametrize(
    "command",
    [
        ["diff", "sweep", "sweep"],
        ["history", "--runs", "output.dir=compact", "--format", "json"],
        BLAME,
    ],
    ids=lambda command: command[0],
)
def test_what_a_command_prints_keeps_its_keys(stored, command):
    assert not unprinted_keys(stored, command)
