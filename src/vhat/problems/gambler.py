"""Bets on a coin, until the gambler is ruined or has reached the goal."""

from vhat.data.model import Model, Outcome
from vhat.errors import count, fraction


def gambler(p: float = 0.4, goal: int = 100) -> Model:
    """The gambler's problem (Example 4.3): a state is the capital, an action the stake, and `p` the chance of heads."""
    heads, goal = fraction("p", p), count("goal", goal, least=2, most=2000)
    outcomes = {
        capital: {
            stake: [Outcome(heads, capital + stake, capital + stake == goal), Outcome(1 - heads, capital - stake)]
            for stake in range(1, min(capital, goal - capital) + 1)
        }
        for capital in range(goal + 1)
    }
    return Model.from_outcomes(outcomes, start=dict.fromkeys(range(1, goal), 1 / (goal - 1)))
