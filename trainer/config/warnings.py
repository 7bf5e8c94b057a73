"""Warnings about settings that are valid, but will not do what their author expects."""

from collections.abc import Iterator
from os.path import exists
from pathlib import Path

from trainer.config.parsing.diagnostics import KeyPath, dotted
from trainer.config.parsing.replaced_keys import REPLACEMENTS
from trainer.config.sections.run import BUILD_SUFFIXES, PYTHON_GAMES
from trainer.config.sections.scalars import shown
from trainer.config.sections.self_play import script_of
from trainer.config.settings import BehaviorSettings, CompletionCriteria, Settings

_FEW_GAMES = 10


def settings_warnings(settings: Settings) -> Iterator[tuple[KeyPath, str]]:
    """Yields the path of each doubtful key, and the rest of a sentence about it."""
    for keys, behavior in _behaviors(settings):
        if "?team=" in str(keys[-1]):
            yield keys, 'will match no agent. Write the Behavior Name without "?team=N".'
        if keys == ("behaviors", "default"):
            yield keys, 'applies only to a behaviour named "default". For all behaviours, use default_settings.'
        is_auto, learning = behavior.recipe == "auto", behavior.hyperparameters
        if behavior.bluffing and not is_auto:
            yield (*keys, "bluffing"), "has no effect without recipe: auto."
        written = behavior.model_fields_set
        if "hyperparameters" in written and "trainer_type" not in written and not is_auto:
            yield keys, "has hyperparameters but no trainer_type, so it uses ppo."
        sized = not is_auto or learning.model_fields_set >= {"buffer_size", "batch_size"}
        if sized and learning.buffer_size < learning.batch_size:
            text = f"is {learning.buffer_size}, too small to fill one batch of {learning.batch_size}."
            yield (*keys, "hyperparameters", "buffer_size"), text
    for name, parameter in settings.environment_parameters.items():
        if name == "resampling-interval":
            yield ("environment_parameters", name), f"has no effect. Its place is taken by {REPLACEMENTS[name]}."
        for index, lesson in enumerate(parameter.curriculum):
            keys = ("environment_parameters", name, "curriculum", index, "completion_criteria")
            if lesson.completion_criteria and index + 1 == len(parameter.curriculum):
                yield keys, "is ignored, because the last lesson never ends."
            elif lesson.completion_criteria:
                yield from _criteria_warnings(settings, lesson.completion_criteria, keys)
    env = settings.env_settings
    if settings.torch_settings.serial and env.env_path and (env.num_envs > 1 or env.port is not None):
        text = "repeats a run only with one game, and the steps of several arrive in no fixed order. Use --num-envs 1"
        if env.port is not None:
            text += ", and no --port"
        yield ("torch_settings", "serial"), f"{text}."
    if settings.checkpoint_settings.load_model and not settings.checkpoint_settings.resume:
        yield ("checkpoint_settings", "load_model"), "is obsolete, and has no effect. Use resume."


def missing_paths(settings: Settings) -> Iterator[str]:
    """Yields a sentence for each file that a run started here would lack. Flags or another machine may supply it."""
    env = settings.env_settings
    if env.env_path is None and env.num_envs > 1:
        yield f"env_settings.num_envs is {env.num_envs}, which needs a build. Set env_path, or pass --env."
    for keys, written, candidates in _named_files(settings):
        if not any(map(exists, candidates)):
            yield f"{dotted(keys)} names {shown(written)}, which was not found from this folder."


def _named_files(settings: Settings) -> Iterator[tuple[KeyPath, str, list[Path]]]:
    """Yields each key that names a file or a run, its value, and the paths at which that may be."""
    build, source = settings.env_settings.env_path, settings.checkpoint_settings.initialize_from
    results = Path(settings.checkpoint_settings.results_dir)
    if build and not build.startswith(PYTHON_GAMES):
        yield ("env_settings", "env_path"), build, [Path(build + suffix) for suffix in ("", *BUILD_SUFFIXES)]
    if source:
        yield ("checkpoint_settings", "initialize_from"), source, [results / source, Path(source)]
    for keys, behavior in _behaviors(settings):
        if path := behavior.init_path:
            in_source = [results / source / str(keys[-1]) / path] if source else []
            yield (*keys, "init_path"), path, [Path(path), *in_source]
        if gail := behavior.reward_signals.gail:
            yield (*keys, "reward_signals", "gail", "demo_path"), gail.demo_path, [Path(gail.demo_path)]
        if cloning := behavior.behavioral_cloning:
            yield (*keys, "behavioral_cloning", "demo_path"), cloning.demo_path, [Path(cloning.demo_path)]
        if behavior.self_play:
            for index, opponent in enumerate(behavior.self_play.pinned):
                if script_of(opponent.model) is not None:
                    continue
                run = opponent.model.rpartition("@")[0] or opponent.model
                candidates = [Path(opponent.model), Path(run), results / run]
                yield (*keys, "self_play", "pinned", index, "model"), opponent.model, candidates


def _behaviors(settings: Settings) -> Iterator[tuple[KeyPath, BehaviorSettings]]:
    if settings.default_settings:
        yield ("default_settings",), settings.default_settings
    for name, behavior in settings.behaviors.items():
        yield ("behaviors", name), behavior


def _criteria_warnings(
    settings: Settings, criteria: CompletionCriteria, keys: KeyPath
) -> Iterator[tuple[KeyPath, str]]:
    behavior = settings.for_behavior(criteria.behavior)
    if criteria.stat and not criteria.stat.isascii():
        yield (*keys, "stat"), "will never arrive, since Unity sends the names of stats as ASCII."
    if behavior is None and criteria.measure != "stat":
        text = f"is {shown(criteria.behavior)}, which is not under behaviors, so this lesson will never end."
        yield (*keys, "behavior"), text
    elif behavior and behavior.self_play is None and criteria.measure in ("rating", "win_rate"):
        yield (*keys, "measure"), f"needs self_play, which {shown(criteria.behavior)} lacks, so it will never be met."
    elif criteria.measure == "win_rate" and criteria.min_lesson_length < _FEW_GAMES:
        yield (*keys, "min_lesson_length"), "is so small that a few lucky games may end the lesson. Try 100."
