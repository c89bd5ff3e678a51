"""The question that a method is to answer."""

import math
from dataclasses import dataclass
from typing import Literal

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.labels import MOST_STATES, Labels
from vhat.data.model import Model
from vhat.data.timing import Timing
from vhat.errors import InputError, choice, count, flag, fraction, plural
from vhat.runtime.kernels import Floats

LONGEST_HORIZON = 100_000


@dataclass(frozen=True)
class Question:
    """Which values are wanted: of states or of actions, how far ahead, and how surely.

    `gamma` and `horizon` count steps. A `timing` counts on the log's clock in their place.
    With `average`, the start is the reward per step, and the values are differential.
    `quantiles` of the return are wanted beside its mean. With `is_chance`, the only reward is 1 for some ending.
    """

    gamma: float = 1.0
    horizon: int | None = None
    of: Literal["states", "actions"] = "states"
    level: float = 0.95
    timing: Timing | None = None
    average: bool = False
    quantiles: tuple[float, ...] = ()
    is_chance: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", fraction("gamma", self.gamma))
        if self.horizon is not None:
            object.__setattr__(self, "horizon", count("horizon", self.horizon, most=LONGEST_HORIZON))
        choice("of", self.of, ("states", "actions"))
        fraction("level", self.level, zero=False, one=False)
        object.__setattr__(self, "average", flag("average", self.average))
        if self.average and (self.gamma < 1 or self.horizon or self.timing):
            raise InputError(
                "average=True counts every step alike and for ever, so it takes no gamma, discount or horizon. "
                "Leave out those, or average."
            )

    @property
    def needs_an_end(self) -> bool:
        """Whether only the end of an episode keeps its return finite."""
        return self.gamma == 1 and self.horizon is None and self.timing is None and not self.average

    @property
    def has_time_horizon(self) -> bool:
        return self.timing is not None and self.timing.horizon is not None

    @property
    def words(self) -> str:
        """How far ahead the values look."""
        if self.average:
            return "differential, with a long-run mean of 0"
        words = self.timing.words if self.timing else f"γ = {self.gamma:g}"
        return f"{words}, over the next {plural(self.horizon, 'step')}" if self.horizon else words

    @property
    def reach(self) -> float:
        """About how many steps a return looks ahead, unless its episode ends."""
        return min(self.horizon or math.inf, 1 / (1 - self.gamma) if self.gamma < 1 else math.inf)

    def discounts(self, chunk: Episodes) -> Floats | float:
        """For each step, what a reward after it counts for, or one number for all steps."""
        if self.timing and self.timing.rate and chunk.durations is not None:
            return self.timing.discounts(chunk.durations)
        return self.gamma

    def actions_of(self, source: Experience | Model) -> Labels | None:
        """The actions that get values of their own, or None where states are valued."""
        if self.of == "states":
            return None
        if source.actions is None:
            raise InputError('Action values need actions, and there are none. Name their column with "action".')
        if len(source.states) * len(source.actions) > MOST_STATES:
            raise InputError(
                f"{len(source.states):,} states with {len(source.actions):,} actions exceed the limit of "
                f"{MOST_STATES:,} action values. Group the states or the actions into fewer."
            )
        return source.actions
