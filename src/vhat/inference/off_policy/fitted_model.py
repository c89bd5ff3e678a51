"""The target policy's values in the model that the counts fit, and how much of them the log never showed."""

from functools import cached_property

import numpy as np

from vhat.data.shards import in_memory_log
from vhat.errors import InputError
from vhat.inference.off_policy.pair_counts import PairCounts
from vhat.inference.off_policy.policies import Policies
from vhat.inference.off_policy.traps import without_false_traps
from vhat.numerics import sweeps
from vhat.numerics.graph import Sparse, endless, without_rows
from vhat.numerics.policy_tables import as_shares
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Flags, Floats

_BEYOND_CHANCE = 2.5
"""In standard errors."""


class FittedModel:
    """Tabular fitted Q evaluation, with a guess wherever the log is silent.

    An action that was never taken in a state is guessed to be like those that were. A state with no step of
    its own, or without discounting one in a loop that the log never leaves, is guessed to be average.
    A loop that may be due to chance gets a way out: see `without_false_traps`.
    """

    def __init__(self, policies: Policies, counts: PairCounts) -> None:
        self.policies, self.logged, self.question = policies, policies.logged, policies.question
        self._counted, self.visits = counts, counts.taken.sum(axis=1)

    @cached_property
    def _mended(self) -> tuple[PairCounts, Flags]:
        """The counts with a way out of each false trap, and the states and actions that were given one."""
        if self.policies.generalises:
            return self._counted, np.zeros(self.mix.shape, bool)
        return without_false_traps(self._counted, self.mix)

    @property
    def counts(self) -> PairCounts:
        return self._mended[0]

    @cached_property
    def mix(self) -> Floats:
        """The target policy among the actions that were taken. It is the target itself where all its actions were."""
        taken, target = self._counted.taken > 0, self.policies.target
        lacks_some = (target * ~taken).any(axis=1, keepdims=True)
        # A rare action that did turn up also stands for those that did not (Horvitz and Thompson).
        turns_up = -np.expm1(self.visits[:, None] * np.log1p(-np.clip(self.logged.chances, 1e-12, 1 - 1e-12)))
        mix = target * taken / np.where(taken & lacks_some, turns_up, 1)
        mix = np.where(mix.any(axis=1, keepdims=True), mix, self._counted.taken)
        return as_shares(mix)

    @cached_property
    def missing_pairs(self) -> Flags:
        """The states and actions whose values are only guessed."""
        if self.policies.generalises:
            return self.logged.avoided | ~self.counts.taken.any(axis=0)
        return (self.counts.taken == 0) | self._mended[1]

    @cached_property
    def missing(self) -> Floats:
        """The target's probability, in each state, on what is only guessed."""
        missing = (self.policies.target * self.missing_pairs).sum(axis=1)
        if not self.policies.generalises:
            return np.where(self.blank, 1, missing)
        # Where states hardly repeat, only ratios that average under 1 can show that some actions are never taken.
        ratios = self.policies.ratios(in_memory_log(self.policies.experience))
        absent = 1 - ratios.mean() - _BEYOND_CHANCE * ratios.std() / np.sqrt(len(ratios))
        unexplained = absent - (missing * self.visits).sum() / self.visits.sum()
        return np.minimum(missing + (unexplained if unexplained > 1e-9 else 0), 1)

    @cached_property
    def trapped(self) -> Flags:
        """Without discounting, the states in a loop that earns rewards, and that the log never leaves."""
        return self._endless[1]

    @cached_property
    def blank(self) -> Flags:
        """The states about which the model knows nothing."""
        return (self.visits == 0) | self.trapped

    @cached_property
    def chain(self) -> Sparse:
        """The discounted chance of going on from state to state."""
        return self.question.gamma * without_rows(self._undiscounted, self.blank | self._endless[0])

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.chain)

    @cached_property
    def by_steps_left(self) -> Floats:
        """The values with 0, 1, 2, … steps to go. The last row serves for more, and is all there is with no horizon."""
        if self.question.horizon:
            swept = sweeps.sweeps(self._sweep, (np.zeros(len(self.visits)),), self.question.horizon)
            return sweeps.by_steps_left(values for (values,) in swept)
        earned, guessed = self.solver.solve(np.column_stack([self._rewards * ~self.blank, self.blank])).T
        average = (self.visits * earned).sum() / max((self.visits * (1 - guessed)).sum(), 1e-9)
        return (earned + guessed * average)[None]

    @property
    def values(self) -> Floats:
        return self.by_steps_left[-1]

    @property
    def next_values(self) -> Floats:
        """The values after one step."""
        return self.by_steps_left[max(len(self.by_steps_left) - 2, 0)]

    @cached_property
    def action_values(self) -> Floats:
        return self.backed_up(self.next_values, self.values)

    def backed_up(self, next_values: Floats, guesses: Floats) -> Floats:
        """Action values from the next states' values. An action that was never taken gets its state's guess."""
        return np.where(
            self.counts.taken > 0, self.counts.backed_up(next_values, self.question.gamma), guesses[:, None]
        )

    def require_finite_values(self) -> None:
        """Refuse a target that the log shows, beyond chance, to go round for ever."""
        if self.policies.generalises or not self.trapped.any():
            return
        target, taken = self.policies.target, self.counts.taken
        # The log shows a trap only if it has tried every action that the target takes there.
        is_shown = self.trapped & ((target * (taken == 0)).sum(axis=1) == 0)
        chance_of_a_trap = (self.logged.start_shares * self.exposure(self.trapped.astype(float))).sum()
        if chance_of_a_trap > 0.9 and is_shown[self.trapped].all():
            evidence = (taken * (target > 0)).sum(axis=1) * is_shown
            raise InputError(
                f"By the log, this policy never gets from the state {self.logged.states[evidence.argmax()]!r} "
                "to an end, so with gamma = 1 it has no finite value. Use a gamma below 1."
            )

    def exposure(self, missing: Floats) -> Floats:
        """From each state, the discounted chance of coming to something that is `missing`."""
        if not missing.any():
            return missing
        return np.clip(self._total(self.chain * (1 - missing)[:, None], missing), 0, 1)

    @cached_property
    def unsupported_share(self) -> float:
        """The share of the target's visits that fall on actions which the log never took there."""
        if not self.missing.any():
            return 0.0
        totals = self._total(self.chain, np.column_stack([self.missing, np.ones(len(self.missing))]))
        unsupported, visits = (self.logged.start_shares[:, None] * totals).sum(axis=0)
        return float(unsupported / (visits or 1))

    def by_cell(self, by_state: Floats, by_pair: Floats) -> Floats:
        """What the question asks for, and after that the start's average of `by_state`."""
        asked = by_pair if self.question.of == "actions" else by_state
        return np.append(asked, (self.logged.start_shares * by_state).sum())

    def exposure_by_cell(self, missing: Floats) -> Floats:
        """`exposure` for each value that the question asks for, and then for the start."""
        by_state, taken = self.exposure(missing), self.counts.taken
        if self.question.of == "states":
            return self.by_cell(by_state, by_state)
        onward = self.question.gamma * (self.counts.onward @ by_state).reshape(taken.shape) / np.maximum(taken, 1)
        return self.by_cell(by_state, np.where(self.missing_pairs, 1, np.where(taken > 0, onward, by_state[:, None])))

    @cached_property
    def _undiscounted(self) -> Sparse:
        return self.counts.under(self.mix)

    @cached_property
    def _rewards(self) -> Floats:
        return (self.mix * self.counts.rewards / np.maximum(self.counts.taken, 1)).sum(axis=1)

    @cached_property
    def _endless(self) -> tuple[Flags, Flags]:
        if not self.question.needs_an_end:
            return np.zeros(len(self.visits), bool), np.zeros(len(self.visits), bool)
        return endless(self._undiscounted, self._undiscounted.sum(axis=1) < 1 - 1e-11, self._rewards != 0)

    def _sweep(self, before: tuple[Floats]) -> tuple[Floats]:
        values = self._rewards + self.chain @ before[0]
        return (np.where(self.blank, (self.visits * values).sum() / max(self.visits.sum(), 1), values),)

    def _total(self, chain: Sparse, amounts: Floats) -> Floats:
        """The expected sum of some amounts along a chain, within any horizon."""
        if self.question.horizon:
            return sweeps.total(chain, amounts, self.question.horizon)
        return (self.solver if chain is self.chain else Solver(chain)).solve(amounts, 1e-8)
