"""Other policies on continuous states and actions, against the truth.

python benchmarks/any_observation.py [study …] [--repeats N]
"""

import argparse
from functools import cache, partial

import gymnasium as gym
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge

import vhat
from benchmarks.measure import figure, header, row, seconds

GAIN = 0.7 * 1.5 / np.sqrt(np.pi)
"""What `choices` earns in a step: the largest of three standard normals has the mean 1.5 / √π."""


def batched(function):
    return vhat.Policy.from_function(function, probabilities=True, batched=True)


def choices(points):
    """Three actions; the target policy mostly takes the one whose feature is largest."""
    return 0.1 + 0.7 * np.eye(3)[np.argmax(points, axis=-1)]


def points_log(rng, episodes, length, is_cut=False):
    """Each action earns its own part of the state, with noise. The behaviour is uniform."""
    steps = episodes * length
    points, action = rng.normal(size=(steps, 3)), rng.integers(3, size=steps)
    rows = {"episode": np.arange(steps) // length, "state": points, "action": action}
    rows |= {"reward": rng.normal(points[np.arange(steps), action]), "propensity": np.full(steps, 1 / 3)}
    if is_cut:
        rows |= {"next_state": np.roll(points, -1, axis=0), "terminated": np.zeros(steps, bool)}
    return vhat.read(rows)


def one_step_with_continuous_states(rng):
    return GAIN, vhat.evaluate(points_log(rng, 2000, 1), batched(choices)).start


def four_steps_with_continuous_states(rng):
    return 4 * GAIN, vhat.evaluate(points_log(rng, 2000, 4), batched(choices)).start


WIDEST = {one_step_with_continuous_states: 0.35, four_steps_with_continuous_states: 0.8}
"""Each trial, and the median width beyond which its interval would be of little use."""


def scores(trial, repeats):
    """The coverage, the RMSE and the median width of a trial that gives the truth and an interval."""
    found = [trial(np.random.default_rng(seed)) for seed in range(repeats)]
    truth, value, low, high = np.array([(truth, each.value, each.low, each.high) for truth, each in found]).T
    covered, error = np.mean((low <= truth) & (truth <= high)), np.sqrt(np.mean((value - truth) ** 2))
    return f"{covered:.1%}", figure(error), figure(np.median(high - low))


def trials(repeats):
    header("trial", "coverage", "RMSE", "width", "widest of use")
    for trial, widest in WIDEST.items():
        row(trial.__name__, *scores(trial, repeats), widest)


def questions(repeats):
    def trial(rng, steps, is_cut=False, verb=vhat.evaluate, **asked):
        found = verb(points_log(rng, 500, 4, is_cut), batched(choices), **asked)
        return steps * GAIN, getattr(found, "start", found)

    header("four steps, 500 episodes", "coverage", "RMSE", "width")
    for name, asked in {
        "`Auto()`": {"steps": 4},
        "`ImportanceSampling()`": {"steps": 4, "method": vhat.ImportanceSampling()},
        "`DoublyRobust(Ridge())`": {"steps": 4, "method": vhat.DoublyRobust(Ridge())},
        "`difference`": {"steps": 4, "verb": vhat.difference},
        "γ = 0.5": {"steps": 1.875, "gamma": 0.5},
        "cut, horizon 3": {"steps": 3, "is_cut": True, "horizon": 3},
        "cut, γ = 0.7": {"steps": 1 / 0.3, "is_cut": True, "gamma": 0.7},
    }.items():
        row(name, *scores(partial(trial, **asked), repeats))


def coarse_features(repeats):
    def trial(rng, length, method):
        log, features = points_log(rng, 1000, length), lambda points: np.ones((len(points), 1))
        return length * GAIN, vhat.evaluate(log, batched(choices), features=features, method=method).start

    header("one constant feature", "steps", "coverage", "RMSE", "width")
    for method in (vhat.Auto(), vhat.BatchTD()):
        for length in (1, 3):
            row(f"`{method}`", length, *scores(partial(trial, length=length, method=method), repeats))


@cache
def classifier(examples):
    images, labels = load_digits(return_X_y=True)
    return LogisticRegression(max_iter=2000).fit(images[:examples] / 16, labels[:examples])


def labelling(examples, noise):
    """A classifier that was trained on some `examples`. With the chance `noise`, it answers at random."""
    return lambda images: noise / 10 + (1 - noise) * np.eye(10)[classifier(examples).predict(images / 16)]


def digits(repeats):
    """Each run draws 1,500 images with replacement. The reward is 1 for the right label."""
    images, labels = (each[300:] for each in load_digits(return_X_y=True))

    def trial(rng, behavior, target, method):
        drawn = rng.integers(len(labels), size=1500)
        chances = behavior(images[drawn])
        action = (chances.cumsum(axis=1)[:, :-1] < rng.random((1500, 1))).sum(axis=1)
        rows = {"state": images[drawn], "action": action, "reward": 1.0 * (action == labels[drawn])}
        log = vhat.read(rows | {"propensity": chances[np.arange(1500), action]}, terminated="true")
        truth = target(images)[np.arange(len(labels)), labels].mean()
        return truth, vhat.evaluate(log, batched(target), method=method).start

    behaviors = {"uniform": labelling(20, 1), "weak": labelling(20, 0.5), "good": labelling(300, 0.2)}
    targets = {"good, deterministic": labelling(300, 0), "weak, soft": labelling(20, 0.3)}
    header("behaviour", "target", "coverage", "RMSE", "RMSE of `ImportanceSampling()`")
    for logger, behavior in behaviors.items():
        for name, target in targets.items():
            default, plain = (
                scores(partial(trial, behavior=behavior, target=target, method=method), repeats)
                for method in (vhat.Auto(), vhat.ImportanceSampling())
            )
            row(logger, name, *default[:2], plain[1])


def balancing(gain):
    """Pushes towards the side that the pole falls to, more surely with a higher `gain`."""

    def chances(states):
        right = 1 / (1 + np.exp(-gain * (5 * states[:, 2] + states[:, 3])))
        return np.column_stack([1 - right, right])

    return chances


def cart_pole_rows(rng, policy, episodes, most_steps=100):
    """The task ends after `most_steps`."""
    carts = gym.make_vec("CartPole-v1", episodes, vectorization_mode="vector_entry_point")
    states, going, steps = carts.reset(seed=int(rng.integers(2**31)))[0], np.ones(episodes, bool), []
    while going.any() and len(steps) < most_steps:
        chances = policy(states)
        action = (rng.random(episodes) < chances[:, 1]).astype(int)
        steps.append((np.flatnonzero(going), states[going], action[going], chances[going, action[going]]))
        states, _, has_fallen, _, _ = carts.step(action)
        going &= ~has_fallen
    columns = map(np.concatenate, zip(*steps, strict=True))
    rows = dict(zip(["episode", "state", "action", "propensity"], columns, strict=True))
    return rows | {"reward": np.ones(len(rows["action"]))}


def cart_pole(repeats):
    header("ten policies, 100 episodes", "best is kept", "policies kept", "best is first", "coverage")
    for name, gains in {"near": np.linspace(0.3, 0.7, 10), "far": np.linspace(-1, 3, 10)}.items():
        rng = np.random.default_rng(0)
        truths = np.array([len(cart_pole_rows(rng, balancing(gain), 20_000)["action"]) / 20_000 for gain in gains])
        policies, best, found = {i: batched(balancing(gain)) for i, gain in enumerate(gains)}, truths.argmax(), []
        for _ in range(repeats):
            ranking = vhat.rank(vhat.read(cart_pole_rows(rng, balancing(0.5), 100)), policies)
            covered = np.mean([ranking[i].low <= truth <= ranking[i].high for i, truth in enumerate(truths)])
            kept = ranking.may_be_best
            found.append((best in kept, len(kept), next(iter(ranking.starts)) == best, covered))
        is_kept, kept, is_first, covered = np.mean(found, axis=0)
        row(name, f"{is_kept:.1%}", f"{kept:.1f}", f"{is_first:.0%}", f"{covered:.1%}")


def one_dose(rng):
    action = rng.normal(size=3000)
    log = vhat.read(
        {"state": rng.normal(size=3000), "action": action, "reward": -((action - 1) ** 2)}, terminated="true"
    )
    return 0, vhat.evaluate(log, lambda state: 1.0, method=vhat.Fitted()).start


def steering(rng, length):
    """The state moves to half of itself plus the mean of two actions, and costs its square. The target holds it."""
    count = 5000 // length
    states, actions = [rng.uniform(-1, 1, count)], rng.uniform(-1, 1, (length, count, 2))
    for action in actions:
        states.append(states[-1] / 2 + action.mean(axis=1))
    state, after = np.concatenate(states[:-1]), np.concatenate(states[1:])
    rows = {"episode": np.tile(np.arange(count), length), "state": state, "action": actions.reshape(-1, 2)}
    log = vhat.read(rows | {"reward": -(state**2), "next_state": after}, terminated="false")
    estimate = vhat.evaluate(log, lambda state: (state / 4, state / 4), method=vhat.Fitted(), gamma=0.8)
    return -np.mean(states[0] ** 2) / (1 - 0.8 * 0.75**2), estimate.start


def continuous_actions(repeats):
    header("`Fitted()`", "truth", "mean estimate", "largest error")
    for name, trial in {
        "one dose": one_dose,
        "two actions, ten steps": partial(steering, length=10),
        "two actions, lone transitions": partial(steering, length=1),
    }.items():
        found = [trial(np.random.default_rng(seed)) for seed in range(max(repeats // 40, 1))]
        truth, value = np.array([(truth, start.value) for truth, start in found]).T
        row(name, f"{truth.mean():.3f}", f"{value.mean():.3f}", f"{np.abs(value - truth).max():.3f}")


def speed(repeats):
    header("rows", "seconds")
    for rows in (50_000, 200_000, 800_000):
        job = partial(vhat.evaluate, points_log(np.random.default_rng(0), rows // 4, 4), batched(choices))
        row(f"{rows:,}", figure(*seconds(job, repeats=1, warm=rows == 50_000)))


STUDIES = trials, questions, coarse_features, digits, cart_pole, continuous_actions, speed

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(study.__name__ for study in STUDIES))
    parser.add_argument("--repeats", type=int, default=200)
    asked = parser.parse_args()
    for study in STUDIES:
        if study.__name__ in asked.studies or not asked.studies:
            study(asked.repeats)
