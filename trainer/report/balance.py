"""The tables of `trainer balance`, for the terminal and as a page that needs no script."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from html import escape
from importlib.resources import files
from itertools import groupby
from typing import Any, NamedTuple

from trainer.evaluation.wording import score_text
from trainer.report.wording import NO_FIGURE, figure_text

Result = Mapping[str, Any]  # what `trainer balance --json` prints

SCORE_MEANING = (
    "A score is the share of games won, with a draw as half a win: 0.50 is even, and 1.00 wins every game. "
    "The range in brackets is how far chance could have moved it (95% sure), and more games narrow it."
)
_AGAINST_ITSELF = "A trained agent played against itself, so any edge comes from the game as this agent plays it."
_ONE_TEAM = "A trained agent played the one team that asks for decisions, against whatever the scene sets against it."
_STATS_PER_TABLE = 6


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    scores: list[list[float | None]] | None = None  # behind a matrix's cells


def _label(result: Result, parameter: str, value: float) -> str:
    return str(result["labels"][parameter][result["varied"][parameter].index(value)])


def _labels(result: Result, cell: Mapping[str, Any]) -> list[str]:
    return [_label(result, name, value) for name, value in cell["parameters"].items()]


def tables(result: Result) -> Iterator[Table]:
    cells, names = result["cells"], list(result["varied"])
    whose = f"Team {cells[0]['seats'][0]['team']}'s score"
    if len(names) > 1:
        yield from _matrices(result, whose)
    seats = [[f"team {seat['team']}", score_text(seat)] for seat in result["seats"]]
    yield Table("Each team (its Team Id in Unity)", ["team", "score"], seats)
    rows = []
    for cell in cells:
        figures = [score_text(cell), f"{cell['games']:,}", f"{cell['draws']:.0%}", figure_text(cell["length"])]
        rows.append(_labels(result, cell) + figures)
    header = [*names, whose.lower(), "games", "draws", "decisions in a game"]
    yield Table("Each combination" if names else "The games", header, rows)
    yield from _stat_tables(result)


def _stat_tables(result: Result) -> Iterator[Table]:
    """Yields all the game's stats, in tables narrow enough to read."""
    title, cells = "The game's own stats", result["cells"]
    stats = sorted({name for cell in cells for name in cell["stats"]})
    if not result["varied"]:
        if stats:
            yield Table(title, ["stat", "value"], [[name, figure_text(cells[0]["stats"][name])] for name in stats])
        return
    for first in range(0, len(stats), _STATS_PER_TABLE):
        some = stats[first : first + _STATS_PER_TABLE]
        rows = [[*_labels(result, cell), *(figure_text(cell["stats"].get(name)) for name in some)] for cell in cells]
        yield Table(f"{title}, continued" if first else title, [*result["varied"], *some], rows)


def _matrices(result: Result, whose: str) -> Iterator[Table]:
    """Yields a table of scores over two parameters, for each combination of the other parameters."""
    down, across = result["seat_parameters"] or list(result["varied"])[:2]

    def rest(cell: Mapping[str, Any]) -> list[tuple[str, float]]:
        return [(name, value) for name, value in cell["parameters"].items() if name not in (down, across)]

    for others, own in groupby(sorted(result["cells"], key=rest), rest):
        found = {(cell["parameters"][down], cell["parameters"][across]): cell for cell in own}
        grid = [[found.get((row, column)) for column in result["varied"][across]] for row in result["varied"][down]]
        title = whose + "".join(f", {name} = {_label(result, name, value)}" for name, value in others)
        header = ["", *(f"{across} = {label}" for label in result["labels"][across])]
        rows, scores = [], []
        for label, row in zip(result["labels"][down], grid, strict=True):
            rows.append([f"{down} = {label}", *(score_text(cell) if cell else NO_FIGURE for cell in row)])
            scores.append([None, *(cell["score"] if cell else None for cell in row)])
        yield Table(title, header, rows, scores)


def verdict(result: Result) -> list[str]:
    lines = [finding["text"] for finding in result["findings"]] or ["Nothing is clearly out of balance."]
    if pair := result["seat_parameters"]:
        lines.append(f"{pair[0]} is taken to be the first team's, and {pair[1]} the second's.")
    return lines


def _conditions(result: Result) -> Iterator[tuple[str, str]]:
    """Yields (heading, text) for each fact that a reader who did not run the command needs."""
    yield "Measured", f"{datetime.fromisoformat(result['date']):%Y-%m-%d %H:%M}"
    yield "Game", result["game"] or "the Unity editor"
    steps = [f"{behavior} after {step:,} steps of training" for behavior, step in result["steps"].items() if step]
    how = ["always taking its likeliest action"] if result["deterministic"] else []
    yield "Played by", ", ".join([result["model"], *steps, *how])
    for name, labels in result["labels"].items():
        yield "Varied", f"{name} = {', '.join(labels)}"
    for name, label in result["held"].items():
        yield "In every game", f"{name} = {label}"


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
    key = "<p>Blue: this team wins more. Orange: it loses more.</p>" if table.scores else ""
    return f'<h2>{escape(table.title)}</h2><figure class="table">{key}<table>{body}</table></figure>'


def balance_page(result: Result) -> str:
    style, title = files("trainer.report").joinpath("page.css").read_text(encoding="utf-8"), escape(result["model"])
    conditions = "".join(f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in _conditions(result))
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Balance: {title}</title><style>{style}</style><h1>Balance: {title}</h1>",
            f"<p>{_AGAINST_ITSELF if len(result['seats']) > 1 else _ONE_TEAM}</p>",
            "<h2>Findings</h2>",
            "<figure><ul>" + "".join(f"<li>{escape(line)}</li>" for line in verdict(result)) + "</ul>",
            f'<p class="key">{SCORE_MEANING}</p></figure>',
            *(f'<p class="warning">{escape(text[0].upper() + text[1:])}</p>' for text in result["warnings"]),
            f'<h2>What was played</h2><figure class="table"><table class="prose">{conditions}</table></figure>',
            *map(_html, tables(result)),
            "</html>",
        ]
    )
