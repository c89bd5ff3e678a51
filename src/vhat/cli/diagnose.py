"""The command ``diagnose``."""

from typing import Annotated, Any

import vhat
from vhat.cli import flags, parsing, results


@flags.reading_logs
def diagnose(
    source: flags.Source,
    log: dict[str, Any],
    gamma: flags.Gamma = None,
    horizon: Annotated[
        str | None, flags.flag("N|TIME", 'Count only this many rewards, or those within a time such as "12 months".')
    ] = None,
    discount: Annotated[str | None, flags.flag("RATE", "A discount on the log's clock, such as 10%/year.")] = None,
    level: flags.Level = 0.95,
    format: flags.Format = "table",
    out: flags.Out = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
) -> None:
    """Find what a log's state lacks: another column, the previous state, the age or the wait."""
    results.begin(results.destinations(locals()), [source])
    ahead = None if horizon is None else parsing.horizon(horizon)
    found = vhat.diagnose(parsing.source(source, log), gamma=gamma, horizon=ahead, discount=discount, level=level)
    results.deliver(found, locals())
