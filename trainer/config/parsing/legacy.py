"""Layouts and key names from older releases of ML-Agents."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import partial
from typing import Any

from trainer.config.parsing.diagnostics import Diagnostics
from trainer.config.parsing.merge import as_block
from trainer.config.parsing.replaced_keys import REPLACEMENTS
from trainer.config.sections.base import Section
from trainer.config.sections.behavior import HYPERPARAMETER_KEYS, hyperparameters_of
from trainer.config.sections.scalars import Scalar, as_bool
from trainer.config.settings import (
    BehaviorSettings,
    CheckpointSettings,
    MemorySettings,
    NetworkSettings,
    Sampler,
    SelfPlaySettings,
    Settings,
)

_RENAMED: dict[tuple[type[Section], str], str] = {
    (SelfPlaySettings, "play_against_current_self_ratio"): "play_against_latest_model_ratio",
    (BehaviorSettings, "trainer"): "trainer_type",
    (BehaviorSettings, "pretraining"): "behavioral_cloning",
    (Settings, "parameter_randomization"): "environment_parameters",
}
_RETIRED: dict[type[Section], tuple[str, ...]] = {
    BehaviorSettings: ("framework", "output_path", "summary_path", "model_path", "graph_scope"),
    CheckpointSettings: ("save_freq", "lesson"),
}
# By a parameter that only this type of sampler has.
_SAMPLER_TYPES = {
    "value": "constant",
    "min_value": "uniform",
    "max_value": "uniform",
    "mean": "gaussian",
    "st_dev": "gaussian",
    "intervals": "multirangeuniform",
}
_FLAT_ONLY = ("trainer", "use_recurrent", "gamma", "use_curiosity", "curiosity_strength", "curiosity_enc_size")
_FLAT = frozenset({*_FLAT_ONLY, *HYPERPARAMETER_KEYS, *NetworkSettings.model_fields, *MemorySettings.model_fields})


def rename_old_keys(raw: Mapping[Any, Any], section: type[Section], diagnostics: Diagnostics) -> dict[Any, Any]:
    """Returns a copy of a block with old keys renamed and retired ones dropped, each with a message."""
    if section is Sampler:
        return _nest_sampler(raw, diagnostics)
    current = dict(raw)
    for key, value in raw.items():
        new = _RENAMED.get((section, key))
        if new and value is not None and raw.get(new) is None:
            diagnostics.warn(key, f"{key} is the old name of {new}, and is read as that.")
            current.pop(new, None)
            current[_renamed(key, new)] = current.pop(key)
        elif new or key in _RETIRED.get(section, ()):
            del current[key]
            if value is not None:
                instead = "" if key == "framework" else f" Its place is taken by {REPLACEMENTS[key]}."
                diagnostics.warn(key, f"{key} is from an older ML-Agents, and is ignored.{instead}")
        elif key == "curriculum" and section in (Settings, BehaviorSettings) and current.pop(key) is not None:
            diagnostics.mistake(key, "curriculum is in an old place. List lessons under environment_parameters.NAME.")
    return current


def _nest_sampler(raw: Mapping[Any, Any], diagnostics: Diagnostics) -> dict[Any, Any]:
    """Returns a sampler in today's layout. Older files have its parameters beside its type, or no type at all."""
    first = next((key for key in raw if key in _SAMPLER_TYPES), None)
    if first is None or "sampler_parameters" in raw:
        return dict(raw)
    diagnostics.warn(first, "this sampler is in an old layout, and is read as a sampler_type with sampler_parameters.")
    parameters = dict(raw)
    kind = parameters.pop("sampler_type", None) or parameters.pop("sampler-type", None) or _SAMPLER_TYPES[first]
    return {
        _renamed(first, "sampler_type"): "multirangeuniform" if kind == "multirange_uniform" else kind,
        _renamed(first, "sampler_parameters"): parameters,
    }


def is_flat(raw: Mapping[Any, Any]) -> bool:
    """Whether behaviours stand at the top level with all their keys side by side, as up to ML-Agents 0.16."""
    blocks = [value for key, value in raw.items() if key not in Settings.model_fields and isinstance(value, Mapping)]
    if raw.keys() & {"behaviors", "default_settings"}:
        return False
    if any(block.keys() & {"trainer_type", "hyperparameters", "network_settings"} for block in blocks):
        return False
    return any(block.keys() & _FLAT for block in blocks) or isinstance(raw.get("default"), Mapping)


