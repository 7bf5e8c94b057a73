"""Fixed opponents that a user names: any model, or python:MODULE:NAME."""

from collections.abc import Collection

from mlagents_envs.base_env import BehaviorSpec

from trainer.config.sections.self_play import SCRIPT_PREFIX, script_of
from trainer.errors import TrainerError
from trainer.models.resolve import ModelLoader, ModelSource
from trainer.rollout.scripts import wanted_arguments
from trainer.rollout.sources import OnnxModel, PolicySource, Script

Rival = ModelSource | Script


def open_script(name: str) -> Script:
    """Imports python:MODULE:NAME now, so that a mistake in it shows before any game begins."""
    code = script_of(name) or ""
    module, _, function = code.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise TrainerError(
            f'"{name}" is not a script.\nFor the function camp in rivals.py, write {SCRIPT_PREFIX}rivals:camp.'
        )
    script = Script(module, function)
    try:
        wanted_arguments(name, script.load())
    except TrainerError:
        raise
    except Exception as error:
        raise TrainerError(f"importing {name} failed: {type(error).__name__}: {error}\nMend the script.") from error
    return script


def open_rival(name: str, loader: ModelLoader) -> Rival:
    """A stored run or a remote command may name a script, so it must be among the loader's allowed code."""
    if (code := script_of(name)) is None:
        return loader.open(name)
    _require_permission(name, code, loader.allow_code)
    return open_script(name)


def _require_permission(name: str, code: str, allowed_code: Collection[str]) -> None:
    if code not in allowed_code:
        raise TrainerError(
            f"playing against {name} runs that code.\n"
            f"If you trust it, start the trainer with --allow-code {code}, or pin it in your config."
        )


def players_for(rival: Rival, behaviors: dict[str, BehaviorSpec]) -> dict[str, PolicySource]:
    """Returns a player for each of these behaviours that the rival fits. Raises if there are some and it fits none."""
    if isinstance(rival, Script):
        return dict.fromkeys(behaviors, rival)
    models = {behavior: rival.compatible(behavior, spec) for behavior, spec in behaviors.items()}
    if behaviors and not any(models.values()):
        raise rival.mismatch(*next(iter(behaviors.items())))
    return {behavior: OnnxModel(model.data) for behavior, model in models.items() if model}
