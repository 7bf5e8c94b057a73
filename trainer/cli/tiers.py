"""`trainer tiers`: a model for each difficulty level."""

from pathlib import Path
from typing import Any

import click

from trainer.cli import options, output


def _scores(ctx: click.Context, param: click.Parameter, text: str) -> list[float]:
    try:
        return [float(part) for part in options.listed(text)]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers, such as 0.1,0.25,0.4.") from None


@click.command("tiers", cls=options.GameCommand)
@click.argument("run")
@click.option("--scores", default="0.1,0.25,0.4", show_default=True, callback=_scores, help="Against the champion.")
@click.option("--output", "folder", type=options.FILE, default="tiers", show_default=True, help="The models' folder.")
@click.option("--games", type=options.Count(1), default=2000, show_default=True, help="To measure each level.")
@options.parameters
@options.results_dir
@options.game_options
@options.allow_code
@options.as_json
def command(run: str, scores: list[float], folder: Path, games: int, results_dir: str, **params: Any) -> None:
    """Make an .onnx file for each difficulty level."""
    from trainer.cli.display import Display
    from trainer.jobs.tiers import tiers
    from trainer.run.interrupts import stop_on_signals

    display, game, code = Display(keep_stdout=True), options.game_overrides(params), params["allow_code"]
    with stop_on_signals(display) as stop:
        result = tiers(run, scores, folder, game, results_dir, games, params["parameters"], code, stop, display)
    if params["as_json"]:
        output.print_json(result)
        return
    rows = [
        [
            f"{tier['target']:g}",
            output.score_text(tier) + ("" if tier["reached"] else ", not reached"),
            f"{tier['deterministic']['score']:.3f}" + ("" if tier["deterministic"]["keeps_level"] else ", differs"),
            f"{tier['base']} at temperature {tier['temperature']:g}",
            tier["path"],
        ]
        for tier in result["tiers"]
    ]
    output.print_table(["target", f"score against {result['champion']}", "deterministic", "made from", "file"], rows)
