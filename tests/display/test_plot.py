import io

import numpy as np
import pytest

import vhat
from tests.conftest import ROOT
from vhat.display.dots import Dots, dot_plot
from vhat.results.intervals import Interval

UP, DOWN, RIGHT = (-1, 0), (1, 0), (0, 1)


def texts(axes):
    return [text.get_text() for text in axes.texts]


def moves(axes, kind):
    """By cell, the directions of the arrows that are "taken" or "tied"."""
    (arrows,) = (each for each in axes.collections if each.get_label() == kind)
    found = {}
    for x, y, right, down in zip(arrows.X, arrows.Y, arrows.U, arrows.V, strict=True):
        found.setdefault((round(y), round(x)), set()).add((np.sign(down), np.sign(right)))
    return found


def test_a_grid_is_a_heat_map_with_the_policy_as_arrows():
    axes = vhat.plot(vhat.optimize("CliffWalking-v1", method=vhat.DP())).axes[0]
    assert axes.images[0].get_array()[3, 0] == pytest.approx(-13)
    assert moves(axes, "taken")[3, 0] == {UP}
    assert (3, 11) not in moves(axes, "taken")


@pytest.mark.parametrize(("side", "horizon"), [(3, None), (3, 9), (25, None)])
def test_an_open_maze_of_any_size_shows_both_shortest_moves(side, horizon):
    layout = "/".join(["S".ljust(side, "."), *["." * side] * (side - 2), "G".rjust(side, ".")])
    axes = vhat.plot(vhat.optimize(vhat.problems.maze(layout), method=vhat.DP(), horizon=horizon)).axes[0]
    taken, tied = moves(axes, "taken"), moves(axes, "tied")
    assert len(taken) == side**2 - 1
    assert set(tied) == set(np.ndindex(side - 1, side - 1))
    assert all(taken[cell] | tied[cell] == {DOWN, RIGHT} for cell in tied)


def test_a_wall_across_a_maze_keeps_its_column():
    solution = vhat.optimize(vhat.problems.maze("SG#SG"), method=vhat.DP())
    assert vhat.plot(solution).axes[0].images[0].get_array().tolist() == [[-1, 0, None, -1, 0]]


def test_the_holes_of_a_lake_have_no_arrows():
    axes = vhat.plot(vhat.optimize("FrozenLake-v1", method=vhat.DP())).axes[0]
    assert set(np.ndindex(4, 4)) - set(moves(axes, "taken")) == {(1, 1), (1, 3), (2, 3), (3, 0), (3, 3)}


def test_few_states_are_named_with_their_action_and_its_ties():
    paying = {"a": 1, "b": 1, "c": 0.999}
    outcomes = {"$5": {action: [vhat.Outcome(1, reward=reward)] for action, reward in paying.items()}}
    (axes,) = vhat.plot(vhat.optimize(vhat.Model.from_outcomes(outcomes, start="$5"), method=vhat.DP())).axes
    assert axes.get_yticklabels()[0].get_text() in (r"\$5 → a (or b)", r"\$5 → b (or a)")


def test_the_gambler_may_stake_1_or_49_from_51():
    _, policy, _ = vhat.plot(vhat.optimize("gambler", method=vhat.DP())).axes
    dots = np.vstack([each.get_offsets() for each in policy.collections])
    assert sorted(dots[dots[:, 0] == 51, 1] + 1) == [1, 49]


def test_blackjack_s_policy_has_a_region_for_each_action():
    no_ace = vhat.plot(vhat.optimize("blackjack", method=vhat.DP())).axes[3]
    actions = no_ace.images[0].get_array()
    assert (actions != actions[-1]).sum(axis=0).tolist() == [5, 1, 1, 0, 0, 0, 5, 5, 5, 5]
    assert sorted(texts(no_ace)) == ["HIT", "STICK"]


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
