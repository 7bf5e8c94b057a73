"""Where a run's time goes, and what would speed it up."""

from dataclasses import asdict, dataclass

_TRAIN_ON_A_BUILD = "train on a build, with --env, --num-envs and --no-graphics"

_LESS_LEARNING = "fewer hidden_units, a lower num_epoch, or with SAC a higher steps_per_update"


@dataclass
class Seconds:
    """As the games see it: learning and saving count only while a game is kept waiting for them."""

    game: float = 0.0
    acting: float = 0.0
    learning: float = 0.0
    saving: float = 0.0

    def add(self, other: "Seconds", share: float = 1.0) -> None:
        for name, seconds in vars(other).items():
            setattr(self, name, getattr(self, name) + share * seconds)

    def shares(self) -> dict[str, float]:
        total = sum(vars(self).values()) or 1.0
        return {name: round(seconds / total, 3) for name, seconds in asdict(self).items()}

    def advice(self, launched: bool, gpu_advice: str, chose_players: bool = False) -> str:
        """For the part that takes the most time."""
        if not any(vars(self).values()):
            return ""
        more_games = "raise --num-envs, or put more arenas in the scene"
        if chose_players:  # It already runs as many as help.
            more_games = "put more arenas in the scene, or use a machine with more cores"
        return {
            "game": f"The game is the limit: {more_games if launched else _TRAIN_ON_A_BUILD}.",
            "acting": "Acting is the limit: put more agents in each scene, use a smaller network, or add Ray workers.",
            "learning": f"The learner is the limit: try {_LESS_LEARNING}. {gpu_advice}".strip(),
            "saving": "Saving is the limit: raise checkpoint_interval, or use a faster disk.",
        }[max(vars(self), key=vars(self).__getitem__)]
