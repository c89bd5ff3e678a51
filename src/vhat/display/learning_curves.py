"""How the methods of a comparison did as they learned."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from vhat.display.dots import Dots, dot_plot
from vhat.display.style import WIDE, canvas, text
from vhat.results.comparison import Comparison


def learning_curves(comparison: Comparison, width: float) -> Figure:
    """Learning curves with their bands. Many methods are shaded in order, and only some are named."""
    groups = comparison.curves().partition_by("method", maintain_order=True)
    if all(len(group) == 1 for group in groups):
        table = comparison.table()
        rmse, low, high = table.select("rmse", "low", "high").to_numpy().T
        return dot_plot(Dots(table["method"].to_list(), rmse, low, high), "method", comparison.measure, width)
    figure, (axes,) = canvas(size=(width, 4.5))
    for i, group in enumerate(groups):
        style = {"color": colormaps["viridis"](0.9 * i / len(groups)), "linestyle": "-"} if len(groups) > 7 else {}
        label = text(group["method"][0], 48) if i % (1 + len(groups) // 12) == 0 else None
        (line,) = axes.plot(group["episodes"], group["mean"], label=label, linewidth=1.3, **style)
        axes.fill_between(
            group["episodes"], group["low"], group["high"], color=line.get_color(), alpha=0.15, linewidth=0
        )
    if comparison.measure == "return":  # The first episodes are often so bad that they would flatten the rest.
        later = np.concatenate([group["mean"][len(group) // 20 :] for group in groups])
        axes.set_ylim(later.min() - 0.3 * np.ptp(later) - 1e-9, later.max() + 0.2 * np.ptp(later) + 1e-9)
    axes.set(xlabel="episodes", ylabel=comparison.measure)
    axes.locator_params("x", integer=True)
    figure.legend(frameon=False, fontsize=8, loc="outside right upper" if width >= WIDE else "outside lower left")
    return figure
