"""A folder, a glob and a bucket through the real command, and under the gate."""

import json
import os
import shutil
import subprocess
import sys

import duckdb
import polars as pl
import pytest

from tests.lakes import daily_log, write_days
from tests.support import ROOT, commit_all, git

LOG = ["case=interactions", "retriever=item_knn", "references=[]"]
PLACES = ["log", "log/date=*/*.parquet"]
MODEL = """
def recommend(query, depth):
    group = (int(query.id) + (not ({is_good}))) % 3
    return [str(group * 100 + item) for item in range(60)][:depth]
"""
EXPERIMENT = """
# @package _global_
defaults:
  - override /case: interactions
  - override /retriever: python
case: {{path: "{path}", split: leave_last, allow_seen: true, limit: 30, {more}}}
retriever: {{target: "model:recommend"}}
references: []
"""


def results(outcome):
    return outcome.json["fingerprints"], outcome.measures


@pytest.mark.parametrize("place", PLACES)
def test_a_folder_has_the_fingerprints_and_values_of_one_file(cli, place):
    daily_log(8).write_csv(cli.home / "log.csv")
    write_days(cli.home / "log", daily_log(8))
    whole, parts = (cli(*LOG, f"case.path={own}") for own in ("log.csv", place))
    assert results(whole) == results(parts)


def test_a_window_gives_the_results_of_a_folder_with_only_its_days(cli):
    write_days(cli.home / "all", daily_log(20))
    write_days(cli.home / "last", daily_log(20).filter(pl.col("ts").dt.day() > 13))
    window = cli(*LOG, "case.path=all", "case.since=2024-01-14")
    alone = cli(*LOG, "case.path=last", "case.since=2024-01-14")
    assert window.json["case"]["audit"] == alone.json["case"]["audit"]
    assert results(window) == results(alone)
    assert window.measures == cli(*LOG, "case.path=last").measures


def test_a_span_counts_back_from_the_latest_time_in_any_file(cli):
    files = write_days(cli.home / "log", daily_log(12))
    files[-1].parent.rename(cli.home / "log/date=2023-01-01")
    daily_log(12).write_csv(cli.home / "log.csv")
    whole, parts = (cli(*LOG, f"case.path={own}", "case.since=-5d") for own in ("log.csv", "log"))
    assert whole.measures == parts.measures


@pytest.mark.parametrize("key", ["case.write_split", "output.dir", "output.file"])
def test_nothing_is_written_into_the_folder(cli, key):
    write_days(cli.home / "log", daily_log(4))
    before = sorted((cli.home / "log").rglob("*"))
    assert "part of the data" in cli(*LOG, "case.path=log", f"{key}=log/out", code=2).err
    assert sorted((cli.home / "log").rglob("*")) == before


def accept(cli, place, more="", ignored=""):
    write_days(cli.home / "log", daily_log(8))
    cli.write(".gitignore", f"__pycache__\n{ignored}")
    cli.write("model.py", MODEL.format(is_good=True))
    cli.write("experiments/shop.yaml", EXPERIMENT.format(path=place, more=more))
    cli("experiment=shop", "drift=none")
    cli("accept")
    commit_all(cli.home)
    git(cli.home, "branch", "-M", "main")
    git(cli.home, "checkout", "-b", "change")
    return lambda code: cli("experiment=shop", "drift=gate", code=code)


@pytest.mark.slow
@pytest.mark.parametrize("ignored", ["", "/log/"])
@pytest.mark.parametrize("place", PLACES)
def test_a_growing_folder_passes_and_hides_no_harm(cli, place, ignored):
    gate = accept(cli, place, ignored=ignored)
    files = write_days(cli.home / "log", daily_log(10))
    gate(0)
    cli.write("model.py", MODEL.format(is_good=False))
    assert gate(1).verdict["status"] == "regressed"
    files[-1].write_bytes(files[-1].read_bytes()[:-9])
    assert "date=2024-01-10" in gate(2).err


@pytest.mark.slow
@pytest.mark.parametrize("how", ["deleted", "narrowed"])
@pytest.mark.parametrize(("place", "ignored"), [*((own, "") for own in PLACES), ("log", "/log/")])
def test_a_harm_is_not_hidden_by_leaving_out_its_users_partitions(cli, place, ignored, how):
    newcomers = daily_log(1).with_columns(pl.col("user_id") + 600, pl.col("ts").dt.offset_by("1mo"))
    (file,) = write_days(cli.home / "log", newcomers)
    gate = accept(cli, place, ignored=ignored)
    cli.write("model.py", MODEL.format(is_good="int(query.id) < 600"))
    if how == "deleted":
        shutil.rmtree(file.parent)
    else:
        cli.write("experiments/shop.yaml", EXPERIMENT.format(path="log/*-01-*/*", more=""))
    commit_all(cli.home)
    failed = gate(1)
    if ignored and how == "deleted":
        assert "newest days" in failed.read("summary.md")
    else:
        assert "Under the exam of main" in failed.err and failed.verdict["status"] == "regressed"


