"""Where a run's time goes, and what would speed it up."""

from dataclasses import asdict, dataclass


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

    def advice(self, launched: bool, device: str) -> str:
        shares = self.shares()
        if shares["learning"] > 0.25:
            gpu = "--torch-device cuda, " if device == "cpu" else ""
            return f"The learner is the limit: try {gpu}fewer hidden_units or a lower num_epoch."
        if shares["saving"] > 0.25:
            return "Saving is the limit: raise checkpoint_interval, or use a faster disk."
        if shares["acting"] > shares["game"]:
            return "Acting is the limit: put more agents in each scene, use a smaller network, or add Ray workers."
        if launched:
            return "The game is the limit: raise --num-envs, or put more arenas in the scene."
        return "The game is the limit: train on a build, with --env, --num-envs and --no-graphics."
