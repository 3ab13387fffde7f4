import hmac
import json
import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from recoeval.model.job import DriftSettings
from recoeval.pipeline.gate.comparing import compare_baselines
from recoeval.store import packing
from recoeval.store.baseline_file import as_text, read_baseline
from recoeval.store.redaction import Redactor
from tests.support import accepted, one_hit_job, write_ranks


@given(arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=8)))
def test_a_table_comes_back_bit_for_bit(table):
    assert packing.unpack_table(packing.pack_table(table)).tobytes() == table.tobytes()


@given(st.lists(st.text(max_size=4) | st.sampled_from(["00", "1f", "1F", "10"])))
def test_texts_come_back(texts):
    assert packing.unpack_values(packing.pack_texts(texts)) == texts


@given(st.lists(st.text("019", max_size=20) | st.integers(0, 2**64).map(str), max_size=3))
def test_ids_of_digits_come_back_with_their_zeros(odd):
    texts = [*map(str, range(100)), *odd]
    assert packing.unpack_values(packing.pack_texts(texts)) == texts


@pytest.fixture
def gate(cli, monkeypatch):
    monkeypatch.setattr("recoeval.store.baseline_file.MOST_LINES", 100)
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
    path.write_text(path.read_text().replace('"pairs":["eJ', '"pairs":["eK', 1))
    assert "the baseline is damaged" in cli(*gate, code=2).err


def test_lists_that_take_too_much_room_are_cut_and_the_values_are_not(cli, gate, monkeypatch):
    monkeypatch.setattr("recoeval.store.baseline_file._SMALL_FILE", 0)
    monkeypatch.setattr("recoeval.store.baseline_file._BYTES_FOR_A_QUERY", 1)
    cli("accept")
    write_ranks(cli, "run.txt", [1, 3, 5] * 100)
    verdict = cli(*gate, code=1).verdict
    assert "lists-cut" in verdict["note_codes"]
    assert verdict["comparison"]["measures"]["mrr"]["losses"] == 100
    assert verdict["comparison"]["churn"]["lists_changed"] == 0


@pytest.mark.parametrize("redact", ["true", "false"])
def test_a_change_below_the_cut_gets_the_verdict_of_whole_lists(cli, monkeypatch, redact):
    monkeypatch.setattr("recoeval.store.baseline_file.MOST_LINES", 10)
    monkeypatch.setattr("recoeval.store.baseline_file._SMALL_FILE", 0)
    monkeypatch.setattr("recoeval.store.baseline_file._BYTES_FOR_A_QUERY", 1)
    job = [*one_hit_job(cli, [1, 2] * 20), f"output.redact={redact}"]
    gate = [*accepted(cli, *job), "drift.queries=shared", "drift.exact=true"]
    one_hit_job(cli, [1, 2] * 21)
    assert cli(*gate).verdict["status"] == "unchanged"
    run = cli.home / "run.txt"
    run.write_text(run.read_text().replace("q7 Q0 miss3", "q7 Q0 other"))
    assert cli(*gate, code=1).verdict["status"] == "changed"


def test_baselines_that_were_cut_at_different_lengths_show_no_churn(cli, gate, monkeypatch):
    path = next((cli.home / "experiments").rglob("*.json"))
    whole = read_baseline(path)
    monkeypatch.setattr("recoeval.store.baseline_file._SMALL_FILE", 0)
    monkeypatch.setattr("recoeval.store.baseline_file._BYTES_FOR_A_QUERY", 1)
    cli("accept")
    cut = read_baseline(path)
    assert (whole.head.lists_cut_at, cut.head.lists_cut_at) == (None, 1)
    for sides in ((whole, cut), (cut, whole)):
        assert compare_baselines(*sides, DriftSettings()).comparison.churn.lists_changed == 0


@pytest.mark.parametrize("shape", ["{}", "user_{}", "{}é", "{}Z"])
@pytest.mark.parametrize("spelt", [str, str.upper, lambda text: text[:7], lambda text: ""])
def test_uuids_come_back_and_take_about_their_sixteen_bytes(shape, spelt):
    random = np.random.default_rng(0)
    texts = [shape.format(spelt(str(uuid.UUID(bytes=random.bytes(16))))) for _ in range(1000)]
    packed = packing.pack_texts(texts)
    assert packing.unpack_values(packed) == texts
    assert not shape.isascii() or len(as_text(packed)) < 1000 * 17 * 4 / 3


@given(arrays(np.int64, st.integers(0, 40)), st.integers(0, 13), st.integers(1, 3))
def test_decimals_come_back_bit_for_bit(whole, decimals, copies):
    values = np.tile((whole >> (whole % 64)) / 10**decimals, copies)
    assert packing.unpack_floats(packing.pack_floats(values)).tobytes() == values.tobytes()


@pytest.mark.parametrize("key", ["", "short", "k" * 64, "k" * 65, "é" * 100])
def test_ids_are_hashed_with_the_standard_hmac(key):
    assert (
        Redactor(key.encode())("ü1")
        == hmac.new(key.encode(), "ü1".encode(), "sha256").hexdigest()[:12]
    )


def test_blame_finds_the_setting_against_a_packed_baseline(cli, gate, monkeypatch):
    write_ranks(cli, "worse.txt", [2, 3, 5] * 100)
    worse = "retriever.path=worse.txt", "retriever.order=rank"
    packed = cli("blame", *gate, *worse).json
    monkeypatch.setattr("recoeval.store.baseline_file.MOST_LINES", 1000)
    cli("accept", "before")
    assert cli("blame", *gate, *worse).json == packed
    assert "retriever.path" in json.dumps(packed)
