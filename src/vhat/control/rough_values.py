"""A cheap step toward the values of a policy that planning may soon replace."""

import numpy as np

from vhat.control.bellman import Backups, sweep_both_ways
from vhat.runtime.kernels import Floats
from vhat.runtime.threads import one_blas_thread

_REDUCTION = 0.05
"""The share of the residual that a step may leave."""
_MOST_ITERATIONS = 200


def rough_values(chain: Backups, values: Floats) -> Floats | None:
    """Better values for a model with one action, or None if iteration fails.

    This is BiCGSTAB (van der Vorst 1992), preconditioned by symmetric Gauss–Seidel sweeps.
    """
    from scipy.sparse.linalg import LinearOperator, bicgstab

    unpaid = chain._replace(rewards=np.zeros_like(chain.rewards))

    def swept(backups: Backups, start: Floats) -> Floats:
        result = start.copy()
        sweep_both_ways(backups, result)
        return result

    system = LinearOperator((len(values),) * 2, lambda x: x - swept(unpaid, x), dtype=np.float64)
    residual = swept(chain, values) - values
    scale = float(np.abs(residual).max()) or 1.0  # SciPy's tests for a breakdown are absolute.
    with one_blas_thread(), np.errstate(all="ignore"):
        step, failure = bicgstab(system, residual / scale, rtol=_REDUCTION, maxiter=_MOST_ITERATIONS)
    return None if failure else values + scale * step
