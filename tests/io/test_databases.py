"""Databases as sources, against a real PostgreSQL server and real DuckDB and SQLite files."""

import sqlite3
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from types import SimpleNamespace
from urllib.parse import quote

import duckdb
import polars as pl
import pytest

from recoeval.io.tables.opening import source_at
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import Schema
from recoeval.io.tables.sources import Rows
from recoeval.model.errors import InputError
from tests.postgres import PASSWORD

THINGS = Schema("things", {"id": ()}, ("id",))
UUID = "0a1b2c3d-0000-4000-8000-00000000000f"
NOON = datetime(2024, 1, 31, 12, tzinfo=UTC).timestamp()
ALL = ["postgres", "duckdb", "sqlite"]
every_database = pytest.mark.parametrize("database", ALL, indirect=True)
typed_databases = pytest.mark.parametrize("database", ALL[:2], indirect=True)


@pytest.fixture
def database(request, tmp_path):
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        return SimpleNamespace(kind="postgres", place=server.url, run=server.run)
    path, is_duckdb = tmp_path / "shop.db", request.param == "duckdb"

    def run(sql):
        with closing((duckdb if is_duckdb else sqlite3).connect(path)) as connection:
            (connection.execute if is_duckdb else connection.executescript)(sql)

    return SimpleNamespace(kind=request.param, place=str(path), run=run)


def rows(place, sql=None, **wanted):
    source = source_at(place, sql)
    return source.collect(source.scan(Rows(**wanted)))


def failure(place, sql=None):
    with pytest.raises(InputError) as caught:
        rows(place, sql)
    assert PASSWORD not in str(caught.value)
    return str(caught.value)


@typed_databases
def test_real_column_types(database):
    json = "jsonb" if database.kind == "postgres" else "json"
    database.run(f"""
        CREATE TYPE mood AS ENUM ('glad', 'sad');
        CREATE TABLE things (id bigint, u uuid, long numeric(30, 2), price numeric(6, 2),
            code char(5), mood mood, day date, plain timestamp, zoned timestamptz, ends timestamp,
            sold boolean, tags text[], keys uuid[], vector numeric(3, 1)[], data {json},
            took interval, weight real);
        INSERT INTO things VALUES (9007199254740993, '{UUID}', 12345678901234567890100, 7.50, 'ab',
            'sad', '2024-01-31', '2024-01-31 12:00', '2024-01-31 14:00+02', 'infinity', true,
            ARRAY['x', 'y, z'], ARRAY['{UUID}'::uuid], ARRAY[0.5, 1], '{{"a": {{"b": "deep"}}}}',
            '1 day', 0.1);
        INSERT INTO things (id) VALUES (1);
    """)
    table = read_table(f"{database.place}#things", THINGS)
    texts = {"u": UUID, "long": "12345678901234567890100", "price": "7.5", "code": "ab"}
    for name, text in (texts | {"mood": "sad", "sold": "true", "took": "1 day"}).items():
        assert table.strings(name).to_list() == [None, text]
    assert table.ids("id").to_list() == ["1", "9007199254740993"]
    assert [table.times(name)[1] for name in ("day", "plain", "zoned")] == [
        NOON - 43200,
        NOON,
        NOON,
    ]
    assert table.raw("ends").to_list() == [None, None]
    assert table.members("tags")[0] == ["x", "y, z"] and table.members("keys")[0] == [UUID]
    assert table.vectors("vector").tolist() == [[0, 0], [0.5, 1]]
    assert table.numbers("weight")[1] == 0.1
    source = source_at(database.place, "SELECT data FROM things WHERE id > 1")
    assert read_table(source, THINGS, {"id": "data.a.b"}).ids("id").to_list() == ["deep"]


def test_a_domain_is_read_as_its_base_type(postgres):
    postgres.run("CREATE DOMAIN moment AS timestamptz; CREATE TABLE t (at moment);")
    assert rows(f"{postgres.url}#t").schema["at"] == pl.Datetime("us", "UTC")


@typed_databases
def test_tables_are_found_by_any_name(database):
    database.run("""
        CREATE SCHEMA "My Shop"; CREATE TABLE "My Shop"."Events" AS SELECT 1 AS id;
        CREATE TABLE events AS SELECT 2 AS id; CREATE VIEW "Recent" AS SELECT 3 AS id;
        CREATE TABLE "a.b""; --@#%" AS SELECT 4 AS id, 5 AS "x"" $1 %s ?";
    """)
    names = {"My Shop.Events": 1, '"My Shop"."Events"': 1, "My%20Shop.Events": 1, "events": 2}
    for name, number in (names | {"recent": 3, quote('a.b"; --@#%'): 4}).items():
        assert rows(f"{database.place}#{name}")["id"].to_list() == [number]
    odd = 'x" $1 %s ?'
    assert (
        rows(f"{database.place}#{quote('a.b')}%22; --@%23%", window=(odd, None, None))[odd][0] == 5
    )
    assert "did you mean events" in failure(f"{database.place}#evnts")
    assert "several tables" in failure(database.place)
    assert "remove #events" in failure(f"{database.place}#events", "SELECT 1")


