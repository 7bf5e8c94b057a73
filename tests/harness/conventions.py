"""A game whose stronger player is known, paid in any of the ways that Unity games pay, and played without sockets."""

from dataclasses import dataclass
from itertools import count
from threading import Event

import numpy as np

from tests.harness.loop import batch, scene
from trainer.config.settings import Settings
from trainer.jobs.matches.contestants import Contestant
from trainer.jobs.matches.tournament import Tournament
from trainer.jobs.options import MatchOptions
from trainer.models.resolve import ModelLoader
from trainer.observer import Observer
from trainer.rollout.agent_runner import AgentRunner, WorkerState
from trainer.rollout.sources import PolicyContext, Script
from trainer.worker import messages

SPEC = scene((1,))


@dataclass(frozen=True)
class Rules:
    teams: int = 2  # with one, the scene's own script is the rival
    party: int = 1
    grouped: bool = False
    arenas: int = 8
    lengths: tuple[int, int] = (8, 16)
    scale: float = 1.0
    win: float = 1.0
    loss: float = -1.0
    draws: float = 0.0
    step: float = 0.0  # this and the next two are shares of the scale
    noise: float = 0.0
    pickup: float = 0.0  # comes at random, in one episode of 30
    jackpot: float = 1.0  # multiplies the pay of one game in 30
    delay: int = 0  # decisions between the pay and the end
    enders: str = "all"  # or "winner", "loser", or "late" where the winner ends two decisions after the loser
    new_ids: bool = False
    scripted_arenas: int = 0  # in which only team 0 asks for decisions
    one_team_id: bool = False


class Agent:
    def __init__(self, number, team, group):
        self.number, self.team, self.group = number, team, group
        self.reward, self.is_done = 0.0, True


class Game:
    """The strong player always chooses 1. It wins any game against random play, four times in five."""

    UPSETS = 0.2

    def __init__(self, rules, seed=0):
        self.rules, self.rng, self.numbers = rules, np.random.default_rng(seed), count()
        self.entries, self.actions, self.games = [], {}, 0
        self.arenas = [self._arena(k) for k in range(rules.arenas)]

    @property
    def score(self):
        """Of the strong player against random play. With more teams, two that both lose have drawn."""
        teams, rules = max(2, self.rules.teams), self.rules
        wins, losses = 1 - self.UPSETS, self.UPSETS / (teams - 1)
        return 0.5 + (wins - losses) * (1 - rules.draws) / 2

    def step(self):
        self.entries = []
        for arena in self.arenas:
            next(arena)
        numbers, teams, groups, rewards, done, interrupted = map(np.array, zip(*self.entries, strict=True))
        paid = {"group_reward" if self.rules.grouped else "reward": rewards * self.rules.scale}
        columns = {"team": teams * (not self.rules.one_team_id), "group": groups, "done": done, **paid}
        return batch([np.zeros((len(numbers), 1))], numbers, interrupted=interrupted, **columns)

    def _send(self, agent, done=False, interrupted=False):
        if not agent.is_done:
            agent.reward += self.rules.step + self.rules.noise * self.rng.uniform(-1, 1)
            agent.reward += self.rules.pickup * (self.rng.random() < 1 / 30 / self.rules.lengths[1])
        self.entries.append((agent.number, agent.team, agent.group, agent.reward, done, interrupted))
        agent.reward, agent.is_done = 0.0, done
        if done and self.rules.new_ids:
            agent.number = next(self.numbers)

    def _decide(self, agents, times, steady=None):
        for _ in range(times):
            for agent in agents:
                self._send(agent)
            yield
            for agent in agents if steady else ():
                steady[agent.team] &= self.actions[agent.number] == 1

    def _arena(self, place):
        rules = self.rules
        teams = 1 if place < rules.scripted_arenas else rules.teams
        agents = [
            Agent(next(self.numbers), team, rules.grouped * (1 + place * rules.teams + team))
            for team in range(teams)
            for _ in range(rules.party)
        ]
        while True:
            steady = [True] * teams + [False] * (teams == 1)
            yield from self._decide(agents, self.rng.integers(rules.lengths[0], rules.lengths[1] + 1), steady)
            odds = np.ones(len(steady))
            if sum(steady) == 1:
                odds = np.where(steady, 1 - self.UPSETS, self.UPSETS / (len(steady) - 1))
            winner = None if self.rng.random() < rules.draws else self.rng.choice(len(odds), p=odds / odds.sum())
            stake = rules.jackpot if self.rng.random() < 1 / 30 else 1.0
            for agent in agents if winner is not None else ():
                agent.reward += stake * (rules.win if agent.team == winner else rules.loss)
            self.games += 1
            yield from self._decide(agents, rules.delay)
            winners, losers = ([a for a in agents if (a.team == winner) == won] for won in (True, False))
            first = {"winner": winners, "loser": losers, "late": losers}.get(rules.enders, agents)
            for agent in agents if winner is None else first:
                self._send(agent, done=True, interrupted=winner is None)
            if rules.enders == "late" and winners:
                yield from self._decide(winners, 2)
                for agent in winners:
                    self._send(agent, done=True)


