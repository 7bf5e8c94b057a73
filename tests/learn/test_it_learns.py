"""Each feature learns something that the same run without it does not."""

import pytest

from tests.harness.loop import Loop, new_learner, scene
from tests.harness.toys import Cue, Hands, Lock, Sacrifice
from tests.harness.workspace import merged

pytestmark = pytest.mark.slow

BASE = {
    "hyperparameters": {"batch_size": 128, "buffer_size": 500, "learning_rate": 0.005},
    "network_settings": {"hidden_units": 32, "num_layers": 1},
    "time_horizon": 16,
}
SAC = {"trainer_type": "sac", "hyperparameters": {"buffer_size": 5000, "steps_per_update": 12, "init_entcoef": 0.05}}
SHARED_POCA = {"trainer_type": "poca", "hyperparameters": {"shared_critic": True}}
CONTINUOUS = scene((3,), continuous=1, branches=())


def mark(game, steps, *changes, demonstrations=None):
    settings = BASE
    for change in changes:
        settings = merged(settings, change)
    Loop(game, new_learner(game.spec, demonstrations=demonstrations, **settings)).train(steps)
    return game.mark


@pytest.mark.parametrize("spec", [None, CONTINUOUS], ids=["discrete", "continuous"])
@pytest.mark.parametrize("algorithm", [{}, {"trainer_type": "poca"}, SAC], ids=["ppo", "poca", "sac"])
def test_each_algorithm_learns_from_the_games_reward(algorithm, spec):
    assert mark(Cue(spec), 5000 - 3000 * (algorithm is SAC), algorithm) > 0.9
    assert mark(Cue(spec), 1000, algorithm, {"hyperparameters": {"learning_rate": 0}}) < 0.65


@pytest.mark.parametrize(
    "algorithm",
    [{}, {"trainer_type": "poca"}, {"hyperparameters": {"shared_critic": True}}, SHARED_POCA, SAC],
    ids=["ppo", "poca", "shared critic", "shared poca", "sac"],
)
def test_memory_recalls_a_cue_that_is_gone(algorithm):
    memory = {"network_settings": {"memory": {"sequence_length": 4, "memory_size": 32}}}
    steps = 4000 if algorithm is SAC else 10_000
    assert mark(Cue(delay=1), steps, algorithm, memory) > 0.9
    assert mark(Cue(delay=1), steps, algorithm) < 0.65


def test_poca_credits_an_agent_with_what_its_group_wins_after_its_death():
    assert mark(Sacrifice(), 6000, {"trainer_type": "poca"}) > 0.9
    assert mark(Sacrifice(), 6000, SHARED_POCA) > 0.9
    assert mark(Sacrifice(), 6000) < 0.1


@pytest.mark.parametrize("signal", ["curiosity", "rnd"])
def test_a_reward_for_novelty_leads_deep_into_a_game_that_pays_nothing(signal):
    own = {"strength": 0.1 if signal == "rnd" else 0.5, "learning_rate": 0.003, "encoding_size": 32}
    assert mark(Lock(), 12_000, {"reward_signals": {signal: own}}) > 4
    assert mark(Lock(), 12_000) < 2.5


@pytest.mark.parametrize("vail", [False, True])
def test_gail_learns_the_experts_choices_in_a_game_that_pays_nothing(vail):
    gail = {"demo_path": "given", "use_actions": True, "use_vail": vail, "learning_rate": 0.003, "encoding_size": 32}
    expert = {"gail": Cue().expert()}
    often = {"hyperparameters": {"batch_size": 32}}
    assert mark(Cue(paid=False), 5000, often, {"reward_signals": {"gail": gail}}, demonstrations=expert) > 0.85
    assert mark(Cue(paid=False), 5000, often) < 0.75


@pytest.mark.parametrize("spec", [None, CONTINUOUS], ids=["discrete", "continuous"])
def test_cloning_copies_the_expert_in_a_game_that_pays_nothing(spec):
    cloning = {"behavioral_cloning": {"demo_path": "given", "num_epoch": 10}}
    assert mark(Cue(spec, paid=False), 4000, cloning, demonstrations={"cloning": Cue(spec).expert()}) > 0.85
    assert mark(Cue(spec, paid=False), 4000) < 0.75


def test_the_magnet_settles_a_game_in_which_plain_self_play_circles():
    plain = {"hyperparameters": {"batch_size": 512, "buffer_size": 1000, "learning_rate_schedule": "constant"}}
    settled, circling = Hands(), Hands()
    mark(settled, 80_000, plain, {"hyperparameters": {"magnet": {"strength": 1.0, "rate": 0.05}}})
    mark(circling, 80_000, plain)
    assert sum(settled.marks[-100:]) < 0.6 * sum(circling.marks[-100:])
