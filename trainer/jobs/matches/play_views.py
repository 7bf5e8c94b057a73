"""How each contestant of a tournament has played."""

from functools import partial
from typing import Any

import numpy as np

from trainer.errors import TrainerError
from trainer.jobs.matches.contestants import Contestant, Contestants
from trainer.models.compatibility import require_permission
from trainer.models.resolve import Model, ModelLoader
from trainer.playstyle.view import Expect, Recording, habits, insight
from trainer.rollout.adaptation import AdaptedPolicy
from trainer.rollout.policies import FixedPolicy, UnityModelPolicy
from trainer.worker.messages import Report


class PlayViews:
    def __init__(self, contestants: Contestants, loader: ModelLoader) -> None:
        self.contestants, self.loader = contestants, loader
        self._recordings: dict[tuple[str, str], Recording] = {}  # by policy and behaviour

    def absorb(self, report: Report) -> None:
        for behavior, counts in report.counts_by_behavior:
            for policy, recording in counts.recordings.items():
                earlier = self._recordings.get((policy, behavior))
                self._recordings[policy, behavior] = earlier + recording if earlier else recording

    def views(self, has_rivals: bool) -> dict[str, dict[str, Any]]:
        """Returns them by player and behaviour."""
        views: dict[str, dict[str, Any]] = {}
        for (policy, behavior), recording in sorted(self._recordings.items()):
            if recording.counts.decisions:
                contestant = self.contestants[policy]
                views.setdefault(contestant.name, {})[behavior] = self._view(
                    contestant, behavior, recording, has_rivals
                )
        return views

    def _view(self, contestant: Contestant, behavior: str, recording: Recording, has_rivals: bool) -> dict[str, Any]:
        spec = self.contestants.behaviors[behavior].behavior_spec
        model = contestant.source.model_for(behavior) if contestant.source else None
        assert model
        policy: FixedPolicy = UnityModelPolicy(contestant.name, model.data, True, np.random.default_rng(0))
        critic = None
        if model.info.mismatches(spec):
            policy = AdaptedPolicy(policy, model.adaptation(spec))
        else:
            critic = self._critic(model)
        asked = insight(
            recording.clips, spec, has_rivals, policy.act, policy.memory_size, critic or (lambda clip: None)
        )
        return habits(recording, spec.action_spec) | asked

    def _critic(self, model: Model) -> Expect | None:
        """Returns that of the checkpoint which holds or lists the weights. A file has none."""
        if model.stored is None:
            return None
        from trainer.learn.factory import build_learner  # needs torch, which is slow to import
        from trainer.learn.introspection import expected_rewards
        from trainer.learn.setup import Setup

        checkpoint, behavior = model.stored.checkpoint, model.stored.behavior
        entry = checkpoint.manifest.behaviors[behavior]
        spec, settings = entry.policy_spec(), entry.behavior_settings()
        try:
            require_permission(spec, self.loader.allow_code, checkpoint.path, settings)
            learner = build_learner(Setup(spec, settings.model_copy(update={"behavioral_cloning": None})))
            learner.restore(checkpoint.learner_state(behavior))
        except TrainerError:  # The model plays from its exported file, which needs neither of these.
            return None
        return partial(expected_rewards, learner)
