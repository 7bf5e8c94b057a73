"""Gives a trained policy a habit, by changing a few of its weights. It keeps most of its skill, and plays differently.

Copies of one policy go to the same places and make the same moves, so each can rely on what no other player would do.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionSpec

from trainer.spec import Weights

# Added to a choice's logit: from a clear liking to all but always.
_WEAKEST_LEAN, _STRONGEST_LEAN = 2.0, 10.0
_HELD_LOG_SIGMA = -1.0
_MISJUDGED_SHARE, _MISJUDGED_BY = 0.3, 0.7  # of the observations, and in their standard deviations
_REFLEX_NOISE = 0.7  # in standard deviations of a head's weights

Arrays = dict[str, np.ndarray]
# Changes the arrays in place, and returns words that complete "a player that ...".
Habit = Callable[[Arrays, ActionSpec, np.random.Generator], str]


class Variant(NamedTuple):
    weights: Weights
    habit: str


def with_habit(weights: Weights, actions: ActionSpec, rng: np.random.Generator, number: int | None = None) -> Variant:
    """Returns a copy of an actor's weights with some habit. Successive numbers go through all kinds of habit."""
    habits: list[Habit] = [_idle, _misjudge, _lean, _odd_reflexes, _lean]
    if not _means(weights):
        habits.remove(_misjudge)
    arrays = {name: np.array(values) for name, values in weights.items()}
    habit = habits[rng.integers(len(habits)) if number is None else number % len(habits)]
    return Variant(arrays, habit(arrays, actions, rng))


def _idle(arrays: Arrays, actions: ActionSpec, rng: np.random.Generator) -> str:
    """In Unity's games, a value of 0 and a branch's first choice mostly mean doing nothing."""
    if (branch := _some_branch(actions, rng)) is None:
        return _hold_continuous(arrays, actions, rng)
    return _favour(arrays, actions, branch, 0, _STRONGEST_LEAN)


def _lean(arrays: Arrays, actions: ActionSpec, rng: np.random.Generator) -> str:
    if (branch := _some_branch(actions, rng)) is not None:
        choice = int(rng.integers(actions.discrete_branches[branch]))
        return _favour(arrays, actions, branch, choice, rng.uniform(_WEAKEST_LEAN, _STRONGEST_LEAN))
    dimension, shift = int(rng.integers(actions.continuous_size)), rng.choice([-1, 1]) * rng.uniform(0.5, 3.0)
    arrays["mean.bias"][dimension] += shift
    return f"keeps continuous action {dimension} {'high' if shift > 0 else 'low'}"


def _misjudge(arrays: Arrays, actions: ActionSpec, rng: np.random.Generator) -> str:
    """A player that believes itself elsewhere also stands and aims elsewhere."""
    for name in _means(arrays):
        deviation = np.sqrt(arrays[f"{name.removesuffix('mean')}variance"])
        is_misjudged = rng.random(deviation.shape) < _MISJUDGED_SHARE
        arrays[name] += _MISJUDGED_BY * deviation * rng.normal(size=deviation.shape) * is_misjudged
    return "misjudges what it sees"


def _odd_reflexes(arrays: Arrays, actions: ActionSpec, rng: np.random.Generator) -> str:
    for name in sorted(arrays.keys() & {"mean.weight", "logits.weight"}):
        arrays[name] += _REFLEX_NOISE * arrays[name].std() * rng.normal(size=arrays[name].shape)
    return "has odd reflexes"


def _means(weights: Weights) -> list[str]:
    return sorted(name for name in weights if name.startswith("normalizer.") and name.endswith(".mean"))


def _some_branch(actions: ActionSpec, rng: np.random.Generator) -> int | None:
    """Returns a branch, or None for the continuous actions.

    Wide branches are far likelier. They tend to move the agent, and one that cannot aim or fire is no test of anything.
    """
    odds = np.array([*(size - 1 for size in actions.discrete_branches), 2 * min(actions.continuous_size, 2)]) ** 2
    if not odds.any():
        return 0
    part = int(rng.choice(len(odds), p=odds / odds.sum()))
    return part if part < len(actions.discrete_branches) else None


def _favour(arrays: Arrays, actions: ActionSpec, branch: int, choice: int, strength: float) -> str:
    arrays["logits.bias"][sum(actions.discrete_branches[:branch]) + choice] += strength
    return f"favours action {choice} of branch {branch}"


def _hold_continuous(arrays: Arrays, actions: ActionSpec, rng: np.random.Generator) -> str:
    held = np.sort(rng.permutation(actions.continuous_size)[: rng.integers(actions.continuous_size) + 1])
    arrays["mean.weight"][held] = arrays["mean.bias"][held] = 0
    if "log_sigma" in arrays:
        arrays["log_sigma"][held] = np.minimum(arrays["log_sigma"][held], _HELD_LOG_SIGMA)
    return f"keeps continuous action{'s' * (len(held) > 1)} {', '.join(map(str, held))} near 0"
