"""Answers games. The same class runs inside the trainer and on each Ray node."""

import time
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ghost.results import judge
from trainer.rollout.actors import WATCHING, Stage
from trainer.rollout.episodes import drain
from trainer.rollout.store import RolloutStore
from trainer.run import messages
from trainer.run.doors import Doors
from trainer.run.messages import Appearance, Order, Report, Sighting, WorkerPlan
from trainer.run.troupe import Troupe
from trainer.spec import StepBatch
from trainer.unity.codec import Part
from trainer.unity.server import Game, Joined, Left, Request

# However slow the learner, pacing never holds a reply for longer.
_LONGEST_PACE_S = 0.2
# An agent takes its next lineup when its episode ends, and may start a few swaps later.
_RECENT_LINEUPS = 8
_SENDING_S = 0.0003


class Worker:
    def __init__(self, plan: WorkerPlan, parameters: bytes = b"") -> None:
        self.plan = plan
        self.doors = Doors(plan, parameters)
        self.server = self.doors.server
        self.stage = Stage()
        self.troupes: dict[str, Troupe] = {}
        self._rng = np.random.default_rng([plan.seed, plan.number])
        self._report = Report(plan.number)
        self._admitted: dict[int, set[str]] = defaultdict(set)
        self._held: dict[int, Request] = {}
        self._arrived: list[Request | Joined | Left] = []
        self._batches = 0
        self._seconds_per_row = 0.0
        self._not_before = 0.0

    def play(self, orders: Iterable[Order], seconds: float) -> Report:
        """Follows the orders, then plays until there is something to tell or the time is up."""
        for order in orders:
            self._follow(order)
        deadline, due = time.monotonic() + seconds, False
        while not due and (left := deadline - time.monotonic()) > 0:
            requests, due = self._requests(left)
            if requests:
                self._answer(requests)
                self._batches += 1
                due |= self._batches >= self.plan.batches or any(store.full for store in self._stores())
        report = self._report
        if (due and not report.sightings) or not self.plan.repeatable:
            self._count(report)
        self.doors.tend(report)
        report.games = sum(not game.door.watching for game in self.server.games)
        self.stage.games = report.games
        self._report = Report(self.plan.number)
        return report

    def close(self) -> None:
        self.doors.close()

    def _stores(self) -> list[RolloutStore]:
        return [store for troupe in self.troupes.values() for store in troupe.actors.stores.values()]

    def _requests(self, timeout: float) -> tuple[list[Request], bool]:
        """The steps to answer now, and whether anything happened that the trainer should hear at once."""
        began = time.monotonic()
        arrived = [*self._arrived, *self.server.waiting(0 if self._arrived else timeout)]
        self._arrived.clear()
        now = time.monotonic()
        if self.stage.games or arrived:
            decoding = sum(item.decoding_s for item in arrived if isinstance(item, Request))
            self._report.seconds.game += max(0.0, now - began - decoding)
            self._report.seconds.acting += min(decoding, now - began)
        if arrived and now < self._not_before:
            time.sleep(self._not_before - now)
            arrived += self.server.waiting(0)
            self._report.seconds.learning += time.monotonic() - now
        requests, news = [], False
        for item in arrived:
            if not isinstance(item, Request):
                self._meet_or_part(item)
                news |= isinstance(item, Left)
            elif self.server.is_connected(item.game):
                known = self._admitted[item.game.id]
                if all(key in known for part in item.parts for key, _ in part.asking):
                    requests.append(item)
                else:
                    self._hold(item)
                    news = True
        return requests, news

    def _answer(self, requests: list[Request]) -> None:
        began = time.monotonic()
        self.stage.tick += 1
        parts: dict[str, list[tuple[int, Part]]] = defaultdict(list)
        for number, request in enumerate(requests):
            for part in request.parts:
                parts[part.behavior].append((number, part))
        replies: list[list[tuple[str, bytes]]] = [[] for _ in requests]
        recorders = []
        for behavior, shares in parts.items():
            troupe = self.troupes[behavior]
            actions = troupe.actors.act(StepBatch.join([part.steps for _, part in shares]))
            records, start = troupe.encoder.encode(actions.continuous, actions.discrete), 0
            for number, part in shares:
                for key, count in part.asking:
                    replies[number].append((key, records[start : start + count].tobytes()))
                    start += count
            recorders.append(actions.record)
        reset = [
            request.game for request, reply in zip(requests, replies, strict=True) if self.server.answer(request, reply)
        ]

        answered = time.monotonic()
        # gRPC's threads need the interpreter to send the replies. Bookkeeping then runs while the game computes.
        self._arrived += self.server.waiting(_SENDING_S)
        yielded = time.monotonic() - answered
        rows = sum(store.appended for store in self._stores()) if self._seconds_per_row else 0
        for record in recorders:
            record()
        if self._seconds_per_row:
            rows = sum(store.appended for store in self._stores()) - rows
            self._not_before = began + min(_LONGEST_PACE_S, rows * self._seconds_per_row)
        for request in requests:
            self._report.stats += [] if request.game.door.watching else request.stats
        for game in reset:
            self._forget(game)
        self._report.seconds.acting += time.monotonic() - began - yielded
        self._report.seconds.game += yielded

    def _hold(self, request: Request) -> None:
        game, appearances = request.game, []
        for part in request.parts:
            teams = list(dict.fromkeys(part.steps.team.tolist()))
            size = sum(seen[0].nbytes for seen in part.steps.observations)
            appearances.append(Appearance(part.behavior, part.spec, teams, bool(part.steps.group.any()), size))
        self._held[game.id] = request
        self._report.sightings.append(Sighting(game.id, game.door.launched, appearances))

    def _meet_or_part(self, event: Joined | Left) -> None:
        self.doors.describe(event, self._report)
        if isinstance(event, Joined):
            self.stage.watchers |= {event.game.id} if event.game.door.watching else set()
        elif game := event.game:
            self._forget(game)
            self.stage.watchers.discard(game.id)
            self._admitted.pop(game.id, None)
            self._held.pop(game.id, None)

    def _forget(self, game: Game) -> None:
        self.stage.tick += 1
        for troupe in self.troupes.values():
            troupe.actors.forget_game(game.id)

    def _follow(self, order: Order) -> None:
        match order:
            case messages.Cast():
                self.troupes[order.behavior] = Troupe(order, self.plan, self.stage, self._rng)
            case messages.Push():
                self.troupes[order.behavior].push(order)
            case messages.Retire() if order.name in self.troupes[order.behavior].actors.handles:
                self.troupes[order.behavior].retired.add(order.name)
            case messages.StopLearning() if order.name in (troupe := self.troupes[order.behavior]).stores:
                self._count(self._report)
                if troupe.stores[order.name].filled:
                    self._report.deliveries.append(troupe.deliver(order.name))
                del troupe.actors.stores[troupe.actors.handles[order.name]]
            case messages.SetLineup():
                self.stage.current = self.stage.lineups[order.lineup.serial] = order.lineup
            case messages.SetParameters():
                self.server.parameters = order.frames
            case messages.Reset():
                self.server.resets += 1
            case messages.Pace():
                self._seconds_per_row = order.seconds_per_row
                self._not_before *= bool(order.seconds_per_row)
            case messages.Verdict() if request := self._held.pop(order.game, None):
                if order.refusal:
                    self.server.dismiss(request.game, order.refusal)
                else:
                    self._admitted[order.game].update(key for part in request.parts for key, _ in part.asking)
                    self.doors.played(request.game)
                    self._arrived.append(request)

    def _count(self, report: Report) -> None:
        began, self._batches = time.monotonic(), 0
        endings, seats = {}, list(self.stage.current.roles)
        for behavior, troupe in self.troupes.items():
            report.deliveries += [troupe.deliver(name) for name, store in troupe.stores.items() if store.full]
            report.tallies.append((behavior, troupe.tally()))
            report.warnings += troupe.actors.screen.warnings
            troupe.actors.screen.warnings.clear()
            if ended := drain(troupe.actors.ledger.endings):
                endings[behavior] = ended
            if troupe.cast.result:
                report.results.unrated += troupe.actors.broken_off / max(1, len(seats))
            troupe.actors.broken_off = 0
        if endings:
            margins = {behavior: self.troupes[behavior].cast.draw_margin for behavior in endings}
            judge(endings, margins, self.stage.lineups, seats, report.results)
        self._sweep(report)
        report.seconds.acting += time.monotonic() - began

    def _sweep(self, report: Report) -> None:
        """Lets go of lineups, and of retired ghosts, once no episode uses them."""
        report.lineups_in_use = {
            serial for troupe in self.troupes.values() for serial in troupe.actors.lineups_in_use()
        }
        kept = report.lineups_in_use | {WATCHING.serial, *sorted(self.stage.lineups)[-_RECENT_LINEUPS:]}
        self.stage.lineups = {serial: lineup for serial, lineup in self.stage.lineups.items() if serial in kept}
        for behavior, troupe in self.troupes.items():
            if troupe.retired:
                roles = (item for lineup in self.stage.lineups.values() for item in lineup.roles.items())
                for name in troupe.retired - {role.policy for seat, role in roles if seat.behavior == behavior}:
                    troupe.actors.drop_policy(name)
                    troupe.retired.remove(name)
