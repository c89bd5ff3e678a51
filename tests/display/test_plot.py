import io

import numpy as np
import pytest

import vhat
from tests.conftest import ROOT
from vhat.display.dots import Dots, dot_plot
from vhat.results.intervals import Interval


def texts(axes):
    return [text.get_text() for text in axes.texts]


def test_a_grid_is_a_heat_map_with_the_policy_as_arrows():
    axes = vhat.plot(vhat.optimize("CliffWalking-v1", method=vhat.DP())).axes[0]
    assert axes.images[0].get_array()[3, 0] == pytest.approx(-13)
    assert texts(axes)[36].startswith("↑")


def test_blackjack_has_two_panels():
    _, no_ace, _ = vhat.plot(vhat.evaluate("blackjack", method=vhat.DP())).axes
    assert no_ace.images[0].get_array()[20 - 12, 10 - 1] == pytest.approx(0.434957754)


def test_many_states_are_a_histogram_and_few_are_named():
    rewards = np.random.default_rng(0).normal(size=10_000)
    log = {"episode": range(10_000), "state": range(10_000), "reward": rewards}
    histogram, named = vhat.plot(vhat.evaluate(log, method=vhat.MC())).axes
    assert sum(bar.get_height() for bar in histogram.patches) == pytest.approx(1)
    assert named.lines[0].get_xdata()[[0, -1]] == pytest.approx([rewards.min(), rewards.max()])
    assert len(named.get_yticks()) < 20


def test_many_states_are_drawn_along_the_column_that_their_values_follow():
    side, inning, lead = np.random.default_rng(0).integers([2, 9, 21], size=(5000, 3)).T
    rows = {"episode": range(5000), "side": side, "inning": inning, "lead": lead, "reward": 2.0 * lead}
    along, _ = vhat.plot(vhat.evaluate(vhat.read(rows, state=["side", "inning", "lead"]))).axes
    assert along.get_xlabel() == "lead"
    assert along.lines[0].get_ydata() == pytest.approx(2 * along.lines[0].get_xdata())


def test_a_rare_state_does_not_set_the_scale():
    rewards = np.append(np.random.default_rng(0).normal([1, 2, 3], size=(200, 3)), [900, 5000])
    log = {"episode": range(602), "state": ["a", "b", "c"] * 200 + ["rare"] * 2, "reward": rewards}
    (axes,) = vhat.plot(vhat.evaluate(log)).axes
    assert 0 < axes.get_xlim()[0] < axes.get_xlim()[1] < 10
    assert axes.child_axes[0].get_yticklabels()[-1].get_text() == "2,950"


def test_a_wide_interval_sets_the_scale_only_if_it_lies_clear_of_the_rest():
    named = {"a": Interval(0, -0.01, 0.01), "b": Interval(0.01, 0, 0.02), "c": Interval(0, -0.01, 0.01)}
    assert Dots.of(named | {"best": Interval(0.5, 0.2, 0.8)}).limits()[1] > 0.8
    assert Dots.of(named | {"vague": Interval(0.5, -1, 2)}).limits()[1] < 0.1


def test_an_unbounded_interval_ends_in_an_arrow_at_the_edge():
    dots = Dots.of({"a": Interval(1, 0.5, 1.5), "b": Interval(2, 1, np.inf)})
    (axes,) = dot_plot(dots, "", "").axes
    assert axes.collections[-1].get_offsets().tolist() == [[axes.get_xlim()[1], 1]]


def test_a_log_is_plotted_in_its_own_words_and_without_its_ends():
    columns = {"episode": "ticket", "state": "status", "order": "at", "elapsed": "hours", "terminal": "Closed"}
    figure = vhat.plot(vhat.evaluate(vhat.read(ROOT / "examples/tickets.csv", **columns)))
    assert (figure.get_suptitle(), figure.axes[0].get_xlabel()) == ("", "hours to reach Closed")
    assert {each.get_text() for each in figure.axes[0].get_yticklabels()} == {"New", "Active", "Waiting", "Resolved"}


def test_a_simulator_keeps_the_terms_of_the_field():
    assert "γ = 1" in vhat.plot(vhat.evaluate("random-walk", method=vhat.DP())).get_suptitle()


def test_what_is_no_result_is_refused(tmp_path):
    with pytest.raises(vhat.InputError, match="not a list"):
        vhat.plot([1])
    with pytest.raises(vhat.InputError, match="report takes"):
        vhat.report([1], tmp_path / "page.html")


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
