"""`trainer eval`: plays models against each other."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from trainer.cli import options, output
from trainer.cli.match import match_command, open_match

GATE_FAILED = 3  # An error exits with 1, and a wrong command line with 2.


@match_command("eval", options.parameters, options.deterministic)
@click.argument("players", nargs=-1, required=True)
@options.count("--games", None, "The fewest for each pair (200); with --fail-below, the most (2000).")
@click.option("--fail-below", type=float, metavar="SCORE", help="Exit with status 3 if the first player scores less.")
@click.option(
    "--adapt", is_flag=True, help="Let models play that are older than some of the game's sensors or actions."
)
def command(players: tuple[str, ...], fail_below: float | None, adapt: bool, as_json: bool, **flags: Any) -> None:
    """Play each pair of players in both seats.

    A player is a run, RUN@STEP, RUN@best, an .onnx file, a .demo recording, python:MODULE:NAME, `random`, or the
    built-in game's `bot`.
    """
    from trainer.jobs.eval import default_games, evaluate

    flags["games"] = flags["games"] or default_games(fail_below)
    with open_match(flags) as match:
        result = evaluate(players, adapt, fail_below, match, shows_play=as_json)
    if as_json:
        output.print_json(result)
    else:
        _print(players[0], result)
    if "gate" in result and not result["gate"]["passed"]:
        sys.exit(GATE_FAILED)


def _print(player: str, result: Mapping[str, Any]) -> None:
    print_pairs(result["pairs"])
    if result.get("ranking"):
        output.say("")
        print_ranking(result["ranking"])
    for name, value in result.get("exploitability", {}).items():
        known = "not worked out: it needs a small game and no memory" if value is None else f"{value:.4f}"
        output.say(f"Exploitability of {name}: {known}")
    if gate := result.get("gate"):
        verdict, relation = ("Passed", "at least") if gate["passed"] else ("Failed", "below")
        doubt = "" if gate["is_sure"] else " It is too close to be sure; more --games would tell."
        scored = f"{player} scores {output.score_text(gate)} against {gate['against']}"
        output.say_lines([f"{verdict}: {scored}, which is {relation} {gate['threshold']:g}.{doubt}"])


def print_pairs(pairs: Sequence[Mapping[str, Any]]) -> None:
    rows = []
    rewards: dict[str, float] = {}
    for pair in pairs:
        players = pair["first"], pair["second"]
        if pair["wins"] is None:
            counts = ["-", "-", "-", f"{pair['score']:.3f}"]
            rewards.update(zip(players, pair["mean_rewards"], strict=True))
        else:
            counts = output.record_cells(pair)
        payoff = f"{pair['payoff']:+.3f} ± {pair['payoff_high'] - pair['payoff']:.3f}"
        rows.append([*players, *counts, f"{pair['low']:.3f} to {pair['high']:.3f}", payoff])
    output.print_table(["player", "against", "won", "drawn", "lost", "score", "95% interval", "payoff"], rows)
    if rewards:
        output.say_lines(["Mean reward: " + ", ".join(f"{name} {mean:.4g}" for name, mean in rewards.items()) + "."])


def print_ranking(ranking: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        [place, row["name"], f"{row['points']:+.0f}", f"{row['low']:+.0f} to {row['high']:+.0f}", f"{row['games']:,}"]
        for place, row in enumerate(ranking, 1)
    ]
    output.print_table(["rank", "player", "points from the first", "95% interval", "games"], rows)
