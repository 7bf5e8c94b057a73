"""`trainer tiers`: a model for each difficulty level."""

from pathlib import Path
from typing import Any

import click

from trainer.cli import options, output
from trainer.cli.match import match_command, open_match


def _scores(ctx: click.Context, param: click.Parameter, text: str) -> list[float]:
    try:
        return [float(part) for part in options.listed(text)]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers, such as 0.1,0.25,0.4.") from None


def _made_from(tier: dict[str, Any]) -> str:
    handicaps = {
        "reaction_time": "{:.1f} decisions late",
        "lapses": "absent {:.0%} of the time",
        "aim_error": "aim off by {:.0%}",
    }
    return ", ".join([tier["base"], *(text.format(tier[key]) for key, text in handicaps.items() if tier[key])])


@match_command("tiers", options.parameters)
@click.argument("run")
@click.option("--scores", default="0.1,0.25,0.4", show_default=True, callback=_scores, help="Against the champion.")
@click.option("--output", "folder", type=options.FILE, default="tiers", show_default=True, help="The models' folder.")
@options.count("--games", 2000, "To measure each level.")
def command(run: str, scores: list[float], folder: Path, as_json: bool, **flags: Any) -> None:
    """Make an .onnx file for each difficulty level.

    RUN is a run of this trainer or of ML-Agents, or an .onnx file.
    """
    from trainer.jobs.tiers import tiers

    with open_match(flags) as match:
        result = tiers(run, scores, folder, match)
    if as_json:
        output.print_json(result)
        return
    rows = []
    for tier in result["tiers"]:
        score = output.score_text(tier) + ("" if tier["reached"] else ", not reached")
        fixed = f"{tier['deterministic']['score']:.3f}" + ("" if tier["deterministic"]["keeps_level"] else ", differs")
        rows.append([f"{tier['target']:g}", score, fixed, _made_from(tier), tier["path"]])
    output.print_table(["target", f"score against {result['champion']}", "deterministic", "made from", "file"], rows)
