import csv
import io
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import Schema
from recoeval.model.corpus import Labels, Numbers, Tags
from recoeval.model.errors import InputError
from recoeval.model.hashing import hash_path

THINGS = Schema("catalogue", {"id": ("item_id",), "value": ()}, ("id",), setting="case.columns")
TEXTS = Schema(
    "transcripts",
    {"id": (), "raw": (), "text": ()},
    ("id", "text"),
    layouts=(("id", "raw", "text"), ("id", "text")),
    text="text",
)
NAN = float("nan")


def column(values):
    return read_table({"id": list(range(len(values))), "value": values}, THINGS)


def moment(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([" 1e3", "NA", "", "−2", "１２", "null"], [1000, NAN, NAN, -2, 12, NAN]),
        (["4,5", "1,234", "1.234", "1.234,5", "1\u00a0234,5"], [4.5, 1.234, 1234, 1234.5, 1234.5]),
        (["4.5", "1,234", "1.234", "1,234,567.5"], [4.5, 1234, 1.234, 1234567.5]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (pl.Series([0.1], dtype=pl.Float32), [0.1]),
        ([1, "2.5", None], [1, 2.5, NAN]),
    ],
)
def test_numbers(values, expected):
    np.testing.assert_array_equal(column(values).numbers("value"), expected)


def test_semicolons_settle_a_comma_before_three_digits(saved):
    assert read_table(saved("id;value\na;1,234\n"), THINGS).numbers("value").tolist() == [1.234]


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-31"],
        ["2024/1/31"],
        ["31.01.2024"],
        ["1/31/2024 12:00 AM"],
        ["31 Jan 2024"],
        ["January 31st, 2024"],
        ["Wed, 31 Jan 2024 00:00:00 GMT"],
        ["Tue Jan 30 17:00:00 -0700 2024"],
        ["01 31, 2024"],
        ["2024-01-31T00:00:00.000Z"],
        ["2024-01-30 19:00:00-05:00"],
        [20240131],
        [1706659200],
        ["1706659200000"],
        ["1706659200", "2020-01-01"],
        [1706659200 * 10**9],
        [date(2024, 1, 31)],
        pl.Series([date(2024, 1, 31)]),
        pl.Series([datetime(2024, 1, 31, 9)]).dt.replace_time_zone("Asia/Tokyo"),
    ],
    ids=str,
)
def test_dates(values):
    table = column(values)
    assert table.times("value")[0] == moment(2024, 1, 31)
    assert table.years("value")[0] == 2024


def test_partial_dates_and_counters():
    expected = [moment(1999, 1, 1), moment(1999, 5, 1), NAN]
    np.testing.assert_array_equal(column(["1999", "1999-05", "NA"]).times("value"), expected)
    assert column([1999, 2005]).times("value")[0] == moment(1999, 1, 1)
    assert column([1, 2, 2000]).times("value").tolist() == [1, 2, 2000]
    assert column(["01/02/2024", "13/02/2024"]).times("value")[0] == moment(2024, 2, 1)
    np.testing.assert_array_equal(column(["01/02/2024", "0000"]).years("value"), [2024, NAN])


@pytest.mark.parametrize(
    ("reading", "values", "message"),
    [
        ("numbers", ["12", "1,234"], "decimal or a thousands"),
        ("numbers", ["12", "about 5"], "not a number"),
        ("times", ["01/01/2024", "01/02/2024"], "day or the month first"),
        ("times", ["13/01/2024", "01/13/2024"], "other rows"),
        ("times", ["2024-01-31", "2024-02-30"], "not a date"),
        ("years", [1999, 45322], "spreadsheet"),
        ("ids", [1.0, 2.0**60], "too large"),
        ("vectors", ["[1, 2]", "[1]", "[3, 4]"], "has 1 numbers"),
        ("vectors", [[1.0, 2.0], [1.0, NAN]], "gap"),
    ],
)
def test_a_bad_value_is_refused_with_its_row(reading, values, message):
    with pytest.raises(InputError, match=f"(?s){message}.*row 2, column value"):
        getattr(column(values), reading)("value")


@pytest.mark.parametrize(
    "first",
    [
        "b|a",
        "b, a",
        "b;a;b",
        "['b', 'a']",
        '["b","a"]',
        "['b' 'a']",
        "{b,a}",
        ["b", "a"],
        {"a", "b"},
    ],
)
def test_tags(first):
    tags = column([first, None]).tags("value")
    assert [tags.value_of(0), tags.value_of(1)] == [["a", "b"], []]


def test_one_separator_serves_a_whole_column_of_tags():
    table = column(["Folk, World", "b|a", "NA", "(no genres listed)"])
    tags = table.tags("value")
    assert [tags.value_of(row) for row in range(4)] == [["Folk, World"], ["a", "b"], [], []]


