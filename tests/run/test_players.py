from functools import partial

import pytest

from tests.harness.process import eventually, is_gone
from trainer.run import player_search, players
from trainer.run.player_search import Measures, PlayerSearch

AUTO = {"default_settings": {"recipe": "auto", "max_steps": 10**8}}
IDLE = Measures(1, 500.0, 0.95, 0.0, 0.1, 8, 2**28, 2**36, 1000)


def searched(machine):
    search = PlayerSearch()
    for _ in range(20):
        if not search.is_over:
            search.observe(machine(search.wanted))
    assert search.wanted == search.kept
    return search


def test_players_that_each_fill_a_core_leave_the_learner_room():
    search = searched(lambda n: IDLE._replace(players=n, pace=500.0 * n, busy_cores=n))
    assert (search.kept, search.gain) == (7, pytest.approx(7))


def test_players_that_get_cheaper_as_they_are_answered_together_are_found_by_trial():
    def machine(n):
        return IDLE._replace(players=n, pace=500.0 * n, cores=2, busy_cores=min(0.15 * n, 1.35 + 0.005 * n))

    assert searched(machine).kept == 22


def test_one_spoiled_measure_does_not_end_a_trial():
    search = PlayerSearch()
    for players_now, pace in [(1, 500.0), (4, 500.0), (4, 2000.0)]:
        search.observe(IDLE._replace(players=players_now, pace=pace))
    assert (search.kept, search.gain, search.is_over) == (4, 4, False)


def test_players_that_bring_no_pace_are_given_up_and_not_tried_again():
    search = searched(lambda n: IDLE._replace(players=n, pace=500.0 * min(n, 4)))
    assert (search.kept, search.is_over) == (4, True)


@pytest.mark.parametrize(
    "limit",
    [
        {"cores": 2, "busy_cores": 1.0},
        {"game_share": 0.4},
        {"learning_share": 0.3},
        {"free_bytes": 2**28},
        {"most_useful": 1},
    ],
)
def test_no_second_player_is_tried_without_room(limit):
    search = PlayerSearch()
    search.observe(IDLE._replace(**limit))
    assert search.wanted == 1


def test_those_that_could_start_are_kept_and_no_more_are_tried():
    search = searched(lambda n: IDLE._replace(players=min(n, 2), pace=500.0 * min(n, 2)))
    assert (search.kept, search.is_over) == (2, True)


def with_room_for_three(least_gain):
    """A test machine may be busy, so neither its room nor its pace can be relied on."""
    player_search.players_with_room = lambda now: 3
    player_search._PROMISE_KEPT = player_search._LEAST_GAIN = least_gain
    players._WINDOW_S = 0.2


def serve(workspace, *flags, settings=AUTO, least_gain=-1, faults=()):
    player = workspace.player("--step-ms", 20, *faults)
    return workspace.serve(settings, *flags, *player, prepare=partial(with_room_for_three, least_gain))


def test_a_run_starts_more_players_says_so_and_fits_its_settings_to_them(workspace):
    trainer = serve(workspace, "--no-graphics")
    trainer.says("has chosen 3 players")
    trainer.stop()
    assert [is_gone(pid) for _, pid in workspace.players()] == [True] * 3
    assert workspace.checkpoint().manifest.behaviors["Duel"].facts["games"] == 3


def test_players_that_fail_their_trial_are_ended_and_leave_no_trace_in_the_settings(workspace):
    trainer = serve(workspace, "--no-graphics", least_gain=100)
    trainer.says("has chosen 1 player")
    eventually(lambda: [is_gone(pid) for _, pid in workspace.players()] == [False, True, True])
    assert "warning" not in trainer.stop().output
    assert workspace.checkpoint().manifest.behaviors["Duel"].facts["games"] == 1


def test_a_player_that_cannot_start_beside_another_is_no_failure(workspace):
    trainer = serve(workspace, "--no-graphics", faults=("--fault", "only-one"))
    trainer.says("(?s)goes on without player .*has chosen 1 player")
    assert "warning" not in trainer.stop().output


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (["--no-graphics", "--num-envs", 1], AUTO),
        (["--no-graphics"], AUTO | {"env_settings": {"num_envs": 1}}),
        (["--no-graphics"], {"default_settings": {"max_steps": 10**8}}),
        ([], AUTO),
    ],
)
def test_the_number_is_not_chosen_where_the_user_has_not_left_it_to_the_run(workspace, flags, settings):
    trainer = serve(workspace, *flags, "--max-steps", 3000, settings=settings).succeeds()
    assert len(workspace.players()) == 1
    assert "--num-envs." not in trainer.output
