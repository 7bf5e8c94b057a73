"""Plotly figures, as plain data."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from trainer.report.curves import Curves, snapshot_step
from trainer.store.history import GROUP_REWARD, RATING, RATING_MARGIN, REWARD, SCORE_AGAINST

Chart = dict[str, Any]

_COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#64748b")
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_EVEN = {
    "type": "line",
    "xref": "paper",
    "x0": 0,
    "x1": 1,
    "y0": 0.5,
    "y1": 0.5,
    "line": {"color": "#94a3b8", "width": 1},
}


def _text(name: str) -> str:
    """Plotly reads some HTML in its labels."""
    return escape(name, quote=False)


def _labels(names: Sequence[str]) -> list[str]:
    """As short as they can be while they differ."""
    choices = ([_label(name, digits) for name in names] for digits in range(3, 13))
    return next((labels for labels in choices if len(set(labels)) == len(names)), list(map(_text, names)))


def _label(name: str, digits: int) -> str:
    step = snapshot_step(name)
    if step is None:
        return _text(name)
    short = f"{step / 1e6:.{digits}g}M" if step >= 1e6 else f"{step / 1e3:.{digits}g}k" if step >= 1e3 else str(step)
    return _text(f"{name.rpartition(' ')[0]} {short}".strip())


def _lines(runs: Sequence[Curves], names: Mapping[str, str], shape: str = "linear") -> list[dict[str, Any]]:
    """With several runs the colour tells the run and the dashes the tag; with one, the colour tells the tag."""
    traces = []
    for number, curves in enumerate(runs):
        for k, (tag, name) in enumerate(names.items()):
            if tag in curves.points:
                steps, values = curves.drawn(tag)
                colour, dash = (number, k) if len(runs) > 1 else (k, 0)
                line = {"color": _COLOURS[colour % len(_COLOURS)], "dash": _DASHES[dash % len(_DASHES)], "shape": shape}
                label = ": ".join([curves.run] * (len(runs) > 1) + [name] * (len(runs) == 1 or len(names) > 1))
                mode = "lines" if len(steps) > 3 else "lines+markers"
                traces.append({"x": steps, "y": values, "name": _text(label), "mode": mode, "line": line})
    return traces


def _chart(title: str, note: str, data: list[dict[str, Any]], **layout: Any) -> Chart:
    legend = sum(trace.get("showlegend", True) for trace in data) > 1
    return {"title": title, "note": note, "data": data, "layout": {"showlegend": legend, **layout}}


def _named(runs: Sequence[Curves], prefix: str) -> dict[str, str]:
    return {tag: tag.removeprefix(prefix) for curves in runs for tag in curves.tags(prefix)}


def _rating(runs: Sequence[Curves]) -> Chart:
    bands = []
    for number, curves in enumerate(runs):
        if RATING_MARGIN in curves.points:
            (steps, values), (_, margins) = curves.drawn(RATING), curves.drawn(RATING_MARGIN)
            high, low = ([v + sign * m for v, m in zip(values, margins, strict=True)] for sign in (1, -1))
            colour = _COLOURS[number % len(_COLOURS)]
            band = {"fill": "toself", "fillcolor": colour, "opacity": 0.14, "mode": "none", "hoverinfo": "skip"}
            bands.append({"x": steps + steps[::-1], "y": high + low[::-1], "showlegend": False, **band})
    note = "On a scale fixed by the run's first policy, with a 95% interval. 200 points ahead means scoring 0.76."
    return _chart("Rating", note, bands + _lines(runs, {RATING: "rating"}))


def _heat_map(curves: Curves, titled: bool) -> Chart:
    rows = curves.recent_meetings()
    met = {name for row in rows.values() for name in row}
    columns = sorted(met, key=lambda name: (snapshot_step(name) is None, snapshot_step(name) or 0, name))
    trace = {
        "type": "heatmap",
        "x": _labels(columns),
        "y": _labels(list(rows)),
        "z": [[round(row[name].score, 3) if name in row else None for name in columns] for row in rows.values()],
        "customdata": [[round(row[name].games) if name in row else 0 for name in columns] for row in rows.values()],
        "hovertemplate": "%{y} scored %{z} against %{x} in %{customdata} games<extra></extra>",
        "colorscale": [[0, "#c2410c"], [0.5, "#e8e6e1"], [1, "#1d4ed8"]],
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        **{"zmin": 0, "zmax": 1, "xgap": 1, "ygap": 1, "hoverongaps": False},
    }
    axes = {
        axis: {"type": "category", "showgrid": False, "title": {"text": text}}
        for axis, text in (("xaxis", "opponent"), ("yaxis", "learner"))
    }
    title = "Snapshot against snapshot" + (f": {curves.run}" if titled else "")
    note = "Each row is the learner on its way to that snapshot. Orange to the left of blue is a cycle."
    return _chart(title, note, [trace] if rows else [], hovermode="closest", **axes)


def _time(runs: Sequence[Curves]) -> Chart:
    timed = [curves for curves in runs if "Time/Game" in curves.points]
    bars = [
        {
            "x": [curves.values(f"Time/{part}")[-1] for curves in timed],
            "y": [_text(curves.run) for curves in timed],
            **{"type": "bar", "orientation": "h", "width": 0.5, "name": part.lower(), "marker": {"color": colour}},
        }
        for part, colour in zip(("Game", "Acting", "Learning", "Saving"), _COLOURS, strict=False)
    ]
    axes = {"xaxis": {"tickformat": ".0%", "range": [0, 1]}, "yaxis": {"type": "category"}}
    note = "Learning and saving count only while a game is kept waiting for them."
    return _chart("Where the time went", note, bars if timed else [], barmode="stack", hovermode="closest", **axes)


def charts(runs: Sequence[Curves]) -> Iterator[Chart]:
    """A chart with nothing to show has no data."""
    scores = _named(runs, SCORE_AGAINST)
    anchors = {tag: name for tag, name in scores.items() if name != "latest"}
    rewards = {REWARD: "own", GROUP_REWARD: "group"}
    yield _rating(runs)
    note = "A win is 1 and a draw 0.5. step-0 and pinned models never change; the snapshots improve too."
    lines = [trace | {"mode": "lines+markers", "marker": {"size": 4}} for trace in _lines(runs, anchors)]
    yield _chart(
        "Score against opponents", note, lines, yaxis={"range": [-0.03, 1.03]}, shapes=[_EVEN], showlegend=True
    )
    yield from (_heat_map(curves, len(runs) > 1) for curves in runs)
    yield _chart("Reward", "Mean per episode. Between equal rivals it says little about skill.", _lines(runs, rewards))
    yield _chart("Entropy", "How random the actions are. It should fall slowly.", _lines(runs, {"Policy/Entropy": ""}))
    yield _chart(
        "Losses",
        "Means over the updates, on a log scale.",
        _lines(runs, _named(runs, "Losses/")),
        yaxis={"type": "log", "dtick": "D2", "tickformat": "~g"},
    )
    lessons = _lines(runs, _named(runs, "Environment/Lesson Number/"), shape="hv")
    lessons = [trace for trace in lessons if any(trace["y"])]
    yield _chart("Lessons", "Each parameter's place in its curriculum.", lessons, yaxis={"dtick": 1}, showlegend=True)
    yield _time(runs)
