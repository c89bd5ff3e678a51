"""What every method is: settings without state, what it cannot do, and one way to apply it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, fields
from enum import Enum
from typing import Any, ClassVar

from vhat.errors import InputError
from vhat.inference.fit import Fit
from vhat.inference.off_policy.logged import Logged
from vhat.inference.task import Task


class Method:
    """A frozen dataclass of settings."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def call(self) -> str:
        return f"vhat.{self}".replace("Decay(", "vhat.Decay(")

    def __str__(self) -> str:
        """A short name: a step size and the settings that differ from their defaults, with data left out."""
        parts = []
        for field in fields(self):
            value = getattr(self, field.name)
            if _is_data(value):
                parts.append(f"{field.name}=…")
            elif self.has_set(field.name) or (field.name == "alpha" and isinstance(value, float)):
                parts.append(f"{field.name}={value:g}" if isinstance(value, float) else f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(parts)})"

    def has_set(self, name: str) -> bool:
        """Whether a setting differs from its default."""
        value, default = getattr(self, name), self.__dataclass_fields__[name].default
        return default is MISSING or _is_data(value) or bool(value != default)


def _is_data(value: Any) -> bool:
    return not isinstance(value, str) and (hasattr(value, "__len__") or " at 0x" in repr(value))


class Use(Enum):
    """What a task may ask of a method, beyond state values of a simulator's own policy in a table."""

    LOG = "a log"
    OTHER_POLICY = "another policy's episodes"
    HORIZON = "a horizon"
    FEATURES = "features"
    EXECUTOR = "an executor"
    AVERAGE = "average=True"


NO_AVERAGE = "It has no form for the reward per step. Use Auto, BatchTD, MC, TD or DP."
_NOT_WITH_AVERAGE = {
    Use.OTHER_POLICY: "Weights over an endless run do not settle. Run the policy itself, or use a gamma below 1.",
    Use.FEATURES: "The reward per step needs none, so leave them out. For values with features, use a gamma below 1.",
}


class Predictor(Method, ABC):
    """A method that estimates a policy's values."""

    needs_model: ClassVar[bool] = False
    """Whether it works from `Task.chain`, and not from episodes."""
    needs_discrete_states: ClassVar[bool] = True
    """Whether, without features, it keeps a value for each state."""
    streams: ClassVar[bool] = True
    """Whether, for a table, it reads a chunk at a time."""
    weighs_episodes: ClassVar[bool] = False
    """Whether it judges another policy by products of importance ratios, which need no table of the states."""
    takes_continuous_actions: ClassVar[bool] = False
    reads_actions: ClassVar[bool] = False
    """Whether it wants the episodes' actions even for state values."""

    @property
    def refusals(self) -> Mapping[Use, str]:
        """Each use that these settings rule out, with the reason and the remedy. The manual lists them too."""
        return {}

    @property
    def is_batch(self) -> bool:
        """Whether its values solve equations, and so depend neither on the episodes' order nor on a starting point."""
        return True

    @property
    def follows_up(self) -> bool:
        """Whether it judges open episodes by how long they have lasted, and not only by the state that they are in."""
        return False

    @property
    def heeds_order(self) -> bool:
        """Whether the values depend on the order of the episodes."""
        return not self.is_batch

    @property
    def streams_other_policies(self) -> bool:
        """Whether it `streams` also where the policy is not the episodes' own."""
        return self.streams

    def leans_on_weights(self, logged: Logged) -> bool:
        """Whether its answer from this log would be wrong if the propensities were."""
        return self.weighs_episodes

    def require(self, uses: Collection[Use]) -> None:
        """Refuse a use that the method has no form for."""
        for use, reason in self.refusals.items():
            if use in uses:
                raise InputError(f"{self} cannot take {use.value}. {reason}")
        for use, reason in _NOT_WITH_AVERAGE.items():
            if use in uses and Use.AVERAGE in uses:
                raise InputError(f"average=True cannot be combined with {use.value}. {reason}")

    def noting_unused(self, fit: Fit, settings: Collection[str], reason: str) -> Fit:
        """The fit, with a note if any of these settings was given although it has no effect."""
        given = [name for name in settings if self.has_set(name)]
        return fit.noting(f"{type(self).__name__} did not use {' or '.join(given)}: {reason}") if given else fit

    @abstractmethod
    def estimate(self, task: Task) -> Fit:
        """Answer the task's question."""

    def estimate_each(self, tasks: Sequence[Task]) -> list[Fit]:
        """Answer the same question about several target policies, from the same episodes."""
        return [self.estimate(task) for task in tasks]


def require_predictor(method: object) -> None:
    if not isinstance(method, Predictor):
        raise InputError(f"method must be a prediction method such as vhat.MC() or vhat.TD(), not {method!r}.")
