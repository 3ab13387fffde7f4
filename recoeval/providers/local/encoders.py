"""Text encoders: a sentence embedder and a cross-encoder.

Each input runs alone, unpadded and on one thread, so its result depends on nothing but itself.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.core.arrays import Ints, Vectors
from recoeval.core.errors import RecoevalError, missing_extra
from recoeval.core.hashing import Digest, hash_path
from recoeval.providers.local.model_files import MINILM, ModelFiles, ModelName
from recoeval.providers.local.weights import read_weights

Network = Callable[[Ints, Ints], Vectors]
_POOLINGS: dict[str, Callable[[Vectors], Vectors]] = {
    "mean_tokens": lambda states: states.mean(0),
    "cls_token": lambda states: states[0],
    "lasttoken": lambda states: states[-1],
    "max_tokens": lambda states: states.max(0),
}


class Encoder:
    """`key` covers all that decides its outputs."""

    def __init__(self, name: ModelName, service: str) -> None:
        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise missing_extra("provider=local", "local") from None
        files = ModelFiles(name)
        files.need("config.json")
        config = files.json("config.json")
        if (kind := name.service()) not in (service, "embeddings"):
            raise name.unusable(f"it serves {kind}, not {service}", "name a model of that kind")
        weights = files.need("onnx/model.onnx", "model.onnx", "model.safetensors")
        vocabulary = files.need("tokenizer.json")
        self.name, length = name, _length(files, config)
        self._pooling = _pooling(files) if service == "embeddings" else None
        try:
            self._tokenizer = Tokenizer.from_file(str(vocabulary))
            self._network = _onnx(weights) if weights.suffix == ".onnx" else _bert(files, weights)
        except RecoevalError:
            raise
        except Exception as error:  # Both libraries raise plain exceptions for a damaged file.
            raise name.unusable(f"cannot load it: {error}", "fetch the model again") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(length)
        parts = [hash_path(weights), hash_path(vocabulary), config, length, self._pooling]
        self.key = Digest("encoder").data(parts).hex()

    def __call__(self, texts: tuple[str, ...]) -> Vectors:
        """The unit vector of one text, or the score of a query and a passage."""
        encoded = self._tokenizer.encode(texts[0], texts[1] if len(texts) > 1 else None)
        output = self._network(
            np.array(encoded.ids, np.int64), np.array(encoded.type_ids, np.int64)
        )
        if self._pooling is None:
            if output.shape not in ((1,), (2,)):
                raise self.name.unusable("it gives no score for a pair", "name a cross-encoder")
            return output if len(output) == 1 else output[1:] - output[:1]
        vector = _POOLINGS[self._pooling](output) if output.ndim == 2 else output
        return (vector / (np.linalg.norm(vector) or 1.0)).astype(np.float32)


def _length(files: ModelFiles, config: dict[str, Any]) -> int:
    # The ONNX export of this model lacks the file that states the length it was published with.
    known = 256 if config.get("_name_or_path") == MINILM else None
    limits = [
        known or files.json("sentence_bert_config.json").get("max_seq_length"),
        files.json("tokenizer_config.json").get("model_max_length"),
        config.get("max_position_embeddings", 512),
    ]
    return int(min(limit for limit in limits if limit))


def _pooling(files: ModelFiles) -> str:
    steps = {step["type"].rpartition(".")[2] for step in files.json("modules.json")}
    stated = files.json("1_Pooling/config.json")
    modes = [
        key.removeprefix("pooling_mode_")
        for key, is_on in stated.items()
        if key.startswith("pooling_mode_") and is_on
    ]
    if "pooling_mode" in stated:
        short = {"mean": "mean_tokens", "cls": "cls_token", "max": "max_tokens"}
        modes = [short.get(str(stated["pooling_mode"]), str(stated["pooling_mode"]))]
    unknown = (steps - {"Transformer", "Pooling", "Normalize"}) | (set(modes) - set(_POOLINGS))
    if unknown or len(modes) > 1:
        raise files.name.unusable(
            f"it needs steps that provider=local lacks ({', '.join(sorted(unknown or modes))})",
            "serve it over HTTP and use provider=live",
        )
    return modes[0] if modes else "mean_tokens"


def _onnx(path: Path) -> Network:
    try:
        import onnxruntime
    except ImportError:
        raise missing_extra("provider=local", "local") from None
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    wanted = [entry.name for entry in session.get_inputs()]

    def run(tokens: Ints, segments: Ints) -> Vectors:
        inputs = {
            "input_ids": tokens,
            "token_type_ids": segments,
            "attention_mask": np.ones_like(tokens),
            "position_ids": np.arange(len(tokens)),
        }
        outputs = session.run(None, {name: inputs[name][None] for name in wanted})
        return np.asarray(outputs[0][0], np.float32)

    return run


def _bert(files: ModelFiles, weights: Path) -> Network:
    from recoeval.providers.local.bert import Bert, is_plain_bert

    config = files.json("config.json")
    if not is_plain_bert(config):
        raise files.name.unusable(
            f"it has no ONNX file, and only BERT runs without one ({config.get('model_type')})",
            "export it with `optimum-cli export onnx --model NAME FOLDER`, and name that folder",
        )
    network = Bert(config, read_weights(weights))
    network(np.zeros(1, np.int64), np.zeros(1, np.int64))  # A missing tensor shows up here.
    return network
