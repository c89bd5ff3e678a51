"""One state, on which ordinary importance sampling never settles."""

from dataclasses import replace

from vhat.data.model import Model, Outcome
from vhat.data.policy import TablePolicy


def infinite_variance() -> Model:
    """Infinite variance (Example 5.5), where the problem's own policy always goes left."""
    outcomes = {"s": {"left": [Outcome(0.9, "s"), Outcome(0.1, reward=1)], "right": [Outcome(1)]}}
    return replace(Model.from_outcomes(outcomes, start="s"), policy=TablePolicy.from_dict({"s": "left"}))
