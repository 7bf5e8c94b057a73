"""The policy network. Learners, ghosts and exported models all run this one."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from mlagents_envs.base_env import ActionSpec
from torch import Tensor, nn

from trainer.errors import TrainerError
from trainer.nets.encoders import Body
from trainer.nets.layers import Dense, Segments, Sequences, join_features, optional_memory
from trainer.nets.normalizer import Normalizer
from trainer.nets.recall import Recall
from trainer.spec import FULL_BRIGHTNESS, PolicySpec, Weights


def branch_segments(actions: ActionSpec) -> Segments:
    return [(f"branch {k}", size) for k, size in enumerate(actions.discrete_branches)]


def action_segments(actions: ActionSpec) -> Segments:
    """Returns the layout of `distributions.action_features`."""
    return [("continuous", actions.continuous_size), *branch_segments(actions)]


class Actor(nn.Module):
    """Observations -> normaliser -> body -> LSTM, if it has a memory -> its recent actions, if told them -> heads."""

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        self.spec = spec
        network = spec.network
        continuous_size, branches = spec.actions
        if not continuous_size and not branches:
            raise TrainerError("the agent has no actions. Set Actions in its Behavior Parameters.")
        self.normalizer = Normalizer(spec.sensors, network.normalize, network.board, network.board_order)
        self.body = Body(spec.sensors, network)
        self.memory, self.width = optional_memory(network)
        self.mean = Dense(self.width, continuous_size, gain=0.2) if continuous_size else None
        # SAC's log sigma depends on the state, and is the head `spread`. The others learn one for all states.
        self.spread = Dense(self.width, continuous_size, gain=0.2) if self.mean and spec.squashed else None
        self.log_sigma = nn.Parameter(torch.zeros(continuous_size)) if self.mean and not spec.squashed else None
        self.logits = Dense(self.width, branch_segments(spec.actions), gain=0.1) if branches else None
        self.recall = Recall(spec, self.width, action_segments(spec.actions)) if spec.recent_steps else None

    def forward(self, observations: Sequence[Tensor], memory: Tensor) -> tuple[Tensor, Tensor]:
        """Takes one step from raw observations, which are delayed already. Returns the heads and the next memory.

        memory: [rows, spec.memory_size]. Whoever chooses the action adds it to the recent ones there.
        """
        features, size = self.body(self.normalizer(observations)), self.spec.network.memory_size
        recent = memory[:, size:] if self.recall else None
        if self.memory:
            features, state = self.memory.step(features, memory[:, :size] if self.recall else memory)
            memory = state if recent is None else torch.cat([state, recent], 1)
        return self.heads(features, recent), memory

    def features(self, normalized: Sequence[Tensor], sequences: Sequences | None) -> Tensor:
        """Returns the input of the heads, [rows, width], for whole sequences of normalised observations."""
        features = self.body(normalized)
        return self.memory.run(features, sequences) if self.memory and sequences else features

    def heads(self, features: Tensor, recent: Tensor | None = None) -> Tensor:
        """Returns [rows, 2 * continuous size + sum of branch sizes]: the means, the log sigmas, and the logits.

        Without `recent` actions, it decides as at the start of an episode.
        """
        if self.recall:
            recent = features.new_zeros(len(features), self.spec.recent_size) if recent is None else recent
            features = self.recall(features, recent)
        parts = []
        if self.mean:
            mean = self.mean(features)
            # Adding to a zeroed mean gives the batch's size without shape arithmetic, which Unity imports badly.
            log_sigma = self.spread(features).clamp(-20.0, 2.0) if self.spread else mean * 0 + self.log_sigma
            parts += [mean, log_sigma]
        if self.logits:
            logits = self.logits(features)
            parts.append(self.recall.with_inertia(logits, recent) if self.recall and recent is not None else logits)
        return join_features(parts)


def float_tensor(values: Tensor) -> Tensor:
    """`spec.as_floats` for tensors, so that images cross to the device as integers."""
    if values.is_floating_point():
        return values
    # Dividing the integers themselves takes three times as long.
    return values.float().div_(FULL_BRIGHTNESS[str(values.dtype).removeprefix("torch.")])


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    """Returns a copy of the module's state dict, which later training does not change."""
    return {name: values.detach().cpu().numpy().copy() for name, values in module.state_dict().items()}


def require_same_shapes(tensors: Mapping[str, Tensor], weights: Weights) -> None:
    expected = {name: tuple(values.shape) for name, values in tensors.items()}
    stored = {name: values.shape for name, values in weights.items()}
    if expected != stored:
        name = min(name for name in expected.keys() | stored.keys() if expected.get(name) != stored.get(name))
        raise TrainerError(
            f"the stored weights do not fit the network: {name} is {stored.get(name, 'absent')} there and "
            f"{expected.get(name, 'absent')} here.\nIf your own encoder has changed, restore it. A changed one "
            "can take over the skill under another name, with --initialize-from."
        )


def set_weights(module: nn.Module, weights: Weights) -> None:
    require_same_shapes(module.state_dict(), weights)
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


def build_actor(spec: PolicySpec, weights: Weights) -> Actor:
    with torch.random.fork_rng(devices=[]):  # Building one on the side must not change a seeded run.
        actor = Actor(spec)
    set_weights(actor, weights)
    return actor
