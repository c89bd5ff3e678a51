"""Without discounting, planning must start from a policy that is sure to stop earning."""

import numpy as np

from vhat.control.bellman import Backups
from vhat.data.model import Model
from vhat.runtime.kernels import Flags, Integers, Places, kernel


def safe_start(model: Model, backups: Backups) -> tuple[Integers, Integers, Flags]:
    """A policy that surely ends or falls idle, each state's idle action or −1, and the states with no such policy.

    A state that can go on for ever without a reward is worth at least 0, so the policy has −1 there.
    Actions that risk a hopeless state are made unavailable in `backups`.
    """
    from scipy import sparse

    shape, pairs = model.available.shape, model.available.size
    leads = sparse.csr_array(
        (np.ones(len(backups.states), np.float32), backups.states, backups.offsets), (pairs, model.size)
    )
    into = leads.T.tocsr()
    sources = into.indptr.astype(np.int64), into.indices.astype(np.int32)

    def any_outcome(flags: Flags) -> Flags:
        return np.bincount(model.pair[flags & (model.probability > 0)], minlength=pairs).reshape(shape) > 0

    may_end, quiet = any_outcome(model.ends), model.available & ~any_outcome(model.reward != 0)
    _drop_leading_out(*sources, quiet, quiet.sum(axis=1))
    idles = quiet.any(axis=1)

    usable = model.available.copy()
    while True:
        policy = np.where((usable & may_end).any(axis=1) & ~idles, (usable & may_end).argmax(axis=1), -1)
        reaches = (policy >= 0) | idles | model.terminal
        _lead_toward(*sources, usable, reaches, policy)
        before = usable.sum()
        usable[~reaches] = False
        _drop_leading_out(*sources, usable, usable.sum(axis=1) + model.terminal)
        if usable.sum() == before:
            backups.rewards[~usable] = -np.inf
            return policy, np.where(idles, quiet.argmax(axis=1), -1), ~reaches


@kernel
def _drop_leading_out(offsets: Integers, pairs: Places, kept: Flags, counts: Integers) -> None:
    """Drop each action that may lead to a state with no kept action, until none does."""
    stack, top, width = np.empty(len(counts), np.int64), 0, kept.shape[1]
    for state in range(len(counts)):
        stack[top] = state
        top += counts[state] == 0
    while top:
        top -= 1
        bare = stack[top]
        for k in range(offsets[bare], offsets[bare + 1]):
            state, action = divmod(pairs[k], width)
            if kept[state, action]:
                kept[state, action] = False
                counts[state] -= 1
                if not counts[state]:
                    stack[top] = state
                    top += 1


@kernel
def _lead_toward(offsets: Integers, pairs: Places, usable: Flags, reaches: Flags, policy: Integers) -> None:
    """Give each further state an action that may take it one step nearer to those that `reaches` marks."""
    queue, head, tail, width = np.empty(len(reaches), np.int64), 0, 0, usable.shape[1]
    for state in range(len(reaches)):
        queue[tail] = state
        tail += reaches[state]
    while head < tail:
        for k in range(offsets[queue[head]], offsets[queue[head] + 1]):
            state, action = divmod(pairs[k], width)
            if usable[state, action] and not reaches[state]:
                reaches[state], policy[state], queue[tail] = True, action, state
                tail += 1
        head += 1
