"""The commands. They import what they use only when they run, so that ``--help`` is quick."""

import atexit
import gc
import inspect
import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import vhat
from vhat.cli import flags, parsing, results
from vhat.cli.cluster import cluster
from vhat.cli.diagnose import diagnose
from vhat.cli.forecast import forecast
from vhat.cli.termination import unwinding_on_sigterm
from vhat.cli.trace import trace
from vhat.cli.watch import watch
from vhat.errors import InputError
from vhat.output import export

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
    horizon: Annotated[
        str | None, flags.flag("N|TIME", 'Count only this many rewards, or those within a time such as "12 months".')
    ] = None,
    discount: Annotated[str | None, flags.flag("RATE", "A discount on the log's clock, such as 10%/year.")] = None,
    average: flags.Average = False,
    quantiles: flags.Quantiles = None,
    of: Annotated[
        Literal["states", "actions", "endings"], typer.Option(help="Estimate v, q, or the chance of each ending.")
    ] = "states",
    behavior: flags.Behavior = None,
    features: flags.Features = None,
    by: Annotated[str | None, flags.flag("COLUMNS", "One estimate for each value of a log's column.")] = None,
    level: flags.Level = 0.95,
    precision: Annotated[float | None, flags.flag("X", "Simulate until the start's interval is this narrow.")] = None,
    seed: flags.Seed = None,
    workers: flags.Workers = None,
    format: flags.Format = "table",
    out: flags.Out = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
    steps_out: Annotated[
        Path | None, flags.flag("FILE", "Write each logged step's value, return and TD error.")
    ] = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Estimate what each state, and the policy as a whole, is worth."""
    results.begin(results.destinations(locals()), [source, policy, behavior])
    settings = _passed(
        locals(),
        vhat.evaluate,
        features=parsing.features(features),
        method=parsing.method(method),
        by=by and parsing.columns(by),
        quantiles=None if quantiles is None else parsing.quantiles(quantiles),
        horizon=horizon and parsing.horizon(horizon),
    )
    opened = parsing.source(source, log)
    if steps_out and not hasattr(opened, "steps"):
        raise InputError("--steps-out needs a log. Save one with vhat sample, and evaluate that.")
    with cluster(scheduler) as executor:
        estimate = vhat.evaluate(opened, **settings, executor=executor)
    if steps_out:
        export.write(estimate.steps(opened), {}, steps_out, loads_back=True)
    results.deliver(estimate, locals())


app.command()(forecast)
app.command()(diagnose)
app.command()(trace)
app.command()(watch)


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
    horizon: flags.Horizon = None,
    average: flags.Average = False,
    behavior: flags.Behavior = None,
    level: flags.Level = 0.95,
    seed: flags.Seed = None,
    workers: flags.Workers = None,
    format: flags.Format = "table",
    out: flags.Out = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
) -> None:
    """Estimate how much more one policy would earn than another, with a paired interval."""
    results.begin(results.destinations(locals()), [source, policy, baseline, behavior])
    settings = _passed(locals(), vhat.difference, method=parsing.method(method))
    results.deliver(vhat.difference(parsing.source(source, log), **settings), locals())


@app.command()
@flags.reading_logs
def rank(
    source: flags.Source,
    log: dict[str, Any],
    policy: Annotated[
        list[str], flags.flag("[NAME=]FILE", "Repeat it for each policy. logged is the one that gathered the episodes.")
    ],
    method: _Method = "auto",
    gamma: flags.Gamma = None,
    episodes: flags.Episodes = None,
    steps: flags.Steps = None,
    start: flags.Start = None,
    max_steps: flags.MaxSteps = None,
    horizon: flags.Horizon = None,
    average: flags.Average = False,
    behavior: flags.Behavior = None,
    level: flags.Level = 0.95,
    seed: flags.Seed = None,
    workers: flags.Workers = None,
    format: flags.Format = "table",
    out: flags.Out = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Rank several policies, and say which of them may be the best."""
    policies = parsing.named_policies(policy)
    results.begin(results.destinations(locals()), [source, *policies.values(), behavior])
    settings = _passed(locals(), vhat.rank, method=parsing.method(method))
    with cluster(scheduler) as executor:
        results.deliver(vhat.rank(parsing.source(source, log), **settings, executor=executor), locals())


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
    average: flags.Average = False,
    mask: Annotated[Literal["info"] | None, typer.Option(help="Heed the environment's action mask.")] = None,
    seed: flags.Seed = None,
    format: flags.Format = "table",
    out: flags.Out = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
) -> None:
    """Find the best policy. What --out writes, --policy takes."""
    results.begin(results.destinations(locals()), [source])
    settings = _passed(locals(), vhat.optimize, features=parsing.features(features), method=parsing.method(method))
    results.deliver(vhat.optimize(parsing.source(source, log), **settings), locals())


