"""Reads what an .onnx file offers, without running it, and lists why a Unity runtime would refuse or misplay it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from mlagents_envs.base_env import ActionSpec, BehaviorSpec
from onnx import numpy_helper

from trainer.errors import TrainerError
from trainer.export.barracuda import misread_nodes, outdated_forms
from trainer.filetypes import describe_file
from trainer.onnx_graph import PRODUCER
from trainer.spec import PolicySpec, sensor_spec, spec_differences

MODEL_API = 3
SPEC_KEY = "selfplay_trainer.spec"
MODEL_BYTES = 2**31 - 1

# What Barracuda 2.0 and 3.0, Sentis 1.2 and 2.1 and Inference Engine 2.2 and 2.4 all import at opset 9.
_PORTABLE = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip Concat
    Constant ConstantOfShape Conv ConvTranspose Cos Cosh DepthToSpace Div Dropout Elu Equal Exp Expand Flatten Floor
    Gather Gemm GlobalAveragePool GlobalMaxPool Greater Identity InstanceNormalization LRN LSTM LeakyRelu Less Log
    LogSoftmax MatMul Max MaxPool Mean Min Mul Multinomial Neg NonZero Not OneHot Or PRelu Pad Pow RandomNormal
    RandomNormalLike RandomUniform RandomUniformLike Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    Relu Reshape Selu Shape Sigmoid Sign Sin Sinh Slice Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum Tan
    Tanh Tile TopK Transpose Unsqueeze Upsample Where Xor
"""
PORTABLE_OPERATORS = frozenset(_PORTABLE.split())
_PORTABLE_AT_LATER_OPSETS = frozenset(("LessOrEqual", "NonMaxSuppression", "Range", "Resize", "Round"))
_FLOAT_INPUT = re.compile(r"(obs|visual_observation)_\d+|vector_observation|action_masks|recurrent_in|epsilon")
_OTHER_INPUTS = ("prev_action", "sequence_length", "batch_size")
_ACTION_OUTPUT = re.compile(r"(deterministic_)?(continuous|discrete)_actions")


@dataclass(frozen=True)
class ModelInfo:
    api: int | None
    opset: int
    observations: tuple[tuple[int, ...], ...]
    actions: ActionSpec
    memory_size: int
    has_deterministic_outputs: bool
    self_contained: bool
    parameters: int
    spec: PolicySpec | None  # only in our own exports
    problems: tuple[str, ...]

    def require_playable(self, name: str) -> None:
        if self.api != MODEL_API:
            raise TrainerError(
                f"{name} has model API version {self.api or 'none'}, and only version {MODEL_API} can be played here.\n"
                "Export it again with ML-Agents 2.0 or later, or choose another model."
            )
        if not self.self_contained:
            raise TrainerError(f"{name} keeps its weights in other files. Export it as one file, as Unity needs it.")

    def mismatches(self, spec: BehaviorSpec) -> list[str]:
        """Lists what keeps the model from playing this behaviour. A model does not say which sensors are goals."""
        model_sensors = [sensor_spec(f"obs_{k}", shape) for k, shape in enumerate(self.observations)]
        game_sensors = [sensor_spec(sensor.name, sensor.shape) for sensor in spec.observation_specs]
        return spec_differences(BehaviorSpec(model_sensors, self.actions), BehaviorSpec(game_sensors, spec.action_spec))


def _parse(data: bytes) -> onnx.ModelProto:
    model = onnx.load_model_from_string(data)
    if not model.graph.output:
        raise ValueError("it has no outputs")
    return model


def read_model_file(path: Path) -> bytes:
    """Returns the bytes of an ONNX model. For any other file, the error says what it is."""
    with suppress(OSError, DecodeError, ValueError):
        if path.is_file():  # Reading a pipe could wait for ever.
            if path.stat().st_size > MODEL_BYTES:
                raise TrainerError(f"{path} is larger than 2 GiB, which no single ONNX file can be.")
            data = path.read_bytes()
            _parse(data)
            return data
    found = describe_file(path)
    if not os.path.isfile(path):
        raise TrainerError(f"cannot read {path}: it is {found}. Check the path.")
    found = "cut short or damaged" if found == "an ONNX model" else found
    raise TrainerError(f"{path} is not a readable ONNX model: it is {found}. Export or copy the model again.")


def read_model(data: bytes, name: str) -> ModelInfo:
    try:
        return _describe(_parse(data))
    except (DecodeError, ValueError, TypeError, IndexError, KeyError, OverflowError) as error:
        raise TrainerError(f"{name} is not a readable ONNX model ({error}). Export or copy it again.") from None


def _stored_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    sparse = list(graph.sparse_initializer)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        sparse += [attribute.sparse_tensor, *attribute.sparse_tensors]
        for inner in (attribute.g, *attribute.graphs):
            yield from _stored_tensors(inner)
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))


