"""A log in a database, from the first run to a gated pull request."""

import re
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from random import Random

import duckdb
import polars as pl
import pytest

from tests.journeys.test_init import commit, git, harm, pull_request, run_step, steps  # noqa: F401
from tests.journeys.test_manual import FENCE, run_block
from tests.postgres import PASSWORD
from tests.support import ROOT

JOB = ("case=interactions", "case.name=shop", "drift=none", "retriever=item_knn")
EVENTS = "id int, user_id bigint, item_id char(8), rating numeric(3, 1), ts timestamptz"
ITEMS = "item_id text, price numeric(6, 2), in_stock boolean, brand text"
USERS = "user_id bigint, age int"


@pytest.fixture
def places(cli, postgres):
    """The same three tables in every kind of source. Many of a user's events share a time."""
    random, start = Random(0), datetime(2024, 1, 1)
    events = [
        (n, random.randrange(60), f"p{random.randrange(40)}", random.randrange(2, 11) / 2, when)
        for n in range(900)
        for when in [f"{start + timedelta(hours=36 * random.randrange(12))}+00:00"]
    ]
    items = [(f"p{n}", n * 2.5, n % 3 > 0, f"b{n % 4}" if n else None) for n in range(40)]
    users = [(n, 18 + n) for n in range(60)]
    tables = {"events": (EVENTS, events), "items": (ITEMS, items), "users": (USERS, users)}
    for name, (columns, rows) in tables.items():
        frame = pl.DataFrame(rows, re.findall(r"(\w+) [a-z]", columns), orient="row")
        frame.write_csv(f"{name}.csv")
        pl.read_csv(f"{name}.csv", try_parse_dates=True).write_parquet(f"{name}.parquet")
        postgres.load(name, columns, frame.sample(fraction=1, shuffle=True, seed=1))
        with duckdb.connect("shop.duckdb") as file:
            file.execute(f"CREATE TABLE {name} AS FROM '{name}.parquet' ORDER BY ALL DESC")
        with closing(sqlite3.connect("shop.db")) as file, file:
            file.execute(f"CREATE TABLE {name} ({columns.replace('boolean', 'text')})")
            cells = frame.cast({pl.Boolean: pl.String}).rows()
            file.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * frame.width)})", cells)
    return ["{}.csv", "{}.parquet", postgres.url + "#{}", "shop.duckdb#{}", "shop.db#{}"]


def tables_in(place):
    names = {"path": "events", "items": "items", "users": "users"}
    return [f"case.{key}='{place.format(name)}'" for key, name in names.items()]


def assert_no_file_holds(folder, *secrets):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert any("baselines" in file.parts for file in files)
    assert not [
        file for file in files for secret in secrets if secret.encode() in file.read_bytes()
    ]


@pytest.mark.parametrize(
    "settings",
    [
        "case.split=time",
        "case.split=leave_last case.min_rating=2",
        "case.split=next_item case.since=2024-01-04 case.until=2024-01-16",
        "case.split=random case.since=-9d",
        "case.sample=20 case.since=2024-01-04 case.cutoff=2024-01-14",
        "case.sample=20 case.split=leave_last",
    ],
)
def test_the_same_rows_give_the_same_report_from_every_source(cli, places, settings):
    reports = [cli(*JOB, *tables_in(place), *settings.split()).json for place in places]
    for place, report in zip(places, reports, strict=True):
        # Only a plain file's audit counts the rows outside the window, since it reads them.
        audit = report["case"]["audit"]
        audit["rows"] -= sum(audit["dropped"].pop(k, 0) for k in ("before_since", "from_until_on"))
        assert report == reports[0], place


def test_a_system_gets_the_further_columns_of_a_sampled_table(cli, places):
    cli.write(
        "latest.py",
        """
        class Latest:
            def prepare(self, context):
                rows = context.scan().sort("id", descending=True).collect()
                self.items = rows["item_id"].unique(maintain_order=True).to_list()

            def retrieve(self, query, depth):
                return [item for item in self.items if item not in query.seed_items][:depth]
        """,
    )
    job = (*JOB[:-1], "retriever=python", "retriever.target=latest:Latest", "case.sample=20")
    reports = [cli(*job, *tables_in(place)).json for place in places[1:4]]
    assert reports[0]["system"]["measures"]["ndcg@10"] > 0 and reports == reports[:1] * 3


def test_a_query_gives_the_report_of_its_rows(cli, places):
    pl.read_csv("events.csv").filter(pl.col("item_id").str.starts_with("p1")).write_csv("some.csv")
    expected = cli(*JOB, "case.path=some.csv").json
    sql = "case.sql=\"SELECT * FROM events WHERE item_id LIKE 'p1%'; -- some\""
    for place in places[2:]:
        assert cli(*JOB, f"case.path='{place.removesuffix('#{}')}'", sql).json == expected
    assert "needs a database" in cli(*JOB, "case.path=some.csv", sql, code=2).err


