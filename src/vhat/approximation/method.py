"""Methods that exist only as functions of the observation."""

from abc import ABC, abstractmethod
from typing import Any

from vhat.approximation.task import Task
from vhat.methods.method import Method
from vhat.results.estimate import Estimate


class Approximator(Method, ABC):
    @abstractmethod
    def fit(self, task: Task, features: Any) -> Estimate:
        """`features` may be None."""
