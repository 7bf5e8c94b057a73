"""Whether a config and a game fit what a run has stored, and whether its code may be imported."""

from collections.abc import Collection, Iterator

from mlagents_envs.base_env import BehaviorSpec

from trainer.config.settings import BehaviorSettings, Settings
from trainer.errors import SpecMismatch, TrainerError
from trainer.shell import quoted
from trainer.spec import PolicySpec, network_differences, spec_differences
from trainer.store.manifest import Manifest


def settings_differences(before: BehaviorSettings, after: BehaviorSettings) -> Iterator[str]:
    """Yields a line for each change that alters the shape or meaning of a stored tensor."""
    if before.trainer_type != after.trainer_type:
        yield f"trainer_type: {before.trainer_type} -> {after.trainer_type}"
    yield from network_differences(before.network_spec(), after.network_spec())
    for key in ("shared_critic", "flat_critic"):
        was_on, is_on = (getattr(settings.hyperparameters, key, False) for settings in (before, after))
        if was_on != is_on:
            yield f"{key}: {was_on} -> {is_on}"
    old, new = before.reward_signals.active(), after.reward_signals.active()
    if old.keys() != new.keys():
        yield f"reward_signals: {', '.join(old)} -> {', '.join(new)}"
    for name in old:
        if name == "extrinsic" or name not in new:
            continue
        changes = list(network_differences(old[name].network_settings.to_spec(), new[name].network_settings.to_spec()))
        for key in ("use_actions", "use_vail"):
            if getattr(old[name], key, None) != getattr(new[name], key, None):
                changes.append(f"{key}: {getattr(old[name], key)} -> {getattr(new[name], key)}")
        yield from (f"{name} {change}" for change in changes)


def require_compatible_settings(manifest: Manifest, settings: Settings, run: str) -> None:
    for behavior, entry in manifest.behaviors.items():
        wanted = settings.for_behavior(behavior)
        if wanted and (changes := list(settings_differences(entry.behavior_settings(), entry.resumed_with(wanted)))):
            raise TrainerError(
                f"the config does not fit what {behavior} was trained with (stored -> config: {'; '.join(changes)}).\n"
                f"Restore those settings, or start a new run from these weights with --initialize-from {quoted(run)}."
            )


def require_compatible_spec(behavior: str, stored: BehaviorSpec, live: BehaviorSpec, run: str, fatal: bool) -> None:
    if changes := spec_differences(stored, live):
        raise SpecMismatch(
            f"{behavior} was trained on other sensors or actions than the game now sends ({'; '.join(changes)}).\n"
            f"Restore them, or start a new run from these weights with --initialize-from {quoted(run)}.",
            fatal,
        )


def require_teachable(behavior: str, teacher: BehaviorSpec, live: BehaviorSpec) -> None:
    if changes := spec_differences(teacher, live):
        raise TrainerError(
            f"the teacher does not fit {behavior} (model -> scene: {'; '.join(changes)}).\n"
            "Connect the game that it was trained on."
        )


def unknown_behavior(behavior: str, known: list[str], fatal: bool) -> SpecMismatch:
    listed = ", ".join(f'"{name}"' for name in known)
    return SpecMismatch(
        f'the scene has the behaviour "{behavior}", but the config has only {listed}.\n'
        "Make Behavior Name, in the agent's Behavior Parameters, equal the name under `behaviors:`, "
        "or add default_settings.",
        fatal,
    )


def require_permission(
    spec: PolicySpec, allowed_code: Collection[str], where: object, settings: BehaviorSettings | None = None
) -> None:
    """Refuses an encoder that the user has not allowed. With `settings`, those of its reward signals count too."""
    factories = [spec.network.encoder_factory]
    if settings:
        factories += settings.encoder_factories()
    for factory in factories:
        if factory and factory not in allowed_code:
            raise TrainerError(
                f"{where} uses the encoder {factory}, and building it runs that code.\n"
                f"If you trust it, add --allow-code {factory}, or name it in your config."
            )
