from itertools import combinations

import numpy as np
import pytest

from ghost.lineup import LIVE, Lineup, Role, Seat
from ghost.ratings import Ratings
from ghost.records import Payoff, Record
from ghost.results import Endings, Results, judge, shared_outcome
from ghost.standings import Standings


def odds(lead):
    return 1 / (1 + 10 ** (-lead / 400))


def test_simulated_players_come_out_in_order_with_honest_intervals():
    truth, rng = {"anchor": 1200, "weak": 1050, "good": 1350, "best": 1500}, np.random.default_rng(0)
    covered, margins = [], []
    for _ in range(150):
        ratings = Ratings()
        for name in truth:
            ratings.place(("Toy", name), 1200.0, 0.0 if name == "anchor" else 500.0)
        for pair in combinations(truth, 2):
            for first, second in (pair, pair[::-1]):  # Moving first is worth 60 points.
                won = rng.binomial(100, odds(truth[first] + 60 - truth[second]))
                ratings.record(("Toy", first), 0, ("Toy", second), 1, won / 100, 100)
        fitted = {name: ratings.rating(("Toy", name)) for name in truth}
        assert sorted(truth, key=lambda name: fitted[name].value) == sorted(truth, key=truth.get)
        covered += [abs(fitted[n].value - truth[n]) <= fitted[n].margin for n in truth if n != "anchor"]
        margins.append(fitted["best"].margin)
    assert 0.92 <= np.mean(covered) <= 0.98
    assert max(margins) < 60


def test_the_learners_rating_follows_its_strength_after_the_anchor_has_left_the_pool():
    rng, covered = np.random.default_rng(0), []
    for _ in range(20):
        standings, strengths = Standings(), {}
        for k in range(25):
            strengths[f"s{k}"] = 1200 + 30 * k
            standings.add_snapshot("Toy", f"s{k}", 1200)
            pool, live = list(strengths)[-4:], 1200 + 30 * k + 15
            standings.keep("Toy", {LIVE, *pool})
            for name in pool:
                won = rng.binomial(150, odds(live - strengths[name]))
                standings.ratings.record(("Toy", LIVE), k % 2, ("Toy", name), 1 - k % 2, won / 150, 150)
        assert ("Toy", "s0") not in standings.ratings
        rating = standings.rating("Toy")
        covered.append(abs(rating.value - live) <= rating.margin)
        assert rating.margin < 300
    assert np.mean(covered) >= 0.9


def judged(arenas, together=False, margin=0.05):
    """Each arena lists, per team, the last reward, the one before it and the usual one. Team 0 is the learner."""
    seats = [Seat("Toy", team) for team in range(len(arenas[0]))]
    lineup = Lineup(0, {seat: Role("old" if seat.team else LIVE, False) for seat in seats})
    message, team = np.indices((len(arenas), len(seats))).reshape(2, -1)
    endings = Endings(message * (not together), team, team * 0, team * 0, np.reshape(arenas, (-1, 3)).astype(float))
    results, standings = Results(), Standings()
    judge({"Toy": endings}, {"Toy": margin}, {0: lineup}, seats, results)
    standings.add_snapshot("Toy", "old", 1200)
    standings.record(results)
    return standings, results


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("penalty", [-0.001, -0.2])
def test_draws_with_a_step_penalty_leave_the_ratings_level(penalty, together):
    standings, _ = judged([[[penalty] * 3] * 2] * 100, together)
    assert standings.totals["Toy", ("Toy", "old")] == Record(0, 100, 0)
    assert standings.rating("Toy").value == pytest.approx(1200)


@pytest.mark.parametrize(
    "arena",
    [[[1, 0, 0], [0.2, 0, 0]], [[-0.2, 0, 0], [-1, 0, 0]], [[-0.001, 1, -0.001], [-0.001] * 3]],
    ids=["both paid", "both fined", "bonus a step early"],
)
def test_sides_that_end_together_are_compared(arena):
    assert judged([arena] * 10)[0].totals["Toy", ("Toy", "old")] == Record(10, 0, 0)


def test_arenas_that_all_end_at_once_are_judged_by_each_sides_own_reward():
    standings, _ = judged([[[1, 0, 0], [-1, 0, 0]]] * 3 + [[[-1, 0, 0], [1, 0, 0]]], together=True)
    assert standings.totals["Toy", ("Toy", "old")] == Record(3, 0, 1)


@pytest.mark.parametrize("together", [False, True])
def test_the_payoff_weighs_each_game_by_its_stake(together):
    stakes = [1, 1, 1, -7]
    payoff = Payoff()
    for (side, _), part in judged([[[x, 0, 0], [-x, 0, 0]] for x in stakes], together)[1].payoffs.items():
        payoff.merge(part, 1 if side.policy == LIVE else -1)
    assert (payoff.mean, payoff.variance_of_mean) == pytest.approx((np.mean(stakes), np.var(stakes, ddof=1) / 4))


def test_four_teams_are_rated_by_rank():
    standings, _ = judged([[[1, 0, 0], [2, 0, 0], [-1, 0, 0], [-1, 0, 0]]] * 30)
    assert standings.totals["Toy", ("Toy", "old")].score == pytest.approx(2 / 3)
    assert standings.by_seat["Toy", 0].games == pytest.approx(30)


@pytest.mark.parametrize(("last", "word"), [((1, 0.5), "win"), ((-1, -1), "lose"), ((1, -1), None), ((0, 0), None)])
def test_rewards_that_make_both_sides_win_or_lose_are_noticed(last, word):
    assert shared_outcome(judged([[[reward, 0, 0] for reward in last]] * 60)[1].signs) == word
