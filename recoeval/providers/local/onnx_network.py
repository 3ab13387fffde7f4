"""A network in ONNX format, whose weights may lie in files beside it."""

import mmap
import re
from pathlib import Path, PurePosixPath

import numpy as np

from recoeval.core.arrays import Ints, Vectors
from recoeval.core.errors import missing_extra

SENTENCE_OUTPUT = "sentence_embedding"
TOKEN_OUTPUTS = ("token_embeddings", "last_hidden_state")
# A tensor's `external_data` in protobuf's wire format: field 13, its length, the key `location`,
# and the length of the value. Searching for it spares a protobuf parser and reading the weights.
_LOCATION_KEY = b"\n\x08location\x12"
_FIELD_13 = re.compile(rb"j[\x80-\xff]?[\x00-\x7f]\Z")


def external_files(model: Path) -> list[PurePosixPath]:
    """The files that hold the model's weights, relative to its folder."""
    names = set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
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


class OnnxNetwork:
    """Takes one unpadded sequence, and gives the output that `output` names."""

    def __init__(self, path: Path) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise missing_extra("provider=local", "local") from None
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        self._outputs: list[str] = [entry.name for entry in self._session.get_outputs()]
        self.output = self._outputs[0]

    def prefer(self, *outputs: str) -> None:
        self.output = next((name for name in outputs if name in self._outputs), self.output)

    def __call__(self, tokens: Ints, segments: Ints) -> Vectors:
        inputs = {
            "input_ids": tokens,
            "token_type_ids": segments,
            "attention_mask": np.ones_like(tokens),
            "position_ids": np.arange(len(tokens)),
        }
        given = {name: inputs[name][None] for name in self._inputs}
        return np.asarray(self._session.run([self.output], given)[0][0], np.float32)
