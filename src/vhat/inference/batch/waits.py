"""What a log whose rewards are waiting times says about its open episodes."""

import math
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.inference.passes import Addition
from vhat.results.estimate import Interval
from vhat.runtime.kernels import Floats

_LEAST_EXITS = 30


class Waits:
    """The durations of finished and of open episodes, and sums over each state's waits."""

    def __init__(self, states: int) -> None:
        self._sums = np.zeros((5, states))
        self._finished: list[Floats] = []
        self._open: list[Floats] = []

    def read(self, chunk: Episodes) -> Addition:
        waits, over, cuts = chunk.rewards, np.ones(chunk.steps), chunk.offsets[1:][~chunk.ended] - 1
        over[cuts] = chunk.stops[~chunk.ended] != chunk.state_codes[cuts]
        terms = over, over * waits, waits, waits**2, waits**3
        sums = [np.bincount(chunk.state_codes, term, self._sums.shape[1]) for term in terms]
        durations, ended = np.add.reduceat(waits, chunk.offsets[:-1])[chunk.starters], chunk.ended[chunk.starters]

        def add(first_unit: int) -> None:
            self._sums += sums
            self._finished.append(durations[ended])
            self._open.append(durations[~ended])

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self._sums += later._sums
        self._finished += later._finished
        self._open += later._open

    def memoryless_p_value(self) -> float:
        """A score test that the time already spent in a state says nothing about the time that is left."""
        from scipy.special import ndtr

        exits, completed, exposure, squares, cubes = self._sums
        rate = exits / np.where(exposure > 0, exposure, np.inf)
        # For exponential waits, the score's variance is a sum that the data give without higher moments' noise.
        score = (rate * completed - rate**2 * squares / 2).sum()
        variance = (rate**3 * cubes / 3 - (rate**2 * squares / 2) ** 2 / np.maximum(exits, 1)).sum()
        return 2 * ndtr(-abs(score) / math.sqrt(max(variance, 1e-300))) if exits.sum() >= _LEAST_EXITS else 1.0

    def mean_duration(self, completed: Interval, level: float) -> Interval:
        """Improve the start's value with the Kaplan–Meier curve, which assumes nothing about states.

        The curve reaches as far as the longest episode. Its area is a floor, and only the share that outlasts it
        is completed.
        """
        from scipy.special import ndtri

        durations = np.concatenate(self._finished + self._open)
        order = np.argsort(durations, kind="stable")
        at_risk, ended = np.arange(len(order), 0, -1), order < sum(map(len, self._finished))
        survival = np.cumprod(1 - ended / at_risk)
        areas = np.diff(durations[order], prepend=0) * np.append(1, survival[:-1])
        ahead = areas.sum() - areas.cumsum()
        greenwood = (ended * ahead**2 / (at_risk * np.maximum(at_risk - 1, 1))).sum()
        remaining = (completed.value - durations.mean()) / np.mean(~ended)
        value = float(areas.sum() + survival[-1] * max(remaining, 0))
        floor = float(areas.sum() - ndtri((1 + level) / 2) * math.sqrt(greenwood))
        if ended.mean() < 0.5:  # The curve then rests on the earliest episodes, which need not be like the rest.
            floor = completed.low
        return Interval(value, min(max(completed.low, floor), value), max(completed.high, value))
