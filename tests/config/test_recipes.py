"""What `recipe: auto` chooses, and what it leaves alone."""

from dataclasses import replace

import pytest

from tests.harness.loop import behavior_settings, scene
from trainer.config.loader import dump_settings, load_settings
from trainer.config.recipe_rules import SceneFacts
from trainer.config.recipes import Recipe, continued, decide
from trainer.config.settings import BehaviorSettings
from trainer.config.tuning import is_undecided
from trainer.errors import TrainerError
from trainer.spec import NetworkSpec

DUEL = SceneFacts(scene((12,)), agents_per_game=64, teams=2, has_groups=False)
SOLO = SceneFacts(scene((12,), continuous=2, branches=()), agents_per_game=16, teams=1, has_groups=False)


def decided(facts=DUEL, **written):
    return decide(BehaviorSettings.model_validate({"recipe": "auto", **written}), facts)[0]


@pytest.mark.parametrize(("teams", "groups"), [(1, False), (2, False), (1, True), (3, True)])
def test_teams_get_self_play_and_groups_get_poca(teams, groups):
    settings = decided(SceneFacts(scene((12,)), 8, teams, groups))
    assert (bool(settings.self_play), settings.trainer_type) == (teams > 1, "poca" if groups else "ppo")
    assert not is_undecided(settings)


def test_a_key_that_the_user_sets_wins_and_is_not_explained():
    written = {"hyperparameters": {"beta": 0.5}, "network_settings": {"hidden_units": 7}, "self_play": None}
    settings, reasons = decide(BehaviorSettings.model_validate({"recipe": "auto", **written}), DUEL)
    assert (settings.hyperparameters.beta, settings.network_settings.hidden_units, settings.self_play) == (0.5, 7, None)
    assert settings.network_settings.normalize
    assert not [word for word in ("beta 0", "hidden_units", "save_steps") if word in " ".join(reasons)]


@pytest.mark.parametrize("max_steps", [0, 1000, 10**6, 10**10])
@pytest.mark.parametrize("agents", [1, 5000])
@pytest.mark.parametrize("more", [{}, {"bluffing": True}, {"network_settings": {"memory": {"sequence_length": 512}}}])
def test_its_sizes_fit_each_other(max_steps, agents, more):
    settings = decided(SceneFacts(scene((12,)), agents, 2, False), max_steps=max_steps, **more)
    memory = settings.network_settings.memory
    assert (memory.sequence_length if memory else 1) == settings.sequence_length
    assert settings.sequence_length <= settings.hyperparameters.batch_size <= settings.hyperparameters.buffer_size


def test_a_draw_margin_that_the_user_sets_stays_in_the_games_units():
    league = decided(self_play={"draw_margin": 2}).self_play
    assert (league.draw_margin, league.relative_margin) == (2, False)


def test_a_buffer_that_the_user_made_too_small_gets_a_warning(load):
    sizes = "default_settings: {recipe: auto, hyperparameters: {buffer_size: 8%s}}"
    assert [len(load(sizes % more).warnings) for more in ("", ", batch_size: 16")] == [0, 1]


def test_sac_and_imitation_keep_what_makes_them_so():
    assert decided(trainer_type="sac").trainer_type == "sac"
    imitating = decided(reward_signals={"gail": {"demo_path": "x"}})
    assert (list(imitating.reward_signals.active()), imitating.hyperparameters.normalize_returns) == (["gail"], False)


def test_a_warm_start_keeps_the_network_of_its_source():
    source = NetworkSpec(hidden_units=37, num_layers=1)
    assert decided(SceneFacts(scene((12,)), 8, 2, False, source)).network_spec() == source


@pytest.mark.parametrize("bluffing", [True, False])
def test_it_gives_no_advice_on_shipping_that_no_game_has_measured(bluffing):
    reasons = decide(BehaviorSettings(recipe="auto", bluffing=bluffing), DUEL)[1]
    assert reasons and "Deterministic" not in " ".join(reasons)


