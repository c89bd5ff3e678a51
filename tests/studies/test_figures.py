"""The figures' numbers, against the book's and against what each caption claims."""

import numpy as np
import polars as pl
import pytest

from tests.truth import book
from vhat.problems.grid import MOVES
from vhat.studies import figures

HAND = ["player_sum", "dealer_card", "usable_ace"]


def numbers(name, **size):
    """A figure's table, which must also draw."""
    experiment = figures.find(name)
    table = experiment.numbers(**size)
    figure = experiment.draw(table)
    assert figure.axes[0].has_data()
    words = [word for axes in figure.axes for word in (axes.get_xlabel(), axes.get_ylabel())]
    assert not [word for word in words if "_" in word or word in ("col", "rmse", "size", "error")]
    return table


def column(table, name, **where):
    return table.filter(**where)[name].to_numpy()


def agrees_with_simulation(table, runs, their_runs):
    """The tolerance is 4 standard errors, plus the rounding of the reference."""
    tolerance = 4 * pl.col("sd_across_runs") * np.sqrt(1 / runs + 1 / their_runs) + 2e-4
    return len(table) > 0 and table.select(((pl.col("error") - pl.col("mean_rms")).abs() <= tolerance).all()).item()


def test_3_2():
    assert numbers("3.2")["value"].to_numpy() == pytest.approx(book("gridworld_5x5")["random_exact"].to_numpy())


def test_4_1():
    table, truth = numbers("4.1"), book("gridworld_4x4")
    for k, name in {1: "sweep_1", 2: "sweep_2", 3: "sweep_3", 10: "sweep_10", "∞": "value"}.items():
        assert column(table, "value", sweeps=f"k = {k}") == pytest.approx(truth[name].to_numpy())


def test_4_1_is_greedy_for_the_best_neighbours():
    for part in numbers("4.1").partition_by("sweeps"):
        values = np.pad(part["value"].to_numpy().reshape(4, 4), 1, mode="edge")
        assert part["greedy"][[0, 15]].to_list() == [None, None]
        for state in range(1, 15):
            row, col = divmod(state, 4)
            ahead = {name: values[row + 1 + down, col + 1 + right] for name, (down, right) in MOVES.items()}
            best = {name for name, value in ahead.items() if value > max(ahead.values()) - 1e-6}
            assert set(part["greedy"][state].split()) == best


def test_5_1():
    both = numbers("5.1").filter(episodes=500_000).join(book("blackjack_stick20"), on=HAND)
    assert len(both) == 200
    assert ((both["value"] - both["value_right"]).abs() < 5 / both["visits"].sqrt()).all()


def test_5_2():
    both = numbers("5.2").join(book("blackjack_optimal"), on=HAND)
    clear = both.filter((pl.col("q_stick") - pl.col("q_hit")).abs() > 0.02)
    assert len(clear) > 190
    assert clear["action"].to_list() == clear["action_right"].to_list()


def test_5_3():
    table = numbers("5.3", runs=60)
    ordinary, weighted = (column(table, "mean square error", method=name) for name in ("ordinary", "weighted"))
    assert ordinary[-1] == pytest.approx(10.156213 / 10_000, rel=4 * np.sqrt(2 / 60))
    assert weighted[0] < 1 < ordinary[0]


def test_5_4():
    table = numbers("5.4", runs=1).filter(pl.col("episodes") > 100)
    assert column(table, "estimate of 1", weighted=True) == pytest.approx(1)
    assert column(table, "estimate of 1", weighted=False) != pytest.approx(1, abs=0.05)


def test_driving_home():
    table = numbers("driving-home")
    assert column(table, "predicted total minutes", guess="after MC") == pytest.approx(43)
    assert column(table, "predicted total minutes", guess="after TD") == pytest.approx([40, 35, 40, 43, 43])


def test_random_walk():
    name = pl.format("{}, α = {}", pl.col("method").replace({"td0": "TD", "constant_alpha_mc": "MC"}), "alpha")
    both = numbers("random-walk").join(book("walk_5_rms").with_columns(method=name), on=["method", "episodes"])
    assert both["method"].n_unique() == 7
    assert agrees_with_simulation(both, 100, 1000)


def test_random_walk_estimates_close_in_on_the_truth():
    table, truth = numbers("random-walk", runs=2), np.arange(1, 6) / 6
    names = ["after 0 episodes", "after 1 episode", "after 10 episodes", "after 100 episodes", "true value"]
    values = np.array([column(table, "value", estimate=name) for name in names])
    assert values[0] == pytest.approx(0.5)
    assert sorted(np.abs(values[1] - 0.5)) == pytest.approx([0, 0, 0, 0, 0.05])
    assert values[-1] == pytest.approx(truth)
    assert (np.diff(((values - truth) ** 2).sum(axis=1)) < 0).all()


def test_the_arrows_of_the_drive_home_end_at_each_method_s_target():
    panels = figures.find("driving-home").draw(numbers("driving-home")).axes
    mc, td = ([(each.xyann[1], each.xy[1]) for each in axes.texts[1:]] for axes in panels)
    assert mc == [(30, 43), (40, 43), (35, 43), (40, 43)]
    assert td == [(30, 40), (40, 35), (35, 40), (40, 43)]


def test_6_2():
    name = pl.format("batch {}", pl.col("method").str.slice(6, 2).str.to_uppercase())
    both = numbers("6.2").join(book("walk_5_rms").with_columns(method=name), on=["method", "episodes"])
    assert both["method"].n_unique() == 2
    assert agrees_with_simulation(both, 100, 1000)


