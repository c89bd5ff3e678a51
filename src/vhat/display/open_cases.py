"""The open episodes that have the most still to come."""

import numpy as np
from matplotlib.figure import Figure

from vhat.display.dots import Dots, dot_plot
from vhat.results.forecast import Forecast
from vhat.results.wording import quantile_name

_MOST_CASES = 20


def open_cases(forecast: Forecast, width: float) -> Figure:
    """A dot for what to expect of each, and a bar from its lowest quantile to its highest.

    A bar ends in an arrow where open episodes hide the highest.
    """
    shown = forecast.order()[:_MOST_CASES][::-1]
    values, levels = forecast.values[shown], sorted(forecast.quantiles)
    noun, low, high = f"{len(shown)} of {len(forecast):,} open", values, values
    if levels and not forecast.is_chance:
        high = forecast.quantiles[levels[-1]][shown]
        low = forecast.quantiles[levels[0]][shown] if len(levels) > 1 else values
        low, high = np.where(np.isnan(low), values, low), np.where(np.isnan(high), np.inf, high)
        ends = " to ".join(quantile_name(level) for level in sorted({levels[0], levels[-1]}))
        noun += f"; dot: average, bar: {ends}"
    quantity = f"{forecast.unit or 'reward'} still to come, {forecast.reach}"
    if forecast.is_chance:
        quantity = f"chance of {forecast.unit or 'an outcome of 1'}, {forecast.reach}"
    return dot_plot(
        Dots(forecast.labels[shown].rows(), values, low, high), noun, quantity, width, is_share=forecast.is_chance
    )
