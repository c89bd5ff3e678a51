"""Tabular control on a `Simulation`."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import vhat
from vhat import Decay, InputError, Simulation

FADING = {"alpha": Decay(power=0.7), "epsilon": Decay(0.5, scale=2000)}


def begin(rng):
    return 2


def walk(place, action, rng):
    """The near end pays 1 and the far end 4. A move slips the other way one time in ten."""
    place += 2 * action - 1 if rng.random() < 0.9 else 1 - 2 * action
    return place, 1.0 * (place == 0) + 4.0 * (place == 5), place == 0 or place == 5


def walk_in_python(place, action, rng):
    return walk(place, int(Fraction(action)), rng)


WALK = Simulation(begin, walk, actions=2)


def best_values(gamma):
    moves, rewards = np.zeros((2, 6, 6)), np.zeros((6, 2))
    moves[:, [0, 5], [0, 5]] = 1
    for place in range(1, 5):
        for action, up in enumerate((0.1, 0.9)):
            moves[action, place, [place - 1, place + 1]] = 1 - up, up
            rewards[place, action] = moves[action, place, 0] + 4 * moves[action, place, 5]
    return vhat.optimize(vhat.Model.from_arrays(moves, rewards), method=vhat.DP(), gamma=gamma).estimate.values


@pytest.mark.parametrize(
    "method",
    [
        vhat.QLearning(**FADING),
        vhat.DoubleQLearning(**FADING),
        vhat.Sarsa(**FADING),
        vhat.Sarsa(lam=0.5, **FADING),
        vhat.ExpectedSarsa(**FADING),
        vhat.TreeBackup(**FADING),
        vhat.MCControl(**FADING),
        vhat.MCControl(epsilon=0.3, off_policy=True),
    ],
    ids=str,
)
def test_each_method_finds_the_policy_that_dp_does(method):
    q = best_values(0.6)
    solution = vhat.optimize(WALK, method=method, gamma=0.6, episodes=100_000, seed=0)
    assert [solution.policy(place) for place in range(1, 5)] == q[1:5].argmax(axis=1).tolist() == [0, 1, 1, 1]
    assert solution.estimate.start.value == pytest.approx(q[2].max(), abs=0.08)
    assert solution.value.value == pytest.approx(q[2].max(), abs=0.08)


def test_functions_that_do_not_compile_teach_the_very_same():
    fast, slow = (
        vhat.optimize(Simulation(begin, step, 2, max_steps=6), method=vhat.QLearning(init=1), steps=3000, seed=3)
        for step in (walk, walk_in_python)
    )
    np.testing.assert_allclose(fast.estimate.values, slow.estimate.values)
    np.testing.assert_allclose(fast.returns, slow.returns)
    assert [any("as Python" in note for note in each.estimate.notes) for each in (fast, slow)] == [False, True]


def test_a_mask_and_first_values_by_state_apply_as_states_turn_up():
    method = vhat.QLearning(1e-9, epsilon=1, init={3: [7, 8]})
    solution = vhat.optimize(WALK, method=method, mask=lambda place: [True, place != 4], episodes=200, seed=0)
    assert solution.estimate.predict(3) == pytest.approx([7, 8], abs=1e-4)
    assert np.isnan(solution.estimate.predict(4)).tolist() == [False, True]


def test_stopping_for_a_mask_changes_nothing_else():
    plain, masked = (
        vhat.optimize(WALK, method=vhat.QLearning(), mask=mask, steps=5000, seed=0).estimate
        for mask in (None, lambda place: [1, 1])
    )
    np.testing.assert_array_equal(plain.values, masked.values)


def test_many_states_of_several_large_parts_each_keep_their_own_row():
    def step(state, action, rng):
        return (state[0] + 1, state[1]), 1.0 * state[0], state[0] == 2000

    far = 2**60 + 1
    line = Simulation(lambda rng: (-2000, far), step)
    estimate = vhat.optimize(line, method=vhat.QLearning(1), gamma=0, episodes=2, seed=0).estimate
    assert list(estimate.state_labels) == [(k, far) for k in range(-2000, 2002)]
    assert estimate.values[:-1, 0].tolist() == list(range(-2000, 2001))


def test_the_value_under_a_time_limit_says_so_and_survives_pickling():
    endless = Simulation(begin, lambda state, action, rng: (state, 1.0 * action, False), 2, max_steps=7)
    solution = pickle.loads(pickle.dumps(vhat.optimize(endless, method=vhat.QLearning(), episodes=100, seed=0)))
    assert (solution.value.value, "under that time limit" in solution.notes[0]) == (7, True)


def test_the_value_is_from_the_start_that_was_asked_for():
    solution = vhat.optimize(WALK, method=vhat.QLearning(**FADING), gamma=0.6, start=4, max_steps=100, seed=0)
    assert solution.value.value == pytest.approx(best_values(0.6)[4].max(), abs=0.1)


def test_compare_trains_on_a_simulation():
    table = vhat.compare(WALK, [vhat.QLearning(epsilon=1), vhat.Sarsa(epsilon=1)], episodes=500, runs=3, seed=0).table()
    assert table["return"].to_list() == pytest.approx([0.6 * 1 + 0.4 * 4] * 2, abs=0.15)  # As for a fair walk.


def test_an_edited_function_never_runs_stale():
    pays = np.array([1.0, 0.0])
    bandit = Simulation(begin, lambda state, action, rng: (0, pays[action], True), 2)
    before = vhat.optimize(bandit, method=vhat.QLearning(), episodes=500, seed=0).policy(2)
    pays[1] = 2
    assert (before, vhat.optimize(bandit, method=vhat.QLearning(epsilon=1), episodes=500, seed=0).policy(2)) == (0, 1)


@pytest.mark.parametrize(
    ("step", "arguments", "words"),
    [
        (lambda state, action, rng: (3, np.nan, False), {}, "paid nan on reaching 3"),
        (lambda state, action, rng: (3, 0.0, False), {}, "max_steps"),
        (lambda state, action, rng: (state + 1, np.ones(5)[state], False), {}, "IndexError .* state 5"),
        (walk, {"mask": np.ones((6, 2))}, "function of the state"),
        (walk, {"method": vhat.MCControl(exploring_starts=True)}, "need a model"),
        (lambda state, action, rng: (rng.random(), 0.0, True), {}, "features"),
    ],
)
def test_bad_input_is_named(step, arguments, words):
    with pytest.raises(InputError, match=words):
        vhat.optimize(Simulation(begin, step, 2), **{"method": vhat.QLearning()} | arguments)


def test_too_many_states_are_refused():
    counting = Simulation(begin, lambda state, action, rng: (state + 1, 0.0, False), 8192)
    with pytest.raises(InputError, match="over 1,024 states"):
        vhat.optimize(counting, method=vhat.QLearning(), steps=2000)