def test_windy_gridworld():
    table = numbers("windy-gridworld")
    assert table["shortest"].drop_nulls().unique(maintain_order=True).to_list() == pytest.approx([15, 7])
    for name, steps in {"four moves": 15, "king's moves": 7}.items():
        cells = table.filter(path=name).select("row", "column").rows()
        assert (cells[0], cells[-1], len(cells) - 1) == ((3, 0), (3, 7), steps)
    lengths = np.diff(column(table, "time steps", moves="four"))
    assert 15 <= np.median(lengths[-20:]) < 30 < np.median(lengths[:20])


def test_cliff():
    table = numbers("cliff", runs=50)
    assert column(table, "row", path="Q-learning").tolist() == [3, *[2] * 12, 3]
    safe = table.filter(path="Sarsa").select("row", "column").rows()
    assert safe[-1] == (3, 11)
    assert all(row < 2 for row, col in safe if 2 <= col <= 9)
    late = table.filter(pl.col("episodes") > 300)
    assert column(late, "return", method="Q-learning").mean() == pytest.approx(-51.813188, abs=4)
    assert -35 < column(late, "return", method="Sarsa").mean() < -20


def test_6_3():
    lasting = numbers("6.3").filter(over="20,000 episodes")
    assert column(lasting, "return", method="QLearning") == pytest.approx(-51.813188, abs=2.5)
    assert (column(lasting, "return", method="ExpectedSarsa") >= column(lasting, "return", method="Sarsa") - 0.5).all()


def test_6_5():
    table, truth = numbers("6.5", runs=1000), book("maximization_bias")
    for method, name in {"Q-learning": "q_learning_left", "double Q-learning": "double_q_left"}.items():
        shares = column(table, "share of left", method=method)[truth["episode"] - 1]
        assert shares == pytest.approx(truth[name].to_numpy(), abs=4 * 0.5 * np.sqrt(1 / 1000 + 1 / 10_000))


def test_7_2():
    table = numbers("7.2")
    assert table.sort("error")["n"][0] == 4
    rings = [each.get_offsets()[0, 1] for each in figures.find("7.2").draw(table).axes[0].collections]
    assert rings == table.group_by("n").min().sort("n")["error"].to_list()
    both = table.rename({"α": "alpha"}).join(book("walk_19_nstep_rms"), on=["n", "alpha"])
    assert agrees_with_simulation(both, 100, 300)


def test_9_1():
    table, truth = numbers("9.1"), book("walk_1000_groups")
    for method, name in {"gradient MC": "mc_fixed_point", "semi-gradient TD": "td_fixed_point"}.items():
        assert column(table, "value", method=method)[::100] == pytest.approx(truth[name].to_numpy(), abs=0.05)


def test_11_2():
    assert column(numbers("11.2"), "weight", sweeps=1000) == pytest.approx([114.434, 6.850, 335.001], abs=1e-3)


def test_12_8_starts_from_td():
    table = numbers("12.8", runs=25)
    td = table.filter(pl.col("λ") == 0).rename({"α": "alpha"}).join(book("walk_19_nstep_rms").filter(n=1), on="alpha")
    assert agrees_with_simulation(td, 25, 300)
    assert 0 < table.sort("error")["λ"][0] < 1


def test_targets():
    table, truth = numbers("targets"), np.arange(1, 6) / 6
    assert column(table, "size", target="return", measure="variance") == pytest.approx(truth * (1 - truth), abs=0.01)
    assert column(table, "size", target="true TD target", measure="variance") == pytest.approx(1 / 36, abs=1e-3)
    assert column(table, "size", target="true TD target", measure="bias") == pytest.approx(0, abs=0.003)


def test_backups():
    table = numbers("backups")
    assert column(table, "value", backup="DP, one sweep") == pytest.approx([0.25, 0.5, 0.5, 0.5, 0.75])
    assert column(table, "value", backup="MC, on C B C D E") == pytest.approx([0.5, 0.7, 0.7, 0.7, 0.7])
    assert column(table, "value", backup="TD, on C B C D E") == pytest.approx([0.5, 0.5, 0.5, 0.5, 0.7])


@pytest.mark.parametrize("name", ["unified-view", "backup-depth"])
def test_depth_helps_expected_backups_and_only_at_first_sampled_ones(name):
    table = numbers(name, runs=25)
    assert (np.diff(column(table, "error", backup="expected, once")) < 0).all()
    assert 0 < column(table, "error", backup="sampled, 10 episodes, best α").argmin() < 4


def test_initial_values():
    table = numbers("initial-values", runs=50)
    assert (
        column(table, "size", method="TD", measure="variance").mean()
        < column(table, "size", method="MC", measure="variance").mean()
    )
    assert column(table, "size", method="TD", measure="bias")[0] > column(table, "size", method="MC", measure="bias")[0]


def test_hidden_state():
    table = numbers("hidden-state", runs=25)
    mc, td, auto = (column(table, "rmse", method=name) for name in ("MC", "batch TD", "Auto"))
    assert td[0] < mc[0] / 2
    assert td[-1] == pytest.approx(0.6 * np.sqrt(10 / 11), abs=0.03)  # It gives all ten doors the hall's value of 0.
    assert (auto < 1.3 * np.minimum(mc, td)).all()


@pytest.mark.parametrize("out", ["a.png", "a.svg", "a.csv"])
def test_the_command_writes_a_picture_or_its_numbers(shell, tmp_path, out):
    assert shell(f"vhat figure 3.2 --out {out}").status == 0
    assert {"png": b"PNG", "svg": b"<svg", "csv": b"8.7892"}[out[2:]] in (tmp_path / out).read_bytes()
