import numpy as np
import polars as pl
import pytest
from hypothesis import given

import vhat
from tests.truth import as_log, as_rows, random_episodes, seeds
from vhat import MC, BatchTD, InputError


@given(seeds)
def test_shuffled_rows_are_put_back_by_episode_and_order(seed):
    episodes = random_episodes(seed, cut=0.3)
    shuffled = (
        pl.DataFrame(as_rows(episodes), infer_schema_length=None)
        .with_row_index("t")
        .sample(fraction=1, shuffle=True, seed=seed)
    )
    found = vhat.read(shuffled.with_columns(pl.col("t").cast(pl.String)), order="t").table()
    assert found.sort("episode", maintain_order=True).equals(as_log(episodes).table())


@given(seeds)
def test_shuffled_transitions_need_no_episodes_for_batch_td(seed):
    episodes = random_episodes(seed, cut=0.3)
    buffer = (
        pl.DataFrame(as_rows(episodes), infer_schema_length=None)
        .drop("episode")
        .sample(fraction=1, shuffle=True, seed=seed)
    )
    expected = vhat.evaluate(as_log(episodes), method=BatchTD()).values
    assert vhat.evaluate(vhat.read(buffer), method=BatchTD()).values == pytest.approx(expected)


def test_ties_in_order_keep_the_order_of_the_file():
    log = vhat.read({"episode": [1] * 4, "t": [2, 1, 2, 1], "state": list("CADB"), "reward": [0] * 4}, order="t")
    assert "".join(log.table()["state"]) == "ABCD"


def test_a_row_in_a_terminal_state_or_the_last_of_an_open_episode_is_no_step(file):
    log = vhat.read(file("episode,state,reward\n1,A,1\n1,end,50\n3,B,2\n3,end,\n2,A,3\n2,B,40\n"), terminal="end")
    assert log.table().select("state", "reward", "next_state", "terminated").rows() == [
        ("A", 1, "end", True),
        ("B", 2, "end", True),
        ("A", 3, "B", False),
    ]
    assert "2 such rows" in log.notes[0]


def test_a_misspelled_terminal_state_is_an_error(file):
    with pytest.raises(InputError, match="Did you mean 'Closed'"):
        vhat.read(file("episode,state,reward\n1,A,1\n1,Closed,0\n"), terminal=["closed"])


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("N >= 9.5", "BC"),
        ("bases = '010'", "A"),
        ("at < '2016-03-01'", "AB"),
        ("ok AND price > 1000", "C"),
        ("state IN ('A', 'C')", "AC"),
    ],
)
def test_conditions_see_numbers_and_dates_for_what_they_are(file, where, kept):
    rows = ["A;9;010;9/2/2016;FALSE;2,5", "B;10;10;28/2/2016;true;999", "C;11;100;1/3/2016;True;1.000,5"]
    path = file("state;n;bases;at;ok;price;reward\n" + "".join(f"{row};1\n" for row in rows))
    assert "".join(vhat.read(path, where=where, terminated="true").states) == kept


@pytest.mark.parametrize(
    ("where", "words"),
    [("n =", "condition"), ("m = 1", "no column 'm'"), ("n > 5", "No row"), ("state = 010", "'010'")],
)
def test_a_faulty_condition_is_an_error(where, words):
    with pytest.raises(InputError, match=words):
        vhat.read({"episode": [1], "state": ["010"], "reward": [1], "n": [1]}, where=where)


TICKETS = {
    "episode": [1, 1, 2, 3, 3],
    "state": ["Open", "Closed", "Open", "Open", "Closed"],
    "at": [f"2016-02-{day}" for day in (13, 15, 14, 20, 24)],
    "team": ["a", "b", "a", None, "c"],
}
TIMED = {"order": "at", "elapsed": "days", "terminal": "Closed"}


