"""The command ``vhat forecast``."""

from typing import Annotated, Any

import typer

import vhat
from vhat.cli import flags, parsing, results
from vhat.errors import InputError


@flags.reading_logs
def forecast(
    source: Annotated[str, typer.Argument(metavar="LOG", help="A log with open episodes.")],
    log: dict[str, Any],
    horizon: Annotated[
        str | None, flags.flag("N|TIME", 'Look only this many steps ahead, or a time such as "14 days".')
    ] = None,
    discount: Annotated[str | None, flags.flag("RATE", "A discount on the log's clock, such as 10%/year.")] = None,
    using: Annotated[str | None, flags.flag("COLUMNS", "More columns to go by, of numbers or text.")] = None,
    quantiles: Annotated[str, flags.flag("X,...", "Levels between 0 and 1. Default: 0.5,0.9.")] = "0.5,0.9",
    format: flags.Format = "table",
    out: flags.Out = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
) -> None:
    """Forecast what each open episode has still to come."""
    from vhat.cli.app import _begin

    _begin(results.destinations(locals()), [source])
    try:
        levels = [float(level) for level in quantiles.split(",") if level.strip()]
    except ValueError:
        raise InputError(f"--quantiles takes levels between commas, such as 0.5,0.9, not {quantiles!r}.") from None
    found = vhat.forecast(
        parsing.source(source, log),
        horizon=None if horizon is None else parsing.horizon(horizon),
        discount=discount,
        using=() if using is None else parsing.columns(using),
        quantiles=levels,
    )
    results.deliver(found, locals())
