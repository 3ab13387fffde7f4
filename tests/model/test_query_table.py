"""A column of the query table is declared once, and everything else follows from that."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

from recoeval.model import columns
from recoeval.model.arrays import Ragged
from recoeval.model.case import Judgments, Queries
from recoeval.model.columns import Column, ColumnTable, Items
from recoeval.model.ids import Ids
from tests.release.running import commands
from tests.support import ROOT

VISIBLE = """
    utterances: Annotated[
        Any, Column(JSON, "queries", ("turns", "turns"), "utterances", read=True, stored=True)
    ] = None

    @property
    def user_ids("""
HIDDEN = """
    wanted_tools: Annotated[
        Any, Column(JSON, "judgments", ("wanted", "wanted"), "wanted_tools", read=True, stored=True)
    ] = None


COLUMNS ="""
OWN = """
import json, sys

def case(said="hello", tool="secret_tool", has_columns=True):
    rows = [
        {"id": "a", "text": "?", "utterances": [said], "wanted_tools": [tool]},
        {"id": "b", "text": "?", "utterances": ["hi", "and?"], "wanted_tools": ["x", "y"]},
        {"id": "c", "text": "?", "utterances": [], "wanted_tools": []},
    ]
    if not has_columns:
        rows = [{"id": row["id"], "text": "?"} for row in rows]
    return {"queries": rows[::-1], "judgments": {name: {"d": 1} for name in "abc"}}

def select(query, candidates):
    assert not hasattr(query, "wanted_tools")
    return {"items": ["d"], "text": json.dumps(query.utterances)}

def tools(query, response, judgments, wanted_tools):
    return len(wanted_tools)

if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps({"items": ["d"], "text": line}), flush=True)
"""
CASE = ["case=python", "case.target=own:case", "drift=none", "output.format=json"]
JOB = [*CASE, "strategy=python", "strategy.target=own:select"]


@pytest.fixture
def extended(tmp_path):
    """Runs jobs under a copy of recoeval in which only `core/case.py` has two more columns."""
    root, home = tmp_path / "copy", tmp_path / "home"
    for name in ("recoeval", "conf", "experiments"):
        shutil.copytree(ROOT / name, root / name)
    declaring = root / Path(sys.modules[Queries.__module__].__file__).relative_to(ROOT)
    source = declaring.read_text().replace("\n    @property\n    def user_ids(", VISIBLE)
    declaring.write_text(source.replace("\n\nCOLUMNS =", HIDDEN))
    home.mkdir()
    (home / "own.py").write_text(OWN)

    def run(*jobs, root=root):
        lines = [[*job, f"output.dir={root.name}-{n}"] for n, job in enumerate(jobs)]
        reports = map(json.loads, commands(root, home, *lines))
        files = (home / f"{root.name}-{n}" / "queries.jsonl" for n in range(len(jobs)))
        rows = (list(map(json.loads, file.read_text().splitlines())) for file in files)
        return list(zip(reports, rows, strict=True))

    return run


def test_a_new_column_is_read_selected_sent_and_stored(extended):
    program = [*CASE, "strategy=command", f"strategy.argv=['{sys.executable}',own.py]"]
    (_, python), (_, sent), (_, shaped) = extended(
        [*JOB, "measures=[own:tools]"], program, [*program, "strategy.body={turns:$utterances}"]
    )
    said = [["hello"], ["hi", "and?"], []]
    assert [json.loads(row["text"]) for row in python] == said
    assert [json.loads(row["text"])["utterances"] for row in sent] == said
    assert [json.loads(row["text"]) for row in shaped] == [{"turns": own} for own in said]
    assert "secret_tool" not in sent[0]["text"]
    assert [row["values"]["tools"] for row in python] == [1, 2, 0]
    assert [row["utterances"] for row in python] == said
    assert python[0]["wanted_tools"] == ["secret_tool"]


def test_a_new_column_joins_its_own_fingerprint_and_only_where_a_case_has_it(extended):
    without = [*CASE, "strategy=command", f"strategy.argv=['{sys.executable}',own.py]"]
    without += ["case.params.has_columns=false"]
    changes = "case.params.said=bye", "case.params.tool=other"
    results = extended(JOB, *([*JOB, change] for change in changes), without)
    results += extended(without, root=ROOT)
    parts = [report["fingerprint_parts"]["inputs"] for report, _ in results]
    digests = np.array([[row["digest"] for row in rows] for _, rows in results])
    for changed, part in ((1, "queries"), (2, "judgments")):
        assert [name for name in parts[0] if parts[0][name] != parts[changed][name]] == [part]
        assert (digests[0] != digests[changed]).tolist() == [True, False, False]
    assert parts[3] == parts[4]
    assert digests[3].tolist() == digests[4].tolist()


def test_no_column_is_in_both_halves():
    assert not Queries.columns().keys() & Judgments.columns().keys()


def test_a_field_without_a_declaration_is_refused():
    @dataclass(frozen=True)
    class Careless(ColumnTable):
        notes: list

    with pytest.raises(TypeError, match="notes"):
        Careless(["a"]).take(np.array([0]))


@dataclass(frozen=True)
class Impressions(ColumnTable):
    propensities: Annotated[object, Column(columns.ITEM_VALUES, "judgments", given_as="shown")]
    user: Annotated[object, Column(columns.FIELDS, "queries", given_as="user")]
    is_new: Annotated[object, Column(columns.FLAGS, "queries", given_as="is_new")] = None


def test_joined_tables_keep_each_querys_values_and_hashes():
    items = [Items(Ids("b"), Ids("z")), Items(Ids("ab"), Ids("yz"))]
    users = [{"age": 30, "tags": ["x"], "plan": None}], [{"age": None, "tags": [], "plan": "pro"}]
    first = Impressions(Ragged.from_rows([[0, 1]], [[0.5, 0.25]]), columns.FIELDS.of(users[0]))
    second = Impressions(
        Ragged.from_rows([[0]], [[0.1]]), columns.FIELDS.of(users[1]), np.array([True])
    )
    table = Impressions.joined([first, second], [1, 1], items).take(np.array([1, 0]))
    assert [table.given(row, items[1]) for row in (0, 1)] == [
        {"shown": {"a": 0.1}, "user": users[1][0], "is_new": True},
        {"shown": {"b": 0.5, "z": 0.25}, "user": users[0][0], "is_new": False},
    ]
    hashes = columns.ITEM_VALUES.row_hashes
    assert (
        hashes(table.propensities, items[1], "")[1] == hashes(first.propensities, items[0], "")[0]
    )
