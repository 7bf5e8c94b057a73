"""Strangers in the verdict and in the choice of the champion."""

import json

import pytest

from ghost.snapshot import Ghost
from tests.evaluation.test_referee import play, referee_of
from trainer.evaluation.progress import FALLING, IMPROVING, WEAK
from trainer.evaluation.wording import grounds

OLD, NEW = "stranger-1", "stranger-2"


def with_strangers(**changes):
    """Candidate 2 is the newest, and 1 is from halfway."""
    referee = referee_of(0, 50, 100, **changes)
    behaviors = {seat.behavior for seat in referee.judge.seats}
    for step in (30, 80):
        ghosts = {name: Ghost(f"stranger-{step}-x", "candidate", step, {}) for name in behaviors}
        referee.strangers.enter(ghosts, {name: f"is {name} at {step}" for name in behaviors})
    return referee


def meet(referee, key, old, new, games=200):
    play(referee, key, OLD, old, games)
    return play(referee, key, NEW, new, games)


def improving():
    referee = with_strangers()
    assert play(referee, "2", "1", 0.7, 200).verdict == IMPROVING
    return referee


def test_a_run_that_gains_against_strangers_too_is_improving_and_names_the_worst():
    referee = improving()
    meet(referee, "1", 0.7, 0.5)
    progress = meet(referee, "2", 0.9, 0.7)
    assert (progress.verdict, referee.champion("A")) == (IMPROVING, None)
    found = progress.findings["strangers"]
    assert (found["score"], found["worst"]["name"], found["worst"]["score"]) == (0.8, NEW, 0.7)
    assert "stranger-2: a model from step 80 that is A at 80" in grounds(progress.findings | {"verdict": IMPROVING})


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        (None, (0.9, 0.3), "loses to a stranger"),
        (None, (0.52, 0.7), "has trouble with a stranger"),
        ((0.82, 0.72), (0.78, 0.68), "no better against strangers"),
    ],
)
def test_a_run_that_only_beats_its_own_past_is_not_told_that_all_is_well(before, now, words):
    referee = improving()
    if before:
        meet(referee, "1", *before)
    progress = meet(referee, "2", *now)
    assert (progress.verdict, referee.champion("A")) == (WEAK, None)
    assert words in progress.findings["evidence"]


def test_a_few_unlucky_games_against_strangers_change_nothing():
    referee = improving()
    meet(referee, "1", 1.0, 0.7, games=3)
    assert meet(referee, "2", 0.5, 0.3, games=3).verdict == IMPROVING
    assert referee.champion("A") is None


def test_strangers_that_every_model_beats_are_no_ground_for_a_warning():
    referee = improving()
    meet(referee, "1", 0.99, 0.99)
    assert meet(referee, "2", 0.99, 0.99).verdict == IMPROVING


def test_the_model_that_does_better_against_strangers_ships_although_it_loses_to_the_newest():
    referee = improving()
    meet(referee, "1", 0.95, 0.9)
    assert meet(referee, "2", 0.8, 0.7).verdict == WEAK
    assert referee.champion("A").step == 50
    referee.enter({"A": Ghost("step-110", "candidate", 110, {})})
    play(referee, "3", "1", 0.7, 50)
    meet(referee, "3", 0.97, 0.92, games=20)
    assert referee.champion("A") is None


def test_an_older_model_that_only_beats_the_newest_does_not_ship():
    referee = with_strangers()
    assert play(referee, "2", "1", 0.35, 200).verdict == FALLING
    meet(referee, "1", 0.7, 0.6)
    assert meet(referee, "2", 0.9, 0.8).verdict != FALLING
    assert referee.champion("A") is None


def test_models_are_compared_only_on_strangers_that_both_have_met():
    referee = improving()
    play(referee, "1", OLD, 0.85, 500)
    play(referee, "2", OLD, 0.95, 50)
    assert play(referee, "2", NEW, 0.6, 500).verdict == IMPROVING


def test_mixed_play_is_not_judged_by_how_well_it_exploits_strangers():
    referee = improving()
    referee.mixed = ["A"]
    meet(referee, "1", 0.95, 0.9)
    progress = meet(referee, "2", 0.6, 0.6)
    assert (progress.verdict, referee.champion("A"), progress.findings["strangers"]["score"]) == (IMPROVING, None, 0.6)


@pytest.mark.parametrize(("trained_against", "older"), [((), 50), (("pinned x",), None)])
def test_a_pinned_rival_is_a_stranger_only_while_it_has_no_share(trained_against, older):
    referee = improving()
    referee.pinned, referee.trained_against = {"pinned x": {"A"}}, trained_against
    play(referee, "1", "pinned x", 0.4, 300)
    play(referee, "2", "pinned x", 0.2, 300)
    champion = referee.champion("A")
    assert (champion and champion.step) == older


def test_a_side_that_the_game_puts_behind_is_not_called_weak_and_is_told_its_rivals_habit():
    referee = with_strangers(seats=(("A", 0), ("B", 1)))
    progress = play(referee, "2", OLD, 0.2, 300, teams=(0,))
    assert progress.verdict != WEAK
    assert progress.findings["strangers"]["worst"]["habit"] == "is B at 30"


def test_strangers_and_their_games_are_restored_and_leave_together():
    referee = improving()
    meet(referee, "2", 0.9, 0.3)
    restored = referee_of()
    restored.restore(json.loads(json.dumps(referee.state())), referee.candidates.kept | referee.strangers.kept)
    assert restored.state() == referee.state()
    assert {matchup.second for matchup, _ in restored.wanted().values()} >= {OLD, NEW}
    restored.keep_strangers(1)
    assert OLD not in json.dumps(restored.table.state()) + str(restored.wanted())
