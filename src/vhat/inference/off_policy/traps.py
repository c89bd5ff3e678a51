"""Loops that a thin log makes up.

An action that was taken twice in a state, and both times stayed there, looks like a trap that no episode leaves.
Such an action gets one pseudo-count of the state's pooled moves, which is a Dirichlet prior of weight 1.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from vhat.inference.off_policy.pair_counts import PairCounts
from vhat.numerics.graph import Sparse
from vhat.numerics.policy_tables import as_shares, mixing
from vhat.runtime.kernels import Flags, Floats

_BEYOND_CHANCE = 1e-4
"""A loop is real if the states' other moves would have stayed in it this seldom, in as many steps as were seen."""
_MOST_ROUNDS = 5
"""The way out of one false loop may lead only into a larger one."""


def without_false_traps(counts: PairCounts, policy: Floats) -> tuple[PairCounts, Flags]:
    """The counts, with a way out of each loop that may be due to chance, and the pairs that were given one."""
    opened = np.zeros(policy.shape, bool)
    for _ in range(_MOST_ROUNDS):
        doubted = _in_doubtful_loops(counts, policy) & ~opened
        if not doubted.any():
            break
        counts, opened = _with_pseudo_counts(counts, doubted), opened | doubted
    return counts, opened


def _in_doubtful_loops(counts: PairCounts, policy: Floats) -> Flags:
    from scipy.sparse.csgraph import connected_components

    chain = counts.under(policy)
    loops, loop = connected_components(chain, connection="strong")

    def staying(moves: Sparse) -> Any:
        """For each state, the weight of its moves within its own loop."""
        moves = moves.tocoo()
        return np.bincount(moves.row, moves.data * (loop[moves.row] == loop[moves.col]), len(loop))

    is_closed = np.bincount(loop, staying(chain) < 1 - 1e-11, loops) == 0
    if not is_closed.any():
        return np.zeros(policy.shape, bool)
    pooled = staying(counts.under(as_shares(counts.taken)))
    log_chances = np.bincount(loop, (counts.taken * (policy > 0)).sum(axis=1) * np.log(pooled.clip(1e-300, 1)), loops)
    is_doubted = is_closed & (log_chances > np.log(_BEYOND_CHANCE))
    return (is_doubted[loop] & (pooled < 1 - 1e-11))[:, None] & (policy > 0)


def _with_pseudo_counts(counts: PairCounts, pairs: Flags) -> PairCounts:
    """The sums are scaled so that they still stand for the same numbers of steps."""
    from scipy import sparse

    pseudo_shares = pairs / (counts.taken + 1)
    moved = pseudo_shares * counts.taken
    mean_rewards = counts.rewards.sum(axis=1) / np.maximum(counts.taken.sum(axis=1), 1)
    rewards = (1 - pseudo_shares) * counts.rewards + moved * mean_rewards[:, None]
    own = sparse.diags_array(1 - pseudo_shares.ravel()) @ counts.onward
    onward = sparse.csr_array(own + mixing(moved).T @ counts.under(as_shares(counts.taken)))
    return replace(counts, rewards=rewards, onward=onward)
