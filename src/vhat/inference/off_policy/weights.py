"""Products of importance ratios from each first visit on. They live in log space, where 2¹¹⁰⁰ is no trouble."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Commit, read_chunks
from vhat.inference.batch.visits import EQUAL, Visits, visit_weights
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.policies import Study
from vhat.inference.sums import Moments
from vhat.results.estimate import Support
from vhat.runtime.kernels import Codes, Floats, Integers, frozen, kernel

Form: TypeAlias = Literal["whole", "discounting-aware", "per-decision"]
FORMS = ("whole", "discounting-aware", "per-decision")

_SAFE_LOG = 300
"""Weights within e to this power can be squared."""


class FirstVisits(NamedTuple):
    """The first visits of a chunk to the cells of the question, and then its episodes' visits to the start.

    For an action value, the first action is given, so its ratio does not count: `from_own` is then False.
    """

    steps: Integers
    cells: Codes
    from_own: bool


def cell_count(study: Study) -> int:
    return (study.target.size if study.question.of == "actions" else len(study.target)) + 1


def first_visits(study: Study, chunk: Episodes) -> list[FirstVisits]:
    of_states, start = study.question.of == "states", cell_count(study) - 1
    cells = chunk.state_codes if of_states else chunk.pair_codes()
    steps = np.flatnonzero(visit_weights(cells, chunk.numbers, "first", start) > 0)
    return [
        FirstVisits(steps, frozen(cells.take(steps), np.uint32), of_states),
        FirstVisits(chunk.start_steps, frozen(np.full(len(chunk.start_steps), start), np.uint32), True),
    ]


class Weighted:
    """Each cell's first-visit returns with their weights, in one of the `FORMS`.

    Attributes:
        moments: of the returns under the weights if `weighted`, or else of weight times return.
        sample_size, mean_weight: for each cell. The latter would be 1 if the data were plenty.
        start_returns, start_logs: for each episode, its return and the log of its weight.
    """

    def __init__(self, study: Study, rewards: Callable[[Episodes], Floats], form: Form, weighted: bool) -> None:
        self._study, self._rewards, self._form, self._weighted = study, rewards, form, weighted
        self._shifts = np.zeros(cell_count(study))
        if not self._read():
            self._shifts = self._largest_logs()
            self._read()
        counts, totals, squares = self._weights.T
        self.visits, self.sample_size = counts, totals**2 / np.maximum(squares, 1e-300)
        with np.errstate(over="ignore", divide="ignore"):
            self.mean_weight = np.exp(np.log(totals / np.maximum(counts, 1)) + self._shifts)

    def shortfall(self) -> Floats:
        """The share of the target's episodes that the weights show, beyond chance, to be absent from the log."""
        relative_error = np.sqrt(np.maximum(1 / np.maximum(self.sample_size, 1) - 1 / np.maximum(self.visits, 1), 0))
        found = np.maximum(1 - np.minimum(self.mean_weight, 1) * (1 + 2.5 * relative_error), 0)
        return np.where((self.sample_size < 5) & (self.sample_size < self.visits / 2), 1, found)

    def _returns(self, chunk: Episodes) -> Iterator[tuple[FirstVisits, Floats, Floats]]:
        ratios = self._study.ratios(chunk)
        with np.errstate(divide="ignore"):
            logs = np.log(ratios)
        returns, later = np.empty(chunk.steps), np.empty(chunk.steps)
        settings = self._study.question.gamma, FORMS.index(self._form)
        _backward(frozen(self._rewards(chunk), np.float64), ratios, logs, chunk.numbers, *settings, returns, later)
        for visits in first_visits(self._study, chunk):
            found, weights = returns.take(visits.steps), later.take(visits.steps)
            if visits.from_own:
                weights += logs.take(visits.steps)
                if self._form == "per-decision":
                    found *= ratios.take(visits.steps)
            yield visits, found, weights

    def _read(self) -> bool:
        """Sum everything up. Returns False if the weights need shifting first."""
        size, shifted, safe = len(self._shifts), self._shifts.any(), True
        self.moments, self._weights = Moments(size), np.zeros((size, 3))
        starts: list[Floats] = []

        def read(chunk: Episodes) -> list[Commit]:
            nonlocal safe
            found = []
            for visits, returns, logs in self._returns(chunk):
                extreme = logs.max(initial=0) > _SAFE_LOG or (
                    logs.min(initial=0) < -_SAFE_LOG and (logs[logs < -_SAFE_LOG] > -np.inf).any()
                )
                safe &= bool(shifted or not extreme)
                with np.errstate(over="ignore", invalid="ignore"):
                    weights = np.exp(logs - self._shifts[visits.cells] if shifted else logs)
                    if not self._weighted and self._form != "per-decision":
                        returns = np.where(returns == 0, 0, returns * (np.exp(logs) if shifted else weights))
                units = frozen(chunk.numbers.take(visits.steps), np.uint32)
                found.append((Visits(0, visits.cells, returns, weights if self._weighted else EQUAL, units), weights))
            commits: list[Commit] = [partial(starts.append, np.stack([returns, logs]))]
            commits += [partial(self.moments.add, visits, chunk.first) for visits, _ in found]
            return commits + [partial(_add_weights, self._weights, visits.cells, weights) for visits, weights in found]

        read_chunks(self._study.log, read)
        self.start_returns, self.start_logs = np.hstack(starts)
        return safe

    def _largest_logs(self) -> Floats:
        largest = np.full(len(self._shifts), -np.inf)

        def read(chunk: Episodes) -> list[Commit]:
            return [partial(np.maximum.at, largest, visits.cells, logs) for visits, _, logs in self._returns(chunk)]

        read_chunks(self._study.log, read)
        return np.where(np.isfinite(largest), largest, 0) + 1e-300


