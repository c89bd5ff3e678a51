"""DP's sweeps as a trace. A sweep is synchronous, so each target uses the values of the sweep before."""

from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.chain import Chain
from vhat.errors import InputError
from vhat.inference.fit import Fit
from vhat.inference.task import Task
from vhat.methods.dp import DP
from vhat.methods.method import Predictor
from vhat.results.estimate import Estimate
from vhat.results.trace import MOST_UPDATES, Trace, Updates, too_many_updates
from vhat.runtime.kernels import Floats


class SweepTracer(Predictor):
    """Stands in for `DP`, as `Tracer` does for a method that reads episodes."""

    needs_model = True

    def __init__(self, method: DP) -> None:
        self.method = method

    def __str__(self) -> str:
        return str(self.method)

    def estimate(self, task: Task) -> Fit:
        rounds = task.question.horizon if self.method.sweeps is None else self.method.sweeps
        if rounds is None:
            raise InputError(
                "DP() solves its equations at once, and makes no updates. Give sweeps, as in DP(sweeps=10)."
            )
        if task.features:
            raise InputError(
                "With features, a sweep moves all weights at once, and updates no state by itself. "
                "Leave out features, or evaluate DP(sweeps=k) for each k."
            )
        if rounds * task.cells.learned > MOST_UPDATES:
            raise too_many_updates()
        self._task, self._rounds = task, rounds
        return self.method.estimate(task)

    def trace(self, estimate: Estimate) -> Trace:
        """The trace of the sweeps that gave this estimate."""
        chain, rounds = self._task.chain, self._rounds
        assert chain is not None
        swept = list(self.method.each_sweep(chain, self._task.question))
        swept += [swept[-1]] * (rounds + 1 - len(swept))  # Sweeps stop once they change nothing.
        tables = [_observed(chain, each) for each in swept]
        values = np.where(np.isnan(estimate.values), np.nan, tables)
        model, flat = chain.model, values.reshape(rounds + 1, -1)
        is_live = model.by_observation(~model.only_ends) > 0
        cells = np.flatnonzero(is_live.repeat(flat.shape[1] // len(is_live)) & ~np.isnan(flat[-1]))
        old, new, alpha = flat[:-1, cells].ravel(), flat[1:, cells].ravel(), float(self.method.alpha)
        sweep, step = np.indices((rounds, len(cells))).reshape(2, -1)
        target = new if alpha == 1 else old + (new - old) / alpha
        updates = Updates(sweep, step, step, cells[step], old, target, new, np.full(len(old), alpha))
        trace = Trace(method=self.method, estimate=estimate, initial=values[0], updates=updates, sweeps=rounds)
        return replace(trace, model=model, start_values=np.array([model.start @ each for each, _ in swept]))


def _observed(chain: Chain, swept: tuple[Floats, Floats | None]) -> Any:
    values = (swept[0] if swept[1] is None else swept[1]).copy()
    values[chain.model.only_ends] = 0
    return chain.as_observed(values)
