"""Lets behaviours play at random, to see what the scene holds. Teams and agents show themselves only as they act."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np

from ghost.lineup import LIVE
from trainer.rollout.observers import DECISIONS, GAINS, MOVING_SENSORS, REWARD_CHANGES
from trainer.rollout.sources import RandomPlay
from trainer.run.hidden_state import Trace, hides_a_cue, hides_motion
from trainer.worker.group import WorkerGroup
from trainer.worker.messages import AddBehavior, BehaviorInfo, Push, Report

_DECISIONS_PER_AGENT, _FEWEST_DECISIONS = 32, 256
_SHAPED_SHARE, _GUIDING_SHARE = 0.2, 0.05


@dataclass
class Seen:
    """Running counts for one behaviour."""

    info: BehaviorInfo  # with the teams and groups of all games so far
    decisions: int = 0
    reward_changes: int = 0
    gains: int = 0  # positive rewards
    moving_sensors: set[int] = field(default_factory=set)  # by position
    busiest: dict[int, int] = field(default_factory=dict)  # by team: the most agents that a game has had at once
    samples: list[np.ndarray] = field(default_factory=list)  # rows of DECISIONS

    @property
    def agents(self) -> int:
        """In one game."""
        return sum(self.busiest.values())

    @property
    def is_guided(self) -> bool:
        """Whether random play already earns rewards that show the way. Costs and a fixed pay for time do not."""
        return self.reward_changes > _SHAPED_SHARE * self.decisions and self.gains > _GUIDING_SHARE * self.decisions

    @property
    def hides_state(self) -> bool:
        """Whether its vector observations leave out something that earlier ones tell."""
        spec = self.info.behavior_spec
        sizes = [sensor.shape[0] for sensor in spec.observation_specs if len(sensor.shape) == 1]
        if not self.samples or not sum(sizes):
            return False
        traces, sensors = self._traces(), [slice(*ends) for ends in pairwise([0, *accumulate(sizes)])]
        return hides_a_cue(traces) or hides_motion(traces, sensors)

    def _traces(self) -> list[Trace]:
        dimensions, branches = self.info.behavior_spec.action_spec
        cuts = list(accumulate([1, dimensions, len(branches)]))
        episode, continuous, discrete, obs = np.split(np.stack(self.samples), cuts, axis=1)
        one_hot = [discrete[:, [k]] == np.arange(size) for k, size in enumerate(branches)]
        actions = np.concatenate([continuous, *one_hot], axis=1)
        rows_of_each = (episode[:, 0] == number for number in np.unique(episode))
        return [(obs[rows], actions[rows]) for rows in rows_of_each]


class Probe(dict[str, Seen]):
    """By behaviour."""

    def __init__(self, workers: WorkerGroup) -> None:
        self.workers = workers

    def add(self, info: BehaviorInfo) -> None:
        if seen := self.get(info.behavior):
            teams = list(dict.fromkeys([*seen.info.teams, *info.teams]))
            seen.info = seen.info._replace(teams=teams, grouped=seen.info.grouped or info.grouped)
        else:
            self[info.behavior] = Seen(info)
            self.workers.send(AddBehavior(info.behavior, info.behavior_spec, deterministic=False, is_probed=True))
            self.workers.send(Push(info.behavior, LIVE, RandomPlay()))

    def absorb(self, report: Report) -> None:
        for behavior, counts in report.counts_by_behavior:
            if seen := self.get(behavior):
                seen.decisions += counts.decisions
                seen.reward_changes += int(sum(counts.samples.get(REWARD_CHANGES, ())))
                seen.gains += int(sum(counts.samples.get(GAINS, ())))
                seen.moving_sensors.update(counts.samples.get(MOVING_SENSORS, ()))
                seen.samples.extend(counts.samples.get(DECISIONS, ()))
        for seat, played in report.seats_in_play.items():
            if seen := self.get(seat.behavior):
                seen.busiest[seat.team] = max(seen.busiest.get(seat.team, 0), played.agents // played.games)
                if played.has_groups:
                    seen.info = seen.info._replace(grouped=True)

    @property
    def has_seen_enough(self) -> bool:
        """Whether `recipe: auto` can choose."""
        agents = max(1, self.workers.games * sum(seen.agents for seen in self.values()))
        return sum(seen.decisions for seen in self.values()) >= max(_DECISIONS_PER_AGENT * agents, _FEWEST_DECISIONS)
