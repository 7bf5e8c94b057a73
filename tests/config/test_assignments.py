"""`--set KEY=VALUE`."""

import json

import pytest

from trainer.config.loader import ASSIGNMENTS, load_settings
from trainer.errors import TrainerError

FILE = "behaviors:\n  Red: &shared\n    hyperparameters: {beta: 0.5, lambd: 0.5}\n  Blue.v2: *shared\n"


@pytest.fixture
def load(tmp_path):
    def loaded(assignments, text=FILE, **flags):
        (tmp_path / "game.yaml").write_text(text)
        return load_settings(tmp_path / "game.yaml", {ASSIGNMENTS: assignments, **flags})

    return loaded


def betas(loaded):
    return [block.hyperparameters.beta for block in loaded.settings.behaviors.values()]


def test_a_behaviours_key_is_set_in_all_unless_one_is_named(load):
    assert betas(load({"hyperparameters.beta": "1e-2"})) == [0.01, 0.01]
    assert betas(load({"behaviors.Blue.v2.hyperparameters.beta": "0.1"})) == [0.5, 0.1]


def test_values_are_yaml_and_may_go_anywhere(load):
    settings = load({"env_settings.env_args": "[--areas, 4]", "environment_parameters.wind.x": "3"}).settings
    assert settings.env_settings.env_args == ("--areas", "4")
    assert settings.environment_parameters["wind.x"].curriculum[0].value.arguments() == (3,)


def test_a_set_key_outlives_the_recipe_flag(load):
    plain = load({"hyperparameters.beta": "0.1"}, behavior={"recipe": "auto"}).settings.to_plain()
    assert plain["behaviors"]["Red"]["hyperparameters"] == {"beta": 0.1}


@pytest.mark.parametrize(("key", "value"), [("beta", "-1"), ("batch_size", "many"), ("learning_rat", "1")])
def test_a_mistake_gets_the_words_that_it_gets_in_a_file(load, key, value):
    with pytest.raises(TrainerError) as in_file:
        load({}, f"behaviors:\n  Red:\n    hyperparameters:\n      {key}: {value}\n")
    with pytest.raises(TrainerError) as by_flag:
        load({f"hyperparameters.{key}": value}, "behaviors:\n  Red: {}\n")
    assert str(by_flag.value).partition(key)[2] == str(in_file.value).partition(key)[2] != ""
    assert "game.yaml" not in str(by_flag.value)


def test_serve_and_check_take_the_flag(workspace):
    (workspace.path / "game.yaml").write_text(FILE)
    checked = workspace.trainer("check", "game.yaml", "--set", "time_horizon=7", "--json").json()
    assert checked["behaviors"]["Red"]["time_horizon"] == 7
    workspace.train(None, "--set", "network_settings.hidden_units=5", steps=100)
    assert '"hidden_units": 5' in json.dumps(workspace.checkpoint().manifest.behaviors["Duel"].spec)
