"""`--set KEY=VALUE`: puts values where a file would hold them, so that they are checked as a file's are."""

from collections.abc import Collection, Mapping
from typing import Any

from trainer.config.parsing.diagnostics import Diagnostics, Flag
from trainer.config.parsing.yaml_reader import MAX_DEPTH, parse
from trainer.config.sections.scalars import shown
from trainer.config.settings import BehaviorSettings, ParameterSettings, Sampler, Settings

# The keys that may follow a name, which tells where a name with dots in it ends.
_BELOW_A_NAME = {
    "behaviors": BehaviorSettings.model_fields.keys(),
    "environment_parameters": ParameterSettings.model_fields.keys() | Sampler.model_fields.keys(),
}


def assigned(raw: dict[str, Any], assignments: Mapping[str, Any], diagnostics: Diagnostics) -> dict[str, Any]:
    """A key that does not begin at the file's top level is set in every behaviour. Text is read as YAML."""
    for key, written in assignments.items():
        path = key.split(".")
        if not all(path) or len(path) > MAX_DEPTH:
            diagnostics.refuse(Flag(key), f"{shown(key)} is not a key. Write one as in hyperparameters.beta=0.01.")
        value = _from_flag(parse(f"{written}\n", Diagnostics(f"--set {key}")) if isinstance(written, str) else written)
        behaviors = raw["behaviors"] if isinstance(raw.get("behaviors"), Mapping) else {}
        if path[0] in _BELOW_A_NAME and path[1:]:
            path = _with_whole_name(path, behaviors if path[0] == "behaviors" else ())
            if path[0] == "behaviors" and behaviors and path[1] not in behaviors:
                diagnostics.warn(Flag(key), f"adds the behaviour {shown(path[1])} to {', '.join(behaviors)}.")
        places: list[list[str]] = [[]]
        if path[0] not in Settings.model_fields:
            places = [["behaviors", name] for name in behaviors]
            places += [["default_settings"]] if raw.get("default_settings") is not None or not places else []
        for place in places:
            raw = _placed(raw, [*place, *path], value)
    return raw


def _with_whole_name(path: list[str], names: Collection[str]) -> list[str]:
    ends = range(2, len(path) + 1)
    known = (end for end in reversed(ends) if ".".join(path[1:end]) in names)
    before_a_key = (end for end in ends[:-1] if path[end] in _BELOW_A_NAME[path[0]])
    end = next(known, None) or next(before_a_key, 2 if path[0] == "behaviors" else len(path))
    return [path[0], ".".join(path[1:end]), *path[end:]]


def _placed(block: Any, path: list[str], value: Any) -> Any:
    """A copy, since a block may be shared through an alias."""
    if not path:
        return value
    copy = dict(block) if isinstance(block, Mapping) else {}
    if not path[1:]:
        copy.pop(path[0], None)  # A key knows where its value was written.
    copy[Flag(path[0])] = _placed(copy.get(path[0]), path[1:], value)
    return copy


def _from_flag(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {Flag(key): _from_flag(inner) for key, inner in value.items()}
    return [_from_flag(inner) for inner in value] if isinstance(value, list) else value
