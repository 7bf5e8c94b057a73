"""Makes any Unity model err as people do: it reacts late, its attention lapses, and it misjudges what it sees.

No key is pressed at random. Each is one that the model has chosen, and all that is added lives in `recurrent_in`.
"""

from math import ceil, floor, sqrt
from typing import NamedTuple

import onnx
import torch
from torch import Tensor
from torch.nn import functional

from trainer.export.choices import choices_as_floats, choices_as_integers, one_hot, sum_by_branch
from trainer.export.contract import ModelInfo
from trainer.export.inlining import InlinedModel
from trainer.export.model import TRACED_ROWS, add_outputs, mask_and_memory, traced_input
from trainer.export.step import pushed
from trainer.export.tracer import Tracer
from trainer.nets.layers import join_features
from trainer.onnx_graph import Graph

_LAPSE_DECISIONS = 5  # on average
# Errors of judgement are mixed from this many hidden values. Each keeps most of itself, so that nothing trembles.
_DRIFTS, _DRIFT_KEPT = 8, 0.95
_NUMBERS = _DRIFTS + 2  # that are drawn for a decision: for the drifts, the reaction and a lapse
# Wide enough that a slight change wraps around many times, and narrow enough for 32-bit floats.
_HASH_SCALE = 64.0


class Handicap(NamedTuple):
    reaction_time: float = 0.0  # added, in decisions. With 1.25, one episode in four has 2 and the others have 1.
    lapses: float = 0.0  # the share of decisions in which it only holds its keys
    aim_error: float = 0.0  # the deviation of each vector value as a share of itself, and half that of an action


class _State(NamedTuple):
    """Each is [rows, size]. An action is its continuous values, and then its choices as floats."""

    has_begun: Tensor
    alertness: Tensor  # from 0 to 1, for a whole episode
    drifts: Tensor
    is_absent: Tensor
    last: Tensor  # the action that was sent
    intended: Tensor  # the model's last actions, newest first
    inner: Tensor  # the model's own memory


def with_handicap(data: bytes, info: ModelInfo, handicap: Handicap, is_decisive: bool) -> bytes:
    """Returns a model with the same sensors and actions. `data` must be of opset 9.

    If it `is_decisive`, even its sampled outputs follow the model's likeliest actions.
    """
    model, tracer = onnx.load_model_from_string(data), Tracer(Graph())
    action = info.actions.continuous_size + len(info.actions.discrete_branches)
    sizes = [1, 1, _DRIFTS, 1, action, ceil(handicap.reaction_time) * action, info.memory_size]
    # Unity does not say which outputs it played, so each kind has its own memory.
    prefixes = ["", "deterministic_"] if info.has_deterministic_outputs else [""]
    observations = [traced_input(tracer, f"obs_{k}", shape) for k, shape in enumerate(info.observations)]
    action_mask, memory = mask_and_memory(tracer, info.actions, len(prefixes) * sum(sizes))
    player = _Player(tracer, model, info, handicap, observations, action_mask)
    actions: dict[str, Tensor] = {}
    kept = []
    with torch.random.fork_rng(devices=[]), tracer:
        for prefix, own in zip(prefixes, memory.split(sum(sizes), 1), strict=True):
            state = _State(*own.split(sizes, 1))
            # Barracuda 3.0's first random number in each call is biased, so one more is drawn and the first dropped.
            numbers = player.hashed(state) if prefix else torch.rand_like(own[:, : _NUMBERS + 1])[:, 1:]
            state = player.decide(state, numbers, prefixes[-1] if is_decisive else prefix)
            continuous, discrete = player.parts(state.last)
            if continuous.shape[1]:
                actions[f"{prefix}continuous_actions"] = continuous
            if discrete.shape[1]:
                actions[f"{prefix}discrete_actions"] = choices_as_integers(discrete)
            kept += [part for part in state if part.shape[1]]
        memory = torch.cat(kept, 1)
    add_outputs(tracer, info.actions, actions, memory)
    # The producer's name tells how a model expects its buffer sensors.
    return tracer.graph.serialize({each.key: each.value for each in model.metadata_props}, model.producer_name)


