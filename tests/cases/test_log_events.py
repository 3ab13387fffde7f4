"""`context.scan()` and the written events: every training row and column, and no test row."""

import json
from pathlib import Path

import polars as pl
import pytest

ORDERS = """
customer,product,date,quantity,shop,zip,tags
ann,tea,2024-01-01,1,north,01234,a|b
ann,mug,2024-01-02,1,north,01234,
ann,tea,2024-01-03,3,south,01234,a
ann,pot,2024-01-04,1,south,01234,a
bob,mug,2024-01-01,2,north,99999,b
bob,pot,2024-01-02,1,north,99999,b
bob,pot,2024-01-03,1.5,north,99999,b
ann,tea,2024-02-01,777,SECRET,01234,a
bob,pot,2024-02-02,777,SECRET,99999,a
"""
AGAIN = """
import polars as pl

class Again:
    def prepare(self, context):
        context.scan().sink_ndjson("seen.jsonl")
        bought = context.scan().group_by("user_id", "item_id").agg(pl.col("quantity").sum())
        best = bought.sort("quantity").unique("user_id", keep="last").collect()
        self.best = dict(best.select("user_id", "item_id").iter_rows())

    def retrieve(self, query, depth):
        return [self.best[query.user_id]]
"""
JOB = (
    *("case=interactions", "case.path=orders.csv", "case.allow_seen=true", "case.limit=1"),
    *("case.columns.user=customer", "case.columns.item=product", "case.columns.rating=none"),
    *("retriever=python", "retriever.target=again:Again", "measures=[recall@1]"),
)


def seen():
    return [json.loads(line) for line in Path("seen.jsonl").read_text().splitlines()]


@pytest.fixture
def shop(cli):
    cli.write("orders.csv", ORDERS)
    cli.write("again.py", AGAIN)
    return cli


@pytest.mark.parametrize(
    "split", ["case.cutoff=2024-02-01", "case.split=leave_last", "case.split=next_item"]
)
def test_a_model_of_repeat_purchases_finds_them(shop, split):
    cutoff = ["case.cutoff=2024-02-01"] * ("next_item" in split)
    assert shop(*JOB, split, *cutoff).measures["recall@1"] == 1
    assert [row["item_id"] for row in seen()] == ["tea", "mug", "tea", "pot", "mug", "pot", "pot"]
    assert seen()[2] == {
        "user_id": "ann",
        "item_id": "tea",
        "timestamp": 1704240000,
        "quantity": 3,
        "shop": "south",
        "zip": "01234",
        "tags": "a",
    }


def test_the_written_events_are_those_that_a_plugin_scans(shop):
    shop(*JOB, "case.cutoff=2024-02-01", "case.write_split=split")
    assert pl.read_parquet("split/train_events.parquet").to_dicts() == seen()
    as_text = pl.read_csv("split/train_events.csv", schema_overrides={"zip": pl.String})
    assert as_text.to_dicts() == seen()
    assert len(pl.read_csv("split/train.csv")) == 5
    again = shop(*JOB, "case.cutoff=2024-02-01", "case.write_split=split")
    assert "replaced" not in again.err


def test_nested_columns_and_taken_names_are_kept(shop):
    rows = pl.read_csv("orders.csv").with_columns(user_id=pl.lit("till 3"))
    rows = rows.with_columns(pl.col("tags").str.split("|"), basket=pl.struct("quantity"))
    rows.write_parquet("orders.parquet")
    rows.write_ndjson("orders.jsonl")
    for path in ("orders.parquet", "orders.jsonl"):
        shop(*JOB, f"case.path={path}", "case.cutoff=2024-02-01", "case.write_split=split")
        first = seen()[0]
        assert (first["user_id"], first["user_id_column"]) == ("ann", "till 3")
        assert first["tags"] == ["a", "b"]
        assert any(name.startswith("basket") for name in first)


def test_each_fold_scans_its_own_past(shop):
    shop.write("again.py", AGAIN.replace('sink_ndjson("seen.jsonl")', "pipe(self.note)") + NOTE)
    shop(*JOB, "case.cutoff=2024-02-01", "case.folds=2", "case.horizon=1d")
    assert Path("sizes").read_text().split() == ["7", "8"]


NOTE = """
    def note(self, events):
        with open("sizes", "a") as file:
            print(events.collect().height, file=file)
"""


def test_a_case_without_a_log_says_so(shop):
    failed = shop("case=dense", "retriever=python", "retriever.target=again:Again", code=3)
    assert "this case has no training events" in failed.err


def test_a_python_case_gives_its_events_too(shop):
    shop.write(
        "own.py",
        """
        def case():
            bought = [("tea", 1), ("mug", 2.5), ("tea", 2)]
            rows = [{"user": "ann", "item": item, "quantity": n} for item, n in bought]
            return {"interactions": rows, "judgments": {"ann": ["tea"]}}
        """,
    )
    case = ("case=python", "case.target=own:case", "case.allow_seen=true")
    assert shop(*case, *JOB[-3:]).measures["recall@1"] == 1
    assert [row["quantity"] for row in seen()] == [1, 2.5, 2]
