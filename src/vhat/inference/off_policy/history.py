"""Do earlier actions matter beyond the state? This test works even where the importance weights are of no use.

Summing ρ − 1 over an episode's earlier steps says how much its past was like the target's. If the states are Markov,
that tells nothing about the fitted model's next error. The sum of their products is the first-order term of the
difference between the doubly robust estimate and the model's.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.inference import units
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.weights import at_stops
from vhat.inference.passes import Addition
from vhat.inference.visits import Layout
from vhat.runtime.kernels import Codes, Floats, kernel, span
from vhat.targets.ratios import Ratios
from vhat.targets.steps import Steps


@dataclass(frozen=True, eq=False)
class HistoryTest:
    """Makes the summary that tests one fitted model."""

    layout: Layout
    ratios: Ratios
    question: Question
    action_values: Floats
    next_values: Floats
    rounding: float
    groups: int

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        policies, q = model.policies, model.action_values.ravel()
        (next_values,) = at_stops(policies, model.next_values[None])
        # Far above the solver's tolerance, whose errors are the same on every visit, and so do not look like chance.
        rounding = 1e-7 * float(np.abs(q).max())
        return cls(model.logged.layout, policies.ratios, model.question, q, next_values, rounding, policies.groups)

    def __call__(self) -> "Scores":
        return Scores(self)


class Scores:
    """The test's statistic, summed by groups of episodes."""

    def __init__(self, test: HistoryTest) -> None:
        self._test, self._by_group = test, np.zeros(test.groups)

    def read(self, chunk: Episodes) -> Addition:
        test, scores = self._test, np.empty(len(chunk))
        steps = test.layout.steps(chunk, test.question)
        _score(
            steps, chunk.pair_codes(), test.ratios(chunk), test.action_values, test.next_values, test.rounding, scores
        )
        own = np.bincount(units.of_episodes(chunk) % test.groups, scores, test.groups)

        def add(first_unit: int) -> None:
            self._by_group += np.roll(own, first_unit)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self._by_group += np.roll(later._by_group, first_unit)

    @property
    def z(self) -> float:
        """How many standard errors the statistic lies from 0."""
        return abs(float(self._by_group.sum())) / (float(np.linalg.norm(self._by_group)) or 1)


@kernel
def _score(steps: Steps, pairs: Codes, ratios: Floats, q: Floats, v: Floats, rounding: float, scores: Floats) -> None:
    for episode in range(len(scores)):
        likeness = score = 0.0
        for t in range(*span(steps.offsets, episode)):
            error = steps.rewards[t] + steps.discounts * v[steps.next_cells[t]] - q[pairs[t]]
            score += likeness * ratios[t] * error * (abs(error) > rounding)
            likeness += ratios[t] - 1
        scores[episode] = score
