import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ghost.lineup import LIVE, Lineup, Offer, Role, Seat
from tests.harness.loop import batch, scene
from trainer.rollout.agent_runner import AgentRunner, WorkerState
from trainer.rollout.policies import Decision, RandomPolicy
from trainer.rollout.storage import RolloutStorage, StoragePlan

SCENE = scene((1,))
ENTRY = st.tuples(st.integers(0, 1), st.integers(0, 3), st.sampled_from([False, False, False, True]))
MESSAGE = st.tuples(st.lists(ENTRY, min_size=1, max_size=6), st.integers(1, 3))
EVENTS = st.lists(MESSAGE | st.sampled_from(["take", 0, 1]), max_size=25)


def new_actors(horizon=3, grouped=False):
    runner = AgentRunner("Toy", SCENE, WorkerState(), None)
    handle = runner.set_policy(LIVE, RandomPolicy(SCENE.action_spec, np.random.default_rng(0)))
    runner.storages[handle] = RolloutStorage(StoragePlan(10**9, horizon, keep_groups=grouped))
    return runner


def act(runner, steps):
    runner.state.message_index += 1
    actions = runner.act(steps)
    actions.record()
    return actions


@settings(max_examples=300)
@given(EVENTS, st.integers(1, 4), st.booleans())
def test_each_reward_is_credited_once_to_the_decision_before_it(events, horizon, grouped):
    """Entries are numbered. Each shows its number as its observation and as its reward."""
    runner, number = new_actors(horizon, grouped), 0
    last_decision, expected, credited = {}, [], []

    def take():
        if runner.storages[0].filled:
            rollout = runner.take(LIVE)
            for row in np.flatnonzero(rollout.is_step):
                assert rollout.observations[0][rollout.next[row], 0] == rollout.reward[row]
                credited.append((rollout.observations[0][row, 0], rollout.reward[row]))

    for event in (*events, 0, 1):
        if event == "take":
            take()
        elif isinstance(event, int):  # That game is reset, or leaves.
            runner.forget_game(event)
            last_decision = {key: value for key, value in last_decision.items() if key[0] != event}
        else:
            entries, repeats = event
            games, agents, done = map(np.array, zip(*entries, strict=True))
            for _ in range(repeats):
                numbers = number + 1 + np.arange(len(entries))
                number = numbers[-1]
                for (*key, ending), own in zip(entries, numbers, strict=True):
                    if (before := last_decision.pop(tuple(key), None)) is not None:
                        expected.append((before, own))
                    last_decision |= {} if ending else {tuple(key): own}
                steps = batch([numbers[:, None]], agents, game=games, done=done, reward=numbers, group=1 + agents // 2)
                assert len(act(runner, steps).discrete) == np.count_nonzero(~done)
    take()
    assert sorted(credited) == sorted(expected)
    assert runner.storages[0].closed == len(expected)


class Counter:
    """Plays a fixed action, and counts in its memory."""

    memory_size = 1

    def __init__(self, action):
        self.action, self.memories = action, []

    def act(self, observations, allowed, memory):
        self.memories.append(memory[:, 0].tolist())
        return Decision(np.zeros((len(memory), 0)), np.full((len(memory), 1), self.action), memory + 1)


def face(runner, serial, opponent):
    state = runner.state
    lineup = Lineup(serial, {Seat("Toy", 1): Role(opponent, False)}, learning_team=0)
    state.lineups.offer([Offer((), lineup, 1.0)])


def test_an_agent_keeps_its_opponent_and_its_memory_until_its_episode_ends():
    runner, old, new = new_actors(), Counter(0), Counter(1)
    runner.set_policy("old", old)
    runner.set_policy("new", new)
    face(runner, 1, "old")
    both = {"observations": [np.zeros((2, 1))], "team": 1}
    assert act(runner, batch(**both)).discrete.ravel().tolist() == [0, 0]
    face(runner, 2, "new")
    assert act(runner, batch(**both)).discrete.ravel().tolist() == [0, 0]
    first_ends = batch([np.zeros((3, 1))], [0, 0, 1], team=1, done=[True, False, False])
    assert act(runner, first_ends).discrete.ravel().tolist() == [1, 0]
    assert (old.memories, new.memories) == ([[0, 0], [1, 1], [2]], [[0]])
    assert runner.waiting_decisions == 6
    assert runner.storages[0].appended == 0


def test_a_late_group_member_plays_with_its_mates_policy():
    runner = new_actors()
    runner.set_policy("old", Counter(0))
    runner.set_policy("new", Counter(1))
    face(runner, 1, "old")
    act(runner, batch([np.zeros((1, 1))], team=1, group=5))
    face(runner, 2, "new")
    assert act(runner, batch([np.zeros((3, 1))], team=1, group=[5, 5, 6])).discrete.ravel().tolist() == [0, 0, 1]


def test_agents_that_vanish_are_dropped_oldest_first_and_those_that_speak_stay():
    runner = new_actors()
    for wave in range(1, 300):
        act(runner, batch([np.zeros((100, 1))], [0, *range(100 * wave, 100 * wave + 99)]))
    remembered = set(runner.slots.key.tolist()) - {-1}
    assert 1000 < len(remembered) < 6000
    assert sorted(remembered)[1] > 20_000
    assert runner.slots.length[runner.slots.find([0])] == 298
    assert runner.storages[0]._size < 12_000
    assert runner.take(LIVE).steps == 297  # whole segments of the one that speaks


def test_one_pass_serves_all_games_and_teams_that_share_a_policy():
    runner = new_actors()
    runner.set_policy(LIVE, policy := Counter(0))
    act(runner, batch([np.zeros((4, 1))], [0, 1, 0, 1], game=[0, 0, 1, 1], team=[0, 1, 0, 1]))
    assert policy.memories == [[0, 0, 0, 0]]