def test_an_open_ticket_has_waited_until_the_export():
    def value(**options):
        return vhat.evaluate(vhat.read(TICKETS, **TIMED, **options), method=BatchTD())["Open"]

    assert value() == pytest.approx((2 + 10 + 4) / 2)
    assert value(as_of="28/02/2016") == pytest.approx((2 + 14 + 4) / 2)
    assert value(where="episode < 3") == pytest.approx(2 + 10)
    assert value(where="at <= '2016-02-16'") == pytest.approx(2 + 1)
    with pytest.raises(InputError, match="after as_of"):
        value(as_of="2016-02-21")


def test_tickets_that_seem_open_are_asked_about():
    with pytest.raises(InputError, match=r"terminal=\['Closed'\]"):
        vhat.read(TICKETS, order="at", elapsed="days")


def test_by_groups_episodes_by_their_first_row():
    log = vhat.read(TICKETS | {"team": ["a", "b", "z", None, "c"]}, **TIMED)
    found = vhat.evaluate(log, by="Team")
    assert (list(found), found["a"]["Open"], found[None]["Open"]) == (["a", "z", None], 2, 4)
    assert np.isnan(found["z"]["Open"])
    assert "'z': No episode gets" in str(found)
    assert found.table().columns[:3] == ["Team", "state", "value"]


def test_an_open_episode_is_not_paid_its_outcome(file):
    path = file("game,state,won,over\n1,tied,,0\n1,ahead,Yes,1\n2,tied,no,1\n3,tied,,0\n")
    log = vhat.read(path, episode="game", outcome="won", terminated="over")
    assert vhat.evaluate(log, method=MC())["tied"] == pytest.approx(2 / 3)
    with pytest.raises(InputError, match=r"row 5: the outcome"):
        vhat.read(path, episode="game", outcome="won", truncated="false")


def test_customers_seen_for_three_months_have_their_whole_lifetime_only_if_churn_stays_as_it_is():
    months = np.random.default_rng(0).geometric(0.05, 50_000)
    customer = np.arange(len(months)).repeat(np.minimum(months, 3))
    month = np.arange(len(customer)) - customer.searchsorted(customer) + 1
    columns = {"episode": customer, "state": ["active"] * len(month), "reward": np.ones(len(month))}
    found = vhat.evaluate(vhat.read(columns | {"terminated": month == months[customer]}))
    assert 19 < found.if_markov.low < 20 < found.if_markov.high < 21
    assert (found.start.value, found.start.high) == (pytest.approx(20, abs=1), np.inf)


@pytest.mark.parametrize(("shape", "widest"), [(1, 0.2), (0.6, np.inf)], ids=["memoryless", "heavy-tailed"])
def test_the_interval_for_open_tickets_is_bounded_only_if_the_log_outlasts_them(shape, widest):
    rng = np.random.default_rng(0)
    opened, lasting = rng.uniform(0, 500, 8000), 100 * rng.weibull(shape, 8000)
    events = pl.DataFrame(
        {
            "episode": np.tile(np.arange(8000), 2),
            "state": np.repeat(["Open", "Closed"], 8000),
            "at": np.append(opened, opened + lasting),
        }
    )
    log = vhat.read(events.filter(pl.col("at") < 500), order="at", elapsed="hours", terminal="Closed", as_of=500)
    start = vhat.evaluate(log).start
    assert start.low < lasting.mean() < start.high <= start.low + widest * lasting.mean()
    assert np.isinf(start.high) == np.isinf(widest)


def test_steps_credit_each_row_with_what_it_changed(file):
    log = vhat.read(file("episode,state,reward,next_state,terminated\n1,A,1,B,0\n2,A,3,B,0\n1,B,10,end,1\n"))
    steps = vhat.evaluate(log, method=MC(), gamma=0.5).steps(log)
    assert steps.columns == ["episode", "state", "reward", "value", "return", "td_target", "td_error", "row"]
    assert steps.rows() == [(1, "A", 1, 7, 6, 6, -1, 2), (1, "B", 10, 10, 10, 10, 0, 4), (2, "A", 3, 7, 8, 8, 1, 3)]


