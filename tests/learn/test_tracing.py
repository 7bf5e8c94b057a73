import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.harness.loop import Loop, new_learner, scene, update
from tests.harness.toys import Cue, Sacrifice
from trainer.learn.tracing.operators import Untraceable
from trainer.learn.tracing.programs import Tracing

SCENES = {
    "discrete": scene((4,), branches=(3, 2)),
    "continuous": scene((4,), continuous=2, branches=()),
    "hybrid": scene((4,), continuous=1, branches=(3,)),
}
PPO = {"batch_size": 64, "buffer_size": 256, "learning_rate": 0.003}
SAC = {"batch_size": 64, "steps_per_update": 24, "learning_rate": 0.003}
AUTO_PPO = {"shared_critic": True, "max_grad_norm": 0.5, "log_barrier": 0.01, "magnet": {"strength": 0.2}}
AUTO_SAC = {"normalize_returns": True, "novelty": 0.1, "n_step": 3, "policy_delay": 2}
LEARNERS = {
    "ppo": {"hyperparameters": PPO},
    "ppo as auto has it": {"hyperparameters": PPO | AUTO_PPO},
    "ppo with a person's limits": {"hyperparameters": PPO, "steadiness": 0.8, "reaction_time": 1},
    "sac": {"trainer_type": "sac", "hyperparameters": SAC},
    "sac with a deep critic": {"trainer_type": "sac", "hyperparameters": SAC | {"flat_critic": False}},
    "sac as auto has it": {"trainer_type": "sac", "hyperparameters": SAC | AUTO_SAC},
}


def assert_learns_as_in_torch(game, given, cores=1):
    """Over several updates, so that a trace which kept an old buffer, sample or schedule would show."""
    given = {"network_settings": {"hidden_units": 16, "normalize": True}, "max_steps": 1500} | given
    traced, plain = (new_learner(game.spec, **given) for _ in range(2))
    plain.parts.most_traced_rows = 0
    traced.parts.cores, traced.parts.rows_per_thread = cores, 20
    loop = Loop(game, plain)
    for _ in range(3):
        rollout = loop.gather()
        traced.restore(plain.state())
        expected = update(plain, rollout, loop.step)
        assert update(traced, rollout, loop.step) == pytest.approx(expected, rel=2e-3, abs=2e-5)
        for name, moments in plain.state().items():
            if ".first." in name:
                np.testing.assert_allclose(traced.state()[name], moments, atol=2e-5, rtol=2e-3, err_msg=name)
    return traced.parts


@pytest.mark.parametrize("spec", SCENES.values(), ids=SCENES)
@pytest.mark.parametrize("given", LEARNERS.values(), ids=LEARNERS)
def test_a_traced_update_gives_the_gradients_and_statistics_that_torch_does(spec, given):
    parts = assert_learns_as_in_torch(Cue(spec, delay=2), given)
    assert parts.untraceable == {}
    assert parts.is_tracing


@pytest.mark.parametrize("name", ["ppo as auto has it", "sac as auto has it"])
def test_so_does_one_that_is_shared_among_threads(name):
    assert assert_learns_as_in_torch(Cue(SCENES["hybrid"], delay=2), LEARNERS[name], cores=3).is_tracing


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_so_does_one_with_layers_that_torch_gives_to_onednn(monkeypatch):
    monkeypatch.setattr("trainer.nets.layers._PREFERS_ONEDNN", True)
    monkeypatch.setattr("trainer.nets.layers._ONEDNN_MULTIPLICATIONS", 1)
    assert assert_learns_as_in_torch(Cue(SCENES["hybrid"], delay=2), LEARNERS["ppo"]).is_tracing


@pytest.mark.parametrize(
    ("game", "given"),
    [
        (Sacrifice(), {"trainer_type": "poca", "hyperparameters": PPO}),
        (Cue(scene((3, 20, 20))), {"hyperparameters": PPO}),
    ],
    ids=["groups, which numpy lays out for each minibatch", "a camera"],
)
def test_what_cannot_be_traced_is_learned_in_torch(game, given):
    parts = assert_learns_as_in_torch(game, given)
    assert "policy" in parts.untraceable
    assert not parts.is_tracing


def test_buffers_of_other_lengths_and_a_moving_schedule_share_one_session():
    game = Cue(delay=2)
    learner = new_learner(game.spec, hyperparameters=PPO, max_steps=2000)
    loop = Loop(game, learner)
    for messages in (30, 45, 60):
        loop.play(messages)
        update(learner, loop.take(), loop.step)
    sessions = learner.parts.tracing._session_of.cache_info()
    assert (sessions.misses, sessions.hits) == (1, 2)


@pytest.mark.parametrize(
    ("function", "least_error"),
    [
        (torch.exp, 0),
        (torch.expm1, 0),
        (torch.tanh, 0),
        (functional.softplus, 0),
        (lambda x: x.abs().log(), 0),
        (torch.sigmoid, 2e-7),
        (functional.silu, 4e-6),
    ],
    ids=["exp", "expm1", "tanh", "softplus", "log", "sigmoid", "silu"],
)
def test_a_traced_function_is_accurate_for_tiny_and_for_large_values(function, least_error):
    sizes = torch.logspace(-9, 1.9, 2000)
    x = torch.cat([-sizes, sizes])
    (traced,), _ = Tracing().program("case", lambda: ([function(x)], {}), [x]).run().results()
    np.testing.assert_allclose(traced, function(x.double()), rtol=2e-6, atol=least_error)


@pytest.mark.parametrize("spec", SCENES.values(), ids=SCENES)
def test_a_traced_update_finds_no_change_in_a_policy_that_stands_still(spec):
    game = Cue(spec, delay=2)
    learner = new_learner(game.spec, hyperparameters=PPO | {"learning_rate": 0})
    assert abs(update(learner, Loop(game, learner).gather())["Policy/KL"]) < 1e-11
    assert learner.parts.is_tracing


def write_through_a_view(x):
    doubled = x * 2
    doubled[:1].mul_(3)
    return doubled


def write_under_a_view(x):
    doubled = x * 2
    first = doubled[:1]
    doubled.mul_(3)
    return first


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x * x.sum().item(),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x[x > 0],
        lambda x: x + torch.from_numpy(np.ones(3, np.float32)),
        lambda x: x + torch.randn(3),
        lambda x: x.mul_(2),
        lambda x: torch.add(x, x, alpha=2),
        write_through_a_view,
        write_under_a_view,
    ],
)
def test_a_computation_that_a_trace_would_not_repeat_is_refused(compute):
    x = torch.ones(3)
    with pytest.raises(Untraceable):
        Tracing().program("case", lambda: ([compute(x)], {}), [x])


def test_a_program_reads_what_its_tensors_now_hold():
    tracing, weight, first = Tracing(), torch.ones(2), torch.tensor([1.0, 2.0])
    tracing.program("case", lambda: ([weight * first], {"sum": first.sum()}), [first])
    weight.fill_(10)
    (product,), stats = tracing.program("case", None, [torch.tensor([3.0, 4.0])]).run().results()
    assert (product.tolist(), stats) == ([30, 40], {"sum": 7})
    assert first.tolist() == [1, 2]
