"""Dynamic programming: values from a known model, with no sampling."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vhat.data.chain import Chain
from vhat.data.question import LONGEST_HORIZON, Question
from vhat.errors import InputError, choice, count, fraction, listing, plural, positive
from vhat.inference.stepwise.initial import InitialValues, initial_values
from vhat.methods.method import Method
from vhat.numerics.graph import leading_to, without_rows
from vhat.numerics.solver import Solver
from vhat.results.estimate import Estimate, Interval
from vhat.runtime.kernels import Floats
from vhat.runtime.progress import progress


@dataclass(frozen=True)
class DP(Method):
    """The solution of the Bellman equation (Sutton & Barto, eq. 4.4).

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

    def __post_init__(self) -> None:
        choice("solver", self.solver, ("auto", "value-iteration", "policy-iteration"))
        positive("tolerance", self.tolerance)
        if self.sweeps is not None:
            object.__setattr__(self, "sweeps", count("sweeps", self.sweeps, least=0, most=10 * LONGEST_HORIZON))
        if fraction("alpha", self.alpha, zero=False) < 1 and self.sweeps is None:
            raise InputError("DP's alpha applies to sweeps. Give their number too, or leave it out.")

    def solve(self, chain: Chain, question: Question) -> Estimate:
        """Answer the question for a model under a policy."""
        model, notes = chain.model, []
        unknown = chain.undefined
        if self.sweeps is not None and question.horizon:
            raise InputError("A horizon already fixes the number of sweeps. Leave out sweeps or horizon.")
        if self.sweeps is not None or question.horizon:
            values, action_values = _swept(chain, question, self)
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
        if actions := question.actions_of(model):
            values = model.backed_up(values, question.gamma) if action_values is None else action_values
        values[model.only_ends] = 0
        if (unknown := unknown & ~model.only_ends).any():
            notes.append(
                f"{plural(int(unknown.sum()), 'state')} that episodes cannot reach, such as "
                f"{listing(map(model.label, np.flatnonzero(unknown)), most=3)}, got no value: from there, "
                "the policy lacks an entry or never ends."
            )
        values = chain.as_observed(values)
        exact = self.sweeps is None
        bound = values if exact else np.full(values.shape, np.nan)
        return Estimate(
            state_labels=model.states,
            action_labels=actions,
            values=values,
            low=bound,
            high=bound,
            visits=np.zeros(values.shape, np.int64),
            start=Interval(start, start, start) if exact else Interval(start),
            question=question,
            method=str(self),
            notes=tuple(notes),
        )


def _swept(chain: Chain, question: Question, method: DP) -> tuple[Floats, Floats | None]:
    """State values after some sweeps, and action values if they are asked for."""
    model, gamma = chain.model, question.gamma
    sweeps, alpha = method.sweeps or question.horizon or 0, method.alpha
    values = (
        initial_values(0 if question.horizon else method.init, model.states, None)[model.observed, 0] * ~model.terminal
    )
    action_values = np.where(model.available, values[:, None], np.nan) if question.of == "actions" else None
    with progress("Sweeping", sweeps) as advance:
        for _ in range(sweeps):
            if action_values is not None:
                action_values += alpha * (
                    model.backed_up(np.where(chain.undefined, np.nan, values), gamma) - action_values
                )
            values += alpha * (chain.rewards + gamma * (chain.transitions @ values) - values)
            advance(1)
    return values, action_values
