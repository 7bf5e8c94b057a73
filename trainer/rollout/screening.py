"""Keeps NaN, infinite and absurd numbers away from the networks, and says where they came from."""

from collections.abc import Sequence

import numpy as np
from mlagents_envs.base_env import ObservationSpec

from trainer.errors import TrainerError
from trainer.spec import StepBatch

# Finite values beyond these overflow float32 once squared in a variance or in Adam's moments.
LARGEST_OBSERVATION = 1e12
LARGEST_REWARD = 1e9
# A message with a bad value adds a strike and a clean one forgives part of one, so only a lasting fault adds up.
_STRIKES = 200
_FORGIVEN = 0.1
_WARNINGS = 5


def _surely_within(values: np.ndarray, bound: float) -> bool:
    """The sum of squares takes one call, where the largest magnitude takes two."""
    return values.dtype.kind != "f" or bool(np.vdot(values, values) <= bound * bound)


class Screen:
    def __init__(self, behavior: str, sensors: Sequence[ObservationSpec]) -> None:
        self.behavior, self.sensors = behavior, sensors
        self.warnings: list[str] = []
        self._strikes = 0.0
        self._faults = 0

    def clean(self, steps: StepBatch) -> np.ndarray | None:
        """Zeroes bad values in the batch. Returns which entries had any, or None if all is well."""
        rewards_fit = all(_surely_within(x, LARGEST_REWARD / 2) for x in (steps.reward, steps.group_reward))
        clean = rewards_fit and all(_surely_within(x, LARGEST_OBSERVATION) for x in steps.observations)
        bad = None if clean else self._zero_bad_values(steps)
        if bad is None:
            self._strikes = max(0.0, self._strikes - _FORGIVEN)
        return bad

    def _zero_bad_values(self, steps: StepBatch) -> np.ndarray | None:
        rewards = np.abs(steps.reward, dtype=np.float64) + np.abs(steps.group_reward)
        bad, faults = np.zeros(len(steps), bool), []
        for k, (sensor, seen) in enumerate(zip(self.sensors, steps.observations, strict=True)):
            wrong = ~(np.abs(seen) <= LARGEST_OBSERVATION)
            if wrong.any():
                entry, *index = np.unravel_index(wrong.argmax(), wrong.shape)
                where = f'sensor "{sensor.name}", index {", ".join(map(str, index))}'
                faults.append(f"agent {steps.agent[entry]} sent {seen[(entry, *index)]:g} in {where}")
                steps.observations[k] = np.where(wrong, np.float32(0), seen)
                bad |= wrong.reshape(len(steps), -1).any(1)
        if (wrong := ~(rewards <= LARGEST_REWARD)).any():
            entry = wrong.argmax()
            own = not abs(steps.reward[entry]) <= LARGEST_REWARD / 2
            kind, value = ("reward", steps.reward[entry]) if own else ("group reward", steps.group_reward[entry])
            faults.append(f"agent {steps.agent[entry]} sent the {kind} {value:g}")
            steps.reward, steps.group_reward = (np.where(wrong, 0, x) for x in (steps.reward, steps.group_reward))
            bad |= wrong
        if not faults:
            return None
        self._report(f"{self.behavior}: {faults[0].replace(' nan', ' NaN')}")
        return bad

    def _report(self, fault: str) -> None:
        self._strikes += 1
        self._faults += 1
        if self._strikes > _STRIKES:
            raise TrainerError(
                f"{fault}, and such values keep coming.\n"
                "Look for a division by zero or an unset value in the game, then go on with --resume."
            )
        if self._faults <= _WARNINGS or self._faults % 1000 == 0:
            self.warnings.append(f"{fault}. That step is left out of training ({self._faults} so far).")
