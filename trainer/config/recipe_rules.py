"""What `recipe: auto` chooses for each thing that a scene shows, with its reasons. docs/recipe.md has an outline."""

from dataclasses import dataclass
from math import log2, prod
from typing import Any, NamedTuple

from mlagents_envs.base_env import BehaviorSpec, ObservationSpec

from trainer.config.settings import BehaviorSettings, MemorySettings
from trainer.config.tuning import NETWORK_KEYS
from trainer.spec import NetworkSpec, is_goal, sensor_kind

# A short run gets a smaller buffer, so that it still makes about this many updates.
_UPDATES = 80
_SMALLEST_BUFFER, _LARGEST_BUFFER = 512, 4096
_BATCH = 512  # of the largest buffer
_LONG_MATCH_STEPS = 2_000_000  # from which a narrow network has more to learn than it can hold
_MEMORY = MemorySettings(sequence_length=16, memory_size=64)
# A weak magnet lets play find its way, and a strong one then holds it still.
_MAGNET = {"strength": 0.2, "strength_end": 0.6, "rate": 0.2, "span": 0.08}
_REPLAY_BYTES, _REPLAY_ROWS = 2**27, 1_000_000
_WHY_SAC = "One team plays with continuous actions, so it keeps its past steps and learns from each many times"


@dataclass(frozen=True)
class SceneFacts:
    """What the recipe may know of a behaviour. It holds no name."""

    spec: BehaviorSpec
    agents_per_game: int
    teams: int  # in the whole scene
    has_groups: bool
    inherited: NetworkSpec | None = None  # of the weights that the run starts from, or has trained
    is_guided: bool = False  # the reward often changes in mid-episode, and random play often earns a positive one
    hides_state: bool = False  # earlier observations tell something that the present one does not
    games: int = 1  # players and editors that are connected
    inherits_sac: bool = False

    @property
    def agents(self) -> int:
        return self.agents_per_game * self.games


class Choice(NamedTuple):
    values: dict[str, Any]  # in the YAML's layout
    reason: str


