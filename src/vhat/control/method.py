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
        commits: the loop must choose the next action before the update, as for Sarsa.
        steps: how many of an episode's latest steps the rule remembers.
        traces: it keeps eligibility traces.
        other: it keeps a second table beside Q.
        chances: it reads the probability with which each action was taken.
        exploring_starts: episodes must begin with any state and action.
        on_policy: it learns the values of the policy that takes the steps.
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
        """The method as it runs on a simulator, where it may choose settings that the user left open."""
        return self

    def watched_by(self) -> Any:
        """The `Recorder` of a method that is being traced, or else None."""
        return None

    def exploration(self) -> Schedule:
        """The schedule of ε."""
        if isinstance(self.epsilon, Decay):
            return schedule(replace(self.epsilon, by=None))
        return Schedule(fraction("epsilon", 0.1 if self.epsilon is None else self.epsilon), 0.0, 0.0, 0.0)

    @abstractmethod
    def rule(self) -> tuple[Any, Needs]:
        """The named tuple whose type selects the update, and what that update needs."""