@every_database
@pytest.mark.parametrize("ending", ["", ";", " -- it's; so", "; -- done\n", "; /* ; */ ;\n"])
def test_the_query_stays_the_users_text(database, ending):
    database.run("CREATE TABLE t (id text); INSERT INTO t VALUES ('a%');")
    sql = f"""WITH x AS (SELECT * FROM t) SELECT id, '$1 %s ?;--' AS "a;" FROM x /* ; */
        WHERE id LIKE 'a%'{ending}"""
    assert rows(database.place, sql, window=("id", None, None)).rows() == [("a%", "$1 %s ?;--")]


@every_database
def test_the_query_can_only_read(database, tmp_path):
    database.run("CREATE TABLE t (id int); INSERT INTO t VALUES (1);")
    refused = ["DELETE FROM t RETURNING id", "SELECT 1; DELETE FROM t", "SELECT $1 AS id", ""]
    refused += [f"COPY t TO '{tmp_path}/out.csv'", "WITH d AS (DELETE FROM t RETURNING id) TABLE d"]
    if database.kind != "sqlite":  # Its comments do not nest.
        refused += ["SELECT 1 /* /* */ ' */) t; COMMIT; DELETE FROM t; SELECT * FROM (SELECT 1 --'"]
    if database.kind == "postgres":
        database.run("""CREATE FUNCTION wipe() RETURNS int LANGUAGE sql
            AS 'DELETE FROM t RETURNING id'""")
        assert "read-only" in failure(database.place, "SELECT wipe()")
    if database.kind == "duckdb":
        (tmp_path / "other.csv").write_text("id\n1\n")
        assert "disabled" in failure(database.place, f"FROM '{tmp_path}/other.csv'")
        settings = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
        assert rows(database.place, settings)["value"].to_list() == ["false", "false"]
    assert "nowhere" in failure(database.place, "SELECT id,\n nowhere FROM t")
    for sql in refused:
        assert "case.sql" in failure(database.place, sql)
    assert len(rows(f"{database.place}#t")) == 1 and not (tmp_path / "out.csv").exists()


@every_database
def test_the_database_applies_the_window(database):
    forms = {
        "bigint": lambda t: t,
        "numeric(20, 1)": lambda t: t * 1000,
        "int8": lambda t: t * 10**9,
    }
    forms |= dict.fromkeys(
        ("text", "date", "timestamp", "timestamptz"),
        lambda t: f"'{datetime.fromtimestamp(t, UTC):%Y-%m-%d %H:%M:%S}+00'",
    )
    midnight = int(NOON) - 43200
    for number, (kind, spell) in enumerate(forms.items()):
        values = ", ".join(f"({n}, {spell(midnight + n * 86400)})" for n in range(-9, 10))
        database.run(f"""CREATE TABLE t{number} (id int, ts {kind});
            INSERT INTO t{number} VALUES {values}, (99, NULL);""")
        source = source_at(f"{database.place}#t{number}")
        for since, until, inside in ((0, 2, {0, 1, 2}), (8, None, {8, 9}), (None, -9, {-9})):
            ends = (None if day is None else midnight + day * 86400 for day in (since, until))
            wanted = Rows(columns=["id"], window=("ts", *ends))
            found = source.collect(source.scan(wanted))
            assert found.columns == ["id"] and inside | {99} <= set(found["id"]), kind
            assert len(found) == source.size(wanted) <= len(inside) + 3, kind
        del source


@every_database
def test_a_window_keeps_the_times_that_it_cannot_judge(database):
    database.run("""CREATE TABLE t (day int, written text);
        INSERT INTO t VALUES (20240131, '31/01/2024'), (7, '1706702400');""")
    for name in ("day", "written"):
        assert len(rows(f"{database.place}#t", window=(name, NOON - 86400, NOON))) == 2


