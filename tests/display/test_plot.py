import io

import numpy as np
import pytest

import vhat


def texts(axes):
    return [text.get_text() for text in axes.texts]


def test_a_grid_is_a_heat_map_with_the_policy_as_arrows():
    axes = vhat.plot(vhat.optimize("CliffWalking-v1", method=vhat.DP())).axes[0]
    assert axes.images[0].get_array()[3, 0] == pytest.approx(-13)
    assert texts(axes)[36].startswith("↑")


def test_blackjack_has_two_panels():
    _, no_ace, _ = vhat.plot(vhat.evaluate("blackjack", method=vhat.DP())).axes
    assert no_ace.images[0].get_array()[20 - 12, 10 - 1] == pytest.approx(0.434957754)


def test_many_states_are_sorted_and_few_are_named():
    rewards = np.random.default_rng(0).normal(size=10_000)
    log = {"episode": range(10_000), "state": range(10_000), "reward": rewards}
    (axes,) = vhat.plot(vhat.evaluate(log, method=vhat.MC())).axes
    assert axes.lines[0].get_xdata() == pytest.approx(np.sort(rewards))
    assert len(axes.get_yticks()) < 20


@pytest.mark.parametrize("label", ["$5 to $10", r"$\frac{$", "<b>x</b>"])
def test_labels_stay_text(label):
    figure = vhat.plot(vhat.evaluate({"episode": [1, 2], "state": [label, label], "reward": [1, 2]}))
    figure.savefig(io.BytesIO())
    assert figure.axes[0].get_yticklabels()[0].get_text() == label.replace("$", r"\$")


def test_a_comparison_has_a_curve_and_a_band_for_each_method():
    (axes,) = vhat.plot(vhat.compare("random-walk", [vhat.TD(), vhat.MC(alpha=0.1)], runs=5, seed=0)).axes
    assert (len(axes.lines), len(axes.collections), axes.get_xlabel()) == (2, 2, "episodes")


def test_groups_and_differences_show_their_starts():
    log = vhat.read({"episode": [1, 2], "state": ["a", "a"], "reward": [3, 1], "team": ["x", "y"]})
    assert vhat.plot(vhat.evaluate(log, by="team")).axes[0].lines[0].get_xdata() == pytest.approx([1, 3])
    difference = vhat.difference("blackjack", vhat.problems.blackjack().policy, "uniform", episodes=1000, seed=0)
    starts = sorted(each.start.value for each in (difference.policy, difference.baseline))
    assert vhat.plot(difference).axes[0].lines[0].get_xdata() == pytest.approx(starts)
