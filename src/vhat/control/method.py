"""What every method of learning a policy is: settings, and the rule that they stand for."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

from vhat.errors import fraction
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import Decay, Schedule, StepSize, schedule
from vhat.methods.method import Method


class Needs(NamedTuple):
    """What a rule asks of the loop that calls it.

    Attributes:
        commits: the next action, before the update.
        steps: how many of an episode's latest steps it remembers.
        traces, other, chances: eligibility traces, a second table, and each action's probability.
        exploring_starts: episodes that begin with any state and action.
        on_policy: steps from the very policy that it is improving.
    """

    commits: bool = False
    steps: int = 1
    traces: bool = False
    other: bool = False
    chances: bool = False
    exploring_starts: bool = False
    on_policy: bool = False


class Control(Method, ABC):
    """`alpha` is a step size as in prediction. `epsilon` is a number, or a `Decay` by episodes or by visits."""

    alpha: StepSize
    epsilon: float | Decay | None
    init: InitialValues

    def __post_init__(self) -> None:
        schedule(self.alpha)
        self.exploration()

    @property
    def explores_by_state(self) -> bool:
        """Whether ε decays by a state's own visits."""
        return isinstance(self.epsilon, Decay) and self.epsilon.by == "state"

    def for_simulator(self) -> "Control":
        """The same, with any settings that were left open chosen for episodes of its own."""
        return self

    def watched_by(self) -> Any:
        """The `Recorder` of a method that is being traced, or else None."""
        return None

    def exploration(self) -> Schedule:
        if isinstance(self.epsilon, Decay):
            return schedule(replace(self.epsilon, by=None))
        return Schedule(fraction("epsilon", 0.1 if self.epsilon is None else self.epsilon), 0.0, 0.0, 0.0)

    @abstractmethod
    def rule(self) -> tuple[Any, Needs]:
        """The named tuple whose type selects the update, and what that update needs."""
