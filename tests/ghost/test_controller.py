import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from ghost.controller import GhostController, Member, Rules
from ghost.lineup import LIVE, Role, Seat
from ghost.matchmaking import joint_odds, opponent_odds
from ghost.snapshot import BadPush

RULES = Rules(save_steps=100, team_change=1000, swap_steps=10, window=3, latest_ratio=0.5)
HOME, AWAY = Seat("Toy", 0), Seat("Toy", 1)


def weights(value):
    return {"w": np.array([np.cos(value), np.sin(value)], np.float32)}


def league(snapshots=1, seats=(HOME, AWAY), win_rates=None, **changes):
    controller = GhostController(0, lambda behavior, name: (win_rates or {}).get(name, 0.5))
    for behavior in dict.fromkeys(seat.behavior for seat in seats):
        controller.add_behavior(behavior, replace(RULES, **changes), {"w": (2,)})
        for k in range(snapshots):
            controller.push(behavior, f"s{k}", "recent", k, weights(k / 50))
    controller.meet(list(seats))
    return controller


def opponents(controller, swaps=2000):
    met = Counter()
    for _ in range(swaps):
        controller.count("Toy", 0, 11)
        for offer in controller.offers:
            met[offer.lineup.role(AWAY).policy] += offer.share / swaps
    return met


def test_a_push_copies_so_that_the_source_cannot_reach_the_ghost():
    controller, source = league(), weights(0)
    controller.push("Toy", "new", "recent", 1, source)
    source["w"] += 1
    held = controller.pool("Toy").of_kind("recent")[-1].weights["w"]
    assert held.tolist() == [1, 0]
    assert not held.flags.writeable


@pytest.mark.parametrize("bad", [{}, {"w": np.zeros(3)}, weights(0) | {"v": np.zeros(1)}, {"w": np.array([0, np.nan])}])
def test_a_push_that_does_not_fit_is_refused(bad):
    controller = league()
    with pytest.raises(BadPush):
        controller.push("Toy", "new", "recent", 1, bad)
    assert "new" not in controller.pool("Toy")


def test_the_latest_policy_gets_its_ratio_and_the_window_shares_the_rest():
    met = opponents(league(5, latest_ratio=0.4))
    assert met == pytest.approx({LIVE: 0.4, "s2": 0.2, "s3": 0.2, "s4": 0.2}, abs=0.04)


@pytest.mark.parametrize("learns", [True, False])
def test_rows_that_the_latest_policy_plays_as_the_opponent_are_learned_from_unless_turned_off(learns):
    lineup = league(latest_ratio=1, learn_from_latest=learns).offers[0].lineup
    assert (lineup.role(HOME), lineup.role(AWAY)) == (Role(LIVE, True), Role(LIVE, learns))


def test_swaps_follow_the_waiting_teams_decisions_and_not_the_learners_steps():
    controller = league(3, latest_ratio=0)
    first = controller.offers
    for _ in range(90):
        controller.count("Toy", 10, 0)
    assert controller.offers is first
    assert len(opponents(controller, 50)) == 3


def test_teams_take_turns_and_each_behaviour_has_its_own_pool():
    seats = Seat("Wolf", 0), Seat("Sheep", 1)
    controller = league(seats=seats, latest_ratio=0)
    assert [controller.offers[0].lineup.role(seat) for seat in seats] == [(LIVE, True), ("s0", False)]
    controller.count("Wolf", 1001, 0)
    assert [controller.offers[0].lineup.role(seat) for seat in seats] == [("s0", False), (LIVE, True)]
    controller.finish("Wolf")
    controller.count("Sheep", 1001, 0)
    assert controller.learning_team == 1


def test_old_snapshots_stay_spread_over_the_whole_run_in_bounded_number():
    steps = [ghost.step for ghost in league(100, keep_old=5).pool("Toy")]
    assert (len(steps), steps[0], steps[-3:]) == (8, 0, [97, 98, 99])
    assert np.diff(steps).max() < 45


def test_the_priorities_are_alphastars():
    rates = np.array([0.5, 0.9])
    assert opponent_odds("hard", rates) == pytest.approx([25 / 26, 1 / 26])
    assert opponent_odds("even", rates) == pytest.approx([25 / 34, 9 / 34])


def test_each_waiting_seat_keeps_its_own_odds_in_few_lineups():
    odds = {HOME: {"pin": 0.1, LIVE: 0.45, "old": 0.45}, AWAY: {LIVE: 0.9, "old": 0.1, "never": 0.0}}
    lineups = list(joint_odds(odds))
    assert len(lineups) == 4
    for seat, own in odds.items():
        assert {name: sum(share for met, share in lineups if met[seat] == name) for name in own} == pytest.approx(own)


def test_hard_matchmaking_seeks_the_snapshot_that_the_learner_loses_to():
    controller = league(3, latest_ratio=0, matchmaking="hard", win_rates={"s0": 0.98, "s1": 0.02, "s2": 0.98})
    assert opponents(controller)["s1"] > 0.95


def test_a_pinned_model_gets_its_share_even_in_a_short_run():
    controller = league()
    controller.add_member("Toy", Member("rock", faces="Toy"), 0.25)
    controller.meet([])
    assert opponents(controller, 20)["rock"] == pytest.approx(0.25)


def test_an_exploiter_learns_against_the_main_agent_frozen():
    controller = league(2)
    controller.add_member("Toy", Member("x", None, learns=True), 1.0)
    controller.meet([])
    lineup = controller.offers[0].lineup
    assert (lineup.role(HOME), lineup.role(AWAY)) == (("s1", False), ("x", True))


def test_the_stored_state_holds_no_weights_and_restoring_it_makes_no_ghost():
    controller = league(3)
    controller.count("Toy", 1001, 0)
    restored = GhostController(0, lambda behavior, name: 0.5)
    restored.restore(json.loads(json.dumps(controller.state())))
    assert (restored.learning_team, list(restored.ghosts())) == (1, [])


def with_partners(count, share=0.5):
    controller = league(latest_ratio=0.8)
    for k in range(count):
        controller.push("Toy", f"p{k}", "partner", k, weights(k))
    controller.share_with_partners("Toy", share)
    return controller


def test_the_newest_partners_share_what_pinned_opponents_leave_and_are_never_learned_from():
    controller = with_partners(5, share=0.6)
    controller.add_member("Toy", Member("pinned", "Toy"), 0.5)
    wanted = {"pinned": 0.5, "p2": 0.1, "p3": 0.1, "p4": 0.1, LIVE: 0.16, "s0": 0.04}
    assert opponents(controller, 50) == pytest.approx(wanted)
    roles = [offer.lineup.roles for offer in controller.offers if offer.lineup.role(AWAY).policy == "p4"]
    assert roles == [{AWAY: Role("p4", False), HOME: Role(LIVE, True)}]


def test_without_partners_or_without_a_share_the_other_opponents_get_all_games():
    for controller in (with_partners(0), with_partners(3, share=0)):
        assert opponents(controller, 50) == pytest.approx({LIVE: 0.8, "s0": 0.2})


def test_a_new_partner_takes_over_a_place_in_the_schedule():
    controller = with_partners(3)
    places = {offer.name for offer in controller.offers}
    controller.push("Toy", "new", "partner", 9, weights(9))
    assert {offer.name for offer in controller.offers} == places
    assert "new" in opponents(controller, 1)
