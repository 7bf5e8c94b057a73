"""Rewrites what formats 1 and 2 stored about a run's games: ratings, the referee's results, and its champions."""

from typing import Any

from ghost.lineup import LIVE, Seat
from trainer.evaluation.estimate import Z_95
from trainer.evaluation.judge import contest_key, rivalries

_DRIFT = 100.0  # rating points


def upgrade_results(body: dict[str, Any]) -> None:
    standings, old_referee = body["league"].pop("standings"), body.get("referee", {})
    for counters in body["league"]["counters"].values():
        del counters["owed"], counters["exploiter_swaps"]
    statuses, entries = body["status"]["behaviors"], body["behaviors"]
    ratings = {name: _ratings(name, own, standings) for name, own in statuses.items() if own["rating"] is not None}
    body["scoring"] = {"ratings": ratings, "broken_off": standings["unrated"]}
    body["referee"] = _referee(old_referee, body) if old_referee else {}

    # Only --stop-when-flat could finish a refereed run before its steps were in.
    is_short = all(entry["step"] < entry["settings"]["max_steps"] for entry in entries.values())
    for name, entry in entries.items():
        entry["schedule"] = {"max_steps": entry["settings"]["max_steps"], "gentle_start": None, "wind_down": None}
        entry["schedule"] |= {"steering": {}, "contempt": {}}
        if old_referee and is_short and body["status"]["state"] == "finished":
            entry["schedule"]["wind_down"] = entry["step"], entry["step"]
        status = statuses[name] = {"verdict": None, "progress": None, "champion": None} | statuses[name]
        if champion := status["champion"]:
            step = entry["step"] if champion["step"] is None else champion["step"]
            del champion["is_average"]
            champion |= {"step": step, "is_older": step < entry["step"]}

    settings = body["settings"]
    settings["evaluation"] = {"referee_share": None, "draw_margin": None, "result": None}
    blocks = [settings["default_settings"], *settings["behaviors"].values(), *(e["settings"] for e in entries.values())]
    for league in (block["self_play"] for block in blocks if block and block.get("self_play")):
        # These defaults misjudged many games, so they give way to what is learned from the game.
        if league.get("result") == "final_reward":
            league["result"] = "auto"
        if league.get("draw_margin") == 0.05:
            league |= {"draw_margin": None, "relative_margin": False}


def _ratings(behavior: str, status: dict[str, Any], standings: dict[str, Any]) -> dict[str, Any]:
    """The ratings are those that the run last showed. A snapshot's is a little less sure than the learner's."""
    values = {LIVE: status["rating"], **{each["name"]: each["rating"] for each in status["snapshots"]}}
    variance = max(status["rating_margin"] / Z_95, 0.01) ** 2
    covariance = [[variance + _DRIFT**2 * (row == column != LIVE) for column in values] for row in values]

    def table(name: str) -> list[list[Any]]:
        own = (row[1:] for row in standings[name] if row[0] == behavior)
        return [[*(key if isinstance(key, list) else [key]), *counts, 0.0, 0.0] for key, *counts in own]

    tables = {"by_opponent": table("totals"), "by_seat": table("by_seat"), "lately": table("fading")}
    return {
        "players": [[behavior, name] for name in values],
        "mean": [*values.values()],
        "covariance": covariance,
    } | tables


def _referee(old: dict[str, Any], body: dict[str, Any]) -> dict[str, Any]:
    ages = [sum(entrant["steps"].values()) for entrant in old["entrants"]]
    candidates = []
    for key, entrant in enumerate(old["entrants"]):
        half = min(range(key), key=lambda earlier: abs(ages[earlier] - ages[key] / 2), default=None)
        candidates.append(
            {"ghosts": entrant["ghosts"], "steps": entrant["steps"], "halfway": None if half is None else str(half)}
        )

    table, teams = [], old["evidence"]["teams"]
    for seats in rivalries(Seat(*seat) for seat in old["seats"]):
        for first, second, team, wins, draws, losses, _, total, squares, _ in old["evidence"]["tallies"]:
            table.append([contest_key(seats), first, second, team, wins, draws, losses, total, squares])
            if len(teams) == 2:
                table.append([contest_key(seats), second, first, teams[1], losses, draws, wins, -total, squares])

    progress = {}
    for behavior in old["entrants"][0]["ghosts"]:
        findings = {key: value for key, value in old["findings"].get(behavior, {}).items() if key != "least_gain"}
        verdict = findings.pop("verdict", "not known yet")
        # The champion stays what its file holds. Once training goes on, it stays only if games have shown a fall.
        shown_at = ages[-1] if verdict == "falling" else 0
        older_best = old["champions"].get(behavior)
        progress[behavior] = {
            "verdict": verdict,
            "older_best": older_best,
            "older_best_shown_at": shown_at,
            "findings": findings,
        }

    steps = sum(entry["step"] for entry in body["behaviors"].values())
    decisions = [steps, steps * old["refereed"] // max(1, old["episodes"] - old["refereed"])]
    return {
        "candidates": candidates,
        "kept": old["rungs"],
        "strangers": {},
        "strangers_made": 0,
        "table": table,
        "progress": progress,
        "decisions": decisions,
    }
