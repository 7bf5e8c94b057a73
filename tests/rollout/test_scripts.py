"""A rival that is a Python function."""

import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec, ActionTuple

from trainer.errors import TrainerError
from trainer.rollout.scripts import ScriptedPolicy

CHOICES, SLIDERS, BOTH = ActionSpec(0, (3, 2)), ActionSpec(2, ()), ActionSpec(1, (3,))


def act(function, actions=CHOICES, mask=None, seen=None):
    policy = ScriptedPolicy("python:mine:play", function, "Tank", actions, np.random.default_rng(0))
    mask = np.ones((2, sum(actions.discrete_branches)), bool) if mask is None else np.array(mask, bool)
    return policy.act(seen or [np.ones((2, 4), np.float32)], mask, np.ones((2, policy.memory_size), np.float32))


@pytest.mark.parametrize(
    ("actions", "answer", "continuous", "discrete"),
    [
        (CHOICES, [[2, True], [0, False]], [[], []], [[2, 1], [0, 0]]),
        (ActionSpec(0, (3,)), [2, 1], [[], []], [[2], [1]]),
        (SLIDERS, [[0.5, -7], [7, 0]], [[0.5, -1], [1, 0]], [[], []]),
        (SLIDERS, ActionTuple(continuous=np.zeros((2, 2))), [[0, 0], [0, 0]], [[], []]),
        (BOTH, ActionTuple(np.array([[0.5], [0]]), np.array([[2], [1]])), [[0.5], [0]], [[2], [1]]),
    ],
)
def test_a_script_plays_any_kind_of_action(actions, answer, continuous, discrete):
    decision = act(lambda seen: answer, actions)
    assert (decision.continuous.tolist(), decision.discrete.tolist()) == (continuous, discrete)


def test_a_script_sees_the_masks_and_a_masked_choice_becomes_the_first_allowed_one():
    shown = []

    def play(seen, masks, behavior):
        shown.extend([behavior, *(mask.tolist() for mask in masks)])
        return [[0, 1], [0, 1]]

    assert act(play, mask=[[0, 1, 1, 1, 0], [1, 0, 0, 1, 1]]).discrete.tolist() == [[1, 0], [0, 1]]
    assert shown == ["Tank", [[0, 1, 1], [1, 0, 0]], [[1, 0], [1, 1]]]


def test_what_a_script_writes_into_its_memory_is_kept():
    def play(seen, memory):
        memory[:, 0] += 4
        return np.zeros((2, 2))

    play.memory_size = 2
    assert act(play).memory.tolist() == [[5, 1], [5, 1]]


def test_a_script_sees_images_from_0_to_1_and_cannot_change_what_others_read():
    given, brightest = [np.ones((2, 4), np.float32), np.full((2, 3, 2, 2), 255, np.uint8)], []

    def play(seen):
        brightest.append(seen[1].max())
        seen[0][:] = 0
        return np.zeros((2, 2))

    act(play, seen=given)
    assert brightest == [1] and given[0].all()


@pytest.mark.parametrize(
    ("actions", "function", "phrase"),
    [
        (CHOICES, lambda seen: [0, 1], r"its shape is \[2\], where \[2, 2\] is needed"),
        (CHOICES, lambda seen: None, "its shape is"),
        (CHOICES, lambda seen: "left", "does not fit Tank"),
        (CHOICES, lambda seen: [[0, 2], [0, 0]], "within its branch"),
        (CHOICES, lambda seen: [[0.5, 0], [0, 0]], "not a whole number"),
        (SLIDERS, lambda seen: np.full((2, 2), np.nan), "NaN"),
        (BOTH, lambda seen: [0, 1], "not an ActionTuple"),
        (CHOICES, lambda seen: seen[3], r"failed at line \d+ of .*test_scripts.py: IndexError"),
        (CHOICES, lambda seen, mask: None, "may then take any of: masks, memory"),
    ],
)
def test_a_mistake_in_a_script_is_named(actions, function, phrase):
    with pytest.raises(TrainerError, match=f"(?s)python:mine:play .*{phrase}"):
        act(function, actions)