def test_a_behaviour_inherits_the_recipe_and_stays_undecided_when_stored(load):
    loaded = load("default_settings: {recipe: auto}\nbehaviors: {A: {hyperparameters: {beta: 0.5}}}")
    for settings in (loaded.settings, load(dump_settings(loaded.settings)).settings):
        chosen = decide(settings.behaviors["A"], SceneFacts(scene((12,)), 8, 2, True))[0]
        assert (chosen.trainer_type, chosen.hyperparameters.beta, bool(chosen.self_play)) == ("poca", 0.5, True)
    assert loaded.warnings == ()


def test_the_flag_replaces_tuning_and_keeps_the_game_and_the_job(tmp_path):
    (path := tmp_path / "c.yaml").write_text("""
        behaviors:
          A:
            trainer_type: sac
            max_steps: 777
            hyperparameters: {tau: 0.5}
            network_settings: {hidden_units: 7, memory: {memory_size: 6}}
            reward_signals: {extrinsic: {gamma: 0.5, strength: 2}, curiosity: {strength: 0.1}}
            self_play: {window: 99, draw_margin: 0.5}
    """)
    loaded = load_settings(path, {"behavior": {"recipe": "auto"}})
    assert loaded.warnings[0].endswith("replaces trainer_type, tau, hidden_units, window.")
    kept = {
        "max_steps": 777,
        "network_settings": {"memory": {"memory_size": 6}},
        "reward_signals": {"extrinsic": {"gamma": 0.5, "strength": 2}, "curiosity": {"strength": 0.1}},
        "self_play": {"draw_margin": 0.5},
    }
    assert decide(loaded.settings.behaviors["A"], DUEL)[0] == decided(**kept)


def test_a_self_play_block_leaves_to_the_recipe_every_key_that_it_does_not_set():
    assert decided(self_play={"initial_elo": 1200}) == decided()
    assert decided().self_play.partners > 0 == decided(self_play={"partners": 0}).self_play.partners


def test_a_resume_keeps_the_keys_that_the_user_gave_before_and_leaves_the_rest_to_the_recipe():
    given = BehaviorSettings(recipe="auto", max_steps=1000, hyperparameters={"lambd": 0.5, "beta": 0.1})
    longer = continued(BehaviorSettings(recipe="auto", max_steps=10**7, hyperparameters={"beta": 0.5}), given)
    assert decide(longer, DUEL)[0] == decided(max_steps=10**7, hyperparameters={"lambd": 0.5, "beta": 0.5})


def test_a_run_that_stored_only_its_settings_goes_on_with_all_of_them():
    stored = decided(max_steps=1000)
    longer = continued(BehaviorSettings(recipe="auto", max_steps=10**7, hyperparameters={"beta": 0.5}), stored)
    assert longer.hyperparameters == stored.hyperparameters.model_copy(update={"beta": 0.5})
    assert (longer.max_steps, longer.self_play) == (10**7, stored.self_play)
    assert continued(behavior_settings(max_steps=1000, hyperparameters={"beta": 0.5}), stored) == stored


@pytest.mark.parametrize(
    ("facts", "written", "algorithm"),
    [
        ({}, {}, "sac"),
        ({}, {"reward_signals": {"extrinsic": {"gamma": 0.9}}}, "sac"),
        ({"inherited": NetworkSpec(), "inherits_sac": True}, {}, "sac"),
        ({"inherited": NetworkSpec()}, {}, "ppo"),
        ({"teams": 2}, {}, "ppo"),
        ({"has_groups": True}, {}, "poca"),
        ({"spec": scene((12,), continuous=2)}, {}, "ppo"),
        ({"spec": scene((3, 32, 32), continuous=2, branches=())}, {}, "ppo"),
        ({}, {"hyperparameters": {"beta": 0.5}}, "ppo"),
        ({}, {"self_play": {}}, "ppo"),
        ({}, {"network_settings": {"memory": {}}}, "ppo"),
    ],
)
def test_one_team_with_only_continuous_actions_and_vectors_gets_sac(facts, written, algorithm):
    assert decided(replace(SOLO, **facts), **written).trainer_type == algorithm


