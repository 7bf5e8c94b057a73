"""Writes down the torch calls of one forward pass as ONNX nodes.

torch's own exporters will not do: the current one cannot write opset 9, and the deprecated one writes shape
arithmetic that Unity's Barracuda does not import reliably. Here every node is in a form that all runtimes read alike.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from trainer.errors import TrainerError
from trainer.export.operators import TRANSLATIONS, Untranslatable
from trainer.export.rewrites import REWRITES
from trainer.onnx_graph import Graph

_READS_VALUES = {"item", "bool", "int", "index", "tolist", "numpy", "array", "setitem"}


class _Traced(NamedTuple):
    tensor: Tensor  # kept, so that its id cannot be given to another
    name: str
    is_batched: bool


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


class Tracer(TorchFunctionMode):
    """Records the calls made within `with tracer:`. Tensors that depend on no input become constants."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        # All three are keyed by the tensor's id.
        self._traced: dict[int, _Traced] = {}
        self._constants: dict[int, _Traced] = {}
        self._weights: dict[int, str] = {}

    def bind(self, tensor: Tensor, name: str, batched: bool = True) -> Tensor:
        """Notes that the tensor stands for the graph's value `name`, and returns it."""
        self._traced[id(tensor)] = _Traced(tensor, name, batched)
        return tensor

    def feed_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Makes these tensors inputs of the graph, from the moment that they are used."""
        self._weights = {id(tensor): name for name, tensor in weights.items() if tensor.dtype == torch.float32}

    def is_batched(self, tensor: Tensor) -> bool:
        return id(tensor) in self._traced and self._traced[id(tensor)].is_batched

    def name(self, value: Tensor | float) -> str:
        """Returns the value's name in the graph, to which a weight or a constant is added at its first use."""
        if not isinstance(value, Tensor):
            return self.graph.constant(np.array(value, np.float32))
        if id(value) in self._weights and id(value) not in self._traced:
            self.bind(value, self.graph.input(self._weights[id(value)], value.shape), batched=False)
        if id(value) in self._traced:
            return self._traced[id(value)].name
        if id(value) not in self._constants:
            self._constants[id(value)] = _Traced(value, self.graph.constant(value.detach().float().numpy()), False)
        return self._constants[id(value)].name

    def node(self, operator: str, *inputs: Tensor | float, **attributes: Any) -> str:
        return self.graph.node(operator, *map(self.name, inputs), **attributes)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        inputs = [t for t in _tensors([*args, *kwargs.values()]) if id(t) in self._traced or id(t) in self._weights]
        if not inputs:
            return func(*args, **kwargs)
        spelled = func.__name__
        call = spelled.strip("_")
        if call in ("iadd", "isub", "imul", "idiv", "itruediv"):
            spelled, call = f"{call}_", call[1:]
        in_place = kwargs.get("inplace") or (spelled.endswith("_") and not spelled.endswith("__"))
        options = {key: value for key, value in kwargs.items() if key != "inplace"}
        try:
            if call in REWRITES:
                with self:
                    result = REWRITES[call](*args, **options)
                return self.bind(args[0].copy_(result), self.name(result)) if in_place else result
            result = func(*args, **kwargs)
            if call not in _READS_VALUES and next(_tensors(result), None) is None:
                return result  # A question about shape or type.
            if call not in TRANSLATIONS:
                raise Untranslatable
            name = TRANSLATIONS[call](self, result, *args, **options)
        except (Untranslatable, TypeError) as error:
            raise TrainerError(
                f"the network calls torch's `{call}` in a way that cannot be exported for Unity.\n"
                "Build the encoder from the operations that docs/export.md lists."
            ) from error
        return self.bind(result, name, any(map(self.is_batched, inputs)))
