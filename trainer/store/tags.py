"""Which tags of a summary are the trainer's, and which hold the game's own stats.

A stat keeps its name as its tag, as in ML-Agents, unless the trainer writes that very tag. Then it goes under `Game/`.
"""

import re

_MOVED = "Game/"
_TRAINERS = "|".join(
    [
        r"Environment/((Group )?Cumulative Reward(_hist)?|Episode Length|Lesson Number/.+)",
        r"Hyperparameters/text_summary",
        r"Losses/(Policy|Value|Baseline|Q1|Q2|Pretraining|RND|GAIL|GAIL KL|Curiosity Forward|Curiosity Inverse) Loss",
        r"Losses/Teacher KL",
        r"Policy/(Entropy|Lag|Learning Rate|Epsilon|Beta|Magnet KL|(Continuous|Discrete) Entropy Coeff)",
        r"Policy/(KL|Clip Fraction|Explained Variance|Updates per Step|Epochs|Gamma|Lambda|Novelty|Randomness)",
        r"Policy/(Step Cost|Magnet|Changes in Branch \d+)",
        r"Policy/(Extrinsic|Curiosity|Gail|GAIL|Rnd) .+",
        r"Self-play/.+",
        r"Teams/(Cumulative Reward|Score) -?\d+",
        r"Time/(Game|Acting|Learning|Saving|Steps per Second)",
    ]
)
# A stat that is already named like a moved one moves too, so that no two stats share a tag.
_RESERVED = re.compile(f"({_MOVED})*({_TRAINERS})")


def tag_of_stat(name: str) -> str:
    return _MOVED + name if _RESERVED.fullmatch(name) else name


def stat_of_tag(tag: str) -> str | None:
    """Returns the name of the game's stat that a tag holds, or None for a tag of the trainer's."""
    if not _RESERVED.fullmatch(tag):
        return tag
    return tag.removeprefix(_MOVED) if tag.startswith(_MOVED) else None
