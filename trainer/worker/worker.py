"""Answers games. The same class runs inside the trainer and on each Ray node."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from ghost.lineup import FIRST_REFEREED
from trainer.errors import TrainerError
from trainer.evaluation.payments import Payments
from trainer.rollout.agent_runner import WorkerState
from trainer.rollout.storage import RolloutStorage
from trainer.sensor_matching import layouts_seen
from trainer.spec import StepBatch
from trainer.unity.codec import Part
from trainer.unity.server import Game, Joined, Left, Request
from trainer.worker import messages
from trainer.worker.behavior_runner import BehaviorRunner
from trainer.worker.connections import Connections
from trainer.worker.messages import BehaviorInfo, Command, JoinRequest, Report, WorkerPlan

# However slow the learner, the throttle never holds a reply for longer.
_LONGEST_DELAY_S = 0.2
# Episodes under way tell of their rewards this often, which is well within the tail that is kept of them.
_EXCHANGES_BETWEEN_LOGS = 16
# The throttle is a token bucket. Up to this much unused time carries over, so a short burst is not delayed.
_BURST_S = 0.05


def _is_launched(game: Game) -> bool:
    """Whether the trainer started it. Anyone may call on a player's port, but the player is there first."""
    return game.listener.launched and next(iter(list(game.listener.games.values())), game) is game


