"""A checkpoint's description of itself."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError

from ghost.lineup import PARTNER
from ghost.snapshot import Kind
from trainer.config.recipe_rules import SceneFacts
from trainer.config.recipes import Recipe
from trainer.config.settings import BehaviorSettings
from trainer.config.tuning import is_undecided
from trainer.errors import TrainerError
from trainer.filetypes import describe_file
from trainer.origin import Origin
from trainer.spec import PolicySpec
from trainer.store.files import digest, unpack
from trainer.store.migrations import FORMAT_VERSION, migrate


class CorruptFile(TrainerError):
    pass


def describe_damage(path: Path, data: bytes) -> str:
    """Returns what is wrong with a tensor file that fails its hash, as words that follow its name."""
    if data[8:9] != b"{":  # A safetensors file starts with the length of its JSON header, in 8 bytes.
        return f"is {describe_file(path)}"
    try:
        unpack(data)
    except SafetensorError:
        return f"is cut short, or its header is damaged ({len(data):,} bytes)"
    return "does not match its hash"


class LearnerEntry(BaseModel):
    model_config = ConfigDict(frozen=True)

    step: int
    schedule: dict[str, Any]


class BehaviorEntry(LearnerEntry):
    """A behaviour, and its main learner."""

    spec: dict[str, Any]
    settings: dict[str, Any]
    # Under a recipe: the settings as the user gave them, and what the scene has shown. Without these, nothing follows
    # the scene, and all settings count as given.
    given: dict[str, Any] | None = None
    facts: dict[str, Any] | None = None
    # Whether it counts toward this behaviour's keep_checkpoints. Saves by the clock do not push those out.
    milestone: bool = True
    others: dict[str, LearnerEntry] = {}  # its other learners, by name

    def policy_spec(self) -> PolicySpec:
        return PolicySpec.from_json(self.spec)

    def behavior_settings(self) -> BehaviorSettings:
        return BehaviorSettings.model_validate(self.settings)

    def given_settings(self) -> BehaviorSettings:
        return BehaviorSettings.model_validate(self.given or self.settings)

    def recipe(self, given: BehaviorSettings) -> Recipe | None:
        """Returns the recipe that goes on with these settings, or None if they leave it nothing to choose."""
        if self.facts is None or not is_undecided(given):
            return None
        spec = self.policy_spec()
        return Recipe(given, SceneFacts(spec.behavior_spec, inherited=spec.network, **self.facts))

    def resumed_with(self, given: BehaviorSettings) -> BehaviorSettings:
        recipe = self.recipe(given)
        return recipe.settings() if recipe else given


class Snapshot(NamedTuple):
    behavior: str
    name: str
    kind: Kind
    step: int


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    first_format: int = FORMAT_VERSION  # the one in which the run began, whose defaults it keeps
    written: str
    settings: dict[str, Any]
    behaviors: dict[str, BehaviorEntry]
    league: dict[str, Any]
    scoring: dict[str, Any]
    referee: dict[str, Any]
    curriculum: dict[str, Any]
    status: dict[str, Any]
    hashes: dict[str, str] = {}

    def snapshots(self, behavior: str | None = None) -> list[Snapshot]:
        """Returns those of the pool, without the sparring partners."""
        return [snapshot for snapshot in self.pool(behavior) if snapshot.kind != PARTNER]

    def pool(self, behavior: str | None = None) -> list[Snapshot]:
        pools = self.league["pools"].items()
        return [Snapshot(owner, **ghost) for owner, pool in pools if behavior in (None, owner) for ghost in pool]

    def referees_players(self) -> list[str]:
        """Returns the keys of the candidates that can still play, and the names of the strangers."""
        return [*self.referee.get("kept", ()), *self.referee.get("strangers", ())]

    def candidate(self, key: str) -> list[Snapshot]:
        """Returns a snapshot for each behaviour, of one of the referee's players."""
        stored = self.referee["strangers"].get(key) or self.referee["candidates"][int(key)]
        return [Snapshot(owner, name, "candidate", stored["steps"][owner]) for owner, name in stored["ghosts"].items()]

    def candidates(self) -> list[Snapshot]:
        """Returns the referee's policies, with the champions and the strangers among them."""
        return [snapshot for key in self.referees_players() for snapshot in self.candidate(key)]

    def older_best(self, behavior: str) -> Snapshot | None:
        """Returns the older model that is the champion. None means that this checkpoint's own weights are."""
        key = self.referee.get("progress", {}).get(behavior, {}).get("older_best")
        return None if key is None else next(each for each in self.candidate(key) if each.behavior == behavior)

    def spec_of(self, behavior: str, snapshot: str = "") -> PolicySpec:
        """Returns the spec of a snapshot or a learner. Only the model that a run started from has its own."""
        return PolicySpec.from_json(self.referee.get("specs", {}).get(snapshot) or self.behaviors[behavior].spec)

    def origin(self, step: int) -> Origin:
        return Origin(self.settings["checkpoint_settings"]["run_id"], step)

    def encode(self) -> bytes:
        body = json.loads(json.dumps(self.model_dump(), allow_nan=False))
        return json.dumps(body | {"checksum": _checksum(body)}, indent=1).encode()

    @classmethod
    def decode(cls, data: bytes, where: Path) -> "Manifest":
        try:
            body = json.loads(data)
            if body["format_version"] > FORMAT_VERSION:
                raise TrainerError(
                    f"{where} has format version {body['format_version']}, and this trainer reads up to "
                    f"{FORMAT_VERSION}.\nUpgrade selfplay-trainer to open it."
                )
            if body.pop("checksum") != _checksum(body):
                raise CorruptFile(f"{where} is damaged: its manifest does not match its checksum")
            migrate(body)
            return cls.model_validate(body)
        except (ValueError, KeyError, TypeError, RecursionError):
            if data.startswith(b"{"):
                fault = "cannot be read" if data.rstrip().endswith(b"\n}") else "is cut short"
            else:
                fault = f"is {describe_file(where / 'manifest.json')}"
            raise CorruptFile(f"{where} is damaged: its manifest {fault}") from None


def _checksum(body: dict[str, Any]) -> str:
    return digest(json.dumps(body, sort_keys=True).encode())
