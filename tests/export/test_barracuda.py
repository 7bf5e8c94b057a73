"""Exports hold only the forms that Barracuda, the runtime of packages 2.x, computes as the ONNX standard does."""

import numpy as np
import onnx
import pytest
import torch
from mlagents_envs.base_env import ActionSpec
from torch import nn
from torch.nn import functional

from trainer.errors import TrainerError
from trainer.export import model as exporter
from trainer.export.contract import read_model
from trainer.export.model import acting_graph, output_gap, unity_model
from trainer.nets.actor import Actor, weights_of
from trainer.onnx_session import open_session, without_barracuda_reordering
from trainer.rollout.policies import UnityModelPolicy
from trainer.spec import NetworkSpec, PolicySpec, sensor_spec

IMAGE = (4, 6, 8)


class Calling(nn.Module):
    """Spreads the inputs around zero, so that each part of an activation is used."""

    def __init__(self, sensors, call):
        super().__init__()
        self.call = CALLS[call]

    def forward(self, observations):
        return self.call(observations[0] * 20 - 10).flatten(1)


DOCUMENTED = {
    "ReLU6": nn.ReLU6(),
    "ReLU6 in place": nn.ReLU6(inplace=True),
    "relu6": functional.relu6,
    "Hardtanh": nn.Hardtanh(-2, 3),
    "hardtanh": functional.hardtanh,
    "hardtanh_": lambda x: functional.hardtanh_(x, -2.0, 3.0),
    "activations": nn.Sequential(nn.GELU(), nn.SiLU(), nn.ELU(), nn.SELU(), nn.Tanh(), nn.Sigmoid(), nn.Softmax(-1)),
    "whole slope": nn.LeakyReLU(0),
    "Softplus": nn.Softplus(2),
    "Mish": nn.Mish(),
    "norms": nn.Sequential(nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.LayerNorm([6, 8]), nn.Dropout()),
    "square pools": nn.Sequential(nn.MaxPool2d(3, 1, 1), nn.AvgPool2d(2), nn.Conv2d(4, 2, (1, 3), padding=(0, 1))),
    "whole average": nn.AdaptiveAvgPool2d(1),
    "whole maximum": nn.MaxPool2d((6, 8)),
    "channels last": lambda x: functional.conv2d(x.permute(0, 3, 1, 2), torch.ones(2, 8, 3, 3) / 72),
    "comparisons": lambda x: x * (x > 1) + (x < -1).float(),
    "powers": lambda x: 1.5**x + x**2 + x.abs().sqrt() + (x.square() + 1).rsqrt().log(),
    "constant on the left": lambda x: (torch.ones(8) - x) * (2 - x) + 1 / (x.abs() + 1),
    "bounds": lambda x: x.clamp_min(-1).clamp_max(2) + torch.maximum(x, x.sin()) + torch.minimum(x, x.cos()),
    "reductions": lambda x: x.sum((2, 3)) + x.mean(dim=3).amax(-1) + x.amin(2).max(dim=2).values,
    "shapes": lambda x: torch.stack([*x.chunk(2, 1), *x.split(2, dim=1)], 1).unsqueeze(1).squeeze(1)[..., 1:3],
}
REFUSED = {
    "MaxPool with kernel_shape of 2 x 1": nn.MaxPool2d((2, 1), 1),
    "MaxPool with strides of 2 x 1": nn.MaxPool2d(2, (2, 1)),
    "MaxPool with pads of 1 x 0": nn.MaxPool2d(3, 1, (1, 0)),
    "AveragePool with kernel_shape of 3 x 4": nn.AdaptiveAvgPool2d(2),
    "Conv with strides of 1 x 2": nn.Conv2d(4, 2, 3, (1, 2)),
    "Gemm whose weights or bias depend": lambda x: functional.linear(x[:, 0, 0], torch.eye(8), x[:, 1, 0]),
    "`conv2d`": nn.Conv2d(4, 4, 3, groups=2),
    "`softmax`": nn.Softmax(1),
    "`long`": lambda x: x.long().float(),
    "`to`": lambda x: x.to(torch.int32).float(),
    "`mean`": lambda x: x - x.mean(),
    "`add`": lambda x: ((x > 0) + (x > 1)).float(),
}
CALLS = DOCUMENTED | REFUSED


