"""Long-run averages of a Markov chain, which may be periodic and have several closed classes (Puterman 1994, A.4–5)."""

import numpy as np

from vhat.numerics.graph import Sparse, closed_classes, without_rows
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Floats

_LASTING = 1 - 1e-6


class LongRun:
    """For a matrix whose rows sum to 1. An empty row counts as a state that is never left.

    Each closed class has an *anchor*, and the chain is solved as if it ended there. The anchor is a state that is
    visited often, since the way to a rare one can be too long for floating point.

    Attributes:
        classes: each state's closed class, or −1 if it is transient.
    """

    def __init__(self, matrix: Sparse) -> None:
        from scipy import sparse

        self.classes = closed_classes(matrix)
        recurrent = np.flatnonzero(self.classes >= 0)
        within, classes = matrix[recurrent][:, recurrent], self.classes[recurrent]
        order = np.lexsort((-Solver(_LASTING * within.T).solve(np.ones(len(recurrent)), tolerance=1e-6), classes))
        self._anchors = recurrent[order[np.unique(classes[order], return_index=True)[1]]]
        self._is_anchor = np.zeros(len(self.classes), bool)
        self._is_anchor[self._anchors] = True
        self._to_anchors = Solver(without_rows(matrix, self._is_anchor))

        # The stationary shares are in proportion to the visits between two visits to the anchor.
        is_anchor = self._is_anchor[recurrent]
        visits = Solver(without_rows(within, is_anchor).T).solve(within.T @ is_anchor.astype(float))
        visits[is_anchor] = 1
        shares = visits / np.bincount(classes, visits)[classes]
        self._shares = sparse.csr_array((shares, (classes, recurrent)), (len(self._anchors), len(self.classes)))

    def average(self, amounts: Floats) -> Floats:
        """P* × amounts: from each state, the amount per step in the long run. It takes one column or several."""
        found = np.zeros(amounts.shape)
        if len(self._anchors) == 1:
            return found + self._shares @ amounts
        found[self._anchors] = self._shares @ amounts
        return self._to_anchors.solve(found)

    def excess(self, amounts: Floats) -> Floats:
        """From each state, the total of the amounts beyond their `average`. Its own `average` is 0."""
        beyond = amounts - self.average(amounts)
        beyond[self._anchors] = 0
        totals = self._to_anchors.solve(beyond)
        return totals - self.average(totals)
