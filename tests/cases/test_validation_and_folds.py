import random
from datetime import date, timedelta

import pytest

from tests.cases.test_log_order import OWN, spied
from tests.support import one_hit_job

START = date(2024, 1, 1)


def day(number):
    return START + timedelta(number)


def log_rows():
    """Sixty days, in which no user has an item twice and new items keep arriving."""
    draw = random.Random(3)
    pairs = {(f"u{draw.randrange(30)}", f"i{draw.randrange(9 + n // 20)}"): n for n in range(600)}
    return sorted(((user, item, n // 10) for (user, item), n in pairs.items()), key=lambda r: r[2])


def write_log(cli, rows, name="log.csv"):
    cli.write(name, "user,item,time\n" + "\n".join(f"{u},{i},{day(n)}" for u, i, n in rows))


def written(cli, name):
    lines = (cli.home / name).read_text().splitlines()
    user, item = map(lines[0].split(",").index, ("user_id", "item_id"))
    return {(cells[user], cells[item]) for cells in (line.split(",") for line in lines[1:])}


def test_a_window_equals_the_file_cut_by_hand_also_when_counted_back(cli):
    rows = log_rows()
    write_log(cli, [row for row in rows if 9 <= row[2] < 50])
    by_hand = cli(*OWN, f"case.cutoff={day(42)}").json["fingerprints"]
    write_log(cli, rows)
    dated = (f"case.since={day(9)}", f"case.until={day(50)}", "case.cutoff=-7d")
    assert cli(*OWN, *dated).json["fingerprints"] == by_hand
    cli.write("experiments/recent.yaml", "case:\n  since: -40d\n  until: -9d\n  cutoff: -1w\n")
    report = cli("experiment=recent", *OWN).json
    assert report["fingerprints"] == by_hand
    assert report["case"]["audit"]["rows"] == len(rows)
    jobs = cli("-m", *OWN, "case.cutoff=-7d,-36h").json["jobs"]
    cutoffs = {job["report"]["case"]["split"]["cutoff"] for job in jobs}
    assert cutoffs == {"2024-02-22T00:00:00Z", "2024-02-27T12:00:00Z"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("case.cutoff=-3m", "units"),
        ("case.since=2030-01-01", "no row is left"),
        ("case.since=30", "case.since"),
        ("case.folds=2 case.split=random", "case.split=time"),
        ("case.folds=9 case.horizon=2w", "in fold 1"),
        ("case.horizon=7", "units"),
    ],
)
def test_a_period_that_cannot_be_meant_is_refused(cli, keys, message):
    write_log(cli, log_rows())
    assert message in cli(*OWN, *keys.split(), code=2).err


@pytest.mark.parametrize(
    "keys",
    [
        "case.split=time",
        f"case.cutoff={day(45)}",
        "case.cutoff=-9d",
        "case.split=leave_last",
        "case.split=random",
        "case.split=next_item",
        "case.folds=2 case.horizon=5d",
    ],
)
def test_replacing_every_test_item_changes_nothing_on_the_validation_side(cli, keys):
    rows, job = log_rows(), (*OWN, *keys.split())
    write_log(cli, rows)
    cli(*job, "case.write_split=outer")
    first = "fold-1/" if "folds" in keys else ""
    train = written(cli, f"outer/{first}train.csv")
    before = cli(*job, "case.part=validation", "case.write_split=inner").json
    inner = [written(cli, f"inner/{first}{side}.csv") for side in ("train", "test")]
    assert inner[0] | inner[1] <= train
    assert not inner[0] & inner[1]
    # A random split draws in the order of the ids, which this suffix keeps.
    write_log(cli, [(u, i if (u, i) in train else f"{i}-{u}", n) for u, i, n in rows])
    after = cli(*job, "case.part=validation").json
    assert (after["fingerprints"], after["system"]) == (before["fingerprints"], before["system"])


def test_validation_is_the_same_job_on_the_training_file(cli):
    write_log(cli, log_rows())
    cli(*OWN, "case.split=leave_last", "case.write_split=split")
    again = (*OWN, "case.split=leave_last", "case.path=split/train.csv")
    expected = cli(*again).json["fingerprints"]
    validation = "case.split=leave_last", "case.part=validation"
    assert cli(*OWN, *validation).json["fingerprints"] == expected
    assert cli(*again, *validation, "case.test=split/test.csv").json["fingerprints"] == expected


@pytest.mark.parametrize("name", [(), ("drift.name=shop",)])
def test_a_validation_job_has_a_baseline_of_its_own(cli, name):
    job = ("case=shop", "case.max_queries=30", *name)
    cli(*job)
    cli("accept")
    (accepted,) = (cli.home / "experiments/baselines").rglob("*.json")
    text = accepted.read_text()
    assert cli(*job, "case.part=validation").json["case"]["name"] == "shop-validation"
    cli("accept")
    assert accepted.read_text() == text
    assert len(list((cli.home / "experiments/baselines").rglob("*.json"))) == 2


def test_a_holdout_divides_queries_for_good_and_keeps_clusters_whole(cli):
    def asked(size, *keys):
        job = one_hit_job(cli, [1] * size)
        return {line["query"] for line in cli(*job, "drift=none", *keys).queries}

    test, validation = (
        asked(300, "case.holdout=0.3", f"case.part={p}") for p in ("test", "validation")
    )
    assert (len(test | validation), test & validation) == (300, set())
    assert 65 < len(test) < 115
    assert asked(100, "case.holdout=0.3", "seed=1") == {q for q in test if int(q[1:]) < 100}
    cli.write("slices.csv", "query,user\n" + "\n".join(f"q{n},u{n // 5}" for n in range(100)))
    by_user = asked(100, "case.holdout=0.3", "case.slices=slices.csv", "case.cluster=user")
    assert len(by_user) == 5 * len({int(query[1:]) // 5 for query in by_user})
    assert "case.holdout" in cli(*one_hit_job(cli, [1]), "case.part=validation", code=2).err


@pytest.mark.parametrize("split", ["time", "next_item"])
def test_each_fold_equals_a_job_that_ends_with_its_period(cli, split):
    write_log(cli, log_rows())
    job = (*OWN, f"case.split={split}", "measures=[ndcg@10,recall@5]")
    outcome = cli(*job, "case.folds=3", "case.horizon=7d")
    folds = outcome.json["system"]["folds"]
    for fold, (start, stop) in zip(folds, [(38, 45), (45, 52), (52, 60)], strict=True):
        alone = cli(*job, f"case.cutoff={day(start)}", f"case.until={day(stop)}")
        assert fold["queries"] == alone.json["case"]["queries"]
        assert fold["measures"] == pytest.approx(alone.measures)
    clusters = {(q["query"].replace("#", "@").split("@")[0], q["cluster"]) for q in outcome.queries}
    assert len(clusters) == len(dict(clusters)) == len({n for _, n in clusters}) <= 30
    assert "Folds" in outcome.read("summary.md")


def test_a_fold_is_shown_nothing_from_its_period_on(cli):
    write_log(cli, rows := log_rows())
    _, prepared, queries = spied(cli, *OWN, "case.folds=3", "case.horizon=7d")
    for number, (seen, start) in enumerate(zip(prepared, (38, 45, 52), strict=True), 1):
        earlier = {(user, item) for user, item, n in rows if n < start}
        assert {tuple(row[:2]) for row in seen["training"]} == earlier
        assert set(seen["corpus"]) == {item for _, item in earlier}
        own = [query for query in queries if query["id"].endswith(f"@{number}")]
        assert own
        assert {(q["user"], e["item"]) for q in own for e in q["history"]} <= earlier
