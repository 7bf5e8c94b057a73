"""Records how some policies play. A step costs little: all actions are counted in bulk, and few agents are followed."""

from collections import deque
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionSpec

from trainer.experience import Transitions
from trainer.playstyle.clips import Clip
from trainer.playstyle.counts import count_decisions
from trainer.playstyle.view import Recording
from trainer.rollout.agent_table import AgentTable
from trainer.rollout.episodes import Episodes
from trainer.rollout.routing import BatchRouting
from trainer.spec import StepBatch, as_floats

# A clip keeps the end of its episode, within both limits.
_CLIP_DECISIONS, _FEWEST_CLIP_DECISIONS, _CLIP_BYTES = 400, 16, 2**21
# After this many messages an agent is given up, since it may have vanished, or its episode may never end.
_LONGEST_FOLLOW = 4000


class _Decision(NamedTuple):
    observations: list[np.ndarray]
    action_mask: np.ndarray
    continuous: np.ndarray
    discrete: np.ndarray


class _Follower:
    """Follows one agent through one episode."""

    def __init__(self, policy: int, slot: int, row_bytes: int) -> None:
        self.policy, self.slot = policy, slot
        length = min(max(_CLIP_BYTES // max(1, row_bytes), _FEWEST_CLIP_DECISIONS), _CLIP_DECISIONS)
        self.decisions: deque[_Decision] = deque(maxlen=length + 1)  # The last may not have been paid for.
        self.rewards: deque[float] = deque(maxlen=length)
        self.messages = self.made = self.paid = 0
        self.total = 0.0

    def note_decision(self, steps: StepBatch, entry: int, sent: np.ndarray, discrete: np.ndarray) -> None:
        seen = [obs[entry].copy() for obs in steps.observations]
        self.decisions.append(_Decision(seen, steps.action_mask[entry], sent[entry], discrete[entry]))
        self.made += 1

    def note_reward(self, steps: StepBatch, entry: int) -> None:
        self.rewards.append(steps.reward.item(entry) + steps.group_reward.item(entry))
        self.total += self.rewards[-1]
        self.paid += 1

    def clip(self, is_interrupted: bool) -> Clip:
        count = len(self.rewards)
        decisions = list(self.decisions)[: len(self.decisions) - (self.made - self.paid)][-count:]
        seen, *columns = zip(*decisions, strict=True)
        action_mask, continuous, discrete = map(np.array, columns)
        observations = [np.array([as_floats(obs) for obs in sensor]) for sensor in zip(*seen, strict=True)]
        last = np.arange(count) == count - 1
        steps = Transitions(observations, continuous, discrete, last & (not is_interrupted), last)
        return Clip(steps, action_mask, np.array(self.rewards), self.paid - count, self.total, is_interrupted)


class Recorder:
    def __init__(self, actions: ActionSpec, slots: AgentTable) -> None:
        self.actions, self.slots = actions, slots
        self.followed: dict[int, int] = {}  # by the number of each recorded policy: how many of its agents at a time
        self._followers: list[_Follower] = []
        self._batches: list[tuple[np.ndarray, ...]] = []
        self._episodes: list[Episodes] = []
        self._clips: list[tuple[int, Clip]] = []

    def on_step(
        self, steps: StepBatch, routing: BatchRouting, sent: np.ndarray, discrete: np.ndarray, ended: list[Episodes]
    ) -> None:
        at = routing.at
        self._episodes += ended
        self._batches.append((at, self.slots.policy[at], steps.done, sent, discrete, steps.action_mask))
        slots = at.tolist()
        for follower in self._followers[:]:
            if not self._follow(follower, steps, routing, slots, sent, discrete):
                self._followers.remove(follower)
        if routing.starting is not None and len(self._followers) < sum(self.followed.values()):
            for entry in routing.starting.tolist():
                policy = int(self.slots.policy[slots[entry]])
                if sum(each.policy == policy for each in self._followers) < self.followed.get(policy, 0):
                    follower = _Follower(policy, slots[entry], sum(4 * obs[0].size for obs in steps.observations))
                    follower.note_decision(steps, entry, sent, discrete)
                    self._followers.append(follower)

    def _follow(
        self,
        follower: _Follower,
        steps: StepBatch,
        routing: BatchRouting,
        slots: list[int],
        sent: np.ndarray,
        discrete: np.ndarray,
    ) -> bool:
        """Returns whether to go on following it."""
        follower.messages += 1
        if follower.slot in slots:
            entry = slots.index(follower.slot)
            if routing.starting is not None and entry in routing.starting:  # Its episode was broken off.
                return False
            follower.note_reward(steps, entry)
            if steps.done[entry]:
                self._clips.append((follower.policy, follower.clip(bool(steps.interrupted[entry]))))
                return False
            follower.note_decision(steps, entry, sent, discrete)
        if follower.messages < _LONGEST_FOLLOW:
            return True
        if follower.paid:
            self._clips.append((follower.policy, follower.clip(is_interrupted=True)))
        return False

    def take(self) -> dict[int, Recording]:
        """Returns what each recorded policy has done since the last call, by its number."""
        if not self._batches:
            return {}
        columns = [np.concatenate(column) for column in zip(*self._batches, strict=True)]
        by_agent = np.argsort(columns[0], kind="stable")
        slot, policy, done, *decided = (column[by_agent] for column in columns)
        follows = np.r_[False, (slot[1:] == slot[:-1]) & (policy[1:] == policy[:-1]) & ~done[:-1]]
        recordings = {}
        for number in self.followed:
            own = (policy == number) & ~done
            sent, discrete, action_mask = (column[own] for column in decided)
            counts = count_decisions(self.actions, sent, discrete, action_mask, follows[own])
            recordings[number] = Recording(counts, [clip for owner, clip in self._clips if owner == number])
        if self._episodes:
            ended = Episodes._make(map(np.concatenate, zip(*self._episodes, strict=True)))
            for number, recording in recordings.items():
                own = ended.policy == number
                recording.counts.add_episodes((ended.reward + ended.group_reward)[own], ended.interrupted[own])
        self._batches, self._episodes, self._clips = [], [], []
        return recordings
