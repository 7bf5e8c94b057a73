"""Assembles an ONNX graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 9  # the newest that every Unity runtime imports
PRODUCER = "selfplay-trainer"
BATCH = "batch"
Shape = Sequence[int | str]


class Graph:
    """A graph under construction. `input`, `constant` and `node` return the name of the value that they add."""

    def __init__(self, opset: int = OPSET) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: Shape, kind: int = onnx.TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values: np.ndarray, name: str | None = None) -> str:
        self.constants.append(numpy_helper.from_array(values, name or f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def output(self, name: str, value: str, shape: Shape, integer: bool = False) -> None:
        """Gives a node's result the output's name, without an Identity that Barracuda may not fold."""
        for node in reversed(self.nodes):
            node.input[:] = [name if graph_input == value else graph_input for graph_input in node.input]
            if value in node.output:
                node.output[:] = [name if made == value else made for made in node.output]
                break
        kind = onnx.TensorProto.INT64 if integer else onnx.TensorProto.FLOAT
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def constant_output(self, name: str, values: Any) -> None:
        """Adds an initializer under the output's own name, which is where Barracuda looks for it."""
        array = np.array(values, np.float32)
        self.constant(array, name)
        self.outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape))

    def serialize(self, metadata: Mapping[str, str] | None = None, producer: str = PRODUCER) -> bytes:
        """Returns the model, without the nodes and constants that no output needs."""
        needed = {output.name for output in self.outputs}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(filter(None, node.output)):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self.constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "policy", self.inputs, self.outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        version = helper.find_min_ir_version_for(opsets)
        model = helper.make_model(graph, producer_name=producer, ir_version=version, opset_imports=opsets)
        helper.set_model_props(model, dict(metadata or {}))
        return model.SerializeToString()
