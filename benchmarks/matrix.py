"""Every method on every kind of source, at three sizes, from Python and from the shell.

No other benchmark uses these inputs. All the times go to docs/matrix.csv, and the largest size's are printed.
With the argument "python", the shell is left out and nothing is saved.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl

import vhat
from benchmarks.measure import figure, header, row, seconds
from vhat.cli import parsing

FAST, STEPPED = (1000, 200_000, 2_000_000), (1000, 5000, 50_000)
STEPWISE = ["mc:alpha=0.01", "td", "n-step-td:n=8", "td-lambda:lam=0.8"]
BATCH = ["auto", "mc", "batch-td", "batch-td:lam=0.8"]
REWEIGHTED = ["importance-sampling", "importance-sampling:per_decision=true", "doubly-robust"]
CONTROL = ["q-learning", "sarsa", "expected-sarsa", "double-q-learning", "mc-control"]
CONTROL += ["sarsa:n=4", "sarsa:lam=0.8", "tree-backup", "q-sigma"]

WALK, GRID, CAR = "long-walk", "windy-gridworld:kings_moves=true", "Acrobot-v1"
CLIFF, FICKLE = "CliffWalking-v1:is_slippery=true,max_episode_steps=300", "Taxi-v4:fickle_passenger=true"


def vector_env():
    return gym.make_vec("Taxi-v4", 8, vectorization_mode="sync", is_rainy=True)


def network(state):
    return np.full(6, 1 / 6)


def tabular_log(steps):
    return vhat.sample(vhat.problems.gambler(), steps=steps, seed=1)


def continuous_log(steps):
    rng = np.random.default_rng(1)
    points = np.sin(rng.normal(0, 0.1, (steps, 3)).cumsum(axis=0))
    return vhat.read({"episode": np.arange(steps) // 50, "state": points, "reward": points.sum(axis=1)})


# A family is a verb, its further arguments, its methods, and its sources by name. A source is what the shell takes,
# or a function that makes it; a log, and the kind of file to keep it in; and then perhaps a policy.
FAMILIES = {
    "prediction": (
        "evaluate",
        {},
        BATCH + STEPWISE,
        {
            "problem": (WALK, FAST),
            "compiled env": (CLIFF, FAST),
            "stepped env": (FICKLE, STEPPED),
            "vector env": (vector_env, STEPPED),
            "network": ("Taxi-v4", STEPPED, vhat.Policy.from_function(network, probabilities=True)),
            "episodes": ((tabular_log, None), FAST),
            "Parquet": ((tabular_log, "parquet"), FAST),
            "CSV": ((tabular_log, "csv"), FAST),
        },
    ),
    "off-policy": (
        "evaluate",
        {"policy": "uniform", "behavior": "uniform"},
        ["auto", "batch-td", *REWEIGHTED, "td", "n-step-td:n=8"],
        {"problem": (WALK, FAST), "compiled env": (CLIFF, FAST), "stepped env": (FICKLE, STEPPED)},
    ),
    "off-policy, logged": (
        "evaluate",
        {"policy": "uniform"},
        ["auto", "batch-td", *REWEIGHTED, "td", "n-step-td:n=8"],
        {"episodes": ((tabular_log, None), FAST), "Parquet": ((tabular_log, "parquet"), FAST)},
    ),
    "features": (
        "evaluate",
        {"features": "tiles:tilings=4,tiles=2"},
        ["auto", "batch-td", "batch-td:lam=0.8", *STEPWISE, "tdc", "emphatic-td"],
        {
            "problem": (WALK, FAST),
            "stepped env": ("CartPole-v1", STEPPED),
            "Parquet": ((continuous_log, "parquet"), FAST),
        },
    ),
    "regressor": (
        "evaluate",
        {},
        ["fitted"],
        {"stepped env": ("CartPole-v1", STEPPED), "Parquet": ((continuous_log, "parquet"), STEPPED)},
    ),
    "control": (
        "optimize",
        {},
        CONTROL,
        {
            "problem": (GRID, FAST),
            "compiled env": (CLIFF, FAST),
            "stepped env": (FICKLE, STEPPED),
            "vector env": (vector_env, STEPPED),
            "Parquet": ((tabular_log, "parquet"), FAST),
        },
    ),
    "control with features": (
        "optimize",
        {"features": "tiles:tilings=4,tiles=4"},
        ["sarsa"],
        {"problem": (GRID, STEPPED), "stepped env": (CAR, STEPPED)},
    ),
}


def prepared(source, steps, folder):
    """The source for Python, its word for the shell if it has one, and the arguments that give its size."""
    if not isinstance(source, tuple):
        make = source if callable(source) else partial(parsing.source, source, {})
        return make(), None if callable(source) else source, {"steps": steps}
    make, ending = source
    if ending is None:
        return make(steps), None, {}
    path = folder / f"{make.__name__}-{steps}.{ending}"
    if not path.exists():
        make(steps).write(path)
    return path, str(path), {}


def in_the_shell(verb, source, arguments):
    flags = [word for name, value in arguments.items() for word in (f"--{name}", str(value))]
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "vhat", verb, source, *flags], check=True, capture_output=True)
    return time.perf_counter() - began


def measured(family, folder, with_shell):
    verb, extras, methods, sources = FAMILIES[family]
    for name, (source, sizes, *policy) in sources.items():
        for steps in sizes:
            given, word, size = prepared(source, steps, folder)
            for method in methods:
                arguments = {"method": method, "gamma": 0.95, "seed": 1} | extras | size
                parsed = {"method": parsing.method(method), "features": parsing.features(extras.get("features"))}
                job = partial(getattr(vhat, verb), given, *policy, **arguments | parsed)
                (python,) = seconds(job, repeats=2 if steps == sizes[0] else 1, warm=steps == sizes[0])
                shell = in_the_shell(verb, word, arguments) if with_shell and word and not policy else None
                yield family, name, method, steps, python, shell


def planned(with_shell):
    """DP takes no steps, so its sizes are those of the model."""
    for verb in ("evaluate", "optimize"):
        for states in (21, 10_001, 100_001):
            word, model = f"random-walk:states={states}", vhat.problems.random_walk(states)
            (python,) = seconds(partial(getattr(vhat, verb), model, method=vhat.DP(), gamma=0.95), repeats=1)
            shell = in_the_shell(verb, word, {"method": "dp", "gamma": 0.95}) if with_shell else None
            yield "planning, by states", verb, "dp", states, python, shell


def shown(times):
    largest = times.filter(pl.col("steps") == pl.col("steps").max().over("source"))
    table = largest.with_columns(cost=1e9 * pl.col("python") / pl.col("steps")).pivot(
        "source", index="method", values="cost"
    )
    header(f"{times['family'][0]}, ns a step", *table.columns[1:])
    for method, *costs in table.rows():
        row(f"`{method}`", *map(figure, costs))
    return times


if __name__ == "__main__":
    with_shell, columns = "python" not in sys.argv, ["family", "source", "method", "steps", "python", "shell"]
    with tempfile.TemporaryDirectory() as name:
        families = [*(measured(family, Path(name), with_shell) for family in FAMILIES), planned(with_shell)]
        found = [shown(pl.DataFrame(list(each), columns, orient="row")) for each in families]
    if with_shell:
        pl.concat(found, how="vertical_relaxed").write_csv(
            Path(__file__).parents[1] / "docs/matrix.csv", float_precision=5
        )
