"""`trainer check`: reads a config as `trainer serve` would, with no game."""

from pathlib import Path

import click

from trainer.cli import options, output
from trainer.errors import TrainerError


@click.command("check")
@click.argument("config", required=False, type=options.FILE)
@options.recipe
@options.set_keys
@click.option("--json", "as_json", is_flag=True, help="Print the settings as JSON.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of config files, for editors.")
def command(config: Path | None, recipe: str | None, set_keys: dict[str, str], as_json: bool, schema: bool) -> None:
    """Check a config and print its resolved settings.

    Needs no game, no GPU and none of the files that the config names.
    """
    from trainer.config.docs.json_schema import json_schema
    from trainer.config.loader import ASSIGNMENTS, dump_settings, load_settings
    from trainer.config.memory_estimate import require_memory_for_config
    from trainer.config.warnings import missing_paths

    if schema:
        if config is not None:
            raise TrainerError("--schema takes no config. Leave out one of the two.")
        output.print_json(json_schema())
        return
    if config is None:
        raise TrainerError("Name the config to check, as in: trainer check selfplay.yaml")
    loaded = load_settings(config, {"behavior": {"recipe": recipe}, ASSIGNMENTS: set_keys})
    require_memory_for_config(loaded.settings)
    if as_json:
        output.print_json(loaded.settings.to_plain())
    else:
        output.say(dump_settings(loaded.settings).rstrip("\n"))
    # Last, so that they are still on the screen after a long listing.
    for warning in (*loaded.warnings, *(f"{config}: {need}" for need in missing_paths(loaded.settings))):
        output.warn(warning)
