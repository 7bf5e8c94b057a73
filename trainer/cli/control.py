"""The commands that steer a live run, one for each call of its control service."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trainer.cli import options, output
from trainer.cli.remote import Remote, remote_options


def _steering(name: str) -> Callable[[Callable[..., None]], click.Command]:
    def decorate(function: Callable[..., None]) -> click.Command:
        command = click.argument("run")(remote_options(options.as_json(function)))
        # Lets a value such as -9.8 through.
        return click.command(name, context_settings={"ignore_unknown_options": name == "set"})(command)

    return decorate


def _tell(as_json: bool, text: str, **result: Any) -> None:
    if as_json:
        output.print_json(result)
    else:
        output.say_lines([text])


@_steering("save")
def save(as_json: bool, **where: Any) -> None:
    """Have a live run write a checkpoint now."""
    reply = Remote(**where).live().save()
    _tell(as_json, f"Saved {reply.checkpoint}.", checkpoint=reply.checkpoint, steps=dict(reply.steps))


@_steering("pause")
def pause(as_json: bool, **where: Any) -> None:
    """Freeze a live run's games."""
    Remote(**where).live().pause()
    _tell(as_json, "Paused. Go on with `trainer unpause`.", state="paused")


@_steering("unpause")
def unpause(as_json: bool, **where: Any) -> None:
    """Let a paused run go on."""
    Remote(**where).live().unpause()
    _tell(as_json, "Going on.", state="training")


@_steering("stop")
def stop(as_json: bool, **where: Any) -> None:
    """Have a live run save, export and exit."""
    Remote(**where).live().stop()
    _tell(as_json, "The run is saving, and will then exit.", state="stopping")


@_steering("set")
@click.argument("parameter")
@click.argument("value", type=float)
def set_parameter(parameter: str, value: float, as_json: bool, **where: Any) -> None:
    """Set an environment parameter in a live run, in place of its lessons."""
    Remote(**where).live().set_parameter(parameter, value)
    _tell(as_json, f"{parameter} is now {value:g}.", parameter=parameter, value=value)


@_steering("pin")
@click.argument("model")
@click.option(
    "--share",
    type=float,
    default=0.1,
    show_default=True,
    help="Its share of the games; at 0 only the referee plays it.",
)
@click.option("--behavior", default="", help="The behaviour that faces it, where several have self-play.")
def pin(model: str, share: float, behavior: str, as_json: bool, **where: Any) -> None:
    """Give a live run a fixed opponent: an .onnx file, RUN, RUN@STEP, a .demo recording or python:MODULE:NAME."""
    # The trainer may have been started in another folder.
    if not where["address"] and os.path.exists(model):
        model = str(Path(model).absolute())
    Remote(**where).live().pin_opponent(model, share, behavior)
    _tell(as_json, f"{model} takes {share:.0%} of the games.", model=model, share=share)


COMMANDS = {str(command.name): command for command in (save, pause, unpause, stop, set_parameter, pin)}
