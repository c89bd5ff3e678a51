"""Features that can express any values of the states in the data, such as one-hot ones, fit as a table does."""

from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.measurements import rarely_repeats
from vhat.inference.fit import Fit
from vhat.inference.linear.basis import Basis
from vhat.inference.linear.solving import least_squares_weights
from vhat.inference.task import Task
from vhat.runtime.threads import one_blas_thread

_FIRST_STEPS = 10_000
"""These steps are looked at first, since they mostly suffice to show that there are more states than features."""
_MOST_RANKED = 1000
"""The most states for which the rank of features that overlap is worked out."""


def are_a_table(task: Task) -> bool:
    """Whether the features of the states that episodes visit, or are cut in, are linearly independent."""
    from scipy import sparse

    states, log = task.experience.states, task.log
    if task.features is None or (rarely_repeats(states, log.steps) and task.features.states is None):
        return False
    matrix: Any = task.features(states)
    used = np.zeros(len(states), bool)
    for cells in (log.state_codes[:_FIRST_STEPS], log.state_codes, task.counts.cut_in[: len(states)]):
        used[cells] = True
        if used.sum() > matrix.shape[1]:
            return False
    matrix = matrix[np.flatnonzero(used)]
    is_active = sparse.csr_array(matrix != 0)
    if (np.diff(is_active.indptr) > 0).all() and np.bincount(is_active.indices).max() == 1:
        return True
    if matrix.shape[0] > _MOST_RANKED:
        return False
    with one_blas_thread():
        scales = np.linalg.eigvalsh(sparse.csr_array(matrix @ matrix.T).toarray())
    return bool(scales[0] > 1e-6 * scales[-1])


def with_weights(fit: Fit, task: Task) -> Fit:
    """A table's fit, with the weights that give its values. Cells with no data get what those weights say."""
    basis = Basis(task)
    is_known = (fit.visits[:-1] > 0) & np.isfinite(fit.values[:-1])
    weights = np.zeros(basis.size)
    if is_known.any():
        weights = least_squares_weights(basis.matrix, fit.values[:-1], is_known.astype(float))
    guessed = np.append(~is_known & ~basis.unknown & (basis.visits == 0), False)
    values = np.where(guessed, np.append(basis.matrix @ weights, 0), fit.values)
    fit = replace(fit, values=values, function=basis.function(weights), covers_unvisited=True)
    margins = np.where(guessed, np.inf, 0)
    return fit.wider(margins, margins).without(np.append(~is_known, False) & ~guessed)
