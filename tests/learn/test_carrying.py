"""A trained policy is carried into a changed game or another network, and keeps its skill."""

import json
from functools import cache

import numpy as np
import pytest
import torch

from tests.harness.lookout import Lookout
from tests.harness.loop import Loop, new_learner, scene, update
from tests.harness.toys import Cue
from tests.harness.workspace import merged
from trainer.export.model import export_weights
from trainer.learn.schedule import Schedule
from trainer.models.warm_start import Source, start_from
from trainer.nets.actor import build_actor
from trainer.nets.teacher import Teacher
from trainer.observer import Observer
from trainer.sensor_matching import layouts_seen
from trainer.store.files import pack, unpack

pytestmark = pytest.mark.slow

BASE = {
    "hyperparameters": {"batch_size": 128, "buffer_size": 512, "learning_rate": 0.01},
    "network_settings": {"hidden_units": 24, "num_layers": 2},
    "max_steps": 12_000,
}
NORMALIZED = {"network_settings": {"normalize": True}}
MEMORY = {"network_settings": {"memory": {"memory_size": 16, "sequence_length": 4}}}
SAC = {
    "trainer_type": "sac",
    "hyperparameters": {"buffer_size": 20_000, "steps_per_update": 16, "learning_rate": 0.003},
}
OLD_GAME = {"tags": 4, "frames": 2, "others": (("Wind", 3),)}
CLAIM = "old actions are unchanged"


class Log(Observer):
    text = ""

    def notice(self, text):
        self.text += text + "\n"

    warn = notice


@cache
def veteran(normalize=False, actions=(0, (2,)), alternating=True):
    game = Lookout(**OLD_GAME, actions=actions, alternating=alternating)
    learner = new_learner(game.spec, **merged(BASE, NORMALIZED if normalize else {}))
    Loop(game, learner).train(BASE["max_steps"])
    assert game.mark > 0.93
    return learner


def carried(old, game, settings=None, steps=1_000_000, layouts=None):
    """The new learner, the starting policy, and what the user is told."""
    learner, log = new_learner(game.spec, **merged(BASE, settings or {})), Log()
    started = start_from("Toy", learner, Source("old", old.actor, steps, old), log, layouts or {})
    learner.schedule = Schedule(learner.settings, started.gentle_start)
    return learner, started.policy, log.text


@torch.no_grad()
def outputs(actor, game):
    seen = [torch.tensor(values) for values in game.reset().observations]
    return actor(seen, torch.zeros(game.agents, actor.spec.network.memory_size))[0]


def worst_mark(game):
    return float(np.convolve(game.marks, np.ones(8) / 8, "valid").min())


def skill(learner, game):
    Loop(game, learner).play(8)
    return game.mark


@pytest.mark.parametrize(
    "change",
    [
        {"tags": 5},
        {"frames": 3},
        {"tags": 6, "frames": 4},
        {"name": "Zeal"},
        {"others": (("Aim", 70), ("Wind", 3))},
    ],
    ids=str,
)
@pytest.mark.parametrize("normalize", [False, True])
def test_a_game_that_has_only_gained_gets_the_same_choices_on_the_same_sights(change, normalize):
    old, before, after = veteran(normalize), Lookout(**OLD_GAME), Lookout(**OLD_GAME | change)
    learner, policy, said = carried(old, after, NORMALIZED if normalize else {})
    for game in (before, after):
        game.noise = type("Calm", (), {"normal": lambda size: np.ones(size)})
    torch.testing.assert_close(outputs(learner.actor, after), outputs(old.actor, before), atol=1e-4, rtol=0)
    assert CLAIM in said
    assert policy.spec == learner.spec
    np.testing.assert_equal(policy.weights, learner.acting_weights())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tags": 3}, "4 -> 3 Detectable Tags"),
        ({"side": 6}, "3 -> 6 Rays Per Direction"),
        ({"side": 5}, "3 -> 5 Rays Per Direction"),
        ({"side": 2}, "3 -> 2 Rays Per Direction"),
        ({"frames": 1}, "2 -> 1 stacked"),
        ({"others": ()}, '"Wind" is gone'),
        ({"others": (("Radar", 9),)}, '"Wind" is gone'),
        ({"name": "Sight", "tags": 5}, "under a new name, which is a guess"),
        ({"actions": (0, (3,))}, "New choices"),
    ],
    ids=str,
)
def test_a_change_that_cannot_be_exact_keeps_the_skill_and_claims_no_more(change, words):
    learner, _, said = carried(veteran(True), game := Lookout(**OLD_GAME | change), NORMALIZED)
    assert skill(learner, game) > 0.85
    assert words in said
    assert CLAIM not in said


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tags": 16}, "4 -> 16 Detectable Tags"),
        ({"side": 10}, "3 -> 10 Rays Per Direction"),
        ({"side": 6, "tags": 5}, "4 -> 5 Detectable Tags and 3 -> 6 Rays"),
    ],
    ids=str,
)
def test_the_new_games_first_observations_settle_a_size_that_fits_several_layouts(change, words):
    game = Lookout(**OLD_GAME | change)
    first = {k: rows[:1] for k, rows in enumerate(game.reset().observations)}
    learner, _, said = carried(veteran(), game, layouts=layouts_seen(game.spec.observation_specs, first))
    assert skill(learner, game) > 0.9
    assert words in said
    assert "guess" not in said


