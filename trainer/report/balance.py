"""The tables of `trainer balance`, for the terminal and as a page that needs no script."""

from collections.abc import Iterator, Mapping
from html import escape
from importlib.resources import files
from itertools import groupby
from typing import Any, NamedTuple

_MOST_STATS = 12


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    scores: list[list[float | None]] | None = None  # behind a matrix's cells


def _score(figures: Mapping[str, Any]) -> str:
    return f"{figures['score']:.2f} ({figures['low']:.2f} to {figures['high']:.2f})"


def tables(result: Mapping[str, Any]) -> Iterator[Table]:
    cells, names = result["cells"], list(result["varied"])
    whose = f"Team {cells[0]['seats'][0]['team']}'s score"
    if len(names) > 1:
        yield from _matrices(result, whose)
    seats = [[f"team {seat['team']}", _score(seat)] for seat in result["seats"]]
    yield Table("Seats, where 0.50 is even", ["seat", "score"], seats)
    stats = sorted({name for cell in cells for name in cell["stats"]})[:_MOST_STATS]
    rows = [
        [
            *(f"{value:g}" for value in cell["parameters"].values()),
            *(_score(cell), f"{cell['games']:,}", f"{cell['draws']:.0%}"),
            *("-" if value is None else f"{value:.4g}" for value in (cell["length"], *map(cell["stats"].get, stats))),
        ]
        for cell in cells
    ]
    yield Table("Each combination", [*names, whose.lower(), "games", "draws", "decisions", *stats], rows)


def _matrices(result: Mapping[str, Any], whose: str) -> Iterator[Table]:
    """One for each combination of the parameters beyond two."""
    down, across = result["seat_parameters"] or list(result["varied"])[:2]

    def rest(cell: Mapping[str, Any]) -> list[tuple[str, float]]:
        return [(name, value) for name, value in cell["parameters"].items() if name not in (down, across)]

    for others, own in groupby(sorted(result["cells"], key=rest), rest):
        found = {(cell["parameters"][down], cell["parameters"][across]): cell for cell in own}
        grid = [[found.get((row, column)) for column in result["varied"][across]] for row in result["varied"][down]]
        yield Table(
            whose + "".join(f", {name} = {value:g}" for name, value in others),
            ["", *(f"{across} = {value:g}" for value in result["varied"][across])],
            [
                [f"{down} = {value:g}", *(_score(cell) if cell else "-" for cell in row)]
                for value, row in zip(result["varied"][down], grid, strict=True)
            ],
            [[None, *(cell and cell["score"] for cell in row)] for row in grid],
        )


def verdict(result: Mapping[str, Any]) -> list[str]:
    lines = [finding["text"] for finding in result["findings"]] or ["Nothing is clearly out of balance."]
    if pair := result["seat_parameters"]:
        lines.append(f"{pair[0]} is taken to be the first team's, and {pair[1]} the second's.")
    return lines


def _html(table: Table) -> str:
    def cell(text: str, score: float | None) -> str:
        if score is None:
            return f"<td>{escape(text)}</td>"
        colour = "37 99 235" if score > 0.5 else "234 88 12"
        return f'<td style="background: rgb({colour} / {min(0.6, 1.5 * abs(score - 0.5)):.2f})">{escape(text)}</td>'

    scores = table.scores or [[None] * len(table.header)] * len(table.rows)
    rows = ["".join(f"<th>{escape(text)}</th>" for text in table.header)]
    rows += ["".join(map(cell, row, behind)) for row, behind in zip(table.rows, scores, strict=True)]
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<h2>{escape(table.title)}</h2><figure class="table"><table>{body}</table></figure>'


def balance_page(result: Mapping[str, Any]) -> str:
    style, title = files("trainer.report").joinpath("page.css").read_text(encoding="utf-8"), escape(result["model"])
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Balance: {title}</title><style>{style}</style><h1>Balance: {title}</h1>",
            '<p id="state">The agent against itself. All intervals of the combinations hold together, at 95%.</p>',
            "<h2>Findings</h2>",
            *(f'<p class="warning">{escape(text[0].upper() + text[1:])}</p>' for text in result["warnings"]),
            "<figure><ul>" + "".join(f"<li>{escape(line)}</li>" for line in verdict(result)) + "</ul></figure>",
            *map(_html, tables(result)),
            "</html>",
        ]
    )