@pytest.mark.parametrize(
    "first", ["[1, 0.5]", "[1.  0.5]", "1|0.5", [1, 0.5], np.array([1, 0.5])], ids=str
)
def test_vectors(first):
    assert column([first, None]).vectors("value").tolist() == [[1, 0.5], [0, 0]]


@pytest.mark.parametrize(
    ("values", "kind", "first"),
    [
        (["1.5", "NA"], Numbers, 1.5),
        (["01234", "10115"], Labels, "01234"),
        (["a|b", "c"], Tags, ["a", "b"]),
        (["Smith, J", "Lee"], Labels, "Smith, J"),
        (["NA", "EU"], Labels, "NA"),
        (["NA", "rock"], Labels, None),
        (["TRUE", "FALSE"], Labels, "true"),
        ([True, False], Labels, "true"),
    ],
)
def test_inferred_types(values, kind, first):
    field = column(values).inferred("value")
    assert (type(field), field.value_of(0)) == (kind, first)


def test_the_users_names_beat_the_usual_ones(saved):
    path = saved("id,SKU Code,price\n1,x,2\n")
    table = read_table(path, THINGS, {"id": "sku_code", "value": None})
    assert (table.ids("id").to_list(), table.others) == (["x"], ["price"])
    with pytest.raises(InputError, match="did you mean price"):
        read_table(path, THINGS, {"value": "prize"})
    with pytest.raises(InputError, match=r"case\.columns\.id=NAME"):
        read_table(saved("code,price\nx,2\n"), THINGS)


@pytest.mark.parametrize(
    "content",
    [
        'a|"Yes, sir|"Yes, sir\nb|he said no"|he said no"\n',
        'a "Yes, sir\nb he said no"\n',
        'a\t"Yes, sir\nb\the said no"\n',
        'id,text\na,"""Yes, sir"\nb,he said no"\n',
        '{"a": "\\"Yes, sir", "b": {"text": "he said no\\""}}',
    ],
)
def test_quotes_in_transcripts_join_no_lines(saved, content):
    assert read_table(saved(content), TEXTS).texts("text") == ['"Yes, sir', 'he said no"']


@given(
    st.lists(st.text('ab,;|" \t\n#', max_size=8), min_size=1, max_size=6),
    st.sampled_from([",", ";"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_reads_back(saved, texts, separator, quoting):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting)
    writer.writerows([("id", "value", "n"), *((f"i{n}", t, n) for n, t in enumerate(texts))])
    assert read_table(saved(out.getvalue()), THINGS).texts("value") == [t.strip() for t in texts]


def test_a_pandas_index_gaps_and_zones():
    frame = pd.DataFrame(
        {
            "id": [7.0, 8.0],
            "value": pd.to_datetime(["2024-01-31 01:00+01:00", None]),
            "plays": pd.array([1, None], dtype="Int64"),
            "kind": pd.Categorical(["x", None]),
        }
    ).set_index("id")
    table = read_table(frame, THINGS)
    assert (table.ids("id").to_list(), frame.index.name) == (["7", "8"], "id")
    np.testing.assert_array_equal(table.times("value"), [moment(2024, 1, 31), NAN])
    assert [table.inferred(name).value_of(0) for name in table.others] == [1, "x"]


def test_a_sqlite_table_is_found_or_named_and_the_file_untouched(tmp_path):
    path = tmp_path / "my data?.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "CREATE TABLE a (id); INSERT INTO a VALUES (7.0), ('007'); CREATE TABLE notes (x);"
            'CREATE TABLE "b c" (item_id, value); INSERT INTO "b c" VALUES (1, 2);'
        )
    before = path.read_bytes()
    assert read_table(f"{path}#a", THINGS).ids("id").to_list() == ["7", "007"]
    assert len(read_table(path, Schema("x", {"value": ()}, ("value",)))) == 1
    with pytest.raises(InputError, match="several tables"):
        read_table(path, THINGS)
    with pytest.raises(InputError, match="did you mean notes"):
        read_table(f"{path}#note", THINGS)
    assert path.read_bytes() == before
    assert hash_path(tmp_path / "my data?.db#a") != hash_path(tmp_path / "my data?.db#b c")


def test_a_sheet_with_a_title_beside_a_sheet_of_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Export"],
        [],
        [None, "ID", "Value"],
        [None, 7, date(2024, 1, 31)],
        [None, "007", "x"],
    ):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx", THINGS)
    assert table.ids("id").to_list() == ["7", "007"]
    assert table.take(np.array([0])).times("value").tolist() == [moment(2024, 1, 31)]
    with pytest.raises(InputError, match=r"a\.xlsx#Data, row 5"):
        table.times("value")
