"""Products of importance ratios from each first visit on. They live in log space, where 2¹¹⁰⁰ is no trouble."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Commit, read_chunks
from vhat.data.question import Question
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.policies import Policies
from vhat.inference.sums import Moments
from vhat.inference.visits import EQUAL, visit_weights
from vhat.results.estimate import Support
from vhat.runtime.kernels import Codes, Floats, Integers, frozen, inlined, kernel, per_step
from vhat.targets.steps import Cells, Steps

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


def cell_count(policies: Policies) -> int:
    return (policies.target.size if policies.question.of == "actions" else len(policies.target)) + 1


def first_visits(policies: Policies, chunk: Episodes) -> list[FirstVisits]:
    of_states, start = policies.question.of == "states", cell_count(policies) - 1
    cells = chunk.state_codes if of_states else chunk.pair_codes()
    steps = np.flatnonzero(visit_weights(cells, chunk.numbers, "first", start) > 0)
    return [
        FirstVisits(steps, frozen(cells.take(steps), np.uint32), of_states),
        FirstVisits(chunk.start_steps, frozen(np.full(len(chunk.start_steps), start), np.uint32), True),
    ]


def at_stops(policies: Policies, values: Floats) -> Floats:
    """From rows of the states' values, rows for all stops, and last for the end."""
    return np.array([np.append(policies.log.with_onward(row), 0) for row in values])


class Weighted:
    """Each cell's first-visit returns with their weights, in one of the `FORMS`.

    Attributes:
        moments: of the returns under the weights if `weighted`, or else of weight times return.
        sample_size, mean_weight: for each cell. The latter would be 1 if the data were plenty.
        start_returns, start_logs: for each episode, its return and the log of its weight.
    """

    def __init__(
        self, policies: Policies, rests: Floats, form: Form, weighted: bool, counts_rewards: bool = True
    ) -> None:
        """`rests[steps left, state]` completes cut episodes. Its last row serves for any greater number of steps."""
        self._policies, self._rests, self._form, self._weighted = policies, at_stops(policies, rests), form, weighted
        self._counts_rewards = counts_rewards
        self._shifts = np.zeros(cell_count(policies))
        if not self._read():
            self._shifts = self._largest_logs()
            self._read()
        counts, totals, squares = self._weights.T
        self.visits, self.sample_size = counts, totals**2 / np.maximum(squares, 1e-300)
        with np.errstate(over="ignore", divide="ignore"):
            self.mean_weight = np.exp(np.log(totals / np.maximum(counts, 1)) + self._shifts)

    @classmethod
    def of_rewards(cls, policies: Policies) -> "Weighted":
        """The weights that bear on the rewards which were seen."""
        return cls(policies, np.zeros((1, len(policies.target))), "discounting-aware", weighted=True)

    def shortfall(self) -> Floats:
        """The share of the target's episodes that the weights show, beyond chance, to be absent from the log."""
        relative_error = np.sqrt(np.maximum(1 / np.maximum(self.sample_size, 1) - 1 / np.maximum(self.visits, 1), 0))
        found = np.maximum(1 - np.minimum(self.mean_weight, 1) * (1 + 2.5 * relative_error), 0)
        return np.where((self.sample_size < 5) & (self.sample_size < self.visits / 2), 1, found)

    def _returns(self, chunk: Episodes) -> Iterator[tuple[FirstVisits, Floats, Floats]]:
        ratios = self._policies.ratios(chunk)
        with np.errstate(divide="ignore"):
            logs = np.log(ratios)
        question, form = self._policies.question, FORMS.index(self._form)
        steps = Cells.of(self._policies.experience, Question()).steps(chunk, question.discounts(chunk))
        steps = steps if self._counts_rewards else steps._replace(rewards=frozen(0 * steps.rewards, np.float64))
        if not question.horizon:
            returns, later = np.empty(chunk.steps), np.empty(chunk.steps)
            _backward(steps, ratios, logs, self._rests[0], form, returns, later)
        for visits in first_visits(self._policies, chunk):
            if question.horizon:
                found, weights = np.empty((2, len(visits.steps)))
                firsts = frozen(visits.steps, np.int64)
                _within_horizon(steps, ratios, logs, self._rests, form, question.horizon, firsts, found, weights)
            else:
                found, weights = returns.take(visits.steps), later.take(visits.steps)
            if visits.from_own:
                weights += logs.take(visits.steps)
                if self._form == "per-decision":
                    found *= ratios.take(visits.steps)
            yield visits, found, weights

    def _read(self) -> bool:
        """Sum everything up. Returns False if the weights need shifting first."""
        size, shifted, safe = len(self._shifts), self._shifts.any(), True
        self.moments, self._weights = Moments(size, self._policies.has_heavy_rewards), np.zeros((size, 3))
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
                episodes = frozen(chunk.numbers.take(visits.steps) + np.uint32(chunk.first), np.uint32)
                counted = weights if self._weighted else EQUAL
                found.append((self._policies.visits(visits.cells, returns, counted, episodes), weights))
            commits: list[Commit] = [partial(starts.append, np.stack([returns, logs]))]
            commits += [partial(self.moments.add, visits, 0) for visits, _ in found]
            return commits + [partial(_add_weights, self._weights, visits.cells, weights) for visits, weights in found]

        read_chunks(self._policies.log, read)
        self.start_returns, self.start_logs = np.hstack(starts)
        return safe

    def _largest_logs(self) -> Floats:
        largest = np.full(len(self._shifts), -np.inf)

        def read(chunk: Episodes) -> list[Commit]:
            return [partial(np.maximum.at, largest, visits.cells, logs) for visits, _, logs in self._returns(chunk)]

        read_chunks(self._policies.log, read)
        return np.where(np.isfinite(largest), largest, 0) + 1e-300


def support(fitted: FittedModel) -> Support:
    """The diagnostics, from the weights of whole episodes, or of their steps within the horizon."""
    policies, logs = fitted.policies, np.empty(len(fitted.policies.log))

    def read(chunk: Episodes) -> list[Commit]:
        _log_products(
            policies.ratios(chunk), chunk.offsets, policies.question.horizon or chunk.steps, logs[chunk.first :]
        )
        return []

    read_chunks(policies.log, read)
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
    steps: Steps, ratios: Floats, logs: Floats, rests: Floats, form: int, returns: Floats, later: Floats
) -> None:
    """For each step, its return, and the log of the weight that the later steps give it."""
    for t in range(len(returns) - 1, -1, -1):
        if steps.continues[t]:
            returns[t], later[t] = _step_back(steps, t, ratios, logs, form, returns[t + 1], later[t + 1])
        else:
            returns[t], later[t] = steps.rewards[t] + per_step(steps.discounts, t) * rests[steps.next_cells[t]], 0.0


@kernel
def _within_horizon(
    steps: Steps,
    ratios: Floats,
    logs: Floats,
    rests: Floats,
    form: int,
    horizon: int,
    firsts: Integers,
    returns: Floats,
    later: Floats,
) -> None:
    """The same for the windows that begin at some steps."""
    for i, first in enumerate(firsts):
        last = first
        while steps.continues[last] and last + 1 < first + horizon:
            last += 1
        left = first + horizon - last - 1
        rest = rests[min(left, len(rests) - 1), steps.next_cells[last]] if left else 0.0
        following, log = steps.rewards[last] + per_step(steps.discounts, last) * rest, 0.0
        for t in range(last - 1, first - 1, -1):
            following, log = _step_back(steps, t, ratios, logs, form, following, log)
        returns[i], later[i] = following, log


@inlined
def _step_back(
    steps: Steps, t: int, ratios: Floats, logs: Floats, form: int, following: float, later: float
) -> tuple[float, float]:
    """Step t's return and log weight, from those of the next step."""
    gamma, whole = per_step(steps.discounts, t), logs[t + 1] + later
    later, passed_on = whole, gamma  # Eq. 5.3.
    if form and gamma < 1:
        # With the chance 1 − γ the return stops here, and later ratios do not matter (eq. 5.10).
        fading = np.exp(-abs(whole))
        stops, goes_on = ((1 - gamma) * fading, gamma) if whole > 0 else (1 - gamma, gamma * fading)
        if gamma:
            later, passed_on = max(whole, 0.0) + np.log(stops + goes_on), goes_on / (stops + goes_on)
        else:
            later = 0.0
    if form == 2:
        passed_on = gamma * ratios[t + 1]  # Eq. 5.15.
    return steps.rewards[t] + (passed_on * following if passed_on else 0.0), later


@kernel
def _add_weights(sums: Floats, cells: Codes, weights: Floats) -> None:
    for i in range(len(cells)):
        sums[cells[i], 0] += 1
        sums[cells[i], 1] += weights[i]
        sums[cells[i], 2] += weights[i] ** 2


@kernel
def _log_products(ratios: Floats, offsets: Integers, most: int, logs: Floats) -> None:
    for episode in range(len(offsets) - 1):
        product, log = 1.0, 0.0
        for t in range(offsets[episode], min(offsets[episode + 1], offsets[episode] + most)):
            product *= ratios[t]
            if product > 1e100 or 0 < product < 1e-100:
                product, log = 1.0, log + np.log(product)
        logs[episode] = log + np.log(product)
