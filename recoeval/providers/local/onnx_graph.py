"""Writes a small ONNX model in protobuf's wire format. The field numbers are onnx.proto's."""

from collections.abc import Sequence

import numpy as np

from recoeval.core.arrays import Vectors

INPUT = "input"
_IR_VERSION, _OPSET = 9, 20
_FLOAT, _INT64 = 1, 7


class Graph:
    """It has one input and one output, of floats. `weights` are handed to the runtime apart."""

    def __init__(self) -> None:
        self.weights: dict[str, Vectors] = {}
        self._parts: list[bytes] = []

    def step(self, operator: str, *inputs: str, **attributes: float | Sequence[int]) -> str:
        """Adds a node, and gives the name of its output."""
        name = self._next_name()
        node = _fields(1, *inputs) + _fields(2, name) + _fields(4, operator)
        node += _fields(5, *(_attribute(*pair) for pair in attributes.items()))
        self._parts.append(_fields(1, node))
        return name

    def weight(self, values: Vectors) -> str:
        elsewhere = _fields(13, _fields(1, "location") + _fields(2, "memory")) + _fields(14, 1)
        name = self._tensor(values.shape, _FLOAT, elsewhere)
        self.weights[name] = np.ascontiguousarray(values, np.float32)
        return name

    def shape(self, *sizes: int) -> str:
        return self._tensor([len(sizes)], _INT64, _fields(9, np.array(sizes, "<i8").tobytes()))

    def model(self, output: str, sizes: Sequence[int | str]) -> bytes:
        """Input and output both have these sizes, where a name stands for any size."""
        axes = (_fields(2 if isinstance(size, str) else 1, size) for size in sizes)
        kind = _fields(2, _fields(1, _fields(1, _FLOAT) + _fields(2, _fields(1, *axes))))
        ends = _fields(11, _fields(1, INPUT) + kind) + _fields(12, _fields(1, output) + kind)
        graph = b"".join(self._parts) + _fields(2, "graph") + ends
        return _fields(1, _IR_VERSION) + _fields(7, graph) + _fields(8, _fields(2, _OPSET))

    def _tensor(self, sizes: Sequence[int], kind: int, content: bytes) -> str:
        name = self._next_name()
        tensor = _fields(1, *sizes) + _fields(2, kind) + _fields(8, name) + content
        self._parts.append(_fields(5, tensor))
        return name

    def _next_name(self) -> str:
        return f"v{len(self._parts)}"


def _attribute(name: str, value: float | Sequence[int]) -> bytes:
    """One float, or a list of whole numbers."""
    if isinstance(value, Sequence):
        return _fields(1, name) + _fields(8, *value) + _fields(20, 7)
    return (
        _fields(1, name) + _varint(2 << 3 | 5) + np.array(value, "<f4").tobytes() + _fields(20, 1)
    )


def _fields(number: int, *values: int | str | bytes) -> bytes:
    parts = []
    for value in values:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
