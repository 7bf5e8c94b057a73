"""The game that stored models play in: its settings and environment parameters, whatever the players' order."""

from collections.abc import Iterable, Mapping
from itertools import starmap
from typing import Any

from trainer.config.loader import Overrides, settings_from_plain
from trainer.config.settings import Sampler, Settings
from trainer.models.resolve import ModelSource
from trainer.observer import Observer
from trainer.run.curriculum import Curriculum, checked_parameter
from trainer.run.start import choose_seed
from trainer.run.stored_settings import settings_for_playing
from trainer.store.checkpoints import Checkpoint

_GAME_SETTINGS = {
    "env_settings": ("env_path", "env_args", "num_areas", "float_image_order"),
    "engine_settings": ("time_scale", "capture_frame_rate", "target_frame_rate"),
}


def shared_conditions(
    sources: Iterable[ModelSource], overrides: Overrides, observer: Observer, fixed: Mapping[str, Any] | None = None
) -> tuple[Settings, dict[str, Sampler]]:
    """The settings and the environment parameters under which these models meet. `fixed` ones beat the runs'."""
    runs, given = _by_precedence(sources), constants(fixed or {})
    settings = settings_for_playing(next(iter(runs.values()), None), overrides, observer)
    _name_conflicting_settings(runs, overrides, observer)
    return settings, _shared_parameters(runs, choose_seed(settings), given, observer)


def constants(values: Mapping[str, Any]) -> dict[str, Sampler]:
    return {name: Sampler.constant(value) for name, value in starmap(checked_parameter, values.items())}


def _by_precedence(sources: Iterable[ModelSource]) -> dict[str, Checkpoint]:
    """The stored runs among the players. The model with the most steps comes first, and decides conflicts."""
    ranked = sorted(sources, key=lambda source: (-max(m.step or 0 for m in source.models.values()), source.name))
    return {source.name: source.checkpoint for source in ranked if source.checkpoint}


def curriculum_reached(settings: Settings, checkpoint: Checkpoint | None, seed: int) -> Curriculum:
    curriculum = Curriculum(settings, seed)
    curriculum.restore(checkpoint.manifest.curriculum if checkpoint else {})
    return curriculum


def lessons_reached(settings: Settings, checkpoint: Checkpoint | None, seed: int) -> dict[str, Sampler]:
    return curriculum_reached(settings, checkpoint, seed).samplers()


def describe_sampler(sampler: Sampler) -> str:
    numbers = ", ".join(f"{value:g}" for value in sampler.arguments())
    return numbers if sampler.sampler_type == "constant" else f"{sampler.sampler_type}({numbers})"


def _shared_parameters(
    runs: Mapping[str, Checkpoint], seed: int, given: Mapping[str, Sampler], observer: Observer
) -> dict[str, Sampler]:
    """Every run's parameters, at the lessons that it had reached."""
    reached = {}
    for name, checkpoint in runs.items():
        stored = {key: checkpoint.manifest.settings[key] for key in ("environment_parameters", "default_settings")}
        stored["behaviors"] = checkpoint.manifest.settings["behaviors"]
        reached[name] = lessons_reached(settings_from_plain(stored).settings, checkpoint, seed)
    chosen = dict(given)
    for parameter in sorted({parameter for samplers in reached.values() for parameter in samplers} - given.keys()):
        holder = next(name for name, samplers in reached.items() if parameter in samplers)
        chosen[parameter] = reached[holder][parameter]
        values = {
            n: describe_sampler(samplers[parameter]) if parameter in samplers else "none"
            for n, samplers in reached.items()
        }
        _name_conflict(f"the environment parameter {parameter}", values, holder, observer)
    return chosen


def _name_conflicting_settings(runs: Mapping[str, Checkpoint], overrides: Overrides, observer: Observer) -> None:
    """Those of the first run are used, unless a flag settles them."""
    facts: dict[str, dict[str, Any]] = {}
    for name, checkpoint in runs.items():
        for section, keys in _GAME_SETTINGS.items():
            for key in (key for key in keys if overrides.get(section, {}).get(key) is None):
                facts.setdefault(key, {})[name] = checkpoint.manifest.settings[section][key] or "none"
        for behavior, entry in checkpoint.manifest.behaviors.items():
            for key in ("result", "draw_margin") if entry.settings["self_play"] else ():
                facts.setdefault(f"the {key} of {behavior}", {})[name] = entry.settings["self_play"][key]
    for key, values in facts.items():
        # The program and its arguments come from the command line, which a message has already said.
        _name_conflict(key, values, None if key in ("env_path", "env_args") else next(iter(runs)), observer)


def _name_conflict(what: str, values: Mapping[str, Any], used: str | None, observer: Observer) -> None:
    if len({str(value) for value in values.values()}) > 1:
        listed = "; ".join(f"{name}: {value}" for name, value in values.items())
        outcome = f" That of {used} is used. To leave a run's settings out, name its .onnx file." if used else ""
        observer.warn(f"the players were trained with different values of {what} ({listed}).{outcome}")