def actor_of(*shapes, factory=None, **options):
    sensors = tuple(sensor_spec("Sensor", shape) for shape in shapes)
    network = NetworkSpec(16, encoder_factory=factory, encoder_options=options)
    return Actor(PolicySpec(sensors, ActionSpec(2, ()), network))


def calling(call):
    return actor_of(IMAGE, factory=f"{__name__}:Calling", call=call)


def nodes_of(call):
    return onnx.load_model_from_string(unity_model(calling(call))).graph.node


def reordered(entities):
    return entities.reshape(len(entities), entities.shape[2], -1).transpose(0, 2, 1).copy()


def on_barracuda(data, observations):
    """Imitates its two departures: a Cast does nothing, and rank-2 sensors arrive reordered."""
    model = onnx.load_model_from_string(data)
    for node in (node for node in model.graph.node if node.op_type == "Cast"):
        node.attribute[0].i = onnx.TensorProto.FLOAT
    feed = {f"obs_{k}": reordered(seen) if seen.ndim == 3 else seen for k, seen in enumerate(observations)}
    return open_session(model.SerializeToString()).run(["deterministic_continuous_actions"], feed)[0]


def gap_on_barracuda(actor):
    seen = [torch.rand(9, *sensor.shape) for sensor in actor.spec.sensors]
    wanted = actor(seen, torch.zeros(9, 0))[0][:, :2].detach().numpy() / 3
    return np.abs(on_barracuda(unity_model(actor), [values.numpy() for values in seen]) - wanted).max()


@pytest.mark.parametrize("factory", [None, "examples.own_encoder:Gated"])
def test_buffer_sensors_give_the_same_actions_on_barracuda_and_on_later_runtimes(factory):
    actor = actor_of((3,), (5, 3), (4, 4), (1, 6), (6, 1), factory=factory)
    assert gap_on_barracuda(actor) < 1e-6
    assert output_gap(actor, unity_model(actor)) < 1e-6


def test_an_earlier_export_with_a_buffer_sensor_is_called_scrambled(monkeypatch):
    monkeypatch.setattr(exporter, "_in_training_order", lambda tracer, observations: observations)
    with torch.no_grad():
        (problem,) = read_model(exporter._trace_for_unity(actor_of((5, 3)), None), "earlier").problems
    assert "scrambled; exporting it again" in problem


@pytest.mark.parametrize("call", DOCUMENTED)
def test_each_documented_operation_is_exported(call):
    actor = calling(call)
    data = unity_model(actor)
    onnx.checker.check_model(data, full_check=True)
    assert output_gap(actor, data) < 1e-4
    assert open_session(acting_graph(actor)).get_outputs()[0].name == "heads"


@pytest.mark.parametrize("call", REFUSED)
def test_what_barracuda_would_compute_wrongly_is_refused_by_name(call):
    with pytest.raises(TrainerError, match=call):
        unity_model(calling(call))


def test_a_move_to_channels_first_is_two_transposes():
    transposes = [node.attribute[0].ints for node in nodes_of("channels last") if node.op_type == "Transpose"]
    assert transposes == [[0, 3, 2, 1], [0, 1, 3, 2]]


@pytest.mark.parametrize(("call", "operator"), [("whole average", "ReduceMean"), ("whole maximum", "ReduceMax")])
def test_a_whole_map_is_pooled_one_axis_at_a_time(call, operator):
    assert [node.attribute[0].ints for node in nodes_of(call) if node.op_type == operator] == [[3], [2]]


@pytest.mark.parametrize("call", ["Softplus", "Mish"])
def test_softplus_never_gets_a_positive_value(call):
    kinds = [node.op_type for node in nodes_of(call)]
    assert kinds.count("Softplus") == 1
    assert kinds[kinds.index("Softplus") - 2 :][:2] == ["Abs", "Neg"]


