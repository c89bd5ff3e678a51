import pickle

import numpy as np
import pytest
from scipy import stats

import vhat


def by_arm(reward, arm, **columns):
    rows = {"episode": np.arange(len(arm)), "state": np.zeros(len(arm), int), "reward": reward, "arm": arm, **columns}
    log = vhat.read(rows, cluster="user" if "user" in columns else None, order="day" if "day" in columns else None)
    return vhat.evaluate(log, by="arm")


def width(interval):
    return interval.high - interval.low


def test_independent_groups_get_welchs_interval():
    arm = np.arange(2000) % 2
    reward = np.random.default_rng(0).normal(0.2 * arm, 1 + arm)
    found = pickle.loads(pickle.dumps(by_arm(reward, arm)))
    welch = stats.ttest_ind(reward[1::2], reward[::2], equal_var=False).confidence_interval()
    gap = found.difference(1, 0)
    assert (gap.low, gap.high) == pytest.approx(tuple(welch), abs=0.005)
    assert found.difference(0, 1).high == pytest.approx(-gap.low)
    assert repr(gap).startswith("1 is higher than 0")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("unit", ["user", "day"])
def test_what_both_groups_share_cancels_or_adds_up(unit, sign):
    rng, arm, shared = np.random.default_rng(1), np.arange(3000) % 2, np.arange(3000) // 200
    reward = rng.normal(size=15)[shared] * sign**arm + rng.normal(size=3000)
    codes = shared if unit == "user" else (np.datetime64("2024-01-01") + shared).astype(str)
    gaps = (reward[1::2] - reward[::2]).reshape(15, -1).mean(axis=1)
    paired = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert 0.9 < width(by_arm(reward, arm, **{unit: codes}).difference(1, 0)) / width(paired) < 1.6


def test_among_hundreds_of_groups_the_summary_is_short_and_names_only_the_one_that_differs():
    arm = np.arange(12_000) % 200
    found = by_arm(np.random.default_rng(2).normal(2.0 * (arm == 77)), arm)
    assert [pair.higher for pair in found.findings().pairs] == [77]
    assert len(found.summary()) < 15


def test_groups_that_are_mostly_open_are_compared_over_the_stretch_that_both_have_measured():
    rng, arm = np.random.default_rng(3), np.arange(2000) % 2
    time, cut = rng.exponential(20 + 20 * arm), np.where(arm, 10, 25)
    rows = {"time": np.minimum(time, cut), "over": time < cut, "arm": arm}
    log = vhat.read(rows, duration="time", terminated="over", elapsed="days")
    found = vhat.evaluate(log, by="arm")
    (pair,) = found.findings().pairs
    assert pair.gap.value == pytest.approx(vhat.evaluate(log, by="arm", horizon="10 days").difference(1, 0).value)
    assert "first 10 days" in " ".join(found.summary())
    assert found.difference(1, 0).high == np.inf


def test_two_arms_of_a_trial_agree_with_r(shared):
    log = vhat.read(shared / "survival/myeloid.csv", elapsed="days", duration="futime", terminated="death")
    gap = vhat.evaluate(log, by="trt", horizon="730 days").difference("B", "A")
    assert (gap.value, width(gap) / 3.92) == pytest.approx((61.4, 19.3), abs=1.5)
