"""The matrix's questions, each with its default method. A cell is a command, which also gives its call in Python."""

import inspect
import shlex
from typing import NamedTuple

import vhat
from benchmarks import matrix_inputs as inputs
from vhat.cli import parsing

LOGGED, COMPILED, SLOW = (2000, 1_000_000), (2000, 2_000_000), (2000, 50_000)
OWN = "benchmarks.matrix_inputs"
CLAIMS = "--episode claim --state stage --order at --terminal paid,refused"
WAITS, FEES = f"claims.parquet {CLAIMS} --elapsed days", f"claims.parquet {CLAIMS} --reward fee"
DOSES, OTHER = "doses.parquet --state x0,x1,x2", f"--policy {OWN}:cautious"
CLINIC, TILES = f"{OWN}:clinic --policy {OWN}:eager", "--features tiles:tilings=4,tiles=4"

# For each section, its cells: a name, the sizes, and a command. A file is made by the input that has its stem.
SECTIONS = {
    "dated": [
        ("open episodes", LOGGED, f"evaluate {WAITS}"),
        ("a horizon", LOGGED, f"evaluate {WAITS} --horizon '30 days'"),
        ("a discount", LOGGED, f"evaluate {FEES} --discount 10%/year"),
        ("a rate", LOGGED, f"evaluate claims.parquet {CLAIMS} --rate fee --horizon '30 days'"),
        ("an outcome", LOGGED, f"evaluate claims.parquet {CLAIMS} --outcome amount"),
        ("clusters", LOGGED, f"evaluate {WAITS} --cluster broker"),
        ("12 groups", LOGGED, f"evaluate {WAITS} --by branch"),
        ("endings", LOGGED, f"evaluate {WAITS} --of endings"),
        ("quantiles", LOGGED, f"evaluate {WAITS} --quantiles 0.5,0.9"),
        ("`forecast`", LOGGED, f"forecast {WAITS}"),
        ("`forecast`, using two columns", LOGGED, f"forecast {WAITS} --using amount,branch"),
        ("`diagnose`", LOGGED, f"diagnose {WAITS}"),
        ("the report, with the curve", LOGGED, f"evaluate {WAITS} --report page.html"),
    ],
    "formats": [
        ("CSV with dates", LOGGED, f"evaluate claims.csv {CLAIMS} --elapsed days"),
        ("JSON lines", LOGGED, f"evaluate claims.jsonl {CLAIMS} --elapsed days"),
        ("XES", (2000, 200_000), "evaluate claims.xes --terminal paid,refused --elapsed days"),
    ],
    "policies": [
        ("another policy", LOGGED, f"evaluate offers.parquet {OTHER}"),
        ("`difference`", LOGGED, f"difference offers.parquet {OTHER}"),
        ("`rank` of three", LOGGED, f"rank offers.parquet {OTHER} --policy uniform --policy logged"),
        ("another policy, any observation", SLOW, f"evaluate {DOSES} --policy {OWN}:scored"),
        ("`difference`, any observation", SLOW, f"difference {DOSES} --policy {OWN}:scored"),
        ("learning from a log", LOGGED, "optimize offers.parquet --method batch-td"),
        ("`average` on a log", LOGGED, "evaluate machine.parquet --average"),
    ],
    "simulators": [
        ("a `Simulation`", COMPILED, f"evaluate {CLINIC}"),
        ("its `difference`", COMPILED, f"difference {CLINIC} --baseline {OWN}:thrifty"),
        ("its `rank` of three", COMPILED, f"rank {CLINIC} --policy {OWN}:thrifty --policy uniform"),
        ("its `average`", COMPILED, f"evaluate {OWN}:queue --policy {OWN}:eager --average"),
        ("its control", COMPILED, f"optimize {OWN}:clinic --method q-learning"),
        ("CartPole", COMPILED, "evaluate CartPole-v1"),
        ("CartPole, a compiled policy", COMPILED, f"evaluate CartPole-v1 --policy {OWN}:leaning"),
        ("Pendulum", COMPILED, "evaluate Pendulum-v1"),
        ("MountainCar, control with tiles", COMPILED, f"optimize MountainCar-v0 --method sarsa {TILES}"),
        ("`trace`", LOGGED, "trace long-walk --method td"),
    ],
}

_WRITERS = {
    "parquet": lambda table, path: table.write_parquet(path),
    "csv": lambda table, path: table.write_csv(path),
    "jsonl": lambda table, path: table.write_ndjson(path),
    "xes": inputs.write_xes,
}
_PARSERS = {"method": parsing.method, "features": parsing.features, "horizon": parsing.horizon}
_PARSERS |= {"quantiles": parsing.quantiles, "using": parsing.columns, "steps": int, "seed": int}


class Command(NamedTuple):
    words: list[str]

    @classmethod
    def of(cls, line, size, folder):
        """With a log of this many rows, or else a budget of this many steps."""
        verb, source, *flags = (str(folder / word) if word == "page.html" else word for word in shlex.split(line))
        stem, _, ending = source.partition(".")
        if ending not in _WRITERS:
            return cls([verb, source, *flags, "--steps", str(size), "--seed", "1"])
        if not (path := folder / f"{stem}-{size}.{ending}").exists():
            _WRITERS[ending](getattr(inputs, stem)(size), path)
        return cls([verb, str(path), *flags])

    def in_python(self):
        """Read the source, ask the question, and put the answer into words, as the shell does."""
        verb, source, *flags = self.words
        named = {}
        for flag, value in zip(flags, [*flags[1:], "--"], strict=True):
            if flag.startswith("--"):
                named.setdefault(flag[2:], []).append(True if value.startswith("--") else value)
        arguments = {"policies": parsing.named_policies(named.pop("policy"))} if verb == "rank" else {}
        log = {name: named.pop(name)[0] for name in inspect.signature(vhat.read).parameters if name in named}
        if "terminal" in log:
            log["terminal"] = [log["terminal"]]
        page = named.pop("report", None)
        arguments |= {name: _PARSERS.get(name, lambda same: same)(value) for name, (value,) in named.items()}
        result = getattr(vhat, verb)(parsing.source(source, log), **arguments)
        if page:
            vhat.report(result, page[0])
        return str(result)
