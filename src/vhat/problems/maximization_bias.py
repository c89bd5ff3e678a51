"""A choice between nothing and many noisy bets, each of which loses a little."""

from vhat.data.model import Model, Outcome
from vhat.errors import count


def maximization_bias(bets: int = 10) -> Model:
    """Maximization bias (Example 6.7): from A, `left` leads to the bets in B, and `right` ends."""
    gambles = {f"bet_{i}": [Outcome(1, reward=-0.1, noise=1)] for i in range(count("bets", bets, most=10_000))}
    return Model.from_outcomes({"A": {"left": [Outcome(1, "B")], "right": [Outcome(1)]}, "B": gambles}, start="A")
