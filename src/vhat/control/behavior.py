"""The policy that gathered a log, as nearly as the log shows it."""

import numpy as np

from vhat.data.episodes import Episodes
from vhat.numerics.policy_tables import as_shares
from vhat.runtime.kernels import Flags, Floats

_ROUNDING = 0.002
"""How far propensities may be off, if they were written with three decimals."""


def behavior_of(log: Episodes, allowed: Flags) -> Floats:
    """Probabilities over the `allowed` actions, with a row for every state in which one can act.

    They are the recorded propensities where those are fixed for a state, and else the shares of its steps.
    A state with no step gets the average of the other states' rows.
    """
    taken = counts_of(log)
    table = taken if log.propensities is None else _from_propensities(log, taken, allowed)
    table = as_shares(table * allowed)
    usual = as_shares(table.sum(axis=0) * allowed)
    usual = np.where(usual.any(axis=1, keepdims=True), usual, as_shares(allowed.astype(np.float64)))
    table = np.where(table.any(axis=1, keepdims=True), table, usual)
    table[terminal_states(log)] = 0
    return table


def counts_of(log: Episodes) -> Floats:
    """How often each action was taken in each state."""
    size, width = len(log.states), len(log.actions or ())
    return np.bincount(log.pair_codes(), minlength=size * width).reshape(size, width).astype(np.float64)


def start_shares(log: Episodes) -> Floats:
    """The share of the episodes that began in each state."""
    firsts = log.state_codes[log.start_steps]
    return np.bincount(firsts, minlength=len(log.states)) / max(len(firsts), 1)


def final_states(log: Episodes, ended: bool) -> Flags:
    """The states in which some episode ended, or else those in which one was cut."""
    finals = log.final[(log.ended == ended) & (log.final >= 0)]
    return np.bincount(finals, minlength=len(log.states)) > 0


def terminal_states(log: Episodes) -> Flags:
    """The states in which episodes end. There are none if episodes also end in states from which others go on."""
    ends = final_states(log, ended=True)
    goes_on = log.are_visited() | final_states(log, ended=False)
    return np.zeros_like(ends) if (ends & goes_on).any() else ends


def _from_propensities(log: Episodes, taken: Floats, allowed: Flags) -> Floats:
    """What the recorded propensities leave over in a state is shared by the actions that were not taken there."""
    assert log.propensities is not None
    pairs = log.pair_codes()
    chances = np.bincount(pairs, log.propensities, taken.size).reshape(taken.shape) / np.maximum(taken, 1)
    varies = np.abs(log.propensities - chances.ravel()[pairs]) > _ROUNDING
    left_over = 1 - chances.sum(axis=1)
    are_fixed = (np.bincount(log.state_codes, varies, len(taken)) == 0) & taken.any(axis=1)

    untaken = (taken == 0) & allowed
    is_complete = np.abs(left_over) <= _ROUNDING
    # If the behaviour rules an action out in one state, then elsewhere an untaken action may not be available.
    if not (are_fixed & is_complete & untaken.any(axis=1)).any():
        chances = chances + as_shares(1.0 * untaken) * np.maximum(left_over, 0)[:, None]
    return np.where(are_fixed[:, None], chances, taken)
