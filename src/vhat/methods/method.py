"""What every method is: settings without state, and one way to apply them."""

from abc import ABC, abstractmethod
from dataclasses import MISSING, fields
from typing import Any, ClassVar

from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.results.estimate import Estimate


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
            if not isinstance(value, str) and (hasattr(value, "__len__") or " at 0x" in repr(value)):
                parts.append(f"{field.name}=…")
            elif (
                field.default is MISSING
                or value != field.default
                or (field.name == "alpha" and isinstance(value, float))
            ):
                parts.append(f"{field.name}={value:g}" if isinstance(value, float) else f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(parts)})"


class Predictor(Method, ABC):
    """A method that learns values from episodes."""

    @property
    def stepwise(self) -> bool:
        """Whether these settings call for step-by-step updates. If not, this is a batch method."""
        return False

    @property
    def heeds_order(self) -> bool:
        """Whether the values depend on the order of the episodes."""
        return self.stepwise

    @abstractmethod
    def estimate(self, experience: Experience, question: Question) -> Estimate:
        """Answer the question from the experience."""
