"""`trainer report`: runs as one page of charts."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trainer.cli import options, output

if TYPE_CHECKING:
    from trainer.report.curves import RunCurves
    from trainer.store.folder import RunFolder


@click.command("report")
@click.argument("runs", nargs=-1, required=True)
@click.option("--output", "target", type=options.FILE, metavar="FILE", help="Default: a file in the first run.")
@click.option("--open", "show", is_flag=True, help="Open it in the browser.")
@options.results_dir
@options.as_json
def command(runs: tuple[str, ...], target: Path | None, show: bool, results_dir: str, as_json: bool) -> None:
    """Write an HTML report that needs no network. It can hold several runs."""
    import webbrowser

    from trainer.jobs.export import write_over
    from trainer.report.content import report_content
    from trainer.report.page import page
    from trainer.report.states import status_to_show
    from trainer.run.service.client import current_status
    from trainer.store.files import write_output
    from trainer.store.folder import file_name
    from trainer.store.lookup import find_run

    folders = _by_label({run: find_run(run, results_dir) for run in runs})
    shown = [(_curves(run, folder), status_to_show(folder, current_status)) for run, folder in folders.items()]
    content = report_content(shown)
    first, *others = folders.values()
    others_named = file_name("-".join(other.path.name for other in others))
    if target:
        write_over(target, page(content).encode(), output.warn)
    else:
        target = first.path / (f"report-with-{others_named}.html" if others else "report.html")
        write_output(target, page(content).encode())
    warnings = [note for _, status in shown for note in status["notes"]]
    warnings += [warning for section in content["sections"] for warning in section["warnings"]]
    warnings += [warning for section in content["sections"] for warning in section["play"]["warnings"]]
    if as_json:
        output.print_json({"path": str(target), "warnings": warnings})
    else:
        output.say("\n".join([*warnings, f"The report is {target}"]))
    if show and not webbrowser.open(target.absolute().as_uri()):
        output.warn("no browser was found. Open the file yourself.")


def _by_label(folders: dict[str, "RunFolder"]) -> dict[str, "RunFolder"]:
    """Returns the folders by label. One given by its path goes by its name, unless two would then share one."""
    short = {folder.path.resolve().name if Path(run) == folder.path else run: folder for run, folder in folders.items()}
    return short if len(short) == len(folders) else folders


def _curves(run: str, folder: "RunFolder") -> "RunCurves":
    from trainer.report.curves import RunCurves
    from trainer.report.event_files import event_records

    curves = RunCurves(run, folder)
    if not folder.history.exists():
        curves.add(event_records(folder))
    return curves
