"""What 0.3.0 stored must open in every later version. Never edit or renew `tests/stored/`.

The baselines `packed` and `packed_redacted` were packed under a lowered limit, to keep them small.
`runs/blamed` failed its gate after an edit to prompt.txt. The cassette holds the replies of
`tests/model_server.py`.
"""

import json
import re

import pytest

from recoeval.model.records.report import REPORT_FILE, Report
from recoeval.model.records.results import PROVENANCE_FILE, JobProvenance
from recoeval.model.records.studies import TUNING_FILE, Tuning
from recoeval.model.records.verdict import VERDICT_FILE, Verdict
from recoeval.pipeline.publish import rewrite_views
from recoeval.store.baseline_file import read_baseline
from recoeval.store.job_folder import read_job, read_judge_checks, read_verdict
from recoeval.store.reviews.rounds import reviews_of
from tests.store.frozen import lost_keys, unprinted_keys, verdict, with_format
from tests.support import commit_all

REASON = "It shows more of the catalogue"
ANSWERS = sorted(f"{count} requests" for count in [*range(2, 8)] * 2)
AGENT = [
    *("case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "references=[]"),
    *("retriever=none", "strategy=python", "strategy.target=systems:agent"),
]
EXPERIMENTS = [
    *("agent", "packed", "random", "redacted", "packed_redacted", "few", "sampled"),
    *("keyed", "traces", "clicks", "proxied", "daily"),
]


@pytest.fixture
def stored(cli, monkeypatch):
    monkeypatch.delenv("RECOEVAL_REDACT_KEY", raising=False)
    monkeypatch.setenv("SHOP_API_KEY", "not-the-key-of-the-baseline")
    return with_format(cli, 3)


def baseline_path(cli, experiment):
    return next((cli.home / "experiments/baselines" / experiment).rglob("*.json"))


def baseline(cli, experiment):
    return read_baseline(baseline_path(cli, experiment))


def job_of(cli, sweep):
    return next((cli.home / "runs" / sweep).glob("000-*"))


def edit_prompt(cli):
    cli.write("prompt.txt", "Ask your manager.\n")


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_baselines_still_gate_exactly_beside_other_packages(stored, experiment):
    path = baseline_path(stored, experiment)
    path.write_text(re.sub(r'"pyyaml": "[^"]+"', '"pyyaml": "0.1"', path.read_text()))
    found = verdict(stored(f"experiment={experiment}", "drift=gate", "drift.exact=true"))
    assert found["status"] == "unchanged"
    has_lists = experiment not in ("traces", "proxied")
    assert not has_lists or found["comparison"]["churn"]["lists_changed"] == 0


@pytest.mark.parametrize("experiment", ["agent", "packed"])
def test_a_loss_is_shown_beside_the_stored_answers_and_the_edited_file(stored, experiment):
    assert sorted(baseline(stored, experiment).texts) == ANSWERS
    edit_prompt(stored)
    found = verdict(stored(f"experiment={experiment}", "drift=gate", code=1))
    worst = found["comparison"]["worst_queries"][0]
    assert (worst["query"], worst["text_before"]) == ("laptops-1", "5 requests")
    assert found["status"] == "regressed" and "prompt.txt" in found["changed_files"]


def test_a_baseline_has_its_footprint_variation_date_references_and_reason(stored):
    opened = baseline(stored, "random")
    head, footprint = opened.head, opened.head.footprint
    assert list(footprint.files) == ["prompt.txt", "systems.py", "weights.json"]
    assert (list(footprint.data), list(footprint.packages)) == (["users.csv"], ["pyyaml"])
    runs = opened.replicates["ndcg@3"]
    assert runs.shape == (5, 40) and len(set(runs.mean(axis=1))) == 5
    assert head.unanswered_by_run == (0,) * 5 and head.data_date == "2024-03-05"
    assert head.references == {"popular": {"ndcg@3": pytest.approx(0.319639463036)}}
    assert head.acceptance.reason == REASON
    assert head.acceptance.losses[0].startswith("ndcg@3 went from 0.5087 to 0.1889")
    assert baseline(stored, "keyed").head.hides_secrets


@pytest.mark.parametrize("experiment", ["redacted", "packed_redacted", "sampled", "few"])
def test_a_vault_opens_for_a_log_that_has_grown(stored, experiment):
    """Other data has other fingerprints, so only the vault's key can match the queries."""
    size = len(baseline(stored, experiment).query_ids)
    with (stored.home / "log.csv").open("a") as log:
        log.write("zoe,item0,2024-03-01\n")
    shared = "drift.queries=shared", "drift.allow=[corpus]"
    found = verdict(stored(f"experiment={experiment}", "drift=gate", *shared))
    assert found["queries"]["shared"] == size


def test_a_baselines_daily_counts_show_that_a_log_lost_rows(stored):
    days = {f"2024-03-0{day}": 40 for day in range(1, 6)}
    assert baseline(stored, "daily").head.daily_rows == days
    stored.write(".gitignore", "log.csv\n")
    commit_all(stored.home)
    rows = (stored.home / "log.csv").read_text().splitlines()
    stored.write("log.csv", "\n".join(row for row in rows if not row.endswith("03-03")) + "\n")
    reasons = verdict(stored("experiment=daily", "drift=gate", code=1))["reasons"]
    assert any("lost 40 of the 160 rows" in own for own in reasons)


def test_another_day_of_traces_is_compared_with_the_hidden_slices(stored):
    tuesday = "experiment=traces", "case.path=tuesday.jsonl", "drift=gate"
    assert verdict(stored(*tuesday))["status"] == "ok"
    traces = map(json.loads, (stored.home / "tuesday.jsonl").read_text().splitlines())
    # The mean of all traces stays as it was, so only the stored slices can show this.
    slower = {"web": 450, "phone": -450}
    moved = (own | {"latency_ms": own["latency_ms"] + slower[own["channel"]]} for own in traces)
    stored.write("tuesday.jsonl", "\n".join(map(json.dumps, moved)))
    reasons = verdict(stored(*tuesday, code=1))["reasons"]
    assert reasons and all("latency_ms" in own and "channel=" in own for own in reasons)


def test_impressions_keep_their_uncertainty_and_gate_a_pooled_measure(stored):
    estimate = baseline(stored, "clicks").head.uncertainty["expected_clicks@3"]
    assert estimate.interval == pytest.approx((1.4847729, 1.81219887))
    code = (stored.home / "systems.py").read_text()
    stored.write("systems.py", code.replace('0.7), ("item1", 0.5', '0.21), ("item1", 0.205'))
    found = verdict(stored("experiment=clicks", "drift=gate", code=1))
    assert found["status"] == "regressed" and "log_loss" in found["reasons"][0]


def test_history_and_diff_read_every_baseline(stored):
    commit_all(stored.home)
    rows = stored("history", "--format", "json").json["rows"]
    assert len(rows) == len(EXPERIMENTS)
    (row,) = (own for own in rows if own["reason"])
    assert (row["reason"], row["data_date"]) == (REASON, "2024-03-05")
    assert list(row["references"]) == ["popular"]
    edit_prompt(stored)
    stored("experiment=packed", "drift=none")
    stored("accept", "--reason", "It is safer")
    assert "regress" in stored("diff", "HEAD", "--format", "markdown").out


@pytest.mark.parametrize(
    ("folder", "job"),
    [
        ("agent", AGENT),
        ("packed", AGENT),
        ("archived", ["experiment=agent"]),
        ("clicks", ["experiment=clicks"]),
        ("traces", ["experiment=traces"]),
    ],
)
def test_run_folders_are_compared_exported_and_accepted(stored, folder, job):
    stored(*job, "drift=none", "output.dir=today")
    stored("diff", f"runs/{folder}", "today", "--gate", "drift.exact=true")
    assert "complete" in stored("export", f"runs/{folder}", "--format", "csv").out
    stored("accept", f"runs/{folder}")
    stored(*job, "drift=gate", "drift.exact=true")


def test_the_records_of_runs_and_of_a_search_open_whole(stored):
    kinds = {
        "report.json": (Report, REPORT_FILE),
        "verdict.json": (Verdict, VERDICT_FILE),
        "provenance.json": (JobProvenance, PROVENANCE_FILE),
        "tuning.json": (Tuning, TUNING_FILE),
    }
    lost = [lost_keys(*kinds[name], path) for name in kinds for path in stored.home.rglob(name)]
    assert lost == [set()] * 22


def test_conversations_and_tool_calls_are_exported_from_every_layout(stored):
    plain = (stored.home / "runs/agent/queries.jsonl").read_text()
    assert stored("export", "runs/packed", "--format", "jsonl").out == plain
    calls = [{"name": "search", "arguments": {"topic": "leave"}}]
    for folder in ("runs/agent", job_of(stored, "archived")):
        lines = map(json.loads, stored("export", folder, "--format", "jsonl").out.splitlines())
        (line,) = (own for own in lines if own["query"] == "leave-2")
        assert line["conversation"][1] == {"role": "assistant", "content": "2 requests"}
        assert line["evidence"]["tool_calls"] == line["expected_tools"] == calls


def test_a_failed_run_has_its_checks_and_its_cause(stored):
    found = read_verdict(job_of(stored, "blamed"))
    assert [(own.code, own.state, own.comparison) for own in found.checks] == [
        ("regressed", "failed", "accepted")
    ]
    assert [own.changes for own in found.blame.causes] == [("prompt.txt",)]
    rewrite_views(stored.home / "runs/blamed")
    assert "prompt.txt" in (stored.home / "runs/blamed/summary.md").read_text()
    stored("diff", "runs/archived", "runs/blamed", "--gate", code=1)


def test_the_check_of_a_judge_still_leads_its_runs_summary(stored):
    folder = job_of(stored, "judged")
    assert read_judge_checks(folder, read_job(folder))["faithfulness"].better_than_chance is False
    rewrite_views(folder)
    assert "cannot be trusted" in (folder.parent / "summary.md").read_text().splitlines()[0]


def test_calls_of_the_responses_and_messages_apis_are_replayed(stored):
    """The second call of each question holds the first one's reply, so both must be found."""
    stored("experiment=proxied", "drift=none", "output.dir=runs/replayed")
    assert read_job(job_of(stored, "replayed")).responses.texts == ["2 requests", "2 requests"]


def test_a_review_keeps_its_conversations(stored):
    (tally,) = stored("review", "runs/agent", "--tally").json["tally"]["reviews"]
    assert tally["automation"]["decisions"]["all"]["system"]["accepted"] == 8
    (review,) = reviews_of(read_job(stored.home / "runs/agent"))
    histories = {task.query: task.history for task in review.rounds()[1].tasks}
    assert histories["leave-2"][0] == {"role": "user", "content": "What is the policy on leave?"}


@pytest.mark.parametrize(
    "command",
    [
        ["history", "--runs", "output.dir=runs/traces", "--format", "json"],
        ["review", "runs/agent", "--tally"],
        ["calibrate", "labels.csv", "runs/judged"],
        ["blame", "experiment=agent"],
    ],
    ids=lambda command: command[0],
)
def test_what_a_command_prints_keeps_its_keys(stored, command):
    commit_all(stored.home)
    edit_prompt(stored)
    assert not unprinted_keys(stored, command)
