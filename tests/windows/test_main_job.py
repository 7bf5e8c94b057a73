import re

import pytest

from tests.harness.process import ROOT, eventually
from trainer.models.resolve import build_model

pytestmark = pytest.mark.windows


def step_in(output, pattern):
    return int(re.search(pattern.replace("STEP", r"([\d,]*\d)"), output)[1].replace(",", ""))


def test_the_shipped_config_trains_stops_resumes_and_never_calls_an_open_old_model_new(workspace):
    folder, model = workspace.folder(), workspace.folder().model("Soccer")

    def serve(*flags):
        return workspace.trainer(
            "serve", "--config", ROOT / "selfplay.yaml", "--run-id", "run", "--base-port", 0, *flags
        )

    def status():
        return workspace.trainer("status", "run", "--json").json()["behaviors"].get("Soccer", {})

    def model_of(step):
        return build_model(workspace.checkpoint(step=step), "Soccer", ())

    first = serve()
    first.says("Soccer")
    eventually(lambda: status().get("updates"), "an update")
    old = step_in(first.stop().output, r"Soccer: step STEP[^:]*The last model is \S*Soccer.onnx")
    assert model.read_bytes() == model_of(old)

    with model.open("rb"):  # Windows lets nobody replace a file that is open.
        second = serve("--resume")
        second.says(f"Resuming Soccer at step {old:,},")
        eventually(lambda: status()["step"] > old, "more steps")
        workspace.trainer("export", "run", "--now").fails("another program has it open", f"holds step {old:,}, not")
        assert second.alive
        workspace.trainer("stop", "run").exit_code()
        second.fails("another program has it open", f"holds step {old:,}, not")
        assert "The last model is" not in second.output
        workspace.trainer("export", "run").fails("another program has it open")
    new = workspace.stored("Soccer")["step"]
    assert f"The model of step {new:,} is {folder.model('Soccer', new).relative_to(workspace.path)}" in second.output
    assert folder.model("Soccer", new).read_bytes() == model_of(new) != model_of(old) == model.read_bytes()

    assert step_in(workspace.trainer("export", "run").succeeds().output, "Soccer at step STEP") == new
    assert model.read_bytes() == model_of(new)
    assert not list(folder.path.rglob("*.partial"))
