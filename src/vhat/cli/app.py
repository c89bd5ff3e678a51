"""The commands. They import what they use only when they run, so that ``--help`` is quick."""

import inspect
import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import vhat
from vhat.cli import flags, parsing, results
from vhat.core import export
from vhat.core.errors import InputError
from vhat.core.export import FORMATS

_Method = Annotated[str, flags.flag("NAME[:k=v,...]", f"One of {', '.join(parsing.METHODS)}.")]

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"vhat {version('vhat')}")
        raise typer.Exit


@app.callback()
def _vhat(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """What is this state, or this policy, worth, and how sure can I be?"""


@app.command()
@flags.reading_logs
def evaluate(
    source: flags.Source,
    log: dict[str, Any],
    policy: flags.Policy = None,
    method: _Method = "auto",
    gamma: flags.Gamma = None,
    episodes: flags.Episodes = None,
    steps: flags.Steps = None,
    start: flags.Start = None,
    max_steps: flags.MaxSteps = None,
    horizon: flags.Horizon = None,
    of: Annotated[Literal["states", "actions"], typer.Option(help="Estimate v or q.")] = "states",
    behavior: flags.Behavior = None,
    features: flags.Features = None,
    by: Annotated[str | None, flags.flag("COLUMNS", "One estimate for each value of a log's column.")] = None,
    level: flags.Level = 0.95,
    precision: Annotated[float | None, flags.flag("X", "Simulate until the start's interval is this narrow.")] = None,
    seed: flags.Seed = None,
    format: flags.Format = "table",
    out: flags.Out = None,
    steps_out: Annotated[
        Path | None, flags.flag("FILE", "Write each logged step's value, return and TD error.")
    ] = None,
) -> None:
    """Estimate what each state, and the policy as a whole, is worth."""
    _begin([(out, FORMATS), (steps_out, FORMATS)], [source, policy, behavior])
    settings = _passed(
        locals(),
        vhat.evaluate,
        features=parsing.features(features),
        method=parsing.method(method),
        by=by and parsing.columns(by),
    )
    opened = parsing.source(source, log)
    if steps_out and not isinstance(opened, vhat.Episodes):
        raise InputError("--steps-out needs a log. Save one with vhat sample, and evaluate that.")
    estimate = vhat.evaluate(opened, **settings)
    if steps_out:
        export.write(estimate.steps(opened), {}, steps_out)
    results.deliver(estimate, format, out)


@app.command()
@flags.reading_logs
def difference(
    source: flags.Source,
    log: dict[str, Any],
    policy: Annotated[str, flags.flag("FILE", "The new policy.")],
    baseline: Annotated[
        str | None, flags.flag("FILE", "The old one. Default: the one that gathered the episodes.")
    ] = None,
    method: _Method = "auto",
    gamma: flags.Gamma = None,
    episodes: flags.Episodes = None,
    steps: flags.Steps = None,
    start: flags.Start = None,
    max_steps: flags.MaxSteps = None,
    behavior: flags.Behavior = None,
    level: flags.Level = 0.95,
    seed: flags.Seed = None,
    format: flags.Format = "table",
    out: flags.Out = None,
) -> None:
    """Estimate how much more one policy would earn than another, with a paired interval."""
    _begin([(out, FORMATS)], [source, policy, baseline, behavior])
    settings = _passed(locals(), vhat.difference, method=parsing.method(method))
    results.deliver(vhat.difference(parsing.source(source, log), **settings), format, out)


@app.command()
@flags.reading_logs
def optimize(
    source: flags.Source,
    log: dict[str, Any],
    method: _Method,
    gamma: flags.Gamma = None,
    episodes: flags.Episodes = None,
    steps: flags.Steps = None,
    start: flags.Start = None,
    max_steps: flags.MaxSteps = None,
    horizon: flags.Horizon = None,
    features: flags.Features = None,
    mask: Annotated[Literal["info"] | None, typer.Option(help="Heed the environment's action mask.")] = None,
    seed: flags.Seed = None,
    format: flags.Format = "table",
    out: flags.Out = None,
) -> None:
    """Find the best policy. What --out writes, --policy takes."""
    _begin([(out, FORMATS)], [source])
    settings = _passed(locals(), vhat.optimize, features=parsing.features(features), method=parsing.method(method))
    results.deliver(vhat.optimize(parsing.source(source, log), **settings), format, out)


@app.command()
def sample(
    source: flags.Source,
    policy: flags.Policy = None,
    episodes: flags.Episodes = None,
    steps: flags.Steps = None,
    start: flags.Start = None,
    max_steps: flags.MaxSteps = None,
    seed: flags.Seed = None,
    out: Annotated[Path | None, flags.flag("FILE", "A .parquet, .csv or .csv.gz file. Default: print CSV.")] = None,
) -> None:
    """Simulate episodes, and save them as a log."""
    _begin([(out, ("parquet", "csv", "csv.gz"))], [policy])
    drawn = vhat.sample(parsing.source(source, {}), **_passed(locals(), vhat.sample))
    if out:
        drawn.write(out)
    else:
        sys.stdout.write(drawn.table().write_csv())
    results.tell(*(f"Note: {note}" for note in drawn.notes))


@app.command()
def problems() -> None:
    """List the built-in problems."""
    for name, problem in vhat.problems.BY_NAME.items():
        print(f"{name:<19}{(problem.__doc__ or '').splitlines()[0]}")


def _passed(given: dict[str, Any], verb: Callable[..., Any], **parsed: Any) -> dict[str, Any]:
    """The flags that bear the name of one of the verb's arguments after its source, with some of them parsed."""
    return {name: given[name] for name in list(inspect.signature(verb).parameters)[1:] if name in given} | parsed


def _begin(outputs: list[tuple[Path | None, tuple[str, ...]]], inputs: list[str | None]) -> None:
    from vhat.core.kernels import on_first_compile

    on_first_compile(lambda: results.tell("Compiling for this machine, which takes a few seconds, once."))
    results.check_destinations(outputs, inputs)


def main() -> None:
    """Run the command line. Bad input exits with status 2 and one message."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        app(prog_name="vhat")
    except (InputError, OSError) as error:
        results.tell(f"Error: {error}")
        sys.exit(2)
