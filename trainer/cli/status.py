"""`trainer status`: how a live or a stored run stands."""

import json
from collections.abc import Mapping
from typing import Any

import click

from trainer.cli import options, output
from trainer.cli.remote import Remote, remote_options


@click.command("status")
@click.argument("run")
@click.option("--follow", is_flag=True, help="Keep printing until the run ends. With --json, one line each time.")
@remote_options
@options.as_json
def command(run: str, follow: bool, as_json: bool, **where: Any) -> None:
    """Show whether a run is improving, the model to ship, and its opponents."""
    remote = Remote(run, **where)
    if follow:
        for status in remote.live().watch():
            output.say_lines([json.dumps(status)] if as_json else _headline(status))
    elif as_json:
        output.print_json(_status(remote))
    else:
        _show(_status(remote))


def _status(remote: Remote) -> dict[str, Any]:
    from trainer.run.service.client import current_status

    return remote.live().status() if remote.address else current_status(remote.folder(), output.warn)


def _headline(status: Mapping[str, Any]) -> list[str]:
    from trainer.cli.display import summary_line

    return [summary_line(name, {}, status) for name in status["behaviors"]] or [f"{status['run']}: {status['state']}"]


def _show(status: Mapping[str, Any]) -> None:
    from trainer.cli.display import answers, duration, rating, time_split

    found = [line for name, entry in status["behaviors"].items() for line in answers(name, entry)]
    output.say_lines([f"{status['run']}: {status['state']}", *found, ""])
    rows = [
        [
            name,
            f"{entry['step']:,} of {entry['max_steps']:,}",
            entry["reward"],
            rating(entry),
            entry["pool"],
            duration(entry["eta_seconds"]),
        ]
        for name, entry in status["behaviors"].items()
    ]
    output.print_table(["behaviour", "step", "reward", "rating", "pool", "ETA"], rows)
    for name, entry in status["behaviors"].items():
        records = [(opponent["name"], opponent) for opponent in entry["opponents"]]
        records += [(f"anyone, as team {seat['team']}", seat) for seat in entry["seats"]]
        if records:
            output.say("")
            rows = [[label, *output.record_cells(record)] for label, record in records]
            output.print_table([f"{name} against", "won", "drawn", "lost", "score"], rows)
    output.say("")
    for parameter, lesson in status["lessons"].items():
        output.say_lines([f"{parameter}: lesson {lesson['number']}, {lesson['name']}"])
    output.say(f"Unrated games: {status['unrated_games']:,}. Time scale in training: {status['time_scale']:g}.")
    output.say(f"{time_split(status)} {status['advice']}")
