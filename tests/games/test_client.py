import struct
from uuid import UUID

import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec, DecisionSteps, TerminalSteps

from trainer.errors import ProtocolError, TrainerError
from trainer.games.client import play
from trainer.spec import sensor_spec
from trainer.unity.generated import unity_pb2 as wire

SPEC = BehaviorSpec([sensor_spec("eye", [2])], ActionSpec(1, (3,)))


class Recorder:
    """`Early` has two agents from the start, of which 5 ends at step 1. `Late` joins at step 2."""

    def __init__(self, idle=()):
        self.behavior_specs = {"Early": SPEC, "Late?team=3": SPEC}
        self.calls, self.actions, self.parameters = [], [], []
        self.idle = idle

    def reset(self):
        self.calls.append("reset")
        self.clock = 0

    def step(self):
        self.calls.append("step")
        self.clock += 1

    def close(self):
        self.calls.append("close")

    def set_actions(self, name, action):
        self.actions.append((name, action.continuous.tolist(), action.discrete.tolist()))

    def set_parameter(self, name, value):
        self.calls.append("parameter")
        self.parameters.append((name, value))

    def take_stats(self):
        return [("Goals", 2.5)]

    def get_steps(self, name):
        decisions, endings = DecisionSteps.empty(SPEC), TerminalSteps.empty(SPEC)
        if self.clock not in self.idle and (name == "Early" or self.clock >= 2):
            decisions = DecisionSteps([np.ones((2, 2))], np.zeros(2), np.array([0, 5]), None, np.zeros(2), np.zeros(2))
            if self.clock == 1:
                endings = TerminalSteps([np.ones((1, 2))], [1.0], [True], [5], [0], [0.0])
        return decisions, endings


def parameter(name, layout, *values):
    payload = struct.pack(f"<i{len(name)}s{layout}", len(name), name.encode(), *values)
    return UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le + struct.pack("<i", len(payload)) + payload


def run(trainer, *answers, env=None, **options):
    env = env or Recorder()
    trainer.answers += answers
    play(lambda seed, areas: env, trainer.port, **options)
    return env


def test_the_handshake_is_unitys_and_hands_over_the_seed_and_the_arenas(trainer):
    trainer.welcome.num_areas, received = 9, []
    play(lambda *settings: received.append(settings) or Recorder(), trainer.port)
    hello = trainer.requests[0].from_game.hello
    assert (hello.communication_version, hello.package_version, list(hello.behaviors)) == ("1.5.0", "3.0.0", [])
    assert len(hello.capabilities.ListFields()) == 7
    assert trainer.requests[1] == wire.Message(header={"status": 200})
    assert received == [(7, 9)]


def test_a_behaviour_is_announced_once_with_its_first_entry(trainer):
    run(trainer, wire.Answer(), wire.Answer(), wire.Answer(command=wire.RESET))
    announced = [request.from_game.hello.behaviors for request in trainer.requests[2:]]
    assert [[behavior.key for behavior in new] for new in announced] == [["Early?team=0"], [], ["Late?team=3"], []]
    assert announced[0][0].actions == wire.ActionSizes(continuous=1, branch_count=1, branches=[3])


def test_endings_come_first_and_get_no_action(trainer):
    entries = [{"continuous": [0.5], "discrete": [2]}, {"continuous": [-1], "discrete": [1]}]
    env = run(trainer, wire.Answer(), wire.Answer(actions={"Early?team=0": {"entries": entries}}))
    sent = trainer.steps[1].agents["Early?team=0"].entries
    assert [(entry.id, entry.done) for entry in sent] == [(5, True), (0, False), (5, False)]
    assert env.actions == [("Early", [[0], [0]], [[0], [0]]), ("Early", [[0.5], [-1]], [[2], [1]])]


def test_reset_applies_parameters_first_and_takes_no_step(trainer):
    env = run(trainer, wire.Answer(command=wire.RESET, side_channel=parameter("g", "if", 0, 2.0)), wire.Answer())
    assert env.calls == ["reset", "parameter", "reset", "step", "close"]
    assert env.parameters == [("g", 2.0)]


def test_samplers_give_a_new_value_at_every_step(trainer):
    samplers = parameter("even", "iiiff", 1, 7, 0, 1, 2) + parameter("bell", "iiiff", 1, 7, 1, 50, 1)
    samplers += parameter("split", "iiiiffff", 1, 7, 2, 4, 0, 1, 10, 11)
    env = run(trainer, wire.Answer(side_channel=bytes(16) + struct.pack("<i", 0) + samplers), *[wire.Answer()] * 19)
    even, bell, split = ({v for key, v in env.parameters if key == name} for name in ("even", "bell", "split"))
    assert len(even) == len(bell) == len(split) == 20
    assert {int(value) for value in even} == {1}
    assert {int(value) for value in split} == {0, 10}
    assert all(45 < value < 55 for value in bell)


def test_statistics_reach_the_stats_channel(trainer):
    run(trainer)
    channel = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
    assert trainer.steps[0].side_channel == channel + struct.pack("<ii5sfi", 17, 5, b"Goals", 2.5, 0)


def test_a_step_with_no_entries_makes_no_call(trainer):
    env = run(trainer, env=Recorder(idle=(0, 1)))
    assert env.calls == ["reset", "step", "step", "close"]
    assert len(trainer.steps) == 1


def test_a_game_that_leaves_says_so(trainer):
    run(trainer, *[wire.Answer()] * 5, max_exchanges=2)
    assert len(trainer.steps) == 2
    assert trainer.requests[-1] == wire.Message(header={"status": 400})


@pytest.mark.parametrize("answer", [wire.Answer(command=wire.QUIT), "crash"], ids=["quit", "gone"])
def test_the_game_closes_quietly_when_the_trainer_quits_or_is_gone(trainer, answer):
    assert run(trainer, answer, wire.Answer()).calls == ["reset", "close"]
    assert len(trainer.requests) == 3


def test_a_game_that_is_turned_away_is_never_made(trainer):
    trainer.welcome = None
    assert run(trainer).calls == []


def test_actions_for_an_unannounced_behaviour_are_refused(trainer):
    with pytest.raises(ProtocolError, match="Late"):
        run(trainer, wire.Answer(actions={"Late?team=3": {}}))


def test_a_missing_trainer_is_an_error_that_names_the_port(trainer):
    trainer.server.stop(0).wait()
    with pytest.raises(TrainerError, match=str(trainer.port)):
        run(trainer)
