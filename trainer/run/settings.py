"""Settings for a start: the user's config, or what a stored run was trained with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trainer.config.loader import Overrides, load_settings, settings_from_plain
from trainer.config.schema import Settings
from trainer.run.observer import Observer
from trainer.run.start import run_folder
from trainer.store.checkpoints import readable_checkpoints
from trainer.unity.executable import BUNDLED_GAMES


def stored_game(stored: Mapping[str, Any], overrides: Overrides, observer: Observer) -> dict[str, Any]:
    """The `env_settings` that carry over. A stored file never chooses a program to run, or an address to listen on."""
    env = stored["env_settings"]
    carried = {name: env[name] for name in ("num_areas", "float_image_order")}
    if overrides.get("env_settings", {}).get("env_path") or not env["env_path"]:
        return carried
    if env["env_path"].startswith(BUNDLED_GAMES):
        return carried | {name: env[name] for name in ("env_path", "env_args", "num_envs", "base_port")}
    observer.notice(f"This run was trained on {env['env_path']}. To launch that again, pass it with --env.")
    return carried


def settings_for_start(
    config: Path | None, overrides: Overrides, max_steps: int | None, observer: Observer
) -> tuple[Settings, bool]:
    """Also returns whether the user wrote them. A stored run that is resumed with no config brings its own."""
    loaded = load_settings(config, overrides, max_steps)
    start, from_user = loaded.settings.checkpoint_settings, True
    if config is None and (start.resume or start.inference):
        if checkpoint := next(readable_checkpoints(run_folder(loaded.settings)), None):
            stored, from_user = checkpoint.manifest.settings, False
            plain = {name: stored[name] for name in ("default_settings", "environment_parameters", "engine_settings")}
            plain["behaviors"] = stored["behaviors"] | {n: e.settings for n, e in checkpoint.manifest.behaviors.items()}
            plain["env_settings"] = stored_game(stored, overrides, observer)
            plain["checkpoint_settings"] = {"save_every_s": stored["checkpoint_settings"]["save_every_s"]}
            loaded = settings_from_plain(plain, overrides, max_steps)
    for warning in loaded.warnings:
        observer.warn(warning)
    return loaded.settings, from_user