@pytest.mark.slow
@pytest.mark.parametrize("items", ["items", "items/*.csv"])
def test_an_edit_to_a_folder_of_items_is_a_part_of_the_change(cli, items):
    def write_items(price):
        for group in range(3):
            rows = (f"{group * 100 + item},{price}\n" for item in range(60))
            cli.write(f"items/{group}.csv", "item_id,price\n" + "".join(rows))

    write_items(1)
    rule = f'items: "{items}", constraints: [{{field: price, max: 5}}]'
    write_days(cli.home / "log", daily_log(8))
    job = EXPERIMENT.format(path="log", more=rule).replace("python", "item_knn")
    cli.write("experiments/shop.yaml", job.replace('{target: "model:recommend"}', "{}"))
    cli("experiment=shop", "drift=none")
    cli("accept")
    commit_all(cli.home)
    write_days(cli.home / "log", daily_log(9))
    cli("experiment=shop", "drift=gate")
    cli.write("items/1.csv", (cli.home / "items/1.csv").read_text().replace(",1\n", ",9\n"))
    assert cli("experiment=shop", "drift=gate", code=1).verdict["status"] == "regressed"


@pytest.mark.slow
def test_a_growing_table_passes_and_hides_no_harm(cli, postgres):
    postgres.load("log", "user_id int, item_id int, rating float, ts timestamp", daily_log(8))
    postgres.run("CREATE TABLE items AS SELECT generate_series(0, 299) AS item_id, 'a' AS kind")
    gate = accept(cli, f"{postgres.url}#log", f'items: "{postgres.url}#items"')
    postgres.append("log", daily_log(10)[len(daily_log(8)) :])
    gate(0)
    cli.write("model.py", MODEL.format(is_good=False))
    assert gate(1).verdict["status"] == "regressed"
    cli.write("model.py", MODEL.format(is_good=True))
    postgres.run("DELETE FROM log WHERE ts > '2024-01-06'")
    assert "newest days" in gate(1).read("summary.md")


@pytest.mark.slow
@pytest.mark.parametrize("place", ["shop.duckdb#log", "export.csv"])
def test_a_log_outside_git_that_lost_rows_is_red_and_a_trimmed_one_is_not(cli, place):
    def store(rows):
        rows.write_csv(cli.home / "export.csv")
        with duckdb.connect("shop.duckdb") as file:
            file.execute("CREATE OR REPLACE TABLE log AS FROM 'export.csv'")

    user, day, grown = pl.col("user_id"), pl.col("ts").dt.day(), daily_log(10)
    store(daily_log(8))
    gate = accept(cli, place, ignored="/export.csv\n/shop.duckdb")
    store(grown.filter(day > 3, user != 7))
    gate(0)
    cli.write("model.py", MODEL.format(is_good="int(query.id) < 40"))
    store(grown.filter(user < 40))
    lost = len(daily_log(8).filter(user >= 40, day > 1))
    assert f"lost {lost} of the 1,050 rows" in gate(1).err
    cli.write("model.py", MODEL.format(is_good=True))
    for kept in (day < 7, day != 5):
        store(grown.filter(kept))
        assert "The log has lost" in gate(1).err


OBEDIENT = """
class recommend:
    def prepare(self, context):
        self.available_at = context.available_at

    def retrieve(self, query, depth):
        items = (str(int(query.id) % 3 * 100 + item) for item in range({step} - 1, 60, {step}))
        return [item for item in items if {ignores} or item in self.available_at(query.time)][:30]
"""


@pytest.mark.slow
def test_an_edit_to_the_stock_is_no_loss_and_hides_none(cli):
    def change(sold_out, step=1, ignores=False):
        rows = (f"{item},2024-01-01,{int(item % 100 >= sold_out)}\n" for item in range(300))
        cli.write("stock.csv", "item_id,date,stock\n" + "".join(rows))
        cli.write("model.py", OBEDIENT.format(step=step, ignores=ignores))

    write_days(cli.home / "log", daily_log(8))
    job = EXPERIMENT.format(path="log", more="stock: stock.csv")
    cli.write("experiments/shop.yaml", job + "measures: [recall@30]\n")
    cli.write(".gitignore", "__pycache__")
    change(sold_out=40)
    cli("experiment=shop", "drift=none")
    cli("accept")
    commit_all(cli.home)
    change(sold_out=53)
    cli("experiment=shop", "drift=gate")
    change(sold_out=0, step=4)
    assert cli("experiment=shop", "drift=gate", code=1).verdict["status"] == "regressed"
    change(sold_out=0, ignores=True)
    assert "A hard rule was broken" in cli("experiment=shop", "drift=gate", code=1).err


