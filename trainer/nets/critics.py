"""Value networks: PPO's, POCA's and SAC's. Each has one output per reward signal."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainer.nets.actor import action_segments
from trainer.nets.encoders import Body, build_encoder
from trainer.nets.layers import Dense, Sequences, Stack, optional_memory, value_head
from trainer.spec import PolicySpec, is_goal

_MIXER_DEPTH = 2


class GroupIndex(NamedTuple):
    """Who was in each row's group when it decided.

    A member is one agent's observation and action, and a timestep is one group at one time. The observations that go
    with this index have a row for each member.
    """

    members: Tensor  # [timesteps, largest group]: the members of each timestep, padded with -1
    timestep: Tensor  # [rows]: each row's timestep
    agent: Tensor  # [rows]: the member that is the row's own agent
    actions: Tensor  # [members, action features]


class Critic(nn.Module):
    """Body -> LSTM, if it has a memory -> head. It has one stream, the value, or if `grouped` also POCA's baseline."""

    def __init__(self, spec: PolicySpec, signals: Sequence[str], grouped: bool) -> None:
        super().__init__()
        self.body = GroupBody(spec) if grouped else Body(spec.sensors, spec.network)
        self.memory, width = optional_memory(spec.network)
        self.head = value_head(width, [(signal, 1) for signal in signals])

    def features(self, normalized: Sequence[Tensor], groups: GroupIndex | None) -> Tensor:
        """Returns the body's output, [streams, rows, hidden_units], which has not been through the LSTM."""
        return self.body(normalized, groups) if groups else self.body(normalized)[None]

    def forward(self, normalized: Sequence[Tensor], groups: GroupIndex | None, sequences: Sequences | None) -> Tensor:
        """Returns values [streams, rows, signals]. With a memory, `sequences` lists the sequences once per stream."""
        features = self.features(normalized, groups)
        if self.memory and sequences:
            features = self.memory.run(features.flatten(0, 1), sequences).unflatten(0, features.shape[:2])
        return self.head(features)


class GroupBody(nn.Module):
    """The features of MA-POCA's group value V(o) and of its counterfactual baselines (Cohen et al. 2022).

    Agent i's baseline Q(o_i, (o, a)_-i) sees its own observation, and its mates' observations and actions.

    Each member is encoded once for all of them. An action is added to that encoding, and attention only pools: its keys
    are narrow, and its values are the encodings themselves. So a row costs about what it costs in PPO's critic.
    """

    HEADS, KEY_SIZE = 4, 16

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        width = spec.network.hidden_units
        self.encoder = build_encoder(spec.sensors, spec.network)
        self.embed = Dense(self.encoder.outputs, width)
        self.action = Dense(action_segments(spec.actions), width)
        self.key, self.query = (Dense(width, self.HEADS * self.KEY_SIZE, 0.3) for _ in range(2))
        self.size = Dense(1, width, 0.3)
        self.layers = Stack(width, width, max(1, spec.network.num_layers - 1))

    def forward(self, normalized: Sequence[Tensor], groups: GroupIndex) -> Tensor:
        """Returns [2, rows, hidden_units]: the features of the group's value, and those of the agent's baseline."""
        embedded = self.embed(self.encoder(normalized)[0])  # [members, width]
        obs_features = functional.silu(embedded)
        obs_action_features = functional.silu(embedded + self.action(groups.actions))
        keys = self.key(obs_features)
        present, members = groups.members >= 0, groups.members.clamp(min=0)
        count = present.sum(1, keepdim=True).to(embedded.dtype)
        size_features = self.size(count.log())

        # The value, once for each timestep: the mean member attends to all members' observations.
        group = _gather(obs_features, members)
        mean = (group * present[..., None]).sum(1) / count
        value = self.layers(mean + self._pool(mean, _gather(keys, members), group, present) + size_features)

        # The baseline, once for each row: the agent attends to its mates' observations and actions.
        members = members[groups.timestep]
        is_mate = present[groups.timestep] & (members != groups.agent[:, None])
        agent_features = obs_features.index_select(0, groups.agent)
        mates = self._pool(agent_features, _gather(keys, members), _gather(obs_action_features, members), is_mate)
        baseline = self.layers(agent_features + mates + size_features.index_select(0, groups.timestep))
        return torch.stack([value.index_select(0, groups.timestep), baseline])

    def _pool(self, querier: Tensor, keys: Tensor, values: Tensor, present: Tensor) -> Tensor:
        """Returns [n, width]: the attention-weighted mean of the present values, each head over its share of the width.

        querier: [n, width], keys: [n, group, HEADS * KEY_SIZE], values: [n, group, width], present: bool [n, group].
        """
        products = (self.query(querier)[:, None] * keys).unflatten(2, (self.HEADS, self.KEY_SIZE))
        scores = products.sum(3) / sqrt(self.KEY_SIZE)  # [n, group, HEADS]
        attention = scores.masked_fill(~present[..., None], -1e9).softmax(1) * present[..., None]
        if values.shape[2] % self.HEADS == 0:
            return (values.unflatten(2, (self.HEADS, -1)) * attention[..., None]).sum(1).flatten(1)
        shares = values.tensor_split(self.HEADS, dim=2)
        return torch.cat([(share * attention[..., k, None]).sum(1) for k, share in enumerate(shares)], 1)


