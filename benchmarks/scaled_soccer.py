"""The built-in soccer in other units, for `python:benchmarks.scaled_soccer:FACTORY`."""

from functools import partial

from mlagents_envs.base_env import DecisionSteps, TerminalSteps

from trainer.games.soccer.env import Soccer


class ScaledSoccer(Soccer):
    def __init__(self, rewards: float, observations: float, seed: int = 0) -> None:
        super().__init__(seed)
        self._rewards, self._observations = rewards, observations

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        asking, ended = super().get_steps(behavior_name)
        seen, last_seen = ([self._observations * steps.obs[0]] for steps in (asking, ended))
        paid, won = self._rewards * asking.reward, self._rewards * ended.group_reward
        return (
            DecisionSteps(seen, paid, asking.agent_id, None, asking.group_id, asking.group_reward),
            TerminalSteps(last_seen, ended.reward, ended.interrupted, ended.agent_id, ended.group_id, won),
        )


plain = partial(ScaledSoccer, 1.0, 1.0)
small_rewards = partial(ScaledSoccer, 0.001, 1.0)
large_rewards = partial(ScaledSoccer, 1000.0, 1.0)
large_observations = partial(ScaledSoccer, 1.0, 100.0)
