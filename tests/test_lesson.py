"""The lesson's notebook runs, its stored outputs are current, and its numbers bear out what its text says.

Each test quotes the text with `says`, so rewording a claim fails the test that checks it.
"""

import json
import re
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import vhat
from tools.notebook import NOTEBOOK, run

approx = pytest.approx
STORED = json.loads(NOTEBOOK.read_text("utf-8"))
MARKDOWN = "\n\n".join("".join(cell["source"]) for cell in STORED["cells"] if cell["cell_type"] == "markdown")


@pytest.fixture(scope="module")
def lesson():
    """The notebook's variables, and the notebook itself as `fresh`."""
    names = {}
    return SimpleNamespace(fresh=run(names), **names)


def says(*claims):
    text = " ".join(MARKDOWN.split())
    assert [claim for claim in claims if claim not in text] == []


def answer(number, lesson):
    """The variables after the code in an exercise's answer has run."""
    names = dict(vars(lesson))
    exec(re.search(rf"Exercise {number}\..*?<details>.*?```python\n(.*?)```", MARKDOWN, re.S)[1], names)
    return names


def test_the_stored_outputs_are_current_and_small(lesson):
    def words(notebook):
        """Without the tables' borders, which vary with Polars' version."""
        outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
        return [re.findall(r"-?[\w.]+", "".join(each.get("text") or each["data"]["text/plain"])) for each in outputs]

    assert words(STORED) == words(lesson.fresh), "Run: python tools/notebook.py"
    assert NOTEBOOK.stat().st_size < 300_000


def test_each_part_has_something_to_look_at_and_an_exercise_with_a_folded_answer():
    def seen(cell):
        return "<output>" if cell.get("outputs") else "".join(cell["source"])

    parts = re.split(r"^## \d\. ", "\n".join(map(seen, STORED["cells"])), flags=re.M)[1:]
    assert len(parts) == 9
    for number, part in enumerate(parts, start=1):
        assert re.search(rf"<output>.*\*\*Exercise {number}\.\*\*.*<details>.*</details>", part, re.S)


def test_links_lead_somewhere():
    assert [target for target in re.findall(r"\]\((.*?)\)", MARKDOWN) if not (NOTEBOOK.parent / target).exists()] == []


def test_returns_depend_on_luck_and_values_on_the_policy_and_gamma(lesson):
    says("different returns, 0.6561 and 0.81")
    assert [each for state, each in lesson.returns(lesson.walk, 0.9) if state == "C"] == approx([0.6561, 0.81])
    says("Leaning right raises every value, and discounting lowers every value", "1/6, 2/6, 3/6, 4/6 and 5/6")
    coin, discounted, leaning = (each.values for each in lesson.exact.values())
    assert all((discounted < coin) & (coin < leaning))
    assert lesson.truth == approx(np.arange(1, 6) / 6)
    says("pays the rewards 2, 0 and 8", "The returns are 10, 4 and 2")
    assert [lesson.returns([(0, 2), (1, 0), (2, 8)], gamma)[0][1] for gamma in (1, 0.5, 0)] == [10, 4, 2]


def test_sweeps_carry_the_reward_left_and_reach_the_truth(lesson):
    assert lesson.swept[10] == approx(vhat.evaluate("random-walk", method=vhat.DP(sweeps=10)).values)
    says("travels left by one state in each sweep", "A first changes in the fifth sweep")
    assert [np.flatnonzero(lesson.swept[n])[0] for n in range(1, 6)] == [4, 3, 2, 1, 0]
    says("After 50 sweeps, every guess is within 0.001 of the truth")
    assert lesson.swept[50] == approx(lesson.truth, abs=0.001)
    says("The fourth sweep gives 0, 1/16, 1/8, 3/8 and 5/8", "D becomes (1/8 + 5/8) / 2")
    assert lesson.swept[4] == [0, 1 / 16, 1 / 8, 3 / 8, 5 / 8]
    assert lesson.swept[3][2::2] == [1 / 8, 5 / 8]


@pytest.mark.parametrize("visit", ["first", "every"])
def test_mc_by_hand_is_the_librarys_and_closes_in_on_the_truth(lesson, visit):
    says("vhat does the same sums", "Both close in on the true value")
    by_hand = [np.mean(each) for each in lesson.counted(lesson.episodes, visit).values()]
    assert by_hand == approx(vhat.evaluate(lesson.log, method=vhat.MC(visit)).values)
    assert lesson.averages[visit][-1] == approx(0.5, abs=0.03)


def test_first_and_every_visit_count_different_returns(lesson):
    says("averages 1 and 0, and says 1/2", "averages 1, 1 and 0, and says 2/3")
    assert [lesson.counted(lesson.two, visit)["C"] for visit in ("first", "every")] == [[1, 0], [1, 1, 0]]
    says("First-visit MC says 4, and every-visit MC says 2.5")
    assert [vhat.evaluate([[("A", 1)] * 4], method=vhat.MC(visit))["A"] for visit in ("first", "every")] == [4, 2.5]


