"""The `hyperparameters` block, in its on-policy and its SAC form."""

from typing import Literal

from trainer.config.sections.base import Section, derived, setting

Schedule = Literal["linear", "constant"]

_NOVELTY = "Pay for unusual observations, in the units of a return, until the game's own reward is found."


class MagnetSettings(Section):
    """A KL pull toward a slowly moving copy of the policy, which damps cycling in self-play."""

    strength: float = setting(0.3, "Weight of the KL term in the loss.", ge=0)
    strength_end: float | None = setting(None, "Where the strength ends at max_steps; without it, it stays.", ge=0)
    rate: float = setting(0.1, "How far the copy moves toward the policy at each update.", ge=0, le=1)
    span: float = setting(
        0.0, "Slows the copy until it averages over this share of the updates so far; 0 keeps the rate.", ge=0, le=1
    )

    def rate_after(self, updates: int) -> float:
        """Returns the share of the way to the policy that the copy moves at this update: min(rate, 1 / (span updates)).

        A quick copy suits a short run. A long one needs a slow copy, or the two drift round a cycle together.
        """
        return min(self.rate, 1 / max(1.0, self.span * updates))


class OnPolicyHyperparameters(Section):
    """How PPO and POCA learn."""

    batch_size: int = setting(1024, "Rows in each gradient step.", ge=1)
    buffer_size: int = setting(10240, "Rows gathered for each update.", ge=1)
    learning_rate: float = setting(3e-4, "Adam's step size.", ge=0)
    beta: float = setting(5e-3, "Weight of the entropy bonus.", ge=0)
    beta_end: float = setting(
        1e-5, "Where a linear beta ends. Below 0 it makes the policy settle on one action.", ge=-1
    )
    log_barrier: float = setting(
        0.0, "Weight of a term that keeps every legal discrete action in use. A linear beta takes it to a tenth.", ge=0
    )
    epsilon: float = setting(0.2, "How far each action's probability ratio may move before it is clipped.", ge=0)
    lambd: float = setting(0.95, "The lambda of GAE and TD(lambda).", ge=0, le=1)
    num_epoch: int = setting(3, "Passes over the rows in each update.", ge=1)
    extra_updates: bool = setting(False, "Make further passes, up to 8 in all, while the games leave time for them.")
    shared_critic: bool = setting(
        False, "Put the value heads on the actor's body. POCA's critic then values only the group's reward."
    )
    learning_rate_schedule: Schedule = setting("linear", "With linear, the rate falls to 1e-10 at max_steps.")
    beta_schedule: Schedule = derived(
        lambda above: above.get("learning_rate_schedule"),
        "learning_rate_schedule",
        "With linear, beta moves to beta_end at max_steps.",
    )
    epsilon_schedule: Schedule = derived(
        lambda above: above.get("learning_rate_schedule"),
        "learning_rate_schedule",
        "With linear, epsilon moves to 0.1 at max_steps.",
    )
    max_grad_norm: float | None = setting(None, "Scales each gradient down to at most this norm.", gt=0)
    normalize_returns: bool = setting(False, "Divide the game's rewards by the typical size of its returns.")
    novelty: float = setting(0.0, _NOVELTY, ge=0)
    contempt: float = setting(
        0.0, "If the first games are mostly drawn by the clock, waiting costs this share of a loss.", ge=0, lt=1
    )
    settling: float = setting(
        0.0, "How far below 0 a steered beta may go, to bring a policy down to its target entropy.", ge=0, le=1
    )
    steered: tuple[Literal["learning_rate", "beta", "lambd", "gamma", "magnet"], ...] = setting(
        (), "The keys that follow what the run measures. See recipe.md."
    )
    magnet: MagnetSettings | None = setting(None, "Pulls the policy toward a slowly moving copy of itself.")


class SacHyperparameters(Section):
    """How SAC learns."""

    batch_size: int = setting(128, "Rows in each gradient step.", ge=1)
    buffer_size: int = setting(50000, "Rows that the replay buffer holds.", ge=1)
    learning_rate: float = setting(3e-4, "Adam's step size, for the policy, the critics and the temperature.", ge=0)
    learning_rate_schedule: Schedule = setting("constant", "With linear, the rate falls to 1e-10 at max_steps.")
    buffer_init_steps: int = setting(0, "Steps gathered before learning begins.", ge=0)
    tau: float = setting(0.005, "How far the target network moves at each gradient step.", ge=0, le=1)
    steps_per_update: float = setting(1.0, "Agent steps for each gradient step.", gt=0)
    extra_updates: bool = setting(False, "Take further gradient steps while the learner would wait for the games.")
    save_replay_buffer: bool = setting(False, "Store the replay buffer with checkpoints.")
    init_entcoef: float = setting(1.0, "The entropy temperature at the start.", gt=0)
    normalize_returns: bool = setting(
        False, "Divide the game's rewards by the typical size of its returns, and cap values at the highest possible."
    )
    noise_span: int = setting(1, "Decisions over which exploration keeps its direction; 1 draws afresh.", ge=1)
    novelty: float = setting(0.0, _NOVELTY, ge=0)
    n_step: int = setting(
        1, "Rewards that each target adds up. It is 1 with memory or other reward signals.", ge=1, le=64
    )
    policy_delay: int = setting(1, "Gradient steps of the critics for each one of the policy.", ge=1)
    flat_critic: bool = setting(
        True,
        "Count the critics' two layers that read continuous actions toward num_layers. Ignored with memory or goals.",
    )
    steered: tuple[Literal["gamma"], ...] = setting((), "The keys that follow what the run measures. See recipe.md.")
    reward_signal_steps_per_update: float = derived(
        lambda above: above.get("steps_per_update"),
        "steps_per_update",
        "Agent steps for each gradient step of curiosity, GAIL and RND.",
        gt=0,
    )
