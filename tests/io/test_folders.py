"""A folder of files gives the table of one clean file, or an error that names the file."""

import gzip
import pickle
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from recoeval.cases.logs.periods import LogColumns
from recoeval.cases.logs.reading import read_log_table
from recoeval.config.overrides import parse_override
from recoeval.io.folders import expanded, lies_in
from recoeval.io.tables.dates import as_seconds
from recoeval.io.tables.opening import source_at
from recoeval.io.tables.sources import PLACE, Rows
from recoeval.model.errors import InputError
from recoeval.model.places import name_of
from tests.lakes import daily_log, write_days

TIME = pl.col("ts")
DRIFTS = {
    "int32 ids": lambda day: day.cast({"user_id": pl.Int32, "item_id": pl.UInt16}),
    "float ids": lambda day: day.cast({"user_id": pl.Float64, "item_id": pl.Float32}),
    "text ids": lambda day: day.cast({"user_id": pl.String, "item_id": pl.Decimal(12, 2)}),
    "categories": lambda day: day.cast({"user_id": pl.String}).cast({"user_id": pl.Categorical}),
    "float32 ratings": lambda day: day.cast({"rating": pl.Float32}),
    "reordered": lambda day: day.select(reversed(day.columns)),
    "respelled": lambda day: day.rename({"user_id": "UserID", "ts": "TS"}),
    "added": lambda day: day.with_columns(pl.lit([1]).alias("tags"), device=pl.lit("tv")),
    "ms": lambda day: day.cast({"ts": pl.Datetime("ms")}),
    "zone": lambda day: day.with_columns(
        TIME.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")
    ),
    "epoch ms": lambda day: day.with_columns(TIME.dt.epoch("ms")),
    "epoch int32": lambda day: day.with_columns(TIME.dt.epoch("s").cast(pl.Int32)),
    "epoch floats": lambda day: day.with_columns(TIME.dt.epoch("s") * 1.0),
    "text times": lambda day: day.with_columns(
        (TIME + timedelta(hours=2)).dt.to_string("%FT%T+02:00")
    ),
}


def values(place):
    table = read_log_table(place, columns=LogColumns())
    ids = [table.ids(role).to_list() for role in ("user", "item")]
    return [*ids, table.numbers("rating").tolist(), table.times("time").tolist()]


def refusal(place):
    with pytest.raises(InputError) as caught:
        values(place)
    return str(caught.value)


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    daily_log(14).write_parquet("clean.parquet")
    return write_days(Path("log"), daily_log(14))


@pytest.mark.parametrize("drifts", [*([name] for name in DRIFTS), list(DRIFTS)], ids=" ".join)
def test_drifting_columns_give_the_clean_files_values(log, drifts):
    for file, name in zip(log if drifts[1:] else log[5:], drifts, strict=False):
        DRIFTS[name](pl.read_parquet(file)).write_parquet(file)
    assert values("log") == values("clean.parquet")
    source, since = source_at("log"), datetime(2024, 1, 6, 12, tzinfo=UTC).timestamp()
    rows = source.collect(source.scan(Rows(window=("ts", since, since + 3 * 86_400))))
    inside = [time for time in values("log")[3] if since <= time <= since + 3 * 86_400]
    assert set(inside) <= set(as_seconds(rows["ts"])) and len(rows) < 3 * len(inside)


def test_text_files_of_any_dialect_may_stand_among_parquet(log):
    for at, (name, mark) in enumerate([("a.csv", ","), ("a.tsv", "\t"), ("a.csv.gz", ";")]):
        day = pl.read_parquet(log[at]).cast({"user_id": pl.Float64})
        text = ("Daily export\n\n" * at + day.write_csv(separator=mark)).encode()
        log[at].with_name(name).write_bytes(gzip.compress(text) if "gz" in name else text)
        log[at].unlink()
    log[4].rename(log[4].with_name("000000_0"))
    for name in ("_SUCCESS", ".a.crc", "a.crc", "README.md", "_logs/a.csv", ".git/a.csv"):
        Path("log", name).parent.mkdir(exist_ok=True)
        Path("log", name).write_text("user_id,item_id\n1,2\n")
    Path("log/empty.parquet").touch()
    Path("log/header.csv").write_text("user_id,item_id\n")
    pl.DataFrame(schema={"other": pl.Int8}).write_parquet("log/no-rows.parquet")
    assert values("log") == values("clean.parquet")


def test_files_without_a_header_lose_no_row(log):
    for file in log:
        pl.read_parquet(file).write_csv(file.with_suffix(".csv"), include_header=False)
    assert values("log/*/*.csv") == values("clean.parquet")


def test_partition_keys_are_text_columns_and_files_are_in_natural_order(tmp_path):
    for user, item in (("10", "c"), ("007", "b"), ("a%2Fb", "e"), ("2", "a")):
        (folder := tmp_path / f"user_id={user}" / "shop=__HIVE_DEFAULT_PARTITION__").mkdir(
            parents=True
        )
        pl.DataFrame({"item": [item]}).write_parquet(folder / "0.parquet")
    table = read_log_table(tmp_path, columns=LogColumns())
    assert table.ids("user").to_list() == ["2", "007", "10", "a/b"]
    assert table.raw("shop").null_count() == 4


