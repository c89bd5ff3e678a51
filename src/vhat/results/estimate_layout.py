"""An estimate laid out for its reader: as a table, as plain values for a file, and as a printed page."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.output import printing
from vhat.results import sentences
from vhat.results.wording import quantile_name

if TYPE_CHECKING:
    import polars as pl

    from vhat.results.estimate import Estimate


def table(estimate: Estimate) -> pl.DataFrame:
    """A row per state, or per state and action."""
    import polars as pl

    labels = estimate.state_labels.columns
    if estimate.action_labels:
        states, actions = np.indices(estimate.values.shape).reshape(2, -1)
        chosen = estimate.action_labels.frame[actions].get_columns()
        labels = [column[states] for column in labels]
        labels += chosen if len(chosen) > 1 else [chosen[0].alias("action")]
    quantiles = {quantile_name(share): array for share, array in estimate.state_quantiles.items()}
    figures = {
        "value": estimate.values,
        "low": estimate.low,
        "high": estimate.high,
        **quantiles,
        "visits": estimate.visits,
    }
    return printing.side_by_side(labels, [pl.Series(name, x.ravel()) for name, x in figures.items()])


def facts(estimate: Estimate) -> dict[str, Any]:
    """Everything beside the table, as plain values."""
    # An estimate's `measured` may work out a whole curve, which saving should not set off.
    measured = estimate.measured if estimate.late_score else estimate.followed

    return {
        "method": estimate.method,
        **asdict(estimate.question),
        "episodes": estimate.episode_count,
        "steps": estimate.step_count,
        "start": asdict(estimate.start),
        "markov": estimate.markov and asdict(estimate.markov),
        "notes": estimate.notes,
        "unit": estimate.unit,
        "measured": asdict(measured) if measured else None,
        "starts": [asdict(each) for each in estimate.starts],
        "quantiles": {quantile_name(share): asdict(each) for share, each in estimate.quantiles.items()},
        "ending": estimate.ending,
        "if_markov": estimate.if_markov and asdict(estimate.if_markov),
        "support": estimate.support and asdict(estimate.support),
    }


def page(estimate: Estimate) -> printing.Page:
    """The printed form, without the columns that would be empty."""
    table, words = sentences.shown_table(estimate), estimate.wording
    if estimate.is_only_a_score:
        table = table.clear()
    if not estimate.episode_count or not (estimate.low < estimate.high).any():
        table = table.drop("low", "high")
    if not estimate.episode_count:
        table = table.drop("visits")
    return printing.Page(
        sentences.answer(estimate) if words.is_log else estimate.summary(),
        table,
        sentences.notes(estimate),
        figures=("value", "low", "high", *map(quantile_name, estimate.state_quantiles)),
        percentages=("value", "low", "high") if words.kind == "chance" else (),
        method=sentences.method(estimate) if words.is_log else (),
    )
