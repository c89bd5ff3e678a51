"""Problems from Sutton & Barto's *Reinforcement Learning: An Introduction*, each a function that gives a `Model`."""

from collections.abc import Callable

from vhat.data.model import Model
from vhat.problems.baird import baird as baird
from vhat.problems.blackjack import blackjack as blackjack
from vhat.problems.boyan import boyan as boyan
from vhat.problems.cliff_walking import cliff_walking as cliff_walking
from vhat.problems.driving_home import driving_home as driving_home
from vhat.problems.gambler import gambler as gambler
from vhat.problems.gridworld import gridworld as gridworld
from vhat.problems.infinite_variance import infinite_variance as infinite_variance
from vhat.problems.long_walk import long_walk as long_walk
from vhat.problems.maximization_bias import maximization_bias as maximization_bias
from vhat.problems.maze import maze as maze
from vhat.problems.random_walk import random_walk as random_walk
from vhat.problems.small_gridworld import small_gridworld as small_gridworld
from vhat.problems.windy_gridworld import windy_gridworld as windy_gridworld

_ALL = (
    blackjack,
    random_walk,
    driving_home,
    gridworld,
    small_gridworld,
    gambler,
    windy_gridworld,
    cliff_walking,
    maze,
    maximization_bias,
    infinite_variance,
    long_walk,
    baird,
    boyan,
)

BY_NAME: dict[str, Callable[..., Model]] = {problem.__name__.replace("_", "-"): problem for problem in _ALL}
