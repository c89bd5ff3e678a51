"""What a method with features works on, and how its weights become an `Estimate`."""

from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.errors import Diverged, InputError
from vhat.features.basis import Basis, Linear
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.off_policy.policies import Study
from vhat.numerics.arrays import counted
from vhat.results.estimate import Estimate, Interval
from vhat.runtime.kernels import Floats


class Task:
    """Episodes in memory and, for another policy than theirs, the `study` that gives importance ratios."""

    def __init__(self, log: Episodes, question: Question, study: Study | None) -> None:
        if question.horizon:
            raise InputError(
                "A function of the state alone cannot take a horizon. Put the time into the state, or use gamma."
            )
        if log.onward is not None:
            # One state's other steps say little about where a step in a large space led.
            unknown = log.stops >= len(log.states)
            log = log.shortened(log.lengths - unknown)
        self.log, self.question, self.study = log, question, study
        self.census = EpisodeCounts(log, question)
        self.census.add(log)
        self.census.require_data()
        self.visits = counted(log.state_codes, len(log.states))
        self.firsts = log.state_codes[log.start_steps]

    def ratios(self, chunk: Episodes) -> Floats:
        return self.study.ratios(chunk) if self.study else np.ones(chunk.steps)

    def limit(self, initial: float) -> float:
        """A size that no value comes near unless learning has diverged."""
        reach = min(self.question.reach, 10.0 * self.log.steps if self.census.cut else int(self.log.lengths.max()))
        return 100 * max(initial, float(np.abs(self.log.rewards).max()) * reach, 1e-300)

    def estimate(self, method: object, values: Floats, margins: Any, start: Interval, function: Any) -> Estimate:
        """Values of states that were not visited are kept, unless episodes only end there."""
        visits = self.visits if values.ndim == 1 else np.broadcast_to(self.visits[:, None], values.shape)
        at_ends = self.census.only_ends(self.visits > 0)
        values[at_ends] = 0
        margins = np.where(at_ends.reshape(-1, *[1] * (values.ndim - 1)), 0, margins)
        found = self.census.described(method, values, values - margins, values + margins, visits, start)
        return replace(found, function=function).noting(*self.log.notes)

    def linear(
        self, method: object, basis: Basis, weights: Floats, margins: Any = np.nan, start: Interval | None = None
    ) -> Estimate:
        """A state that shares no feature with a visited one has no value."""
        values = basis.matrix @ weights
        start = start or Interval(float(values[self.firsts].sum() / max(len(self.firsts), 1)))
        if len(unvisited := np.flatnonzero(self.visits == 0)):
            seen = basis.matrix.T @ self.visits != 0
            values[unvisited[abs(basis.matrix[unvisited]) @ seen == 0]] = np.nan
        return self.estimate(method, values, margins, start, Linear(basis.encoder, weights))


def diverged(method: object, off_policy: bool) -> InputError:
    if off_policy:
        return Diverged(
            f"{method} diverged: with features, bootstrapping from another policy's steps can feed errors back "
            "without bound (the deadly triad). Use TDC or BatchTD, which are stable, or a smaller alpha."
        )
    return Diverged(f"{method} diverged: its steps are too large for these features. Use a smaller alpha, or BatchTD.")
