"""torch's operators as ONNX nodes, as far as losses on dense layers need them.

A translation gets the builder, the operator's first result, and its arguments with tensors and floats as `Value`s. It
returns the name of that result in the graph, or a list with a name for each result.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from math import prod
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

from trainer.onnx_graph import Graph

OPSET = 17
ANY_LENGTH = -1  # in a shape
_END = 2**62


class Untraceable(Exception):
    """Names the operator that stands in the way."""


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: torch.dtype


Operand = Value | int
Translation = Callable[..., str | list[str]]


def numpy_type(dtype: torch.dtype) -> np.dtype:
    return np.dtype(str(dtype).removeprefix("torch."))


def onnx_type(dtype: torch.dtype) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(numpy_type(dtype))


class Builder:
    def __init__(self) -> None:
        self.graph = Graph(OPSET)
        self.names: dict[str, str] = {}  # each value's name in the graph
        # onnxruntime folds a transposition into a product only if nothing else reads it, so that is done here.
        self._transposed: dict[str, str] = {}  # for the transpose of a matrix, the matrix
        self._factors: dict[str, tuple[str, str]] = {}  # of each plain product

    def name(self, value: Value | str) -> str:
        if not isinstance(value, Value):
            return value
        return self.names[value.name] if prod(value.shape) else self.filled(value.shape, 0, value.dtype)

    def node(self, operator: str, *inputs: Value | str, **attributes: Any) -> str:
        return self.graph.node(operator, *map(self.name, inputs), **attributes)

    def integers(self, *values: int) -> str:
        return self.graph.constant(np.array(values, np.int64))

    def filled(self, shape: Sequence[int], number: float, dtype: torch.dtype = torch.float32) -> str:
        return self.graph.constant(np.full(shape, number, numpy_type(dtype)))

    def cast(self, operand: Operand, dtype: torch.dtype) -> str:
        """torch promotes the operands of arithmetic by itself, and ONNX does not."""
        if not isinstance(operand, Value):
            return self.filled((), operand, dtype)
        return self.name(operand) if operand.dtype == dtype else self.node("Cast", operand, to=onnx_type(dtype))

    def product(self, left: Value | str, right: Value | str, *added: Value) -> str:
        """Returns left @ right, plus what is `added`."""
        factors = self.name(left), self.name(right)
        flags = {flag: int(each in self._transposed) for flag, each in zip(("transA", "transB"), factors, strict=True)}
        name = self.node("Gemm", *(self._transposed.get(each, each) for each in factors), *added, **flags)
        if not added:
            self._factors[name] = factors
        return name

    def transposed(self, matrix: Value | str) -> str:
        name = self.name(matrix)
        if name in self._transposed:
            return self._transposed[name]
        if name in self._factors:
            left, right = self._factors[name]
            return self.product(self.transposed(right), self.transposed(left))
        result = self.node("Transpose", name, perm=[1, 0])
        self._transposed[result] = name
        return result

    def reshape(self, value: Value | str, shape: Sequence[int]) -> str:
        return self.node("Reshape", value, self.integers(*shape))

    def slice(self, value: Value, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.node("Slice", value, *(self.integers(each) for each in (start, end, axis, step)))


def _elementwise(operator: str) -> Translation:
    return lambda b, result, *operands: b.node(operator, *(b.cast(each, result.dtype) for each in operands))


def _comparison(operator: str) -> Translation:
    def compare(b: Builder, result: Value, x: Value, other: Operand) -> str:
        dtype = torch.promote_types(x.dtype, other.dtype) if isinstance(other, Value) else x.dtype
        return b.node(operator, b.cast(x, dtype), b.cast(other, dtype))

    return compare


def _where(b: Builder, result: Value, condition: Value, x: Operand, other: Operand) -> str:
    return b.node("Where", condition, b.cast(x, result.dtype), b.cast(other, result.dtype))


def _clamp(b: Builder, result: Value, x: Value, low: Operand | None = None, high: Operand | None = None) -> str:
    name = b.cast(x, result.dtype)
    for operator, bound in (("Max", low), ("Min", high)):
        if bound is not None:
            name = b.node(operator, name, b.cast(bound, result.dtype))
    return name


def _silu_backward(b: Builder, result: Value, gradient: Value, x: Value) -> str:
    """With s = sigmoid(x), the slope is s (1 + x - x s). onnxruntime takes s and x s from the forward pass."""
    sigmoid = b.node("Sigmoid", x)
    through_x = b.node("Mul", gradient, sigmoid)
    through_sigmoid = b.node("Mul", through_x, b.node("Sub", x, b.node("Mul", x, sigmoid)))
    return b.node("Add", through_x, through_sigmoid)


def _expm1(b: Builder, result: Value, x: Value) -> str:
    """Returns exp(x) - 1 as tanh(x / 2) (exp(x) + 1). The subtraction itself would lose all digits of a small x."""
    half = b.node("Mul", x, b.filled((), 0.5))
    return b.node("Mul", b.node("Tanh", half), b.node("Add", b.node("Exp", x), b.filled((), 1)))


def _log_softmax_backward(b: Builder, result: Value, gradient: Value, output: Value, dim: int, dtype: Any) -> str:
    total = b.node("ReduceSum", gradient, b.integers(dim))
    return b.node("Sub", gradient, b.node("Mul", b.node("Exp", output), total))


def _power(b: Builder, result: Value, x: Value, exponent: Operand) -> str:
    if exponent in (1, 2):  # as in a square and its slope, for which Pow is many times slower
        return b.name(x) if exponent == 1 else b.node("Mul", x, x)
    return b.node("Pow", x, b.cast(exponent, result.dtype))


def _sum(b: Builder, result: Value, x: Value, dims: Sequence[int] | None = None, keepdim: bool = False) -> str:
    name = b.cast(x, result.dtype)
    if not prod(x.shape):
        return b.filled(result.shape, 0, result.dtype)
    if dims == (0,) and len(x.shape) == 2 and result.dtype == torch.float32:
        # Each bias's gradient is such a sum, and a product with ones takes an eighth of ReduceSum's time.
        return b.reshape(b.node("MatMul", b.filled((1, x.shape[0]), 1), name), result.shape)
    return b.node("ReduceSum", name, *([b.integers(*dims)] if dims else []), keepdims=int(keepdim))


def _mean(b: Builder, result: Value, x: Value, dims: Sequence[int] | None = None, keepdim: bool = False) -> str:
    count = prod(x.shape) // prod(result.shape)
    return b.node("Div", _sum(b, result, x, dims, keepdim), b.filled((), count))


def _onednn_backward(b: Builder, result: Value, x: Value, gradient: Value, weight: Value, wanted: Any) -> list[str]:
    bias = Value("", weight.shape[:1], weight.dtype)
    return [b.product(gradient, weight), b.product(b.transposed(gradient), x), _sum(b, bias, gradient, (0,))]


def _transpose(b: Builder, result: Value, x: Value, one: int, other: int) -> str:
    order = list(range(len(x.shape)))
    order[one], order[other] = order[other], order[one]
    return b.node("Transpose", x, perm=order)


def _slice(b: Builder, result: Value, x: Value, dim: int = 0, start: int = 0, end: int = _END, step: int = 1) -> str:
    return b.slice(x, dim, start, end, step)


def _slice_backward(b: Builder, result: Value, gradient: Value, shape: Any, dim: int, *bounds: int) -> str:
    start, _, step = slice(*bounds).indices(shape[dim])
    if not prod(gradient.shape):
        return b.filled(shape, 0)
    if step != 1:
        raise Untraceable("a slice with a step")
    before, after = [0] * len(shape), [0] * len(shape)
    before[dim], after[dim] = start, shape[dim] - start - gradient.shape[dim]
    return b.node("Pad", gradient, b.integers(*before, *after))


def _select(b: Builder, result: Value, x: Value, dim: int, index: int) -> str:
    return b.node("Gather", x, b.filled((), index, torch.int64), axis=dim)


def _select_backward(b: Builder, result: Value, gradient: Value, shape: Any, dim: int, index: int) -> str:
    before, after = [0] * len(shape), [0] * len(shape)
    before[dim] = index % shape[dim]
    after[dim] = shape[dim] - before[dim] - 1
    return b.node("Pad", b.node("Unsqueeze", gradient, b.integers(dim)), b.integers(*before, *after))


def _split(b: Builder, result: Value, x: Value, sizes: Sequence[int], dim: int = 0) -> list[str]:
    return [b.slice(x, dim, start, end) for start, end in pairwise(accumulate(sizes, initial=0))]


def _concatenate(b: Builder, result: Value, parts: Sequence[Value], dim: int = 0) -> str:
    return b.node("Concat", *(b.cast(part, result.dtype) for part in parts if prod(part.shape)), axis=dim)


def _stack(b: Builder, result: Value, parts: Sequence[Value], dim: int = 0) -> str:
    widened = (b.node("Unsqueeze", b.cast(part, result.dtype), b.integers(dim)) for part in parts)
    return b.node("Concat", *widened, axis=dim)


# ONNX has these operators under the same name, in another case.
_SAME_NAME = "Abs Add Div Exp Log Mul Neg Reciprocal Relu Sigmoid Sqrt Sub Tanh"
_ELEMENTWISE = {operator.lower(): operator for operator in _SAME_NAME.split()} | {
    "bitwise_not": "Not",
    "bitwise_or": "Or",
    "logical_and": "And",
    "maximum": "Max",
    "minimum": "Min",
}
_COMPARISONS = {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}

TRANSLATIONS: Mapping[str, Translation] = MappingProxyType(
    {
        **{name: _elementwise(operator) for name, operator in _ELEMENTWISE.items()},
        **{name: _comparison(operator) for name, operator in _COMPARISONS.items()},
        **dict.fromkeys(("clone", "_to_copy"), lambda b, result, x, **layout: b.cast(x, result.dtype)),
        **dict.fromkeys(("mv", "dot"), _elementwise("MatMul")),
        **dict.fromkeys(
            ("squeeze", "unsqueeze", "view", "_unsafe_view"), lambda b, result, x, *_: b.reshape(x, result.shape)
        ),
        "_log_softmax": lambda b, result, x, dim, _: b.node("LogSoftmax", x, axis=dim),
        "_log_softmax_backward_data": _log_softmax_backward,
        "addmm": lambda b, result, bias, x, weight: b.product(x, weight, bias),
        "cat": _concatenate,
        "clamp": _clamp,
        "expand": lambda b, result, x, _: b.node("Expand", x, b.integers(*result.shape)),
        "expm1": _expm1,
        "gather": lambda b, result, x, dim, index: b.node("GatherElements", x, index, axis=dim),
        "index_select": lambda b, result, x, dim, index: b.node("Gather", x, index, axis=dim),
        "masked_fill": lambda b, result, x, mask, filling: _where(b, result, mask, filling, x),
        "mean": _mean,
        "mkldnn_linear": lambda b, result, x, weight, bias: b.product(x, b.transposed(weight), bias),
        "mkldnn_linear_backward": _onednn_backward,
        "mm": lambda b, result, x, other: b.product(x, other),
        "pow": _power,
        "rsub": lambda b, result, x, other: _elementwise("Sub")(b, result, other, x),
        "scatter_add": lambda b, result, x, dim, index, added: b.node(
            "ScatterElements", x, index, added, axis=dim, reduction="add"
        ),
        "select": _select,
        "select_backward": _select_backward,
        "silu": lambda b, result, x: b.node("Mul", x, b.node("Sigmoid", x)),
        "silu_backward": _silu_backward,
        "slice": _slice,
        "slice_backward": _slice_backward,
        "softplus": lambda b, result, x: b.node("Softplus", x),
        "softplus_backward": lambda b, result, gradient, x, beta, _: b.node("Mul", gradient, b.node("Sigmoid", x)),
        "split_with_sizes": _split,
        "stack": _stack,
        "sum": _sum,
        "t": lambda b, result, x: b.transposed(x),
        "tanh_backward": lambda b, result, gradient, y: b.node(
            "Mul", gradient, b.node("Sub", b.filled((), 1), b.node("Mul", y, y))
        ),
        "threshold_backward": lambda b, result, gradient, x, threshold: b.node(
            "Where", b.node("LessOrEqual", x, b.cast(threshold, x.dtype)), b.filled((), 0), gradient
        ),
        "transpose": _transpose,
        "unbind": lambda b, result, x, dim=0: [_select(b, result, x, dim, k) for k in range(x.shape[dim])],
        "where": _where,
    }
)
