"""Which lesson each environment parameter is at, and when it moves on."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from trainer.config.sections.base import FLOAT32_MAX, INT32_MAX
from trainer.config.sections.environment_parameters import NOT_ASCII
from trainer.config.sections.scalars import as_name, as_number, shown
from trainer.config.settings import CompletionCriteria, Lesson, Sampler, Settings
from trainer.errors import TrainerError


@dataclass(frozen=True)
class LessonChange:
    parameter: str
    lesson: int
    name: str
    require_reset: bool


class _Window:
    """The newest values of one measure. The mean is kept, as it is asked for far more often than it changes."""

    def __init__(self, size: int) -> None:
        self.values: deque[float] = deque(maxlen=size)
        self._mean: float | None = None

    def extend(self, values: Iterable[float]) -> None:
        # One NaN would hold a lesson back for a whole window, and cannot be stored as JSON.
        self.values.extend(float(value) for value in values if math.isfinite(value))
        self._mean = None

    def mean(self) -> float | None:
        if not self.values:
            return None
        if self._mean is None:
            self._mean = sum(self.values) / len(self.values)
        return self._mean


@dataclass
class ParameterCurriculum:
    """One parameter's way through its lessons."""

    lessons: tuple[Lesson, ...]
    index: int = 0
    smoothed: float = 0.0

    @property
    def lesson(self) -> Lesson:
        return self.lessons[self.index]

    @property
    def criteria(self) -> CompletionCriteria | None:
        return self.lesson.completion_criteria if self.index + 1 < len(self.lessons) else None


def _window_key(criteria: CompletionCriteria) -> tuple[str, str]:
    if criteria.stat is not None:
        return "stat", criteria.stat
    # Progress and rating have no values of their own, but still wait for min_lesson_length episodes.
    return "reward" if criteria.measure in ("progress", "rating") else criteria.measure, criteria.behavior


def _make_windows(courses: Iterable[ParameterCurriculum]) -> dict[tuple[str, str], _Window]:
    """A window is as long as the largest min_lesson_length that draws on it."""
    sizes: dict[tuple[str, str], int] = {}
    for course in courses:
        for lesson in course.lessons[:-1]:
            if criteria := lesson.completion_criteria:
                key = _window_key(criteria)
                sizes[key] = max(sizes.get(key, 1), criteria.min_lesson_length)
    return {key: _Window(size) for key, size in sizes.items()}


def checked_parameter(name: str, value: Any) -> tuple[str, float]:
    """One that a user gives outside a config."""
    try:
        name, value = as_name(name), as_number(value)
        if not name.isascii():
            raise ValueError(NOT_ASCII)
        if abs(value) > FLOAT32_MAX:
            raise ValueError(f"must fit a 32-bit number, which {value:g} does not")
    except ValueError as error:
        raise TrainerError(f"Environment parameter {shown(name)} {error}.") from None
    return name, value


class Curriculum:
    """Each parameter moves on its own, one lesson at a check, and never back."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self._courses: dict[str, ParameterCurriculum] = {}
        self._pinned: dict[str, float] = {}
        for name, parameter in settings.environment_parameters.items():
            lessons = []
            for lesson in parameter.curriculum:
                if lesson.value.seed == -1:
                    lesson = lesson.model_copy(update={"value": lesson.value.with_seed(seed % (INT32_MAX + 1))})
                    seed += 1
                lessons.append(lesson)
            self._courses[name] = ParameterCurriculum(tuple(lessons))
        self._windows = _make_windows(self._courses.values())

    def samplers(self) -> dict[str, Sampler]:
        return {name: course.lesson.value for name, course in self._courses.items()}

    def lessons(self) -> dict[str, int]:
        return {name: course.index for name, course in self._courses.items()}

    def lesson_name(self, parameter: str) -> str:
        return self._courses[parameter].lesson.name

    def record(
        self, behavior: str, measure: Literal["reward", "group_reward", "win_rate"], values: Sequence[float]
    ) -> None:
        """Takes one value for each finished episode, or for each finished game in the case of win_rate."""
        if window := self._windows.get((measure, behavior)):
            window.extend(values)

    def record_stat(self, name: str, values: Sequence[float]) -> None:
        if window := self._windows.get(("stat", name)):
            window.extend(values)

    def advance(self, progress: Mapping[str, float], ratings: Mapping[str, float]) -> list[LessonChange]:
        """Ends every lesson whose criteria are met. Both arguments are by behaviour, and may lack some."""
        if not self._windows:
            return []
        changes = []
        for name, course in self._courses.items():
            criteria = course.criteria
            if criteria and self._is_met(criteria, course, progress, ratings):
                course.index += 1
                changes.append(LessonChange(name, course.index, course.lesson.name, criteria.require_reset))
        if changes:
            self._forget_measures()
        return changes

    def pin(self, name: str, value: float) -> None:
        """Holds a parameter at one value from now on, in place of its lessons. It need not be in the config."""
        self._hold(*checked_parameter(name, value))

    def _hold(self, name: str, value: float) -> None:
        if self._pinned.get(name) != value:
            self._forget_measures()
        self._pinned[name] = value
        self._courses[name] = ParameterCurriculum((Lesson(name="pinned", value=Sampler.constant(value).with_seed(0)),))

    def state(self) -> dict[str, Any]:
        return {
            "lessons": {
                name: {"index": course.index, "name": course.lesson.name, "smoothed": course.smoothed}
                for name, course in self._courses.items()
                if name not in self._pinned
            },
            "pinned": dict(self._pinned),
            "windows": [
                {"measure": measure, "of": source, "values": list(window.values)}
                for (measure, source), window in self._windows.items()
            ],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """The config may have changed since: a lesson is found by its name, or else by its place."""
        for name, value in state.get("pinned", {}).items():
            self._hold(name, value)
        same_lessons = True
        for name, stored in state.get("lessons", {}).items():
            if course := self._courses.get(name):
                namesakes = [index for index, lesson in enumerate(course.lessons) if lesson.name == stored["name"]]
                places = namesakes or range(len(course.lessons))
                course.index = min(places, key=lambda index: abs(index - stored["index"]))
                course.smoothed = stored["smoothed"]
                same_lessons = same_lessons and bool(namesakes)
        self._forget_measures()
        for stored in state.get("windows", ()) if same_lessons else ():
            if window := self._windows.get((stored["measure"], stored["of"])):
                window.extend(stored["values"])

    def _forget_measures(self) -> None:
        """Any changed parameter changes the game, so what was measured before says little about it."""
        for window in self._windows.values():
            window.values.clear()

    def _is_met(
        self,
        criteria: CompletionCriteria,
        course: ParameterCurriculum,
        progress: Mapping[str, float],
        ratings: Mapping[str, float],
    ) -> bool:
        window = self._windows[_window_key(criteria)]
        if len(window.values) < criteria.min_lesson_length:
            return False
        if criteria.measure == "progress":
            value = progress.get(criteria.behavior)
        elif criteria.measure == "rating":
            value = ratings.get(criteria.behavior)
        else:
            value = window.mean()
        if value is None:
            return False
        if criteria.signal_smoothing and criteria.measure in ("reward", "group_reward"):
            value = course.smoothed = 0.25 * course.smoothed + 0.75 * value
        return value > criteria.threshold
