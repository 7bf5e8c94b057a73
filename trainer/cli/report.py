"""`trainer report`: runs as one page of charts."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainer.cli import options, output
from trainer.errors import TrainerError

if TYPE_CHECKING:
    from trainer.store.folder import RunFolder


@click.command("report")
@click.argument("runs", nargs=-1, required=True)
@click.option("--output", "target", type=options.FILE, metavar="FILE", help="Default: a file in the first run.")
@click.option("--open", "show", is_flag=True, help="Open it in the browser.")
@options.results_dir
@options.as_json
def command(runs: tuple[str, ...], target: Path | None, show: bool, results_dir: str, as_json: bool) -> None:
    """Write an HTML report that needs no network. Several runs are overlaid."""
    import webbrowser

    from trainer.report.content import report_content
    from trainer.report.curves import RunCurves
    from trainer.report.page import page
    from trainer.store.files import write_output
    from trainer.store.folder import file_name
    from trainer.store.lookup import find_run

    folders = {run: find_run(run, results_dir) for run in runs}
    content = report_content([(RunCurves(run, folder), _status(folder)) for run, folder in folders.items()])
    first, *others = folders.values()
    others_named = file_name("-".join(other.path.name for other in others))
    target = target or first.path / (f"report-with-{others_named}.html" if others else "report.html")
    write_output(target, page(content).encode())
    warnings = [warning for section in content["sections"] for warning in section["warnings"]]
    if as_json:
        output.print_json({"path": str(target), "warnings": warnings})
    else:
        output.say("\n".join([*warnings, f"The report is {target}"]))
    if show and not webbrowser.open(target.absolute().as_uri()):
        output.warn("no browser was found. Open the file yourself.")


def _status(folder: "RunFolder") -> dict[str, Any] | None:
    """A run that was killed before its first checkpoint has only curves."""
    from trainer.run.service.client import current_status

    try:
        return current_status(folder, output.warn)
    except TrainerError:
        return None
