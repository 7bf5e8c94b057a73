"""A run, and `init`, learn how the game says who won, and say what they found."""

from unittest.mock import Mock

import numpy as np
import pytest

from ghost.lineup import LIVE, Seat
from tests.harness.editor import Duel, Editor, sensor, stat
from tests.harness.workspace import config
from trainer.config.settings import Settings
from trainer.evaluation.convention import NO_REWARD, Convention
from trainer.evaluation.ratings import Ratings
from trainer.evaluation.table import Tally
from trainer.run.scoring import Scoring


def status(workspace, behavior="Duel"):
    return workspace.trainer("status", "run", "--json").json()["behaviors"][behavior]


class OnlyTheWinnerEnds(Duel):
    """The loser is fined, and plays on in the same episode."""

    def advance(self, given):
        super().advance(given)
        endings = [entry for own in self._endings.values() for entry in own]
        self.fines = {entry.id: entry.reward for entry in endings if entry.reward <= 0}
        self._endings = {key: [e for e in own if e.reward > 0] for key, own in self._endings.items()}
        self.spoil = lambda entry: entry.done or setattr(entry, "reward", self.fines.get(entry.id, 0.0))


class WithScripts(Duel):
    """In every other arena, the second team is a script that names its cue half the time."""

    def reports(self):
        scripted = set(self.ids[::2, 1].ravel().tolist())
        return {key: [entry for entry in own if entry.id not in scripted] for key, own in super().reports().items()}

    def advance(self, given):
        action = type(next(iter(given.values())))
        super().advance(given | {n: action(discrete=[0]) for n in self.ids[::2, 1].ravel().tolist()})


def test_a_run_says_how_a_game_is_won_on_any_scale_and_is_soon_called_improving(workspace):
    duel = Duel()
    duel.results = lambda points: 0.02 * (points > points.mean())
    output = workspace.train(config(), "--serial", steps=6000, scene=duel).output
    assert "Teams end together, and the winner is the one ahead in what a game pays" in output
    assert "+0.02 or 0" in status(workspace)["judging"]
    assert output.index("Duel: improving.") < output.index("Training is over")


def test_teams_that_end_apart_get_a_verdict_and_a_rating(workspace):
    output = workspace.train(config(), "--serial", steps=8000, scene=OnlyTheWinnerEnds()).output
    assert "Teams end their episodes apart" in output and "Duel: improving." in output
    assert status(workspace)["rating"] > 1300


def test_a_scene_with_scripts_and_self_play_has_results_against_both(workspace):
    duel = WithScripts(areas=6)
    duel.length, duel.clock = 7, np.arange(6)
    workspace.train(config(), "--serial", steps=12_000, scene=duel)
    entry = status(workspace)
    scores = {each["name"]: each["score"] for each in entry["opponents"]}
    assert scores["scripted"] > 0.8 and len(scores) > 2
    assert [each["score"] > 0.85 for each in entry["fixed_rivals"] if each["name"] == "scripted"] == [True]


def test_one_team_with_no_winner_is_judged_by_its_reward(workspace):
    alone = Duel(("Duel",))
    alone.length, alone.results = 4, lambda points: 60 + 10 * points
    workspace.train(config(self_play=None), "--serial", steps=6000, scene=alone).says("Duel: improving.")
    entry = status(workspace)
    assert "mean reward" in entry["judging"] and entry["progress"]["mean_reward"] > 95
    gate = workspace.trainer("eval", "random", "run@best", "--fail-below", 0.4, "--port", 0)
    Editor(gate.port).play(alone)
    assert gate.exit_code() == 3, gate.output


def test_the_games_stats_leave_out_the_referees_games(workspace):
    duel = Duel(areas=1)
    duel.side_channel = stat("Steps", 1.0, aggregation=2)
    settings = config(top={"evaluation": {"referee_share": 0.5}}, summary_freq=100)
    trainer = workspace.serve(settings, "--serial", "--max-steps", 2000)
    (editor := Editor(trainer.port)).play(duel)
    trainer.succeeds()
    assert 0.3 < sum(workspace.curve("Steps")) / editor.exchanges < 0.7


@pytest.mark.parametrize("command", ["eval run random", "rank run", "balance run", "tiers run --scores 0.3"])
def test_a_result_flag_that_leaves_no_winner_leaves_no_score(trained, command):
    process = trained.trainer(*command.split(), "--result", "group_reward", "--port", 0)
    Editor(process.port).play(Duel())
    process.fails("no score")


def test_an_unknown_result_is_refused_with_the_choices(trained):
    trained.trainer("eval", "run", "--result", "last", "--port", 0).fails("final_reward")


def unpaid(duel):
    duel.results = np.zeros_like


def endless(duel):
    duel.length = 10**9


def on_one_team(duel):
    reports = duel.reports
    duel.reports = lambda: {duel.keys[0]: [entry for own in reports().values() for entry in own]}


def blind(duel):
    duel.spoil = lambda entry: entry.observations[0].CopyFrom(sensor([1.0] * 4, "Eyes"))


@pytest.mark.parametrize(
    ("mistake", "warning"),
    [
        (unpaid, "no episode has paid more"),
        (endless, "no episode of Duel ended"),
        (on_one_team, "different Team Ids"),
        (blind, '"Eyes" never changed'),
        (lambda duel: None, None),
    ],
)
def test_init_warns_of_a_newcomers_mistakes_and_still_writes_the_config(workspace, mistake, warning):
    mistake(duel := Duel())
    process = workspace.trainer("init", "--seconds", 0.5, "--port", 0)
    Editor(process.port).play(duel)
    output = process.succeeds().output
    assert output.count("warning") == bool(warning)
    assert (warning or "Teams end together") in output
    assert (workspace.path / "selfplay.yaml").exists()


def test_a_game_that_has_had_winners_is_not_blamed_for_its_draws_after_a_resume():
    def warnings(stored):
        observer = Mock()
        scoring = Scoring(Settings(), stored, observer)
        scoring.add("Duel", 1200)
        scoring.judge.meet([Seat("Duel", 0), Seat("Duel", 1)])
        contest = scoring.judge.contests[0]
        contest.convention, contest.is_settled = Convention({}, "together", fault=NO_REWARD), True
        contest.episodes = 500
        scoring.record([])
        return observer.warn.call_count

    earlier = Ratings("Duel", 1200)
    earlier.freeze("step-0", [])
    earlier.record(0, LIVE, 1, ("Duel", "step-0"), Tally(wins=30, draws=5))
    assert (warnings({}), warnings({"ratings": {"Duel": earlier.state()}})) == (1, 0)
