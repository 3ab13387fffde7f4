"""Whatever the input, a reader gives a result or an InputError."""

import gzip
import json
import subprocess
import sys
import zipfile
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.io import text
from recoeval.io.runs.judgments import read_judgments
from recoeval.io.runs.queries import read_slices, read_topics
from recoeval.io.runs.ranked import read_responses
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import Schema
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from tests.io.samples import lists, run_of, stored
from tests.support import ROOT

QUERIES = Ids(["q1", "1"])
NAMES = ["query", "id", "item", "items", "score", "scores", "rank", "text", "evidence", "system"]
WORDS = [*NAMES, "q1", "1", "0", "Q0", "2.5", "1,234", "nan", "NA", "", "é", "[1, 2]", "01/02/2024"]
MARKS = [*' \t,;|"#[]{}', "::", "\n", "\r", "\ufeff"]
words = st.sampled_from(WORDS)
soups = st.lists(st.sampled_from(WORDS + MARKS * 2), max_size=30).map("".join)
grids = st.builds(
    lambda rows, mark: "\n".join(map(mark.join, rows)),
    st.lists(st.lists(words, min_size=1, max_size=7), max_size=5),
    st.sampled_from([" ", "\t", ",", ";", "|", "::"]),
)
values = st.recursive(
    words | st.none() | st.booleans() | st.floats() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)
records = st.lists(
    st.fixed_dictionaries(
        {"query": st.sampled_from(["q1", 1])}, optional=dict.fromkeys(NAMES[2:], values)
    ),
    max_size=3,
)
documents = (values | records).map(json.dumps)


def read_in_every_way(path):
    for read in (
        lambda: read_judgments(path),
        lambda: lists(run_of(path, QUERIES)),
        lambda: read_responses(path, QUERIES, Ids(["1"]), "score", spoken=False),
        lambda: read_responses(path, Ids(["q1"]), Ids(), "rank", spoken=True),
        lambda: read_slices(path, QUERIES),
        lambda: read_topics(path, QUERIES),
    ):
        try:
            read()
        except InputError as error:
            assert path.name in error.place
            assert error.fix


@pytest.mark.parametrize(
    "contents", [soups | st.binary(), grids, documents], ids=["soup", "grid", "json"]
)
@given(data=st.data())
def test_no_text_crashes_a_reader(saved, contents, data):
    read_in_every_way(saved(data.draw(contents)))


@given(st.lists(values | soups, min_size=1, max_size=4))
def test_no_column_crashes_a_conversion(cells):
    table = read_table([{"id": 1, "x": cell} for cell in cells], Schema("x", {"id": ()}, ("id",)))
    for reading in ("ids", "texts", "numbers", "times", "years", "vectors"):
        with suppress(InputError):
            assert len(getattr(table, reading)("x")) == len(cells)
    with suppress(InputError):
        assert len(table.tags("x").rows) == len(cells)
    table.inferred("x")


@pytest.mark.parametrize("form", ["parquet", "xlsx", "db", "csv.gz"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, form):
    path = stored(form, ["qid", "doc"], [("q1", f"d{n}") for n in range(500)], tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=path.name):
        read_judgments(path)


CAPPED = """
import resource, sys
from recoeval.model.errors import InputError
from recoeval.io.runs.judgments import read_judgments
resource.setrlimit(resource.RLIMIT_DATA, (1200 << 20, 1200 << 20))
for path in sys.argv[1:]:
    try:
        read_judgments(path)
    except InputError as error:
        print(error.cause)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_oversized_input_is_refused_under_a_memory_cap(saved, tmp_path):
    block = gzip.compress(b"a" * text.MIB)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "query", 1
    book.save(tmp_path / "far.xlsx")
    with (
        zipfile.ZipFile(
            tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=3
        ) as zipped,
        zipped.open("xl/sharedStrings.xml", "w") as part,
    ):
        part.writelines([b" " * text.MIB] * 257)
    files = {
        saved(block * 4096, "4-gib.gz"): "over 100 times",
        saved(block * 65, "line.gz"): "longer than 64 MiB",
        saved("[" * 100_000, "deep.json"): "100 levels",
        saved('{"q": ' + "[" * 150 + "]" * 150 + "}", "less-deep.json"): "100 levels",
        saved("qid,doc" + ",x" * 20_000 + "\n", "wide.csv"): "20,000 columns",
        tmp_path / "far.xlsx": "spans more than",
        tmp_path / "big.xlsx": "unpacks to more than 256 MiB",
    }
    child = subprocess.run(
        [sys.executable, "-c", CAPPED, *files],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
        env={"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"},
    )
    assert child.returncode == 0, child.stderr
    for cause, expected in zip(child.stdout.splitlines(), files.values(), strict=True):
        assert expected in cause
