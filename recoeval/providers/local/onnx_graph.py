"""Builds a small ONNX model, one operator at a time."""

from collections.abc import Sequence

import numpy as np

from recoeval.core.arrays import Vectors
from recoeval.core.errors import missing_extra

INPUT = "input"
_IR_VERSION, _OPSET = 9, 20


class Graph:
    """It has one input and one output, of floats. `weights` are handed to the runtime apart."""

    def __init__(self) -> None:
        try:
            import onnx
        except ImportError:
            raise missing_extra("provider=local", "local") from None
        self._onnx, self._graph = onnx, onnx.GraphProto(name="graph")
        self.weights: dict[str, Vectors] = {}

    def step(self, operator: str, *inputs: str, **attributes: float | Sequence[int]) -> str:
        """Adds a node, and gives the name of its output."""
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
        """Input and output both have these sizes, where a name stands for any size."""
        helper, floats = self._onnx.helper, self._onnx.TensorProto.FLOAT
        self._graph.input.append(helper.make_tensor_value_info(INPUT, floats, sizes))
        self._graph.output.append(helper.make_tensor_value_info(output, floats, sizes))
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(self._graph, ir_version=_IR_VERSION, opset_imports=opsets)
        return bytes(model.SerializeToString())

    def _next_name(self) -> str:
        return f"v{len(self._graph.node) + len(self._graph.initializer)}"
