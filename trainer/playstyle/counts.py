"""Counts of what one policy's agents did. Their size depends only on the actions, however long it plays."""

from dataclasses import dataclass, fields

import numpy as np
from mlagents_envs.base_env import ActionSpec

# A continuous value is at its lower limit, low, near zero, high, or at its upper limit.
RANGE_EDGES = (-0.98, -0.1, 0.1, 0.98)
RANGES = len(RANGE_EDGES) + 1
_NEAR_ZERO = 2
_SWING = 0.25  # A continuous value swings back if it moves by this much, and then by as much the other way.


@dataclass
class PlayCounts:
    """A control is a continuous action or a branch, in that order."""

    decisions: int
    chosen: np.ndarray  # [choices], in the decisions that left a branch more than one choice
    offered: np.ndarray  # [choices]: how often each was legal in those
    ranges: np.ndarray  # [continuous actions, RANGES]
    sizes: np.ndarray  # [continuous actions]: the sum of the absolute values
    idle: int  # decisions in which it did not move
    pairs: int  # of successive decisions
    changes: np.ndarray  # [controls]: of a branch's choice, or the sum of a value's distances
    triples: int
    swings: np.ndarray  # [controls]: changes that the next decision took back
    episodes: int = 0
    timeouts: int = 0
    timeout_rewards: float = 0.0  # the sum over those episodes
    timeout_squares: float = 0.0

    def __add__(self, other: "PlayCounts") -> "PlayCounts":
        return PlayCounts(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def add_episodes(self, rewards: np.ndarray, interrupted: np.ndarray) -> None:
        self.episodes += len(rewards)
        self.timeouts += int(interrupted.sum())
        self.timeout_rewards += float(rewards[interrupted].sum())
        self.timeout_squares += float(np.square(rewards[interrupted]).sum())


def count_decisions(
    actions: ActionSpec, continuous: np.ndarray, discrete: np.ndarray, action_mask: np.ndarray, follows: np.ndarray
) -> PlayCounts:
    """The arrays have a row for each decision. follows: whether the row above is the same agent's previous one."""
    branches = np.array(actions.discrete_branches, int)
    starts = np.cumsum(branches) - branches
    choices = discrete + starts
    is_free = np.add.reduceat(action_mask, starts, 1, int) > 1 if len(branches) else np.zeros(discrete.shape, bool)
    ranges = np.searchsorted(RANGE_EDGES, continuous)

    # In Unity's games the widest branches tend to move the agent, and their first choice to do nothing.
    is_widest = (branches == branches.max(initial=0)) & (branches > 2)
    is_idle = (ranges == _NEAR_ZERO).all(1) & ((discrete == 0) & is_free)[:, is_widest].all(1)
    can_move = bool(actions.continuous_size or is_widest.any())

    is_pair, is_triple = follows[1:], follows[2:] & follows[1:-1]
    moves = np.diff(continuous, axis=0)
    # A change that a mask forces is not the agent's doing.
    is_change = (discrete[1:] != discrete[:-1]) & np.take_along_axis(action_mask[1:], choices[:-1], 1)
    is_swing = (moves[1:] * moves[:-1] < 0) & (np.minimum(abs(moves[1:]), abs(moves[:-1])) > _SWING)
    is_return = is_change[1:] & is_change[:-1] & (discrete[2:] == discrete[:-2])
    by_action = ranges + RANGES * np.arange(actions.continuous_size)
    return PlayCounts(
        decisions=len(follows),
        chosen=np.bincount(choices[is_free], minlength=branches.sum()),
        offered=(action_mask & np.repeat(is_free, branches, 1)).sum(0),
        ranges=np.bincount(by_action.ravel(), minlength=RANGES * actions.continuous_size).reshape(-1, RANGES),
        sizes=abs(continuous).sum(0, np.float64),
        idle=int(is_idle.sum()) * can_move,
        pairs=int(is_pair.sum()),
        changes=np.r_[abs(moves[is_pair]).sum(0, np.float64), is_change[is_pair].sum(0)],
        triples=int(is_triple.sum()),
        swings=np.r_[is_swing[is_triple].sum(0), is_return[is_triple].sum(0)],
    )


def control_names(actions: ActionSpec) -> list[str]:
    continuous = [f"continuous action {k}" for k in range(actions.continuous_size)]
    return continuous + [f"branch {k}" for k in range(len(actions.discrete_branches))]