def test_a_convolution_is_padded_by_a_node_of_its_own():
    pad, convolution = (node for node in nodes_of("square pools") if node.op_type in ("Pad", "Conv"))
    pads = [attribute.ints for node in (pad, convolution) for attribute in node.attribute if attribute.name == "pads"]
    assert convolution.input[0] == pad.output[0]
    assert pads == [[0, 0, 0, 1, 0, 0, 0, 1], [0, 0, 0, 0]]


@pytest.mark.parametrize("actions", [ActionSpec(1, ()), ActionSpec(3, (2,))], ids=["one", "hybrid"])
def test_the_first_random_number_of_a_call_reaches_no_action(actions):
    spec = PolicySpec((sensor_spec("Sensor", (3,)),), actions, NetworkSpec(16))
    model = onnx.load_model_from_string(exporter.export_weights(spec, weights_of(Actor(spec))))
    (random,) = (node for node in model.graph.node if node.op_type == "RandomNormalLike")
    model.graph.node.remove(random)
    model.graph.input.append(onnx.helper.make_tensor_value_info(random.output[0], onnx.TensorProto.FLOAT, None))
    session = open_session(model.SerializeToString())
    feed = {given.name: np.ones((1, *given.shape[1:]), np.float32) for given in session.get_inputs()}

    def sampled(noise):
        return session.run(["continuous_actions"], feed | {random.output[0]: noise[None]})[0][0]

    count = actions.continuous_size + 1
    without_noise = sampled(np.zeros(count, np.float32))
    moved = [np.flatnonzero(sampled(noise) != without_noise).tolist() for noise in np.eye(count, dtype=np.float32)]
    assert moved == [[], *([k] for k in range(actions.continuous_size))]


def test_an_earlier_export_is_told_of_its_biased_noise_and_its_padded_convolution():
    model = onnx.load_model_from_string(unity_model(calling("square pools")))
    nodes = list(model.graph.node)
    (convolution,) = (node for node in nodes if node.op_type == "Conv")
    next(attribute for attribute in convolution.attribute if attribute.name == "pads").ints[:] = [0, 1, 0, 1]
    random = next(k for k, node in enumerate(nodes) if node.op_type == "RandomNormalLike")
    nodes[random + 1].op_type = "RandomNormalLike"  # in place of the Slice that drops the first number
    crash, bias = read_model(model.SerializeToString(), "earlier").problems
    assert "padded convolution can crash the GPU back end; exporting it again" in crash
    assert "continuous action is biased; exporting it again" in bias


def test_no_constant_stands_on_the_left_of_a_subtraction():
    assert [node.input[0][:3] for node in nodes_of("constant on the left") if node.op_type == "Sub"] == ["Mul"]


def test_unitys_model_from_the_barracuda_era_plays_as_it_does_there(shared):
    data, rng = (shared / "unity/models/discrete_rank2_vector_v2_0.onnx").read_bytes(), np.random.default_rng(0)
    model = onnx.load_model_from_string(data)
    logits = next(node.input[0] for node in model.graph.node if node.op_type == "Multinomial")
    model.graph.output.append(onnx.helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, None))
    data = model.SerializeToString()
    feed = {given.name: rng.random((5, *given.shape[1:]), np.float32) for given in open_session(data).get_inputs()}
    feed["action_masks"][:] = 1
    in_unity = open_session(data).run([logits], feed | {"obs_0": reordered(feed["obs_0"])})
    played = UnityModelPolicy("old", data, True, np.random.default_rng(0)).session.run([logits], feed)
    np.testing.assert_allclose(played, in_unity, 1e-5)
    assert not np.allclose(open_session(data).run([logits], feed), in_unity, 1e-3)


def test_our_own_models_are_played_unchanged():
    data = unity_model(actor_of((5, 3)))
    assert without_barracuda_reordering(data) == data
