"""Tiny games for `loop.Loop`. Each needs one feature to be learned, and keeps its own marks."""

import numpy as np

from tests.harness.loop import batch, scene
from trainer.experience import Transitions
from trainer.spec import StepBatch


class Toy:
    """All agents play episodes of `length` decisions in step with each other."""

    agents, length = 32, 1

    def __init__(self, spec):
        self.spec, self.rng, self.marks = spec, np.random.default_rng(0), []
        self.choices = sum(spec.action_spec.discrete_branches)

    @property
    def mark(self):
        return np.mean(self.marks[-8:])

    def reset(self):
        self.tick = 0
        self.begin()
        return self.report()

    def report(self, **columns):
        return batch(self.view(), choices=self.choices, **columns)

    def step(self, continuous, discrete):
        reward = self.advance(discrete[:, 0] if self.choices else (continuous[:, 0] > 0).astype(int))
        self.tick += 1
        if self.tick < self.length:
            return self.report(reward=reward)
        return StepBatch.join([self.report(reward=reward, done=True), self.reset()])


class Cue(Toy):
    """Name the cue, `delay` decisions after it was shown."""

    def __init__(self, spec=None, delay=0, paid=True):
        super().__init__(spec or scene((3,)))
        self.length, self.paid = delay + 1, paid

    def begin(self):
        self.cue = self.rng.integers(2, size=self.agents)

    def view(self):
        (sensor,) = self.spec.observation_specs
        seen = np.zeros((self.agents, *sensor.shape), np.float32)
        seen[np.arange(self.agents), ..., self.cue if self.tick == 0 else 2] = 1
        return [seen]

    def advance(self, choice):
        if self.tick < self.length - 1:
            return 0
        self.marks.append(np.mean(choice == self.cue))
        return self.paid * (choice == self.cue)

    def expert(self):
        self.reset()
        ended, dimensions = np.ones(self.agents, bool), self.spec.action_spec.continuous_size
        continuous = np.repeat(self.cue[:, None] - 0.5, dimensions, 1).astype(np.float32)
        return Transitions(self.view(), continuous, self.cue[:, None][:, : bool(self.choices)], ended, ended)


class Lock(Toy):
    """One of four keys opens each room, and any other sends the agent back. Nothing pays. Mark: the deepest room."""

    rooms = length = 10

    def __init__(self):
        super().__init__(scene((self.rooms + 1,), branches=(4,)))
        self.keys = self.rng.integers(4, size=self.rooms)

    def begin(self):
        self.room, self.deepest = np.zeros((2, self.agents), int)

    def view(self):
        return [np.eye(self.rooms + 1)[self.room]]

    def advance(self, choice):
        self.room = (self.room + 1) * (choice == self.keys[self.room])
        self.deepest = np.maximum(self.deepest, self.room)
        if self.tick == self.length - 1:
            self.marks.append(self.deepest.mean())
        return 0


class Sacrifice(Toy):
    """In each pair, the first may leave at a small cost. Only then is the group paid, after it has gone."""

    def __init__(self):
        super().__init__(scene((3,)))
        self.first = np.arange(self.agents) % 2 == 0

    def begin(self):
        self.gone = np.zeros(self.agents, bool)

    def report(self, who=None, **columns):
        rows = np.flatnonzero(~self.gone if who is None else who)
        seen = np.stack([self.first, np.full(self.agents, self.tick), self.gone[np.arange(self.agents) ^ 1]], 1)
        columns = {name: np.broadcast_to(value, self.agents)[rows] for name, value in columns.items()}
        return batch([seen[rows]], rows, group=1 + rows // 2, **columns)

    def step(self, continuous, discrete):
        self.tick += 1
        if self.tick == 1:
            self.gone = self.first & (discrete[:, 0] == 1)
            self.marks.append(2 * self.gone.mean())
            return StepBatch.join([self.report(self.gone, done=True, reward=-0.1), self.report()])
        if self.tick == 2:
            return self.report(done=True, group_reward=self.gone[np.arange(self.agents) ^ 1])
        return self.reset()


class Hands(Toy):
    """Rock, paper, scissors between neighbours, where rock's win counts double. Mark: what a best reply wins."""

    agents = 256
    PAYOFF = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])

    def __init__(self):
        super().__init__(scene((1,), branches=(3,)))

    def begin(self):
        self.hands = np.zeros(self.agents, int)

    def view(self):
        return [np.ones((self.agents, 1))]

    def advance(self, choice):
        self.marks.append((self.PAYOFF @ np.bincount(choice, minlength=3)).max() / self.agents)
        return self.PAYOFF[choice, choice[np.arange(self.agents) ^ 1]]
