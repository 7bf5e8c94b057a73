"""A worker's games as they come and go: ports, launched players, and what to tell the user about them."""

import time

from trainer.unity.launcher import NO_DECISIONS, RUN_IN_BACKGROUND, GameProcesses, proxy_hint
from trainer.unity.server import Game, GameServer, Joined, Left, Listener
from trainer.unity.side_channel import engine_frames
from trainer.worker.messages import Report, WorkerPlan

_POLL_EVERY_S = 0.1
_VANISH_CHECK_S = 2.0
_IDLE_HINT_S = 10.0


class Connections:
    def __init__(self, plan: WorkerPlan, parameters: bytes) -> None:
        env, self.plan = plan.env, plan
        self.server = GameServer(env.host, env.num_areas, env.float_image_order)
        self.server.parameters = parameters
        self.players: GameProcesses | None = None
        self._invitation: str | None = None
        self._notices: list[str] = []
        self._warnings: list[str] = []
        self._hinted: set[tuple[int, bool]] = set()  # a game, and whether it had shown agents by then
        self._warned: set[str] = set()
        self._polled = self._checked = time.monotonic()
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        plan, engine = self.plan, engine_frames(self.plan.engine)
        ports = {number: plan.env.base_port and plan.env.base_port + number for number in plan.players}
        launched = {
            n: self.server.open(Listener(port, plan.seed + n, engine, launched=True)) for n, port in ports.items()
        }
        if plan.port is not None:
            port = self.server.open(Listener(plan.port, plan.seed + 5000, engine)).port
            self._invitation = (
                f"Listening on port {port}. Press Play in the Unity editor, "
                f"or start a build with --mlagents-port {port}.{proxy_hint()}"
            )
        if plan.watch_port is not None:
            normal = engine_frames(plan.engine.for_watching())
            port = self.server.open(Listener(plan.watch_port, plan.seed + 6000, normal, watching=True)).port
            self._notices.append(f"To watch the latest policy, start a build with --mlagents-port {port}.")
        if launched:
            tell = self._warnings.append, self._notices.append
            self.players = GameProcesses(self.server, plan.env, plan.engine, plan.logs, *tell, plan.restart_finished)
            for number, listener in launched.items():
                self.players.add(number, listener)

    def set_players(self, count: int) -> None:
        """Starts or ends players. New ones take any free port, since the next ones may be another run's."""
        assert self.players
        self.players.keep_first(count)
        for _ in range(count - len(self.players.active)):
            number = self.players.launched
            listener = Listener(0, self.plan.seed + number, engine_frames(self.plan.engine), launched=True)
            self.players.add(number, self.server.open(listener), is_optional=True)

    def played(self, game: Game) -> None:
        if (warning := game.decoder.warning) and warning not in self._warned:
            self._warned.add(warning)
            self._warnings.append(warning)
        if self.players and game.listener.launched:
            self.players.played(game.listener)

    def describe(self, event: Joined | Left, report: Report) -> None:
        listener = event.game.listener if isinstance(event, Joined) else event.listener
        who = f"{'watcher' if listener.watching else 'game'} on port {listener.port}"
        if isinstance(event, Joined):
            report.notices += [] if listener.launched else [f"A {who} has connected."]
        elif listener.launched and self.players:
            # Someone else's stray call on a player's port must not cost the player its life.
            if event.game is None and listener.games:
                report.warnings.append(f"a {who} was turned away: {event.fault}.")
            elif event.refused or not event.fault:
                self.players.left(listener, event.fault)
        else:
            report.play_stopped |= bool(event.game and event.game.steps) and not listener.watching
            if event.refused:
                report.warnings.append(f"a {who} was turned away: {event.fault}.\nStill listening.")
            else:
                how = "has vanished" if event.fault else "has stopped"
                report.notices.append(f"The {who} {how}. Press Play to go on, or Ctrl+C to end.")

    def poll(self, report: Report) -> None:
        now = time.monotonic()
        if now - self._polled > _POLL_EVERY_S:
            self._polled = now
            if self.players:
                self.players.poll()
                report.players_finished = self.players.finished
        if self.players:
            report.players = len(self.players.active)
            report.players_starting = sum(not player.has_played for player in self.players.active)
        if now - self._checked > _VANISH_CHECK_S:
            self._checked = now
            self.server.drop_vanished(_VANISH_CHECK_S)
            self._hint_at_idle_games(now)
        report.invitation, self._invitation = self._invitation, None
        report.notices += self._notices
        report.warnings += self._warnings
        self._notices.clear()
        self._warnings.clear()

    def _hint_at_idle_games(self, now: float) -> None:
        patience = min(_IDLE_HINT_S, self.plan.env.timeout_wait)
        games = {(game.id, game.agents_seen): game for game in self.server.games if not game.listener.launched}
        self._hinted &= games.keys()
        for key, game in games.items():
            since = game.silent_since if game.agents_seen else game.joined_at
            if key in self._hinted or now - (since or now) <= patience:
                continue
            self._hinted.add(key)
            who = f"game on port {game.listener.port}"
            if game.agents_seen:
                self._notices.append(f"The {who} is paused or silent, and is waited for. {RUN_IN_BACKGROUND}.")
            else:
                self._warnings.append(f"the {who} is connected, but {NO_DECISIONS}. {RUN_IN_BACKGROUND}.")

    def close(self) -> None:
        self.server.release()
        if self.players:
            self.players.close()
        self.server.close()
