"""Keep a greedy policy out of loops.

With γ = 1, an action that puts off the end can be worth as much as one that makes progress. A policy that is greedy
in every state may then go round for ever, and never collect what its values promise.
"""

from typing import NamedTuple

import numpy as np

from vhat.data.model import Model
from vhat.runtime.kernels import Flags, Floats, Integers


class Links(NamedTuple):
    """What pairs of a state and an action are known to do. ``pairs[k]`` can lead to ``states[k]``.

    For each pair, `suffices` says that it can end the episode or pay a gain, and `costs` that it can pay a loss.
    """

    pairs: Integers
    states: Integers
    suffices: Flags
    costs: Flags

    @classmethod
    def of(cls, model: Model) -> "Links":
        possible = model.probability > 0

        def can(outcomes: Flags) -> Flags:
            return np.bincount(model.pair[outcomes & possible], minlength=model.available.size) > 0

        onward = possible & ~model.ends
        suffices = can(model.ends | (model.reward > 0))
        return cls(model.pair[onward], model.next_state[onward], suffices, can(model.reward < 0))


def out_of_loops(greedy: Integers, q: Floats, links: Links) -> Integers:
    """The greedy actions, changed where they never end or gain to the way out that gives up the least value.

    `q` is −∞ for an action that must not be chosen. A loop that costs nothing is left only for a positive value.
    """
    size, width = q.shape
    own = np.arange(size) * width + greedy
    owners = np.arange(q.size) // width
    is_greedy = np.zeros(q.size, bool)
    is_greedy[own] = True
    is_trapped = _first_pairs(links, links.suffices, np.where(is_greedy, 1.0, np.inf), width) < 0
    is_trapped &= q.ravel()[own] > -np.inf
    if not is_trapped.any():
        return greedy

    is_idle = _first_pairs(links, links.costs, np.where(is_greedy, 1.0, np.inf), width) < 0
    values = q.ravel()
    may_change = is_trapped[owners] & (values > np.where(is_idle, 0, -np.inf)[owners])
    losses = np.where(is_greedy, 0, np.inf)
    losses[may_change] = values[own][owners[may_change]] - values[may_change]
    # Among ways that lose alike, the shortest wins.
    step = 1e-12 * (np.abs(values[np.isfinite(values)]).max() or 1)
    # A state with a free loop and nothing better is as good a place to stop as an end.
    rests = is_idle & (np.bincount(owners, may_change, size) == 0)
    found = _first_pairs(links, links.suffices | (is_greedy & rests[owners]), losses + step, width)
    return np.where(is_trapped & (found >= 0), found % width, greedy)


def _first_pairs(links: Links, goals: Flags, prices: Floats, width: int) -> Integers:
    """For each state, the first pair on the cheapest way to one of the `goals`, or a negative number."""
    from scipy import sparse
    from scipy.sparse.csgraph import dijkstra

    # The nodes are the pairs, the states, and one source. The edges run against time.
    pairs, size = len(prices), len(prices) // width
    source, usable = pairs + size, np.flatnonzero(prices < np.inf)
    kept, ends = prices[links.pairs] < np.inf, usable[goals[usable]]
    tails = np.concatenate([usable, pairs + links.states[kept], np.full(len(ends), source)])
    heads = np.concatenate([pairs + usable // width, links.pairs[kept], ends])
    weights = np.concatenate([prices[usable], np.full(len(tails) - len(usable), 1e-300)])
    graph = sparse.csr_array((weights, (tails.astype(np.int32), heads.astype(np.int32))), (source + 1, source + 1))
    return dijkstra(graph, indices=source, return_predecessors=True)[1][pairs:source].astype(np.int64)
