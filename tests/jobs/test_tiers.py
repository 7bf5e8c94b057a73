import numpy as np
import pytest

from tests.harness.editor import Duel, Editor
from tests.harness.workspace import config
from trainer.evaluation.estimate import Estimate
from trainer.jobs.matches.calibration import RANDOM, calibrate, is_reached, screen


def in_editor(process, scene=None):
    Editor(process.port).play(scene or Duel())
    return process


def test_each_tier_scores_its_target_in_fresh_games_and_an_impossible_one_is_reported(trained):
    before = trained.files()
    flags = ("--scores", "0.25,0.4,0.9", "--games", 1000, "--port", 0, "--seed", 1, "--json")
    process = in_editor(trained.trainer("tiers", "run", *flags))
    tiers = process.json()["tiers"]
    assert [tier["reached"] for tier in tiers] == [True, True, False]
    assert "a score of 0.9 cannot be reached" in process.output
    for tier in tiers[:2]:
        flags = ("--games", 1500, "--port", 0, "--seed", 2, "--json")
        fresh = in_editor(trained.trainer("eval", tier["path"], "run@best", *flags)).json()
        assert fresh["pairs"][0]["score"] == pytest.approx(tier["target"], abs=0.05)
        # With two observations in all, fixed choices cannot average out, and the command has to say so.
        said = f"{tier['path']} does not keep its level" in process.output
        assert said == (abs(tier["deterministic"]["score"] - tier["score"]) > 0.05)
    assert trained.files() == before


def test_a_tier_of_several_behaviours_is_a_folder_that_eval_takes(workspace):
    names = ("Striker", "Goalie")
    workspace.train(config(*names), scene=Duel(names), steps=1200)
    process = workspace.trainer("tiers", "run", "--scores", 0.4, "--games", 60, "--port", 0, "--json")
    (tier,) = in_editor(process, Duel(names)).json()["tiers"]
    assert tier["files"].keys() == set(names)
    in_editor(workspace.trainer("eval", tier["path"], "run", "--games", 20, "--port", 0), Duel(names)).succeeds()


def test_tiers_need_scores(trained):
    trained.trainer("tiers", "run", "--scores", "10,25").fails("between 0 and 1")


def test_a_lone_file_gets_its_level_from_handicaps_and_is_told_what_it_lacks(trained):
    flags = ("--scores", 0.35, "--games", 600, "--port", 0, "--seed", 1, "--json", "--output", "lone")
    process = in_editor(trained.trainer("tiers", "results/run/Duel.onnx", *flags))
    (tier,) = process.json()["tiers"]
    assert process.json()["means"] == ["slower reactions", "lapses of attention", "poorer aim"]
    assert "Not by earlier skill" in process.output
    assert tier["reached"]
    assert tier["reaction_time"] > 0
    assert tier["path"].endswith("Duel-tier-0.35.onnx")


@pytest.mark.parametrize("seed", range(10))
def test_the_search_lands_on_the_target_and_leaves_at_least_half_of_the_gap_to_handicaps(seed):
    rng, strengths, results = (
        np.random.default_rng(seed),
        {"champion": 0.5, "early": 0.32, "untrained": 0.01, RANDOM: 0.01},
        {},
    )

    def truth(level):
        return 0.02 + strengths[level.base] / (1 + level.handicap**1.5)

    def play(level, games):
        own = results.setdefault(level, [])
        own.extend(rng.random(max(0, games - len(own))) < truth(level))
        return Estimate(float(np.mean(own)), len(own), len(own))

    screened = screen(play, ["champion", "early", "untrained"], 2000)
    for target, base in ((0.05, "early"), (0.35, "champion"), (0.45, "champion")):
        level, score = calibrate(play, screened, target, 2000)
        assert is_reached(score, target, 2000)
        assert (level.base, truth(level)) == (base, pytest.approx(target, abs=0.04))
