"""What has been found, in a game developer's words. Terminal and page both ask here."""

from collections.abc import Mapping
from typing import Any

from trainer.evaluation.convention import Convention
from trainer.evaluation.progress import CIRCLING, DRAWS, FALLING, FLAT, IMPROVED, IMPROVING, UNKNOWN, WEAK

Entry = Mapping[str, Any]  # one behaviour's status

NO_ENDINGS = "Call EndEpisode when a game is over, or give the agents a Max Step"
_ADVICE = {
    IMPROVING: "",
    IMPROVED: "It takes more games to tell whether it still gains.",
    FLAT: "More steps are unlikely to help.",
    FALLING: "The better model is kept. Check that the rewards pay for winning, or lower learning_rate.",
    CIRCLING: "Start again with recipe: auto and bluffing: true, or add a magnet under hyperparameters.",
    DRAWS: "Unless it has mastered the game, allow longer games, or see that a winner is paid more than a loser.",
    WEAK: "Players may find that too. Pin a rival that plays so, or raise self_play.partners, and train on.",
    UNKNOWN: "It takes more games to tell.",
}


def grounds(entry: Entry) -> str:
    """Returns the evidence for a verdict, and what to do about it."""
    return " ".join(filter(None, [entry.get("evidence"), about_strangers(entry), _ADVICE.get(entry["verdict"])]))


def about_strangers(entry: Entry) -> str:
    """Returns how it does against players that it never trained against, or no text."""
    if not (found := entry.get("strangers")):
        return ""
    worst = found["worst"]
    return (
        f"It scores {score_text(found)} against strangers. The worst is {score_text(worst)}, against "
        f"{worst['name']}: a model from step {worst['step']:,} that {worst['habit']}."
    )


def score_text(figures: Mapping[str, Any]) -> str:
    return f"{figures['score']:.2f} ({figures['low']:.2f} to {figures['high']:.2f})"


def about_being_stuck(entry: Entry) -> str:
    """Returns why the agent is learning nothing and what to change, or no text."""
    return f"It seems stuck: {' '.join(entry['stuck'].splitlines())}" if entry.get("stuck") else ""


def about_champion(entry: Entry) -> str:
    champion = entry["champion"]
    if champion.get("is_older"):
        return f"It holds step {champion['step']:,}, which has done better than the newer models."
    return f"It holds step {champion['step']:,}, the newest saved. No older model has been shown to be better."


def how_judged(convention: Convention) -> str:
    """Returns one sentence on how the game says who won."""
    if convention.fault:
        return f"Games cannot be judged, since {convention.fault}."
    if not convention.has_winner:
        return "One team plays and no episode ends in a win or a loss, so models are compared by their mean reward."
    result = _describe_result(convention)
    if convention.ending == "apart":
        return f"Teams end their episodes apart, so each wins or loses by itself, by {result}."
    if convention.ending == "alone":
        sentence = f"One team plays the scene itself, and wins or loses by {result}"
    else:
        sentence = f"Teams end together, and the winner is the one ahead in {result}"
    if convention.measure == "reward":
        sentence += ", and models are compared by their mean reward"
    if convention.measure == "stakes":
        sentence += "; stakes vary, so games weigh what they paid"
    if convention.scripted:
        sentence += "; some agents play the scene's own script"
    return f"{sentence}."


def _describe_result(convention: Convention) -> str:
    pay = max(convention.pays.values(), key=lambda each: each.window)
    if pay.window:
        when = "at its end" if pay.window == 1 else f"in its last {pay.window} decisions"
        high, low = (f"{float(f'{level:.2g}'):+g}" if level else "0" for level in convention.levels)
        return f"what a game pays {when}, such as {high} or {low}"
    if pay.floor:
        return f"the points of about {float(f'{pay.size:.2g}'):g} that a game pays"
    return f"the {'group reward' if pay.result == 'group_reward' else 'reward'} of a whole episode"
