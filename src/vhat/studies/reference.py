"""What candidates are scored against: exact values, or the returns of other episodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.control.optimal import optimal
from vhat.data.chain import Chain
from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.measurements import rarely_repeats
from vhat.data.model import Model
from vhat.data.probabilities import numbers
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.features.encoder import as_argument
from vhat.inference.batch.solving import Usable
from vhat.inference.stepwise.initial import initial_values
from vhat.inference.visits import Rule
from vhat.methods.dp import DP
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Floats
from vhat.targets.returns import lambda_returns
from vhat.targets.steps import state_steps


@dataclass(frozen=True, eq=False)
class Reference:
    """`values` of `states`, their `variances`, and `weights` that sum to 1."""

    states: Labels
    values: Floats
    variances: Floats
    weights: Floats
    basis: str

    @classmethod
    def exact(cls, chain: Chain, question: Question) -> "Reference":
        """Every state that episodes can visit counts alike, as in the book."""
        model, values = chain.model, DP().solve(chain, question).values
        counted = model.by_observation(chain.reachable) > 0
        return cls(
            model.states, np.where(counted, values, 0), np.zeros(len(values)), counted / counted.sum(), "exact DP"
        )

    @classmethod
    def optimal(cls, model: Model, question: Question) -> "Reference":
        """q*, flattened. Every available action counts alike, in every state that some policy can visit."""
        q = optimal(DP(), model, question)[1].values
        visited = model.by_observation(Chain(model, None).reachable & ~model.only_ends) > 0
        counted = (visited[:, None] & np.isfinite(q)).ravel()
        values = np.where(counted, q.ravel(), 0)
        return cls(
            model.states, values, np.zeros(q.size), counted / counted.sum(), "the best action values, by exact DP"
        )

    @classmethod
    def from_returns(cls, log: Episodes, question: Question, basis: str) -> "Reference":
        """States count by their visits. Only those seen in two episodes show how noisy their returns are."""
        size = len(log.states)
        if rarely_repeats(log.states, log.steps):
            usable = log.ended[log.numbers]
            if not usable.any():
                raise InputError("No episode ends, and no state repeats, so there are no returns to score against.")
            returns = lambda_returns(state_steps(log, question), np.zeros(2 * size), 1.0)
            counts, sums = (np.bincount(log.state_codes, each * usable, size) for each in (1.0, returns))
            basis += ", whose own noise is included, since states do not repeat"
            return cls(log.states, sums / np.maximum(counts, 1), np.zeros(size), counts / counts.sum(), basis)
        data = Usable(log, question, [Rule(lam=1.0)])
        landmark = data.followed_up()[0] if data.needs_follow_up else None
        mc = landmark.measured if landmark else data.solved(compared=False)[0]
        values = (landmark or mc).values[:size]
        assert mc.moments is not None
        visits = (mc.weight * (mc.moments.units > 1))[:size]
        if not visits.any():
            raise InputError("No state turns up in two of the episodes to score against. Give more episodes.")
        variances = mc.spread.variance(mc.coupling)[:size]
        return cls(log.states, values, variances, visits / visits.sum(), f"{basis}, less their noise")

    @property
    def noise(self) -> float:
        """The squared error that even the true values would show."""
        return float((self.weights * self.variances).sum())

    def squared_error(self, values: Floats) -> Any:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(self.weights > 0, self.weights * (values - self.values) ** 2, 0).sum(axis=-1) - self.noise

    def figures(self, errors: Floats, values: Floats, overlap: float = 1) -> dict[str, float]:
        """The root-mean-square error with its interval, its bias and its variance, from each run's error and values.

        `overlap` is the share of their full variance that the runs show, which is below 1 if they share episodes.
        """
        with np.errstate(invalid="ignore", over="ignore"):
            scored = self.weights > 0
            weights, values = self.weights[scored], values[:, scored]
            mean, variance = errors.mean(), (weights * values.var(axis=0)).sum() / overlap
            gaps = values.mean(axis=0) - self.values[scored]
            of_reference = 4 * ((weights * gaps) ** 2 * self.variances[scored]).sum()
            margin = 1.96 * np.sqrt(errors.var() / np.float64(len(errors) - 1) + of_reference)
            squares = [mean, mean - variance, mean - margin, mean + margin]
            rmse, bias, low, high = np.sqrt(np.maximum(squares, 0)).tolist()
        return {"rmse": rmse, "bias": bias, "variance": float(variance), "low": low, "high": high}

    def guess(self, method: object) -> Floats:
        """What a method is taken to say about a state that it has not seen."""
        return initial_values(getattr(method, "init", 0), self.states, None)[:, 0]

    def of_estimate(self, estimate: Estimate) -> Floats:
        """An estimate's values for these states, with NaN where it has none."""
        if estimate.state_labels is self.states:
            return estimate.values
        return np.asarray(estimate.predict(self.states))

    def of_given(self, given: Any) -> Floats:
        """The user's own values: an estimate, a function of the state, a dict or an array."""
        if isinstance(given, Estimate):
            return np.nan_to_num(self.of_estimate(given))
        if not callable(given):
            return initial_values(given, self.states, None)[:, 0]
        values, scored = np.zeros(len(self.states)), np.flatnonzero(self.weights)
        seen = (as_argument(self.states[code]) for code in scored)
        values[scored] = numbers([np.ravel(given(each))[0] for each in seen], "A candidate's values")
        return values
