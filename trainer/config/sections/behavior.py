"""The settings of one behaviour."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from trainer.config.sections.base import PathText, Section, block, setting
from trainer.config.sections.hyperparameters import OnPolicyHyperparameters, SacHyperparameters
from trainer.config.sections.network import NetworkSettings
from trainer.config.sections.reward_signals import CloningSettings, RewardSignals, SignalSettings
from trainer.config.sections.scalars import as_word
from trainer.config.sections.self_play import SelfPlaySettings

if TYPE_CHECKING:
    from trainer.spec import NetworkSpec

HYPERPARAMETER_KEYS = frozenset({*OnPolicyHyperparameters.model_fields, *SacHyperparameters.model_fields})


def hyperparameters_of(trainer_type: object) -> type[Section]:
    return SacHyperparameters if as_word(trainer_type) == "sac" else OnPolicyHyperparameters


class BehaviorSettings(Section):
    """How one behaviour is trained."""

    recipe: Literal["mlagents", "auto"] = setting(
        "mlagents", "With auto, the trainer chooses each tuning key that is left unset. See recipe.md."
    )
    bluffing: bool = setting(False, "For recipe auto: players hide information, so the best play is a mixed one.")
    board: tuple[int, ...] | None = setting(
        None, "[planes, height, width] of a board with which the vector observation begins. It gets convolutions."
    )
    board_order: Literal["auto", "planes", "cells"] = setting(
        "auto",
        "Whether the board comes plane by plane or cell by cell. auto is planes, except for PettingZoo's arrays.",
    )
    reaction_time: int = setting(
        0, "The agent acts on what it saw this many decisions ago. Masks stay current. See shipping.md.", ge=0, le=60
    )
    steadiness: float = setting(
        0.0,
        "The least share of decisions in which a discrete branch keeps its choice. A continuous action keeps this "
        "share of its last value.",
        ge=0,
        le=0.99,
    )
    trainer_type: Literal["ppo", "sac", "poca"] = setting("ppo", "The algorithm.")
    hyperparameters: OnPolicyHyperparameters | SacHyperparameters = Field(
        default_factory=dict, validate_default=True, description="How the algorithm learns."
    )
    network_settings: NetworkSettings = block(NetworkSettings, "The shape of the actor and the critic.")
    reward_signals: RewardSignals = block(RewardSignals, "What the agent is rewarded for.")
    max_steps: int = setting(500000, "Steps after which learning stops; also the length of the schedules.", ge=0)
    time_horizon: int = setting(64, "Longest run of one agent's steps over which returns are computed.", ge=1)
    summary_freq: int = setting(50000, "Steps between writes of statistics.", ge=1)
    keep_checkpoints: int = setting(5, "How many checkpoints stay; 0 or less keeps all.")
    even_checkpoints: bool = setting(False, "Set checkpoint_interval to max_steps / keep_checkpoints.")
    checkpoint_interval: int = setting(500000, "Steps between checkpoints.", ge=1, validate_default=True)
    init_path: PathText | None = setting(
        None, "A checkpoint to start from; a bare file name is looked up in the initialize_from run."
    )
    threaded: bool = setting(
        False, "Has no effect: the learner always runs beside the games unless torch_settings.serial is set."
    )
    self_play: SelfPlaySettings | None = setting(None, "Trains against past versions.")
    behavioral_cloning: CloningSettings | None = setting(None, "Also learns from demonstrations.")

    @classmethod
    def section_under(cls, key: str, siblings: Mapping[str, Any]) -> type[Section] | None:
        if key == "hyperparameters":
            return hyperparameters_of(siblings.get("trainer_type"))
        return super().section_under(key, siblings)

    @field_validator("board")
    @classmethod
    def _has_three_sizes(cls, board: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if board is not None and (len(board) != 3 or min(board) < 1):
            raise ValueError("must be three sizes, [planes, height, width], such as [3, 6, 7]")
        return board

    @field_validator("trainer_type", mode="before")
    @classmethod
    def _is_not_retired(cls, raw: Any) -> Any:
        if raw in ("imitation", "bc", "offline_bc", "online_bc"):
            raise ValueError(f"is {raw}, which ML-Agents has retired. Use ppo with a behavioral_cloning block")
        return raw

    # Rules that span keys sit on the later key and not on the model, so that an unrelated mistake does not hide them.

    @field_validator("hyperparameters", mode="before")
    @classmethod
    def _fit_the_algorithm(cls, raw: Any, info: ValidationInfo) -> Section:
        return hyperparameters_of(info.data.get("trainer_type")).model_validate(raw)

    @field_validator("network_settings")
    @classmethod
    def _sequences_fit_a_batch(cls, network: NetworkSettings, info: ValidationInfo) -> NetworkSettings:
        learning = info.data.get("hyperparameters")
        if learning and network.memory and network.memory.sequence_length > learning.batch_size:
            raise ValueError(
                f"has memory.sequence_length {network.memory.sequence_length}, which is more than "
                f"batch_size {learning.batch_size}; a batch must hold one whole sequence"
            )
        return network

    @field_validator("even_checkpoints")
    @classmethod
    def _has_a_count_to_spread(cls, even: bool, info: ValidationInfo) -> bool:
        if even and info.data.get("keep_checkpoints", 1) < 1:
            raise ValueError("needs a keep_checkpoints of at least 1")
        return even

    @field_validator("checkpoint_interval")
    @classmethod
    def _spread_evenly(cls, interval: int, info: ValidationInfo) -> int:
        if info.data.get("even_checkpoints"):
            return max(info.data.get("max_steps", 0) // info.data.get("keep_checkpoints", 1), 1)
        return interval

    @property
    def uses_groups(self) -> bool:
        return self.trainer_type == "poca"

    @property
    def sequence_length(self) -> int:
        """The rows in each training sequence: 1 without an LSTM, and never more than `time_horizon`."""
        memory = self.network_settings.memory
        return min(memory.sequence_length, self.time_horizon) if memory else 1

    @property
    def gamma(self) -> float:
        """The discount of the game's own rewards."""
        return (self.reward_signals.extrinsic or SignalSettings()).gamma

    @property
    def noise_span(self) -> int:
        """PPO and POCA weigh each action by its own probability, which holds only for noise that is drawn afresh."""
        return self.hyperparameters.noise_span if isinstance(self.hyperparameters, SacHyperparameters) else 1

    def network_spec(self) -> "NetworkSpec":
        network = replace(self.network_settings.to_spec(), reaction_time=self.reaction_time, steadiness=self.steadiness)
        if self.board is None:
            return network
        return replace(network, board=self.board, board_order=self.board_order)

    def encoder_factories(self) -> list[str]:
        """Returns the `module:function` of each custom encoder, those of the reward signals included."""
        networks = [self.network_settings]
        networks += [signal.network_settings for signal in self.reward_signals.active().values()]
        return [network.encoder.factory for network in networks if network.encoder]
