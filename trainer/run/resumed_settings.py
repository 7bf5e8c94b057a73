"""The settings with which a stored run goes on."""

from trainer.config.recipes import continued
from trainer.config.settings import BehaviorSettings, Settings
from trainer.errors import TrainerError
from trainer.store.manifest import BehaviorEntry, Manifest
from trainer.store.migrations import with_old_defaults


def settings_to_resume(manifest: Manifest, settings: Settings) -> Settings:
    """Returns `settings`, in which unset keys have the defaults and the user's own values that the run began with."""
    behaviors = dict(settings.behaviors)
    for behavior, entry in manifest.behaviors.items():
        if block := settings.for_behavior(behavior):
            try:
                carried = continued(_with_stored_keys(block, entry), entry.given_settings())
            except TrainerError as error:
                raise TrainerError(f"{behavior}: {error}") from None
            if carried is not block:
                behaviors[behavior] = carried
    return with_old_defaults(settings.model_copy(update={"behaviors": behaviors}), manifest.first_format)


def keeps_bluffing(block: BehaviorSettings, entry: BehaviorEntry) -> bool:
    """Whether the recipe has chosen for bluffing, which `block` does not mention. It may have come from --set."""
    is_stored = entry.settings["recipe"] == "auto" and entry.settings["bluffing"]
    return is_stored and "bluffing" not in block.model_fields_set


def _with_stored_keys(block: BehaviorSettings, entry: BehaviorEntry) -> BehaviorSettings:
    """Keeps what may have come from --set, and is part of what the agent has learned."""
    stored = entry.behavior_settings()
    kept = {key: getattr(stored, key) for key in ("reaction_time", "steadiness") if getattr(stored, key)}
    if keeps_bluffing(block, entry):
        kept["bluffing"] = True
    kept = {key: value for key, value in kept.items() if key not in block.model_fields_set}
    return block.model_copy(update=kept) if kept else block
