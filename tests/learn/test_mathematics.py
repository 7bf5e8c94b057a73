import math
from copy import deepcopy

import numpy as np
import pytest
import torch

from tests.harness.loop import Loop, behavior_settings, new_learner, scene, update
from tests.harness.toys import Cue, Sacrifice
from trainer.learn.advantages import explained_variance, lambda_returns, subtract_control_variate
from trainer.learn.data.minibatches import Batch
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.data.poca_groups import Groups
from trainer.learn.optimizer import Adam
from trainer.learn.passes import Passes
from trainer.learn.schedule import Hyperparameters, Schedule
from trainer.nets.actor import weights_of
from trainer.nets.critics import GroupIndex
from trainer.nets.distributions import distribution, log_barrier
from trainer.nets.normalizer import Normalizer

SMALL = {
    "hyperparameters": {"batch_size": 32, "buffer_size": 60},
    "network_settings": {"hidden_units": 6, "num_layers": 1},
}


def dense(weights, name, inputs):
    return weights[f"{name}.weight"].astype(float) @ inputs + weights[f"{name}.bias"]


def by_hand(weights, seen, continuous, discrete):
    """One row's log-probabilities, entropy and value, in float64 and with none of the trainer's code."""
    actor, critic = (dense(weights, f"{owner}.body.layers.0", seen) for owner in ("actor", "critic"))
    actor, critic = actor / (1 + np.exp(-actor)), critic / (1 + np.exp(-critic))
    means, sigmas = dense(weights, "actor.mean", actor), np.exp(weights["actor.log_sigma"].astype(float))
    densities = np.exp(-((continuous - means) ** 2) / (2 * sigmas**2)) / (sigmas * math.sqrt(2 * math.pi))
    branches = [np.exp(part) / np.exp(part).sum() for part in np.split(dense(weights, "actor.logits", actor), [2])]
    likelihoods = [*densities, *(probs[choice] for probs, choice in zip(branches, discrete, strict=True))]
    entropy = np.mean(0.5 * np.log(2 * math.pi * math.e * sigmas**2)) - sum(probs @ np.log(probs) for probs in branches)
    return np.log(likelihoods), entropy, dense(weights, "critic.head", critic)[0]


def test_the_ppo_loss_equals_one_worked_out_row_by_row():
    game = Cue(scene((3,), continuous=2, branches=(2, 3)), delay=1)
    learner = new_learner(game.spec, **SMALL)
    rollout = Loop(game, learner).gather()
    buffer = OnPolicyBuffer(rollout, learner.spec, learner.settings, learner.device)
    passes, old = Passes(buffer, learner.parts, 32, lambda done: None), weights_of(learner.networks)
    given = Hyperparameters(0.0, epsilon=0.2, beta=0.03)
    terms = learner.loss_terms(passes, learner.evaluate(passes, given, np.random.default_rng(0)), given)
    torch.manual_seed(0)
    for parameter in learner.networks.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    new = weights_of(learner.networks)

    def of(weights, row):
        return by_hand(weights, rollout.observations[0][row], rollout.continuous[row], rollout.discrete[row])

    def advantage(row):
        after = rollout.next[row]
        ahead = 0 if rollout.done[after] else of(old, after)[2] + 0.95 * advantage(after)
        return rollout.reward[row] + 0.99 * ahead - of(old, row)[2]

    raw = np.array([advantage(row) for row in buffer.steps])
    losses, all_ratios = [], []
    for row, own, scaled in zip(buffer.steps, raw, (raw - raw.mean()) / raw.std(), strict=True):
        log_probs, entropy, value = of(new, row)
        ratios = np.exp(log_probs - of(old, row)[0])
        all_ratios.append(ratios)
        gain = np.mean([min(ratio * scaled, min(max(ratio, 0.8), 1.2) * scaled) for ratio in ratios])
        losses.append(-gain + 0.5 * (value - own - of(old, row)[2]) ** 2 - 0.03 * entropy)
    batch, state = Batch.of(buffer.sequence_rows, learner.device, False), learner.state()
    loss, stats = learner.loss(buffer, terms, batch)
    assert learner.loss(buffer, terms, batch) == (loss, stats)
    np.testing.assert_equal(learner.state(), state)
    ratios = np.array(all_ratios)
    assert 0.1 < np.mean(abs(ratios - 1) > 0.2) == pytest.approx(stats["Policy/Clip Fraction"].item())
    assert np.mean(ratios - 1 - np.log(ratios)) == pytest.approx(stats["Policy/KL"].item(), rel=1e-4)
    assert loss.item() == pytest.approx(np.mean(losses), abs=1e-5)


@pytest.mark.parametrize(("final", "last"), [(True, 2.0), (False, 2 + 0.5 * 8)], ids=["ended", "interrupted"])
def test_an_interrupted_episode_is_worth_its_last_value_and_an_ended_one_nothing(final, last):
    rewards, values, following = np.array([1.0, 2, 0]), np.array([3.0, 4, 8]), np.array([1, 2, -1])
    returns = lambda_returns(rewards, values, following, np.array([0, 0, final], bool), following == 1, 0.5, 0.25)
    assert returns[:2] == pytest.approx([1 + 0.5 * (0.75 * 4 + 0.25 * last), last])


