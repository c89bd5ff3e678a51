"""The target policy's values in the model that the counts fit, and how much of them the log never showed."""

from functools import cached_property

import numpy as np

from vhat.errors import InputError
from vhat.inference.off_policy.counts import Counts
from vhat.inference.off_policy.policies import Study
from vhat.numerics.graph import endless, without_rows
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Floats


class FittedModel:
    """Tabular fitted Q evaluation, with a guess wherever the log is silent.

    An action that was never taken in a state is guessed to be like those that were. A state with no step of
    its own, or without discounting one in a loop that the log never leaves, is guessed to be average.

    Attributes:
        mix: the weight of each action that was taken, which is the target's where all of its actions were.
        missing: the target's probability on what is only guessed, in each state.
    """

    def __init__(self, study: Study, counts: Counts) -> None:
        self.study, self.counts, gamma = study, counts, study.question.gamma
        taken, visits = counts.taken > 0, counts.taken.sum(axis=1, keepdims=True)
        self.missing = (study.target * ~taken).sum(axis=1)
        # A rare action that did turn up also stands for those that did not (Horvitz and Thompson).
        turns_up = -np.expm1(visits * np.log1p(-np.clip(study.chances, 1e-12, 1 - 1e-12)))
        mix = study.target * taken / np.where(taken & (self.missing[:, None] > 0), turns_up, 1)
        mix = np.where(mix.any(axis=1, keepdims=True), mix, counts.taken)
        self.mix = mix / np.maximum(mix.sum(axis=1, keepdims=True), 1e-300)

        chain = counts.under(self.mix)
        rewards = (self.mix * counts.backed_up(np.zeros(len(mix)), 0)).sum(axis=1)
        blank = visits[:, 0] == 0
        self.trapped = idle = np.zeros(len(mix), bool)
        if gamma == 1:
            idle, self.trapped = endless(chain, chain.sum(axis=1) < 1 - 1e-11, rewards != 0)
        blank |= self.trapped
        self.missing[blank] = 1
        self.chain = gamma * without_rows(chain, blank | idle)
        self.solver = Solver(self.chain)
        earned, guessed = self.solver.solve(np.column_stack([rewards * ~blank, blank])).T
        average = (visits[:, 0] * earned).sum() / max((visits[:, 0] * (1 - guessed)).sum(), 1e-9)
        self.values = earned + guessed * average
        self.action_values = np.where(taken, counts.backed_up(self.values, gamma), self.values[:, None])

    def require_finite_values(self) -> None:
        """Refuse a target that the log shows, beyond chance, to go round for ever."""
        if self.trapped.any():
            known = self.trapped & ((self.study.target * (self.counts.taken == 0)).sum(axis=1) == 0)
            evidence = (self.counts.taken * (self.study.target > 0)).sum(axis=1) * known
            if (self.study.start_shares * self.exposure(1.0 * self.trapped)).sum() > 0.9 and known[self.trapped].all():
                raise InputError(
                    f"By the log, this policy never gets from the state {self.study.log.states[evidence.argmax()]!r} "
                    "to an end, so with gamma = 1 it has no finite value. Use a gamma below 1."
                )

    def exposure(self, missing: Floats) -> Floats:
        """From each state, the discounted chance of coming to something that is `missing`."""
        if not missing.any():
            return missing
        return np.clip(Solver(self.chain * (1 - missing)[:, None]).solve(missing, 1e-8), 0, 1)

    @cached_property
    def unsupported_share(self) -> float:
        """The share of the target's visits that fall on actions which the log never took there."""
        if not self.missing.any():
            return 0.0
        totals = self.solver.solve(np.column_stack([self.missing, np.ones(len(self.missing))]), 1e-8)
        unsupported, visits = (self.study.start_shares[:, None] * totals).sum(axis=0)
        return float(unsupported / (visits or 1))

    def by_cell(self, by_state: Floats, by_pair: Floats) -> Floats:
        """What the question asks for, and after that the start's average of `by_state`."""
        asked = by_pair if self.study.question.of == "actions" else by_state
        return np.append(asked, (self.study.start_shares * by_state).sum())

    def exposure_by_cell(self, missing: Floats) -> Floats:
        by_state, counts = self.exposure(missing), self.counts
        onward = self.study.question.gamma * (counts.onward @ by_state).reshape(counts.taken.shape)
        return self.by_cell(by_state, np.where(counts.taken > 0, onward / np.maximum(counts.taken, 1), 1))