def test_four_times_the_episodes_halve_the_error():
    says("four times the episodes give half the error")
    few, many = vhat.compare("random-walk", [vhat.MC()], episodes=200, at=[50, 200], runs=300, seed=0).curves()["mean"]
    assert many / few == approx(0.5, abs=0.06)


def test_the_plain_mean_settles_and_a_constant_step_follows_a_change(lesson):
    plain, constant = lesson.tracked.values()
    says("The step size $1/n$ gives the plain mean")
    assert plain == approx(np.cumsum(lesson.from_c) / np.arange(1, 1001))
    says("the plain mean settles and the constant step keeps jittering")
    assert constant[250:500].std() > 3 * plain[250:500].std()
    says("the constant step follows, and the plain mean lags far behind")
    assert constant[600:].mean() == approx(1.5, abs=0.15)
    assert plain[600:].max() < 1.1
    says("the returns 4, 0 and 8", "With 1/n, V is 4, 2 and 4", "With α = 1/2, V is 2, 1 and 4.5")
    assert lesson.running([4, 0, 8], lambda n: 1 / n) == approx([4, 2, 4])
    assert lesson.running([4, 0, 8], lambda n: 0.5) == approx([2, 1, 4.5])


def test_on_one_episode_mc_moves_every_state_met_and_td_only_the_last(lesson):
    says("Every target is the return, 1", "The first four steps bring no surprise", "error is 0.5, and E rises to 0.55")
    assert lesson.mc_updates["target"].to_list() == [1] * 5
    assert lesson.td_updates["error"].to_list() == [0, 0, 0, 0, 0.5]
    assert lesson.td_updates["new"][-1] == approx(0.55)
    says("MC changed C, D and E. TD changed only E")
    changed = [set(each.filter(each["new"] != each["old"])["state"]) for each in (lesson.mc_updates, lesson.td_updates)]
    assert changed == [set("CDE"), {"E"}]
    says("The errors are 0, 0.05 and 0.45. C stays at 0.5, D becomes 0.505, and E becomes 0.595")
    second = vhat.trace([lesson.walk, lesson.walk[2:]], vhat.TD(0.1, init=0.5)).table().tail(3)
    assert second["error"].to_list() == approx([0, 0.05, 0.45])
    assert second["new"].to_list() == approx([0.5, 0.505, 0.595])


def test_on_the_drive_home_mc_moves_to_the_outcome_and_td_to_the_next_prediction(lesson):
    says("MC moves every prediction to the outcome, 43", "TD moves each prediction to the next one")
    totals = lesson.figures.find("driving-home").numbers()
    before, mc, td = (each["predicted total minutes"].to_list() for each in totals.partition_by("guess"))
    assert before[:2] == [30, 40]
    assert set(mc) == {43}
    assert td == [*before[1:], 43]


def test_td_learns_on_the_way_and_mc_waits_until_home(lesson):
    says("At the car, TD has already raised the office's value from 30 to 40. MC stays at 30 until you are home")
    assert lesson.office[0] == {"reached": "car", "MC": 30, "TD": 40}
    assert [row["MC"] for row in lesson.office] == [30, 30, 30, 30, 43]


def test_bootstrapping_spreads_news_from_the_ends(lesson):
    says("MC tells every state in the first episode", "back by one state in each episode", "reaches A in the fifth")
    assert lesson.spreading["MC"].at(1).values.all()
    assert [np.flatnonzero(lesson.spreading["TD"].at(n).values)[0] for n in range(1, 6)] == [4, 3, 2, 1, 0]
    says(
        "the first episode moves only a state beside an end",
        "after 100 episodes every guess is within 0.1 of the truth",
    )
    assert np.flatnonzero(lesson.run.at(1).values != 0.5).tolist() in ([0], [4])
    assert lesson.run.at(100).values == approx(lesson.truth, abs=0.1)


def test_the_students_td_matches_the_librarys(lesson):
    says("both rows of the comparison show the same `rmse`")
    methods = [vhat.Custom(answer(6, lesson)["my_td"]), vhat.TD(alpha=0.1)]
    own, built_in = vhat.compare("random-walk", methods, episodes=50, runs=5, seed=0).table()["rmse"]
    assert own == approx(built_in)


