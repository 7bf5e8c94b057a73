"""Adds up each agent's rewards, and notes how its episodes end."""

from typing import NamedTuple, TypeVar

import numpy as np

from ghost.results import Endings
from trainer.rollout.agent_table import AgentTable
from trainer.rollout.routing import Rows
from trainer.spec import StepBatch

Columns = TypeVar("Columns", "Episodes", Endings)


class Episodes(NamedTuple):
    """Those that the live policy finished."""

    team: np.ndarray
    reward: np.ndarray
    group_reward: np.ndarray
    length: np.ndarray  # in decisions


def drain(parts: list[Columns]) -> Columns | None:
    joined = type(parts[0])(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    parts.clear()
    return joined


class EpisodeStats:
    def __init__(self, slots: AgentTable, result: str | None) -> None:
        """`result` names what decides a game, or is None where games are not judged."""
        self.slots, self.result = slots, result
        self.episodes: list[Episodes] = []
        self.endings: list[Endings] = []
        self.counts_changes = False
        self.changed_rewards = 0  # in mid-episode: those that differ from the last, as a step penalty does not

    def open(self, starting: np.ndarray) -> None:
        """A reward on an episode's first entry has no action to belong to, so it is not counted."""
        slots = self.slots
        for column in (slots.length, slots.episode_return, slots.group_return, slots.last_reward):
            column[starting] = 0

    def add_reward(self, steps: StepBatch, entries: Rows, previous_action_slots: Rows) -> None:
        slots, reward, group_reward = self.slots, steps.reward[entries], steps.group_reward[entries]
        slots.length[previous_action_slots] += 1
        slots.episode_return[previous_action_slots] += reward
        slots.group_return[previous_action_slots] += group_reward
        total = reward + group_reward
        if self.counts_changes:
            changed = (slots.last_reward[previous_action_slots] != total) & (slots.length[previous_action_slots] > 1)
            self.changed_rewards += int(np.count_nonzero(changed & ~steps.done[entries]))
        slots.last_reward[previous_action_slots] = total

    def close(
        self, steps: StepBatch, entries: np.ndarray, ended: np.ndarray, live: np.ndarray, judged: np.ndarray, index: int
    ) -> None:
        slots, team = self.slots, steps.team[entries]
        before = slots.last_reward[ended]
        earlier = slots.episode_return[ended] + slots.group_return[ended] - before
        self.add_reward(steps, entries, ended)
        episode_return, group_return = slots.episode_return[ended], slots.group_return[ended]
        length = slots.length[ended]
        self.episodes.append(Episodes(team[live], episode_return[live], group_return[live], length[live]))
        if self.result is None:
            return
        rewards = np.zeros((len(ended), 3))
        if self.result == "final_reward":
            rewards[:, 0], rewards[:, 1] = slots.last_reward[ended], before
            # With one reward before the last, that one is all there is to say what an ordinary step pays.
            rewards[:, 2] = np.where(length > 2, earlier / np.maximum(1, length - 2), before.clip(max=0))
        else:
            rewards[:, 0] = group_return if self.result == "group_reward" else episode_return + group_return
        group = slots.group[ended]
        if group.any():
            judged = judged & ((group == 0) | ~np.isin(group, slots.group[slots.playing]))
        message = index << 20 | steps.game[entries] & 0xFFFFF
        self.endings.append(
            Endings(*(column[judged] for column in (message, team, group, slots.lineup[ended], rewards)))
        )