def _gather(values: Tensor, index: Tensor) -> Tensor:
    """Returns values[index], by `index_select`."""
    return values.index_select(0, index.flatten()).unflatten(0, index.shape)


class QNetwork(nn.Module):
    """SAC's critic. The continuous action enters after the body, so one pass over the sensors serves many actions."""

    def __init__(self, spec: PolicySpec, signals: Sequence[str], flat: bool = False) -> None:
        """In a `flat` one, the mixer's layers count toward `num_layers`, where its other settings allow that."""
        super().__init__()
        network, actions = spec.network, spec.actions
        flat = flat and actions.continuous_size > 0 and not network.memory_size and not any(map(is_goal, spec.sensors))
        depth = max(0, network.num_layers - _MIXER_DEPTH) if flat else network.num_layers
        self.body = Body(spec.sensors, replace(network, num_layers=depth))
        self.memory, width = optional_memory(network)
        state = self.body.encoder.outputs if flat and not depth else [("state", width)]
        inputs = [*state, ("recent", spec.recent_size), ("continuous", actions.continuous_size)]
        reads_actions = actions.continuous_size or spec.recent_size
        self.mixer = Stack(inputs, network.hidden_units, _MIXER_DEPTH) if reads_actions else None
        branches = actions.discrete_branches or (1,)
        outputs = [(f"{signal} {k}", size) for signal in signals for k, size in enumerate(branches)]
        self.head = value_head(network.hidden_units if self.mixer else width, outputs)
        self.signals = len(signals)

    def state(self, normalized: Sequence[Tensor], sequences: Sequences | None) -> Tensor:
        """Returns the features [rows, width] of the observations."""
        features = self.body(normalized)
        return self.memory.run(features, sequences) if self.memory and sequences else features

    def before_action(self, state: Tensor, recent: Tensor) -> Tensor:
        """Returns [rows, hidden_units]: all of the work that does not depend on the action, for `forward`."""
        if not self.mixer:
            return state
        known = torch.cat([state, recent], 1) if recent.shape[1] else state
        weight, bias = self.mixer[0].parameters()
        return functional.linear(known, weight[:, : known.shape[1]], bias)

    def forward(self, before_action: Tensor, continuous: Tensor) -> Tensor:
        """Returns Q-values [rows, signals, sum of branch sizes]. With no branches, the last axis has size 1."""
        features = before_action
        if self.mixer:
            first, second = self.mixer
            if size := continuous.shape[1]:
                features = torch.addmm(features, continuous, first.get_parameter("weight")[:, -size:].t())
            features = functional.silu(second(functional.silu(features)))
        return self.head(features).unflatten(1, (self.signals, -1))