class Workers:
    """Stands in for a `WorkerGroup` with one game. The agents' bookkeeping is the real one."""

    games = 1

    def __init__(self, game):
        self.game, self.state, self.is_admitted = game, WorkerState(), False
        self.runner, self.rng = AgentRunner("Toy", SPEC, self.state, None), np.random.default_rng(0)

    def send(self, command):
        if isinstance(command, messages.Push):
            context = PolicyContext(command.behavior, command.name, SPEC.action_spec, False, self.rng, None)
            policy = command.source.build(context)
            self.runner.set_policy(command.name, policy)
        elif isinstance(command, messages.SetLineups):
            self.state.lineups.offer(command.offers)
            if command.at_once:
                self.runner.change_over()

    def admit(self, report, accept):
        if not self.is_admitted:
            teams = [0] if self.game.rules.one_team_id else list(range(self.game.rules.teams))
            accept(messages.JoinRequest(0, True, [messages.BehaviorInfo("Toy", SPEC, teams, False, 4, {})]))
            self.is_admitted = True

    def poll(self):
        if not self.is_admitted:
            return [messages.Report()]
        for _ in range(16):
            self.state.exchange += 1
            steps = self.game.step()
            actions = self.runner.act(steps)
            actions.record()
            self.game.actions = dict(zip(steps.agent[~steps.done].tolist(), actions.discrete[:, 0], strict=True))
        self.runner.log_open_episodes()
        payments, in_use = {"Toy": self.runner.reward_log.take()}, self.runner.lineups_in_use()
        return [messages.Report(games=1, exchanges=16, payments=payments, lineups_in_use=in_use)]


def strong_play(seen):
    return np.ones(len(seen[0]))


def tournament_in(game, settings=None):
    """Returns it with the strong player's and random play's policy names."""
    options = MatchOptions({}, ModelLoader("results", print), Observer(), Event(), games=1)
    tournament = Tournament(Workers(game), settings or Settings(), options)
    strong = Contestant("strong", fixed=Script(__name__, "strong_play"))
    return tournament, *tournament.contestants.add(strong, Contestant("random"))


def random_rules(rng):
    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    teams, party = one_of(1, 2, 2, 2, 3, 4), one_of(1, 1, 1, 2, 3)
    win, loss = one_of((1, -1), (1, -1), (1, 0), (0, -1), (1, 0.2), (1, -0.25), (-0.3, -1))
    return Rules(
        teams=teams,
        party=party,
        grouped=party > 1 and one_of(True, False),
        arenas=one_of(1, 4, 12, 24),
        lengths=one_of((8, 16), (8, 16), (10, 10), (7, 9)),
        scale=10 ** rng.uniform(-2, 2),
        win=win,
        loss=loss,
        draws=one_of(0, 0, 0.1, 0.4),
        step=one_of(0, -0.001, -0.02, 0.01),
        noise=one_of(0, 0, 0.02),
        pickup=one_of(0, 0, 0.1, 20),
        jackpot=one_of(1, 1, 50),
        delay=one_of(0, 0, 1, 5),
        enders=one_of("all", "all", "all", "winner", "loser", "late") if teams > 1 else "all",
        new_ids=one_of(False, False, True),
    )
