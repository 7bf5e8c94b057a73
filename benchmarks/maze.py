"""A winding corridor with continuous actions, whose only reward lies at its far end. Chance does not get there."""

import numpy as np
from mlagents_envs.base_env import (
    ActionSpec,
    ActionTuple,
    BaseEnv,
    BehaviorMapping,
    BehaviorSpec,
    DecisionSteps,
    TerminalSteps,
)

from trainer.spec import sensor_spec

NAME = "Walker?team=0"
SPEC = BehaviorSpec([sensor_spec("position", (2,))], ActionSpec(2, ()))
LANES, LENGTH, SPEED, MAX_STEP = 4, 3.0, 0.25, 150


class Maze(BaseEnv):
    """Lanes lie one above the other, each 1 wide. They are joined at the right end and the left end in turn."""

    def __init__(self, agents: int = 16) -> None:
        self.ids = np.arange(agents, dtype=np.int32)
        self.actions = np.zeros((agents, 2), np.float32)
        self.reset()

    @property
    def behavior_specs(self) -> BehaviorMapping:
        return BehaviorMapping({NAME: SPEC})

    def reset(self) -> None:
        self.position = np.full((len(self.ids), 2), 0.5, np.float32)
        self.age = np.zeros(len(self.ids), int)
        self.ended = TerminalSteps.empty(SPEC)

    def step(self) -> None:
        x, y = (self.position + SPEED * self.actions.clip(-1, 1)).clip(0, (LENGTH, LANES - 1e-3)).T
        lane, wanted_lane = self.position[:, 1].astype(int), y.astype(int)
        is_at_gap = np.where(np.minimum(lane, wanted_lane) % 2, x < 0.7, x > LENGTH - 0.7)
        self.position = np.stack([x, np.where((lane == wanted_lane) | is_at_gap, y, self.position[:, 1])], 1)
        self.position = self.position.astype(np.float32)
        self.age += 1

        has_arrived = (self.position[:, 1] >= LANES - 1) & (self.position[:, 0] < 0.7)
        over = has_arrived | (self.age >= MAX_STEP)
        rewards, unpaid = has_arrived[over].astype(np.float32), np.zeros(over.sum(), np.float32)
        self.ended = TerminalSteps(
            [self.position[over]], rewards, ~has_arrived[over], self.ids[over], unpaid.astype(np.int32), unpaid
        )
        self.position[over], self.age[over] = 0.5, 0

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        unpaid = np.zeros(len(self.ids), np.float32)
        decisions = DecisionSteps([self.position.copy()], unpaid, self.ids, None, unpaid.astype(np.int32), unpaid)
        return decisions, self.ended

    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        self.actions = action.continuous

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple) -> None:
        self.actions[agent_id] = action.continuous[0]

    def close(self) -> None:
        pass


def make() -> Maze:
    return Maze()
