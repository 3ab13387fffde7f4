"""Measures of scores on logged rows, against scikit-learn and a bootstrap of whole users."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from tests.support import accepted

ORACLES = {
    "auc": metrics.roc_auc_score,
    "log_loss": metrics.log_loss,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
}
JOB = ("case=impressions", "case.path=log.csv", "retriever=file", "references=[]")
ALL = "measures=[auc,log_loss,rmse,mae,group_auc]"
KEYS = ["request_id", "user_id", "item_id"]


def scored_log(users=150, seed=0):
    """Users differ in traffic and in how much they click. Scores tie, and vary by request."""
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(users), rng.geometric(0.3, users))
    user = np.repeat(rng.permutation(owners), 12)
    odds = rng.normal(size=users)[user] + rng.normal(size=len(user)) - 1.5

    def chances(noise):
        error = rng.normal(size=users)[user] + rng.normal(size=len(user))
        return 1 / (1 + np.exp(noise * error - odds))

    return pl.DataFrame(
        {
            "request_id": np.arange(len(user)) // 12,
            "user_id": user,
            "item_id": np.concatenate([rng.permutation(20)[:12] for _ in owners]),
            "click": (rng.random(len(user)) < chances(0)).astype(int),
            "score": chances(0.3).round(2),
            "worse": chances(1.0),
        }
    )


def expected(rows, column="score"):
    groups = (own for _, own in rows.group_by("request_id") if own["click"].n_unique() > 1)
    by_request = [metrics.roc_auc_score(own["click"], own[column]) for own in groups]
    pooled = {name: oracle(rows["click"], rows[column]) for name, oracle in ORACLES.items()}
    return pytest.approx(pooled | {"group_auc": np.mean(by_request)}, abs=1e-9)


@pytest.mark.parametrize("columns", [[*KEYS, "click"], KEYS, ["request_id", "item_id"]])
def test_a_file_of_scored_rows_gives_scikit_learns_values(cli, columns):
    rows = scored_log(30)
    rows.write_csv("log.csv")
    rows.select(*columns, "score").sample(fraction=1, shuffle=True, seed=1).write_csv("rows.csv")
    assert cli(*JOB, "retriever.path=rows.csv", ALL).measures == expected(rows)


def test_rows_without_requests_are_matched_in_order_or_refused(cli):
    rows = scored_log(30)
    rows.drop("request_id").write_csv("log.csv")
    rows.select("user_id", "item_id", "score").write_csv("rows.csv")
    values = cli(*JOB, "retriever.path=rows.csv", ALL).measures
    assert values["auc"] == pytest.approx(metrics.roc_auc_score(rows["click"], rows["score"]))
    assert values["group_auc"] is None
    rows.write_csv("log.csv")
    assert "which row" in cli(*JOB, "retriever.path=rows.csv", ALL, code=2).err


def test_a_run_scores_every_row_of_its_pairs_and_missing_scores_do_not_flatter(cli):
    rows = scored_log(30).with_columns(pl.col("score").first().over("user_id", "item_id"))
    rows.write_csv("log.csv")
    run = rows.select("user_id", "item_id", "score").unique().sort("score", descending=True)
    run.write_csv("run.csv")
    assert cli(*JOB, "retriever.path=run.csv", ALL).measures == expected(rows)
    run.filter(pl.col("item_id") > 0).write_csv("run.csv")
    result = cli(*JOB, "retriever.path=run.csv", ALL, "case.limit=null")
    lowest = np.where(rows["item_id"] > 0, rows["score"], -1)
    assert result.measures["auc"] == pytest.approx(metrics.roc_auc_score(rows["click"], lowest))
    assert result.measures["rmse"] is None
    assert "have no score" in result.out


def test_ratings_have_errors_and_no_auc(cli):
    cli.write("log.csv", "user,item,rating,prediction\na,x,4,3.5\na,y,2,3\nb,x,5,3\n")
    values = cli(*JOB, "retriever.path=log.csv", ALL).measures
    assert (values["rmse"], values["mae"]) == pytest.approx((1.75**0.5, 3.5 / 3))
    assert values["auc"] is values["log_loss"] is None


def test_the_gates_intervals_are_those_of_a_bootstrap_of_users(cli):
    rows = scored_log()
    rows.write_csv("log.csv")
    slices = rows.select("user_id", side=pl.format("s{}", pl.col("user_id") % 2)).unique()
    slices.write_csv("slices.csv")
    job = *JOB, "retriever.path=log.csv", ALL, "case.slices=slices.csv"
    accepted(cli, *job)
    stored = json.loads(next(cli.home.glob("experiments/baselines/**/*.json")).read_text())
    result = cli(*job, "retriever.columns.score=worse", "drift=gate", code=1)
    comparison = result.verdict["comparison"]
    assert {part["measure"] for part in comparison["slices"]} == {"group_auc"}
    rng, users = np.random.default_rng(0), rows["user_id"].to_numpy()
    draws = [np.bincount(rng.integers(150, size=150), minlength=150)[users] for _ in range(200)]
    for name, oracle in ORACLES.items():
        click, *scores = (rows[column].to_numpy() for column in ("click", "score", "worse"))
        old, new = (np.array([oracle(click, s, sample_weight=d) for d in draws]) for s in scores)
        change = comparison["measures"][name]
        assert change["status"] == "regressed"
        assert np.ptp(change["interval"]) == pytest.approx(3.92 * (new - old).std(), rel=0.15)
        own = stored["intervals"][name]
        assert np.ptp(own) == pytest.approx(3.92 * old.std(), rel=0.15)
