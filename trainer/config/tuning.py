"""Which keys are tuning, and so the recipe's to decide. All others describe the game or the job."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from trainer.config.sections.behavior import HYPERPARAMETER_KEYS, BehaviorSettings

NETWORK_KEYS = ("normalize", "hidden_units", "num_layers", "vis_encode_type", "goal_conditioning_type")
_LEAGUE = ("save_steps", "team_change", "swap_steps", "window", "keep_old", "play_against_latest_model_ratio")
# A key maps to the tuning keys within its block, or to None if it is one itself.
_TUNING: Mapping[str, Any] = {
    "trainer_type": None,
    "time_horizon": None,
    "hyperparameters": dict.fromkeys(HYPERPARAMETER_KEYS),
    "network_settings": dict.fromkeys((*NETWORK_KEYS, "memory")),
    "reward_signals": {"extrinsic": {"gamma": None}},
    "self_play": dict.fromkeys((*_LEAGUE, "matchmaking", "learn_from_latest", "partners", "strangers")),
}
# A file's gamma and memory say something of its game, which its author knows better than a recipe can find out.
_REPLACED_BY_FLAG = {key: inner for key, inner in _TUNING.items() if key != "reward_signals"}
_REPLACED_BY_FLAG["network_settings"] = dict.fromkeys(NETWORK_KEYS)


def as_written(block: BehaviorSettings) -> dict[str, Any]:
    """Returns plain data with every default written out, except for the keys that a recipe has yet to decide."""
    plain = block.model_dump(mode="json")
    if block.recipe == "auto":
        _drop_unset(plain, block, _TUNING)
    return plain


def is_undecided(block: BehaviorSettings) -> bool:
    return as_written(block) != block.model_dump(mode="json")


def only_tuning(raw: Mapping[str, Any], tuning: Mapping[str, Any] = _TUNING) -> dict[str, Any]:
    """Returns a copy of a behaviour's block with nothing but its tuning keys."""
    return {
        key: only_tuning(value, tuning[key]) if tuning[key] and isinstance(value, Mapping) else value
        for key, value in raw.items()
        if key in tuning
    }


def without_tuning(
    raw: Mapping[str, Any],
    tuning: Mapping[str, Any] = _REPLACED_BY_FLAG,
    keep: Callable[[str, Any], bool] = lambda key, value: False,
) -> dict[str, Any]:
    """Returns a copy of a behaviour's block without the keys that `--recipe auto` replaces, unless `keep` is true."""
    kept = {}
    for key, value in raw.items():
        inner = tuning.get(key)
        if inner and isinstance(value, Mapping):
            kept[key] = without_tuning(value, inner, keep)
        elif key not in tuning or keep(key, value) or (inner and value is not None):
            kept[key] = value
    return kept


def tuning_keys(raw: Mapping[str, Any], tuning: Mapping[str, Any] = _REPLACED_BY_FLAG) -> Iterator[str]:
    """Yields the keys of a behaviour's block that `--recipe auto` replaces."""
    for key, value in raw.items():
        if key in tuning and value is not None:
            if not tuning[key]:
                yield key
            elif isinstance(value, Mapping):
                yield from tuning_keys(value, tuning[key])


def _drop_unset(plain: dict[str, Any], section: Any, tuning: Mapping[str, Any]) -> None:
    for key in tuning.keys() & plain.keys():
        if tuning[key] and plain[key] is not None:
            _drop_unset(plain[key], getattr(section, key), tuning[key])
        elif key not in section.model_fields_set and key != "extrinsic":  # No signal is a choice of the user's.
            del plain[key]
        elif isinstance(plain[key], dict):  # One key of a block such as `magnet` leaves the others to the recipe.
            plain[key] = getattr(section, key).model_dump(mode="json", exclude_unset=True)
