"""The part of the page that shows how an agent plays. It draws a view of `playstyle`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trainer.report.traces import COLOURS, Chart, Shown, Trace, chart, label_text

View = Mapping[str, Any]
Control = Mapping[str, Any]  # a continuous action or a branch, as in a view's "actions"

_GREY = "#b6bfcc"
_CHOICE_COLOURS = (_GREY, *COLOURS[:-1])  # The first choice mostly does nothing.
_RANGE_NAMES = ("at -1", "below 0", "near 0", "above 0", "at +1")
_RANGE_COLOURS = ("#c2410c", "#f0a57c", _GREY, "#8fb0f5", "#1d4ed8")
_MOST_CONTROLS, _MOST_BRANCH_CHARTS, _MOST_CHOICES = 12, 4, 16
_PERCENT = {"tickformat": ".0%", "range": [0, 1]}
_OUTCOMES = {
    "won": "A won game",
    "lost": "A lost game",
    "out of time": "A game that ran out of time",
    "ended": "A game",
}
_USES = {"used": "", "ignored": "ignored", "constant": "never changed", "unknown": "too few games to tell"}


def play_charts(run: Shown, view: View) -> Iterator[Chart]:
    controls = view["actions"][:_MOST_CONTROLS]
    figures = [_use(controls), _sensors(view["sensors"]), _changes(view["history"], controls)]
    figures += _use_over_time(view["history"], view["actions"])
    figures += map(_timeline, view["games"])
    for title, note, data, layout in figures:
        if data:
            yield chart([], f"{title}: {run.label}" if run.label else title, note, data, **layout)


Figure = tuple[str, str, list[Trace], dict[str, Any]]  # title, note, traces and layout


def _is_continuous(control: Control) -> bool:
    return "size" in control


def _parts(control: Control) -> Iterator[tuple[int, str, str]]:
    """Yields the index, name and colour of each range or choice. Of a wide branch, only the commonest are drawn."""
    shares = control["shares"]
    for k in sorted(sorted(range(len(shares)), key=lambda k: -shares[k])[:_MOST_CHOICES]):
        if _is_continuous(control):
            yield k, _RANGE_NAMES[k], _RANGE_COLOURS[k]
        else:
            yield k, f"action {k}", _CHOICE_COLOURS[k % len(_CHOICE_COLOURS)]


def _use(controls: Sequence[Control]) -> Figure:
    parts = [(control, *part) for control in controls for part in _parts(control)]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [control["shares"][k] for control, k, _, _ in parts],
        "y": [control["name"] for control, *_ in parts],
        "text": [name for _, _, name, _ in parts],
        "marker": {"color": [colour for *_, colour in parts]},
        "hovertemplate": "%{text}: %{x:.1%}<extra></extra>",
        **{"textposition": "inside", "insidetextanchor": "middle", "textangle": 0},
    }
    note = "Shares of its latest decisions, where it had a choice. They are numbered as in OnActionReceived."
    layout = {"barmode": "stack", "hovermode": "closest", "uniformtext": {"mode": "hide", "minsize": 10}}
    return "The actions that it uses", note, [bars], layout | {"xaxis": _PERCENT, "yaxis": {"autorange": "reversed"}}


def _sensors(sensors: Sequence[Mapping[str, Any]]) -> Figure:
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [sensor["influence"] for sensor in sensors],
        "y": list(range(len(sensors))),  # Two sensors may share a name.
        "text": [_USES[sensor["use"]] or f"{sensor['influence']:.0%}" for sensor in sensors],
        **{"textposition": "outside", "cliponaxis": False, "hoverinfo": "skip", "marker": {"color": COLOURS[0]}},
    }
    names = {"tickvals": bars["y"], "ticktext": [label_text(sensor["name"], 24) for sensor in sensors]}
    note = "The share of its decisions that change when this sensor alone shows another moment."
    layout = {"xaxis": _PERCENT | {"range": [0, 1.1]}, "yaxis": {"autorange": "reversed", **names}}
    return "The sensors that it relies on", note, [bars] if sensors else [], layout


def _line(history: Sequence[Mapping[str, Any]], values: list[Any], name: str, colour: str) -> Trace:
    mode = "lines" if len(history) > 3 else "lines+markers"
    return {
        "x": [point["step"] for point in history],
        "y": values,
        "name": name,
        "mode": mode,
        "line": {"color": colour},
    }


def _changes(history: Sequence[Mapping[str, Any]], controls: Sequence[Control]) -> Figure:
    data = []
    for k, control in enumerate(controls):
        changes = [point["actions"][k]["change"] for point in history]
        if _is_continuous(control):  # as a share of the range from -1 to 1
            changes = [change and change / 2 for change in changes]
        data.append(_line(history, changes, control["name"], COLOURS[k % len(COLOURS)]))
    notes = {
        False: "The share of decisions in which a branch changes its choice.",
        True: "How far a continuous action moves in a decision, as a share of its range.",
    }
    note = " ".join([*dict.fromkeys(notes[_is_continuous(control)] for control in controls), "Lower looks calmer."])
    layout = {"yaxis": {"tickformat": ".0%", "rangemode": "tozero"}, "showlegend": True}
    return "How often it changes its actions", note, data, layout


def _use_over_time(history: Sequence[Mapping[str, Any]], controls: Sequence[Control]) -> Iterator[Figure]:
    continuous = [k for k, control in enumerate(controls) if _is_continuous(control)]
    sizes = [
        _line(
            history, [point["actions"][k]["size"] for point in history], controls[k]["name"], COLOURS[k % len(COLOURS)]
        )
        for k in continuous[:_MOST_CONTROLS]
    ]
    layout = {"yaxis": {"range": [0, 1]}, "showlegend": True}
    yield (
        "Continuous actions over the run",
        "Their mean distance from 0. At 1, one is always at a limit.",
        sizes,
        layout,
    )
    for k in range(len(continuous), len(controls))[:_MOST_BRANCH_CHARTS]:
        areas = [
            _line(history, [point["actions"][k]["shares"][choice] for point in history], name, colour)
            | {"stackgroup": "all"}
            for choice, name, colour in _parts(controls[k])
        ]
        title = f"{controls[k]['name'].capitalize()} over the run"
        yield title, "The share of each action, as training went on.", areas, {"yaxis": _PERCENT, "showlegend": True}


def _timeline(game: Mapping[str, Any]) -> Figure:
    decisions = [game["first_decision"] + k for k in range(len(game["rewards"]))]
    data = [{"type": "bar", "x": decisions, "y": game["rewards"], "name": "reward", "marker": {"color": "#d97706"}}]
    note = "Below: its actions, a row for each, in the colours of the first chart."
    if game["expected"]:
        data.append({"x": decisions, "y": game["expected"], "name": "reward that it still expects", "mode": "lines"})
        data[-1]["line"] = {"color": COLOURS[0]}
        note = f"The line rises when it thinks that things are going well. {note}"
    strip = {
        "type": "heatmap",
        "x": decisions,
        "yaxis": "y2",
        "showscale": False,
        "ygap": 2,
        "hovertemplate": "%{y}: %{text}<extra></extra>",
    }
    if values := game["continuous"][:_MOST_CONTROLS]:
        scale = [[k / 4, colour] for k, colour in enumerate(_RANGE_COLOURS)]
        names = [f"continuous {k}" for k in range(len(values))]
        data.append(strip | {"y": names, "z": values, "text": values, "zmin": -1, "zmax": 1, "colorscale": scale})
    if choices := game["discrete"][:_MOST_CONTROLS]:
        count, names = len(_CHOICE_COLOURS), [f"branch {k}" for k in range(len(choices))]
        scale = [[k / (count - 1), colour] for k, colour in enumerate(_CHOICE_COLOURS)]
        shades = [[choice % count for choice in row] for row in choices]
        data.append(
            strip | {"y": names, "z": shades, "text": choices, "zmin": 0, "zmax": count - 1, "colorscale": scale}
        )
    layout = {
        "xaxis": {"title": {"text": "decisions"}, "anchor": "y2"},
        "yaxis": {"domain": [0.45, 1]},
        "yaxis2": {"domain": [0, 0.38], "autorange": "reversed", "automargin": True, "type": "category"},
        "hovermode": "closest",
        "showlegend": True,
    }
    return f"{_OUTCOMES[game['outcome']]}, with a reward of {game['reward']:.3g}", note, data, layout