def test_nested_columns_drift_by_name(tmp_path):
    for at, cell in enumerate([{"a": 1, "b": 2}, {"b": 3, "a": 4}, {"c": "x", "a": 5}]):
        pl.DataFrame({"more": [cell]}).write_parquet(tmp_path / f"{at}.parquet")
    assert source_at(tmp_path).head(3)["more"].struct["a"].to_list() == [1, 4, 5]


def test_a_glob_reads_its_matches_alone(log):
    Path("log/notes.tmp").write_text("unrelated")
    days = daily_log(14).filter(TIME.dt.day().is_in([2, 11]))
    for pattern in ("log/date=*-{02,11}/*.parquet", "log/*-{0[2],11}", "**/*-{02,11}/**/p*"):
        assert values(pattern)[0] == days["user_id"].cast(pl.String).to_list()
        assert [file for file in log if lies_in(file, Path(pattern))] == [log[1], log[10]]
        assert len(expanded(Path(pattern))) == 2
    assert "no data file" in refusal("log/date=2031*")


@pytest.mark.parametrize("place", ["log", "log/**/*.parquet", "log/*/*"])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("_temporary/0/part-0.parquet", "still writing"),
        ("date=2024-01-03/part-1.parquet.tmp", "still being written"),
        ("date=2024-01-03/.part-1.parquet.inprogress.3f2a", "still being written"),
        ("date=2024-01-03/part-1.parquet", "cut short"),
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_unfinished_files_and_table_formats_are_refused(log, place, name, cause):
    Path("log", name).parent.mkdir(parents=True, exist_ok=True)
    Path("log", name).write_bytes(log[0].read_bytes()[:-30])
    assert cause in refusal(place)
    if cause in ("Delta", "Iceberg"):
        assert cause in refusal(log[0].parent)


def test_the_last_partition_needs_the_mark_that_all_others_have(log):
    for file in log[:-1]:
        file.with_name("_SUCCESS").touch()
    assert "date=2024-01-14" in refusal("log")
    log[-1].with_name("_SUCCESS").touch()
    assert values("log") == values("clean.parquet")


def test_a_csv_cut_anywhere_in_its_last_row_is_refused(tmp_path):
    text = 'user_id,item_id,rating,ts\n1,2,3,1700000000\n1,"3",4,1700000001\n'
    (tmp_path / "a.csv").write_text(text)
    for cut in range(1, 19):
        (tmp_path / "b.csv").write_text(text[:-cut])
        assert "b.csv" in refusal(tmp_path)
    (tmp_path / "a.csv").unlink()
    (tmp_path / "b.csv").write_text(text[:-12])
    assert "middle of a row" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda day: day.drop("user_id"), "has no column 'user_id'"),
        (lambda day: day.with_columns(rating=pl.lit("good")), "row 1, column rating"),
        (lambda day: day.with_columns(user_id=pl.lit(2.0**60)), "too large for a float"),
        (lambda day: day.drop("ts").with_columns(item_id=None), "item is missing"),
    ],
)
def test_a_fault_names_its_file(log, edit, said):
    edit(pl.read_parquet(log[6])).write_parquet(log[6])
    assert said in (error := refusal("log")) and str(log[6]) in error


@pytest.mark.parametrize("change", [Path.unlink, lambda own: daily_log(1)[:3].write_parquet(own)])
def test_a_file_that_changes_between_two_passes_is_refused(log, change):
    source = source_at("log")
    source.collect(rows := source.scan(Rows()))
    change(log[3])
    with pytest.raises(InputError, match=r"date=2024-01-04/part-0\.parquet"):
        source.collect(rows)


def test_a_window_skips_old_files_and_keeps_late_events(log):
    late = daily_log(14).tail(1)
    pl.concat([pl.read_parquet(log[2]), late]).write_parquet(log[2])
    # Only its footer is whole, so reading its rows would fail.
    whole = log[0].read_bytes()
    log[0].write_bytes(whole[:4] + bytes(200) + whole[204:])
    source = pickle.loads(pickle.dumps(source_at("log")))
    wanted = Rows(["user_id"], ("ts", datetime(2024, 1, 13, tzinfo=UTC).timestamp(), None))
    rows = source.collect(source.scan(wanted))
    assert rows.columns == ["user_id", PLACE]
    assert len(rows) == 1 + len(daily_log(14).filter(TIME.ge(date(2024, 1, 13))))
    assert source.size(wanted) == 1 + 3 * len(daily_log(1))
    assert str(log[0]) in refusal("log")


@pytest.mark.parametrize(
    "place",
    [
        *map(Path, ["a/log", "log.csv.gz", "a/log/date=2024-*/*.parquet", "log/year=1/*"]),
        *("s3://b/log/", "s3://b/log/**/*.csv", "postgresql://u:p?#w@h/db?password=x#log"),
    ],
)
def test_a_case_is_named_after_its_data(place):
    assert name_of(place) == "log"


@pytest.mark.parametrize(
    "places",
    [
        ["{a,b}/*.csv"],
        ["[ab]*.csv"],
        ["log/date=1-{01,02}/*", "log/*.{csv,tsv}"],
        ["s3://b/date=1", "s3://b/date=2"],
        ["postgresql://one:5432,two:5432/shop"],
        ["postgresql://u:007@h/shop?sslmode=require&a=1.10#log"],
    ],
)
def test_an_override_keeps_a_glob_or_an_address_whole(places):
    assert parse_override(f"case.path={','.join(places)}", list).values == tuple(places)