class Worker:
    """Only the thread that calls `play` touches it. The transport's thread hands it decoded steps through a queue."""

    def __init__(self, plan: WorkerPlan, parameters: bytes = b"", kept: Connections | None = None) -> None:
        """`kept` are connections that outlive this worker. Their games start afresh."""
        self.plan, self._is_owner = plan, kept is None
        self.connections = kept or Connections(plan, parameters)
        self.server = self.connections.server
        if kept:
            self.server.parameters, self.server.resets = parameters, self.server.resets + 1
        self.state = WorkerState(exchange=plan.number % 1024 << 32)  # so that no two workers' messages look alike
        self.runners: dict[str, BehaviorRunner] = {}
        self._rng = np.random.default_rng([plan.seed, plan.number])
        self._report = Report(plan.number)
        self._admitted: dict[int, set[str]] = defaultdict(set)
        self._held: dict[int, Request] = {}
        self._arrived: list[Request | Joined | Left] = []
        self._resetting: set[int] = set()
        self._batches = 0
        self._seconds_per_row = 0.0
        self._not_before = self._next_count = 0.0

    def play(self, commands: Iterable[Command], seconds: float) -> Report:
        """Executes the commands, then plays until there is something to tell or the time is up."""
        for command in commands:
            self._execute(command)
        deadline, due = time.monotonic() + seconds, False
        while not due and (left := deadline - time.monotonic()) > 0:
            requests, due = self._requests(left)
            if requests:
                self._answer(requests)
                due |= self._is_due()
        report = self._report
        if (due and not report.joins) or not self.plan.repeatable:
            self._count(report)
        self.connections.poll(report)
        report.games = sum(not game.listener.watching for game in self.server.games)
        self.state.games, report.is_resetting = report.games, bool(self._resetting)
        self._report = Report(self.plan.number)
        return report

    def successor(self) -> "Worker":
        """Returns a worker that takes over the games, and knows no behaviour."""
        is_owner, self._is_owner = self._is_owner, False
        self.close()
        successor = Worker(self.plan, self.server.parameters, self.connections)
        successor._is_owner = is_owner
        return successor

    def close(self) -> None:
        if self._is_owner:
            self.connections.close()
        else:
            self.server.put_back([*self._held.values(), *self._arrived])

    def _storages(self) -> list[RolloutStorage]:
        return [storage for runner in self.runners.values() for storage in runner.agents.storages.values()]

    def _requests(self, timeout: float) -> tuple[list[Request], bool]:
        """Returns the steps to answer now, and whether anything happened that the trainer should hear at once."""
        seconds = self._report.seconds
        began = time.monotonic()
        arrived = [*self._arrived, *self.server.waiting(0 if self._arrived else timeout)]
        self._arrived.clear()
        now = time.monotonic()
        if self.state.games or arrived:
            waited = now - began
            decoding = min(waited, sum(item.decoding_s for item in arrived if isinstance(item, Request)))
            seconds.game += waited - decoding
            seconds.acting += decoding
        if arrived and now < self._not_before:
            time.sleep(self._not_before - now)
            arrived += self.server.waiting(0)
            seconds.learning += time.monotonic() - now
        requests, news = [], False
        for item in arrived:
            if not isinstance(item, Request):
                self._on_connection_change(item)
                news |= isinstance(item, Left)
            elif self.server.is_connected(item.game):
                if self._is_admitted(item):
                    requests.append(item)
                else:
                    self._await_admission(item)
                    news = True
        return requests, news

    def _is_admitted(self, request: Request) -> bool:
        known = self._admitted.get(request.game.id, ())
        return all(key in known for part in request.parts for key, _ in part.asking)

    def _is_due(self) -> bool:
        if self._batches >= self.plan.batches and (self.plan.repeatable or time.monotonic() > self._next_count):
            return True
        return any(storage.full for storage in self._storages())

    def _answer(self, requests: list[Request]) -> None:
        began = time.monotonic()
        self.state.message_index += 1
        self.state.exchange += 1
        self.state.ended_lineups.clear()
        self._batches += 1
        parts: dict[str, list[tuple[int, Part]]] = defaultdict(list)
        for number, request in enumerate(requests):
            for part in request.parts:
                parts[part.behavior].append((number, part))
        replies: list[list[tuple[str, bytes]]] = [[] for _ in requests]
        bookkeeping: list[Callable[[], object]] = []
        for behavior, shares in parts.items():
            runner = self.runners[behavior]
            steps = StepBatch.join([part.steps for _, part in shares])
            actions = runner.agents.act(steps)
            records, start = runner.encoder.encode(actions.continuous, actions.discrete), 0
            for number, part in shares:
                for key, count in part.asking:
                    replies[number].append((key, records[start : start + count].tobytes()))
                    start += count
            bookkeeping.append(actions.record)
        for request, reply in zip(requests, replies, strict=True):
            if request.stats and not request.game.listener.watching and not self._is_refereed():
                self._report.stats += request.stats
            if self.server.answer(request, reply):
                bookkeeping.append(partial(self._forget, request.game))
            else:
                self._resetting.discard(request.game.id)
        if self.state.exchange % _EXCHANGES_BETWEEN_LOGS == 0:
            bookkeeping += [runner.agents.log_open_episodes for runner in self.runners.values()]
        self._record(bookkeeping, began)
        self._report.seconds.acting += time.monotonic() - began

    def _is_refereed(self) -> bool:
        """Whether a stat may come from the referee's games. It names no agent, so it is taken for those that end."""
        lineups = self.state.ended_lineups or self._lineups_in_use()
        return min(lineups, default=0) <= FIRST_REFEREED

    def _lineups_in_use(self) -> set[int]:
        return {serial for runner in self.runners.values() for serial in runner.agents.lineups_in_use()}

    def _record(self, bookkeeping: list[Callable[[], object]], answer_began: float) -> None:
        """Runs after the replies have left, while the games compute."""
        rows = sum(storage.appended for storage in self._storages()) if self._seconds_per_row else 0
        for task in bookkeeping:
            task()
        if self._seconds_per_row:
            rows = sum(storage.appended for storage in self._storages()) - rows
            since = max(self._not_before, answer_began - _BURST_S)
            self._not_before = since + min(_LONGEST_DELAY_S, rows * self._seconds_per_row)

    def _await_admission(self, request: Request) -> None:
        game, behaviors = request.game, []
        for part in request.parts:
            teams = list(dict.fromkeys(part.steps.team.tolist()))
            size = sum(obs[0].nbytes for obs in part.steps.observations)
            layouts = layouts_seen(part.spec.observation_specs, dict(enumerate(part.steps.observations)))
            behaviors.append(BehaviorInfo(part.behavior, part.spec, teams, bool(part.steps.group.any()), size, layouts))
        self._held[game.id] = request
        is_first = not (game.listener.watching or any(self._admitted.values()) or self._report.joins)
        self._report.joins.append(JoinRequest(game.id, _is_launched(game), behaviors, is_first))

    def _on_connection_change(self, event: Joined | Left) -> None:
        self.connections.describe(event, self._report)
        if isinstance(event, Joined):
            if event.game.listener.watching:
                self.state.watchers.add(event.game.id)
        elif game := event.game:
            self._forget(game)
            self.state.watchers.discard(game.id)
            self._admitted.pop(game.id, None)
            self._held.pop(game.id, None)
            self._resetting.discard(game.id)

    def _forget(self, game: Game) -> None:
        self.state.message_index += 1
        for runner in self.runners.values():
            runner.agents.forget_game(game.id)

    def _execute(self, command: Command) -> None:
        match command:
            case messages.AddBehavior():
                self.runners[command.behavior] = BehaviorRunner(command, self.plan, self.state, self._rng)
            case messages.Push():
                self.runners[command.behavior].push(command)
            case messages.RemovePolicy() if command.name in self.runners[command.behavior].agents.numbers:
                self.runners[command.behavior].retired.add(command.name)
            case messages.StopLearning():
                self._stop_learning(self.runners[command.policy.behavior], command.policy.name)
            case messages.SetLineups():
                self.state.lineups.offer(command.offers)
                if command.at_once:
                    for runner in self.runners.values():
                        runner.agents.change_over()
            case messages.SetParameters():
                self.server.parameters = command.frames
            case messages.SetPlayers():
                self.connections.set_players(command.count)
            case messages.Reset():
                self.server.resets += 1
                self._resetting = {game.id for game in self.server.games}
            case messages.Throttle():
                self._seconds_per_row = command.seconds_per_row
                if not command.seconds_per_row:
                    self._not_before = 0.0
            case messages.JoinReply() if request := self._held.pop(command.game, None):
                if command.refusal:
                    self.server.dismiss(request.game, command.refusal)
                else:
                    self._admitted[command.game].update(key for part in request.parts for key, _ in part.asking)
                    self.connections.played(request.game)
                    self._arrived.append(request)

    def _stop_learning(self, runner: BehaviorRunner, name: str) -> None:
        if name in runner.storages:
            self._count(self._report)
            if runner.storages[name].filled:
                self._report.rollouts.append(runner.take_rollout(name))
            del runner.agents.storages[runner.agents.numbers[name]]

    def _count(self, report: Report) -> None:
        """Moves all that the behaviours have gathered into the report."""
        report.exchanges += self._batches
        began, self._batches = time.monotonic(), 0
        self._next_count = began + self.plan.between_counts_s
        report.lineups |= self.state.lineups
        for behavior, runner in self.runners.items():
            report.rollouts += [runner.take_rollout(name) for name, storage in runner.storages.items() if storage.full]
            report.counts_by_behavior.append((behavior, runner.take_counts()))
            report.warnings += runner.agents.checker.warnings
            runner.agents.checker.warnings.clear()
            report.failed_opponents += runner.agents.failed
            runner.agents.failed.clear()
            report.seats_in_play |= runner.agents.seats_in_play()
            while runner.agents.checker.faulty_games:
                self._turn_away(*runner.agents.checker.faulty_games.popitem())
            if payments := runner.agents.reward_log.take():
                earlier = report.payments.get(behavior)
                report.payments[behavior] = Payments.join([earlier, payments]) if earlier else payments
            report.broken_off += runner.agents.broken_off / max(1, len(self.state.lineups.current.roles))
            runner.agents.broken_off = 0
        self._release_unused(report)
        report.seconds.acting += time.monotonic() - began

    def _turn_away(self, number: int, fault: str) -> None:
        """The run ends only if it has no other game to learn from."""
        games, advice = self.server.games, "Look for a division by zero or an unset value in the game"
        for game in (game for game in games if game.id == number):
            if len(games) == 1 or _is_launched(game):
                raise TrainerError(f"{fault}.\n{advice}, then go on with --resume.")
            self.server.dismiss(game, f"{fault}. {advice}")

    def _release_unused(self, report: Report) -> None:
        """Lets go of lineups, and of retired ghosts, once no episode uses them."""
        report.lineups_in_use = self._lineups_in_use()
        self.state.lineups.keep_only(report.lineups_in_use)
        for behavior, runner in self.runners.items():
            if runner.retired:
                roles = (item for lineup in self.state.lineups.values() for item in lineup.roles.items())
                for name in runner.retired - {role.policy for seat, role in roles if seat.behavior == behavior}:
                    runner.agents.drop_policy(name)
                    runner.retired.remove(name)