def from_flat(raw: Mapping[Any, Any], diagnostics: Diagnostics) -> dict[Any, Any]:
    """Returns a flat config in today's layout. Each behaviour is complete, as `default` merged only one level deep."""
    diagnostics.warn(None, "is in the flat format of ML-Agents 0.16 and earlier, and was converted.")
    default = as_block(raw.get("default"))
    converted: dict[Any, Any] = {"behaviors": {}}
    for name, block in raw.items():
        if name in Settings.model_fields or not isinstance(block, Mapping | None):
            converted[name] = block
        elif name == "default":
            converted["default_settings"] = _nest(default, {}, diagnostics)
        else:
            converted["behaviors"][name] = _nest(block or {}, default, diagnostics)
    return converted


def _nest(behavior: Mapping[Any, Any], default: Mapping[Any, Any], diagnostics: Diagnostics) -> dict[Any, Any]:
    """Returns the nested block of one behaviour of a flat config."""
    inherited = {key: value for key, value in default.items() if key not in behavior}
    flat = {**inherited, **behavior}
    learning_keys = hyperparameters_of(flat.get("trainer")).model_fields
    # ML-Agents' own converter leaves these two linear, whatever the learning rate does.
    learning: dict[Any, Any] = {key: "linear" for key in ("beta_schedule", "epsilon_schedule") if key in learning_keys}
    network: dict[Any, Any] = {}
    memory: dict[Any, Any] = {}
    signals: dict[str, Any] = {"extrinsic": {}, "curiosity": {}}
    nested: dict[Any, Any] = {"hyperparameters": learning, "network_settings": network}
    switched_on = set()
    for key, value in flat.items():
        if key == "trainer":
            nested[_renamed(key, "trainer_type")] = value
        elif key in learning_keys:
            learning.pop(key, None)
            learning[key] = value
        elif key in NetworkSettings.model_fields:
            network[key] = value
        elif key in MemorySettings.model_fields:
            memory[key] = value
        elif key in ("use_recurrent", "use_curiosity"):
            if _is_on(key, value, diagnostics):
                switched_on.add(key)
        elif key == "gamma":
            signals["extrinsic"][key] = signals["curiosity"][key] = value
        elif key in ("curiosity_strength", "curiosity_enc_size"):
            signals["curiosity"][_renamed(key, "strength" if key == "curiosity_strength" else "encoding_size")] = value
        elif key in (*BehaviorSettings.model_fields, *_RETIRED[BehaviorSettings], "pretraining"):
            nested[key] = value
        elif key in HYPERPARAMETER_KEYS:
            if key in behavior:
                diagnostics.warn(key, "belongs to another trainer, and is ignored.", [str(key)])
        else:
            # The releases that read this format ignored unknown keys.
            advice = diagnostics.advice(key, partial(_flat_advice, str(key)))
            diagnostics.warn(key, f"is not a setting, and is ignored. {advice}".rstrip(), [str(key)])
    if "use_recurrent" in flat:
        network["memory"] = memory if "use_recurrent" in switched_on else None
    if "use_curiosity" not in switched_on:
        del signals["curiosity"]
    overruled = [key for key in flat if key == "gamma" or (key == "use_curiosity" and key in switched_on)]
    if "reward_signals" in nested and overruled:
        key = overruled[0]
        diagnostics.warn(key, f"is ignored, because reward_signals is given too. Use {REPLACEMENTS[key]}.", [key])
    nested.setdefault("reward_signals", signals)
    return nested


def _flat_advice(key: str) -> str:
    if key in REPLACEMENTS:
        return f"Its place is taken by {REPLACEMENTS[key]}."
    nearest = get_close_matches(key[:64], [*_FLAT, *BehaviorSettings.model_fields], n=1, cutoff=0)[0]
    return f"The nearest key is {nearest}."


def _is_on(key: str, value: object, diagnostics: Diagnostics) -> bool:
    try:
        return value is not None and as_bool(value)
    except ValueError as error:
        diagnostics.mistake(key, f"{error}.", [key])
        return False


def _renamed(key: object, name: str) -> str:
    return Scalar.at(name, key.line) if isinstance(key, Scalar) else name
