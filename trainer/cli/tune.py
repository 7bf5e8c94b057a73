"""`trainer tune`: searches for better settings."""

from pathlib import Path
from typing import Any

import click

from trainer.cli import options, output
from trainer.cli.process_setup import tune_process

_OWN = ("run_id", "results_dir", "search", "budget", "max_steps", "games", "jobs", "ray", "output")


@click.command("tune", cls=options.GameCommand)
@click.argument("config", type=options.FILE)
@click.option("--run-id", default="tune", show_default=True, help="The search's folder. One that is there goes on.")
@click.option("--results-dir", help="The folder that holds runs. Default: the config's, or results.")
@options.assignments("--search", "search", "Search this key, over LOW..HIGH or a,b,c.", may_repeat=False)
@click.option("--budget", type=options.Count(1), metavar="STEPS", help="For all trials. Default: 8 times max_steps.")
@click.option("--max-steps", type=options.Count(1), metavar="N", help="The length of a whole trial.")
@click.option("--games", type=options.Count(1), default=400, show_default=True, help="For each trial in a tournament.")
@click.option("--jobs", type=options.Count(1), default=1, show_default=True, help="Trials side by side.")
@click.option("--ray", metavar="ADDRESS", help="Run the trials on this Ray cluster, or on `local`.")
@click.option("--output", type=options.FILE, help="The winning YAML. Default: best.yaml in the search's folder.")
@options.recipe
@options.set_keys
@options.game_options
@options.as_json
def command(config: Path, **params: Any) -> None:
    """Search for settings that beat a config's, and write the winning YAML."""
    from trainer.cli.display import Display
    from trainer.config.loader import ASSIGNMENTS
    from trainer.jobs.tuning.tune import TuneOptions, describe, tune
    from trainer.run.interrupts import stop_on_signals

    tune_process()
    overrides = options.game_overrides(params) | {
        "behavior": {"recipe": params["recipe"]},
        ASSIGNMENTS: params["set_keys"],
    }
    with Display(keep_stdout=True) as display, stop_on_signals(display) as stop:
        result = tune(config, overrides, TuneOptions(**{name: params[name] for name in _OWN}), stop, display)
    if params["as_json"]:
        output.print_json(result)
        return
    rows = [
        [
            *(row["trial"], row["round"], f"{row['steps']:,}"),
            "failed" if row["error"] else "{points:.0f} ({low:.0f} to {high:.0f})".format(**row),
            describe(row["values"]),
        ]
        for row in result["trials"]
    ]
    output.print_table(["trial", "last round", "steps", "points behind that round's best", "settings"], rows)
    scored = f"{result['challenger']} scores {output.score_text(result)} against"
    if result["beats_start"]:
        lines = [f"Trial {scored} the starting config.", f"Its settings are in {result['path']}."]
    else:
        lines = [
            f"Nothing beat the starting config: at best, trial {scored} it.",
            f"{result['path']} keeps its settings.",
        ]
    output.say_lines(["", *lines])
