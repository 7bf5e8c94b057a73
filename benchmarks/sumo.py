"""Two discs push each other off a shrinking floor, with continuous actions. No choice of the recipe may be made by it.

trainer serve --recipe auto --run-id sumo --max-steps 2e6 --env python:benchmarks.sumo:make
trainer eval sumo python:benchmarks.sumo:charger --env python:benchmarks.sumo:make
"""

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

NAMES = ("Sumo?team=0", "Sumo?team=1")
# Five points of the plane: the agent's position and velocity, its rival's, and the floor's radius with a zero.
SPEC = BehaviorSpec([sensor_spec("discs", (10,))], ActionSpec(2, ()))
RADIUS, PUSH, DRAG, MAX_STEP = 0.15, 0.01, 0.9, 200


class Sumo(BaseEnv):
    """Points are complex numbers, and state is [team, arena]."""

    def __init__(self, areas: int, seed: int) -> None:
        self.rng, self.ids = np.random.default_rng(seed), np.arange(2 * areas, dtype=np.int32).reshape(2, areas)
        self.position, self.velocity, self.push = np.zeros((3, 2, areas), complex)
        self.age = np.zeros(areas, int)
        self.reset()

    @property
    def behavior_specs(self) -> BehaviorMapping:
        return BehaviorMapping(dict.fromkeys(NAMES, SPEC))

    def reset(self) -> None:
        self.ended = [TerminalSteps.empty(SPEC)] * 2
        self._start(np.arange(len(self.age)))

    def _start(self, arenas: np.ndarray) -> None:
        direction = np.exp(2j * np.pi * self.rng.random(len(arenas)))
        self.position[:, arenas] = np.array([[1], [-1]]) * direction * self.rng.uniform(0.3, 0.6, (2, len(arenas)))
        self.velocity[:, arenas] = self.age[arenas] = 0

    @property
    def floor(self) -> np.ndarray:
        return 1 - 0.8 * self.age / MAX_STEP

    def _seen_by(self, team: int) -> np.ndarray:
        points = [self.position[team], self.velocity[team], self.position[1 - team], self.velocity[1 - team]]
        return np.stack([*points, self.floor], 1).astype(np.complex64).view(np.float32)

    def step(self) -> None:
        self.velocity = DRAG * self.velocity + PUSH * self.push / np.maximum(abs(self.push), 1)
        self.position += self.velocity
        self._collide()
        self.age += 1

        is_off = abs(self.position) > self.floor
        over = np.flatnonzero(is_off.any(0) | (self.age >= MAX_STEP))
        rewards = (is_off[::-1].astype(np.float32) - is_off)[:, over]
        is_timeout = is_off[:, over].sum(0) == 0
        no_group, unpaid = np.zeros(len(over), np.int32), np.zeros(len(over), np.float32)
        self.ended = [
            TerminalSteps(
                [self._seen_by(team)[over]], rewards[team], is_timeout, self.ids[team, over], no_group, unpaid
            )
            for team in (0, 1)
        ]
        self._start(over)

    def _collide(self) -> None:
        """Discs that overlap are moved apart, and swap their speeds along the line between them."""
        gap = self.position - self.position[::-1]
        away, overlap = _unit(gap), np.maximum(2 * RADIUS - abs(gap), 0)
        closing = np.maximum(((self.velocity[::-1] - self.velocity) * away.conj()).real, 0)
        self.position += away * overlap / 2
        self.velocity += away * closing * (overlap > 0)

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        team, unpaid = NAMES.index(behavior_name), np.zeros(len(self.age), np.float32)
        decisions = DecisionSteps([self._seen_by(team)], unpaid, self.ids[team], None, unpaid.astype(np.int32), unpaid)
        return decisions, self.ended[team]

    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        self.push[NAMES.index(behavior_name)] = action.continuous @ (1, 1j)

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple) -> None:
        self.push.flat[agent_id] = action.continuous[0] @ (1, 1j)

    def close(self) -> None:
        pass


def make(areas: int = 32, seed: int = 0) -> Sumo:
    return Sumo(areas, seed)


def _unit(points: np.ndarray) -> np.ndarray:
    return np.asarray(points / (abs(points) + 1e-9))


def _steered(wish: np.ndarray, me: np.ndarray, speed: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Returns the actions [agents, 2] for a wished direction. A disc that would slide off the floor brakes."""
    push = np.where(abs(me + 6 * speed) > 0.85 * floor.real, -_unit(me + 6 * speed), wish)
    return np.stack([push.real, push.imag], 1)


def charger(observations: list[np.ndarray]) -> np.ndarray:
    """Runs at where its rival is about to be."""
    me, speed, rival, rival_speed, floor = observations[0].view(np.complex64).T
    return _steered(_unit(rival + 3 * rival_speed - me), me, speed, floor)


def keeper(observations: list[np.ndarray]) -> np.ndarray:
    """Holds the middle, and shoves whoever comes near."""
    me, speed, rival, _, floor = observations[0].view(np.complex64).T
    wish = np.where(abs(rival - me) < 3 * RADIUS, _unit(rival - me), -8 * (me + 5 * speed))
    return _steered(wish, me, speed, floor)


def matador(observations: list[np.ndarray]) -> np.ndarray:
    """Steps aside from a charge, and attacks a rival that is nearer to the edge."""
    me, speed, rival, _, floor = observations[0].view(np.complex64).T
    aside = 1j * _unit(rival - me)
    aside = np.where((aside * me.conj()).real > 0, -aside, aside)
    return _steered(np.where(abs(rival) > abs(me) + RADIUS, _unit(rival - me), aside), me, speed, floor)