def support(fitted: FittedModel) -> Support:
    """The diagnostics, from the weights of whole episodes."""
    study, logs = fitted.study, np.empty(len(fitted.study.log))

    def read(chunk: Episodes) -> list[Commit]:
        _log_products(study.ratios(chunk), chunk.offsets, logs[chunk.first :])
        return []

    read_chunks(study.log, read)
    top = logs.max()
    if top == -np.inf:
        return Support(0.0, 0.0, 0.0, fitted.unsupported_share)
    weights = np.exp(logs - top)
    with np.errstate(over="ignore"):
        mean, largest = np.exp([top + np.log(weights.mean()), top])
    return Support(
        float(weights.sum() ** 2 / (weights**2).sum()), float(mean), float(largest), fitted.unsupported_share
    )


@kernel
def _backward(
    rewards: Floats,
    ratios: Floats,
    logs: Floats,
    numbers: Codes,
    gamma: float,
    form: int,
    returns: Floats,
    later: Floats,
) -> None:
    """For each step, its return, and the log of the weight that the later steps give it."""
    for t in range(len(rewards) - 1, -1, -1):
        if t + 1 == len(rewards) or numbers[t + 1] != numbers[t]:
            returns[t], later[t] = rewards[t], 0.0
            continue
        whole = logs[t + 1] + later[t + 1]
        later[t], passed_on = whole, gamma  # Eq. 5.3.
        if form and gamma < 1:
            # With the chance 1 − γ the return stops here, and later ratios do not matter (eq. 5.10).
            fading = np.exp(-abs(whole))
            stops, goes_on = ((1 - gamma) * fading, gamma) if whole > 0 else (1 - gamma, gamma * fading)
            if gamma:
                later[t], passed_on = max(whole, 0.0) + np.log(stops + goes_on), goes_on / (stops + goes_on)
            else:
                later[t] = 0.0
        if form == 2:
            passed_on = gamma * ratios[t + 1]  # Eq. 5.15.
        returns[t] = rewards[t] + (passed_on * returns[t + 1] if passed_on else 0.0)


@kernel
def _add_weights(sums: Floats, cells: Codes, weights: Floats) -> None:
    for i in range(len(cells)):
        sums[cells[i], 0] += 1
        sums[cells[i], 1] += weights[i]
        sums[cells[i], 2] += weights[i] ** 2


@kernel
def _log_products(ratios: Floats, offsets: Integers, logs: Floats) -> None:
    for episode in range(len(offsets) - 1):
        product, log = 1.0, 0.0
        for t in range(offsets[episode], offsets[episode + 1]):
            product *= ratios[t]
            if product > 1e100 or 0 < product < 1e-100:
                product, log = 1.0, log + np.log(product)
        logs[episode] = log + np.log(product)
