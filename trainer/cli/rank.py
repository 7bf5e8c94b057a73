"""`trainer rank`: finds the strongest of the models that runs have stored."""

from typing import Any

import click

from trainer.cli import options, output
from trainer.cli.eval import print_ranking


@click.command("rank", cls=options.GameCommand)
@click.argument("runs", nargs=-1, required=True)
@click.option("--games", type=options.Count(1), default=400, show_default=True, help="For each pair of finalists.")
@options.deterministic
@options.results_dir
@options.game_options
@options.allow_code
@options.as_json
def command(
    runs: tuple[str, ...], games: int, deterministic: bool, results_dir: str, as_json: bool, **params: Any
) -> None:
    """Play a tournament among the stored models of runs, and name the best."""
    from trainer.cli.display import Display
    from trainer.jobs.rank import rank
    from trainer.run.interrupts import stop_on_signals

    display, game = Display(keep_stdout=True), options.game_overrides(params)
    with stop_on_signals(display) as stop:
        result = rank(runs, game, results_dir, games, deterministic, params["allow_code"], stop, display)
    if as_json:
        output.print_json(result)
        return
    print_ranking(result["ranking"])
    doubt = "" if result["is_clear"] else " Those whose interval reaches 0 may be as good; more --games would tell."
    output.say_lines(["", f"The winner is {result['winner']}.{doubt}", *result["files"].values()])
