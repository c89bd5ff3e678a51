"""`DP` with features: where semi-gradient TD would go if it saw every outcome."""

from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.chain import Chain
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.features.basis import Basis, Linear
from vhat.inference.linear.least_squares import projected, solver
from vhat.methods.dp import DP
from vhat.results.estimate import Estimate, Interval


def expected(method: DP, chain: Chain, question: Question, features: Any) -> Estimate:
    """TD's fixed point under the policy's own visits (eq. 9.12), or sweeps that count all states alike (eq. 11.9)."""
    from scipy import sparse

    model, basis = chain.model, Basis(features, chain.model.states)
    if question.horizon or question.of == "actions":
        raise InputError("With features, DP gives state values with no horizon. Leave out of and horizon.")
    own, live = basis.matrix[model.observed], ~(model.only_ends | chain.undefined)
    if method.sweeps is None and question.needs_an_end:
        chain.require_finite_values()
    shares = chain.visits if method.sweeps is None else live / live.sum()
    errors = sparse.diags_array(shares) @ (sparse.eye_array(model.size) - question.gamma * chain.transitions)
    matrix, targets = projected(own, errors), own.T @ (shares * chain.rewards)
    if method.sweeps is None:
        weights = solver(matrix)(targets)
    else:
        weights = basis.initial(method.init)
        for sweep in range(method.sweeps):
            weights += method.alpha * (targets - matrix @ weights)
            if not np.abs(weights).max() < 1e150:
                raise InputError(
                    f"The expected updates diverged, past 1e150 in {sweep:,} sweeps. Watch fewer, or use TDC."
                )
    values = chain.as_observed(own @ weights * ~model.only_ends)
    blank, none = DP(sweeps=0).solve(chain, question), np.full(len(values), np.nan)
    start = Interval(float(model.start @ (own @ weights)))
    return replace(
        blank,
        values=values,
        low=none,
        high=none,
        start=start,
        method=str(method),
        function=Linear(basis.encoder, weights),
    )
