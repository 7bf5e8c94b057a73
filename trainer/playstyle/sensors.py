"""Finds the sensors that decisions rest on, by giving a policy one sensor's values from other moments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mlagents_envs.base_env import ObservationSpec

from trainer.playstyle.clips import Clip

# From observations, a mask and a memory to the likeliest continuous actions, the likeliest choices and the next memory.
Act = Callable[[Sequence[np.ndarray], np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

_MOST_DECISIONS, _LONGEST_STRETCH = 512, 32
_CLEAR_MOVE = 0.05  # of a continuous action
_IGNORED_BELOW, _FEWEST_SWAPS = 0.01, 50


def reliance(
    sensors: Sequence[ObservationSpec], clips: Sequence[Clip], act: Act, memory_size: int
) -> list[dict[str, Any]]:
    """Returns for each sensor its `influence`, the share of decisions that change with it, and its `use` in a word."""
    observations = [np.concatenate(parts) for parts in zip(*(clip.steps.observations for clip in clips), strict=True)]
    action_mask, rng = np.concatenate([clip.action_mask for clip in clips]), np.random.default_rng(0)
    rows, is_filled = _stretches([len(clip.steps) for clip in clips], rng)

    def play(swapped: int | None, others: np.ndarray) -> tuple[np.ndarray, ...]:
        memory, actions = np.zeros((rows.shape[1], memory_size), np.float32), []
        for own, other in zip(rows, others, strict=True):
            seen = [obs[other if k == swapped else own] for k, obs in enumerate(observations)]
            *action, memory = act(seen, action_mask[own], memory)
            actions.append(action)
        return tuple(np.array(column)[is_filled] for column in zip(*actions, strict=True))

    continuous, discrete = play(None, rows)

    def changed_decisions(swapped: int | None, others: np.ndarray) -> int:
        moved, chosen = play(swapped, others)
        return int(((abs(moved - continuous) > _CLEAR_MOVE).any(1) | (chosen != discrete).any(1)).sum())

    by_chance, found = changed_decisions(None, rows), []  # A model without deterministic outputs differs from itself.
    for k, (sensor, values) in enumerate(zip(sensors, observations, strict=True)):
        others = rng.integers(len(values), size=rows.shape)
        is_different = values[rows[is_filled]] != values[others[is_filled]]
        swaps = int(is_different.any(tuple(range(1, values.ndim))).sum())
        changed = max(0, changed_decisions(k, others) - by_chance) if swaps else 0
        if changed > _IGNORED_BELOW * swaps + 2 * by_chance**0.5:
            use = "used"
        elif swaps >= _FEWEST_SWAPS:
            use = "ignored"
        else:
            use = "constant" if (values == values[0]).all() else "unknown"
        found.append({"name": sensor.name, "influence": round(changed / len(discrete), 3), "use": use})
    return found


def _stretches(lengths: Sequence[int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of some stretches of successive decisions, [steps, stretches], and which of them are no padding.

    A policy with a memory or a reaction time shows what it makes of a sensor only over several decisions.
    """
    steps, ends = min(max(lengths), _LONGEST_STRETCH), np.cumsum(lengths)
    spans = [(start, end) for end, n in zip(ends, lengths, strict=True) for start in range(end - n, end, steps)]
    starts, ends = rng.permutation(np.array(spans))[: _MOST_DECISIONS // steps].T
    rows = starts + np.arange(steps)[:, None]
    return np.minimum(rows, ends - 1), rows < ends