def test_a_game_with_none_of_the_old_actions_starts_fresh_and_at_the_full_rate():
    learner, policy, said = carried(veteran(), Lookout(**OLD_GAME, actions=(1, ())))
    assert (policy, learner.schedule.gentle_start) == (None, None)
    assert "starts from fresh weights" in said


def test_rays_that_go_from_left_to_right_keep_their_angles():
    learner, _, _ = carried(veteran(alternating=False), game := Lookout(**OLD_GAME, side=6, alternating=False))
    assert skill(learner, game) > 0.9


@pytest.mark.parametrize(("normalize", "is_sure"), [(True, True), (False, False)])
def test_without_stored_sights_rays_are_known_by_the_normaliser_or_else_guessed(normalize, is_sure):
    settings = NORMALIZED if normalize else {}
    old = new_learner(Lookout(**OLD_GAME).spec, **merged(BASE, settings))
    old.restore({name: values for name, values in veteran(normalize).state().items() if not name.startswith("sights")})
    learner, _, said = carried(old, game := Lookout(**OLD_GAME | {"tags": 5}), settings)
    assert skill(learner, game) > 0.9
    assert (CLAIM in said, "That is a guess" in said) == (is_sure, not is_sure)


@pytest.mark.parametrize(
    ("was_normalized", "settings"),
    [
        (True, merged(NORMALIZED, MEMORY)),
        (False, {"network_settings": {"hidden_units": 12}}),
        (False, {"network_settings": {"num_layers": 3}}),
        (False, {"network_settings": {"num_layers": 1}}),
        (False, NORMALIZED),
        (True, {}),
    ],
    ids=["memory", "narrower", "deeper", "shallower", "normalize on", "normalize off"],
)
def test_another_network_has_the_skill_from_its_first_game_on(was_normalized, settings):
    old, game = veteran(was_normalized), Lookout(**OLD_GAME | {"tags": 5})
    learner, policy, said = carried(old, game, settings)
    Loop(game, learner).train(5000)
    assert worst_mark(game) > 0.88
    assert CLAIM not in said
    assert policy.spec.network == old.spec.network
    assert export_weights(*policy)
    chosen = outputs(build_actor(*policy), game).argmax(1).numpy()
    assert game.advance(chosen).mean() > 0.9


@pytest.mark.parametrize("actions", [(0, (2,)), (1, ())], ids=["discrete", "continuous"])
@pytest.mark.parametrize("settings", [SAC, {"trainer_type": "poca"}], ids=["sac", "poca"])
def test_another_algorithm_trains_on_without_losing_the_skill(settings, actions):
    game = Lookout(**OLD_GAME, actions=actions)
    learner, _, said = carried(veteran(actions=actions), game, settings | {"max_steps": 20_000})
    Loop(game, learner).train(14_000)
    assert worst_mark(game) > 0.88
    assert (CLAIM in said) == (settings is not SAC or not actions[0])


class Lamp(Cue):
    """A camera shows a lamp on the left or on the right."""

    def view(self):
        channels, height, width = self.spec.observation_specs[0].shape
        is_lit = (np.arange(width) >= width / 2) == self.cue[:, None]
        return [np.broadcast_to(is_lit[:, None, None], (self.agents, channels, height, width))]