def test_every_pass_sees_one_snapshot_and_the_transaction_ends(postgres):
    postgres.run("CREATE TABLE t AS SELECT date '2024-01-31' AS day;")
    source = source_at(f"{postgres.url}#t")
    postgres.run("INSERT INTO t VALUES ('2024-02-01');")
    for wanted in (Rows(), Rows(window=("day", 0, None)), Rows()):
        assert source.collect(source.scan(wanted)).rows() == [(date(2024, 1, 31),)]
    del source
    postgres.run("SET lock_timeout = '20s'; DROP TABLE t;")


def test_a_connection_lost_in_mid_read_is_an_error(postgres):
    source, seen = source_at(postgres.url, "SELECT generate_series(1, 2000000) AS id"), []

    def take(batch):
        seen.append(len(batch))
        postgres.run("""SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity
            WHERE datname = current_database() AND pid != pg_backend_pid()""")

    with pytest.raises(InputError, match=r"(?s)cannot read the database.*run again"):
        source.collect(source.scan(Rows()).sink_batches(take, chunk_size=1000, lazy=True))
    assert 0 < sum(seen) < 2_000_000


@typed_databases
def test_rows_come_in_one_order_whichever_columns_are_fetched(database, monkeypatch):
    monkeypatch.setattr("recoeval.io.tables.databases._BATCH_ROWS", 2)
    database.run("""CREATE TABLE t (n numeric(4), name text, "^a.*$" int);
        INSERT INTO t VALUES (10, 'a', 4), (9, 'a', 2), (9, NULL, 3), (9, 'B', 1);""")
    source = source_at(f"{database.place}#t")
    scan = source.scan(Rows())
    assert source.collect(scan).to_series(2).to_list() == [1, 2, 3, 4]
    queries, fetch = [], source._fetch
    monkeypatch.setattr(source, "_fetch", lambda *own: queries.append(own[0]) or fetch(*own))
    assert source.collect(scan.select("name").head(3))["name"].to_list() == ["B", "a", None]
    assert 'AS "name"' in queries[0] and 'AS "n"' not in queries[0]
    assert source.collect(scan.filter(pl.col("n") == "9").select(pl.len())).item() == 3


def test_the_spellings_of_a_url_and_a_password(postgres, monkeypatch, tmp_path):
    postgres.run("CREATE TABLE t AS SELECT 1 AS id;")
    address = f"127.0.0.1:{postgres.port}/{postgres.name}"
    for scheme in ("postgres", "postgresql+psycopg2"):
        assert len(rows(f"{scheme}://shop:{PASSWORD}@{address}?sslmode=disable#t")) == 1
    assert len(rows(f"postgresql://{address}?user=shop&password={PASSWORD}#t")) == 1
    for number, password in enumerate(("p@ss#1x", "p/ss:w0rd", "100%zz", "p@s/s w0rd")):
        user = f"{postgres.name}_{number}"
        postgres.run(f"CREATE ROLE {user} LOGIN PASSWORD '{password}' IN ROLE pg_read_all_data;")
        assert len(rows(f"postgresql://{user}:{quote(password, safe='')}@{address}#t")) == 1
    for number, password in ((1, "p/ss:w0rd"), (2, "100%zz")):
        assert len(rows(f"postgresql://{postgres.name}_{number}:{password}@{address}#t")) == 1
    bare = f"postgresql://shop@{address}#t"
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))
    assert "no password" in failure(bare)
    (tmp_path / "pgpass").touch(0o600)
    (tmp_path / "pgpass").write_text(f"127.0.0.1:*:*:shop:{PASSWORD}\n")
    assert len(rows(bare)) == 1
    monkeypatch.setenv("PGPASSWORD", "wrong-one-9")
    assert "authentication failed" in failure(bare)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    (tmp_path / "pgpass").unlink()
    assert len(rows(bare)) == 1


@pytest.mark.parametrize(
    ("start", "advice"),
    [
        (f"jdbc:postgresql://shop:{PASSWORD}", "remove jdbc:"),
        (f"mysql+pymysql://shop:{PASSWORD}", "export any other database"),
        (f"postgresql://shop:{PASSWORD}@127.0.0.1/x", "%40"),
        (f"postgresql://shop:{PASSWORD}@127.0.0.1#x", "%40"),
    ],
)
def test_a_url_that_is_not_read(start, advice):
    assert advice in failure(f"{start}@127.0.0.1:1/shop#t")


@typed_databases
def test_a_missing_driver_gives_the_install_command(database, monkeypatch):
    database.run("CREATE TABLE t (id int);")
    for name in ("duckdb", "adbc_driver_postgresql"):
        monkeypatch.setitem(sys.modules, name, None)
    assert f"pip install '.[{database.kind}]'" in failure(f"{database.place}#t")
