"""Rock, paper, scissors as a `BaseEnv`. From this folder: trainer serve CONFIG --env python:own_game:make"""

import numpy as np
from mlagents_envs.base_env import (
    ActionSpec,
    ActionTuple,
    BaseEnv,
    BehaviorSpec,
    DecisionSteps,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
    TerminalSteps,
)

TEAMS = ("Hand?team=0", "Hand?team=1")


class RockPaperScissors(BaseEnv):
    """Every step is a whole game in each arena, so each agent ends one episode and starts the next."""

    def __init__(self, areas: int) -> None:
        self.ids = np.arange(2 * areas, dtype=np.int32).reshape(2, areas)
        self.hands = np.zeros((2, areas), np.int32)
        self.results: np.ndarray | None = None  # team 0's, once there has been a game

    @property
    def behavior_specs(self) -> dict[str, BehaviorSpec]:
        sensor = ObservationSpec((1,), (DimensionProperty.NONE,), ObservationType.DEFAULT, "Nothing")
        return dict.fromkeys(TEAMS, BehaviorSpec([sensor], ActionSpec(continuous_size=0, discrete_branches=(3,))))

    def reset(self) -> None:
        self.results = None

    def step(self) -> None:
        # 0 is rock, 1 paper and 2 scissors: each beats the one before it.
        self.results = np.array([0, 1, -1], np.float32)[(self.hands[0] - self.hands[1]) % 3]

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        team = TEAMS.index(behavior_name)
        ids = self.ids[team]
        zeros, no_group = np.zeros(len(ids), np.float32), np.zeros_like(ids)
        common = {"obs": [zeros[:, None]], "agent_id": ids, "group_id": no_group, "group_reward": zeros}
        decisions = DecisionSteps(reward=zeros, action_mask=None, **common)
        if self.results is None:
            return decisions, TerminalSteps.empty(self.behavior_specs[behavior_name])
        reward = -self.results if team else self.results
        return decisions, TerminalSteps(reward=reward, interrupted=np.zeros(len(ids), bool), **common)

    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        self.hands[TEAMS.index(behavior_name)] = action.discrete[:, 0]

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple) -> None:
        self.hands.flat[agent_id] = action.discrete[0, 0]

    def close(self) -> None:
        pass


def make(areas: int = 64) -> BaseEnv:
    return RockPaperScissors(areas)
