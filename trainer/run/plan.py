"""Everything that is settled before a run starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainer.config.sections.self_play import script_of
from trainer.config.settings import Settings
from trainer.spec import StoredPolicy
from trainer.store.checkpoints import Checkpoint
from trainer.store.folder import RunFolder
from trainer.worker.connections import Connections


@dataclass(frozen=True)
class LaunchOptions:
    """How this one start is run and reached. None of it binds a later start, so a run may resume in another way."""

    step: int | None = None  # rewind to this one
    stop_when_flat: bool = False
    ray: str | None = None
    workers: int = 1
    control_host: str = "127.0.0.1"
    control_port: int = 0
    tls_cert: Path | None = None
    tls_key: Path | None = None
    dashboard_port: int | None = None
    metrics_port: int | None = None
    allow_code: frozenset[str] = frozenset()
    lessons: Mapping[str, Any] = field(default_factory=dict)  # another run's curriculum, for a new run to start at
    pause_at: int | None = None  # end at this step, with the schedules where max_steps has them
    teachers: Mapping[str, StoredPolicy] = field(default_factory=dict)  # by behaviour; imitated, in place of rewards
    starts_gently: bool = True  # whether weights from another run are held back at first, to keep their skill
    kept: Connections | None = None  # the editor, where it is to stay connected afterwards


@dataclass(frozen=True)
class RunPlan:
    settings: Settings
    launch: LaunchOptions
    folder: RunFolder
    seed: int
    checkpoint: Checkpoint | None


def named_code(settings: Settings) -> frozenset[str]:
    """The encoders and scripts that a config names. Writing one there is the user's consent to import it."""
    blocks = list(settings.behavior_blocks())
    pinned = [pin.model for block in blocks if block.self_play for pin in block.self_play.pinned]
    encoders = [factory for block in blocks for factory in block.encoder_factories()]
    return frozenset([*encoders, *filter(None, map(script_of, pinned))])
