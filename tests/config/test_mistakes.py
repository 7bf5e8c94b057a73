"""What is refused, what is only warned of, and how each is worded."""

import pytest


def test_all_mistakes_come_at_once_in_the_order_of_the_file(refusal):
    message = refusal("""
        behaviors:
          A:
            trainer_type: ppo
            hyperparameters:
              batchsize: 64
              lambd: 2
            reward_signals:
              gail: {strength: 0.5}
        env_settings:
          num_envs: none
    """)
    assert message.splitlines() == [
        "The settings have 4 mistakes:",
        "c.yaml:5: behaviors.A.hyperparameters.batchsize is not a setting. Did you mean batch_size?",
        "c.yaml:6: behaviors.A.hyperparameters.lambd must be at most 1, not 2.",
        "c.yaml:8: behaviors.A.reward_signals.gail.demo_path is required.",
        'c.yaml:10: env_settings.num_envs must be a number, not "none".',
    ]


def test_a_mistake_in_default_settings_is_reported_once(refusal):
    message = refusal("behaviors: {A: {}, B: {}}\ndefault_settings:\n  time_horizon: 0")
    assert message == "c.yaml:3: default_settings.time_horizon must be at least 1, not 0."


def test_a_mistake_in_a_flag_is_blamed_on_the_command_line(refusal):
    message = refusal("env_settings: {num_envs: 2}", {"env_settings": {"num_envs": 0}})
    assert message == "command line: env_settings.num_envs must be at least 1, not 0."
    assert refusal("behaviors: {A: {}, B: {}}", max_steps=-1).startswith("command line: behaviors.A.max_steps")


def test_a_mistake_in_the_flat_format_has_its_line(refusal):
    assert refusal("default:\n  trainer: ppo\n  batch_size: 0\nA: {}\nB: {}").startswith("c.yaml:3: ")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("batch_size: 5", "belongs under behaviors.NAME.hyperparameters"),
        ("hyperparameters: {tau: 0.1}", "belongs to trainer_type: sac"),
        ("trainer_type: dqn", 'must be ppo, sac or poca, not "dqn"'),
        ("network_settings: {memory: {memory_size: 33}}", "memory_size must be a multiple of 2"),
        ("network_settings: {memory: {}}, hyperparameters: {batch_size: 8}, max_steps: x", "sequence_length 64"),
        ("network_settings: {encoder: {factory: nets.py}}", "module:function"),
        ("even_checkpoints: true, keep_checkpoints: 0", "keep_checkpoints of at least 1"),
        ("self_play: {pinned: [{model: a, share: 0.8}], exploiters: {}}", "add up to 1.05"),
        ("self_play: {pinned: [{model: a, shar: 0.8}]}", "pinned[0].shar is not a setting. Did you mean share?"),
        ("self_play: true", "must be a block of keys"),
    ],
)
def test_a_wrong_behaviour_setting_is_refused_by_name(refusal, keys, words):
    assert words in refusal(f"behaviors: {{A: {{{keys}}}}}")


def lessons(criteria):
    return f"{{curriculum: [{{name: a, value: 1, completion_criteria: {criteria}}}, {{name: b, value: 2}}]}}"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("heavy", 'environment_parameters.mass.value must be a number, not "heavy"'),
        ("null", "environment_parameters.mass.value is required"),
        ("1e39", "must be at most"),
        ("{sampler_type: uniform, sampler_parameters: {min_value: 2}}", "above max_value"),
        ("{sampler_type: gaussian, sampler_parameters: {stdev: 2}}", "Did you mean st_dev?"),
        ("{sampler_type: multirangeuniform, sampler_parameters: {intervals: [[1, 2, 3]]}}", "[min, max] pairs"),
        ("{curiculum: []}", "Did you mean curriculum?"),
        (lessons("null"), 'no completion_criteria for "a"'),
        (lessons("{behavior: A, measure: progress, threshold: 50}"), "from 0 to 1"),
        (lessons("{behavior: A, measure: stat}"), "stat is required"),
        (lessons("{behaviour: A}"), "Did you mean behavior?"),
    ],
)
def test_a_wrong_parameter_is_refused_by_name(refusal, entry, words):
    assert words in refusal(f"environment_parameters:\n  mass: {entry}")


@pytest.mark.parametrize("run_id", ["..", "a/../..", r"..\a", "/a", r"C:\a", "C:a", ".", "", "a\nb", ".. ", "x" * 300])
def test_a_run_id_cannot_leave_the_results_folder(refusal, run_id):
    assert "run_id" in refusal("{}", {"checkpoint_settings": {"run_id": run_id}})


def test_a_run_id_may_be_nested(load):
    assert load(r"checkpoint_settings: {run_id: a\b.1}").settings.checkpoint_settings.run_id == "a/b.1"


def test_a_behaviour_at_the_top_level_is_told_where_to_go(refusal):
    assert "behaviors:" in refusal("Striker: {trainer_type: ppo}")


def test_messages_hold_no_terminal_control_characters(refusal):
    assert refusal('"\\e[2J": 1').isprintable()


def test_what_ml_agents_drops_silently_loads_with_a_warning(load):
    loaded = load("""
        behaviors:
          A: {max_steps: 1}
          A:
            framework: pytorch
            network_settings: {hiden_units: 5}
            self_play: {swap_prob: 0.5}
    """)
    assert loaded.settings.behaviors["A"].max_steps == 500000
    assert loaded.warnings == (
        'c.yaml:3: "A" is also on line 2. Only this later one is used.',
        "c.yaml:4: framework is from an older ML-Agents, and is ignored.",
        "c.yaml:5: behaviors.A.network_settings.hiden_units is not a setting, and is ignored. "
        "Did you mean hidden_units?",
        "c.yaml:6: behaviors.A.self_play.swap_prob is not a setting, and is ignored. The nearest key is swap_steps.",
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("behaviors:\n  A:\n    self_play:", "is empty, so it is off"),
        ("behaviors:\n  A?team=0: {}", "will match no agent"),
        ("behaviors: {A: {hyperparameters: {beta: 0.1}}}", "no trainer_type, so it uses ppo"),
        ("behaviors: {A: {trainer_type: ppo, hyperparameters: {buffer_size: 8}}}", "too small to fill one batch"),
        (f"behaviors: {{A: {{}}}}\nenvironment_parameters: {{m: {lessons('{behavior: B}')}}}", "will never end"),
        (f"environment_parameters: {{m: {lessons('{behavior: A, measure: Elo}')}}}", "needs self_play"),
    ],
)
def test_settings_that_will_not_do_what_they_seem_to_are_warned_of(load, content, words):
    (warning,) = load(content).warnings
    assert words in warning
