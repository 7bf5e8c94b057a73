"""`reaction_time` and `steadiness` for the networks that play in training. export/step.py has the same for Unity."""

import numpy as np

from trainer.rollout.routing import BatchRouting
from trainer.spec import PolicySpec, as_floats


class DelayedSight:
    """Shows each agent what it saw some decisions ago. Until an episode is that old, it shows its first observation."""

    def __init__(self, decisions: int) -> None:
        self.decisions = decisions
        self._rings: list[np.ndarray] = []  # for each sensor, [slots, decisions, *shape]
        self._oldest = np.zeros(0, np.int64)  # each slot's place in its ring

    def seen(self, observations: list[np.ndarray], routing: BatchRouting) -> list[np.ndarray]:
        """Returns the entries' observations as they reach the policy, and notes the present ones."""
        at, starting, needs_action = routing.at, routing.starting, routing.needs_action
        self._make_room(observations, int(at.max()) + 1)
        deciding, seen = at[needs_action], []
        for k, present in enumerate(observations):
            if present.dtype != self._rings[k].dtype:
                self._rings[k], present = as_floats(self._rings[k]), as_floats(present)
            ring = self._rings[k]
            # An agent's ending may share the batch with its next start, so the ring is read before it is refilled.
            seen.append(ring[at, self._oldest[at]])
            if starting is not None:
                seen[k][starting], ring[at[starting]] = present[starting], present[starting, None]
            ring[deciding, self._oldest[deciding]] = present[needs_action]
        self._oldest[deciding] = (self._oldest[deciding] + 1) % self.decisions
        return seen

    def _make_room(self, observations: list[np.ndarray], slots: int) -> None:
        if not self._rings:
            self._rings = [np.zeros((0, self.decisions, *obs.shape[1:]), obs.dtype) for obs in observations]
        if slots > len(self._oldest):
            more = max(slots - len(self._oldest), len(self._oldest) // 2)
            self._rings = [
                np.concatenate([ring, np.zeros((more, *ring.shape[1:]), ring.dtype)]) for ring in self._rings
            ]
            self._oldest = np.pad(self._oldest, (0, more))


def with_action(spec: PolicySpec, recent: np.ndarray, sent: np.ndarray, discrete: np.ndarray) -> np.ndarray:
    """Returns the recent actions [rows, spec.recent_size] with a new one in front, and without the oldest."""
    after = np.zeros_like(recent)
    after[:, spec.action_size :] = recent[:, : -spec.action_size]
    dimensions, branches = spec.actions
    after[:, :dimensions] = sent
    if branches:
        np.put_along_axis(after, discrete + np.cumsum([dimensions, *branches[:-1]]), 1, axis=1)
    return after
