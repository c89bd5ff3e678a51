"""What a policy does in each state, and which other actions are just as good."""

from typing import Any, NamedTuple

import numpy as np

from vhat.data.model import Model
from vhat.data.policy import Listed
from vhat.data.timed_policy import TimedPolicy
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Flags, Floats

_ROUNDING = 1e-9


class Choices(NamedTuple):
    """`taken` and `tied` have a row for each state and a column for each of the actions in `names`."""

    names: list[Any]
    taken: Flags
    tied: Flags
    is_random: bool = False

    @classmethod
    def of(cls, estimate: Estimate, policy: Any = None, model: Model | None = None) -> "Choices | None":
        """A listed policy's likeliest actions, with the whole horizon left. Without one, the best by the estimate.

        State values give no choices.
        """
        actions, values = estimate.action_labels, estimate.values
        if not actions:
            return None
        ranked = np.where(np.isnan(values), -np.inf, values)
        taken = np.arange(len(actions)) == ranked.argmax(axis=1)[:, None]
        acts, is_random = ~np.isnan(values).all(axis=1), False
        if isinstance(policy, Listed):
            chances = _chances(policy, estimate)
            taken = (chances > 0) & (chances >= chances.max(axis=1, keepdims=True) - _ROUNDING)
            is_random = bool(((chances > 0) & ~taken).any())
        if model is not None and model.fully_observed and not estimate.episode_count:
            acts &= ~model.only_ends
        else:  # An end has no visits, and values of 0.
            acts &= (values != 0).any(axis=1) | (estimate.visits > 0).any(axis=1)
        taken &= acts[:, None]

        worth = np.where(taken, ranked, -np.inf).max(axis=1, keepdims=True)
        # A plan's interval is its error bound. A learned value ties only if it is the same number.
        error = 0 if estimate.episode_count else np.nan_to_num(estimate.high - estimate.low, posinf=0)
        tied = ~taken & np.isfinite(worth) & (np.abs(values - worth) <= error + _ROUNDING * np.abs(worth))
        names = [actions.meanings[each] if actions.meanings else each for each in actions]
        return cls(names, taken, tied, is_random)

    @property
    def noun(self) -> str:
        """What is shown of the policy."""
        return "likeliest action" if self.is_random else "action"

    def among(self, states: list[int]) -> "Choices":
        return self._replace(taken=self.taken[states], tied=self.tied[states])

    def words(self, state: int) -> str:
        """Such as "left", or "left (or right)" where right ties with it."""
        taken, tied = (self._listed(flags[state]) for flags in (self.taken, self.tied))
        return f"{taken} (or {tied})" if tied else taken

    def _listed(self, flags: Flags) -> str:
        names = [str(self.names[action]) for action in np.flatnonzero(flags)]
        return ", ".join(names) if len(names) <= 3 else f"{names[0]}, {names[1]}, {len(names) - 2} more"


def _chances(policy: Any, estimate: Estimate) -> Floats:
    """The policy's probabilities, in the order of the estimate's states and actions."""
    if isinstance(policy, TimedPolicy):
        sure = 1.0 * (policy.chosen[-1][:, None] == np.arange(len(policy.actions)))
        table = sure if policy.probabilities is None else policy.probabilities[-1]
    else:
        table = policy.probabilities
    rows = [policy.states.code(state, "The estimate") for state in estimate.states]
    columns = [policy.actions.code(action, "The estimate") for action in estimate.actions or ()]
    return table[np.ix_(rows, columns)]
