import inspect
import json

import numpy as np
import pytest

from tests.harness.workspace import config
from trainer import api

# A released name or argument may never go away, so this list may only grow.
PROMISED = {
    "load_config": "path",
    "train": "config run_id results_dir env max_steps resume callbacks",
    "load_policy": "model behavior deterministic results_dir allow_code",
    "evaluate": "players env env_args games deterministic results_dir allow_code",
    "rank": "runs env env_args games deterministic results_dir allow_code",
    "export": "run behavior step best output results_dir allow_code",
    "Summary": "behavior step values",
    "Action": "continuous discrete memory",
}


def test_the_api_is_what_was_promised():
    assert set(api.__all__) == {*PROMISED, "Policy", "TrainerError"}
    assert {name: " ".join(inspect.signature(getattr(api, name)).parameters) for name in PROMISED} == PROMISED


def test_a_script_loads_trains_stops_plays_evaluates_and_exports(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)
    player, summaries = workspace.player()[1], []
    (workspace.path / "config.yaml").write_text(json.dumps(config()))
    settings = api.load_config("config.yaml")
    settings["env_settings"]["base_port"] = 0
    status = api.train(settings, run_id="api", env=player, callbacks=[summaries.append, lambda s: s.step < 3000])
    assert status["state"] == "stopped"
    assert 3000 <= summaries[-1].step <= status["behaviors"]["Duel"]["step"]
    assert "Self-play/ELO" in summaries[-1].values

    policy = api.load_policy("api", deterministic=True)
    assert policy.act([np.eye(4)[:2]]).discrete.tolist() == [[0], [1]]
    assert policy.act([np.eye(4)[:1]], allowed=[[False, True]]).discrete.tolist() == [[1]]
    with pytest.raises(api.TrainerError, match=r"\[agents, 4\]"):
        policy.act([np.zeros(4)])
    assert api.evaluate("api", "random", env=player)["pairs"][0]["score"] > 0.75
    assert api.export("api", output="out")["Duel"].read_bytes() == workspace.folder("api").model("Duel").read_bytes()