def test_tds_target_has_less_variance_and_is_biased_by_wrong_guesses(lesson):
    mc, from_truth, from_guesses = lesson.targets.values()
    says("MC's target is right on average", "also right on average, with about an eighth of the variance")
    assert [mc.mean(), from_truth.mean()] == approx([2 / 3, 2 / 3], abs=0.03)
    assert mc.var() / from_truth.var() == approx(8, abs=0.5)
    says("From wrong guesses it is biased")
    assert from_guesses.mean() < 0.4
    says("its variance is 1/4", "1/3 or 2/3 with equal chances, so its variance is 1/36")
    assert np.var(lesson.counted(lesson.episodes, "first")["C"]) == approx(1 / 4, abs=0.002)
    assert lesson.truth[[1, 3]].var() == approx(1 / 36)


def test_early_on_mcs_error_is_variance_and_tds_is_bias(lesson):
    says("MC's error is nearly all variance. TD has less variance, but its error is nearly all bias, and here it loses")
    mc, td = lesson.early.table().rows(named=True)
    assert mc["variance"] > 0.95 * mc["rmse"] ** 2
    assert td["bias"] ** 2 > 0.95 * td["rmse"] ** 2
    assert td["variance"] < mc["variance"]
    assert td["low"] > mc["high"]
    assert [each["bias"] ** 2 + each["variance"] for each in (mc, td)] == approx([mc["rmse"] ** 2, td["rmse"] ** 2])
    says("The bias from the first guesses fades with more episodes")
    longer = vhat.compare("random-walk", [vhat.TD(0.1, init=0)], episodes=200, runs=100, seed=0).table()
    assert longer["bias"][0] < td["bias"] / 5


def test_the_step_size_trades_bias_for_variance(lesson):
    table = lesson.later.table()
    low, high, bias, variance = (table[name].to_numpy().reshape(2, 3) for name in ("low", "high", "bias", "variance"))
    mc, td = 0, 1
    says("The best TD beats the best MC", "At the same step size, TD has the lower variance")
    assert high[td].min() < low[mc].min()
    assert all(variance[td] < variance[mc])
    says("For both methods, a larger step means more variance, and the middle step size is best")
    assert (np.diff(variance) > 0).all()
    assert (high[:, [1]] < low[:, [0, 2]]).all()
    says("The smallest step has the most bias, for MC too", "a badly tuned TD loses to a well tuned MC")
    assert bias.argmax(axis=1).tolist() == [0, 0]
    assert low[td].max() > high[mc].min()
    says("The largest step leaves TD with more bias than the middle one does")
    assert bias[td, 2] > 3 * bias[td, 1]


def test_batch_td_borrows_from_other_episodes(lesson):
    says("Both say that B is worth 3/4. MC says that A is worth 0", "Batch TD says 3/4")
    assert [each[state] for each in lesson.verdicts.values() for state in "AB"] == approx([0, 0.75, 0.75, 0.75])
    says("replay a fixed set of episodes to TD with a small step, until its values stop changing")
    assert vhat.evaluate(lesson.eight * 2000, method=vhat.TD(0.005)).values == approx([0.75, 0.75], abs=0.01)


def test_hidden_state_biases_td_until_it_is_recorded(lesson):
    mc, td = ([each["advert"], each["friend"]] for each in lesson.found.values())
    says("MC finds both true values", 'Batch TD gives both sources the value of "browsing", about 0.4')
    assert mc == approx([0.1, 0.7], abs=0.01)
    assert td == approx([lesson.found["batch TD"]["browsing"]] * 2)
    assert td == approx([0.4, 0.4], abs=0.01)
    says("MC's error keeps falling, and batch TD's levels off near 0.25")
    curves = lesson.hidden.curves().filter(pl.col("episodes") >= 100)
    falling, level = (each["mean"] for each in curves.partition_by("method"))
    assert falling[-1] < falling[0] / 2
    assert level.to_numpy() == approx(0.25, abs=0.02)
    says("batch TD finds about 0.1 and 0.7")
    repaired = answer(8, lesson)["repaired"]
    assert [repaired["advert from advert"], repaired["friend from friend"]] == approx([0.1, 0.7], abs=0.01)


def test_auto_is_close_to_the_better_method(lesson):
    says("Batch TD beats MC on the walk, and loses badly in the shop", "`Auto` is close to the better one in both")
    walk, shop = (dict(lesson.choice.select("method", name).rows()) for name in lesson.choice.columns[1:])
    assert walk["batch TD"] < 0.95 * walk["MC"]
    assert shop["batch TD"] > 5 * shop["MC"]
    assert walk["Auto"] < 1.1 * walk["batch TD"]
    assert shop["Auto"] < 1.1 * shop["MC"]


def test_a_few_steps_beat_both_ends_on_the_longer_walk(lesson):
    says("On that walk, a few real steps beat both TD and MC")
    table = lesson.figures.find("unified-view").numbers()
    sampled = table.filter(pl.col("backup").str.starts_with("sampled"))
    assert 2 <= sampled.sort("error")["depth"][0] <= 8
