"""Writes the reference from the code. A test checks that it is up to date.

library.md comes from the docstrings, commands.md from the flags, and a part of methods.md from the methods' refusals.
"""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

import vhat
from vhat.cli.app import app
from vhat.methods.method import Method, Predictor, Use

DOCS = Path(__file__).parents[1] / "docs"
VERBS = (
    "read sample evaluate difference rank forecast diagnose optimize compare trace watch tabulate snapshot plot report"
)
RESULTS = (
    "Estimate Estimates Interval MarkovTest Support Difference Ranking Forecast Backtest Diagnosis Solution "
    "Comparison Trace"
)
DATA = "Episodes LargeLog Model Outcome Simulation Policy Learner InputError"
MEMBERS = {
    "Estimate": "table steps predict states actions weights write",
    "Estimates": "table difference steps",
    "Forecast": "table",
    "Diagnosis": "table",
    "Ranking": "table",
    "Trace": "table at",
    "Solution": "table value gap",
    "Comparison": "table curves",
    "Episodes": "table write steps lengths observations",
    "LargeLog": "load table write",
    "Model": "from_arrays from_outcomes",
    "Policy": "from_function",
    "Learner": "update act estimate",
}
SETTINGS = {
    "Custom": {"`Custom`": {"rule": lambda values, episode, gamma: None}},
    "BatchTD": {"`BatchTD`, λ = 0 or 1": {}, "`BatchTD`, 0 < λ < 1": {"lam": 0.5}},
    "DP": {"`DP`": {}, "`DP` with `sweeps`": {"sweeps": 1}},
    "MC": {"`MC`": {}, "`MC` with `alpha`": {"alpha": 0.1}},
    "NStepTD": {"`NStepTD`": {"n": 2}},
    "TDLambda": {"`TDLambda`": {"lam": 0.5}},
}
"""The rows in the table of uses for each method that needs a setting, or whose refusals depend on one."""
GENERATED = "<!-- tools/reference.py writes what follows. -->", "<!-- End of what tools/reference.py writes. -->"


def signature(function):
    own = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in own]))
    return re.sub(r"<function (\w+) at \w+>", r"\1", text)


def prose(thing):
    """A docstring, with its arguments or attributes as a list."""
    text = re.sub(r"\n {8}", " ", inspect.getdoc(thing))
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.M).replace("``", "`")
    return re.sub(r"^ {4}([\w, ]+):", lambda names: f"- `{names[1]}`:", text, flags=re.M)


def entry(name, thing, is_called=True):
    call = textwrap.fill(name + signature(thing), 80, subsequent_indent="    ") if is_called else None
    parts = [f"### `{name}`", call and f"```text\n{call}\n```", prose(thing)]
    for member in MEMBERS.get(name, "").split():
        own = getattr(thing, member)
        called = "" if isinstance(own, property | cached_property) else signature(own)
        parts += [f"**`{member}{called}`**", prose(own)]
    return "\n\n".join(filter(None, parts))


def library():
    named = {name: getattr(vhat, name) for name in vhat.__all__ if name not in ("problems", "returns")}
    listed = {*VERBS.split(), *RESULTS.split(), *DATA.split()}
    methods = [name for name, each in named.items() if isinstance(each, type) and issubclass(each, Method)]
    sections = {
        "Verbs": [entry(name, named[name]) for name in VERBS.split()],
        "Results": [entry(name, named[name], False) for name in RESULTS.split()],
        "Data, models and policies": [
            entry(name, named[name], name in ("Outcome", "Learner", "Simulation")) for name in DATA.split()
        ],
        "Methods": [entry(name, named[name]) for name in methods],
        "Schedules and features": [
            entry(name, each) for name, each in named.items() if name not in {*listed, *methods}
        ],
        "Return targets": [prose(vhat.returns)]
        + [entry(f"returns.{name}", getattr(vhat.returns, name)) for name in vhat.returns.__all__],
        "Problems": [entry(f"problems.{each.__name__}", each) for each in vhat.problems.BY_NAME.values()],
    }
    parts = ["# The library", "Every name is in `vhat`. Equation numbers are those of Sutton & Barto, 2nd edition."]
    return "\n\n".join(parts + [part for title, some in sections.items() for part in (f"## {title}", *some)]) + "\n"


def commands():
    def line(flag):
        kind, info = get_args(flag.annotation)
        literals = [each for each in (kind, *get_args(kind)) if get_origin(each) is Literal]
        value = info.metavar or "|".join(word for each in literals for word in get_args(each))
        name = info.default if isinstance(info.default, str) else f"--{flag.name.replace('_', '-')}"
        shown = flag.name.upper() if isinstance(info, typer.models.ArgumentInfo) else f"{name} {value}".strip()
        return f"| `{shown.replace('|', ' or ')}` | {info.help} |"

    def table(flags):
        return "\n".join(["| flag | meaning |", "|---|---|", *map(line, flags)])

    found = {each.callback.__name__: each.callback for each in app.registered_commands}
    flags = {name: list(inspect.signature(command).parameters.values()) for name, command in found.items()}
    of_logs = set(inspect.signature(vhat.read).parameters) - {"source"}
    parts = [
        "# The command line",
        "Results go to standard output, and notes and progress to standard error. Bad input exits with status 2 and\n"
        "one message. `--format csv` prints the table in full precision, and `--format json` the whole answer.\n"
        "A method's settings follow its name, as in `td:alpha=0.05`; [the methods](methods.md) are listed apart.",
    ]
    for name, command in found.items():
        own = [flag for flag in flags[name] if flag.name not in of_logs]
        more = " It also takes [the flags for logs](#flags-for-logs)." * (len(own) < len(flags[name]))
        parts += [f"## `vhat {name}`", command.__doc__ + more, own and table(own)]
    parts += ["## Flags for logs", table([flag for flag in flags["evaluate"] if flag.name in of_logs])]
    return "\n\n".join(filter(None, parts)) + "\n"


def uses():
    """A table of what each prediction method takes, and a numbered list of the reasons for its refusals."""
    named = {name: getattr(vhat, name) for name in sorted(vhat.__all__, key=str.casefold)}
    refusals = {
        title: kind(**settings).refusals
        for name, kind in named.items()
        if isinstance(kind, type) and issubclass(kind, Predictor)
        for title, settings in SETTINGS.get(name, {f"`{name}`": {}}).items()
    }
    reasons = list(dict.fromkeys(own[use] for own in refusals.values() for use in Use if use in own))
    rows = [["method", *(use.value for use in Use)], ["---"] * (1 + len(Use))]
    for title, own in refusals.items():
        rows.append([title, *(f"no ({reasons.index(own[use]) + 1})" if use in own else "yes" for use in Use)])
    table = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*table, "", *(f"{number}. {reason}" for number, reason in enumerate(reasons, 1))])


def methods():
    """The page as it stands, with its generated part written anew."""
    page, (opening, closing) = (DOCS / "methods.md").read_text("utf-8"), GENERATED
    return "\n\n".join([page[: page.index(opening)] + opening, uses(), page[page.index(closing) :]])


PAGES = {"library.md": library, "commands.md": commands, "methods.md": methods}

if __name__ == "__main__":
    for page, text in PAGES.items():
        (DOCS / page).write_text(text(), "utf-8")
