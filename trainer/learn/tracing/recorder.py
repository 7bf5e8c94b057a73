"""Writes down the operators that torch runs, forward and backward."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from trainer.learn.tracing.operators import ANY_LENGTH, TRANSLATIONS, Untraceable, Value

# Their results depend on a tensor's shape at most, and become constants.
_FACTORIES = {"full", "new_zeros", "ones_like", "scalar_tensor", "zeros", "zeros_like"}
# Their results are the same values under another name or in another layout.
_ALIASES = {"alias", "detach", "to_mkldnn", "_to_dense"}


class Call(NamedTuple):
    operator: str
    results: tuple[Value | None, ...]
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]


class Trace(NamedTuple):
    """It holds no numbers but sizes, so it stays the same when a buffer or a hyperparameter is replaced."""

    inputs: tuple[Value, ...]
    calls: tuple[Call, ...]
    outputs: tuple[Value, ...]


class Recorder(TorchDispatchMode):
    """Records what runs within `with recorder:`. Floats, and tensors that were made before, are the trace's inputs.

    Taking values from numpy, branching on one or calling `item` runs an operator that has no translation, and so is
    refused. `numpy` and `tolist` run none, and must not be called.
    """

    def __init__(self, varying: Sequence[Tensor]) -> None:
        """The trace's first inputs stand for the tensors `varying`."""
        super().__init__()
        self._obstacle: str | None = None  # the first
        self.arrays: dict[str, np.ndarray] = {}  # by input; that of a tensor shares its memory
        self._inputs: list[Value] = []
        self._calls: list[Call] = []
        self._values: dict[int, tuple[Value, Tensor]] = {}  # by id; the tensor is kept, so that no other gets its id
        self._own: set[int] = set()  # the ids of results that share their memory with no other tensor
        for tensor in varying:
            self._values[id(tensor)] = self._input(tensor.clone(memory_format=torch.contiguous_format)), tensor
        self.varying = list(self.arrays.values())

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler stack, which takes seconds."""
        return False

    def trace(self, outputs: Sequence[Tensor]) -> Trace:
        values = self._described(outputs)
        if self._obstacle:
            raise Untraceable(self._obstacle)
        return Trace(tuple(self._inputs), tuple(self._calls), values)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not self._obstacle:
            self._record(func, result, args, kwargs or {})
        return result

    def _record(self, func: Any, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        name = func.overloadpacket.__name__
        operator, is_in_place = name.removesuffix("_"), name.endswith("_")
        if func.is_view or operator in _ALIASES or operator == "_unsafe_view":
            self._own.discard(id(args[0]))

        if operator == "index_select" and args[1] == 0 and id(args[0]) not in self._values:
            args = self._input(args[0], any_length=True), *args[1:]  # Each buffer has another number of rows.
        if operator == "pow" and isinstance(args[1], float) and args[1].is_integer():
            args = args[0], int(args[1])  # A whole exponent belongs to the formula, so it need not be an input.

        if operator in _FACTORIES:
            self._values[id(result)] = self._input(result.clone()), result
            self._own.add(id(result))
        elif operator in _ALIASES:
            self._values[id(result)] = self._described(args[0]), result
        # A graph has no memory to change, so a write is traced only where no other tensor could see it.
        elif operator not in TRANSLATIONS or (is_in_place and id(args[0]) not in self._own):
            self._obstacle = name
        else:
            described = self._described(args), tuple(zip(kwargs, self._described(list(kwargs.values())), strict=True))
            tensors = [result] if isinstance(result, Tensor) else result
            results = tuple(self._result(place, tensor) for place, tensor in enumerate(tensors))
            self._calls.append(Call(operator, results, *described))
            if not func.is_view and operator != "_unsafe_view":
                self._own.update(map(id, tensors))

    def _described(self, argument: Any) -> Any:
        """Returns an argument with each tensor and float replaced by its `Value`, and each list by a tuple."""
        if isinstance(argument, Tensor):
            if id(argument) not in self._values:
                self._values[id(argument)] = self._input(argument), argument
            return self._values[id(argument)][0]
        if isinstance(argument, list | tuple) and not isinstance(argument, Value):
            return tuple(map(self._described, argument))
        return self._input(torch.tensor(argument)) if isinstance(argument, float) else argument

    def _input(self, tensor: Tensor, any_length: bool = False) -> Value:
        shape = (ANY_LENGTH, *tensor.shape[1:]) if any_length else tuple(tensor.shape)
        value = Value(f"input_{len(self._inputs)}", shape, tensor.dtype)
        self._inputs.append(value)
        if not tensor.is_contiguous():
            self._obstacle = "an input with gaps in its memory"
        self.arrays[value.name] = tensor.detach().numpy()
        return value

    def _result(self, place: int, tensor: Tensor | None) -> Value | None:
        if tensor is None:
            return None
        value = Value(f"result_{len(self._calls)}_{place}", tuple(tensor.shape), tensor.dtype)
        self._values[id(tensor)] = value, tensor
        return value
