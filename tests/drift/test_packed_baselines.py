import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from recoeval.drift import packing
from tests.support import accepted, one_hit_job, write_ranks


@given(arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=8)))
def test_a_table_comes_back_bit_for_bit(table):
    assert packing.unpack_table(packing.pack_table(table)).tobytes() == table.tobytes()


@given(st.lists(st.text(max_size=4) | st.sampled_from(["00", "1f", "1F", "10"])))
def test_texts_come_back(texts):
    assert packing.unpack_texts(packing.pack_texts(texts)) == texts
    assert packing.unpack_repeating_texts(packing.pack_repeating_texts(texts)) == texts


@pytest.fixture
def gate(cli, monkeypatch):
    monkeypatch.setattr("recoeval.drift.baseline_file.MOST_LINES", 100)
    job = [*one_hit_job(cli, [1, 2, 5] * 100), "output.redact=true", "drift.seeds=2"]
    cli(*job, "drift=none", "output.dir=before")
    return accepted(cli, *job)


def test_a_packed_baseline_gives_the_verdict_of_the_run_itself(cli, gate):
    path = next((cli.home / "experiments").rglob("*.json"))
    assert json.loads(path.read_text())["measures"]["mrr"] == pytest.approx(1.7 / 3)
    assert len(path.read_text().splitlines()) < 200
    assert cli(*gate).verdict["status"] == "unchanged"
    write_ranks(cli, "run.txt", [1, 3, 5] * 100)
    verdict = cli(*gate, "output.dir=after", code=1).verdict
    assert verdict["comparison"] == cli("diff", "before", "after").json["comparison"]
    path.write_text(path.read_text().replace('"hex":"eJ', '"hex":"eK', 1))
    assert "the baseline is damaged" in cli(*gate, code=2).err


def test_lists_that_take_too_much_room_are_cut_and_the_values_are_not(cli, gate, monkeypatch):
    monkeypatch.setattr("recoeval.drift.packed_baseline._SMALL_FILE", 0)
    monkeypatch.setattr("recoeval.drift.packed_baseline._BYTES_FOR_A_QUERY", 1)
    cli("accept")
    write_ranks(cli, "run.txt", [1, 3, 5] * 100)
    verdict = cli(*gate, code=1).verdict
    assert "lists-cut" in verdict["note_codes"]
    assert verdict["comparison"]["measures"]["mrr"]["losses"] == 100
    assert verdict["comparison"]["churn"]["lists_changed"] == 0