def test_rows_without_times_have_no_last_one_in_a_database(cli, places):
    job = (*JOB, *tables_in(places[2]), "case.split=leave_last")
    assert "case.columns.time" in cli(*job, "case.columns.time=none", code=2).err
    cli(*job, "case.columns.time=id")


def test_impressions(cli, postgres):
    rows = [
        (r, f"u{r % 7}", f"p{(r + p) % 9}", p, r % 4 == p) for r in range(40) for p in (1, 2, 3)
    ]
    names = ["request_id", "user_id", "item_id", "position", "clicked"]
    (shown := pl.DataFrame(rows, names, orient="row")).write_csv("shown.csv")
    columns = "request_id int, user_id text, item_id text, position int, clicked boolean"
    postgres.load("shown", columns, shown.reverse())
    job = ("case=impressions", "case.name=shop", "drift=none")
    expected = cli(*job, "case.path=shown.csv").json
    assert cli(*job, f"case.path='{postgres.url}#shown'").json == expected
    assert cli(*job, f"case.path='{postgres.url}'", "case.sql='TABLE shown'").json == expected


def test_a_password_reaches_no_file_and_a_new_one_changes_nothing(cli, places, postgres):
    job = ("case=interactions", "case.name=shop")
    first = cli(*job, *tables_in(places[2]), "drift=none")
    accepted = cli("accept")
    other = f"{postgres.name}_reader"
    postgres.run(f"CREATE ROLE {other} LOGIN PASSWORD 'an0ther-one' IN ROLE pg_read_all_data")
    moved = f"postgres://{other}:an0ther-one@localhost:{postgres.port}/{postgres.name}"
    gated = cli(*job, *tables_in(moved + "?hostaddr=127.0.0.1#{}"), "drift=gate")
    assert gated.verdict["status"] == "unchanged"
    assert gated.json["fingerprints"] == first.json["fingerprints"]
    failed = cli(*job, f"case.path='{postgres.url}x#events'", code=2)
    assert "does not exist" in failed.err
    for outcome in (first, accepted, gated, failed):
        assert not re.search(f"{PASSWORD}|an0ther", outcome.out + outcome.err)
    assert_no_file_holds(cli.home, PASSWORD, "an0ther")


@pytest.mark.slow
def test_from_a_table_to_a_gated_pull_request(cli, postgres, pull_request, monkeypatch):  # noqa: F811
    """Follows docs/recommender.md, and then runs the workflow's Gate step."""
    guide = (ROOT / "docs/recommender.md").read_text().partition("## From a click log")[0]
    start, case, connect, *rest = (body for *_, body in FENCE.findall(guide))
    run_block(cli, start)
    data = cli.home / "experiments/data/recommender"
    orders = pl.read_csv(data / "orders.csv")
    old = pl.col("date") < "2025-03-25"
    postgres.load("orders", "ordered_at date, customer text, sku text", orders.filter(old))
    products = pl.read_csv(data / "products.csv")
    postgres.load("products", "sku text, title text, department text", products)
    experiment = cli.home / "experiments/my_recommender.yaml"
    experiment.write_text(re.sub(r"(?m)^case:\n(  .*\n)+", case, experiment.read_text()))
    export, delete = connect.splitlines()
    monkeypatch.setenv(re.match(r"export (\w+)=postgresql://", export)[1], postgres.url)
    for block in (delete, *rest):
        run_block(cli, block)
    assert not data.exists()
    assert "adbc-driver-postgresql" in cli("extras").out
    assert steps(cli)["Gate"]["env"]["DATABASE_URL"] == "${{ secrets.DATABASE_URL }}"
    code, summary = pull_request()
    assert code == 0, summary
    commit(to_main=True)

    postgres.append("orders", orders.filter(~old))
    code, summary = pull_request()
    assert code == 0, summary
    # A change cannot pass by testing fewer rows.
    whole = experiment.read_text()
    fewer = "\n  sql: SELECT * FROM orders WHERE customer < 'c010'\n"
    experiment.write_text(whole.replace("#orders\n", fewer))
    harm(cli, "recommender")
    assert pull_request()[0] == 1
    experiment.write_text(whole)
    harm(cli, "recommender")
    code, summary = pull_request()
    assert code == 1 and "Regressed" in summary and PASSWORD not in summary
    assert_no_file_holds(cli.home, PASSWORD)

    # A fork's pull request gets an empty secret.
    monkeypatch.setenv("DATABASE_URL", "")
    assert "is empty" in cli("experiment=my_recommender", "drift=gate", code=2).err
