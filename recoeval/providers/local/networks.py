"""Networks on ONNX Runtime: a model's own ONNX file, or BERT built from its weights."""

import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from recoeval.model.arrays import Ints, Vectors
from recoeval.model.errors import missing_extra

SENTENCE_OUTPUT = "sentence_embedding"
TOKEN_OUTPUTS = ("token_embeddings", "last_hidden_state")
# A tensor's `external_data` in protobuf's wire format: field 13, its length, the key `location`,
# and the length of the value. Searching for it spares a protobuf parser and reading the weights.
_LOCATION_KEY = b"\n\x08location\x12"
_FIELD_13 = re.compile(rb"j[\x80-\xff]?[\x00-\x7f]\Z")

# Raise it when the arithmetic changes, so that no run mixes cached results with other last digits.
REVISION = 2
_ROBERTAS = ("roberta", "xlm-roberta")

_INPUT = "input"
_IR_VERSION, _OPSET = 9, 20


class Network:
    """A network that takes unpadded sequences of one length and gives an output for each."""

    scales_by_batch = False

    def __init__(self, model: str | bytes, weights: Mapping[str, Vectors]) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise missing_extra("provider=local", "local") from None
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
        if values:  # The session copies them.
            options.add_external_initializers(list(weights), values)
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._running = onnxruntime.RunOptions()
        self._outputs: list[str] = [entry.name for entry in self._session.get_outputs()]
        self.output = self._outputs[0]

    def __call__(self, tokens: Ints, segments: Ints) -> Sequence[Vectors]:
        raise NotImplementedError

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """Make calls in other threads fail at their next step, since one can take seconds."""
        self._running.terminate = True
        try:
            yield
        finally:
            self._running.terminate = False

    def _run(self, inputs: Mapping[str, Ints | Vectors]) -> Vectors:
        return np.asarray(self._session.run([self.output], inputs, self._running)[0], np.float32)


