"""Asks a learner's networks about recorded games: what it would do with other sights, and what it expected."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from trainer.learn.data.minibatches import to_device
from trainer.learn.learner import Learner
from trainer.learn.rewards.streams import present_scale
from trainer.nets.distributions import action_features, distribution, game_range
from trainer.nets.layers import Sequences
from trainer.playstyle.clips import Clip
from trainer.playstyle.view import insight


def insight_of(learner: Learner, clips: Sequence[Clip], has_rivals: bool) -> dict[str, Any]:
    act, expect = partial(likeliest_actions, learner), partial(expected_rewards, learner)
    return insight(clips, learner.spec.behavior_spec, has_rivals, act, learner.spec.memory_size, expect)


@torch.no_grad()
def likeliest_actions(
    learner: Learner, observations: Sequence[np.ndarray], action_mask: np.ndarray, memory: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the continuous actions, the choices and the next memory, with no reaction time and no steadiness."""
    spec = learner.spec
    *seen, allowed, state = (to_device(values, learner.device) for values in (*observations, action_mask, memory))
    heads, state = learner.actor(seen, state)
    policy, branches = distribution(heads, allowed, *spec.actions), list(spec.actions.discrete_branches)
    choices = (
        [part.argmax(1, keepdim=True) for part in policy.log_probs.split(branches, 1)] if branches else [heads[:, :0]]
    )
    return (
        game_range(policy.mean, spec.squashed).cpu().numpy(),
        torch.cat(choices, 1).cpu().numpy(),
        state.cpu().numpy(),
    )


@torch.no_grad()
def expected_rewards(learner: Learner, clip: Clip) -> np.ndarray | None:
    """Returns [decisions]: the critic's discounted sum of the game's rewards to come. None if it learns from none."""
    signal, spec, device = learner.rewarded.get("extrinsic"), learner.spec, learner.device
    if signal is None or not signal.strength:
        return None
    steps = clip.steps.delayed(spec.network.reaction_time)
    seen = learner.actor.normalizer([to_device(obs, device) for obs in steps.observations])
    filled = torch.ones(1, len(steps), dtype=torch.bool, device=device)
    sequences = Sequences(torch.zeros(1, spec.network.memory_size, device=device), filled)
    sent, discrete = to_device(steps.continuous, device), to_device(steps.discrete, device)
    actions = action_features(sent, discrete, spec.actions.discrete_branches)
    values = learner.values(seen, sequences, actions, to_device(clip.action_mask, device))
    scale = present_scale(learner.counters) / signal.strength
    return scale * values[:, list(learner.rewarded).index("extrinsic")].cpu().numpy()
