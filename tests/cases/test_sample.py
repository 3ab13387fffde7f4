import hashlib
import random
import sqlite3
import tempfile
from contextlib import closing, nullcontext

import numpy as np
import polars as pl
import pytest

from benchmarks.timing import commit
from recoeval.cases.logs import parts, sampling, scanning

JOB = ("case=interactions", "drift=none", "references=[]", "case.limit=5", "output.redact=false")
MEASURES = "measures=[ndcg@5,recall@5,novelty,mean_popularity,long_tail_share]"
START, DAY = 1_704_067_200, 86_400
SPLITS = ("time", "leave_last", "random", "next_item")
SPY = """
import json

class Spy:
    def prepare(self, context):
        rows = [list(row) for row in context.interactions]
        with open("seen.jsonl", "a") as seen:
            print(json.dumps([rows, context.scan().collect().to_dicts()]), file=seen)

    def __call__(self, query, depth):
        with open("seen.jsonl", "a") as seen:
            print(json.dumps([query.id, list(map(dict, query.history))]), file=seen)
        return []
"""


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(scanning, "PART_ROWS", 100)
    monkeypatch.setattr(scanning, "_BATCH_ROWS", 250)
    monkeypatch.setattr(parts, "_MARK_EVERY", 16)


def log(seed=0, rows=700, users=60, spelling=None):
    """Twenty days with repeats, tied times, late items, and users whose rows all get filtered."""
    draw = np.random.default_rng(seed)
    hours = np.sort(draw.integers(0, 20 * 4, rows)) * 6
    user = (users * draw.random(rows) ** 1.5).astype(int)
    spell = spelling or (lambda n: n)
    return pl.DataFrame(
        {
            "user_id": [spell(n) for n in user.tolist()],
            "item_id": ((40 + hours / 12) * draw.random(rows) ** 2).astype(int),
            "rating": np.where(user < 50, draw.integers(1, 11, rows) / 2, 0.5),
            "timestamp": START + 3600 * hours,
            "event_type": draw.choice(["view", "buy"], rows),
            "visit": user * 100 + hours // 120,
            "page": draw.choice(["home", "search"], rows),
        }
    )


