"""Redaction without a key: what is committed or posted confirms no guess, and still compares."""

import hashlib
import hmac
import json
import random
import re
import shutil

import pytest

from recoeval.store import vault
from recoeval.store.baseline_file import read_baseline
from tests.support import accepted, commit_all, git

LOG = ["case=interactions", "case.path=log.csv", "case.split=leave_last", "references=[]"]
JOB = [*LOG, "retriever=popular", "drift.name=log", "measures=[mrr,ndcg@10]"]
SHARED = ["drift.queries=shared", "drift.allow=[corpus]"]
NAMES = ["Ada Quill", "Ben Thorne", "Cy Marsh"]


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("RECOEVAL_REDACT_KEY", raising=False)


def write_log(cli, users=165, busier=()):
    """Numeric ids, and two or three events for each user."""
    rows = ["user,item,time"]
    for user in range(1, users + 1):
        items = random.Random(user).sample(range(1, 25), 4)
        count = 2 + user % 2 + (user in busier)
        rows += [f"{user},{item},{time}" for time, item in enumerate(items[:count], 1)]
    cli.write("log.csv", "\n".join(rows))


def baseline_file(cli):
    return next((cli.home / "experiments/baselines").rglob("*.json"))


def published(cli, run):
    return baseline_file(cli).read_text() + run.read("summary.md") + run.read("junit.xml")


def confirmed(guesses, text):
    """The guesses whose hash is in the text: plain, or keyed with anything that the text holds."""
    hashes = set(re.findall(r"\b[0-9a-f]{16,}\b", text))
    keys = [b"", *(own.encode() for own in hashes), *map(bytes.fromhex, hashes)]
    starts = {word[:8] for word in re.findall(r"\b[0-9a-f]{8,12}\b", text)}
    return {
        guess
        for guess in guesses
        for hashed in (
            hashlib.sha256(guess.encode()),
            *(hmac.new(key, guess.encode(), "sha256") for key in keys),
        )
        if hashed.hexdigest()[:8] in starts
    }


def test_hashing_guesses_finds_no_user_item_or_history(cli):
    write_log(cli)
    gate = accepted(cli, *JOB)
    run = cli(*gate, "retriever=item_knn", code=None)
    assert "Queries that lost most" in run.read("summary.md")
    guesses = [*map(str, range(1, 200)), *(line["digest"] for line in run.queries)]
    assert confirmed(guesses, published(cli, run)) == set()
    # The same search does find what 0.2.0 stored.
    assert confirmed(guesses, hmac.new(b"", b"7", "sha256").hexdigest()[:12]) == {"7"}


def test_the_order_of_the_rows_does_not_tell_the_users(cli):
    write_log(cli)
    run = cli(*accepted(cli, *JOB))
    stored = read_baseline(baseline_file(cli))
    values = [line["values"]["mrr"] for line in run.queries]
    assert stored.query_ids == sorted(stored.query_ids)
    assert stored.values["mrr"].tolist() != values and sorted(stored.values["mrr"]) == sorted(
        values
    )


def test_the_same_data_elsewhere_gives_the_same_bytes_and_the_comparison_of_the_runs(cli):
    write_log(cli)
    gate = accepted(cli, *JOB)
    first = baseline_file(cli).read_bytes()
    shutil.rmtree(cli.home / "outputs")
    header, *rows = (cli.home / "log.csv").read_text().split("\n")
    cli.write("log.csv", "\n".join([header, *reversed(rows)]))
    assert cli.process(*gate, "output.dir=before").verdict["status"] == "unchanged"
    cli(*JOB, "drift=none")
    for _ in range(2):
        cli("accept")
        assert baseline_file(cli).read_bytes() == first
        baseline_file(cli).unlink()
        cli("accept")
    after = cli(*gate, "retriever=item_knn", "output.dir=after", code=None)
    assert after.verdict["comparison"]["churn"]["lists_changed"] > 0
    assert after.verdict["comparison"] == cli("diff", "before", "after").json["comparison"]
    assert "(hashed)" not in after.read("summary.html")


@pytest.mark.parametrize(("users", "busier"), [(170, 3), (250, 80), (600, 0)])
def test_a_log_that_grew_is_compared_on_the_unchanged_users(cli, users, busier):
    write_log(cli)
    gate = accepted(cli, *JOB)
    write_log(cli, users, range(1, busier + 1))
    counts = cli(*gate, *SHARED, code=None).verdict["queries"]["counts"]
    assert counts == {"added": users - 165, "edited": busier, "removed": 0}


def test_other_data_does_not_open_the_baseline_and_fails_the_gate(cli, monkeypatch):
    monkeypatch.setattr("recoeval.store.redaction._TRIES", 200)
    write_log(cli)
    gate = accepted(cli, *JOB)
    write_log(cli, busier=range(6, 166))
    assert "Too little of the data is unchanged" in cli(*gate, *SHARED, code=1).err


def test_diff_and_history_pair_baselines_of_a_growing_log(cli):
    write_log(cli)
    cli.write("experiments/log.yaml", "case:\n  name: log\n")
    accepted(cli, *JOB)
    old = read_baseline(baseline_file(cli))
    commit_all(cli.home)
    for users in (180, 200):
        write_log(cli, users)
        accepted(cli, *JOB)
    new = read_baseline(baseline_file(cli))
    assert set(old.query_ids) < set(new.query_ids) and old.head.vault != new.head.vault
    (cli.home / "experiments/log.yaml").unlink()
    assert "Compared on the 165 unchanged queries" in cli("diff", "HEAD", "--format=markdown").out
    git(cli.home, "commit", "-am", "Accept")
    assert len(cli("history", "--format=json").json["rows"]) == 2


