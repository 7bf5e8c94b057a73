"""Starts the players, restarts those that crash or hang, and ends them all."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from trainer.config.sections.run import PYTHON_GAMES
from trainer.config.settings import EngineSettings, EnvSettings
from trainer.errors import TrainerError
from trainer.unity import reaper
from trainer.unity.executable import player_command, require_program
from trainer.unity.server import GameServer, Listener

NO_DECISIONS = (
    "no agent has asked for a decision. Add a Decision Requester (or call RequestDecision), "
    "and set Behavior Type to Default"
)
RUN_IN_BACKGROUND = (
    "Unless Run In Background is on in Unity's Player Settings, a game stops while its window has no focus"
)
_EXIT_GRACE_S = 3.0


def proxy_hint() -> str:
    """Returns a sentence about a proxy that may keep the editor from connecting, or "" if there is none.

    Unity's gRPC library asks a proxy even for localhost. Only a launched player's environment is ours to set.
    """
    proxy = next(filter(os.environ.get, ("http_proxy", "https_proxy", "grpc_proxy")), None)
    if not proxy or "localhost" in os.environ.get("no_proxy", "").split(","):
        return ""
    return f" {proxy} is set here: start Unity with no_proxy=localhost, or it cannot connect."


def _player_environment() -> dict[str, str]:
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    direct = ",".join(filter(None, (listed, "localhost,127.0.0.1")))
    return {**os.environ, "no_proxy": direct, "NO_PROXY": direct}


@dataclass
class GameProcess:
    number: int
    listener: Listener
    process: subprocess.Popen[bytes] | None = None
    log: Path = Path()
    launched_at: float = 0.0
    arrivals_at_launch: int = 0
    has_played: bool = False
    fault: str | None = None
    left_at: float | None = None
    restarts: list[float] = field(default_factory=list)
    retired: bool = False
    is_optional: bool = False  # the run can do without it

    @property
    def has_connected(self) -> bool:
        return self.listener.arrivals > self.arrivals_at_launch


class GameProcesses:
    def __init__(
        self,
        server: GameServer,
        env: EnvSettings,
        engine: EngineSettings,
        logs: Path,
        warn: Callable[[str], None],
        notify: Callable[[str], None],
        restart_finished: bool = True,
    ) -> None:
        self.server, self.env, self.engine, self.logs, self.warn = server, env, engine, logs, warn
        self.notify, self.restart_finished = notify, restart_finished
        self.command = player_command(env.env_path or "")
        self._players: dict[Listener, GameProcess] = {}
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def add(self, number: int, listener: Listener, is_optional: bool = False) -> None:
        player = self._players[listener] = GameProcess(number, listener, is_optional=is_optional)
        try:
            self._launch(player)
        except TrainerError as error:
            if not is_optional:
                raise
            self._do_without(player, f"failed: {error}")

    def keep_first(self, count: int) -> None:
        """Ends all later players for good."""
        for player in self.active[count:]:
            self._dismiss(player, None)
            player.retired = True

    @property
    def launched(self) -> int:
        return len(self._players)

    @property
    def active(self) -> list[GameProcess]:
        return [player for player in self._players.values() if not player.retired]

    @property
    def finished(self) -> bool:
        return not self.active

    def played(self, listener: Listener) -> None:
        self._players[listener].has_played = True

    def left(self, listener: Listener, fault: str | None) -> None:
        """Notes that a game has left this port. A refused player would go on without a trainer, so `poll` ends it."""
        player = self._players[listener]
        if player.process and not listener.games:
            player.fault = player.fault or fault
            player.left_at = time.monotonic() - (_EXIT_GRACE_S if fault else 0)

    def poll(self) -> None:
        now = time.monotonic()
        for player in self._players.values():
            if player.process:
                if trouble := self._trouble(player, player.process, now):
                    self._lose(player, trouble)
            elif not player.retired and self._may_restart(player, now):
                player.restarts.append(now)
                self._launch(player)

    def close(self) -> None:
        deadline = time.monotonic() + _EXIT_GRACE_S
        for player in self._players.values():
            if player.process and player.has_connected:
                with suppress(subprocess.TimeoutExpired):
                    player.process.wait(max(0.0, deadline - time.monotonic()))
            self._end(player)
        self._reaper.communicate()

    def _trouble(self, player: GameProcess, process: subprocess.Popen[bytes], now: float) -> str | None:
        """Returns why the player must be ended, as words that follow "player 3", or None."""
        if player.fault:
            return f"was turned away: {player.fault}"
        if (code := process.poll()) is not None:
            return f"exited with code {code}" + ("" if player.has_connected else " before it connected")
        if player.left_at is not None:
            return "quit" if now - player.left_at > _EXIT_GRACE_S else None
        patience = self.env.timeout_wait
        if not player.has_connected and now - player.launched_at > patience:
            return (
                f"did not connect within {patience:g} s. Check that the build's first scene has an agent, "
                "try --no-graphics on a machine with no display, or raise --timeout-wait"
            )
        games = list(player.listener.games.values())
        if games and all(not game.agents_seen and now - game.joined_at > patience for game in games):
            return f"connected, but {NO_DECISIONS}. {RUN_IN_BACKGROUND}"
        if games and all(now - (game.silent_since or now) > patience for game in games):
            return f"sent nothing for {patience:g} s (--timeout-wait; is Run In Background off in its Player Settings?)"
        return None

    def _lose(self, player: GameProcess, trouble: str) -> None:
        """Ends a player, and decides whether it is restarted, is retired, or ends the run."""
        finished = player.left_at is not None and not player.fault
        self._dismiss(player, trouble)
        what = f"player {player.number} {trouble}"
        if player.is_optional and not player.has_played:
            self._do_without(player, trouble)
            return
        if not player.has_played:
            raise TrainerError(f"{what}.\n{self._last_lines(player)}")
        allowed = self.env.max_lifetime_restarts
        if finished and not self.restart_finished:
            player.retired = True
        elif allowed < 0 or len(player.restarts) < allowed:
            when = "" if self._may_restart(player, time.monotonic()) else " when the restart rate limit allows"
            self.warn(f"{what}; restarting it{when}. Its log is {player.log}.")
        else:
            player.retired = True
            what += f", and has used its {allowed} restarts. Raise --max-lifetime-restarts (-1 means no limit)."
            if self.finished:
                raise TrainerError(f"{what}\n{self._last_lines(player)}")
            self.warn(f"{what} The other players go on.")

    def _dismiss(self, player: GameProcess, trouble: str | None) -> None:
        self._end(player)
        for game in list(player.listener.games.values()):
            self.server.dismiss(game, trouble, refused=False)

    def _do_without(self, player: GameProcess, trouble: str) -> None:
        player.retired = True
        self.notify(f"The run goes on without player {player.number}, which {trouble}. Its log is {player.log}.")

    def _may_restart(self, player: GameProcess, now: float) -> bool:
        recent = sum(now - then < self.env.restarts_rate_limit_period_s for then in player.restarts)
        return self.env.restarts_rate_limit_n < 0 or recent < max(1, self.env.restarts_rate_limit_n)

    def _launch(self, player: GameProcess) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        # A new file for each launch, so that the log of a crash survives the restart.
        suffixes = (f".{k}" if k else "" for k in count())
        names = (self.logs / f"Player-{player.number}{suffix}.log" for suffix in suffixes)
        player.log = next(name for name in names if not name.exists())
        headless = self.engine.no_graphics or (self.engine.no_graphics_monitor and player.number > 0)
        arguments = ["-nographics", "-batchmode"] if headless else []
        arguments += ["--mlagents-port", str(player.listener.port)]
        if "-logfile" not in map(str.lower, self.env.env_args):
            arguments += ["-logFile", str(player.log.absolute())]
        # On Windows a build cannot open its log while we hold it, and it has no console output anyway.
        capture = sys.platform != "win32" or (self.env.env_path or "").startswith(PYTHON_GAMES)
        player.launched_at, player.arrivals_at_launch = time.monotonic(), player.listener.arrivals
        player.fault = player.left_at = None
        try:
            with player.log.open("ab") as log:
                player.process = subprocess.Popen(
                    [*self.command, *arguments, *self.env.env_args],
                    env=_player_environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=log if capture else subprocess.DEVNULL,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,  # Ctrl+C reaches the trainer alone, which then releases the game.
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
        except OSError as error:
            require_program(Path(self.command[0]))
            raise TrainerError(
                f"cannot start {self.command[0]}: {error.strerror}. Check that it was built for this system."
            ) from None
        self._tell_reaper(f"+{player.process.pid}")

    def _end(self, player: GameProcess) -> None:
        if process := player.process:
            player.process = None
            reaper.kill_player(process.pid)
            process.wait()
            self._tell_reaper(f"-{process.pid}")

    def _tell_reaper(self, line: str) -> None:
        if self._reaper.stdin:
            with suppress(OSError):
                self._reaper.stdin.write(f"{line}\n".encode())

    def _last_lines(self, player: GameProcess) -> str:
        with suppress(OSError), player.log.open("rb") as log:
            log.seek(max(0, player.log.stat().st_size - 4096))
            if lines := log.read().decode(errors="replace").splitlines()[-12:]:
                return f"The end of {player.log}:\n" + "\n".join(f"  {line}" for line in lines)
        return f"Its log, {player.log}, is empty."
