"""Sparring partners and strangers in a real run."""

import pytest

from tests.harness.editor import Duel, Editor
from tests.harness.workspace import config

SPARRING = {"partners": 0.5, "strangers": 3, "referee_share": 0.3, "play_against_latest_model_ratio": 1}


def ghosts(workspace, label):
    manifest = workspace.checkpoint().manifest
    return {each.name for each in (*manifest.pool(), *manifest.candidates()) if each.name.startswith(label)}


# A Striker also plays, as the latest policy, in half of the games of the Goalie's turn.
@pytest.mark.parametrize(("names", "share"), [(("Duel", "Duel"), 1 / 2), (("Striker", "Goalie"), 1 / 3)])
def test_partners_get_their_share_and_only_the_referee_meets_strangers(workspace, names, share):
    settings = config(*names, self_play=SPARRING)
    workspace.train(settings, steps=10_000, scene=Duel(names)).says(r"against strangers\. The worst is")
    entry = workspace.stored(names[0])
    games = {each["name"].split()[-1]: each["games"] for each in entry["opponents"]}
    assert games.keys() <= {"latest", "partner", "step-0"}
    assert games["partner"] / sum(games.values()) == pytest.approx(share, abs=0.12)
    assert entry["strangers"]["worst"]["name"] in workspace.checkpoint().manifest.referee["strangers"]
    assert len(ghosts(workspace, "stranger")) == 3 * len(set(names))
    assert all(snapshot["kind"] != "partner" for snapshot in entry["snapshots"])


def test_they_survive_a_resume_and_a_stranger_can_be_played_by_name(workspace):
    settings = config(self_play=SPARRING)
    workspace.train(settings, steps=9000)
    partners, strangers = ghosts(workspace, "partner"), ghosts(workspace, "stranger")
    resumed = workspace.serve(settings, "--resume")
    Editor(resumed.port).play(Duel(), 5)
    assert "warning" not in resumed.stop().output
    assert partners & ghosts(workspace, "partner") and strangers & ghosts(workspace, "stranger")

    name = next(iter(workspace.checkpoint().manifest.referee["strangers"]))
    evaluation = workspace.trainer("eval", "run", f"run@{name}", "--port", 0, "--json")
    Editor(evaluation.port).play(Duel())
    assert evaluation.json()["pairs"][0]["games"] >= 100
    workspace.trainer("eval", "run", "run@stranger-99", "--port", 0).fails(f"Choose one of: {name}")


def test_a_game_with_one_team_has_neither(workspace):
    duel = Duel(("Duel",))
    duel.results = lambda points: points - 1
    workspace.train(config(self_play=SPARRING), steps=2000, scene=duel)
    assert not ghosts(workspace, "partner") | ghosts(workspace, "stranger")
    assert workspace.stored()["strangers"] is None
