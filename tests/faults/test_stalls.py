"""Games and configs with which a run once stalled, or learned the wrong thing, and said nothing."""

import numpy as np

from ghost.lineup import LIVE
from tests.harness.editor import Duel, Editor
from tests.harness.loop import batch, scene
from tests.harness.workspace import config
from trainer.rollout.agent_runner import AgentRunner, WorkerState
from trainer.rollout.policies import RandomPolicy
from trainer.rollout.storage import LONGEST_SILENCE, RolloutStorage, StoragePlan
from trainer.store.archive import read_snapshot


def test_a_frozen_side_gets_no_turn(workspace):
    settings = config("Prey", "Hunter", max_steps=600, self_play={"team_change": 10**6, "swap_steps": 10**6})
    settings["behaviors"]["Prey"] = settings["behaviors"]["Prey"] | {"max_steps": 0}
    settings["behaviors"]["Hunter"]["self_play"]["play_against_latest_model_ratio"] = 0
    trainer = workspace.serve(settings)
    assert not Editor(trainer.port).play(Duel(("Prey", "Hunter")), 500)
    trainer.succeeds()
    assert workspace.stored("Hunter")["step"] >= 600
    assert workspace.stored("Prey")["step"] == 0


def test_episodes_that_never_end_get_a_warning_and_the_status_names_the_opponent_that_really_plays(workspace):
    trainer, duel = workspace.serve(config(self_play={"play_against_latest_model_ratio": 0})), Duel(areas=4)
    duel.length = 10**9
    Editor(trainer.port).play(duel, 500)
    trainer.stop().says("no episode of Duel on team . has ended for .* Call EndEpisode")
    assert workspace.stored()["pool"] > 1
    assert workspace.stored()["playing"] == ["step-0"]


def test_a_branch_with_every_action_masked_gets_one_warning(workspace):
    duel = Duel(actions=(0, (2, 3)))
    duel.spoil = lambda entry: entry.forbidden.extend([False, False, True, True, True])
    trainer = workspace.train(scene=duel, steps=300)
    assert trainer.output.count("Duel: every action of branch 1 was masked") == 1
    assert "branch 0" not in trainer.output


def test_the_last_update_has_a_learning_rate_that_moves_the_weights(workspace):
    workspace.train(config(max_steps=200), "--serial", steps=200)
    first = read_snapshot(workspace.folder(), "Duel", workspace.checkpoint().manifest.snapshots()[0].name)
    assert np.abs(workspace.checkpoint().acting_weights("Duel")["logits.weight"] - first["logits.weight"]).max() > 1e-3


def test_each_snapshot_has_weights_of_its_own(workspace):
    workspace.train(config(self_play={"save_steps": 20, "window": 50}), "--serial", steps=1200)
    digests = [name.rpartition("-")[2] for _, name, *_ in workspace.checkpoint().manifest.snapshots()]
    assert len(digests) == len(set(digests)) >= 4


def test_a_mate_that_stops_asking_does_not_keep_its_groups_rows_for_ever():
    spec = scene((1,))
    runner = AgentRunner("Toy", spec, WorkerState(), None)
    handle = runner.set_policy(LIVE, RandomPolicy(spec.action_spec, np.random.default_rng(0)))
    store = runner.storages[handle] = RolloutStorage(StoragePlan(100, 10, keep_groups=True))
    sizes = []
    for tick in range(2 * LONGEST_SILENCE):
        runner.state.message_index += 1
        runner.act(batch([np.zeros((1 if tick else 2, 1))], group=1)).record()
        if store.full:
            sizes.append(len(runner.take(LIVE)))
    assert sizes[-1] < 120
    assert len(runner.checker.warnings) == 1
