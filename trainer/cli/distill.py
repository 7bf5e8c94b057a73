"""`trainer distill`: a small model that plays as a large one does."""

from typing import Any

import click

from trainer.cli import options, output
from trainer.cli.process_setup import tune_process


@click.command("distill", cls=options.GameCommand)
@click.argument("run")
@click.option("--run-id", required=True, help="The new run.")
@click.option("--hidden-units", type=options.Count(1), default=32, show_default=True, help="The small model's width.")
@click.option("--num-layers", type=options.Count(1), help="Its layers. Default: as many as the teacher has.")
@click.option("--max-steps", type=options.Count(1), default=1_000_000, show_default=True, help="Steps to learn from.")
@click.option(
    "--games", type=options.Count(1), default=1000, show_default=True, help="Against the teacher, at the end."
)
@click.option("--force", is_flag=True, help="Move an earlier run of that name aside.")
@options.parameters
@options.results_dir
@options.game_options
@options.allow_code
@options.as_json
def command(run: str, run_id: str, max_steps: int, games: int, force: bool, results_dir: str, **params: Any) -> None:
    """Train a small model to play as a run's champion does."""
    from trainer.cli.display import Display
    from trainer.jobs.distill import distill
    from trainer.run.interrupts import stop_on_signals

    tune_process()
    game, network = options.game_overrides(params), {key: params[key] for key in ("hidden_units", "num_layers")}
    rules = params["parameters"], params["allow_code"]
    with Display(keep_stdout=True) as display, stop_on_signals(display) as stop:
        result = distill(run, run_id, network, max_steps, force, game, results_dir, games, *rules, stop, display)
    if params["as_json"]:
        output.print_json(result)
        return
    sides = {run_id: result["student"], result["against"]: result["teacher"]}
    rows = [[name, *(f"{figure:,}" for figure in cost.values())] for name, cost in sides.items()]
    output.print_table(["model", "bytes", "parameters", "multiply-adds per decision"], rows)
    scored = f"{run_id} scores {output.score_text(result)} against its teacher, in {result['games']:,} games."
    output.say_lines(["", scored, *result["files"].values()])
