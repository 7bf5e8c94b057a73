"""Options that several commands share."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, readable=False)


class Count(click.IntRange):
    """A whole number, which may be written as in a config: 5e6 or 5_000_000."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with suppress(ValueError):
            value = int(float(value)) if float(value).is_integer() and float(value) < 2**53 else value
        return super().convert(value, param, ctx)


class Assignment(click.ParamType):
    name = "KEY=VALUE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, str]:
        key, equals, text = value.partition("=")
        if not (key.strip() and equals and text.strip()):
            self.fail(f"{value!r} is not of the form KEY=VALUE.", param, ctx)
        return key.strip(), text.strip()


def assignments(flag: str, name: str, text: str, may_repeat: bool = True) -> Callable[[Command], Command]:
    """Returns a KEY=VALUE option that may be given many times. The command gets a dictionary of the last values."""

    def collect(ctx: click.Context, param: click.Parameter, pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
        if not may_repeat and len(dict(pairs)) < len(pairs):
            raise click.BadParameter("a key is given twice. Give all its values at once.")
        return dict(pairs)

    return click.option(flag, name, type=Assignment(), multiple=True, callback=collect, help=text)


def count(flag: str, default: int | None, text: str, **more: Any) -> Callable[[Command], Command]:
    """Returns an option that takes a whole number of at least 1."""
    return click.option(flag, type=Count(1), default=default, show_default=True, help=text, **more)


def listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


set_keys = assignments("--set", "set_keys", "Set a key of the config, as in hyperparameters.beta=0.01.")
parameters = assignments("--param", "parameters", "Set an environment parameter.")
deterministic = click.option("--deterministic", is_flag=True, help="Always take the likeliest action.")
recipe = click.option("--recipe", type=click.Choice(["auto"]), help="Have the trainer choose every tuning key.")
results_dir = click.option("--results-dir", default="results", show_default=True, help="The folder that holds runs.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
allow_code = click.option(
    "--allow-code", multiple=True, metavar="MODULE:FACTORY", help="Let a stored run import this encoder or rival."
)

# Each flag's help and type, by the config section that it overrides.
_GAME_FLAGS: Mapping[str, Mapping[str, tuple[Any, str]]] = {
    "env_settings": {
        "env_path": (str, "A build, or builtin:soccer, openspiel:GAME, pettingzoo:MODULE. Default: the editor."),
        "num_envs": (int, "How many players to launch."),
        "num_areas": (int, "How many arenas each player should make."),
        "port": (int, "Where the editor and hand-started games connect. Default: 5004 without --env."),
        "base_port": (int, "Player i connects to this port + i; 0 takes any free port."),
        "host": (str, "Listen for games on this address, and not on loopback."),
        "seed": (int, "Seeds the run and the games."),
        "timeout_wait": (int, "Seconds to wait for a launched player and, except in training, for Play."),
        "max_lifetime_restarts": (int, "Restarts allowed for each player; -1 for no limit."),
        "restarts_rate_limit_n": (int, "Restarts allowed for each player in one period; -1 for no limit."),
        "restarts_rate_limit_period_s": (int, "That period, in seconds."),
    },
    "evaluation": {
        "result": (str, "What decides a game: final_reward, episode_reward or group_reward. Default: it is learned."),
        "draw_margin": (float, "Results closer than this are a draw. Default: it is learned."),
    },
    "engine_settings": {
        "no_graphics": (bool, "Launch players without graphics."),
        "no_graphics_monitor": (bool, "Launch all players but the first without graphics."),
        "time_scale": (float, "How many times faster than real time the game runs."),
        "width": (int, "Width of a player's window."),
        "height": (int, "Height of a player's window."),
        "quality_level": (int, "Unity's graphics quality level."),
        "target_frame_rate": (int, "Unity's Application.targetFrameRate."),
        "capture_frame_rate": (int, "Unity's Time.captureFramerate."),
    },
}


class GameCommand(click.Command):
    """Everything after --env-args belongs to the game, whatever it looks like."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = next((k for k, arg in enumerate(args) if arg.partition("=")[0] == "--env-args"), len(args))
        rest = super().parse_args(ctx, args[:at])
        ctx.params["env_args"] = [*args[at].split("=", 1)[1:], *args[at + 1 :]] if at < len(args) else None
        return rest


def game_command(name: str, *shared: Callable[[Any], Any]) -> Callable[[Callable[..., None]], click.Command]:
    """Declares a command that plays a game. After its own flags come the game's, and then the `shared` ones."""

    def declare(function: Callable[..., None]) -> click.Command:
        command = click.command(name, cls=GameCommand)(function)
        for flags in _GAME_FLAGS.values():
            for key, (kind, text) in flags.items():
                flag = "--env" if key == "env_path" else "--" + key.replace("_", "-")
                click.option(flag, key, type=kind, is_flag=kind is bool, default=None, help=text)(command)
        click.option("--env-args", metavar="...", help="All that follows goes to each player.")(command)
        for option in shared:
            option(command)
        return command

    return declare


def game_overrides(flags: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the game's flags by config section, with None for each that was not given."""
    overrides = {section: {key: flags[key] for key in keys} for section, keys in _GAME_FLAGS.items()}
    overrides["env_settings"]["env_args"] = flags["env_args"]
    return overrides
