"""Batches of texts, with networks that would let one text change another's vector."""

from contextlib import contextmanager

import numpy as np
import pytest

from recoeval.model import progress
from recoeval.providers.local import encoders
from recoeval.providers.local.encoders import Embedder
from recoeval.providers.local.model_files import ModelName
from tests.providers.test_local import local
from tests.providers.tiny_models import WORDS, onnx, write_model

TEXTS = [f"{first} {second}" for first in list(WORDS)[1:6] for second in list(WORDS)[1:6]]


def quantise(graph):
    """As dynamic quantisation does, it rounds by the range of the whole batch."""
    node = onnx.helper.make_node
    graph.node[0].output[0] = "exact"
    graph.node.insert(1, node("DynamicQuantizeLinear", ["exact"], ["coarse", "scale", "nought"]))
    graph.node.insert(2, node("DequantizeLinear", ["coarse", "scale", "nought"], ["states"]))


def centre_on_the_batch(graph):
    node = onnx.helper.make_node
    graph.node[0].output[0] = "own"
    graph.node.insert(1, node("ReduceMean", ["own"], ["mean"]))
    graph.node.insert(2, node("Sub", ["own", "mean"], ["states"]))


def take_one_row(graph):
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1


@pytest.mark.parametrize("change", [quantise, centre_on_the_batch, take_one_row])
def test_a_network_that_cannot_keep_rows_apart_gets_each_text_alone(tmp_path, capfd, change):
    folder = write_model(tmp_path / "model")
    change((model := onnx.load(folder / "onnx/model.onnx")).graph)
    onnx.save(model, folder / "onnx/model.onnx")
    together, alone = (local(tmp_path / name, model=str(folder)) for name in "ab")
    assert np.array_equal(together.embed(TEXTS), [alone.embed([text])[0] for text in TEXTS])
    assert capfd.readouterr().err == ""


def test_an_interrupted_run_keeps_what_it_finished_and_the_next_does_the_rest(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(encoders, "BATCH_TOKENS", 10)
    folder, shown = str(write_model(tmp_path / "model")), []

    @contextmanager
    def display(label, total):
        def advance(steps):
            shown.append((total, steps))
            if len(shown) == 2:
                raise KeyboardInterrupt

        yield advance

    token = progress.display.set(display)
    try:
        with pytest.raises(KeyboardInterrupt):
            local(tmp_path / "a", model=folder).embed(TEXTS)
        resumed = local(tmp_path / "a", model=folder).embed(TEXTS)
    finally:
        progress.display.reset(token)
    assert shown == [(25, 5)] * 2 + [(15, 5)] * 3
    assert np.array_equal(resumed, local(tmp_path / "b", model=folder).embed(TEXTS))


def test_a_network_does_no_work_while_it_is_being_stopped(tmp_path):
    embedder = Embedder(ModelName(str(write_model(tmp_path / "model")), "provider.model"))
    (task,) = embedder.tasks({b"key": ("", "cat")})
    with embedder.stopping(), pytest.raises(Exception, match="terminate"):
        task()
    assert task()[b"key"].tolist() == WORDS["cat"]
