"""The referee's statistics, on games whose true odds are known."""

import json

import numpy as np
import pytest

from benchmarks.referee import RUNS, simulate
from ghost.evidence import Estimate, Evidence, Matchup
from ghost.ladder import Ladder
from ghost.lineup import Seat
from ghost.referee import Referee
from ghost.results import Pairing, Results, Side
from ghost.snapshot import Ghost
from ghost.strengths import Strengths
from ghost.verdicts import CIRCLING, DRAWS, FALLING, FLAT, IMPROVING, UNKNOWN, is_better, successor, verdict
from trainer.rollout.trials import TrialPicker


def results(*outcomes):
    """Each is team 0's result, and how many games ended so."""
    made, sides = Results(), (Side("A", 0, ""), Side("A", 1, ""))
    for result, games in outcomes:
        made.games[Pairing(*sides, int(np.sign(result)))] += games
        made.payoffs[sides].add(result, games)
    return made


def table(scores, games=400, draws=0):
    def compare(first, second):
        score = scores.get((first, second), 1 - scores.get((second, first), np.nan))
        return None if np.isnan(score) else Estimate(score, 0.5 / games**0.5, games, draws)

    return compare


def test_a_seats_advantage_cancels_however_the_games_are_split():
    evidence = Evidence([0, 1])
    evidence.add(Matchup("new", "old", 0), results((1, 900), (-1, 100)))
    assert evidence.compare("new", "old", [0, 1]) is None
    evidence.add(Matchup("old", "new", 0), results((1, 9), (-1, 1)))
    assert evidence.compare("new", "old", [0, 1]).score == pytest.approx(0.5)


def test_where_stakes_vary_the_one_who_wins_more_often_may_be_the_weaker():
    evidence = Evidence([0, 1])
    evidence.add(Matchup("new", "old", 0), results((1, 700), (-5, 300)))
    evidence.add(Matchup("old", "new", 0), results((-1, 700), (5, 300)))
    assert evidence.estimate(evidence.matchups("new", "old", [0, 1]), None).score == pytest.approx(0.7)
    assert evidence.compare("new", "old", [0, 1]).score == pytest.approx(0.5 - 0.4 / 8.2**0.5)


def test_a_hunter_that_gains_is_told_from_a_prey_that_falls():
    evidence = Evidence([0, 1])
    for hunter, prey, wins in (("old", "old", 50), ("new", "old", 70), ("old", "new", 60), ("new", "new", 80)):
        evidence.add(Matchup(hunter, prey, 0), results((1, wins), (-1, 100 - wins)))
    assert [evidence.compare("new", "old", [team]).score for team in (0, 1)] == pytest.approx([0.6, 0.45])


def test_the_fit_recovers_known_gaps():
    pairs = {("b", "a"): Estimate(0.76, 0.001, 10**6, 0), ("c", "b"): Estimate(0.36, 0.001, 10**6, 0)}
    gap, error = Strengths("abc", pairs, {}, misfit=10).difference("c", "a")
    assert (gap, error) == pytest.approx((100, 200**0.5), abs=1)


@pytest.mark.parametrize(
    ("scores", "games", "draws", "expected"),
    [
        ({("c", "a"): 0.65}, 400, 0, IMPROVING),
        ({("c", "a"): 0.65}, 20, 0, UNKNOWN),
        ({("c", "a"): 0.51}, 2000, 0, FLAT),
        ({("c", "a"): 0.51}, 200, 0, UNKNOWN),
        ({("c", "a"): 0.5}, 200, 196, DRAWS),
        ({("c", "a"): 0.65, ("c", "b"): 0.35}, 400, 0, FALLING),
        ({("c", "a"): 0.425, ("c", "b"): 0.425}, 400, 0, FALLING),
        ({("c", "a"): 0.5, ("c", "b"): 0.425}, 400, 0, FLAT),
        ({("c", "a"): 0.3, ("c", "b"): 0.7, ("b", "a"): 0.7}, 400, 0, CIRCLING),
    ],
)
def test_each_verdict_needs_its_evidence(scores, games, draws, expected):
    assert verdict("abc", "a", "b", table(scores, games, draws), looks=5, band=0.05).name == expected


@pytest.mark.parametrize(("against_the_ladder", "crowned"), [(0.8, True), (0.4, False), (np.nan, False)])
def test_a_challenger_must_hold_its_own_against_the_ladder_too(against_the_ladder, crowned):
    compare = table({("c", "b"): 0.9, ("b", "a"): 0.6, ("c", "a"): against_the_ladder})
    pairs = {pair: found for pair in (("c", "b"), ("b", "a"), ("c", "a")) if (found := compare(*pair))}
    assert is_better("c", "b", "abc", compare, Strengths("abc", pairs, {}, 10), z=2.33) == crowned


@pytest.mark.parametrize(("newest_against_champion", "expected"), [(0.58, "b"), (0.52, "a")])
def test_a_champion_that_was_beaten_gives_way_to_one_that_never_was(newest_against_champion, expected):
    scores = {("c", "a"): newest_against_champion, ("b", "c"): 0.6, ("b", "a"): 0.51}
    pairs = {pair: table(scores)(*pair) for pair in scores}
    assert successor("a", "abc", table(scores), Strengths("abc", pairs, {}, 10)) == expected


def test_the_ladder_stays_small_and_keeps_the_first_the_champion_and_a_rung_near_halfway():
    ladder = Ladder()
    for k in range(60):
        ladder.enter({"A": Ghost("", "ladder", int(100 * 1.1**k), {})}, False, protected=["7"])
    assert len(ladder.rungs) == 12 and {"0", "7", "59"} <= ladder.rungs.keys()
    assert ladder.entrants[ladder.near(0.5)].age / ladder.entrants["59"].age == pytest.approx(0.5, abs=0.08)


def test_its_state_survives_json_and_pinned_models_get_games():
    referee, copy = Referee(), Referee()
    referee.meet([Seat("A", 0), Seat("A", 1)])
    for step in (0, 10):
        referee.enter({"A": Ghost(f"step-{step}", "ladder", step, {})})
    referee.record(Matchup("1", "0", 0), results((1, 100)))
    referee.record(Matchup("0", "1", 0), results((-1, 100)))
    copy.restore(json.loads(json.dumps(referee.state())), referee.ladder.rungs)
    assert (copy.champions, copy.state()) == ({"A": "1"}, referee.state())
    copy.pinned = {"pinned x": {"A"}}
    assert {Matchup("1", "pinned x", 0), Matchup("pinned x", "1", 0)} <= copy.schedule().keys()


@pytest.mark.parametrize(("run", "last"), [("rising", IMPROVING), ("fall", FALLING), ("cycle", CIRCLING)])
def test_a_simulated_run_ends_with_its_true_verdict(run, last):
    outcome = simulate(RUNS[run], 4000, seed=0)
    assert (outcome.last, CIRCLING in outcome.said) == (last, run == "cycle")
    assert run != "fall" or 0.4 < outcome.champion < 0.75


def test_the_picker_keeps_to_its_share_and_gives_late_rivals_the_same_lineup():
    picker, given = TrialPicker(), []
    picker.set_trials({-10: 3.0, -11: 1.0}, share=0.1)
    for game in range(2000):
        picker.pick({Seat("A", 0)}, 1, message=2 * game)
        given.append(picker.chosen)
        picker.pick({Seat("B", 1)}, 1, message=2 * game + 1)
        assert picker.chosen == given[-1]
    assert (given.count(-10), given.count(-11)) == pytest.approx((150, 50), abs=1)
