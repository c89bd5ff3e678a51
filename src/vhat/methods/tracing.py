"""Run a prediction method with a journal, so that its own rule says what it did."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.inference.fit import Fit
from vhat.inference.linear.basis import Basis
from vhat.inference.stepwise.journal import Journal
from vhat.inference.stepwise.run import Run
from vhat.inference.task import Task
from vhat.methods.custom import Custom
from vhat.methods.method import Predictor
from vhat.methods.stepwise import Stepwise
from vhat.results.estimate import Estimate
from vhat.results.trace import MOST_UPDATES, UNKNOWN_STEP, Trace, Updates, too_many_updates
from vhat.runtime.kernels import Floats


@dataclass(eq=False)
class Tracer(Predictor):
    """Stands in for a method, so that a trace gets the same task and checks as an estimate does."""

    method: Stepwise
    _parts: dict[str, Any] = field(default_factory=dict)

    streams = False
    reads_actions = True

    def __str__(self) -> str:
        return str(self.method)

    @property
    def is_batch(self) -> bool:
        return False

    def estimate(self, task: Task) -> Fit:
        method, log = self.method, task.log
        if log.steps > MOST_UPDATES:
            raise too_many_updates()
        basis = method.basis(task)
        run, journal = _journaled(method, task, basis, log.steps)
        if journal.size[0] > len(journal.steps):
            run, journal = _journaled(method, task, basis, int(journal.size[0]))
        fit = run.fit()
        values_at = partial(_values_at, method, task, basis, fit.counts.only_ends(log.are_visited()))
        self._parts = {
            "initial": values_at(0)[0],
            "updates": _updates(journal, log, method),
            "episodes": log,
            "model": task.experience.model,
            "with_features": values_at if basis else None,
        }
        if task.policies and task.cells.width:
            self._parts["start_shares"] = task.policies.logged.start_shares[:, None] * task.policies.target
        return fit

    def trace(self, estimate: Estimate) -> Trace:
        """The trace of the run that gave this estimate."""
        return Trace(method=self.method, estimate=estimate, **self._parts)


def _journaled(method: Stepwise, task: Task, basis: Basis | None, room: int) -> tuple[Run, Journal]:
    if room > MOST_UPDATES:
        raise too_many_updates()
    if isinstance(method, Custom):
        return method.journaled(task)
    run = Run(method, task, method.init, basis)
    journal = Journal.empty(room, run.values.weights, basis is None)
    run.values = run.values._replace(journal=journal)
    run.learn(task.log)
    return run, journal


def _values_at(method: Stepwise, task: Task, basis: Basis | None, are_ends: Any, n: int) -> tuple[Floats, Any]:
    """The values after the first `n` episodes and, with features, the function that gives them."""
    run = Run(method, task, method.init, basis)
    run.learn(task.log[:n])
    values = run.table.reshape(task.cells.states, -1).copy()
    values[are_ends] = 0
    return values if task.cells.width else values[:, 0], basis and basis.function(run.values.weights)


def _updates(journal: Journal, log: Episodes, method: Stepwise) -> Updates:
    """The journal's updates, each with its episode and step.

    A `Custom` rule's update may have no known step. The journal then has ``-1 - first``, where `first` is the first
    step of its episode.
    """
    size, counted = int(journal.size[0]), method.counted(replace(log, first=0))
    steps = journal.steps[:size]
    is_known = steps >= 0
    steps = np.where(is_known, steps, -1 - steps) + (log.steps - counted.steps)
    episode = log.numbers[steps].astype(np.int64)
    step, last = steps - log.offsets[episode], log.lengths[episode] - 1
    after = np.minimum(step + min(method.lookahead - 1, log.steps), last)
    step[~is_known] = UNKNOWN_STEP
    return Updates(episode, step, after, journal.cells[:size], *journal.figures[:, :size])