def save(cli, rows, files=4):
    """The same rows as a CSV file, which is read whole, and as a folder, which is not."""
    rows.write_csv(cli.home / "log.csv")
    (cli.home / "log").mkdir(exist_ok=True)
    for number, own in enumerate(rows.iter_slices(-(-len(rows) // files))):
        own.write_parquet(cli.home / "log" / f"{number}.parquet")


def by_query(outcome):
    return {line["query"]: line | {"cluster": None, "relevant": None} for line in outcome.queries}


def md5(user):
    return hashlib.md5(user.encode()).hexdigest()


def settings_for(seed):
    draw, split = random.Random(seed), SPLITS[seed % 4]
    choices = [
        ["case.min_rating=2"],
        ["case.graded=true"],
        ["case.allow_seen=true"],
        ["case.events=[buy]"],
        ["case.columns.session=visit"],
        ["case.part=validation"],
        ["case.since=2024-01-03", "case.since=-15d"],
        ["case.until=2024-01-19", "case.until=-2d"],
        ["retriever=popular", "retriever=next_item", "retriever=ease"],
    ]
    if split in ("time", "next_item"):
        choices += [["case.folds=3"], ["case.horizon=1d"], ["case.cutoff=-4d"]]
    return [f"case.split={split}", *(draw.choice(own) for own in choices if draw.random() < 0.4)]


@pytest.mark.parametrize("seed", range(32))
def test_each_sampled_query_is_exactly_that_of_the_full_run(cli, seed):
    spellings = (
        None,
        lambda n: n - 9,
        lambda n: f"u{n}" if n % 2 else f"{n:03d}" if n % 3 else str(n),
    )
    rows, job = (
        log(seed, rows=1000, spelling=spellings[seed % 3]),
        (*JOB, MEASURES, *settings_for(seed)),
    )
    if seed % 16 > 12 and not any(
        key in "".join(job) for key in ("since", "until", "d ", "horizon", "cutoff")
    ):
        rows = rows.drop("timestamp")
    save(cli, rows)
    full = cli(*job, "case.path=log.csv")
    everyone = by_query(full)
    held = cli(*job, "case.path=log.csv", "case.sample=5")
    lazy = cli(*job, "case.path=log", "case.sample=5")
    assert 0 < len(sample := by_query(lazy)) < len(everyone)
    assert sample == {query: everyone[query] for query in sample}
    assert lazy.json == held.json
    for part in ("corpus", "split"):
        parts_of = [outcome.json["fingerprint_parts"]["inputs"][part] for outcome in (full, lazy)]
        assert parts_of[0] == parts_of[1]
    counts = [
        dict(outcome.json["case"].get("audit", {}), rows=0, dropped=0) for outcome in (full, lazy)
    ]
    assert counts[0] == counts[1]


def test_the_sample_is_the_users_with_the_lowest_md5_and_stays_as_the_log_grows(cli):
    job, rows = (*JOB, "case.path=log", "case.split=leave_last"), log(rows=1500, users=200)
    save(cli, rows.head(700))
    tested = set(by_query(cli(*job)))
    early = sorted(by_query(cli(*job, "case.sample=30")), key=md5)
    save(cli, rows)
    everyone = sorted(by_query(cli(*job)), key=md5)
    outcome = cli(*job, "case.sample=30")
    assert set(by_query(outcome)) == set(everyone[:30])
    newcomers = set(everyone[:30]) - tested
    stayed = [user for user in early if user in everyone[:30]]
    assert stayed == early[: 30 - len(newcomers)] != []
    assert "Coverage, gini" in "".join(outcome.json["observations"])
    assert cli(*job, "case.sample=5000").json == cli(*job).json


def test_a_sampled_mean_lies_within_its_interval_of_the_full_one(cli):
    """Other names give another sample of the same people. A 95% interval may miss one in twenty."""
    job, rows = (*JOB, "case.path=log.csv", "measures=[ndcg@5]"), log(rows=6000, users=600)
    save(cli, rows)
    full, errors = cli(*job).measures["ndcg@5"], []
    for name in "abcdefghij":
        rows.with_columns(name + pl.col("user_id").cast(str)).write_csv("log.csv")
        values = [line["values"]["ndcg@5"] for line in cli(*job, "case.sample=100").queries]
        errors.append(abs(np.mean(values) - full) / (np.std(values, ddof=1) / 10))
    assert 0 < sorted(errors)[-2] < 1.96


def test_the_shop_and_a_given_test_side_can_be_sampled(cli):
    (rows := log()).head(500).write_csv("train.csv")
    rows.tail(200).write_parquet("test.parquet")
    given = (*JOB, "case.path=train.csv", "case.test=test.parquet")
    for job in (("case=shop", "drift=none", "output.redact=false"), given):
        everyone, sample = by_query(cli(*job)), by_query(cli(*job, "case.sample=7"))
        assert sample == {user: everyone[user] for user in sorted(everyone, key=md5)[:7]}


@pytest.mark.parametrize("split", ["leave_last", "next_item"])
def test_a_python_system_and_a_written_split_get_the_whole_training_side(cli, split):
    save(cli, log())
    cli.write("spy.py", SPY)
    job = (*JOB, f"case.split={split}", "retriever=python", "retriever.target=spy:Spy")
    seen = []
    for name, keys in (("a", ["case.path=log.csv"]), ("b", ["case.path=log", "case.sample=9"])):
        file = cli.write("seen.jsonl", "")
        cli(*job, *keys, f"case.write_split={name}")
        seen.append(file.read_text().splitlines())
    assert seen[0][0] == seen[1][0]
    assert set(seen[1][1:]) < set(seen[0][1:])
    assert "page" in seen[1][0] and "page" in seen[1][-1]
    for name in ("train.csv", "train_events.csv"):
        assert (cli.home / "a" / name).read_text() == (cli.home / "b" / name).read_text()
    assert pl.read_csv("b/users.csv")["user_id"].n_unique() == 9


def test_training_rows_are_loaded_only_for_a_system_that_reads_them(cli, monkeypatch):
    save(cli, log())
    cli.write(
        "own.py",
        "class Own:\n def prepare(self, c): c.corpus\n def __call__(self, q, depth): return []",
    )
    monkeypatch.setattr(sampling, "free_bytes", lambda: 0)
    job = (*JOB, "case.path=log", "case.sample=9")
    cli(*job, "retriever=popular")
    cli(*job, "retriever=python", "retriever.target=own:Own")
    assert "asks for all" in cli(*job, "retriever=item_knn", code=2).err


def test_a_database_gives_the_same_sample_and_no_scratch_file_stays(cli, monkeypatch):
    save(cli, rows := log())
    with closing(sqlite3.connect("log.db")) as database:
        database.execute(f"create table events ({', '.join(rows.columns)})")
        database.executemany("insert into events values (?,?,?,?,?,?,?)", rows.rows())
        database.commit()
    job = (*JOB, "case.sample=9", "case.since=-15d")
    with tempfile.TemporaryDirectory() as scratch:
        stored = cli.process(*job, "case.path=log.db", env={"TMPDIR": scratch})
        assert not list(cli.home.joinpath(scratch).glob("recoeval*"))
    assert stored.json == cli(*job, "case.path=log").json


def changed(rows, name, value, at=650):
    column = rows[name].cast(pl.String) if isinstance(value, str) else rows[name].clone()
    return rows.with_columns(column.scatter(at, value))


def every(rows, name, value, step=3):
    return changed(rows, name, value, range(0, len(rows), step))


DAMAGE = {
    "the user is missing": lambda rows: changed(rows, "user_id", None),
    "the item is missing": lambda rows: changed(rows, "item_id", None),
    "the time is missing": lambda rows: changed(rows, "timestamp", None),
    "is not a date": lambda rows: changed(rows, "timestamp", "soon"),
    "is not a number": lambda rows: changed(rows, "rating", "good"),
    "not finite": lambda rows: changed(rows, "rating", np.inf),
    "missing-value marker": lambda rows: every(rows, "user_id", "NULL"),
    "user ids differ by letter case": lambda rows: changed(
        changed(rows, "user_id", "Al", 2), "user_id", "al"
    ),
    "item ids differ by a trailing .0": lambda rows: changed(rows, "item_id", "1.0"),
    "could be the item": lambda rows: changed(
        rows.with_columns(product_id=pl.col("item_id") + 100),
        "product_id",
        100 + (rows["item_id"][650] == 0),
    ),
    "could be the time": lambda rows: changed(
        rows.with_columns(event_time="timestamp"), "event_time", START
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_fault_beyond_the_first_rows_is_refused_as_in_a_log_that_is_read_whole(
    cli, monkeypatch, message
):
    monkeypatch.setattr(scanning, "_HEAD_ROWS", 100)
    save(cli, DAMAGE[message](log()))
    whole = cli(*JOB, "case.path=log", code=2).err
    assert message in whole
    lazy = cli(*JOB, "case.path=log", "case.sample=9", code=2).err
    assert message in lazy
    assert ("3.parquet, row 126" in lazy) == ("3.parquet, row 126" in whole)


def day_first(rows):
    return rows.with_columns(pl.from_epoch("timestamp").dt.to_string("%d/%m/%Y %H:%M"))


FORMS = {
    "anonymous": (
        lambda rows: every(every(rows, "user_id", "NULL"), "user_id", None, 7),
        "case.anonymous=drop",
    ),
    "robot": (lambda rows: every(rows, "user_id", 3), "case.split=random"),
    "unclicked": (
        lambda rows: rows.with_columns(clicked=pl.col("rating") > 0.5),
        "case.min_rating=0",
    ),
    "some unrated": (
        lambda rows: rows.with_columns(pl.when(pl.col("user_id") > 20).then("rating")),
        "case.min_rating=0",
    ),
    "day first": (day_first, "case.since=2024-01-03"),
    "merged": (lambda rows: changed(rows, "item_id", "1.0"), "case.similar_ids=merge"),
    "shared sessions": (
        lambda rows: rows.with_columns(pl.col("visit") % 100),
        "case.columns.session=visit",
    ),
    "lists": (
        lambda rows: rows.group_by("user_id", maintain_order=True).agg(
            items=pl.col("item_id").cast(pl.String).str.join("|")
        ),
        "case.split=leave_last",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_untidy_log_gives_the_same_report_from_a_folder_as_from_a_file(cli, form):
    change, key = FORMS[form]
    save(cli, change(log()))
    job = (*JOB, key, "case.sample=9")
    assert cli(*job, "case.path=log").json == cli(*job, "case.path=log.csv").json


@pytest.mark.parametrize("sample", ["null", "9"])
def test_rows_outside_the_window_are_not_read(cli, sample):
    save(cli, rows := log())
    job = (*JOB, f"case.sample={sample}", "case.since=-8d", "case.until=2024-01-19")
    expected = cli(*job, "case.path=log.csv").json["fingerprints"]
    save(cli, changed(rows, "user_id", None, at=150))
    assert cli(*job, "case.path=log").json["fingerprints"] == expected
    assert "no row is left" in cli(*JOB, "case.path=log", "case.since=2030-01-01", code=2).err
    assert "no row is left" in cli(*job, "case.path=log", "case.until=2020-01-01", code=2).err


def test_a_log_that_will_not_fit_is_refused_before_it_is_read(cli, monkeypatch):
    save(cli, changed(log(), "user_id", None))
    monkeypatch.setattr(scanning, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(scanning, "free_bytes", lambda: 30_000)
    for path in ("log", "log.csv"):
        error = cli(*JOB, f"case.path={path}", code=2).err
        assert "of memory" in error and "case.sample=50000" in error
    assert "read in parts" in cli(*JOB, "case.path=log.csv", "case.sample=9", code=2).err
    cli(*JOB, "case.path=log", "case.until=2024-01-05")


@pytest.mark.parametrize("distinct", [3, 10_000])
def test_a_rank_among_parts_on_disk_is_exact(distinct):
    draw = np.random.default_rng(distinct)
    runs = [draw.integers(0, distinct, size).astype(float) for size in (0, 1, 90, 300, 17)]
    values = parts.Parts([run.copy for run in runs], parts.Scratch())
    ordered = np.sort(np.concatenate(runs))
    for position in (0, 1, 15, 16, 17, 200, 406, 407):
        assert parts.ranked(values, lambda _size, at=position: at) == ordered[position]


def test_the_gate_pairs_a_sample_with_its_base_as_the_log_grows(cli):
    save(cli, log(rows=3000, users=300).head(2500))
    cli.write("experiments/shop.yaml", "case: interactions\nretriever: popular\n")
    job = ("experiment=shop", "case.path=log", "case.sample=80")
    cli.write(".gitignore", "log*\noutputs\n")
    cli(*job)
    cli("accept")
    commit(cli.home, ".")
    save(cli, log(rows=3000, users=300))
    assert "Unchanged" in cli(*job, "drift=gate").err
    worse = cli(*job, "drift=gate", "retriever.depth=1", code=1)
    assert worse.verdict["comparison"]["measures"]["recall@10"]["status"] == "regressed"


def test_a_fault_met_while_streaming_keeps_its_message(cli, monkeypatch):
    save(cli, changed(log(), "timestamp", "soon", at=300))
    error = cli(*JOB, "case.path=log", "case.since=-3d", code=2).err
    assert "'soon' is not a date" in error and "1.parquet, row 126" in error
    save(cli, log())
    monkeypatch.setattr(parts, "temporary_folder", lambda: nullcontext(cli.home / "gone"))
    assert "set TMPDIR" in cli(*JOB, "case.path=log", "case.sample=9", code=2).err


def test_a_model_that_needs_the_users_ids_is_fitted_on_all_users(cli):
    pytest.importorskip("implicit")
    save(cli, log())
    job = (*JOB, "case.path=log", "retriever=als", "retriever.factors=4")
    everyone, sample = by_query(cli(*job)), by_query(cli(*job, "case.sample=7"))
    assert sample == {user: everyone[user] for user in sorted(everyone, key=md5)[:7]}
