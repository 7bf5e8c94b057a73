"""A scripted Unity. It builds plain protobuf messages, so it shares no encoder with the trainer.

Run as a script, it is a player for --env.
"""

import argparse
import io
import os
import struct
import sys
import time
from itertools import count
from uuid import UUID

import grpc
import numpy as np

from trainer.unity.generated import unity_pb2 as wire

_PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_STATS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_PROPERTIES = {1: [1], 2: [4, 1], 3: [1, 2, 2]}


def png(pixels):
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def sensor(values, name="Sensor", goal=False):
    """Bytes shaped [3, height, width] go as a PNG, and anything else as floats."""
    values = np.asarray(values)
    seen = wire.Observation(
        shape=values.shape, dimension_properties=_PROPERTIES[values.ndim], name=name, type=int(goal)
    )
    laid_out = values.transpose(1, 2, 0) if values.ndim == 3 else values
    if values.dtype == np.uint8:
        seen.compression, seen.png = 1, png(laid_out)
    else:
        seen.floats.values.extend(laid_out.ravel().tolist())
    return seen


def agent(number, *sensors, **fields):
    made = [s if isinstance(s, wire.Observation) else sensor(s) for s in sensors or ([0.0] * 4,)]
    return wire.Agent(id=number, observations=made, **fields)


def stat(name, value, aggregation=0):
    payload = struct.pack("<i", len(name)) + name.encode() + struct.pack("<fi", value, aggregation)
    return _STATS + struct.pack("<i", len(payload)) + payload


def step_message(agents, announce=(), actions=(0, (2,)), side_channel=b""):
    sizes = wire.ActionSizes(continuous=actions[0], branch_count=len(actions[1]), branches=actions[1])
    step = wire.Step(
        agents={key: wire.AgentList(entries=own) for key, own in agents.items()}, side_channel=side_channel
    )
    hello = wire.Hello(behaviors=[wire.Behavior(key=key, actions=sizes) for key in announce]) if announce else None
    message = wire.Message(header={"status": 200}, from_game=wire.FromGame(step=step, hello=hello))
    return message.SerializeToString(deterministic=True)


class Editor:
    def __init__(self, port, protocol="1.5.0", shake_hands=True):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(f"localhost:{port}", options)
        self._call = self.channel.unary_unary("/communicator_objects.UnityToExternalProto/Exchange")
        self.announced, self.parameters, self.side_channel = set(), [], b""
        self.resets = self.exchanges = 0
        self.released = False  # by the trainer, as against cut off
        hello = wire.Hello(communication_version=protocol, package_version="3.0.0")
        greeting = wire.Message(header={"status": 200}, from_game={"hello": hello})
        if shake_hands and self.send(greeting.SerializeToString()) is not None:
            self.send(wire.Message(header={"status": 200}).SerializeToString())
            self.resets = 0

    def send(self, data):
        """The trainer's answer, or None if it says stop or is gone."""
        try:
            reply = wire.Message.FromString(self._call(data, timeout=120))
        except grpc.RpcError:
            return None
        if reply.header.status != 200:
            self.released = True
            return None
        answer = reply.to_game.answer
        self.resets += answer.command == wire.RESET
        self._read_parameters(answer.side_channel)
        return answer

    def step(self, agents, actions=(0, (2,)), side_channel=b""):
        """The actions by agent id, or None."""
        new = [key for key, own in agents.items() if own and key not in self.announced]
        self.announced.update(new)
        answer = self.send(step_message(agents, new, actions, side_channel))
        self.exchanges += 1
        if answer is None:
            return None
        given = {}
        for key, own in agents.items():
            asking = [entry.id for entry in own if not entry.done]
            given.update(zip(asking, answer.actions[key].entries, strict=True))
        return given

    def play(self, scene, exchanges=None, until=lambda: False):
        """Returns whether the trainer is still there."""
        for _ in count() if exchanges is None else range(exchanges):
            given = self.step(scene.reports(), scene.actions, scene.side_channel)
            if given is None:
                return False
            scene.advance(given)
            if until():
                break
        return True

    def stop(self):
        self.send(wire.Message(header={"status": 400}).SerializeToString())
        self.channel.close()

    def _read_parameters(self, data):
        self.side_channel += data
        while data:
            size = struct.unpack_from("<i", data, 16)[0]
            channel, payload, data = data[:16], data[20 : 20 + size], data[20 + size :]
            length = struct.unpack_from("<i", payload)[0]
            if channel == _PARAMETERS and payload[4 + length] == 0:
                self.parameters.append((payload[4 : 4 + length].decode(), struct.unpack("<f", payload[-4:])[0]))


