"""A game for an 84 x 84 camera in which single pixels matter: a narrow paddle must get under a small, falling ball."""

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

NAME = "Keeper?team=0"
SIDE, BALL, PADDLE, FALL = 84, 2, 6, 8  # in pixels
MOVES = np.array([-9, -3, 0, 3, 9])
SPEC = BehaviorSpec([sensor_spec("camera", (1, SIDE, SIDE))], ActionSpec(0, (len(MOVES),)))


class Keeper(BaseEnv):
    """A catch pays 1, and nothing else pays."""

    def __init__(self, agents: int = 16) -> None:
        self.ids, self.rng = np.arange(agents, dtype=np.int32), np.random.default_rng(0)
        self.actions = np.zeros(agents, int)
        self.reset()

    @property
    def behavior_specs(self) -> BehaviorMapping:
        return BehaviorMapping({NAME: SPEC})

    def reset(self) -> None:
        self.top, self.ball, self.paddle = np.zeros((3, len(self.ids)), int)
        self._serve(np.ones(len(self.ids), bool))
        self.ended = TerminalSteps.empty(SPEC)

    def step(self) -> None:
        self.paddle = (self.paddle + MOVES[self.actions]).clip(0, SIDE - PADDLE)
        self.top += FALL
        over = self.top >= SIDE - FALL
        is_caught = (self.ball > self.paddle - BALL) & (self.ball < self.paddle + PADDLE)
        rewards, unpaid = is_caught[over].astype(np.float32), np.zeros(over.sum(), np.float32)
        self.ended = TerminalSteps(
            [self._frames()[over]], rewards, unpaid.astype(bool), self.ids[over], unpaid.astype(np.int32), unpaid
        )
        self._serve(over)

    def _serve(self, arenas: np.ndarray) -> None:
        self.top[arenas] = self.rng.integers(FALL, size=arenas.sum())
        self.ball[arenas], self.paddle[arenas] = self.rng.integers(SIDE - PADDLE, size=(2, arenas.sum()))

    def _frames(self) -> np.ndarray:
        frames = np.zeros((len(self.ids), 1, SIDE, SIDE), np.float32)
        for frame, top, ball, paddle in zip(frames[:, 0], self.top, self.ball, self.paddle, strict=True):
            frame[top : top + BALL, ball : ball + BALL] = 1
            frame[-2:, paddle : paddle + PADDLE] = 1
        return frames

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        unpaid = np.zeros(len(self.ids), np.float32)
        return DecisionSteps([self._frames()], unpaid, self.ids, None, unpaid.astype(np.int32), unpaid), self.ended

    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        self.actions = action.discrete[:, 0]

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple) -> None:
        self.actions[agent_id] = action.discrete[0, 0]

    def close(self) -> None:
        pass


def make() -> Keeper:
    return Keeper()