def _constant_outputs(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            stored[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    tensors = {output.name: stored[output.name] for output in graph.output if output.name in stored}
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items() if not tensor.external_data}


def _describe(model: onnx.ModelProto) -> ModelInfo:
    graph, constants = model.graph, _constant_outputs(model.graph)
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value.type.tensor_type for value in graph.input if value.name not in weights}
    outputs = {value.name: value.type.tensor_type for value in graph.output}

    def numbers(name: str) -> list[int]:
        return [int(x) for x in constants[name].ravel()] if name in constants else []

    def action_sizes(kind: str) -> list[int]:
        return numbers(f"{kind}_action_output_shape") if f"{kind}_actions" in outputs else []

    names = takewhile(inputs.__contains__, (f"obs_{k}" for k in count()))
    observations = tuple(tuple(size.dim_value for size in inputs[name].shape.dim[1:]) for name in names)
    if not all(1 <= len(shape) <= 3 for shape in observations):
        raise ValueError("an observation has a rank that no sensor has")
    spec = None
    with suppress(KeyError, ValueError, TypeError):
        spec = PolicySpec.from_json(json.loads({p.key: p.value for p in model.metadata_props}[SPEC_KEY]))
    api = sum(numbers("version_number")) or None
    opset = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)
    self_contained = not model.functions and not any(tensor.external_data for tensor in _stored_tensors(graph))
    problems = [*_tensor_problems(api, inputs, outputs, constants), *_graph_problems(graph, self_contained)]
    if model.producer_name == PRODUCER:
        problems += [
            f"{fault}; exporting it again with `trainer export` fixes that"
            for fault in outdated_forms(graph, observations)
        ]
    return ModelInfo(
        api=api,
        opset=opset,
        observations=observations,
        actions=ActionSpec(sum(action_sizes("continuous")), tuple(action_sizes("discrete"))),
        memory_size=sum(numbers("memory_size")),
        has_deterministic_outputs=any(name.startswith("deterministic_") for name in outputs),
        self_contained=self_contained,
        parameters=sum(int(np.prod(tensor.dims)) for tensor in graph.initializer),
        spec=spec,
        problems=tuple(dict.fromkeys(problem.replace("\n", "\\n") for problem in problems)),
    )


def _graph_problems(graph: onnx.GraphProto, self_contained: bool) -> Iterator[str]:
    """Yields the faults of the nodes. No Unity importer reads the IR version or refuses an opset."""
    if unknown := {node.op_type for node in graph.node} - PORTABLE_OPERATORS - _PORTABLE_AT_LATER_OPSETS:
        yield f"not every Unity runtime has the operators {', '.join(sorted(unknown))}"
    if not self_contained:
        yield "its weights are in other files, which Unity packages 2.x cannot read"
    made = {"", *(value.name for value in graph.input), *(weight.name for weight in graph.initializer)}
    made.update(name for node in graph.node for name in node.output)
    used = {value.name for value in graph.output}.union(*(node.input for node in graph.node))
    if missing := used - made:
        yield f"it uses the tensor {min(missing)}, which nothing in it makes"
    for node in misread_nodes(graph):
        yield f"Barracuda, in Unity packages 2.x, cannot run {node}"


def _tensor_problems(
    api: int | None,
    inputs: dict[str, onnx.TypeProto.Tensor],
    outputs: dict[str, onnx.TypeProto.Tensor],
    constants: dict[str, np.ndarray],
) -> Iterator[str]:
    recurrent = np.any(constants.get("memory_size", 0))
    if api not in (2, MODEL_API):
        yield f"its model API version is {api or 'missing'}, not 2 or {MODEL_API}"
    elif api == 2 and recurrent:
        yield "it has a memory, which Unity does not accept at model API version 2"
    for name, tensor in inputs.items():
        if name in _OTHER_INPUTS:
            continue
        if not _FLOAT_INPUT.fullmatch(name):
            yield f"Unity does not know the input {name}"
        elif tensor.elem_type != onnx.TensorProto.FLOAT:
            yield f"the input {name} is not float32"
        elif any(not size.HasField("dim_value") for size in tensor.shape.dim[1:]):
            yield f"only the batch axis of {name} may be dynamic"
    kinds = [kind for kind in ("continuous", "discrete") if f"{kind}_actions" in outputs]
    sizes = [f"{kind}_action_output_shape" for kind in kinds]
    if not kinds and api == 2 and "action" in outputs:
        sizes = ["action_output_shape", "is_continuous_control"]
    if not sizes:
        yield "it has no action output"
    for name in ("version_number", "memory_size", *sizes):
        if name not in constants or constants[name].dtype != np.float32:
            yield f"{name} is not a float32 constant output"
    for name in outputs:
        if _ACTION_OUTPUT.search(name) and not _ACTION_OUTPUT.fullmatch(name):
            yield f"Unity would take {name} for an action output"
    if "discrete" in kinds:
        if "action_masks" not in inputs:
            yield "it has discrete actions, but no action_masks input"
        # Version 2 gives log-probabilities there.
        if api != 2 and outputs["discrete_actions"].elem_type not in (onnx.TensorProto.INT64, onnx.TensorProto.INT32):
            yield "discrete_actions does not hold integers"
    if recurrent and not ("recurrent_in" in inputs and "recurrent_out" in outputs):
        yield "it has a memory, but not both recurrent_in and recurrent_out"
