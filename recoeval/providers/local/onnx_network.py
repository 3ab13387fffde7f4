"""A network in ONNX format, whose weights may lie in files beside it."""

import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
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


class Network:
    """Takes sequences of one length, without padding, and gives an output for each."""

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
        """Calls in other threads fail at their next step. One call can take many seconds."""
        self._running.terminate = True
        try:
            yield
        finally:
            self._running.terminate = False

    def _run(self, inputs: Mapping[str, Ints | Vectors]) -> Vectors:
        return np.asarray(self._session.run([self.output], inputs, self._running)[0], np.float32)


class OnnxNetwork(Network):
    """Gives the output that `output` names."""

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
