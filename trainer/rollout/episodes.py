"""Adds up each agent's rewards over its episode."""

from typing import NamedTuple

import numpy as np

from trainer.evaluation.payments import TAIL
from trainer.rollout.agent_table import AgentTable
from trainer.rollout.routing import Rows
from trainer.spec import StepBatch


class Episodes(NamedTuple):
    """Some that have ended. Each array is [episodes]."""

    agent: np.ndarray  # as `keys_of` gives it
    team: np.ndarray
    reward: np.ndarray
    group_reward: np.ndarray
    length: np.ndarray  # in decisions
    policy: np.ndarray  # its number
    interrupted: np.ndarray
    is_live: np.ndarray  # whether the live policy played it from start to end, in training

    @classmethod
    def of(cls, table: AgentTable, ended: np.ndarray, interrupted: np.ndarray, is_live: np.ndarray) -> "Episodes":
        columns = table.key, table.team, table.episode_return, table.group_return, table.length, table.policy
        return cls._make([*(column[ended] for column in columns), interrupted, is_live])


def open_episodes(table: AgentTable, starting: np.ndarray) -> None:
    """A reward on an episode's first entry has no action to belong to, so it is not counted."""
    for column in (table.length, table.episode_return, table.group_return, table.reported):
        column[starting] = 0


def add_rewards(table: AgentTable, steps: StepBatch, entries: Rows, slots: Rows) -> None:
    """Counts the rewards of these entries toward the episodes of the agents in `slots`."""
    reward, group_reward = steps.reward[entries], steps.group_reward[entries]
    table.rewards[table.numbers[slots], table.length[slots] % TAIL] = reward + group_reward
    table.length[slots] += 1
    table.episode_return[slots] += reward
    table.group_return[slots] += group_reward