@pytest.mark.parametrize("shape", [(3, 32, 40), (1, 20, 20)], ids=["larger", "grey"])
def test_a_changed_camera_keeps_the_skill(shape):
    slow = {"hyperparameters": {"learning_rate": 0.002}}
    Loop(before := Lamp(scene((3, 20, 20))), old := new_learner(before.spec, **merged(BASE, slow))).train(5000)
    learner, _, said = carried(old, game := Lamp(scene(shape)), slow)
    assert skill(learner, game) > before.mark - 0.05 > 0.85
    assert CLAIM not in said


def test_a_stored_teacher_runs_no_code_that_the_user_has_not_allowed():
    encoder = {"network_settings": {"encoder": {"factory": "examples.own_encoder:Gated"}}}
    teacher = Teacher(new_learner(scene((3,)), **encoder).actor, {})
    assert Teacher.from_state(teacher.state(), "examples.own_encoder:Gated")
    assert Teacher.from_state(teacher.state(), None) is None


def test_a_rate_that_wrecks_a_trained_policy_does_no_harm_after_a_gentle_start():
    def worst(seed, is_gentle):
        rough = {"hyperparameters": {"learning_rate": 0.3, "batch_size": 32}}
        learner, _, _ = carried(veteran(), game := Lookout(**OLD_GAME), merged(rough, {"max_steps": 6000}))
        if not is_gentle:
            learner.schedule.gentle_start = None
        Loop(game, learner, seed).train(6000)
        return worst_mark(game)

    # Which runs are wrecked depends on rounding, and so on the processor. About half of them are.
    assert any(worst(seed, is_gentle=False) < 0.7 for seed in range(12))
    assert all(worst(seed, is_gentle=True) > 0.88 for seed in range(4))


def test_the_critic_learns_while_the_policy_is_held_and_the_whole_rate_comes_back():
    constant = {"hyperparameters": {"learning_rate_schedule": "constant"}}
    learner, _, _ = carried(veteran(), game := Lookout(**OLD_GAME), constant, steps=4000)
    loop, before = Loop(game, learner), learner.state()
    assert update(learner, loop.gather(), 0)["Policy/Learning Rate"] == 0
    changed = {name.partition(".")[0] for name, x in learner.state().items() if not np.array_equal(x, before.get(name))}
    assert "critic" in changed
    assert "actor" not in changed
    rates = [update(learner, loop.gather(), step)["Policy/Learning Rate"] for step in (1500, 2000, 4000)]
    assert rates == pytest.approx([0.002375, 0.006, 0.01])


def test_a_memory_that_was_added_learns_to_remember():
    spec = scene((3,))
    Loop(Cue(spec), old := new_learner(spec, **BASE)).train(4000)
    learner, _, _ = carried(old, game := Cue(spec, delay=2), merged(MEMORY, {"max_steps": 60_000}), steps=4000)
    Loop(game, learner).train(30_000)
    assert game.mark > 0.9


@pytest.mark.parametrize("settings", [MEMORY, SAC], ids=["teaching", "held"])
def test_a_start_goes_on_after_a_resume_as_it_would_have_without_one(settings):
    settings = merged(settings, {"hyperparameters": {"save_replay_buffer": True}} if settings is SAC else {})
    straight, _, _ = carried(veteran(), game := Lookout(**OLD_GAME | {"side": 2}), settings)
    (loop := Loop(game, straight)).train(500)
    resumed = new_learner(game.spec, **merged(BASE, settings))
    resumed.schedule = Schedule.restored(resumed.settings, json.loads(json.dumps(straight.schedule.state())))
    resumed.restore(unpack(pack(straight.state())))
    resumed.restore_replay(straight.replay_state() or {})
    for step, is_held in ((1000, True), (4000, False)):
        rollout = loop.gather()
        stats = update(resumed, rollout, step)
        assert stats == update(straight, rollout, step)
        assert (stats["Policy/Learning Rate"] == 0) == is_held
        np.testing.assert_equal(resumed.state(), straight.state())
    assert not any(name.startswith("teacher") for name in resumed.state())
