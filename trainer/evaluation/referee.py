"""Chooses the games that measure a run, and keeps each behaviour's verdict and champion. See docs/progress.md."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict
from itertools import product
from typing import Any

from ghost.lineup import SCRIPTED, Role, Seat
from ghost.snapshot import Ghost
from trainer.evaluation.candidates import Candidate, Candidates
from trainer.evaluation.findings import describe
from trainer.evaluation.judge import Judge, Outcome
from trainer.evaluation.progress import Assessment, Progress
from trainer.evaluation.schedule import Comparer, Matchup, record
from trainer.evaluation.strangers import Panel, Stranger, Strangers
from trainer.evaluation.table import Table

# A candidate enters once the last has had these games and the run has grown by this much. With fewer games one still
# enters whenever the run has doubled, and at least so many times a run.
_FEWEST_GAMES, _GROWTH, _FEWEST_CANDIDATES = 32, 1.12, 10
_GAMES_BETWEEN_ASSESSMENTS = 12
# Candidates in a row without a gain. Learning may be slow to start, so early on a run that has not improved gets more.
_STALLS, _STALLS_AT_FIRST, _EARLY = 3, 12, 0.25
# The weights of all games against strangers: the newest model's, and those of the older one that it is compared with.
_NEWEST_WITH_STRANGERS, _OLDER_WITH_STRANGERS = 2.5, 1.0


class Referee:
    def __init__(self, judge: Judge) -> None:
        self.judge, self.candidates, self.table = judge, Candidates(), Table()
        self.progress: dict[str, Progress] = defaultdict(Progress)  # by behaviour
        self.pinned: Mapping[str, Collection[str]] = {}  # the behaviours that each pinned model can play
        self.trained_against: Collection[str] = ()  # those of them that training meets
        self.strangers = Strangers()
        # Behaviours that are kept to mixed play. Their best reply to a stranger would itself be easy to exploit.
        self.mixed: Collection[str] = ()
        self.age = 0  # the steps of all behaviours' live weights
        self._wanted: dict[tuple[str, int], tuple[Matchup, float]] = {}
        self._games = self._assessed_at = 0.0  # of one contest, since the newest candidate entered

    def champion(self, behavior: str) -> Ghost | None:
        """Returns the older model that games have shown to be better than the newest, if there is one."""
        older_best = self.progress[behavior].older_best
        return None if older_best is None else self.candidates.kept[older_best][behavior]

    def has_stopped_gaining(self, behavior: str, last_age: int) -> bool:
        progress = self.progress[behavior]
        is_starting = progress.improved_at is None and self.age < _EARLY * last_age
        return progress.stalls >= (_STALLS_AT_FIRST if is_starting else _STALLS)

    def advance(self, age: int, last_age: int) -> bool:
        """Notes the run's age, of `last_age` in all. Returns whether its weights should enter as a candidate."""
        self.age, newest = age, self.candidates[self.candidates.newest].age
        for progress in self.progress.values():
            progress.expire(age)
        has_played = self._games >= _FEWEST_GAMES and age >= _GROWTH * newest
        return age > newest and (has_played or age >= 2 * newest or age - newest >= last_age / _FEWEST_CANDIDATES)

    def enter(self, ghosts: Mapping[str, Ghost]) -> None:
        if self._games > self._assessed_at:
            self.assess()
        for progress in self.progress.values():
            progress.stalls = progress.stalls + bool(self._games) if progress.is_stalled else 0
        self.candidates.enter(
            ghosts, [progress.older_best for progress in self.progress.values() if progress.older_best]
        )
        self.age = max(self.age, self.candidates[self.candidates.newest].age)
        self._games = self._assessed_at = 0.0
        self._wanted = {}

    def keep_strangers(self, count: int) -> None:
        """Lets go of all but the newest, and of their games."""
        gone = set(list(self.strangers)[: max(0, len(self.strangers) - count)])
        for name in gone:
            del self.strangers[name], self.strangers.kept[name]
        self.table = Table({key: tally for key, tally in self.table.items() if gone.isdisjoint(key[1:3])})
        self._wanted = {}

    def forget_games(self) -> None:
        """Call it when the game has changed, since models are compared only under the same conditions."""
        self.table.clear()
        for progress in self.progress.values():
            progress.stalls, progress.is_stalled = 0, False

    def record(self, outcome: Outcome, played: Matchup) -> None:
        record(self.table, outcome, played)
        self._games += outcome.tally.games / len(outcome.contest.teams) / len(self.judge.contests)

    def assess_if_due(self) -> None:
        if self._games >= 1.5 * self._assessed_at + _GAMES_BETWEEN_ASSESSMENTS:
            self.assess()

    def assess(self) -> None:
        """Draws conclusions from the games so far."""
        self._assessed_at, self._wanted = self._games, {}
        for behavior, assessment in self._assessments().items():
            if assessment.recent:
                progress = self.progress[behavior]
                grounds = assessment.update(progress)
                progress.findings = describe(behavior, assessment, progress, grounds, [*self.pinned, SCRIPTED])
            self._ask(behavior, assessment)

    def wanted(self) -> Mapping[tuple[str, int], tuple[Matchup, float]]:
        """Returns the matchups that should be played, with their weights, under names that last."""
        if not self._wanted:
            for behavior, assessment in self._assessments().items():
                self._ask(behavior, assessment)
        return self._wanted

    def roles(self, matchup: Matchup) -> dict[Seat, Role]:
        players = {seat: matchup.player(seat.team) for seat in self.judge.seats}
        return {seat: Role(self._policy(player, seat.behavior), False) for seat, player in players.items()}

    def _policy(self, player: str, behavior: str) -> str:
        if player in self.pinned:
            return player
        return (self.strangers.get(player) or self.candidates[player]).ghosts[behavior]

    def _assessments(self) -> dict[str, Assessment]:
        """Returns one for each behaviour whose games can be judged."""
        assessments = {}
        for behavior, contest in self.judge.by_behavior.items():
            if len(self.candidates.kept) > 1 and contest.is_settled and not contest.fault:
                own = [seat.team for seat in contest.seats if seat.behavior == behavior]
                comparer = Comparer(self.table, contest, own, is_direct=len(own) > 1)
                assessments[behavior] = Assessment(self.candidates, self._panel(behavior, comparer), self.age)
        return assessments

    def _panel(self, behavior: str, comparer: Comparer) -> Panel:
        if len(comparer.contest.teams) < 2:
            return Panel(comparer, {}, [], False)
        unmet = [name for name in self.pinned if name not in self.trained_against]
        pinned = [name for name in unmet if all(self._can_face(name, team) for team in comparer.own)]
        return Panel(comparer, self.strangers, pinned, behavior not in self.mixed)

    def _can_face(self, pinned: str, team: int) -> bool:
        rivals = {seat.behavior for seat in self.judge.seats if seat.team != team}
        return bool(rivals) and rivals <= set(self.pinned[pinned])

    def _ask(self, behavior: str, assessment: Assessment) -> None:
        for question, (pair, weight) in assessment.questions(self.progress[behavior]).items():
            matchups = assessment.comparer.matchups(*pair)
            for place, (matchup, _) in enumerate(matchups):
                self._wanted[f"{behavior} {question}", place] = matchup, weight / len(matchups)
        newest, panel, teams = self.candidates.newest, assessment.panel, assessment.comparer.own
        for name, team in product(self.pinned, teams):
            if self._can_face(name, team):
                self._wanted[f"{behavior} {name}", team] = Matchup(newest, name, team), 0.5
        # Named by their places, which last while the strangers change.
        for place, (name, team) in enumerate(product(panel.made, teams)):
            weight = _NEWEST_WITH_STRANGERS / len(panel.made) / len(teams)
            self._wanted[f"{behavior} strangers", place] = Matchup(newest, name, team), weight
        older = self.progress[behavior].older_best or self.candidates[newest].halfway
        if panel.decides and older in self.candidates.kept:
            for place, (name, team) in enumerate(product(panel.names, teams)):
                weight = _OLDER_WITH_STRANGERS / len(panel.names) / len(teams)
                self._wanted[f"{behavior} older with strangers", place] = Matchup(older, name, team), weight

    def state(self) -> dict[str, Any]:
        """Returns all but the weights, which come back only by `push`."""
        return {
            "candidates": [asdict(candidate) for candidate in self.candidates.values()],
            "kept": list(self.candidates.kept),
            "strangers": {name: asdict(stranger) for name, stranger in self.strangers.items()},
            "strangers_made": self.strangers.made,
            "table": self.table.state(),
            "progress": {behavior: asdict(progress) for behavior, progress in self.progress.items()},
        }

    def restore(self, state: Mapping[str, Any], kept: Mapping[str, dict[str, Ghost]]) -> None:
        """`kept` are the candidates and strangers of the state whose weights could be pushed again.

        Games against the scene itself are left behind, since it may have changed while the run was stopped.
        """
        for key, candidate in enumerate(state["candidates"]):
            self.candidates[str(key)] = Candidate(
                dict(candidate["ghosts"]), dict(candidate["steps"]), candidate["halfway"]
            )
        self.candidates.kept = {key: ghosts for key, ghosts in kept.items() if key in self.candidates}
        self.strangers.kept = {name: ghosts for name, ghosts in kept.items() if name in state["strangers"]}
        self.strangers.update({name: Stranger(**state["strangers"][name]) for name in self.strangers.kept})
        self.strangers.made = state["strangers_made"]
        self.table = Table.restored(row for row in state["table"] if row[2] != SCRIPTED)
        for behavior, stored in state["progress"].items():
            self.progress[behavior] = Progress(
                **{**stored, "older_best": stored["older_best"] if stored["older_best"] in kept else None}
            )
