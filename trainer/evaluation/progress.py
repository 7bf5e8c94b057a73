"""What the referee's games show about one behaviour: its verdict, and whether an older model is the better one."""

from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

from ghost.lineup import SCRIPTED
from trainer.evaluation.candidates import Candidates
from trainer.evaluation.estimate import Estimate
from trainer.evaluation.schedule import Pair
from trainer.evaluation.strangers import Panel
from trainer.evaluation.strengths import Strengths, strengths_of

IMPROVING, IMPROVED, FLAT, FALLING = "improving", "has improved", "flat", "falling"
CIRCLING, DRAWS, UNKNOWN = "going in circles", "nearly all draws", "not known yet"
WEAK = "weak against strangers"

# In standard errors. A run is assessed hundreds of times, so a verdict takes more than a 95% interval does. Naming
# an older model of the same strength does no harm, so that takes less. What has been shown holds on less again.
_Z_VERDICT, _Z_OLDER, _Z_RING, _Z_HOLDS = 3.4, 2.5, 2.6, 1.0
_Z_FALL = 4.0  # It is tried against every older candidate.
_FLAT_BAND = {"wins": 0.05, "reward": 0.05, "stakes": 0.0125}  # Where stakes vary, luck dwarfs skill.
_DRAWN_SHARE, _DRAWN_GAMES = 0.85, 2000
_RECOVERY_GAMES = 20
_LEAST_GAIN, _LEAD_GAMES = 0.02, 100  # in the score against strangers, and the fewest games that can rule it out
_MASTERED = 0.9  # Above this score against them, little more can be gained.
_UNCONFIRMED_GROWTH = 1.25  # With no games, an older champion stays until the run has grown by this much.


@dataclass
class Progress:
    verdict: str = UNKNOWN
    older_best: str | None = None  # the older candidate that is the champion; otherwise the newest weights are
    older_best_shown_at: int = 0  # the run's age when games last showed that
    improved_at: int | None = None  # its age when it first clearly beat its start
    weakness: str = ""  # what games against strangers have shown
    is_stalled: bool = False
    stalls: int = 0  # candidates in a row whose last verdict showed no gain
    findings: dict[str, Any] = field(default_factory=dict)  # for the status

    def expire(self, age: float) -> None:
        if age > _UNCONFIRMED_GROWTH * self.older_best_shown_at:
            self.older_best = None