def test_steps_of_other_episodes_are_nan_only_where_a_state_is_unknown():
    estimate = vhat.evaluate(vhat.read({"episode": [1, 1], "state": ["B", "C"], "reward": [1, 2]}))
    other = vhat.read({"episode": [1, 1, 2], "state": ["A", "B", "C"], "reward": [5, 0, 0]})
    assert estimate.steps(other)["td_error"].to_list() == pytest.approx([np.nan, -3, -2], nan_ok=True)


def test_states_that_differ_only_in_case_stay_distinct_with_a_note():
    log = vhat.read({"episode": [1, 2, 3], "state": ["open", "Open", "x"], "reward": [1, 2, 3]})
    estimate = vhat.evaluate(log)
    assert (estimate["open"], estimate["Open"], "'Open', 'open'" in estimate.notes[-1]) == (1, 2, True)


def test_a_continuous_state_is_named():
    log = vhat.read(
        {"episode": np.arange(99) // 9, "speed": np.sqrt(np.arange(99) + 0.5), "reward": np.ones(99)}, state="speed"
    )
    with pytest.raises(InputError, match="'speed' looks continuous"):
        vhat.evaluate(log)


def test_arrays_in_the_d4rl_layout_need_no_names():
    arrays = {
        "observations": np.array([[0, 1], [1, 1], [0, 1], [1, 1]]),
        "actions": np.zeros(4, int),
        "rewards": np.float32([1, 10, 3, 0]),
    }
    log = vhat.read(arrays | {"terminals": np.array([0, 1, 0, 0], bool), "timeouts": np.array([0, 0, 0, 1], bool)})
    estimate = vhat.evaluate(log, method=BatchTD())
    assert (log.ended.tolist(), estimate[0, 1]) == ([True, False], pytest.approx(12))


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("COALESCE(paid, 0)", 12.5),
        ("COALESCE(paid, 0) - cost", 9.5),
        ("-cost", -3),
        ("1", 2),
        ("state = 'cart'", 1),
        ("cost / 2", 1.5),
    ],
)
def test_a_reward_may_be_a_formula(file, formula, value):
    log = file("episode;state;Paid;cost\n1;visit;;1\n1;cart;12,50 €;2\n")
    assert vhat.evaluate(vhat.read(log, reward=formula))["visit"] == value


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("paid", r"COALESCE\(paid, 0\)"),
        ("2 * paid", "row 2"),
        ("upper(state)", "not give numbers"),
        ("2 * pay", "no column"),
    ],
)
def test_a_reward_that_is_blank_or_no_number_names_the_remedy(file, formula, words):
    with pytest.raises(vhat.InputError, match=words):
        vhat.read(file("episode,state,paid\n1,visit,\n1,cart,12\n"), reward=formula)


def test_integer_ids_are_told_apart_however_far_they_lie_from_the_first():
    ids = [5, 6, 4, -(2**63) + 1, 2**63 - 1, 0, 10**12, *range(100, 10**6, 1024)]
    log = vhat.read({"episode": ids * 2, "state": [0] * len(ids) + [1] * len(ids), "reward": list(range(len(ids))) * 2})
    assert log.table()["episode"].to_list() == [id for id in ids for _ in range(2)]
    assert log.rewards.tolist() == [i for i in range(len(ids)) for _ in range(2)]


def test_rewards_that_all_stand_on_terminal_rows_are_not_taken_for_zero():
    rows = {"episode": [1, 1, 2, 2], "state": ["Open", "Paid", "Open", "Denied"], "reward": [0, 900, 0, 0]}
    with pytest.raises(vhat.InputError, match=r"terminal.*terminated"):
        vhat.read(rows, terminal=["Paid", "Denied"])
    assert vhat.evaluate(vhat.read(rows, terminated="state <> 'Open'")).start.value == 450
