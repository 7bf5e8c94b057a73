"""A status's answers in words: whether the run improves, and which model to ship. Terminal and page both ask here."""

from collections.abc import Mapping
from typing import Any

from ghost.verdicts import CIRCLING, DRAWS, FALLING, FLAT, IMPROVING, UNKNOWN

Entry = Mapping[str, Any]  # one behaviour's status

_ADVICE = {
    IMPROVING: "",
    FLAT: "More steps are unlikely to help. `trainer exploit` tells whether it is still easy to beat.",
    FALLING: "The champion is kept. Check that the rewards pay for winning, or lower learning_rate.",
    CIRCLING: "Start again with recipe: auto and bluffing: true, or add a magnet under hyperparameters.",
    DRAWS: "Unless it has mastered the game, allow longer games, or see that a winner gets the higher last reward.",
    UNKNOWN: "It takes more games to tell.",
}


def grounds(entry: Entry) -> str:
    """The evidence for a verdict, and what to do about it."""
    return f"{entry['evidence']} {_ADVICE[entry['verdict']]}".strip()


def about_champion(entry: Entry) -> str:
    champion = entry["champion"]
    if champion["step"] is None:
        return "It holds the newest saved weights, since none have yet been shown to be better than others."
    if champion["is_average"]:
        return f"It is the average of the weights up to step {champion['step']:,}, which won the play-off."
    newer = ", and nothing newer has been shown to be better" if champion["step"] < entry["step"] else ""
    return f"It is the champion, from step {champion['step']:,}{newer}."
