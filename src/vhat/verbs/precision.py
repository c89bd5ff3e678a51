"""Sample until the interval of the start is narrow enough."""

import math
from collections.abc import Callable
from dataclasses import replace

from vhat.errors import InputError, plural
from vhat.results.estimate import Estimate
from vhat.simulation.budget import Budget

_PILOT = 5000
"""Episodes in the first round. It misses an outcome with a chance of 1 in 1,000 less than once in 100 times."""
_TRUSTED = 20_000
"""With this many episodes, the size that seems to be needed is taken at its word."""
_SPARE = 1.15
"""Aim this much past the size that seems to be needed, so that one more round is usually the last."""


def until_narrow(estimate_from: Callable[[Budget], Estimate], width: float, cap: Budget, most_steps: float) -> Estimate:
    """Repeat with more episodes, each round sized from the one before. The user's own `cap` ends it early."""
    episodes = _PILOT
    while True:
        budget = replace(cap, episodes=min(episodes, cap.episodes or episodes))
        estimate = estimate_from(budget)
        leading = estimate.late_score.get() if estimate.late_score and estimate.is_only_a_score else estimate.start
        found = leading.high - leading.low
        if found <= width:
            return estimate
        if math.isnan(found):
            raise InputError(f"precision needs an interval, and {estimate.method} gives none. Use Auto, MC or BatchTD.")
        if budget.episodes == cap.episodes or estimate.step_count == cap.steps:
            return estimate.noting(f"The budget ran out with the start's interval {found:.3g} wide, above {width:g}.")
        growth = _SPARE * min(found / width, 1e9) ** 2 if math.isfinite(found) else 10
        # A small sample may overstate the need, so it is trusted only so far.
        is_trusted = episodes >= _TRUSTED
        if is_trusted and not (cap.episodes or cap.steps) and growth * estimate.step_count > most_steps:
            raise InputError(
                f"After {plural(episodes, 'episode')} the start's interval is {found:.3g} wide, and precision "
                f"{width:g} would take over {most_steps:,.0f} steps. Ask for less, or set episodes as a cap."
            )
        if not is_trusted or growth * episodes >= 1e15:
            growth = min(growth, 10)
        episodes = min(math.ceil(episodes * growth), 10**15)
