import io

import numpy as np
import pytest
from mlagents_envs.base_env import ActionTuple
from PIL import Image

from trainer.games.soccer import physics
from trainer.games.soccer.animation import draw_match
from trainer.games.soccer.bot import bot
from trainer.games.soccer.env import TEAMS, TIME_LIMIT, Soccer
from trainer.games.soccer.observation import observe

OUT_OF_THE_WAY = [-0.5 + 0.5j, -0.5 - 0.5j, 0.5 + 0.5j, 0.5 - 0.5j]


def standing(observations):
    return np.zeros((len(observations[0]), 3), int)


def random_player():
    generator = np.random.default_rng(0)
    return lambda observations: generator.integers(0, (3, 3, 2), (len(observations[0]), 3))


def started(areas, seed=0):
    env = Soccer(seed, areas)
    env.reset()
    return env


def staged(ball, velocity=0, players=OUT_OF_THE_WAY):
    env = started(1)
    env.pitch.position[:, 0] = [*players, ball]
    env.pitch.velocity[physics.BALL] = velocity
    return env


def step(env, *players):
    for team, player in zip(TEAMS, players, strict=True):
        env.set_actions(team, ActionTuple(discrete=player(env.get_steps(team)[0].obs)))
    env.step()


def first_results(*players, games=200):
    env, results = started(games), {}
    for _ in range(TIME_LIMIT):
        step(env, *players)
        endings = env.get_steps(TEAMS[0])[1]
        results = dict(zip(endings.group_id, endings.group_reward, strict=True)) | results
    assert len(results) == games
    return np.array(list(results.values()))


@pytest.mark.parametrize("side", [1, -1])
def test_a_goal_pays_each_group_its_result_and_nothing_else(side):
    env = staged(ball=0.97 * side, velocity=0.1 * side)
    env.step()
    for team, result in zip(TEAMS, (side, -side), strict=True):
        decisions, endings = env.get_steps(team)
        assert endings.group_reward.tolist() == [result] * 2
        assert not (endings.reward.any() or endings.interrupted.any() or decisions.reward.any())
        assert endings.agent_id.tolist() == decisions.agent_id.tolist()
    assert abs(env.pitch.position[physics.BALL, 0].real) <= 0.2


def test_the_time_limit_interrupts_with_a_draw():
    env = started(1)
    for _ in range(TIME_LIMIT):
        assert not len(env.get_steps(TEAMS[0])[1])
        env.step()
    endings = env.get_steps(TEAMS[0])[1]
    assert (endings.interrupted.tolist(), endings.group_reward.tolist()) == ([True, True], [0, 0])


def test_each_team_of_each_arena_is_a_group_of_two():
    env = started(3)
    groups = np.concatenate([env.get_steps(team)[0].group_id for team in TEAMS])
    assert np.bincount(groups).tolist() == [0] + [2] * 6


def test_a_ball_bounces_off_a_wall_and_slows_down():
    env = staged(ball=0.58j, velocity=0.1j)
    env.step()
    assert -0.1 < env.pitch.velocity[physics.BALL, 0].imag < -0.05


@pytest.mark.parametrize(("gap", "moves"), [(0.13, True), (0.2, False)])
def test_a_kick_moves_only_a_ball_within_reach(gap, moves):
    env = staged(ball=gap, players=[0, *OUT_OF_THE_WAY[1:]])
    env.set_action_for_agent(TEAMS[0], 0, ActionTuple(discrete=np.array([[0, 0, 1]])))
    env.step()
    assert (env.pitch.velocity[physics.BALL, 0].real > 0.05) == moves


def test_both_teams_play_the_same_game():
    env, turned, order = started(8), started(8), [2, 3, 0, 1, 4]
    turned.pitch.position[:] = -env.pitch.position[order]
    for actions in np.random.default_rng(0).integers(0, (3, 3, 2), (15, 4, 8, 3)):
        env.pitch.advance(actions)
        turned.pitch.advance(actions[order[:4]])
    views = [observe(game.pitch.position, game.pitch.velocity) for game in (env, turned)]
    np.testing.assert_allclose(views[0][order[:4]], views[1], atol=1e-3)


def test_bodies_stay_on_the_pitch_and_observations_stay_small():
    env, opponent = started(32), random_player()
    for _ in range(200):
        step(env, bot, opponent)
        (seen,) = env.get_steps(TEAMS[1])[0].obs
        assert seen.dtype == np.float32
        assert np.abs(seen).max() < 3
        assert np.abs(env.pitch.position.real).max() <= physics.HALF_LENGTH
        assert np.abs(env.pitch.position.imag).max() < physics.HALF_WIDTH


@pytest.mark.parametrize("shaping", [0, 1, 2])
def test_shaping_pays_for_the_balls_progress_times_its_parameter(shaping):
    env = staged(ball=0, velocity=0.1)
    env.set_parameter("shaping", shaping)
    env.step()
    paid = shaping * env.pitch.position[physics.BALL, 0].real
    rewards = [env.get_steps(team)[0].reward for team in TEAMS]
    np.testing.assert_allclose(rewards, [[paid] * 2, [-paid] * 2], atol=1e-6)


def test_the_seed_decides_the_kick_off():
    first, again, other = (started(2, seed).pitch.position.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_the_bot_nearly_always_beats_random_and_standing_teams_from_either_end():
    assert (first_results(bot, random_player()) == 1).mean() > 0.9
    assert (first_results(standing, bot) == -1).mean() > 0.9


def test_random_play_sometimes_scores():
    player = random_player()
    assert set(first_results(player, player)) == {-1, 0, 1}


def test_the_animation_counts_goals_and_tells_players_when_a_game_starts():
    starts = []

    def watched(observations, first):
        starts.append(first.tolist())
        return standing(observations)

    gif, goals = draw_match((watched, lambda seen, _: bot(seen)), ("A" * 80, "bot"), games=2)
    assert goals == [0, 2]
    assert starts[0] == [True, True]
    assert starts.count([True, True]) == 2
    with Image.open(io.BytesIO(gif)) as animation:
        assert animation.n_frames > 10
