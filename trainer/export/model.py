"""An actor as ONNX: for Unity, and for playing during training. Both come from the same forward pass."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from mlagents_envs.base_env import ActionSpec
from onnx import TensorProto
from torch import Tensor

from trainer.errors import TrainerError
from trainer.export.barracuda import is_reordered
from trainer.export.contract import MODEL_API, SPEC_KEY, read_model
from trainer.export.step import MemoryLayout, decide
from trainer.export.tracer import Tracer
from trainer.nets.actor import Actor, build_actor
from trainer.onnx_graph import BATCH, Graph
from trainer.onnx_session import open_session
from trainer.origin import Origin
from trainer.spec import PolicySpec, Weights

TRACED_ROWS = 5
_TOLERANCE = 1e-3


def traced_input(tracer: Tracer, name: str, shape: Sequence[int]) -> Tensor:
    return tracer.bind(torch.ones(TRACED_ROWS, *shape), tracer.graph.input(name, [BATCH, *shape]))


def _observations(tracer: Tracer, spec: PolicySpec) -> list[Tensor]:
    return [traced_input(tracer, f"obs_{k}", sensor.shape) for k, sensor in enumerate(spec.sensors)]


@torch.no_grad()
def acting_graph(actor: Actor) -> bytes:
    """Returns the model that plays in training. Its weights are inputs, so one session plays every snapshot."""
    tracer, memory_size = Tracer(Graph()), actor.spec.memory_size
    tracer.feed_weights(actor.state_dict(keep_vars=True))
    observations = _observations(tracer, actor.spec)
    memory = traced_input(tracer, "memory_in", [memory_size]) if memory_size else torch.zeros(TRACED_ROWS, 0)
    with tracer:
        heads, memory = actor(observations, memory)
    tracer.graph.output("heads", tracer.name(heads), [BATCH, heads.shape[1]])
    if actor.memory:
        tracer.graph.output("memory_out", tracer.name(memory), [BATCH, memory_size])
    return tracer.graph.serialize()


def checked_acting_graph(spec: PolicySpec, weights: Weights) -> bytes:
    """Returns `acting_graph`. The export for Unity is tried first, so that it cannot fail after hours of training."""
    actor = build_actor(spec, weights)
    unity_model(actor)
    return acting_graph(actor)


@torch.no_grad()
def export_weights(spec: PolicySpec, weights: Weights, origin: Origin | None = None) -> bytes:
    """Returns the file for Unity."""
    return unity_model(build_actor(spec, weights), origin)


@torch.no_grad()
def unity_model(actor: Actor, origin: Origin | None = None) -> bytes:
    """Returns the file for Unity, checked against Unity's contract and against the actor's own outputs."""
    if not all(values.isfinite().all() for values in actor.state_dict().values()):
        raise TrainerError("the policy has NaN or infinite weights, so it was not exported. Export an earlier step.")
    data = _trace_for_unity(actor, origin)
    if problems := read_model(data, "the exported model").problems:
        raise TrainerError(
            f"the network cannot be exported for Unity: {'; '.join(problems)}.\n"
            "Build the encoder from the operations that docs/export.md lists."
        )
    if (gap := output_gap(actor, data)) > _TOLERANCE:
        raise TrainerError(
            f"the exported model differs from the trained policy by {gap:.3g}.\n"
            "If you use your own encoder, make sure that it treats each row alone and keeps no state."
        )
    return data


def _in_training_order(tracer: Tracer, observations: Sequence[Tensor]) -> list[Tensor]:
    """Undoes the reordering of rank-2 sensors on Barracuda, and leaves them alone on every other runtime."""
    graph = tracer.graph
    # Only Barracuda's Cast does not truncate, so this is 0.5 there and 0 elsewhere.
    half = graph.node("Cast", graph.node("Cast", tracer.name(0.5), to=TensorProto.INT64), to=TensorProto.FLOAT)
    rounded = tracer.bind(torch.tensor(0.0), half, batched=False)
    ordered = list(observations)
    with tracer:
        on_barracuda = rounded * 2
        for k, obs in enumerate(observations):
            if is_reordered(obs.shape[1:]):
                ordered[k] = obs * (1 - on_barracuda) + obs.transpose(1, 2).reshape(obs.shape) * on_barracuda
    return ordered


def _trace_for_unity(actor: Actor, origin: Origin | None) -> bytes:
    spec, tracer, memory_size = actor.spec, Tracer(Graph()), sum(MemoryLayout.of(actor))
    observations = _in_training_order(tracer, _observations(tracer, spec))
    action_mask, memory = mask_and_memory(tracer, spec.actions, memory_size)
    with torch.random.fork_rng(devices=[]), tracer:  # An export must not change a seeded run.
        step = decide(actor, observations, action_mask, memory)
    add_outputs(tracer, spec.actions, step.actions, step.memory)
    return tracer.graph.serialize({SPEC_KEY: json.dumps(spec.to_json()), **(origin.metadata() if origin else {})})


def mask_and_memory(tracer: Tracer, actions: ActionSpec, memory_size: int) -> tuple[Tensor, Tensor]:
    """Adds those inputs of a Unity model that it needs. Returns them as [rows, choices] and [rows, memory_size]."""
    choices, nothing = sum(actions.discrete_branches), torch.zeros(TRACED_ROWS, 0)
    action_mask = traced_input(tracer, "action_masks", [choices]) if choices else nothing
    if not memory_size:
        return action_mask, nothing
    memory = traced_input(tracer, "recurrent_in", [1, memory_size])
    with tracer:
        return action_mask, memory.reshape(TRACED_ROWS, memory_size)


def add_outputs(tracer: Tracer, spec: ActionSpec, actions: Mapping[str, Tensor], memory: Tensor) -> None:
    """Adds all outputs of a Unity model: its constants, the actions under their names, and any memory."""
    graph, results, (dimensions, branches) = tracer.graph, dict(actions), spec
    graph.constant_output("version_number", [MODEL_API])
    graph.constant_output("memory_size", [memory.shape[1]])
    if dimensions:
        graph.constant_output("continuous_action_output_shape", [dimensions])
    if branches:
        graph.constant_output("discrete_action_output_shape", [branches])
    if memory.shape[1]:
        with tracer:
            results["recurrent_out"] = memory.reshape(-1, 1, memory.shape[1])
    for name, result in results.items():
        graph.output(name, tracer.name(result), [BATCH, *result.shape[1:]], integer=not result.is_floating_point())


@torch.no_grad()
def output_gap(actor: Actor, data: bytes, batch_sizes: Sequence[int] = (1, 7)) -> float:
    """Returns the largest gap between a Unity model's deterministic outputs and the actor's, on random inputs."""
    spec, session, rng = actor.spec, open_session(data), np.random.default_rng(0)
    (dimensions, branches), layout = spec.actions, MemoryLayout.of(actor)
    starts = np.cumsum([0, *branches])[:-1]
    names = [output.name for output in session.get_outputs()]
    gaps = [0.0]
    for rows in batch_sizes:
        observations = [rng.random((rows, *sensor.shape), np.float32) for sensor in spec.sensors]
        for entities in (obs for obs in observations if obs.ndim == 3):
            present = rng.integers(entities.shape[1] + 1, size=(rows, 1))
            entities[np.arange(entities.shape[1]) >= present] = 0
        action_mask = rng.random((rows, sum(branches))) < 0.7
        action_mask[:, starts] = True
        memory = rng.uniform(-1, 1, (rows, sum(layout))).astype(np.float32)
        feed = {f"obs_{k}": obs for k, obs in enumerate(observations)}
        feed |= {"action_masks": action_mask.astype(np.float32), "recurrent_in": memory[:, None]}
        try:
            got = dict(zip(names, session.run(None, {i.name: feed[i.name] for i in session.get_inputs()}), strict=True))
        except Exception as error:  # onnxruntime's errors share no other base class
            raise TrainerError(f"the exported model fails on a batch of {rows}: {error}") from None
        tensors = [torch.from_numpy(values) for values in (*observations, feed["action_masks"], memory)]
        with torch.random.fork_rng(devices=[]):
            wanted = decide(actor, tensors[:-2], *tensors[-2:])
        if dimensions:
            name = "deterministic_continuous_actions"
            gaps.append(np.abs(got[name] - wanted.actions[name].numpy()).max())
        if wanted.ranking is not None:
            # By how much the model's choice is less likely than the best, so that a near tie is no failure.
            ranking = wanted.ranking.numpy()
            chosen = np.take_along_axis(ranking, got["deterministic_discrete_actions"] + starts, 1)
            gaps.append((np.maximum.reduceat(ranking, starts, axis=1) - chosen).max())
        if layout.shared:
            difference = got["recurrent_out"][:, 0, : layout.shared] - wanted.memory[:, : layout.shared].numpy()
            gaps.append(np.abs(difference).max())
    return float(np.nan_to_num(np.max(gaps), nan=np.inf))
