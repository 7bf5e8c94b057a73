"""Turns a name such as `builtin:soccer` into a game."""

import importlib.util
import inspect
import os
import re
import shlex
import sys
from pathlib import Path

from mlagents_envs.base_env import BaseEnv

from trainer.errors import TrainerError
from trainer.filetypes import describe_file
from trainer.games.soccer.env import Soccer
from trainer.user_code import user_function, user_module

SOCCER = "builtin:soccer"
SOCCER_BOT = "python:trainer.games.soccer.bot:bot"


def make_game(spec: str, seed: int, areas: int | None = None) -> BaseEnv:
    """Returns the game, not yet reset. Without `areas` it has its own default number of arenas."""
    if areas is not None and areas < 1:
        raise TrainerError(f"a game needs at least one arena, not {areas}.")
    kind, _, name = spec.partition(":")
    seed %= 2**32  # The handshake's seed is signed, and numpy refuses a negative one.
    sizes = {} if areas is None else {"areas": areas}
    if spec == SOCCER:
        return Soccer(seed, **sizes)
    if kind == "openspiel" and name:
        _require_extra("pyspiel", "openspiel")
        from trainer.games.openspiel import OpenSpielGame

        return OpenSpielGame(name, seed, **sizes)
    if kind == "pettingzoo" and name:
        _require_extra("pettingzoo", "pettingzoo")
        from trainer.games.pettingzoo.env import PettingZooGame
        from trainer.games.pettingzoo.registry import registered_game

        return PettingZooGame(registered_game(name) if "/" in name else user_module(name), seed, **sizes)
    if kind == "python" and name.count(":") == 1:
        module, factory = name.split(":")
        return _own_game(module, factory, {"seed": seed, **sizes})
    raise TrainerError(
        f'"{spec}" is not a game. '
        f"Use {SOCCER}, openspiel:GAME, pettingzoo:ID, pettingzoo:MODULE or python:MODULE:FACTORY."
    )


def write_launcher(spec: str, path: Path) -> Path:
    """Writes a script that stands in for a Unity build, for `mlagents-learn --env`."""
    if sys.platform != "linux":
        raise TrainerError(
            "mlagents-learn starts a script only on Linux. Start it without --env, "
            f"then run: python -m trainer.games {spec} --mlagents-port 5004"
        )
    command = shlex.join([sys.executable, "-m", "trainer.games", spec])
    # A user's module is found in the present folder, wherever the trainer is started later.
    folder = f"cd {shlex.quote(os.getcwd())} || exit\n" if spec.startswith(("python:", "pettingzoo:")) else ""
    try:
        if path.is_file() and not _is_launcher(path):
            raise TrainerError(f"{path} is {describe_file(path)}, and would be lost. Move it, or choose another path.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\n{folder}exec {command} "$@"\n', encoding="utf-8")
        path.chmod(path.stat().st_mode | 0o111)
    except OSError as error:
        raise TrainerError(f"cannot write {path}: {error.strerror}.") from error
    return path


def _is_launcher(path: Path) -> bool:
    """Whether `write_launcher` wrote this file, and nobody has added to it."""
    with path.open("rb") as file:
        start = file.read(2**14)
    return bool(re.fullmatch(rb'#!/bin/sh\n(cd .* \|\| exit\n)?exec .* -m trainer\.games .* "\$@"\n', start))


def _require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise TrainerError(f'{extra} games need an extra. Run: pip install "selfplay-trainer[{extra}]"')


def _own_game(module: str, name: str, offered: dict[str, int]) -> BaseEnv:
    factory = user_function(module, name)
    parameters = inspect.signature(factory).parameters
    if "areas" in parameters and parameters["areas"].default is inspect.Parameter.empty:
        offered = {"areas": 1} | offered
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        offered = {key: value for key, value in offered.items() if key in parameters}
    env = factory(**offered)
    if not isinstance(env, BaseEnv):
        raise TrainerError(f"{module}:{name} must return an mlagents_envs BaseEnv, not {type(env).__name__}.")
    return env
