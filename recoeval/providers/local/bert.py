"""BERT's forward pass (Devlin et al. 2019), for models that are published without an ONNX file.

RoBERTa (Liu et al. 2019) has the same layers, counts positions from 2, and names its head apart.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recoeval.core.arrays import Ints, Vectors
from recoeval.providers.local.onnx_graph import INPUT, Graph
from recoeval.providers.local.onnx_network import Network

# Raise it when the arithmetic changes, so that no run mixes cached results with other last digits.
REVISION = 2
_ROBERTAS = ("roberta", "xlm-roberta")


def first_position(config: Mapping[str, Any]) -> int:
    return int(config.get("pad_token_id", 1)) + 1 if config.get("model_type") in _ROBERTAS else 0


def is_plain_bert(config: Mapping[str, Any]) -> bool:
    return bool(
        config.get("model_type") in ("bert", *_ROBERTAS)
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


class Bert(Network):
    """Gives a sequence's logits if it has a classifier, else a row a token.

    The layers run as an ONNX graph, and the look-ups before them and the head after them in NumPy.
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
        return [self._head(states) for states in self._run({INPUT: embedded})]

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
    def __init__(self, config: Mapping[str, Any], named: dict[str, Vectors]) -> None:
        self._config, self._named, self._graph = config, named, Graph()
        self._width = named["embeddings.word_embeddings.weight"].shape[1]
        self.weights = self._graph.weights

    def model(self) -> bytes:
        states = self._normalised(INPUT, "embeddings")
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
