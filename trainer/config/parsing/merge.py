"""Merging one block of settings over another: behaviours over `default_settings`, and flags over the file."""

from collections.abc import Mapping
from typing import Any

from trainer.config.sections.base import Section
from trainer.config.sections.behavior import hyperparameters_of
from trainer.config.settings import BehaviorSettings, EncoderSettings


def merge(base: Any, over: Any, section: type[Section]) -> Any:
    """Blocks merge key by key, and all else is replaced. A null turns off what can be off, and else inherits."""
    if not isinstance(base, Mapping) or not isinstance(over, Mapping):
        return over
    # One factory's options mean nothing to another.
    if section is EncoderSettings and "factory" in over:
        return over
    merged = dict(base)
    for key, value in over.items():
        if value is None and key in merged and not section.is_optional(key):
            continue
        # The key is replaced too, since it knows where its value was written.
        inherited = merged.pop(key, None)
        inner = section.section_under(key, over)
        merged[key] = merge(inherited, value, inner) if inner else value
    return merged


def inherit(defaults: Mapping[str, Any], behaviors: Mapping[str, Any]) -> dict[str, Any]:
    """Each behaviour's block merged over `default_settings`, as ML-Agents does it."""
    fixed = _fixed_at_the_defaults(defaults)
    # Under a recipe, values that nobody wrote must stay unset.
    signals = {key: value for key, value in fixed.items() if key == "reward_signals"}
    inherited = {}
    for name, behavior in behaviors.items():
        recipe = (isinstance(behavior, Mapping) and behavior.get("recipe")) or defaults.get("recipe")
        base = merge(signals if str(recipe).strip().lower() == "auto" else fixed, defaults, BehaviorSettings)
        inherited[name] = merge(_suited_to(behavior, base), behavior, BehaviorSettings)
    return inherited


def _suited_to(behavior: Any, base: Mapping[str, Any]) -> Mapping[str, Any]:
    """A behaviour with another algorithm takes only the hyperparameters that its own algorithm has."""
    learning = base.get("hyperparameters")
    if not isinstance(behavior, Mapping) or not isinstance(learning, Mapping) or behavior.get("trainer_type") is None:
        return base
    kept = set(hyperparameters_of(behavior["trainer_type"]).model_fields)
    if str(behavior["trainer_type"]).lower() == "poca":
        kept.remove("shared_critic")  # It changes what POCA's critic values, so it is never inherited.
    return {**base, "hyperparameters": {key: value for key, value in learning.items() if key in kept}}


def _fixed_at_the_defaults(defaults: Mapping[str, Any]) -> dict[str, Any]:
    """ML-Agents fills `default_settings` out before merging, so its derived values do not follow a behaviour's keys."""
    try:
        filled = BehaviorSettings.model_validate(defaults)
    except ValueError:
        # The caller validates `default_settings` again, and reports this.
        return {}
    derived = {"beta_schedule", "epsilon_schedule", "reward_signal_steps_per_update"}
    return {
        "trainer_type": filled.trainer_type,
        "hyperparameters": filled.hyperparameters.model_dump(include=derived),
        "reward_signals": {name: {} for name in filled.reward_signals.active()},
        "self_play": filled.self_play and {"team_change": filled.self_play.team_change},
    }
