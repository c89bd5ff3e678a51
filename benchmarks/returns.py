"""`vhat.returns` beside rlax and the usual NumPy loop, with NumPy arrays in and out, in float32."""

from functools import partial

import jax
import numpy as np
import rlax

from benchmarks.measure import figure, header, ratio, row, seconds
from vhat import returns

GAMMA, LAM, N = 0.99, 0.95, 5


def batched(function):
    """rlax takes one sequence, and a discount of 0 for an end. It has no cuts, so the benchmark has none."""
    mapped = jax.jit(lambda ended, *arrays: jax.vmap(function, 1, 1)(GAMMA * (1 - ended.astype("f4")), *arrays))
    return lambda *arrays: np.asarray(mapped(*arrays))


def looped(errors, factors):
    sums, ahead = np.empty_like(errors), 0
    for t in reversed(range(len(errors))):
        sums[t] = ahead = errors[t] + factors[t] * ahead
    return sums


def n_step_loop(r, after, discounts):
    sums = r + discounts * after
    for _ in range(N - 1):
        sums[:-1] = r[:-1] + discounts[:-1] * sums[1:]
    return sums


def contests(shape):
    """For each function: ours, rlax's, and NumPy's."""
    rng = np.random.default_rng(0)
    r, both = rng.normal(size=shape).astype("f4"), rng.normal(size=(shape[0] + 1, shape[1])).astype("f4")
    v, after, ended, cut = both[:-1], both[1:], rng.random(shape) < 0.02, np.zeros(shape, bool)
    rho = rng.uniform(0.5, 1.5, shape).astype("f4")

    def onward():
        return np.float32(GAMMA) * ~ended

    def lambda_loop(lam):
        discounts = onward()
        errors = r + discounts * (1 - lam) * after
        errors[-1] = r[-1] + discounts[-1] * after[-1]
        return looped(errors, lam * discounts)

    def corrected_loop(own, later):
        discounts = onward()
        return v + looped(own * (r + discounts * after - v), discounts * later)

    def retrace(d, r, v, after, rho):
        return rlax.general_off_policy_returns_from_q_and_v(v[1:], after, r, d, jax.numpy.minimum(rho[1:], 1))

    return {
        "discounted": (
            lambda: returns.discounted(r, after, ended, cut, gamma=GAMMA),
            partial(batched(lambda d, r, v: rlax.discounted_returns(r, d, v)), ended, r, after),
            partial(lambda_loop, 1),
        ),
        "n_step": (
            lambda: returns.n_step(r, after, ended, cut, gamma=GAMMA, n=N),
            partial(batched(lambda d, r, v: rlax.n_step_bootstrapped_returns(r, d, v, N)), ended, r, after),
            lambda: n_step_loop(r, after, onward()),
        ),
        "lambda_return": (
            lambda: returns.lambda_return(r, after, ended, cut, gamma=GAMMA, lam=LAM),
            partial(batched(lambda d, r, v: rlax.lambda_returns(r, d, v, LAM)), ended, r, after),
            partial(lambda_loop, LAM),
        ),
        "gae": (
            lambda: returns.gae(r, v, after, ended, cut, gamma=GAMMA, lam=LAM),
            partial(
                batched(lambda d, r, v: rlax.truncated_generalized_advantage_estimation(r, d, LAM, v)), ended, r, both
            ),
            lambda: looped(r + onward() * after - v, LAM * onward()),
        ),
        "vtrace": (
            lambda: returns.vtrace(r, v, after, ended, cut, ratios=rho, gamma=GAMMA),
            partial(batched(lambda d, r, v, after, rho: v + rlax.vtrace(v, after, r, d, rho)), ended, r, v, after, rho),
            lambda: corrected_loop(*[np.minimum(rho, 1)] * 2),
        ),
        "retrace": (
            lambda: returns.retrace(r, v, after, ended, cut, ratios=rho, gamma=GAMMA),
            partial(batched(retrace), ended, r, v, after, rho),
            lambda: corrected_loop(1, np.minimum(np.roll(rho, -1, axis=0), 1)),
        ),
    }


if __name__ == "__main__":
    header("function", "shape", "vhat, µs", "rlax under `jit`", "NumPy loop")
    for shape, calls in (((2048, 512), 3), ((128, 8), 300)):
        for name, jobs in contests(shape).items():
            for peer in jobs[1:]:
                np.testing.assert_allclose(jobs[0](), peer(), atol=1e-3)
            times = seconds(*(lambda job=job, calls=calls: [job().size for _ in range(calls)] for job in jobs))
            own, *peers = (each / calls * 1e6 for each in times)
            row(f"`{name}`", list(shape), figure(own), *(f"{figure(peer)} ({ratio(peer / own)})" for peer in peers))