class Assessment:
    """What the games so far show. Those of the recent candidates are pooled, since each alone has few."""

    def __init__(self, candidates: Candidates, panel: Panel, age: int) -> None:
        self.candidates, self.panel, self.comparer, self.age = candidates, panel, panel.comparer, age
        self.recent, self.start = candidates.recent(age), next(iter(candidates.kept))
        self.since_halfway = [(key, halfway) for key in self.recent if (halfway := candidates[key].halfway)]
        self.met = self._met()
        self.strengths: Strengths = strengths_of(self.met, candidates.prior())

    def update(self, progress: Progress) -> list[list[Pair]]:
        """Sets the verdict and the champion. Returns the evidence: groups of pairs whose games were pooled."""
        losses = self._choose_champion(progress)
        from_start = self.comparer.compare(*self._since(self.start))
        if progress.improved_at is None and from_start and from_start.z > _Z_VERDICT:
            progress.improved_at = self.age
        from_halfway = self.comparer.compare(*self.since_halfway)
        progress.verdict, grounds = self._verdict(progress, losses, from_start, from_halfway)
        has_learned = progress.improved_at is not None or bool(from_halfway and from_halfway.games >= _DRAWN_GAMES)
        progress.is_stalled = {
            FLAT: progress.improved_at is not None or not (from_start and from_start.z > _Z_OLDER),
            DRAWS: has_learned,
            FALLING: progress.older_best is not None and self.candidates[progress.older_best].age < self.age / 2,
            CIRCLING: from_halfway is not None and from_halfway.z < _Z_OLDER,
        }.get(progress.verdict, False)
        progress.weakness = self._weakness(progress, from_halfway)
        if progress.weakness and progress.verdict not in (FALLING, CIRCLING):
            progress.verdict = WEAK
        return grounds

    def _choose_champion(self, progress: Progress) -> list[list[Pair]]:
        """Returns the pairs in which recent models lose to older ones. Players are strangers, so those count first."""
        kept = [key for key in self.candidates.kept if self._z_with_strangers(key) < _Z_OLDER]
        losses = {key: pairs for key in kept if (pairs := self._losses(key, key == progress.older_best))}
        if better := [key for key in kept if self._is_better_with_strangers(key, key == progress.older_best)]:
            progress.older_best = min(better, key=self._z_with_strangers)
            progress.older_best_shown_at = self.age
        elif losses:
            heirs = [key for key in kept if any(self._z(key, older) > _Z_OLDER for older in losses)]
            progress.older_best = max([*losses, *heirs], key=self.strengths.__getitem__)
            progress.older_best_shown_at = self.age
        elif progress.older_best and self.comparer.compare(*self._since(progress.older_best)):
            progress.older_best = None
        return list(losses.values())

    def _z_with_strangers(self, older: str) -> float:
        """Returns by how many standard errors the recent models do better against strangers than this one."""
        lead = self.panel.lead([key for key, _ in self._since(older)], older)
        return lead.z if lead else 0.0

    def _is_better_with_strangers(self, older: str, is_champion: bool) -> bool:
        """The older one may well lose to the newer ones themselves, so this takes as much evidence as a verdict."""
        newest = self.panel.lead([self.candidates.newest], older)
        has_recovered = newest is not None and newest.games >= 2 * _RECOVERY_GAMES and newest.score >= 0.5
        return not has_recovered and self._z_with_strangers(older) < -(_Z_OLDER if is_champion else _Z_VERDICT)

    def _weakness(self, progress: Progress, from_halfway: Estimate | None) -> str:
        """Returns what strangers show that the run's own past does not, as a sentence, or no text."""
        if progress.older_best and self._is_better_with_strangers(progress.older_best, True):
            return "An older model does better against strangers, and is the one to ship."
        halfway = self.candidates[self.candidates.newest].halfway
        if not (self.panel.decides and halfway):
            return ""
        z = _Z_OLDER if progress.weakness else _Z_VERDICT
        for name, found in self.panel.scores(self.recent).items() if self.comparer.is_direct else ():
            if found.interval(z)[1] < 0.5:
                return "It loses to a stranger."
            # A stranger is an earlier model with a handicap, so it should be no harder than a later one without.
            is_earlier = self.panel.made[name].age <= self.candidates[halfway].age
            if is_earlier and from_halfway and found.interval(z)[1] < from_halfway.interval()[0]:
                return "It beats its own past, but has trouble with a stranger."
        lead, whole = self.panel.lead(self.recent, halfway), self.comparer.against(self.recent, *self.panel.names)
        if progress.verdict == IMPROVING and lead and lead.games >= _LEAD_GAMES and whole and whole.score < _MASTERED:
            has_gained = 2 * lead.interval(_Z_OLDER)[1] - 1 > _LEAST_GAIN
            return "" if has_gained else "It beats its own past, but does no better against strangers than before."
        return ""

    def _verdict(
        self, progress: Progress, losses: list[list[Pair]], from_start: Estimate | None, from_halfway: Estimate | None
    ) -> tuple[str, list[list[Pair]]]:
        if ring := self._ring():
            return CIRCLING, [[pair] for pair in ring]
        bar = _Z_HOLDS if progress.verdict == FALLING else _Z_FALL
        for pairs in losses:
            if (found := self.comparer.compare(*pairs)) and found.z < -bar:
                return FALLING, [pairs]
        is_behind = progress.older_best is not None or (from_start is not None and from_start.score < 0.5)
        if from_halfway:
            if not is_behind and from_halfway.z > (_Z_OLDER if progress.verdict == IMPROVING else _Z_VERDICT):
                return IMPROVING, [self.since_halfway]
            drawn = Estimate(from_halfway.draws / from_halfway.games, from_halfway.games, from_halfway.games)
            if drawn.interval()[0] > _DRAWN_SHARE:
                return DRAWS, [self.since_halfway]
            if from_halfway.interval()[1] < 0.5 + _FLAT_BAND[self.comparer.measure] and abs(from_halfway.z) < _Z_OLDER:
                return FLAT, [self.since_halfway]
        if progress.improved_at is None or is_behind:
            return UNKNOWN, [self.since_halfway]
        is_news = progress.improved_at > self.age / 2 and not (from_halfway and from_halfway.z < -_Z_HOLDS)
        return IMPROVING if is_news else IMPROVED, [self._since(self.start), self.since_halfway]

    def _since(self, older: str) -> list[Pair]:
        """Returns the pairs of this candidate with each recent one that came after it."""
        return [(key, older) for key in self.recent if int(key) > int(older)]

    def _losses(self, older: str, is_champion: bool) -> list[Pair]:
        """Returns the newest pairs that show an older candidate to be better, unless newer ones show a recovery."""
        pairs = [pair for pair in self._since(older) if self.comparer.has_games(pair)]
        for count in range(1, len(pairs) + 1):
            found = self.comparer.compare(*pairs[-count:])
            if found and found.z < -(_Z_HOLDS if is_champion else _Z_OLDER):
                whole = self.comparer.compare(*pairs)
                return pairs if whole and whole.z < found.z else pairs[-count:]
            if found and found.games >= _RECOVERY_GAMES and found.score >= 0.5:
                break
        return []

    def _met(self) -> dict[Pair, Estimate]:
        """Returns the score of later against earlier, for the pairs that the games compare."""
        played = [key[1:3] for key in self.comparer.table if key[0] == self.comparer.contest.key]
        pairs = {(a, b) for a, b in played if a in self.candidates and b in self.candidates and int(a) > int(b)}
        if len(self.comparer.contest.teams) == 1:
            alone = sorted({player for player, rival in played if rival == SCRIPTED}, key=int)
            pairs = set(zip(alone[1:], alone, strict=False))
        return {pair: found for pair in sorted(pairs) if (found := self.comparer.compare(pair))}

    def _z(self, first: str, second: str) -> float:
        """Returns the lead of one over the other in standard errors, or 0 if no games compare them."""
        later, earlier = sorted((first, second), key=int, reverse=True)
        found = self.met.get((later, earlier))
        if len(self.comparer.contest.teams) == 1 and later != earlier:  # Any two that have played can be compared.
            found = self.comparer.compare((later, earlier))
        return (found.z if later == first else -found.z) if found else 0.0

    def _ring(self) -> list[Pair]:
        """Returns three clear wins that lead back to where they began, through a recent candidate."""
        wins = {pair for met in self.met for pair in permutations(met) if self._z(*pair) > _Z_RING}
        for first, second in sorted(wins):
            for third in self.candidates:
                if first in self.recent and {(second, third), (third, first)} <= wins:
                    return [(first, second), (second, third), (third, first)]
        return []

    def questions(self, progress: Progress) -> dict[str, tuple[Pair, float]]:
        """Returns, under lasting names, the pairs that should play next, with their weights."""
        candidates, newest = self.candidates, self.candidates.newest
        older = [key for key in candidates.kept if key != newest]
        halfway = candidates[newest].halfway if candidates[newest].halfway in older else older[-1]
        strongest = progress.older_best or max(older, key=self.strengths.__getitem__)
        suspects = [key for key in older if key == progress.older_best or self._z(newest, key) < -_Z_HOLDS]
        asked = {
            "start": ((newest, self.start), 4.0 if progress.improved_at is None else 0.3),
            "halfway": ((newest, str(halfway)), 3.0),
            "strongest": ((newest, strongest), 1.0),
        }
        if suspects:
            suspect = max(suspects, key=lambda key: (key == progress.older_best, self.strengths[key]))
            asked["suspect"] = (newest, suspect), 3.0
            # One that may be stronger still is either the better champion, or the third of a ring.
            if others := [key for key in older if key != suspect]:
                hopeful = max(others, key=lambda key: sum(self.strengths.difference(key, suspect)))
                later, earlier = sorted((hopeful, suspect), key=int, reverse=True)
                asked["hopeful"] = (later, earlier), 1.5
        return {name: question for name, question in asked.items() if question[0][0] != question[0][1]}
