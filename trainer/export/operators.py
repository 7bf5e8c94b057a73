"""torch calls that ONNX has nodes for.

A translation gets the tracer, torch's result and the call's arguments. It returns the name of the result in the graph.
"""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np
import onnx
import torch
from torch import Tensor

from trainer.onnx_graph import Graph


class Untranslatable(Exception):
    pass


class Trace(Protocol):
    graph: Graph

    def name(self, value: Tensor | float) -> str: ...
    def node(self, operator: str, *inputs: Tensor | float, **attributes: Any) -> str: ...
    def is_batched(self, tensor: Tensor) -> bool: ...


Translation = Callable[..., str]


def require(condition: object) -> None:
    if not condition:
        raise Untranslatable


def pair(value: int | Sequence[int]) -> list[int]:
    """Returns [height, width] from a size in any form that torch takes."""
    return [value, value] if isinstance(value, int) else list(value) * (2 // len(value))


def _plain(operator: str) -> Translation:
    return lambda trace, result, *inputs: trace.node(operator, *inputs)


def _comparison(operator: str) -> Translation:
    def compare(trace: Trace, result: Tensor, x: Tensor, other: Tensor | float) -> str:
        # As a float, which any later node accepts.
        return trace.graph.node("Cast", trace.node(operator, x, other), to=onnx.TensorProto.FLOAT)

    return compare


def _add(trace: Trace, result: Tensor, x: Tensor, other: Tensor | float) -> str:
    require(result.dtype != torch.bool)  # torch's sum of two comparisons is their logical or.
    return trace.node("Add", x, other)


def _subtract(trace: Trace, result: Tensor, x: Tensor | float, other: Tensor | float) -> str:
    if isinstance(x, Tensor) and trace.is_batched(x):
        return trace.node("Sub", x, other)
    # Barracuda is suspected of swapping a constant on Sub's left.
    return trace.graph.node("Add", trace.node("Mul", other, -1.0), trace.name(x))


def _same(trace: Trace, result: Tensor, x: Tensor, *args: Any, **kwargs: Any) -> str:
    require(x.dtype == result.dtype or (x.dtype, result.dtype) == (torch.bool, torch.float32))
    return trace.name(x)


def _dropout(trace: Trace, result: Tensor, x: Tensor, p: float = 0.5, training: bool = True) -> str:
    require(not training)
    return trace.name(x)


def _reshape(trace: Trace, result: Tensor, x: Tensor, *args: Any, **kwargs: Any) -> str:
    return _reshaped(trace, trace.name(x), result, trace.is_batched(x))


def _reshaped(trace: Trace, name: str, like: Tensor, is_batched: bool) -> str:
    shape = [-1, *like.shape[1:]] if is_batched else list(like.shape)
    return trace.graph.node("Reshape", name, trace.graph.constant(np.array(shape, np.int64)))


def _permute(trace: Trace, result: Tensor, x: Tensor, *order: Any, dims: Sequence[int] = ()) -> str:
    axes = dims or (order if isinstance(order[0], int) else order[0])
    perm = [axis % x.dim() for axis in axes]
    if perm == [0, 3, 1, 2]:  # As one node, this makes Barracuda take the model's input for channels last.
        return trace.graph.node("Transpose", trace.node("Transpose", x, perm=[0, 3, 2, 1]), perm=[0, 1, 3, 2])
    return trace.node("Transpose", x, perm=perm)


def _slice(trace: Trace, result: Tensor, x: Tensor, index: Any) -> str:
    parts = list(index) if isinstance(index, tuple) else [index]
    require(all(part is None or part is ... or isinstance(part, int | slice) for part in parts))
    cuts = [part for part in parts if part is not None]
    if ... in cuts:
        at = cuts.index(...)
        cuts[at : at + 1] = [slice(None)] * (x.dim() - len(cuts) + 1)
    name = trace.name(x)
    for axis, cut in enumerate(cuts):
        if cut != slice(None):
            size = x.shape[axis]
            start, end, stride = cut.indices(size) if isinstance(cut, slice) else (cut % size, cut % size + 1, 1)
            require(stride == 1 and (axis or not trace.is_batched(x)))
            name = trace.graph.node("Slice", name, axes=[axis], starts=[start], ends=[end])
    if all(part is ... or isinstance(part, slice) for part in parts):
        return name
    return _reshaped(trace, name, result, trace.is_batched(x))


def _concatenate(trace: Trace, result: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> str:
    return trace.name(tensors[0]) if len(tensors) == 1 else trace.node("Concat", *tensors, axis=dim % result.dim())


def _reduction(operator: str) -> Translation:
    def reduce(trace: Trace, result: Tensor, x: Tensor, dim: int | Sequence[int], keepdim: bool = False) -> str:
        name = trace.name(x)
        axes = [dim] if isinstance(dim, int) else dim
        # One explicit axis per node: Barracuda reduces over the batch otherwise.
        for axis in sorted((axis % x.dim() for axis in axes), reverse=True):
            require(axis or not trace.is_batched(x))
            name = trace.graph.node(operator, name, axes=[axis], keepdims=int(keepdim))
        return name

    return reduce


def _softmax(trace: Trace, result: Tensor, x: Tensor, dim: int, **unused: Any) -> str:
    require(dim % x.dim() == x.dim() - 1)
    return trace.node("Softmax", x, axis=x.dim() - 1)


def _clamp(trace: Trace, result: Tensor, x: Tensor, min: float | None = None, max: float | None = None) -> str:
    require(not isinstance(min, Tensor) and not isinstance(max, Tensor))
    return trace.node("Clip", x, min=float(-3e38 if min is None else min), max=float(3e38 if max is None else max))


def _gemm(trace: Trace, result: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> str:
    return trace.node("Gemm", x, weight, bias, alpha=1.0, beta=1.0, transB=1)


def _convolve(
    trace: Trace,
    result: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> str:
    kernel = list(weight.shape[2:])
    require(groups == 1 and pair(dilation) == [1, 1])
    if padding == "valid":
        padding = 0
    elif padding == "same":
        require(all(side % 2 for side in kernel))
        padding = [side // 2 for side in kernel]
    bias = torch.zeros(len(weight)) if bias is None else bias
    planes = trace.name(x)
    if any(pair(padding)):  # Before package 4.0.3, a Conv that does its own padding can crash Unity's GPU back end.
        planes = trace.graph.node("Pad", planes, mode="constant", pads=[0, 0, *pair(padding)] * 2, value=0.0)
    shape = {"kernel_shape": kernel, "strides": pair(stride), "pads": [0, 0, 0, 0]}
    return trace.graph.node("Conv", planes, trace.name(weight), trace.name(bias), dilations=[1, 1], group=1, **shape)


def _pool(trace: Trace, result: Tensor, operator: str, x: Tensor, kernel_size: Any, stride: Any, padding: Any) -> str:
    kernel, pads = pair(kernel_size), pair(padding) * 2
    if kernel == list(x.shape[-2:]) and not any(pads):  # Barracuda pools a whole map wrongly unless it is square.
        return _reduction("ReduceMax" if operator == "MaxPool" else "ReduceMean")(trace, result, x, (-2, -1), True)
    return trace.node(operator, x, kernel_shape=kernel, strides=pair(stride or kernel_size), pads=pads)


def _max_pool(
    trace: Trace, result: Tensor, x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, **more: Any
) -> str:
    require(pair(more.get("dilation", 1)) == [1, 1] and not more.get("ceil_mode"))
    return _pool(trace, result, "MaxPool", x, kernel_size, stride, padding)


def _average_pool(
    trace: Trace, result: Tensor, x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, *more: Any
) -> str:
    require(pair(padding) == [0, 0] and not any(more[:1]))
    return _pool(trace, result, "AveragePool", x, kernel_size, stride, 0)


# torch has these operators under the same name, in lower case.
_SAME_NAME = "Abs Cos Div Exp Floor Log MatMul Mul Neg Pow Reciprocal Relu Selu Sigmoid Sin Sqrt Tanh"
_OPERATOR_OF_CALL = {operator.lower(): operator for operator in _SAME_NAME.split()} | {
    "bmm": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "mm": "MatMul",
    "plain_softplus": "Softplus",
    "rand_like": "RandomUniformLike",
    "randn_like": "RandomNormalLike",
    "rmul": "Mul",
    "truediv": "Div",
}

TRANSLATIONS: Mapping[str, Translation] = MappingProxyType(
    {
        **{call: _plain(operator) for call, operator in _OPERATOR_OF_CALL.items()},
        **dict.fromkeys(("clone", "contiguous", "detach", "float", "to", "type_as"), _same),
        **dict.fromkeys(("reshape", "view", "flatten", "unflatten", "squeeze", "unsqueeze"), _reshape),
        **dict.fromkeys(("cat", "concat", "concatenate"), _concatenate),
        **dict.fromkeys(("clamp", "clip"), _clamp),
        **dict.fromkeys(("add", "radd"), _add),
        **dict.fromkeys(("dropout", "dropout2d"), _dropout),
        "amax": _reduction("ReduceMax"),
        "amin": _reduction("ReduceMin"),
        "avg_pool2d": _average_pool,
        "choices_as_floats": lambda trace, result, x: trace.node("Cast", x, to=onnx.TensorProto.FLOAT),
        "choices_as_integers": lambda trace, result, x: trace.node("Cast", x, to=onnx.TensorProto.INT64),
        "conv2d": _convolve,
        "drawn_choice": lambda trace, result, x: trace.node(
            "Multinomial", x, dtype=onnx.TensorProto.INT64, sample_size=1
        ),
        "elu": lambda trace, result, x, alpha=1.0: trace.node("Elu", x, alpha=float(alpha)),
        "gemm": _gemm,
        "getitem": _slice,
        "gt": _comparison("Greater"),
        "leaky_relu": lambda trace, result, x, negative_slope=0.01: trace.node(
            "LeakyRelu", x, alpha=float(negative_slope)
        ),
        "likeliest_choice": lambda trace, result, x: trace.node("ArgMax", x, axis=1, keepdims=1),
        "lt": _comparison("Less"),
        "max_pool2d": _max_pool,
        "mean": _reduction("ReduceMean"),
        "permute": _permute,
        "softmax": _softmax,
        "rsub": lambda trace, result, x, other: _subtract(trace, result, other, x),
        "sub": _subtract,
        "sum": _reduction("ReduceSum"),
    }
)
