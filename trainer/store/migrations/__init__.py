"""Opens manifests of older formats, and keeps new defaults away from the runs that began in them."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from trainer.config.sections.base import Section
from trainer.config.settings import (
    BehaviorSettings,
    EnvSettings,
    MagnetSettings,
    OnPolicyHyperparameters,
    SacHyperparameters,
    SelfPlaySettings,
    Settings,
)
from trainer.spec import NetworkSpec
from trainer.store.migrations.results import upgrade_results

Block = TypeVar("Block", bound=Section)

FORMAT_VERSION = 3
# By format: each key that the next format added or gave another default, at the value that means what it meant then.
OLD_DEFAULTS: Mapping[int, Mapping[type, Mapping[str, Any]]] = {
    1: {
        EnvSettings: {"float_image_order": "hwc"},
        BehaviorSettings: {"recipe": "mlagents", "bluffing": False, "board": None},
        OnPolicyHyperparameters: {"max_grad_norm": None, "normalize_returns": False, "log_barrier": 0.0},
        MagnetSettings: {"span": 0.0, "strength_end": None},
        SelfPlaySettings: {"relative_margin": False, "referee_share": 0.0},
        NetworkSpec: {"board": None},
    },
    2: {
        BehaviorSettings: {"board_order": "planes", "reaction_time": 0, "steadiness": 0.0},
        OnPolicyHyperparameters: {
            "extra_updates": False,
            "novelty": 0.0,
            "contempt": 0.0,
            "settling": 0.0,
            "steered": (),
        },
        SelfPlaySettings: {"partners": 0.0, "strangers": 0},
        SacHyperparameters: {
            "extra_updates": False,
            "normalize_returns": False,
            "noise_span": 1,
            "novelty": 0.0,
            "n_step": 1,
            "policy_delay": 1,
            "flat_critic": False,
            "steered": (),
        },
        NetworkSpec: {"board_order": "planes", "reaction_time": 0, "steadiness": 0.0},
    },
}


def migrate(body: dict[str, Any]) -> None:
    """Writes the keys that a manifest's format lacked into it, at their old values."""
    version = body["format_version"]
    body.setdefault("first_format", version)
    if version < 3:
        upgrade_results(body)
        body["status"] = dict.fromkeys(("total_seconds", "busy_seconds"), body["status"]["seconds"]) | body["status"]
    _fill(body["settings"], Settings, version)
    for entry in body["behaviors"].values():
        entry["spec"]["network"] = _old_defaults(NetworkSpec, version) | entry["spec"]["network"]
    for stored in (*body["settings"]["behaviors"].values(), *(e["settings"] for e in body["behaviors"].values())):
        _fill(stored, BehaviorSettings, version)


def with_old_defaults(block: Block, first_format: int) -> Block:
    """Returns the block for a resume: its unset keys take the defaults of the format in which the run began."""
    old = _old_defaults(type(block), first_format)
    changes = {
        key: value for key, value in old.items() if key not in block.model_fields_set and getattr(block, key) != value
    }
    for key, value in block:
        if isinstance(value, Section):
            changes[key] = with_old_defaults(value, first_format)
        elif key == "behaviors":
            changes[key] = {name: with_old_defaults(behavior, first_format) for name, behavior in value.items()}
    return block.model_copy(update=changes)


def _old_defaults(kind: type, version: int) -> dict[str, Any]:
    """Returns the defaults of a format that have changed since. Where one changed twice, the earlier value wins."""
    tables = (OLD_DEFAULTS[later].get(kind, {}) for later in reversed(range(version, FORMAT_VERSION)))
    return {key: value for table in tables for key, value in table.items()}


def _fill(stored: dict[str, Any], section: type[Section], version: int) -> None:
    stored |= to_jsonable_python(_old_defaults(section, version)) | stored
    for key, value in stored.items():
        if isinstance(value, dict) and (inner := section.section_under(key, stored)):
            _fill(value, inner, version)
