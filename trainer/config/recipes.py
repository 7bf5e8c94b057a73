"""`recipe: auto`: the settings that follow from the user's own keys and from a scene, as a run begins and goes on."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from trainer.config.parsing.merge import merge
from trainer.config.recipe_rules import SceneFacts, choices
from trainer.config.settings import BehaviorSettings, SacHyperparameters
from trainer.config.tuning import as_written, is_undecided, only_tuning, without_tuning
from trainer.errors import TrainerError

_STORED_FACTS = ("agents_per_game", "teams", "has_groups", "is_guided", "games")


class Recipe(NamedTuple):
    """The user's settings for a behaviour and what its scene has shown, from which all other settings follow."""

    given: BehaviorSettings
    facts: SceneFacts

    def settings(self) -> BehaviorSettings:
        return decide(*self)[0]

    def begun(self, settings: BehaviorSettings) -> "Recipe":
        """Returns the recipe for the rest of a run that begins with these settings: its actor is fixed."""
        given = self.given
        if settings.trainer_type == "sac":
            given = BehaviorSettings.model_validate(as_written(given) | {"trainer_type": "sac"})
        return Recipe(given, replace(self.facts, inherited=settings.network_spec(), inherits_sac=False))

    def seeing(self, teams: int, games: int, has_groups: bool) -> "Recipe":
        """Returns it with what the scene shows now. What has been seen is never forgotten, so no choice flickers."""
        known = self.facts
        games = games if games >= 2 * known.games else known.games
        facts = replace(known, teams=max(known.teams, teams), games=games, has_groups=known.has_groups or has_groups)
        return self if facts == known else Recipe(self.given, facts)

    def stored_facts(self) -> dict[str, Any]:
        return {name: getattr(self.facts, name) for name in _STORED_FACTS}


def decide(block: BehaviorSettings, facts: SceneFacts) -> tuple[BehaviorSettings, list[str]]:
    """Returns settings with nothing left to decide, and the lines that explain them. The user's keys win."""
    written = as_written(block)
    rules = choices(block, facts, written)
    chosen: dict[str, Any] = {}
    for rule in rules:
        chosen = merge(chosen, rule.values, BehaviorSettings)
    # Validated twice, so that derived defaults count as decided too.
    settings = BehaviorSettings.model_validate(merge(chosen, written, BehaviorSettings))
    settings = BehaviorSettings.model_validate(settings.model_dump(mode="json"))
    lines = []
    for rule in rules:
        if pairs := _unset_pairs(rule.values, written):
            lines.append(f"{rule.reason} ({', '.join(pairs)}).")
    return settings, lines


def continued(block: BehaviorSettings, given: BehaviorSettings) -> BehaviorSettings:
    """Returns the settings for a resume: `block`, over the tuning keys that the user has `given` at earlier starts."""
    written = as_written(block)
    if given.recipe == "auto" and "recipe" not in block.model_fields_set:  # The run began with --recipe auto.
        written = without_tuning(written) | {"recipe": "auto"}
    elif not is_undecided(block):
        return block
    earlier = only_tuning(as_written(given))
    if written.get("trainer_type", given.trainer_type) != given.trainer_type:
        del earlier["hyperparameters"]  # They may not fit the other algorithm, and that change is refused later.
    elif given.trainer_type == "sac" and (keys := written["hyperparameters"].keys() - SacHyperparameters.model_fields):
        raise TrainerError(
            f"this run learns with SAC, which has no {', '.join(sorted(keys))}.\n"
            "Remove that from hyperparameters, or start a new run from this one with --initialize-from."
        )
    return BehaviorSettings.model_validate(merge(earlier, written, BehaviorSettings))


def _unset_pairs(values: dict[str, Any], written: dict[str, Any]) -> list[str]:
    """Returns "key value" for each chosen value whose key the user left to the recipe."""
    pairs = []
    for key, value in values.items():
        if isinstance(value, dict) and written.get(key, {}) is not None:
            pairs += _unset_pairs(value, written.get(key, {}))
        elif key not in written:
            pairs.append(f"{key} {json.dumps(value)}".replace('"', ""))
    return pairs
