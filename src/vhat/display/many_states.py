"""The values of more states than can be named."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vhat.data.labels import Labels
from vhat.display.choices import Choices
from vhat.display.dots import Dots, draw_dots
from vhat.display.policies import by_state
from vhat.display.style import COLOURS, folded, numbered, styled, text
from vhat.runtime.kernels import Floats

_NAMED = 15
_MOST_POINTS = 3000
_BINS = 60


def many_states(
    dots: Dots, labels: Labels, quantity: str, width: float, is_share: bool, choices: Choices | None
) -> Figure:
    """All the values, along the column of numbers that they follow or else as a histogram, and then a few by name.

    A policy comes between the two.
    """
    known = np.flatnonzero(np.isfinite(dots.values))
    has_visits = dots.visits is not None and dots.visits[known].any()
    weights = dots.visits[known].astype(float) if has_visits and dots.visits is not None else np.ones(len(known))
    values, noun = dots.values[known], ", ".join(labels.names)
    heights = [3, 3.2, 4.4] if choices else [3, 4.4]
    figure = Figure((width, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), 1, False, height_ratios=heights)
    above, *between, below = (styled(part.subplots()) for part in parts.flat)
    if choices:
        by_state(between[0], labels, choices)

    numbers = {each.name: each.cast(float).to_numpy()[known] for each in labels.columns if each.dtype.is_numeric()}
    fits = {name: _explained(x, values, weights) for name, x in numbers.items() if np.isfinite(x).all()}
    if fits and fits[name := max(fits, key=fits.__getitem__)] > 0.3:
        _along(above, numbers[name], values, weights)
        above.set(xlabel=text(name), ylabel=folded(quantity, 26))
        numbered(above.xaxis, 0.6 * width)
        numbered(above.yaxis, 4, is_share)
        title = f"Each dot is one of {len(known):,} states; the line is their average"
    else:
        ends = _bulk(values, weights)
        above.hist(np.clip(values, *ends), 40, weights=weights / weights.sum(), color=COLOURS[5])
        above.set(xlabel=folded(quantity, 7 * width), ylabel="share of visits" if has_visits else "share of states")
        numbered(above.xaxis, 0.6 * width, is_share)
        numbered(above.yaxis, 3, is_share=True)
        title = f"All {len(known):,} states; the outer bars include the extremes"
    above.set_title(folded(title, 10 * width), loc="left", fontsize=9)

    if np.ptp(weights):
        named, which = np.argsort(-weights, kind="stable")[:_NAMED], f"the {_NAMED} most common"
    else:
        named = np.argsort(values)[np.linspace(0, len(known) - 1, _NAMED).astype(int)]
        which = f"{_NAMED}, from the highest to the lowest"
    draw_dots(below, dots.taken(known[named]), f"{noun}: {which}", quantity, is_share)
    return figure


def _bulk(values: Floats, weights: Floats) -> tuple[float, float]:
    """The range of the values in all but one visit in a hundred."""
    low, high = np.quantile(values, [0.005, 0.995], weights=weights, method="inverted_cdf")
    return (low, high) if low < high else (low - 1, high + 1)


def _means(x: Floats, values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """For each occupied bin of x: the mean of x, the mean value, and the weight."""
    bins = np.digitize(x, np.linspace(*_bulk(x, weights), _BINS))
    totals = np.bincount(bins, weights).astype(float)
    xs, means = (np.bincount(bins, weights * each)[totals > 0] / totals[totals > 0] for each in (x, values))
    return xs, means, totals[totals > 0]


def _explained(x: Floats, values: Floats, weights: Floats) -> float:
    """The share of the values' variance that lies between the bins of x."""
    _, means, totals = _means(x, values, weights)
    mean = np.average(values, weights=weights)
    spread = weights @ (values - mean) ** 2
    return float(totals @ (means - mean) ** 2 / spread) if spread else 0.0


def _along(axes: Any, x: Floats, values: Floats, weights: Floats) -> None:
    """Common states are drawn larger. Of very many, a fixed sample is drawn that favours them."""
    shown = np.argsort(np.random.default_rng(0).exponential(size=len(x)) / (weights + 1e-9))[:_MOST_POINTS]
    sizes = 2 + 40 * np.sqrt(weights[shown] / weights.max()) * (np.ptp(weights) > 0)
    axes.scatter(x[shown], values[shown], sizes, COLOURS[5], alpha=0.35, linewidths=0, rasterized=True)
    axes.plot(*_means(x, values, weights)[:2], color=COLOURS[0])
    for limit, each in ((axes.set_xlim, x), (axes.set_ylim, values)):
        low, high = _bulk(each, weights)
        limit(low - 0.06 * (high - low), high + 0.06 * (high - low))
