"""The flags that commands share. Each bears the name of the argument that it becomes."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def flag(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


def _whole(text: str) -> int:
    """So that 1e6 and 1_000_000 are whole numbers too."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def counted(text: str) -> Any:
    return Option(metavar="N", help=text, parser=_whole, show_default=False)


Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A log, a built-in problem or a Gymnasium [module:]id, with any settings: random-walk:states=19.",
    ),
]
Policy = Annotated[str | None, flag("FILE", "A table with the columns state, action[, probability], or uniform.")]
Behavior = Annotated[str | None, flag("FILE", "The policy that gathers the experience, if it is another.")]
Features = Annotated[str | None, flag("NAME[:k=v,...]", "One of aggregate, tiles, fourier, or the problem's own.")]
Level = Annotated[float, flag("X", "The confidence of the intervals. Default: 0.95.")]
Gamma = Annotated[float | None, flag("X", "The discount. Default: the problem's own, or else 1.")]
Episodes = Annotated[int | None, counted("Episodes to simulate. Default: 10,000.")]
Steps = Annotated[int | None, counted("Steps to simulate.")]
Start = Annotated[str | None, flag("STATE", "Where episodes begin, such as 13,2,1. It needs a model.")]
MaxSteps = Annotated[int | None, counted("Cut episodes at this length, without ending them.")]
Horizon = Annotated[int | None, counted("Count only this many rewards.")]
Average = Annotated[bool, Option("--average", help="The reward per step, if the task never ends.")]
Quantiles = Annotated[str | None, flag("X,...", "Quantiles of the return too, such as 0.5,0.9.")]
Seed = Annotated[int | None, flag("N", "Makes the run repeatable.")]
Format = Annotated[Literal["table", "csv", "json"], Option(help="How to print the result.")]
Plot = Annotated[Path | None, flag("FILE", "Draw the result in a .png, .svg or .pdf file.")]
Report = Annotated[Path | None, flag("FILE.html", "Write a page about the result that opens offline.")]
Scheduler = Annotated[str | None, flag("ADDRESS", "Share the work out over this Dask cluster.")]
Workers = Annotated[int | None, flag("N", "Step an environment in this many local processes.")]
Out = Annotated[Path | None, flag("FILE", "Write the result to a .csv, .parquet or .json file.")]


def _log_flags(
    episode: Annotated[str | None, flag("COLUMNS", "Rows with the same id are one episode.")] = None,
    state: Annotated[str | None, flag("COLUMNS", "The state; separate several columns with commas.")] = None,
    action: Annotated[str | None, flag("COLUMNS", "The action taken.")] = None,
    reward: Annotated[str | None, flag("COLUMN|SQL", "The reward earned on leaving the state.")] = None,
    next_state: Annotated[str | None, flag("COLUMNS", "Where the step led.")] = None,
    terminated: Annotated[str | None, flag("COLUMN|SQL", "Marks the rows at which an episode ended.")] = None,
    truncated: Annotated[str | None, flag("COLUMN|SQL", "Marks the rows at which one was cut.")] = None,
    terminal: Annotated[list[str] | None, flag("STATES", "States that end an episode.")] = None,
    order: Annotated[str | None, flag("COLUMNS", "Numbers or times that sort each episode, or file.")] = None,
    duration: Annotated[str | None, flag("COLUMN", "How long each step lasted, in place of --order.")] = None,
    time_unit: Annotated[str | None, flag("UNIT", "What the clock counts, such as hours. Default: days.")] = None,
    elapsed: Annotated[str | None, flag("UNIT", "Reward the time that each step lasts, such as hours.")] = None,
    rate: Annotated[str | None, flag("COLUMN|SQL", "The reward for each unit of time in the state.")] = None,
    as_of: Annotated[
        str | None, flag("TIME|COLUMN|last", "When open episodes were last seen. Default: the latest time.")
    ] = None,
    outcome: Annotated[str | None, flag("COLUMN|SQL", "Paid once, at the episode's end.")] = None,
    propensity: Annotated[str | None, flag("COLUMN", "The probability of the logged action.")] = None,
    cluster: Annotated[str | None, flag("COLUMNS", "Episodes that share these are not independent.")] = None,
    where: Annotated[str | None, flag("SQL", "A condition that rows must meet.")] = None,
    encoding: Annotated[str | None, flag("NAME", "The file's encoding, such as cp1252.")] = None,
    separator: Annotated[str | None, flag("CHAR", "What separates the fields, such as ; or tab.")] = None,
    decimal: Annotated[str | None, flag(".|,", "The decimal mark.")] = None,
    day_first: Annotated[bool | None, Option("--day-first/--month-first", help="How to read 01/02/2016.")] = None,
) -> None:
    """The arguments of `vhat.read`."""


def reading_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `vhat.read`. Those that are used arrive as a dict in its argument `log`."""
    shared = inspect.signature(_log_flags).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "log"]

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        log = {name: value for name in shared if (value := arguments.pop(name)) is not None}
        command(log=log, **arguments)

    parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in (*own, *shared.values())]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags
