"""Dynamic programming: values from a known model, with no sampling."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from vhat.data.chain import Chain
from vhat.data.question import LONGEST_HORIZON, Question
from vhat.errors import InputError, choice, count, fraction, listing, plural, positive
from vhat.features.encoder import Encoder, Linear
from vhat.inference.endless.runs import has_ends
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.linear.basis import initial_weights
from vhat.inference.linear.solving import least_squares_weights, solver, weighted_products
from vhat.inference.stepwise.initial import InitialValues, initial_values
from vhat.inference.task import Task
from vhat.methods.method import Predictor, Use
from vhat.numerics.graph import leading_to, without_rows
from vhat.numerics.long_run import LongRun
from vhat.numerics.solver import Solver
from vhat.numerics.sweeps import last, sweeps
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Flags, Floats
from vhat.runtime.progress import progress


@dataclass(frozen=True)
class DP(Predictor):
    """The solution of the Bellman equation (Sutton & Barto, eq. 4.4).

    With features, it is TD's fixed point under the policy's own visits (eq. 9.12), and its sweeps count all states
    alike (eq. 11.9).

    Args:
        sweeps: in place of the solution, this many synchronous expected updates (eq. 4.5).
        alpha: how far each sweep moves toward its target.
        init: the values, or with features the weights, that sweeps start from.
        solver, tolerance: under `optimize`, how to plan, and the proven error at which iteration may stop.
    """

    sweeps: int | None = None
    alpha: float = 1
    init: InitialValues = 0
    solver: Literal["auto", "value-iteration", "policy-iteration"] = "auto"
    tolerance: float = 1e-8

    needs_model = True

    def __post_init__(self) -> None:
        choice("solver", self.solver, ("auto", "value-iteration", "policy-iteration"))
        positive("tolerance", self.tolerance)
        if self.sweeps is not None:
            object.__setattr__(self, "sweeps", count("sweeps", self.sweeps, least=0, most=10 * LONGEST_HORIZON))
        if fraction("alpha", self.alpha, zero=False) < 1 and self.sweeps is None:
            raise InputError("DP's alpha applies to sweeps. Give their number too, or leave it out.")

    @property
    def refusals(self) -> Mapping[Use, str]:
        no_episodes = "It works from the model, and reads no episodes. Leave that out."
        found = {
            Use.LOG: "It needs a known model, and a log has none. BatchTD solves the one that a log suggests.",
            Use.OTHER_POLICY: no_episodes,
            Use.EXECUTOR: no_episodes,
        }
        if self.sweeps is not None:
            found[Use.HORIZON] = "A horizon already fixes the number of sweeps. Leave out sweeps or horizon."
            found[Use.AVERAGE] = "Sweeps need not settle without discounting. Leave out sweeps."
        return found

    @property
    def is_batch(self) -> bool:
        return False

    def solve(self, chain: Chain, question: Question) -> Estimate:
        """The values of a model under a policy."""
        return self.estimate(Task.of_chain(chain, question)).estimate(self)

    def estimate(self, task: Task) -> Fit:
        assert task.chain is not None
        counts = EpisodeCounts(task.experience, task.question)
        if task.question.average:
            fit = _per_step(task.chain, counts)
        elif task.features:
            fit = self._linear(task.chain, counts, task.features)
        else:
            fit = self._table(task.chain, counts)
        if self.sweeps is None:
            fit = self.noting_unused(fit, ["init"], "the solution has no starting value. Give sweeps too.")
        return self.noting_unused(fit, ["solver", "tolerance"], "those are for optimize.")

    def _table(self, chain: Chain, counts: EpisodeCounts) -> Fit:
        model, question, unknown = chain.model, counts.question, chain.undefined
        if self.sweeps is not None or question.horizon:
            values, action_values = self._swept(chain, question)
        else:
            silent = unknown
            if question.needs_an_end:
                chain.require_finite_values()
                idle, trapped = chain.endless
                if trapped.any():
                    unknown = unknown | leading_to(chain.transitions, trapped)
                silent = unknown | idle
            values = Solver(question.gamma * without_rows(chain.transitions, silent)).solve(chain.rewards * ~silent)
            action_values = None
        values[unknown] = np.nan
        start = float((model.start * values)[model.start > 0].sum())
        if counts.actions:
            values = model.backed_up(values, question.gamma) if action_values is None else action_values
        values[model.only_ends] = 0
        fit = _as_fit(counts, chain.as_observed(values), start)
        fit = _noting_unknown(fit, chain, unknown, "lacks an entry or never ends")
        return fit.exact() if self.sweeps is None else fit

    def _swept(self, chain: Chain, question: Question) -> tuple[Floats, Floats | None]:
        """State values after some sweeps, and action values if they are asked for."""
        return last(self.each_sweep(chain, question))

    def each_sweep(self, chain: Chain, question: Question) -> Iterator[tuple[Floats, Floats | None]]:
        """The same as they are at first, and after each sweep."""
        model, gamma, rounds = chain.model, question.gamma, self.sweeps or question.horizon or 0
        values = (
            initial_values(0 if question.horizon else self.init, model.states, None)[model.observed, 0]
            * ~model.terminal
        )
        action_values = np.where(model.available, values[:, None], np.nan) if question.of == "actions" else None

        def sweep(before: tuple[Floats, Floats | None]) -> tuple[Floats, Floats | None]:
            values, action_values = before
            if action_values is not None:
                targets = model.backed_up(np.where(chain.undefined, np.nan, values), gamma)
                action_values = action_values + self.alpha * (targets - action_values)
            advance(1)
            return values + self.alpha * (chain.rewards + gamma * (chain.transitions @ values) - values), action_values

        with progress("Sweeping", rounds) as advance:
            yield from sweeps(sweep, (values, action_values), rounds, may_settle=self.sweeps is None)

    def _linear(self, chain: Chain, counts: EpisodeCounts, encoder: Encoder) -> Fit:
        model, question = chain.model, counts.question
        features, live = encoder(model.states)[model.observed], ~(model.only_ends | chain.undefined)
        if self.sweeps is None and question.needs_an_end:
            chain.require_finite_values()
        shares = chain.visits if self.sweeps is None else live / live.sum()
        weights, next_weights = self._weights(chain, question, features, shares)
        start = float((model.start * (features @ weights)).sum())
        if counts.actions:  # Each action's weights fit its backed-up values, wherever it is available.
            targets = np.nan_to_num(model.backed_up(features @ next_weights, question.gamma))
            by_action = zip(targets.T, (shares[:, None] * model.available).T, strict=True)
            weights = np.column_stack([least_squares_weights(features, *each) for each in by_action])
        values = np.where(model.available, features @ weights, np.nan) if counts.actions else features @ weights
        values[model.only_ends] = 0
        return replace(_as_fit(counts, chain.as_observed(values), start), function=Linear(encoder, weights))

    def _weights(self, chain: Chain, question: Question, features: Any, shares: Floats) -> tuple[Floats, Floats]:
        """The weights of the state values, and of those after one step."""
        own, totals = weighted_products(features, shares), features.T @ (shares * chain.rewards)
        onward = question.gamma * features.T @ (chain.transitions.multiply(shares[:, None]).tocsr() @ features)
        if question.horizon:
            solve, zeros = solver(own), np.zeros(len(totals))
            return last(sweeps(lambda w: (solve(totals + onward @ w[0]), w[0]), (zeros, zeros), question.horizon))
        if self.sweeps is None:
            weights = solver(own - onward)(totals)
            return weights, weights
        weights, matrix = initial_weights(self.init, features), own - onward
        for sweep in range(self.sweeps):
            weights += self.alpha * (totals - matrix @ weights)
            if not np.abs(weights).max() < 1e150:
                raise InputError(
                    f"The expected updates diverged, past 1e150 in {sweep:,} sweeps. Watch fewer, or use TDC."
                )
        return weights, weights


def _per_step(chain: Chain, counts: EpisodeCounts) -> Fit:
    """The gain and the bias (Puterman 1994, section 8.2), which are Cesàro limits where the chain is periodic."""
    model, ends = chain.model, chain.model.terminal.copy()
    ends[chain.state[model.ends[chain.outcomes]]] = True
    if len(reached := np.flatnonzero(ends & chain.reachable)):
        raise has_ends(f"an episode can end after the state {model.label(reached[0])!r}")
    unknown = chain.undefined | leading_to(chain.transitions, ends)
    long_run = LongRun(without_rows(chain.transitions, unknown))
    gains, values = long_run.average(chain.rewards), long_run.excess(chain.rewards)
    values[unknown] = np.nan
    if counts.actions:
        values = model.backed_up(values, 1.0) - gains[:, None]
    fit = _as_fit(counts, chain.as_observed(values), float(model.start @ gains)).exact()
    least, most = gains[~unknown].min(), gains[~unknown].max()
    if most - least > 1e-9 * np.abs(chain.rewards).max():
        fit = fit.noting(
            f"The reward per step depends on the first state, from {least:.4g} to {most:.4g}. "
            "Each differential value is relative to its own state's."
        )
    return _noting_unknown(fit, chain, unknown, "lacks an entry or may end")


def _noting_unknown(fit: Fit, chain: Chain, unknown: Flags, reason: str) -> Fit:
    if not len(states := np.flatnonzero(unknown & ~chain.model.only_ends)):
        return fit
    return fit.noting(
        f"{plural(len(states), 'state')} that episodes cannot reach, such as "
        f"{listing(map(chain.model.label, states), most=3)}, got no value: from there, the policy {reason}."
    )


def _as_fit(counts: EpisodeCounts, values: Floats, start: float) -> Fit:
    return Fit.without_intervals(counts, values, start, np.zeros(values.size), covers_unvisited=True)
