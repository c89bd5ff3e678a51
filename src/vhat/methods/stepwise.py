"""What the methods with a step size have in common."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

from vhat.data.episodes import Episodes
from vhat.inference.fit import Fit
from vhat.inference.linear.basis import Basis
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.run import learned
from vhat.inference.stepwise.step_size import StepSize, schedule
from vhat.inference.stepwise.values import Values
from vhat.inference.task import Task
from vhat.methods.method import NO_AVERAGE, Predictor, Use
from vhat.targets.steps import Steps

IN_SEQUENCE = "Each update needs the one before, so the work cannot be shared out. Use Auto or BatchTD."
_ONE_VALUE = (
    "It keeps one value for each state, but its targets would need the next state's value with one step less to go. "
    "Use Auto, MC, BatchTD or DP."
)
_SLOW_TO_FORGET = (
    "With steps of 1/n, early targets that were made from the first guesses count for ever, so the values may be far "
    "off even after many episodes. Decay(power=0.7) forgets them sooner, and BatchTD gives the values in the limit."
)


class Stepwise(Predictor):
    """A method that updates values step by step. Its one `learn` serves tables, features, and any policy."""

    alpha: StepSize
    init: InitialValues

    needs_features: ClassVar[bool] = False
    """Whether the rule works on features as such. Without any, it gets one for each state."""

    def __post_init__(self) -> None:
        schedule(self.alpha)

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {Use.HORIZON: _ONE_VALUE, Use.EXECUTOR: IN_SEQUENCE, Use.AVERAGE: NO_AVERAGE}

    @property
    def is_batch(self) -> bool:
        return False

    @property
    def lookahead(self) -> int:
        """How many further steps of its episode a step's update may need."""
        return 1

    def counted(self, chunk: Episodes) -> Episodes:
        """The episodes of a chunk that the method learns from."""
        return chunk

    def step_maker(self, task: Task) -> Callable[[Episodes], Steps]:
        """What turns a chunk into the steps that `learn` gets. Several chunks go through it at once."""
        return task.steps

    @abstractmethod
    def learn(self, values: Values, steps: Steps, until: int) -> None:
        """Update the values with each of the first `until` steps in turn."""

    def estimate(self, task: Task) -> Fit:
        fit = learned(self, task, self.basis(task))
        bootstraps = task.question.gamma > 0 and fit.counts.steps > self.lookahead * fit.counts.episodes
        return fit.noting(_SLOW_TO_FORGET) if bootstraps and schedule(self.alpha) == schedule(None) else fit

    def basis(self, task: Task) -> Basis | None:
        """The features whose weights are learned, or None for a table."""
        return Basis(task) if task.features or self.needs_features else None
