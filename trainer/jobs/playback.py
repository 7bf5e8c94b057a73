"""Plays stored models in a game, without learning and without writing anything."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from ghost.lineup import LIVE
from trainer.config.curriculum import Curriculum
from trainer.config.schedules import crossed
from trainer.config.schema import Settings
from trainer.run.crew import Crew, LocalHand
from trainer.run.fit import require_fitting_scene, require_fitting_settings
from trainer.run.messages import Cast, Push, Report, Verdict
from trainer.run.metrics import Metrics
from trainer.run.observer import Observer
from trainer.run.plan import Service
from trainer.run.sources import Source, open_source
from trainer.run.start import choose_seed, local_plan, run_folder
from trainer.unity.side_channel import parameter_frames


@contextmanager
def playing(settings: Settings, source: Source | None, observer: Observer, restart: bool = False) -> Iterator[Crew]:
    """Opens the games, with the lessons that the source's run had reached."""
    seed = choose_seed(settings)
    curriculum = Curriculum(settings, seed)
    curriculum.restore(source.checkpoint.manifest.curriculum if source and source.checkpoint else {})
    with tempfile.TemporaryDirectory(prefix="trainer-", ignore_cleanup_errors=True) as logs:
        plan = replace(local_plan(settings, Path(logs), seed, observer), restart_finished=restart)
        with closing(Crew([LocalHand(plan, parameter_frames(curriculum.samplers()))])) as crew:
            yield crew


def reports(crew: Crew, stop: Event, observer: Observer) -> Iterator[Report]:
    """Until told to stop, or until the launched players have all quit."""
    while not stop.is_set():
        for report in crew.poll():
            report.tell(observer)
            yield report
            if report.players_finished:
                return


def play(settings: Settings, source: Source, limit: int | None, stop: Event, observer: Observer) -> dict[str, Any]:
    """Every agent plays the source's model, for `limit` decisions of each behaviour if there is a limit."""
    decisions: Counter[str] = Counter()
    metrics: dict[str, Metrics] = defaultdict(Metrics)
    with playing(settings, source, observer) as crew:
        for report in reports(crew, stop, observer):
            for sighting in report.sightings:
                for seen in sighting.appearances:
                    if source.checkpoint and (entry := source.checkpoint.manifest.behaviors.get(seen.behavior)):
                        require_fitting_scene(seen.behavior, entry.policy_spec().scene, seen.scene, source.name, True)
                    if (model := source.fitting(seen.behavior, seen.scene)) is None:
                        raise source.misfit(seen.behavior, seen.scene)
                    if seen.behavior not in decisions:
                        own = settings.for_behavior(seen.behavior)
                        crew.send(Cast(seen.behavior, seen.scene, bool(own and own.network_settings.deterministic)))
                        crew.send(Push(seen.behavior, LIVE, model.data))
                        decisions[seen.behavior] = 0
                        observer.notice(f"{seen.behavior} plays {source.name}. Ctrl+C ends it.")
                crew.send(Verdict(sighting.game))
            for behavior, tally in report.tallies:
                before, own = decisions[behavior], settings.for_behavior(behavior)
                decisions[behavior] += tally.decisions
                if tally.episodes:
                    metrics[behavior].add_episodes(tally.episodes, grouped=False)
                every, reward = own.summary_freq if own else 50_000, metrics[behavior].recent_reward
                if crossed(before, decisions[behavior], every) and reward is not None:
                    observer.notice(f"{behavior}: {decisions[behavior]:,} decisions | reward {reward:.3f}")
            if limit is not None and decisions and min(decisions.values()) >= limit:
                break
    return {"behaviors": {b: {"decisions": n, "reward": metrics[b].recent_reward} for b, n in decisions.items()}}


def infer(settings: Settings, service: Service, limit: int | None, stop: Event, observer: Observer) -> dict[str, Any]:
    start, folder = settings.checkpoint_settings, run_folder(settings)
    borrowed = start.initialize_from and not (start.resume and folder.is_used)
    name = (
        str(start.initialize_from) if borrowed else start.run_id + ("" if service.step is None else f"@{service.step}")
    )
    source = open_source(name, start.results_dir, observer.warn, service.allow_code)
    if source.checkpoint and not borrowed:
        require_fitting_settings(source.checkpoint.manifest, settings, start.run_id)
    return play(settings, source, limit, stop, observer)