@pytest.mark.parametrize("name", ["^a.*$", "*"])
@pytest.mark.parametrize("place", ["log", "log.parquet"])
def test_a_column_may_have_the_name_of_a_pattern(cli, place, name):
    for folder, own in (("plain", "note"), ("odd", name)):
        rows = daily_log(8).with_columns(note=pl.lit("x")).rename({"note": own})
        rows.write_parquet(cli.home / folder / "log.parquet", mkdir=True)
        rows.write_parquet(cli.home / folder / "log/0.parquet", mkdir=True)
    job = *LOG, "drift=none", "case.sample=20", "case.since=-5d", "case.write_split=split"
    plain, odd = (cli(*job, f"case.path={folder}/{place}") for folder in ("plain", "odd"))
    assert results(odd) == results(plain)
    assert set(pl.read_parquet("split/train_events.parquet").to_dict()[name].to_list()) == {"x"}


IN_A_BUCKET = """
import json, os, sys
from pathlib import Path

import boto3
from moto.server import ThreadedMotoServer

from tests.support import Command

server = ThreadedMotoServer("127.0.0.1", 5555, verbose=False)
server.start()
store = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
store.create_bucket(Bucket="shop")
for step in json.loads(sys.argv[1]):
    for name in step.get("put", ()):
        store.put_object(Bucket="shop", Key=name, Body=Path(name).read_bytes())
    if step.get("stop"):
        server.stop()
    done = Command(Path.cwd()).process(*step["run"], code=None)
    print(json.dumps([done.code, done.out, done.err]))
"""


@pytest.mark.slow
def test_a_bucket_is_read_and_gated_like_a_folder(cli):
    """Cloud libraries look for other hosts, so they get a network with loopback alone."""
    tools = shutil.which("unshare") and shutil.which("ip")
    if not tools or subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    files = write_days(cli.home / "log", daily_log(9))
    files[0] = files[0].rename(files[0].with_name("a b%20+ü[1].parquet"))
    pl.read_parquet(files[1]).write_csv(text := files[1].with_suffix(".csv"))
    files[1].unlink()
    files[1] = text
    names = [str(file.relative_to(cli.home)) for file in files]
    cli.write("items.csv", "item_id,kind\n1,a\n2,b\n")
    cli.write("log/_SUCCESS", "")
    cli.write("late/_temporary/0/a.csv", "user,item\n1,2\n")
    cli.write("delta/_delta_log/0.json", "{}")
    cli.write("delta/day=1/a.csv", "user,item\n1,2\n")
    job, bucket = [*LOG, "case.since=2024-01-02"], "case.path=s3://shop/log/"
    others = ["late/_temporary/0/a.csv", "delta/_delta_log/0.json", "delta/day=1/a.csv"]
    steps = {
        "first": {"put": [*names[:-1], "log/_SUCCESS"], "run": [*job, bucket, "drift=none"]},
        "accept": {"run": ["accept"]},
        "grown": {"put": names[-1:], "run": [*job, bucket, "drift=gate"]},
        "glob": {
            "put": ["items.csv"],
            "run": [*LOG, "case.path=s3://shop/log/date=*/*", "case.items=s3://shop/items.csv"],
        },
        "late": {"put": others, "run": [*job, "case.path=s3://shop/late"]},
        "delta": {"run": [*job, "case.path=s3://shop/delta/day=1"]},
        "absent": {"run": [*job, "case.path=s3://other/log"]},
        "stopped": {"stop": True, "run": [*job, bucket]},
    }
    cli.write("readme.md", "")
    commit_all(cli.home)
    environment = {k: v for k, v in os.environ.items() if "PROXY" not in k.upper()} | {
        "PYTHONPATH": str(ROOT),
        "AWS_ENDPOINT_URL": "http://127.0.0.1:5555",
        "AWS_ALLOW_HTTP": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "not-for-any-file",
    }
    isolated = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command = [*isolated, sys.executable, "-c", IN_A_BUCKET, json.dumps(list(steps.values()))]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    said = dict(zip(steps, map(json.loads, done.stdout.splitlines()), strict=True))
    for name, local in {
        "grown": [*job, "case.path=log"],
        "glob": [*LOG, "case.path=log", "case.items=items.csv"],
    }.items():
        assert said[name][0] == 0, said[name][2]
        report = json.loads(said[name][1])
        assert (report["fingerprints"], report["system"]["measures"]) == results(cli(*local))
    causes = {"late": "still writing", "delta": "Delta", "absent": "s3://other", "stopped": "store"}
    for name, cause in causes.items():
        assert said[name][0] == 2 and cause in said[name][2], said[name][2]
    written = (file for file in cli.home.rglob("*") if file.is_file())
    assert not any(b"not-for-any-file" in file.read_bytes() for file in written)


@pytest.mark.parametrize("more", [[], ["case.sample=30"], ["case.since=2024-01-03"]])
@pytest.mark.parametrize("time", ["ts", "occurred_at"])
def test_late_events_keep_their_own_time(cli, time, more):
    log = daily_log(8).rename({"ts": time})
    log.write_parquet(cli.home / "log.parquet")
    for day, rows in enumerate(log.sample(fraction=1, shuffle=True, seed=1).iter_slices(150), 1):
        rows.write_parquet(cli.home / f"log/date=2024-01-0{day}/0.parquet", mkdir=True)
    whole, parts = (cli(*LOG, f"case.path={own}", *more) for own in ("log.parquet", "log"))
    assert whole.measures == parts.measures
