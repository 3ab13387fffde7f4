"""Groups of items, and the columns of diversity, against sums made by hand."""

import json
from collections import Counter
from statistics import mean

import pytest

ITEMS = """
item_id,supplier,tags,stock,size
a,Acme,x|y,in,1
b,acme,x,out,1
c,Bolt,y,in,2
d,,,out,2
e,Bolt,x|y,in,3
f,Core,y,out,3
"""
TRAIN = "user,item\nu1,a\nu2,a\nu3,a\nu4,a\nu4,b\nu4,c\nu4,d\nu4,f\n"
TEST = "user,item\nu1,b\nu1,c\nu1,e\nu2,c\nu2,gone\nu3,d\n"
LISTS = {"u1": ["b", "e"], "u2": ["c", "d", "f", "b"], "u3": ["f"]}


@pytest.fixture
def job(cli):
    for name, text in {"items": ITEMS, "train": TRAIN, "test": TEST}.items():
        cli.write(f"{name}.csv", text)
    cli.write("run.json", json.dumps(LISTS))
    files = ["case.path=train.csv", "case.test=test.csv", "case.items=items.csv"]
    return ["case=interactions", *files, "retriever=file", "retriever.path=run.json"]


def groups(outcome, field=None):
    rows = outcome.json["system"]["item_groups"]
    values = ("items", "queries", "recall", "exposure")
    return {r["group"]: [r[v] for v in values] for r in rows if r["field"] == field}


def test_each_group_has_its_recall_and_exposure(cli, job):
    outcome = cli(*job, "case.item_groups=[Supplier,tags]")
    assert groups(outcome, "supplier") == {
        "Acme": pytest.approx([2, 1, 1, (1 / 2 + 1 / 4) / 3]),
        "Bolt": pytest.approx([2, 2, (1 / 2 + 1) / 2, (1 / 2 + 1 / 4) / 3]),
        "Core": pytest.approx([1, 0, None, (1 / 4 + 1) / 3]),
        "(no value)": pytest.approx([2, 2, 0, 1 / 4 / 3]),
    }
    assert groups(outcome, "tags")["x"] == pytest.approx([3, 1, 1, (1 + 1 / 4) / 3])
    assert groups(outcome) == {
        "cold": pytest.approx([2, 2, 1 / 2, 1 / 2 / 3]),
        "tail": pytest.approx([4, 3, (1 / 2 + 1) / 3, (1 / 2 + 2) / 3]),
        "head": [1, 0, None, 0],
    }
    for page in ("summary.md", "summary.html"):
        assert "Items by supplier" in outcome.read(page)
        assert "Cold, tail and head items" in outcome.read(page)


def test_groups_change_no_fingerprint(cli, job):
    plain, grouped = cli(*job), cli(*job, "case.item_groups=[supplier]")
    assert plain.json["fingerprints"] == grouped.json["fingerprints"]


def test_a_made_up_item_is_not_cold(cli, job):
    cli.write("run.json", json.dumps({"u1": ["b", "made-up"], "u2": ["gone"], "u3": ["f"]}))
    assert groups(cli(*job, code=1))["cold"][2:] == pytest.approx([1 / 2, 1 / 3])


def test_limits_hold_one_group_or_each(cli, job):
    held = cli(*job, "require.min={recall/supplier/bolt:0.7,exposure/cold:0.1}")
    assert held.measures["recall/supplier/bolt"] == 0.75
    assert held.measures["exposure/cold"] == pytest.approx(1 / 6)
    broken = cli(*job, "require.max={exposure/supplier/*:0.3}", code=1)
    assert "exposure/supplier/Core is 0.416667, above" in broken.read("summary.md")
    assert "exposure/supplier/Acme is" not in broken.read("summary.md")
    unmeasured = cli(*job, "require.min={recall/head:0}", code=1)
    assert "recall/head could not be measured" in unmeasured.read("summary.md")


def test_the_gate_sees_a_loss_that_only_a_group_has(cli):
    users = [f"u{n}" for n in range(40)]
    cli.write("items.csv", "item_id,supplier\nseen,Acme\na,Acme\nb,Bolt\n")
    cli.write("train.csv", "user,item\n" + "".join(f"{u},seen\n" for u in users))
    cli.write("test.csv", "user,item\n" + "".join(f"{u},a\n{u},b\n" for u in users))
    files = ["case.path=train.csv", "case.test=test.csv", "case.items=items.csv"]
    job = ["case=interactions", *files, "retriever=file", "retriever.path=run.json"]
    held = [*job, "drift.also=[recall/supplier/*]"]
    cli.write("run.json", json.dumps({user: ["b"] for user in users}))
    cli(*held)
    cli("accept")
    assert cli(*held, "drift=gate").verdict["status"] == "unchanged"
    cli.write("run.json", json.dumps({user: ["a"] for user in users}))
    assert "recall/supplier/Bolt" in cli(*held, "drift=gate", code=1).err


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("case.item_groups=[suplier]", "no field 'suplier'"),
        ("drift.also=[recall/suplier/Acme]", "no field 'suplier'"),
        ("require.max={exposure/supplier/Acm:0.5}", "no item has the value 'Acm'"),
        ("drift.also=[recall/tale]", "recall/tail"),
        ("case.diversity_over=[tag]", "no field 'tag'"),
        ("case.diversity_over=[vector]", "no field 'vector'"),
    ],
)
def test_a_misspelt_name_is_an_error(cli, job, override, message):
    assert message in cli(*job, override, code=2).err


def test_a_backtest_takes_popularity_from_each_fold(cli):
    outcome = cli("case=shop", "case.folds=3", "case.horizon=30d", "case.write_split=split")
    shares = []
    for fold in (1, 2, 3):
        lines = (cli.home / f"split/fold-{fold}/train.csv").read_text().splitlines()[1:]
        counts = Counter(item for _, item in {tuple(line.split(",")[:2]) for line in lines})
        least = sorted(counts.values())[len(counts) * 4 // 5]
        lists = [q["items"] for q in outcome.queries if q["query"].endswith(f"@{fold}")]
        shares += [mean(counts[item] >= least for item in items) for items in lists]
    assert groups(outcome)["head"][3] == pytest.approx(mean(shares))


def test_diversity_keeps_to_the_chosen_columns(cli, job):
    def diversity(*overrides):
        return cli(*job, *overrides).measures["intra_list_diversity"]

    # u1 has one pair of suppliers, and u2 three: all differ. A list of one item scores 0.
    assert diversity("case.diversity_over=[supplier]") == pytest.approx(2 / 3)
    assert diversity("case.diversity_over=[size]") == pytest.approx((1 + 5 / 6) / 3)
    chosen, default = diversity("case.diversity_over=[tags]"), diversity()
    cli.write("items.csv", ITEMS.replace(",out,", ",in,"))
    assert diversity("case.diversity_over=[tags]") == chosen
    assert diversity() != default


def test_other_columns_make_diversity_another_measure(cli, job):
    held = [*job, "drift.also=[intra_list_diversity]"]
    cli(*held)
    cli("accept")
    outcome = cli(*held, "drift=gate", "case.diversity_over=[tags]", code=None)
    assert outcome.code and "defined differently" in outcome.read("summary.md")