@pytest.mark.parametrize("max_norm", [None, 5.0])
def test_adam_takes_the_steps_that_torchs_class_does(max_norm):
    torch.manual_seed(0)
    ours, inputs = torch.nn.Linear(3, 2), torch.randn(20, 5, 3)
    theirs = deepcopy(ours)
    optimizer, reference = Adam(ours.named_parameters(), max_norm), torch.optim.Adam(theirs.parameters(), 0.01)
    for rows in inputs:
        # Through the transpose, the weight's gradient has another layout than the weight.
        optimizer.minimize((rows @ ours.weight.t().contiguous() + ours.bias).square().sum(), 0.01)
        reference.zero_grad()
        theirs(rows).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm or math.inf)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_group_shrinks_when_a_member_dies_and_shares_its_rewards():
    game = Sacrifice()
    rollout = Loop(game, new_learner(game.spec, trainer_type="poca", **SMALL)).gather()
    groups = Groups.of(rollout)
    _, tick, mate_gone = rollout.observations[0].T
    sizes = (groups.members >= 0).sum(1)[groups.timestep]
    assert set(sizes[rollout.is_step & (mate_gone == 1)]) == {1}
    assert set(sizes[rollout.is_step & (mate_gone == 0)]) == {2}
    bereaved = rollout.is_step & (tick == 0) & (mate_gone[rollout.next] == 1)
    assert bereaved.any()
    assert groups.teammates_reward[bereaved] == pytest.approx(-0.1)
    survivors = np.flatnonzero(bereaved)
    assert groups.return_rows(rollout)[survivors - 1].tolist() == survivors.tolist()


def test_the_baseline_sees_the_mates_actions_but_not_its_own_and_the_value_sees_none():
    critic = new_learner(scene((3,)), trainer_type="poca").networks["critic"]
    seen, pair = [torch.rand(2, 3)], (torch.tensor([[0, 1]]), torch.tensor([0, 0]), torch.tensor([0, 1]))
    before, after = (critic(seen, GroupIndex(*pair, torch.eye(2)[choices]), None) for choices in ([0, 0], [1, 0]))
    assert (before != after).squeeze(2).tolist() == [[False, False], [False, True]]


@pytest.mark.parametrize(("span", "updates", "share"), [(0, 1000, 0.2), (0.1, 10, 0.2), (0.1, 1000, 0.01)])
def test_the_magnet_follows_more_slowly_as_the_run_grows_only_with_a_span(span, updates, share):
    settings = SMALL["hyperparameters"] | {"learning_rate": 0.01, "magnet": {"rate": 0.2, "span": span}}
    game = Cue()
    learner = new_learner(game.spec, **SMALL | {"hyperparameters": settings})
    learner.counters["updates"] += updates
    before = weights_of(learner.magnet)["logits.weight"]
    update(learner, Loop(game, learner).gather(), 0)
    moved, gap = (weights_of(network)["logits.weight"] - before for network in (learner.magnet, learner.actor))
    assert np.abs(moved).sum() / np.abs(gap).sum() == pytest.approx(share, rel=1e-3)


def test_the_barrier_pulls_on_a_dead_action_and_on_no_masked_one():
    logits = torch.tensor([[30.0, 0, 5, 0, 0]], requires_grad=True)
    mask = torch.tensor([[True, True, False, True, True]])
    log_barrier(distribution(logits, mask, 0, (3, 2)), mask, (3, 2)).sum().backward()
    assert logits.grad[0].tolist() == pytest.approx([0.25, -0.25, 0, 0, 0], abs=1e-6)


@pytest.mark.parametrize(("end", "halfway"), [(None, 0.2), (0.6, 0.4)])
def test_the_barrier_falls_to_a_tenth_and_the_magnet_moves_to_its_end(end, halfway):
    settings = behavior_settings(
        max_steps=100, hyperparameters={"log_barrier": 0.1, "magnet": {"strength": 0.2, "strength_end": end}}
    )
    values = Schedule(settings).hyperparameters(50, 10)
    assert (values.log_barrier, values.magnet) == pytest.approx((0.055, halfway))


def test_a_wind_down_runs_through_the_rest_of_the_schedule():
    schedule = Schedule(behavior_settings(max_steps=1000, hyperparameters={"learning_rate": 1.0}), wind_down=(200, 300))
    rates = [schedule.hyperparameters(step, 10).learning_rate for step in (100, 200, 250, 300)]
    assert rates == pytest.approx([0.9, 0.8, 0.4, 0], abs=1e-9)


@pytest.mark.parametrize(("values", "explained"), [([1, 2, 3], 1), ([7, 7, 7], 0), ([1.5, 2, 2.5], 0.75)])
def test_explained_variance(values, explained):
    assert explained_variance(np.array(values), np.array([1, 2, 3])) == pytest.approx(explained)


def test_the_cells_of_a_plane_are_normalised_alike():
    normalizer = Normalizer(scene((5,)).observation_specs, True, board=(2, 1, 2))
    normalizer.update([torch.tensor([[0.0, 4, 1, 1, 7]] * 1000)], torch.arange(1000))
    moments = normalizer.sensors["0"]
    assert moments.mean.tolist() == pytest.approx([2, 2, 1, 1, 7], abs=0.01)
    assert moments.variance[:4].tolist() == pytest.approx([4, 4, 0, 0], abs=0.01)


def test_a_control_variate_is_subtracted_only_as_far_as_it_explains_the_advantages():
    own, mates, noise = np.array([[1.0, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
    assert subtract_control_variate(own + mates, mates) == pytest.approx(own)
    assert subtract_control_variate(own + mates, noise) == pytest.approx(own + mates)
