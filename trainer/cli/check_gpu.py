"""`trainer check-gpu`: whether a GPU learns as the CPU does."""

import click

from trainer.cli import options, output
from trainer.errors import TrainerError


@click.command("check-gpu")
@click.option("--torch-device", metavar="DEVICE", default="cuda", show_default=True, help="cuda, cuda:1 or mps.")
@options.as_json
def command(torch_device: str, as_json: bool) -> None:
    """Check that a GPU learns, resumes and exports as the CPU does. Needs no game."""
    from trainer.cli.display import Display
    from trainer.config.loader import load_settings
    from trainer.jobs.check_gpu import check_gpu

    device = load_settings(None, {"torch_settings": {"device": torch_device}}).settings.torch_settings.device
    result = check_gpu(device or torch_device, Display(keep_stdout=True))
    if as_json:
        output.print_json(result)
    else:
        rows = [[c["case"], c["check"], c["difference"], "ok" if c["passed"] else "FAILED"] for c in result["checks"]]
        output.print_table(["case", "check", "relative difference", ""], rows)
    if not result["passed"]:
        raise TrainerError(f"{result['device']} does not agree with the CPU.\nTrain with --torch-device cpu.")
