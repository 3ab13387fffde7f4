"""BERT's forward pass (Devlin et al. 2019), for models that are published without an ONNX file.

RoBERTa (Liu et al. 2019) has the same layers, counts positions from 2, and names its head apart.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recoeval.core.arrays import Ints, Vectors

_ROBERTAS = ("roberta", "xlm-roberta")


def first_position(config: Mapping[str, Any]) -> int:
    return int(config.get("pad_token_id", 1)) + 1 if config.get("model_type") in _ROBERTAS else 0


def is_plain_bert(config: Mapping[str, Any]) -> bool:
    return bool(
        config.get("model_type") in ("bert", *_ROBERTAS)
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


class Bert:
    """Takes one unpadded sequence. Gives its logits if it has a classifier, else a row a token."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Vectors]) -> None:
        self._weights = {
            name.removeprefix("bert.").removeprefix("roberta."): value
            for name, value in weights.items()
        }
        self._first = first_position(config)
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config.get("layer_norm_eps", 1e-12)

    def __call__(self, tokens: Ints, segments: Ints) -> Vectors:
        states = self._normalised(
            self._weights["embeddings.word_embeddings.weight"][tokens]
            + self._weights["embeddings.token_type_embeddings.weight"][segments]
            + self._weights["embeddings.position_embeddings.weight"][self._first :][: len(tokens)],
            "embeddings",
        )
        for index in range(self._layers):
            states = self._layer(states, f"encoder.layer.{index}")
        if "classifier.out_proj.weight" in self._weights:
            pooled = np.tanh(self._linear(states[0], "classifier.dense"))
            return self._linear(pooled, "classifier.out_proj")
        if "classifier.weight" not in self._weights:
            return states
        return self._linear(np.tanh(self._linear(states[0], "pooler.dense")), "classifier")

    def _layer(self, states: Vectors, name: str) -> Vectors:
        from scipy.special import erf

        queries, keys, values = (
            self._linear(states, f"{name}.attention.self.{part}")
            .reshape(len(states), self._heads, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        attention = (queries * queries.shape[-1] ** -0.5) @ keys.swapaxes(1, 2)
        attention -= attention.max(-1, keepdims=True)
        np.exp(attention, out=attention)
        mixed = attention @ values / attention.sum(-1, keepdims=True)
        mixed = self._linear(
            mixed.swapaxes(0, 1).reshape(states.shape), f"{name}.attention.output.dense"
        )
        states = self._normalised(states + mixed, f"{name}.attention.output")
        wide = self._linear(states, f"{name}.intermediate.dense")
        wide *= 0.5 + 0.5 * erf(wide * 0.5**0.5)
        return self._normalised(
            states + self._linear(wide, f"{name}.output.dense"), f"{name}.output"
        )

    def _linear(self, inputs: Vectors, name: str) -> Vectors:
        return inputs @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, states: Vectors, name: str) -> Vectors:
        centred = states - states.mean(-1, keepdims=True)
        centred /= np.sqrt((centred * centred).mean(-1, keepdims=True) + self._epsilon)
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        result: Vectors = centred * scale + shift
        return result
