"""The page's Plotly figures, as plain data: strength first, then the game's own stats, then how it learns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trainer.evaluation.wording import score_text
from trainer.report.traces import COLOURS, Chart, Shown, Trace, band, chart, label_text, lines
from trainer.report.wording import figure_text, opponent
from trainer.store.history import GROUP_REWARD, RATING, RATING_MARGIN, REWARD, SCORE_AGAINST
from trainer.store.tags import stat_of_tag

_GREY_LINE = {"color": "#94a3b8", "width": 1}
_EVEN = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 0.5, "y1": 0.5, "line": _GREY_LINE}
_SCORE_AXES = {"yaxis": {"range": [-0.03, 1.03]}, "shapes": [_EVEN], "showlegend": True}
_SCORE_NOTE = "The share of training games won against them, with a draw as half a win."
_LESSON, _LENGTH = "Environment/Lesson Number/", "Environment/Episode Length"
_MOST_STATS = 24
# A cell is coloured only this many 95% intervals from even, since among dozens a few would pass one by chance.
_CLEAR = 1.5


def _step_labels(steps: Sequence[int]) -> dict[int, str]:
    """Returns a label such as "1.25M" for each step, with the fewest digits at which all differ."""

    def label(step: int, digits: int) -> str:
        if step >= 1e6:
            return f"{step / 1e6:.{digits}g}M"
        return f"{step / 1e3:.{digits}g}k" if step >= 1e3 else str(step)

    choices = ({step: label(step, digits) for step in steps} for digits in range(3, 20))
    return next(labels for labels in choices if len(set(labels.values())) == len(labels))


def _named(runs: Sequence[Shown], prefix: str) -> dict[str, str]:
    """Returns the trainer's own tags under a prefix, each with the rest of its name."""
    tags = (tag for run in runs for tag in run.curves.tags(prefix) if stat_of_tag(tag) is None)
    return {tag: tag.removeprefix(prefix) for tag in tags}


def _own_chart(run: Shown, title: str, note: str, data: list[Trace], **layout: Any) -> Chart:
    """Returns a chart of one run, for figures on the run's own scale. Two runs on it would seem to be compared."""
    return chart([run._replace(label="")], f"{title}: {run.label}" if run.label else title, note, data, **layout)


def _strength(run: Shown) -> Chart:
    data = []
    if run.entry.get("strengths"):
        steps, points, margins = map(list, zip(*run.entry["strengths"], strict=True))
        line = {"mode": "lines+markers", "marker": {"size": 5}, "line": {"color": run.colour}}
        data = [band(run, steps, points, margins), {"x": steps, "y": points, "name": "points", **line}]
    note = (
        "How this run's models compare with each other. A model wins about 64% of its games against one that is "
        "100 points lower. The band is the uncertainty."
    )
    return _own_chart(run, "Strength", note, data) | {"is_wide": not run.label}


def _stat_names(runs: Sequence[Shown]) -> list[tuple[str, str]]:
    """Returns the tag and the name of each of the game's own stats."""
    tags = dict.fromkeys(tag for run in runs for tag in run.curves.points)
    return [(tag, name) for tag in tags if (name := stat_of_tag(tag)) is not None]


def _game_stats(runs: Sequence[Shown]) -> Iterator[Chart]:
    for tag, name in _stat_names(runs)[:_MOST_STATS]:
        yield chart(runs, name, "Recorded by the game.", lines(runs, {tag: ""})) | {"is_stat": True}


def uncharted_stats(runs: Sequence[Shown]) -> list[tuple[str, str, str]]:
    """Returns the name, first value and latest value of each stat beyond those that a browser can keep drawing."""
    return [
        (run.prefixed(name), figure_text(values[0]), figure_text(values[-1]))
        for tag, name in _stat_names(runs)[_MOST_STATS:]
        for run in runs
        if (values := run.curves.values(tag))
    ]


def _scores(runs: Sequence[Shown], *kinds: str) -> list[Trace]:
    opponents = {tag: opponent(label) for tag, label in _named(runs, SCORE_AGAINST).items()}
    names = {tag: found.name for tag, found in opponents.items() if found and found.kind in kinds}
    return [trace | {"mode": "lines+markers", "marker": {"size": 4}} for trace in lines(runs, names, always_named=True)]


def _against_itself(run: Shown) -> Chart:
    note = f"{_SCORE_NOTE} They improve too, so a level line is normal. A point may rest on very few games."
    return _own_chart(run, "Score against the run's own models", note, _scores([run], "learner", "past"), **_SCORE_AXES)


def _rating(run: Shown) -> Chart:
    data = [trace | {"line": {"color": run.colour}} for trace in lines([run._replace(label="")], {RATING: "rating"})]
    if data and len(run.curves.values(RATING_MARGIN)) == len(run.curves.values(RATING)):
        data.insert(0, band(run, *run.curves.drawn(RATING), run.curves.drawn(RATING_MARGIN)[1]))
    note = "Elo, from the games of training. The run's first version sets the scale, so it holds only within this run."
    return _own_chart(run, "Rating", note, data)