def test_noise_is_held_only_where_the_reward_must_be_found():
    spans = [decided(replace(SOLO, is_guided=guided)).noise_span for guided in (False, True)]
    assert spans == [64, 1]


def test_a_pace_that_the_user_sets_for_sac_is_kept_exactly():
    assert decided(SOLO).hyperparameters.extra_updates
    assert not decided(SOLO, trainer_type="sac", hyperparameters={"steps_per_update": 8}).hyperparameters.extra_updates


def test_a_run_that_began_with_sac_keeps_it_as_the_scene_grows_and_refuses_a_key_of_ppo():
    recipe = Recipe(BehaviorSettings(recipe="auto"), SOLO).begun(decided(SOLO))
    grown = recipe.seeing(teams=2, games=1, has_groups=True).settings()
    assert (grown.trainer_type, grown.network_spec()) == ("sac", decided(SOLO).network_spec())
    assert grown.self_play
    with pytest.raises(TrainerError, match="SAC, which has no beta"):
        continued(BehaviorSettings(recipe="auto", hyperparameters={"beta": 0.5}), recipe.given)


def test_the_buffer_follows_the_number_of_games_and_does_not_shrink_when_they_leave():
    recipe = Recipe(BehaviorSettings(recipe="auto", max_steps=10_000), DUEL)
    crowded = recipe.seeing(teams=2, games=8, has_groups=False)
    assert [each.settings().hyperparameters.buffer_size for each in (recipe, crowded)] == [512, 8 * 64 * 8]
    assert crowded.seeing(teams=1, games=1, has_groups=False) is crowded


def test_a_config_that_names_no_recipe_is_left_alone():
    block = behavior_settings()
    assert not is_undecided(block)
    assert continued(block, behavior_settings(time_horizon=5)) is block


@pytest.mark.parametrize("board", ["[6, 7]", "[0, 6, 7]"])
def test_a_board_needs_three_sizes(load, board):
    with pytest.raises(TrainerError, match="three sizes"):
        load(f"default_settings: {{board: {board}}}")


ALONE = replace(DUEL, teams=1)


@pytest.mark.parametrize(
    ("facts", "written", "steered"),
    [
        (ALONE, {}, "learning_rate beta lambd gamma"),
        (DUEL, {}, "learning_rate beta lambd magnet"),
        (DUEL, {"hyperparameters": {"magnet": {}}}, "learning_rate beta lambd"),
        (SOLO, {}, "gamma"),
        (SOLO, {"reward_signals": {"extrinsic": {"gamma": 0.99}}}, ""),
        (ALONE, {"hyperparameters": {"learning_rate": 0.1, "lambd": 0.5}}, "beta gamma"),
        (ALONE, {"hyperparameters": {"beta_end": 0.0}}, "learning_rate lambd gamma"),
        (DUEL, {"bluffing": True}, ""),
    ],
)
def test_a_key_that_the_user_sets_is_not_steered(facts, written, steered):
    assert decided(facts, **written).hyperparameters.steered == tuple(steered.split())


@pytest.mark.parametrize(
    ("facts", "written", "size"),
    [
        ({}, {}, 64),
        ({"hides_state": False}, {}, 0),
        ({}, {"network_settings": {"memory": None}}, 0),
        ({}, {"network_settings": {"memory": {"memory_size": 6}}}, 6),
        ({}, {"hyperparameters": {"batch_size": 8}}, 64),
        ({}, {"bluffing": True}, 0),
        ({"inherited": NetworkSpec()}, {}, 0),
        ({"inherited": NetworkSpec(memory_size=10), "hides_state": False}, {}, 10),
    ],
)
def test_a_scene_that_hides_something_gets_a_memory_unless_that_is_settled(facts, written, size):
    assert decided(replace(SOLO, **{"hides_state": True} | facts), **written).network_spec().memory_size == size


def test_epochs_that_the_user_sets_are_kept_exactly():
    assert decided().hyperparameters.extra_updates
    assert not decided(hyperparameters={"num_epoch": 3}).hyperparameters.extra_updates
