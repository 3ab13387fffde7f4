"""A log of impressions that is given to a case which expects clicks or judgments."""

import polars as pl
import pytest

SHOWN = [
    ("ann", "tea", 1, 1),
    ("ann", "mug", 2, 0),
    ("ann", "pot", 3, 1),
    ("ann", "lid", 1, 0),
    ("bob", "mug", 1, 0),
    ("bob", "tea", 2, 1),
    ("bob", "mug", 1, 1),
    ("bob", "lid", 2, 0),
]
SPELLINGS = [
    ("clicked", 1, 0),
    ("is_click", True, False),
    ("Click", "Yes", "No"),
    ("clicks", 2, None),
    ("reward", 2.5, 0.0),
    ("label", 1, 0),
    ("clicked_at", "2024-01-05", None),
    ("event_type", "click", "impression"),
]


def log(name, yes, no):
    rows = [(*row[:3], yes if row[3] else no, day) for day, row in enumerate(SHOWN)]
    return pl.DataFrame(rows, ["user", "item", "position", name, "time"], orient="row")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_interactions_are_the_clicked_rows(cli, spelling, suffix):
    getattr(log(*spelling), f"write_{suffix}")(f"log.{suffix}")
    job = "case=interactions", f"case.path=log.{suffix}", "case.split=leave_last", "drift=none"
    outcome = cli(*job, "retriever=popular", "case.write_split=split")
    assert "case=impressions" in outcome.err
    assert outcome.json["case"]["audit"]["dropped"]["unclicked"] == 4
    written = (
        pl.scan_csv(["split/train.csv", "split/test.csv"]).collect().select(pl.nth(0, 1)).rows()
    )
    assert set(written) == {row[:2] for row in SHOWN if row[3]}


@pytest.mark.parametrize("setting", [(), ("case.columns.grade=none",)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_only_a_clicked_item_is_relevant(cli, spelling, setting):
    log(*spelling).write_csv("log.csv")
    cli.write("run.csv", "user,item,score\nann,mug,2\nann,lid,1\nbob,mug,2\nbob,lid,1\n")
    job = "case=qrels", "case.path=log.csv", "retriever.path=run.csv", "drift=none"
    outcome = cli(*job, "measures=[precision@2]", *setting)
    assert "case=impressions" in outcome.err
    assert outcome.json["system"]["measures"] == {"precision@2": 0.25}


def test_grades_outrank_a_column_of_clicks(cli):
    cli.write("qrels.csv", "query,item,relevance,clicks\nq,a,1,0\nq,b,0,7\n")
    cli.write("run.csv", "query,item,score\nq,a,2\nq,b,1\n")
    outcome = cli("case=qrels", "case.path=qrels.csv", "retriever.path=run.csv", "measures=[mrr]")
    assert outcome.json["system"]["measures"] == {"mrr": 1}
    assert "case=impressions" not in outcome.err
