"""Runs a finished model inside another graph, so that one of any origin can be given other inputs."""

from collections.abc import Mapping

import onnx

from trainer.onnx_graph import Graph

_PREFIX = "inner/"


class InlinedModel:
    """It may be called several times. The calls share its weights, and every node that gets the same inputs."""

    def __init__(self, model: onnx.ModelProto, graph: Graph) -> None:
        self.model, self.graph = model, graph
        self._weights = {tensor.name: _PREFIX + tensor.name for tensor in model.graph.initializer}
        for tensor in model.graph.initializer:
            graph.constants.append(onnx.TensorProto())
            graph.constants[-1].CopyFrom(tensor)
            graph.constants[-1].name = self._weights[tensor.name]
        self._copies: dict[tuple[int, tuple[str, ...]], onnx.NodeProto] = {}  # by a node's number and its inputs

    def __call__(self, inputs: Mapping[str, str]) -> dict[str, str]:
        """Takes the graph's value for each of the model's inputs. Returns the graph's value for each output."""
        names = {"": "", **self._weights, **inputs}
        for number, node in enumerate(self.model.graph.node):
            fed = [names[name] for name in node.input]
            if (key := (number, tuple(fed))) not in self._copies:
                self._copies[key] = self._copy(node, fed)
            names |= zip(node.output, self._copies[key].output, strict=True)
        return {output.name: names[output.name] for output in self.model.graph.output}

    def _copy(self, node: onnx.NodeProto, inputs: list[str]) -> onnx.NodeProto:
        copy = onnx.NodeProto()
        copy.CopyFrom(node)
        copy.name = f"{_PREFIX}{node.op_type}_{len(self.graph.nodes)}"
        copy.input[:] = inputs
        copy.output[:] = [name and f"{copy.name}_{k}" for k, name in enumerate(node.output)]
        self.graph.nodes.append(copy)
        return copy
