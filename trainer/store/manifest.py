"""A checkpoint's description of itself."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError

from ghost.snapshot import Kind
from trainer.config.settings import BehaviorSettings
from trainer.errors import TrainerError
from trainer.filetypes import describe_file
from trainer.spec import PolicySpec
from trainer.store.files import digest, unpack
from trainer.store.migrations import FORMAT_VERSION, migrate


class CorruptFile(TrainerError):
    pass


def describe_damage(path: Path, data: bytes) -> str:
    """For a tensor file that fails its hash. Completes "FILE ..."."""
    if data[8:9] != b"{":  # A safetensors file starts with the length of its JSON header, in 8 bytes.
        return f"is {describe_file(path)}"
    try:
        unpack(data)
    except SafetensorError:
        return f"is cut short, or its header is damaged ({len(data):,} bytes)"
    return "does not match its hash"


class BehaviorEntry(BaseModel):
    model_config = ConfigDict(frozen=True)

    step: int
    spec: dict[str, Any]
    settings: dict[str, Any]
    # Whether it counts toward this behaviour's keep_checkpoints. Saves by the clock do not push those out.
    milestone: bool = True
    # What the best checkpoint is chosen by: the rating under self-play, else the recent mean reward.
    score: float | None = None

    def policy_spec(self) -> PolicySpec:
        return PolicySpec.from_json(self.spec)

    def behavior_settings(self) -> BehaviorSettings:
        return BehaviorSettings.model_validate(self.settings)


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
    referee: dict[str, Any] = {}
    curriculum: dict[str, Any]
    status: dict[str, Any]
    hashes: dict[str, str] = {}

    def snapshots(self, behavior: str | None = None) -> list[Snapshot]:
        pools = self.league["pools"].items()
        return [Snapshot(owner, **ghost) for owner, pool in pools if behavior in (None, owner) for ghost in pool]

    def ladder(self) -> list[Snapshot]:
        """The referee's policies, the champions among them."""
        entrants = [self.referee["entrants"][int(key)] for key in self.referee.get("rungs", ())]
        return [Snapshot(b, name, "ladder", e["steps"][b]) for e in entrants for b, name in e["ghosts"].items()]

    def champion(self, behavior: str) -> Snapshot | None:
        if (key := self.referee.get("champions", {}).get(behavior)) is None:
            return None
        entrant = self.referee["entrants"][int(key)]
        return Snapshot(behavior, entrant["ghosts"][behavior], "ladder", entrant["steps"][behavior])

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
