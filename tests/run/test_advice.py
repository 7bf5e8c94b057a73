import pytest
import torch

from trainer.run import devices
from trainer.worker.timing import Seconds


@pytest.mark.parametrize(
    ("seconds", "limit"),
    [
        (Seconds(game=51, acting=20, learning=29), "The game"),
        (Seconds(game=30, acting=41, learning=29), "Acting"),
        (Seconds(game=30, acting=20, learning=50), "The learner"),
        (Seconds(game=30, saving=70), "Saving"),
    ],
)
def test_the_advice_is_for_the_part_that_takes_longest(seconds, limit):
    assert seconds.advice(launched=True, gpu_advice="").startswith(f"{limit} is the limit")


@pytest.mark.parametrize(
    ("platform", "cuda", "mps", "phrase"),
    [("linux", True, False, "--torch-device cuda"), ("darwin", False, True, "mps"), ("win32", False, False, "install")],
)
def test_a_gpu_is_advised_as_this_machine_can_have_it(monkeypatch, platform, cuda, mps, phrase):
    monkeypatch.setattr(devices.sys, "platform", platform)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.version, "cuda", "13.0" if cuda else None)
    assert phrase in devices.gpu_advice("cpu")
    assert ("--torch-device cuda" in devices.gpu_advice("cpu")) == cuda
    assert not devices.gpu_advice("cuda")


@pytest.mark.parametrize("chose_players", [False, True])
def test_more_players_are_advised_only_where_the_run_has_not_chosen_their_number(chose_players):
    advice = Seconds(game=1).advice(launched=True, gpu_advice="", chose_players=chose_players)
    assert ("--num-envs" in advice) != chose_players