@app.command()
@flags.reading_logs
def compare(
    source: flags.Source,
    log: dict[str, Any],
    method: Annotated[
        list[str], flags.flag("NAME[:k=v,...]", "Repeat it for each method. alpha=0.05..0.5 is a sweep.")
    ],
    policy: flags.Policy = None,
    gamma: flags.Gamma = None,
    episodes: Annotated[int | None, flags.counted("Episodes in a run. Default: 100, or a third of a log.")] = None,
    steps: flags.Steps = None,
    runs: Annotated[int, flags.flag("N", "How many runs. Default: 100.")] = 100,
    start: flags.Start = None,
    max_steps: flags.MaxSteps = None,
    behavior: flags.Behavior = None,
    features: flags.Features = None,
    of: Annotated[str | None, flags.flag("start|actions", "For control: actions ranks by the error in q.")] = None,
    seed: flags.Seed = None,
    format: flags.Format = "table",
    out: flags.Out = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Run methods side by side, many times, and rank them."""
    results.begin(results.destinations(locals()), [source, policy, behavior])
    settings = _passed(locals(), vhat.compare, methods=parsing.methods(method), features=parsing.features(features))
    with cluster(scheduler) as executor:
        results.deliver(vhat.compare(parsing.source(source, log), **settings, executor=executor), locals())


@app.command()
def figure(
    name: Annotated[
        str | None, typer.Argument(help="Such as 7.2 or cliff. Without it, the figures are listed.")
    ] = None,
    out: Annotated[Path | None, flags.flag("FILE", "A picture, or a table of its numbers. Default: NAME.png.")] = None,
) -> None:
    """Recompute one of the book's experiments, or one of ours."""
    from vhat.display import style
    from vhat.studies import figures

    if name is None:
        for each in figures.NAMES:
            print(f"{each:<17}{figures.find(each).__doc__}")
        return
    experiment, out = figures.find({"6.1": "driving-home"}.get(name, name)), out or Path(f"{name}.png")
    results.begin([(out, (*style.FORMATS, *export.FORMATS))], [])
    table = experiment.numbers()
    if out.suffix[1:].lower() in export.FORMATS:
        export.write(table, {}, out)
    else:
        drawn = experiment.draw(table)
        drawn.suptitle(experiment.__doc__, fontsize=10, wrap=True)
        style.save(drawn, out)
    results.tell(f"Wrote {out}. The experiment is in {experiment.__file__}.")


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
    results.begin([(out, export.LOG_FORMATS)], [policy])
    drawn = vhat.sample(parsing.source(source, {}), **_passed(locals(), vhat.sample))
    if out:
        drawn.write(out)
    else:
        sys.stdout.write(export.as_csv(drawn.table(), loads_back=True))
    results.tell(*(f"Note: {note}" for note in drawn.notes))


@app.command()
def problems() -> None:
    """List the built-in problems."""
    for name, problem in vhat.problems.BY_NAME.items():
        print(f"{name:<19}{(problem.__doc__ or '').splitlines()[0]}")


def _passed(given: dict[str, Any], verb: Callable[..., Any], **parsed: Any) -> dict[str, Any]:
    """The flags that bear the name of one of the verb's arguments after its source, with some of them parsed."""
    return {name: given[name] for name in list(inspect.signature(verb).parameters)[1:] if name in given} | parsed


def main() -> None:
    """Run the command line. Bad input exits with status 2 and one message."""
    # Imports make many objects and little garbage, so looking for it during them, or on the way out, is time lost.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        with unwinding_on_sigterm():
            app(prog_name="vhat")
    except (InputError, OSError) as error:
        results.tell(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        results.tell("Error: There is not enough memory for this. Ask for fewer steps or states, or work in parts.")
        sys.exit(2)
