"""Methods that exist only as functions of the observation."""

from abc import ABC, abstractmethod
from typing import Any

from vhat.approximation.task import Task
from vhat.core.estimate import Estimate
from vhat.prediction.method import Method


class Approximator(Method, ABC):
    @abstractmethod
    def fit(self, task: Task, features: Any) -> Estimate:
        """`features` may be None."""