def test_a_vault_opens_for_six_queries_and_not_for_five():
    numbers = [vault.as_number(b"%d" % n) for n in range(40)]
    guesses = [vault.as_number(b"guess %d" % n) for n in range(3)]
    stored = vault.locked(12345, numbers, 6)
    for known, key in ((6, 12345), (5, None)):
        held = [*numbers[:known], *guesses]
        assert vault.unlocked(stored, held, 2000) == key


def test_no_fingerprint_confirms_an_id_of_the_config(cli):
    write_log(cli)
    job = [*JOB, "case.constraints=[{field:id,exclude:['7']}]"]
    run = cli(*accepted(cli, *job))
    assert run.verdict["status"] == "unchanged" and run.verdict["config_diff"] == []
    text = published(cli, run)
    assert confirmed(["7"], text) == set()
    assert run.json["fingerprint_parts"]["inputs"]["request"] not in text
    assert run.json["fingerprints"]["inputs"][:12] not in text


def test_the_seeds_of_one_playlist_do_not_give_its_key(cli):
    job = ["case=catalog", "case.path=items.csv", "case.seed_items=['3']", "references=[]"]
    keys = []
    for genre in ("folk", "jazz"):
        rows = (f"{n},Song {n},{genre if n % 2 else 'pop'}" for n in range(1, 30))
        cli.write("items.csv", "\n".join(["id,title,genre", *rows]))
        run = cli(*accepted(cli, *job))
        assert run.verdict["comparison"]["churn"]["lists_changed"] == 0
        assert run.json["fingerprint_parts"]["inputs"]["queries"] not in published(cli, run)
        keys.append(read_baseline(baseline_file(cli)).head.redaction)
    assert keys[0] != keys[1]


def write_traces(cli, day=1, wrong=()):
    rows = (
        {
            "question": f"Question {n} of day {day}",
            "answer": "no" if NAMES[n % 3] in wrong else "yes",
            "reference": "yes",
            "full_name": NAMES[n % 3],
        }
        for n in range(90)
    )
    cli.write("traces.jsonl", "\n".join(map(json.dumps, rows)))
    return ["case=traces", "case.path=traces.jsonl", "measures=[exact_match]"]


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=7,8"]])
def test_slices_of_an_unnamed_column_are_gated_without_their_values(cli, sweep):
    job = [*sweep, *write_traces(cli)]
    gate = accepted(cli, *job)
    write_traces(cli, wrong=NAMES[:1])
    run = cli(*gate, code=1)
    assert "full_name=Ada Quill" in run.out + "".join(
        path.read_text() for path in run.folder.rglob("verdict.json")
    )
    assert "full_name=hidden-" in run.read("summary.md") and "full_name=hidden-" in run.read(
        "junit.xml"
    )
    blamed = cli("blame", *job[len(sweep) :], "--format=markdown").out
    cli("accept", run.folder, "--reason", "It is cheaper")
    text = published(cli, run) + blamed
    assert not any(name in text for name in NAMES)
    assert confirmed([*NAMES, *(f"full_name={name}" for name in NAMES)], text) == set()


def test_a_hidden_slice_that_is_gone_fails_the_gate(cli):
    gate = accepted(cli, *write_traces(cli))
    traces = cli.home / "traces.jsonl"
    traces.write_text(traces.read_text().replace("Ada Quill", "Ben Thorne"))
    run = cli(*gate, code=1)
    assert "slices-gone" in run.verdict["reason_codes"] and "Ada" not in published(cli, run)


def test_a_named_column_keeps_its_values(cli):
    run = cli(*accepted(cli, *write_traces(cli), "case.slice_by=[full_name]"))
    assert "full_name=Ada Quill" in published(cli, run)


@pytest.mark.parametrize("key", ["", "a key"])
def test_hidden_slices_are_tested_on_other_questions(cli, monkeypatch, key):
    monkeypatch.setenv("RECOEVAL_REDACT_KEY", key)
    gate = accepted(cli, *write_traces(cli), "drift.queries=unpaired")
    write_traces(cli, day=2, wrong=NAMES[:1])
    run = cli(*gate, code=1)
    worse = [own["slice"] for own in run.verdict["comparison"]["slices"] if own["difference"]]
    assert worse == ["full_name=Ada Quill"] and "Ada" not in published(cli, run)


def test_the_headline_says_when_other_values_leave_hidden_slices_untested(cli):
    gate = accepted(cli, *write_traces(cli), "drift.queries=unpaired")
    write_traces(cli, day=2)
    traces = cli.home / "traces.jsonl"
    traces.write_text(traces.read_text().replace("Ada Quill", "Di Lowe"))
    assert "were not tested, because output.redact" in cli(*gate).read("summary.md").split("\n")[0]


def test_a_user_table_gives_values_only_of_the_columns_that_were_named(cli):
    write_log(cli)
    cli.write(
        "users.csv", "\n".join(["user,owner", *(f"{n},{NAMES[n % 3]}" for n in range(1, 166))])
    )
    for chosen, is_shown in (("null", False), ("users.csv", False), ("[owner]", True)):
        run = cli(*accepted(cli, *JOB, "case.users=users.csv", f"case.slices={chosen}"))
        text = published(cli, run)
        assert ("Ada Quill" in text) == is_shown and "history=1-4" in text