def choices(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> list[Choice]:
    """Returns them for all tuning keys. `written` is `block` as plain data, without the keys that it leaves unset."""
    # The other rules take a chosen memory as they would the user's own.
    memory = _memory(block, facts, written)
    if memory:
        chosen = MemorySettings(**memory.values["network_settings"]["memory"])
        network = block.network_settings.model_copy(update={"memory": chosen})
        block = block.model_copy(update={"network_settings": network})
    algorithm = written.get("trainer_type") or _suited_algorithm(block, facts, written)
    if algorithm == "sac":
        rules = [_algorithm(algorithm), _replay(block, facts, written), _search(block, facts, written)]
    else:
        rules = [_algorithm(algorithm), _updates(block, facts, written), _exploration(block, facts, written)]
    rules += [_network(block, facts, algorithm), _rewards(block), _league(block, facts, written)]
    return [rule for rule in (*rules, memory, _steering(block, facts, written, algorithm)) if rule]


def _memory(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> Choice | None:
    """The players of a board or card game are shown all that they may know."""
    if "memory" in written["network_settings"]:
        return None
    if facts.inherited:
        size, reason = facts.inherited.memory_size, "It keeps the memory of the weights that it starts from"
    else:
        size = _MEMORY.memory_size if facts.hides_state and not (block.bluffing or block.board) else 0
        reason = "The scene hides something that earlier observations tell, such as a speed, so it gets a memory"
    length = min(_MEMORY.sequence_length, written["hyperparameters"].get("batch_size", _MEMORY.sequence_length))
    values = {"network_settings": {"memory": {"sequence_length": length, "memory_size": size}}}
    return Choice(values, reason) if size else None


def _steering(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any], algorithm: str) -> Choice | None:
    """Mixed play needs its own steady schedules. Against rivals, a longer horizon than 100 decisions learns worse."""
    if block.bluffing or block.board:
        return None
    taken = set(written["hyperparameters"])
    if "beta_end" in taken:
        taken.add("beta")
    steered = [key for key in ("learning_rate", "beta", "lambd") if algorithm != "sac" and key not in taken]
    extrinsic = written["reward_signals"].get("extrinsic")
    if extrinsic is not None and "gamma" not in extrinsic and not _has_rivals(block, facts):
        steered.append("gamma")
    if algorithm != "sac" and _has_rivals(block, facts) and "magnet" not in taken:
        steered.append("magnet")
    return Choice({"hyperparameters": {"steered": steered}}, "These follow what it measures as it learns")


def _suited_algorithm(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> str:
    """SAC learns the most from a step, but rivals that learn make its replay stale, and it is weak with choices."""
    if facts.has_groups:
        return "poca"
    if facts.spec.action_spec.discrete_branches:
        return "ppo"
    network = block.network_settings
    is_cheap = all(map(_is_plain_vector, facts.spec.observation_specs)) and not (network.memory or network.encoder)
    # Keys that the user has written without a trainer_type are PPO's, and so are the strengths of other signals.
    is_tuned_for_ppo = (
        written["hyperparameters"]
        or "time_horizon" in written
        or block.behavioral_cloning
        or not _has_only_game_rewards(block)
        or (facts.inherited and not facts.inherits_sac)
    )
    return "sac" if is_cheap and not _has_rivals(block, facts) and not is_tuned_for_ppo else "ppo"


def _has_rivals(block: BehaviorSettings, facts: SceneFacts) -> bool:
    return bool(facts.teams > 1 or block.self_play or block.bluffing or block.board)


def _is_plain_match(block: BehaviorSettings, facts: SceneFacts) -> bool:
    return _has_rivals(block, facts) and not (block.bluffing or block.board)


def _is_plain_vector(sensor: ObservationSpec) -> bool:
    return sensor_kind(sensor) == "vector" and not is_goal(sensor)


def _replay(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> Choice:
    memory = block.network_settings.memory
    row_bytes = 4 * sum(prod(sensor.shape) for sensor in facts.spec.observation_specs) + 64
    batch_size = written["hyperparameters"].get("batch_size", max(256, 4 * memory.sequence_length if memory else 0))
    rows = min(block.max_steps, _REPLAY_ROWS, _REPLAY_BYTES // row_bytes)
    values = {
        "batch_size": batch_size,
        "buffer_size": max(rows, 16 * batch_size),
        # Learning from the first moments alone would commit all agents at once to whatever those reward.
        "buffer_init_steps": min(max(10_000, 1000 * facts.agents), block.max_steps // 10),
        "save_replay_buffer": True,
        # However fast the game is, even a short run needs some thousands of gradient steps.
        "steps_per_update": min(max(block.max_steps // 6000, 8), 16),
        "extra_updates": "steps_per_update" not in written["hyperparameters"],
        "learning_rate": 0.002 if all(map(_is_plain_vector, facts.spec.observation_specs)) else 0.0003,
        "learning_rate_schedule": "linear",
        "tau": 0.02,
        # A colder start commits a body to the first gait that pays, such as sliding on its back.
        "init_entcoef": 0.2,
        "n_step": 3,
        "policy_delay": 2,
    }
    reason = "It learns for as long as the game leaves it time"
    return Choice({"hyperparameters": values, "time_horizon": max(16, memory.sequence_length if memory else 0)}, reason)


def _search(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> Choice:
    """Held noise finds a distant reward. Where none is needed it does harm, by throwing a body into odd postures."""
    if facts.is_guided:
        return Choice({"hyperparameters": {"noise_span": 1}}, "Rewards show the way from the start")
    # It gets more than PPO does, since a replayed step is paid once for the several that its target spans.
    values = {"noise_span": 64, "novelty": 0.1 if _can_pay_for_novelty(block, written) else 0.0}
    reason = "Its reward must first be found, so it keeps a direction while it explores, and seeks new places"
    return Choice({"hyperparameters": values}, reason)


def _algorithm(algorithm: str) -> Choice:
    if algorithm == "sac":
        return Choice({"trainer_type": "sac"}, _WHY_SAC)
    values = {"trainer_type": algorithm, "hyperparameters": {"shared_critic": True}}
    if algorithm == "poca":
        return Choice(values, "Agents play in groups, so it works out who earned a group's reward")
    return Choice(values, "One network both acts and judges how the game is going")


def _updates(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> Choice:
    memory = block.network_settings.memory
    buffer_size, batch_size = _buffer_and_batch(block, facts, written["hyperparameters"])
    # Rows count only once their segment closes, so all agents' open segments must fit in one buffer.
    # An open segment also waits for the next update, and so goes stale. Against rivals lambda is lower, and needs less.
    longest = 24 if _is_plain_match(block, facts) else 64
    horizon = min(max(buffer_size // facts.agents, 8), longest)
    if memory:
        horizon = max(horizon, memory.sequence_length)
    values = {
        "buffer_size": buffer_size,
        "batch_size": batch_size,
        "num_epoch": 2 if block.bluffing or block.board else 3,
        "extra_updates": not (block.bluffing or block.board or "num_epoch" in written["hyperparameters"]),
        "learning_rate": _learning_rate(block, facts, written),
        "max_grad_norm": 0.5,
    }
    reason = f"{facts.agents:,} agents play, for {block.max_steps:,} steps"
    return Choice({"hyperparameters": values, "time_horizon": horizon}, reason)


def _buffer_and_batch(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> tuple[int, int]:
    """Returns both sizes in rows. Where the user has written one of them, the other fits it."""
    largest = 2 * _LARGEST_BUFFER if block.board else _LARGEST_BUFFER
    buffer = min(max(_power_of_two(block.max_steps / _UPDATES), _SMALLEST_BUFFER), largest)
    buffer = written.get("buffer_size", max(buffer, 8 * facts.agents))
    if block.bluffing:
        batch = min(2048, buffer // 2)
    elif block.board:
        batch = min(1024, buffer // 4)
    else:
        batch = min(max(128, buffer * _BATCH // largest), buffer // 4)
    memory = block.network_settings.memory
    batch = max(batch, 4 * memory.sequence_length if memory else 1)
    return max(buffer, written.get("batch_size", batch)), batch


def _power_of_two(value: float) -> int:
    return int(2 ** round(log2(max(1, value))))


def _learning_rate(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> float:
    if not (block.bluffing or block.board):
        return 0.002  # Steering lowers it for a network that this would move too far.
    if not all(map(_is_plain_vector, facts.spec.observation_specs)):
        return 0.0007  # Convolutions, attention and hypernetworks move further than plain layers at the same rate.
    if block.bluffing:
        # Hands that seldom come up are learned only at a high rate, which a wide network cannot take.
        network = _network(block, facts, "ppo").values["network_settings"] | written["network_settings"]
        return min(0.01, 0.64 / network["hidden_units"])
    return 0.003


def _exploration(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> Choice:
    if block.bluffing:
        values = {"beta": 0.08, "beta_end": 0.025, "log_barrier": 0.025, "lambd": 0.8, "magnet": _MAGNET}
        return Choice({"hyperparameters": values}, "Players hide information, so it keeps mixing its moves")
    if block.board:
        values = {"beta": 0.1, "beta_end": 0.05, "log_barrier": 0.03, "lambd": 0.8}
        return Choice({"hyperparameters": values}, "On a board it keeps trying odd moves, to be ready for any rival")
    # A late reaction leaves more of a match to luck, so less of what follows a move is put down to it.
    against_rivals = 0.75 if block.reaction_time else 0.9
    values = {"beta": 0.005, "beta_end": 0.0, "lambd": against_rivals if _has_rivals(block, facts) else 0.95}
    reason = "It explores widely at first"
    if facts.spec.action_spec.discrete_branches:
        values["log_barrier"] = 0.003
    if not facts.spec.action_spec.continuous_size:
        # Self-play leaves ties that cost nothing against itself, and points against others. A penalty on entropy
        # settles them. On a continuous action it would drive the deviation to zero.
        values |= {"beta": 0.04, "settling": 0.02}
        reason += ", and in the end settles on its best moves"
    if _has_rivals(block, facts):
        values |= {"contempt": 0.85, "magnet": _MAGNET}
        reason += ". If its first games end by the clock, it learns to press for a win"
        reason += ". Where single moves are gambles, it keeps mixing them"
    if _can_pay_for_novelty(block, written):
        values["novelty"] = 0.03
        reason += ". Until it finds rewards, it seeks what it has seldom seen"
    return Choice({"hyperparameters": values}, reason)


def _can_pay_for_novelty(block: BehaviorSettings, written: dict[str, Any]) -> bool:
    """That pay is in the units of a normalised return."""
    return _has_only_game_rewards(block) and bool(written["hyperparameters"].get("normalize_returns", True))


def _has_only_game_rewards(block: BehaviorSettings) -> bool:
    return list(block.reward_signals.active()) == ["extrinsic"]


def _network(block: BehaviorSettings, facts: SceneFacts, algorithm: str) -> Choice:
    if facts.inherited:
        values = {key: getattr(facts.inherited, key) for key in NETWORK_KEYS}
        return Choice({"network_settings": values}, "The network keeps the shape of the weights that it starts from")
    sensors = facts.spec.observation_specs
    inputs = sum(sensor.shape[0] for sensor in sensors if sensor_kind(sensor) == "vector")
    sides = [min(sensor.shape[1:]) for sensor in sensors if sensor_kind(sensor) == "image"]
    is_small = inputs <= (64 if block.bluffing else 24) and not sides and not block.board and algorithm != "sac"
    is_long_match = _is_plain_match(block, facts) and block.max_steps >= _LONG_MATCH_STEPS
    if is_small and not is_long_match:
        width = 64
    elif inputs <= 512 or any(map(is_goal, sensors)):  # A goal's hypernetwork grows with the cube of the width.
        width = 128
    else:
        width = 256
    values = {"hidden_units": width, "num_layers": 3 if is_small and not block.bluffing else 2, "normalize": True}
    reason = f"The agent sees {inputs:,} numbers"
    if sides:
        values["vis_encode_type"] = image_encoder(min(sides))
        reason += " and images"
    return Choice({"network_settings": values}, reason)


def image_encoder(shortest_side: int) -> str:
    if shortest_side >= 20:
        return "simple"
    return "match3" if shortest_side >= 5 else "fully_connected"


def _rewards(block: BehaviorSettings) -> Choice:
    signals, whole_game = block.reward_signals, block.bluffing or block.board
    values: dict[str, Any] = {}
    if signals.extrinsic:
        values["reward_signals"] = {"extrinsic": {"gamma": 1.0 if whole_game else 0.99}}
    # The strengths of other signals are set against the game's own units.
    if _has_only_game_rewards(block):
        values["hyperparameters"] = {"normalize_returns": True}
    reach = "to the end of the game" if whole_game else "at least 100 decisions ahead"
    return Choice(values, f"It plans {reach}")


def _league(block: BehaviorSettings, facts: SceneFacts, written: dict[str, Any]) -> Choice:
    if facts.teams < 2 and "self_play" not in written:
        return Choice({"self_play": None}, "The scene has one team, so there is no rival to train")
    save_steps = max(1, min(block.max_steps // 20, 250_000))
    values: dict[str, float] = {"save_steps": save_steps, "team_change": min(2 * save_steps, 200_000)}
    values |= {"swap_steps": max(1, save_steps // 20), "window": 6, "keep_old": 4}
    if block.bluffing:  # An equilibrium is a best reply to itself. Games against any others pull play away from it.
        values |= {"play_against_latest_model_ratio": 1.0}
        rivals = "always the newest policy"
    elif block.board:
        values |= {"play_against_latest_model_ratio": 0.9}
        rivals = "mostly the newest policy, and sometimes an older one"
    else:
        values |= {"play_against_latest_model_ratio": 0.9, "partners": 0.5}
        rivals = "the newest policy, sparring partners with habits of their own, and sometimes an older policy"
    return Choice({"self_play": values | {"strangers": 6}}, f"Teams play each other: {rivals}")