def _shade(meeting: Mapping[str, Any] | None) -> float | None:
    """Returns the score that colours a cell: 0.5 unless it is clearly not even, and None with no games."""
    if meeting is None:
        return None
    margin = max(meeting["high"] - meeting["score"], meeting["score"] - meeting["low"])
    return float(meeting["score"]) if abs(meeting["score"] - 0.5) > _CLEAR * margin else 0.5


def _heat_map(run: Shown) -> Chart:
    meetings = {(each["step"], each["against"]): each for each in run.entry.get("meetings", ())}
    rows, columns = (_step_labels(sorted({pair[k] for pair in meetings})) for k in (0, 1))
    cells = [[meetings.get((row, column)) for column in columns] for row in rows]
    trace = {
        "type": "heatmap",
        "x": list(columns.values()),
        "y": list(rows.values()),
        "z": [[_shade(cell) for cell in row] for row in cells],
        "customdata": [[cell and f"{score_text(cell)} in {cell['games']:,} games" for cell in row] for row in cells],
        "hovertemplate": "%{y} against %{x}:<br>%{customdata}<extra></extra>",
        "colorscale": [[0, "#c2410c"], [0.5, "#e8e6e1"], [1, "#1d4ed8"]],
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        **{"zmin": 0, "zmax": 1, "xgap": 1, "ygap": 1, "hoverongaps": False},
    }
    axes = {
        axis: {"type": "category", "showgrid": False, "title": {"text": title}}
        for axis, title in (("xaxis", "earlier step"), ("yaxis", "later step"))
    }
    note = "Blue: the later version clearly beats the earlier one. Orange: it clearly loses. Grey: not clear."
    data = [trace] if meetings else []
    return _own_chart(run, "Later against earlier", note, data, hovermode="closest", showlegend=False, **axes)


def _time(runs: Sequence[Shown]) -> Chart:
    timed = [run for run in runs if any(run.time.values())]
    bars = [
        {
            "x": [run.time[part] for run in timed],
            "y": [label_text(run.label, 14) for run in timed],
            **{"type": "bar", "orientation": "h", "width": 0.5, "name": part, "marker": {"color": colour}},
        }
        for part, colour in zip(("game", "acting", "learning", "saving"), COLOURS, strict=False)
    ]
    axes = {"xaxis": {"tickformat": ".0%", "range": [0, 1]}, "yaxis": {"type": "category"}}
    note = "Over all starts. Learning and saving count only while a game is kept waiting for them."
    return chart(runs, "Where the time went", note, bars if timed else [], barmode="stack", hovermode="closest", **axes)


def _axis_for(traces: Sequence[Trace]) -> dict[str, Any]:
    """Returns a logarithmic axis if the values span enough for it to have ticks, and otherwise the default."""
    values = [value for trace in traces for value in trace["y"] if value > 0]
    span = max(values, default=1) / min(values, default=1)
    if span <= 8:
        return {}
    return {"type": "log", "dtick": 1 if span > 200 else "D2", "tickformat": "~g"}


def _technical(runs: Sequence[Shown]) -> Iterator[Chart]:
    yield from map(_heat_map, runs)
    yield from map(_against_itself, runs)
    yield from map(_rating, runs)
    entropy = lines(runs, {"Policy/Entropy": ""})
    yield chart(runs, "Entropy", "How random the actions are. It should fall slowly.", entropy)
    losses = lines(runs, _named(runs, "Losses/"))
    note = "The errors that learning reduces. They need not fall, since the task changes as the agent improves."
    yield chart(runs, "Losses", note, losses, yaxis=_axis_for(losses))
    yield _time(runs)


def charts(runs: Sequence[Shown]) -> Iterator[Chart]:
    """Yields every chart, in the page's order. One with nothing to show has an empty "data"."""
    yield from map(_strength, runs)
    yield chart(runs, "Score against opponents", _SCORE_NOTE, _scores(runs, "fixed"), **_SCORE_AXES)
    yield from _game_stats(runs)
    note = "Mean per episode."
    if any(RATING in run.curves.points for run in runs):
        note += " In self-play the rival improves too, so it says little about skill."
    yield chart(runs, "Reward", note, lines(runs, {REWARD: "own", GROUP_REWARD: "group"}))
    yield chart(runs, "Episode length", "Mean, in decisions.", lines(runs, {_LENGTH: ""}))
    lessons = lines(runs, _named(runs, _LESSON), shape="hv")
    if not any(any(trace["y"]) for trace in lessons):  # No parameter has left its first lesson.
        lessons = []
    note = "Each parameter's place in its curriculum."
    yield chart(runs, "Lessons", note, lessons, yaxis={"dtick": 1}, showlegend=True)
    for each in _technical(runs):
        yield each | {"is_technical": True}
