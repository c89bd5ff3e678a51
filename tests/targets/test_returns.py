import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.truth import seeds
from vhat import InputError, returns


def rollout(seed, shape):
    rng = np.random.default_rng(seed)
    return *rng.normal(size=(3, *shape)), *(rng.random((2, *shape)) < 0.2), rng.uniform(0, 2, shape)


def summed(errors, stops, factors):
    """For each step, the errors up to its episode's stop, each times the factors of the steps before it."""
    found = np.zeros(errors.shape)
    for t in range(len(errors)):
        weight = np.ones(errors.shape[1:])
        for k in range(t, len(errors)):
            found[t] += weight * errors[k]
            weight = weight * factors(t, k) * ~stops[k]
    return found


@given(
    seeds,
    st.sampled_from([(9,), (9, 3), (7, 2, 3), (1, 4), (0, 2), (40, 300)]),
    st.sampled_from([0.0, 0.7, 1.0]),
    st.integers(1, 10),
    st.sampled_from([0, 1, 3]),
)
def test_each_target_is_its_defining_sum(seed, shape, lam, n, gamma_axes):
    r, v, after, ended, cut, rho = rollout(seed, shape)
    gamma = np.random.default_rng(seed).choice([0, 0.3, 0.9, 1], shape[:gamma_axes])
    g = np.broadcast_to(gamma.T, shape[::-1]).T
    stops, onward, c = ended | cut, g * after * ~ended, np.minimum(rho, 1)
    stops[-1:] = True
    errors, common = r + onward - v, {"terminated": ended, "truncated": cut, "gamma": gamma}

    def check(found, expected):
        np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)

    check(returns.gae(r, v, after, **common, lam=lam), summed(errors, stops, lambda t, k: g[k] * lam))
    check(returns.discounted(r, after, **common), summed(r + onward * stops, stops, lambda t, k: g[k]))
    check(
        returns.lambda_return(r, after, **common, lam=lam),
        summed(r + onward * (1 - lam * ~stops), stops, lambda t, k: g[k] * lam),
    )
    window = summed(r + onward * stops, stops, lambda t, k: g[k] * (k + 1 - t < n))
    for t in range(len(r) - n + 1):
        window[t] += g[t : t + n - 1].prod(axis=0) * onward[t + n - 1] * ~stops[t : t + n].any(axis=0)
    check(returns.n_step(r, after, **common, n=n), window)
    found = returns.vtrace(r, v, after, **common, ratios=rho, lam=lam, rho_max=1.5)
    check(found, v + summed(np.minimum(rho, 1.5) * errors, stops, lambda t, k: g[k] * lam * c[k]))
    found = returns.retrace(r, v, after, **common, ratios=rho, lam=lam)
    check(found, v + summed(errors, stops, lambda t, k: g[k] * lam * c[min(k + 1, len(c) - 1)]))


def test_the_known_values():
    no, last = [0, 0, 0], [0, 0, 1]
    assert returns.n_step([1, 2, 3], [10] * 3, no, last, gamma=0.5, n=2).tolist() == [4.5, 6, 8]
    assert returns.n_step([1, 2, 3], [10] * 3, last, no, gamma=0.5, n=2).tolist() == [4.5, 3.5, 3]
    assert returns.gae([1, 1, 5], [1, 2, 3], [2, 10, np.nan], last, [0, 1, 0], gamma=0.9, lam=0.5) == pytest.approx(
        [5.4, 8, 2]
    )


@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_the_value_after_an_end_is_never_used(junk):
    arrays = [1.0, 2.0], [junk, junk], [True, True], [False, True]
    assert (
        returns.lambda_return(*arrays, gamma=0.9, lam=0.5).tolist()
        == returns.n_step(*arrays, gamma=0.9, n=1).tolist()
        == [1, 2]
    )
    assert returns.vtrace(arrays[0], [0, 0], *arrays[1:], ratios=[1, 1], gamma=0.9).tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precision_is_kept_and_any_view_will_do(dtype):
    *numbers, ended, cut, _ = rollout(0, (6, 4))
    expected = returns.gae(*numbers, ended, cut, gamma=0.9, lam=0.8)
    for view in (np.array, np.asfortranarray, memoryview):
        found = returns.gae(
            *(view(each.astype(dtype)) for each in numbers), view(ended), view(1.0 * cut), gamma=0.9, lam=0.8
        )
        assert (found.dtype, found) == (dtype, pytest.approx(expected, abs=1e-5))


def test_mismatched_shapes_are_named():
    r, v, after, ended, cut, _ = rollout(0, (6, 4))
    with pytest.raises(InputError, match=r"values \(6, 1\)"):
        returns.gae(r, v[:, :1].copy(), after, ended, cut, gamma=0.9, lam=0.9)


@pytest.mark.parametrize(
    ("gamma", "words"),
    [
        ([0.5, 1.5, 0.5], r"gamma\[1\] is 1.5"),
        ([[1, 1], [1, 1], [np.nan, 1]], r"gamma\[2, 0\] is nan"),
        ([0.5, 0.5, -0.1], r"\[0, 1\]"),
        ([0.5, 0.5], r"shape \(2,\)"),
        (["a"] * 3, "numbers"),
        (1.5, r"\[0, 1\]"),
        (None, r"\[0, 1\]"),
    ],
)
def test_a_bad_gamma_is_refused_with_its_cause(gamma, words):
    r, _, after, ended, cut, _ = rollout(0, (3, 2))
    with pytest.raises(InputError, match=words):
        returns.discounted(r, after, ended, cut, gamma=gamma)


def test_a_gamma_for_each_step_keeps_single_precision():
    ones, no = np.ones(3, np.float32), np.zeros(3, bool)
    found = returns.discounted(ones, ones, no, no, gamma=np.array([0.9, 0.5, 0.1]))
    assert (found.dtype, found) == (np.float32, pytest.approx([2.395, 1.55, 1.1]))


def test_importing_it_loads_neither_polars_nor_gymnasium():
    code = "import sys, vhat.returns; print({'polars', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