class Duel:
    """Each side sees a cue, and whoever names theirs most often wins. One arena is out of step with the next."""

    side_channel = b""

    def __init__(self, names=("Duel", "Duel"), areas=16, shapes=((4,),), actions=(0, (2,)), mates=1, goal=None):
        self.keys = [f"{name}?team={team}" for team, name in enumerate(names)]
        self.shapes, self.actions, self.mates, self.goal = shapes, actions, mates, goal
        self.rng = np.random.default_rng(0)
        self.ids = np.arange(areas * len(names) * mates).reshape(areas, len(names), mates)
        self.cues = self.rng.integers(2, size=self.ids.shape)
        self.points, self.clock = np.zeros(self.ids.shape[:2]), np.arange(areas) % 2
        self.length, self.step_reward, self.marks = 2, 0.0, []
        self.spoil = lambda entry: None
        self._endings = {}
        self._views = [[self._view(k, cue) for k in range(len(shapes))] for cue in (0, 1)]

    def results(self, points):
        """Each team's last reward."""
        return np.sign(points - points.mean())

    def reports(self):
        reports = {key: self._endings.pop(key, []) for key in self.keys}
        for place in np.ndindex(self.ids.shape):
            reports[self.keys[place[1]]].append(self._entry(place, reward=self.step_reward))
        return reports

    def advance(self, given):
        named = [(a.discrete[0] if a.discrete else a.continuous[0] > 0) for a in map(given.get, self.ids.ravel())]
        right = np.reshape(named, self.ids.shape) == self.cues
        self.marks.append(right.mean())
        self.points += right.sum(2)
        self.clock += 1
        self.cues = self.rng.integers(2, size=self.ids.shape)
        for area in np.flatnonzero(self.clock >= self.length):
            for (team, mate), _ in np.ndenumerate(self.ids[area]):
                paid = {"group_reward" if self.mates > 1 else "reward": self.results(self.points[area])[team]}
                self._endings.setdefault(self.keys[team], []).append(self._entry((area, team, mate), done=True, **paid))
            self.points[area] = self.clock[area] = 0

    def _entry(self, place, **fields):
        group = int(self.ids[place[:2]][0]) + 1 if self.mates > 1 else 0
        entry = agent(int(self.ids[place]), *self._views[self.cues[place]], group=group, **fields)
        self.spoil(entry)
        return entry

    def _view(self, position, cue):
        shape = self.shapes[position]
        values = np.zeros(shape, np.uint8 if len(shape) == 3 and shape[0] == 3 else np.float32)
        values[..., cue] = 255 if values.dtype == np.uint8 else 1
        return sensor(values, f"Sensor{position}", position == self.goal)


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--mlagents-port", type=int)
    parser.add_argument("--pids", help="a folder in which to leave a file named PORT-PID")
    parser.add_argument("--fault", choices=["exit", "no-connection", "no-agents", "crash", "hang", "only-one"])
    parser.add_argument("--step-ms", type=float, default=0)
    options = parser.parse_known_args()[0]
    if options.pids:
        open(os.path.join(options.pids, f"{options.mlagents_port}-{os.getpid()}"), "w").close()
    if options.fault == "exit":
        sys.exit("Failed to load mono")
    if options.fault == "only-one":
        options.fault = None
        if len(os.listdir(options.pids)) > 1:
            sys.exit("Another instance is already running")
    if options.fault == "no-connection":
        time.sleep(600)
    editor = Editor(options.mlagents_port)
    while options.fault == "no-agents" and editor.step({}) is not None:
        time.sleep(0.02)
    there = editor.play(Duel(), 20 if options.fault else None, lambda: time.sleep(options.step_ms / 1000))
    if there and options.fault == "crash":
        os._exit(3)
    if not editor.released:
        time.sleep(600)  # As a Unity build does, it plays on without its trainer.


if __name__ == "__main__":
    main()