def _either(is_first: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return first * is_first + second * (1 - is_first)


def _mixed(values: Tensor, count: int, seed: int) -> Tensor:
    """Returns [rows, count]: fixed random mixtures, each with about the variance of one value."""
    matrix = torch.randn(count, values.shape[1], generator=torch.Generator().manual_seed(seed))
    return functional.linear(values, matrix / sqrt(values.shape[1]))


class _Player:
    def __init__(
        self,
        tracer: Tracer,
        model: onnx.ModelProto,
        info: ModelInfo,
        handicap: Handicap,
        observations: list[Tensor],
        action_mask: Tensor,
    ) -> None:
        self.tracer, self.info, self.handicap = tracer, info, handicap
        self.observations, self.action_mask = observations, action_mask
        self.dimensions, self.branches = info.actions
        self._model, self._passed_on = InlinedModel(model, tracer.graph), {"action_masks": "action_masks"}
        for value in model.graph.input:
            if value.name == "epsilon":
                tracer.graph.inputs.append(value)
                self._passed_on["epsilon"] = "epsilon"

    def parts(self, action: Tensor) -> tuple[Tensor, Tensor]:
        return action[:, : self.dimensions], action[:, self.dimensions : self.dimensions + len(self.branches)]

    def hashed(self, state: _State) -> Tensor:
        """Returns numbers from 0 to 1 that pass for random, though the same game gives the same ones again.

        Only an episode's first sight counts. A later one would reach the actions sooner than the reaction time allows.
        """
        vectors = [obs * (1 - state.has_begun) for obs in self.observations if obs.dim() == 2 and obs.shape[1]]
        known = torch.cat([state.has_begun, state.drifts, state.last, *vectors], 1)
        hashed = (_mixed(known, _NUMBERS, seed=0) + torch.arange(1.0, _NUMBERS + 1)).sin() * _HASH_SCALE
        return hashed - hashed.floor()

    def decide(self, state: _State, numbers: Tensor, prefix: str) -> _State:
        """Returns the next state, whose `last` is the action to send. numbers: [rows, _NUMBERS], from 0 to 1."""
        has_begun, fresh = state.has_begun, (numbers[:, 2:] - 0.5) * sqrt(12)
        drifts = _either(has_begun, state.drifts * _DRIFT_KEPT + fresh * sqrt(1 - _DRIFT_KEPT**2), fresh)
        intention, inner = self._intention(drifts, state.inner, prefix)
        alertness = _either(has_begun, state.alertness, numbers[:, :1])
        action, intended = self._late(intention, state, alertness)

        ends, share = 1 / _LAPSE_DECISIONS, self.handicap.lapses
        goes_on, begins = numbers[:, 1:2] > ends, numbers[:, 1:2] < ends * share / (1 - share)
        is_absent = _either(state.is_absent, goes_on.float(), begins.float()) * has_begun
        action = self._legal(_either(is_absent, state.last, action), intention)
        return _State(has_begun * 0 + 1, alertness, drifts, is_absent, action, intended, inner)

    def _intention(self, drifts: Tensor, memory: Tensor, prefix: str) -> tuple[Tensor, Tensor]:
        """Returns the model's action for what it believes that it sees, and its next memory."""
        inputs, error = dict(self._passed_on), self.handicap.aim_error
        for k, obs in enumerate(self.observations):
            is_misjudged = error and obs.dim() == 2 and obs.shape[1]
            seen = obs * (_mixed(drifts, obs.shape[1], seed=k + 2) * error + 1) if is_misjudged else obs
            inputs[f"obs_{k}"] = self.tracer.name(seen)
        if size := self.info.memory_size:
            inputs["recurrent_in"] = self.tracer.name(memory.reshape(-1, 1, size))
        outputs = self._model(inputs)

        def output(name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return self.tracer.bind(torch.zeros(TRACED_ROWS, *shape, dtype=dtype), outputs[name])

        parts = []
        if self.dimensions:
            aimed = output(f"{prefix}continuous_actions", self.dimensions)
            parts.append((aimed + _mixed(drifts, self.dimensions, seed=1) * (error / 2)).clamp(-1.0, 1.0))
        if self.branches:
            chosen = output(f"{prefix}discrete_actions", len(self.branches), dtype=torch.int64)
            parts.append(choices_as_floats(chosen))
        return join_features(parts), output("recurrent_out", 1, size).reshape(-1, size) if size else memory

    def _late(self, intention: Tensor, state: _State, alertness: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the intention that is carried out now, and the new queue of them."""
        delay = self.handicap.reaction_time
        if not delay:
            return intention, state.intended
        intended = _either(state.has_begun, state.intended, torch.cat([intention] * ceil(delay), 1))
        by_age = [intention, *intended.split(intention.shape[1], 1)]
        is_slower = (alertness < delay % 1).float()
        return _either(is_slower, by_age[ceil(delay)], by_age[floor(delay)]), pushed(intended, intention)

    def _legal(self, action: Tensor, intention: Tensor) -> Tensor:
        """Replaces each choice that is forbidden by now with the model's present one."""
        if not self.branches:
            return action
        continuous, discrete = self.parts(action)
        is_legal = sum_by_branch(one_hot(discrete, self.branches) * self.action_mask, self.branches)
        discrete = _either(is_legal, discrete, self.parts(intention)[1])
        return torch.cat([continuous, discrete], 1) if self.dimensions else discrete