class OnnxNetwork(Network):
    """A network from an ONNX file. It returns the output that `output` names."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), {})
        with _mapped(path) as content:
            # Dynamic quantisation rounds each value by the range of the whole batch.
            self.scales_by_batch = content.find(b"DynamicQuantize") >= 0
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def prefer(self, *outputs: str) -> None:
        self.output = next((name for name in outputs if name in self._outputs), self.output)

    def __call__(self, tokens: Ints, segments: Ints) -> Sequence[Vectors]:
        inputs = {
            "input_ids": tokens,
            "token_type_ids": segments,
            "attention_mask": np.ones_like(tokens),
            "position_ids": np.tile(np.arange(tokens.shape[1]), (len(tokens), 1)),
        }
        return list(self._run({name: inputs[name] for name in self._inputs}))


class Bert(Network):
    """BERT's forward pass (Devlin et al. 2019), for models published without an ONNX file.

    It returns a sequence's logits if it has a classifier, and otherwise a row for each token. The
    layers run as an ONNX graph, and the embedding look-ups and the head run in NumPy. RoBERTa (Liu
    et al. 2019) has the same layers, counts positions from 2, and has other names for its head.
    """

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Vectors]) -> None:
        named = {
            name.removeprefix("bert.").removeprefix("roberta."): value
            for name, value in weights.items()
        }
        self._weights = {
            name: value.copy() for name, value in named.items() if not name.startswith("encoder.")
        }
        self._first = first_position(config)
        layers = _Layers(config, named)
        super().__init__(layers.model(), layers.weights)

    def __call__(self, tokens: Ints, segments: Ints) -> Sequence[Vectors]:
        positions = self._weights["embeddings.position_embeddings.weight"][self._first :]
        embedded = (
            self._weights["embeddings.word_embeddings.weight"][tokens]
            + self._weights["embeddings.token_type_embeddings.weight"][segments]
            + positions[: tokens.shape[1]]
        )
        return [self._head(states) for states in self._run({_INPUT: embedded})]

    def _head(self, states: Vectors) -> Vectors:
        if "classifier.out_proj.weight" in self._weights:
            pooled = np.tanh(self._linear(states[0], "classifier.dense"))
            return self._linear(pooled, "classifier.out_proj")
        if "classifier.weight" not in self._weights:
            return states
        return self._linear(np.tanh(self._linear(states[0], "pooler.dense")), "classifier")

    def _linear(self, inputs: Vectors, name: str) -> Vectors:
        return inputs @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]


class _Layers:
    """Builds BERT's layers as an ONNX graph."""

    def __init__(self, config: Mapping[str, Any], named: dict[str, Vectors]) -> None:
        self._config, self._named, self._graph = config, named, _OnnxGraph()
        self._width = named["embeddings.word_embeddings.weight"].shape[1]
        self.weights = self._graph.weights

    def model(self) -> bytes:
        states = self._normalised(_INPUT, "embeddings")
        for index in range(self._config["num_hidden_layers"]):
            name = f"encoder.layer.{index}"
            mixed = self._attention(states, f"{name}.attention.self")
            states = self._added(states, mixed, f"{name}.attention.output")
            wide = self._graph.step("Gelu", self._linear(states, f"{name}.intermediate.dense"))
            states = self._added(states, wide, f"{name}.output")
        return self._graph.model(states, ("sequences", "tokens", self._width))

    def _attention(self, states: str, name: str) -> str:
        step, heads = self._graph.step, self._config["num_attention_heads"]

        def by_head(part: str, axes: Sequence[int], scale: float = 1.0) -> str:
            flat = self._linear(states, f"{name}.{part}", scale)
            split = step("Reshape", flat, self._graph.shape(0, 0, heads, self._width // heads))
            return step("Transpose", split, perm=axes)

        queries = by_head("query", (0, 2, 1, 3), (self._width // heads) ** -0.5)
        shares = step("Softmax", step("MatMul", queries, by_head("key", (0, 2, 3, 1))))
        mixed = step("MatMul", shares, by_head("value", (0, 2, 1, 3)))
        by_token = step("Transpose", mixed, perm=(0, 2, 1, 3))
        return step("Reshape", by_token, self._graph.shape(0, 0, self._width))

    def _added(self, states: str, inputs: str, name: str) -> str:
        summed = self._graph.step("Add", self._linear(inputs, f"{name}.dense"), states)
        return self._normalised(summed, name)

    def _linear(self, inputs: str, name: str, scale: float = 1.0) -> str:
        weight, bias = self._parameters(name, scale)
        return self._graph.step("Add", self._graph.step("MatMul", inputs, weight), bias)

    def _normalised(self, states: str, name: str) -> str:
        epsilon = self._config.get("layer_norm_eps", 1e-12)
        parameters = self._parameters(f"{name}.LayerNorm")
        return self._graph.step("LayerNormalization", states, *parameters, epsilon=epsilon)

    def _parameters(self, name: str, scale: float = 1.0) -> list[str]:
        parts = (self._named[f"{name}.{part}"] for part in ("weight", "bias"))
        return [self._graph.weight(np.multiply(part.T, scale, order="C")) for part in parts]


class _OnnxGraph:
    """Builds an ONNX model with one input and one output of floats, an operator at a time.

    `weights` are passed to the runtime separately.
    """

    def __init__(self) -> None:
        try:
            import onnx
        except ImportError:
            raise missing_extra("provider=local", "local") from None
        self._onnx, self._graph = onnx, onnx.GraphProto(name="graph")
        self.weights: dict[str, Vectors] = {}

    def step(self, operator: str, *inputs: str, **attributes: float | Sequence[int]) -> str:
        """Add a node, and return the name of its output."""
        helper, name = self._onnx.helper, self._next_name()
        node = helper.make_node(operator, inputs, [name])
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self._graph.node.append(node)
        return name

    def weight(self, values: Vectors) -> str:
        name, tensors = self._next_name(), self._onnx.TensorProto
        tensor = self._graph.initializer.add(
            name=name, dims=values.shape, data_type=tensors.FLOAT, data_location=tensors.EXTERNAL
        )
        tensor.external_data.add(key="location", value="memory")
        self.weights[name] = np.ascontiguousarray(values, np.float32)
        return name

    def shape(self, *sizes: int) -> str:
        name = self._next_name()
        tensor = self._onnx.numpy_helper.from_array(np.array(sizes, np.int64), name)
        self._graph.initializer.append(tensor)
        return name

    def model(self, output: str, sizes: Sequence[int | str]) -> bytes:
        """Serialise the model. Input and output have `sizes`, where a name means any size."""
        helper, floats = self._onnx.helper, self._onnx.TensorProto.FLOAT
        self._graph.input.append(helper.make_tensor_value_info(_INPUT, floats, sizes))
        self._graph.output.append(helper.make_tensor_value_info(output, floats, sizes))
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(self._graph, ir_version=_IR_VERSION, opset_imports=opsets)
        return bytes(model.SerializeToString())

    def _next_name(self) -> str:
        return f"v{len(self._graph.node) + len(self._graph.initializer)}"


def first_position(config: Mapping[str, Any]) -> int:
    return int(config.get("pad_token_id", 1)) + 1 if config.get("model_type") in _ROBERTAS else 0


def is_plain_bert(config: Mapping[str, Any]) -> bool:
    return bool(
        config.get("model_type") in ("bert", *_ROBERTAS)
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


def external_files(model: Path) -> list[PurePosixPath]:
    """The files that hold the model's weights, relative to its folder."""
    names = set()
    with _mapped(model) as content:
        at = 0
        while (at := content.find(_LOCATION_KEY, at + 1)) >= 0:
            if _FIELD_13.search(content[max(0, at - 3) : at]):
                start = at + len(_LOCATION_KEY) + 1
                if (length := content[start - 1]) >= 128:
                    length, start = length - 128 + 128 * content[start], start + 1
                names.add(PurePosixPath(content[start : start + length].decode()))
    for name in names:
        if name.is_absolute() or ".." in name.parts:
            raise ValueError(f"it refers to weights outside its folder, at {name}")
    return sorted(names)


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
