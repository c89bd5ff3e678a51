"""Every method on every kind of source, and every kind of question, small and large, from Python and from the shell.

Run as ``python -m benchmarks.matrix [SECTION ...] [python]``. No other benchmark uses these inputs.
The times of the sections that were run replace theirs in docs/matrix.csv. With "python", the shell is left out and
nothing is saved. The shell adds much the same for every method, so it runs only the first on each source.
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
from numba.core import event

import vhat
from benchmarks.matrix_questions import SECTIONS, Command
from benchmarks.measure import figure, header, row, seconds
from vhat.cli import parsing

FAST, STEPPED = (1000, 2_000_000), (1000, 20_000)
SAVED = Path(__file__).parents[1] / "docs/matrix.csv"
COLUMNS = {"family": str, "source": str, "method": str, "steps": int, "python": float, "shell": float}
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
    "off-policy-logged": (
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
    "control-with-features": (
        "optimize",
        {"features": "tiles:tilings=4,tiles=4"},
        ["sarsa"],
        {"problem": (GRID, FAST), "stepped env": (CAR, STEPPED)},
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


def flags_of(arguments):
    return [word for name, value in arguments.items() for word in (f"--{name}", str(value))]


def in_the_shell(*words):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "vhat", *words], check=True, capture_output=True)
    return time.perf_counter() - began


def in_python(job, is_small):
    """The small size comes first, and warms up the large. If that still had to compile, it is timed again."""
    with event.install_recorder("numba:compile") as compiles:
        (taken,) = seconds(job, repeats=2 if is_small else 1, warm=is_small)
    return seconds(job, repeats=1, warm=False)[0] if compiles.buffer and not is_small else taken


def measured(family, folder, with_shell):
    verb, extras, methods, sources = FAMILIES[family]
    for name, (source, sizes, *policy) in sources.items():
        for steps in sizes:
            given, word, size = prepared(source, steps, folder)
            for method in methods:
                arguments = {"method": method, "gamma": 0.95, "seed": 1} | extras | size
                parsed = {"method": parsing.method(method), "features": parsing.features(extras.get("features"))}
                job = partial(getattr(vhat, verb), given, *policy, **arguments | parsed)
                python, has_shell = in_python(job, steps == sizes[0]), word and not policy and method == methods[0]
                shell = in_the_shell(verb, word, *flags_of(arguments)) if with_shell and has_shell else None
                yield family, name, method, steps, python, shell


def planned(with_shell):
    """DP takes no steps, so its sizes are those of the model."""
    for verb in ("evaluate", "optimize"):
        for states in (21, 100_001):
            word, model = f"random-walk:states={states}", vhat.problems.random_walk(states)
            (python,) = seconds(partial(getattr(vhat, verb), model, method=vhat.DP(), gamma=0.95), repeats=1)
            shell = in_the_shell(verb, word, "--method", "dp", "--gamma", "0.95") if with_shell else None
            yield "planning", verb, "dp", states, python, shell


def asked(section, folder, with_shell):
    for name, sizes, line in SECTIONS[section]:
        for size in sizes:
            command = Command.of(line, size, folder)
            python = in_python(command.in_python, size == sizes[0])
            yield section, name, "default", size, python, in_the_shell(*command.words) if with_shell else None


def show_questions(times):
    sizes = "small, ms", "small, shell, s", "large: rows or steps", "large, s", "large, shell, s"
    header(times["family"][0], *sizes)
    for name, steps, python, shell in (
        times.group_by("source", maintain_order=True).agg("steps", "python", "shell").rows()
    ):
        cells = 1000 * python[0], shell[0], steps[1], python[1], shell[1]
        row(name, *("–" if cell is None else figure(cell) for cell in cells))


def show_methods(times):
    largest = times.filter(pl.col("steps") == pl.col("steps").max().over("source"))
    table = largest.with_columns(cost=1e9 * pl.col("python") / pl.col("steps")).pivot(
        "source", index="method", values="cost"
    )
    unit = "state" if times["family"][0] == "planning" else "step"
    header(f"{times['family'][0]}, ns a {unit}", *table.columns[1:])
    for method, *costs in table.rows():
        row(f"`{method}`", *map(figure, costs))


def run(section, folder, with_shell):
    if section in SECTIONS:
        cells, show = asked(section, folder, with_shell), show_questions
    else:
        cells = planned(with_shell) if section == "planning" else measured(section, folder, with_shell)
        show = show_methods
    times = pl.DataFrame(list(cells), COLUMNS, orient="row")
    show(times)
    return times


def save(times, sections):
    """In place of that section's earlier times. Sections that no longer exist are dropped."""
    earlier = pl.read_csv(SAVED, schema=times.schema).filter(pl.col("family") != times["family"][0])
    rows = pl.concat([earlier, times])
    pl.concat(rows.filter(family=section) for section in sections).write_csv(SAVED, float_precision=5)


def main(words):
    sections, with_shell = [*FAMILIES, "planning", *SECTIONS], "python" not in words
    chosen = [word for word in words if word != "python"] or sections
    if unknown := set(chosen) - set(sections):
        sys.exit(f"There is no section {min(unknown)!r}. The sections are {', '.join(sections)}.")
    with tempfile.TemporaryDirectory() as folder:
        for section in chosen:
            times = run(section, Path(folder), with_shell)
            if with_shell:
                save(times, sections)


if __name__ == "__main__":
    main(sys.argv[1:])
