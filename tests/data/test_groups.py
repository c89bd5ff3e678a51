"""A group has its own episodes and its own states, and costs no more than those."""

import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest

import vhat
from vhat.data.groups import split

TRIPS = {
    "episode": [1, 1, 2, 3, 3, 4],
    "state": ["c", "a", "b", "d", "a", "c"],
    "action": ["go", "go", "wait", "go", "go", "go"],
    "reward": [1, 2, 3, 4, 5, 6],
    "next_state": ["a", "end", "e", "a", "end", "end"],
    "terminated": [False, True, False, False, True, True],
    "team": ["x", "y", None, "w", "w", "x"],
}


def apart(groups, states_each):
    """Episodes of one step, in groups that share no state."""
    number = np.arange(groups * states_each)
    states = [f"a state with the long name {each:07}" for each in number]
    return vhat.read({"state": states, "team": number // states_each, "reward": number}, terminated="true")


def test_an_episode_belongs_to_the_group_on_its_first_row_and_blanks_come_last():
    groups = split(vhat.read(TRIPS), "team")
    assert list(groups.labels) == ["w", "x", None]
    assert [part.rewards.tolist() for part in groups.parts()] == [[4, 5], [1, 2, 6], [3]]


def test_a_group_has_the_states_that_it_visits_or_stops_in_and_all_the_actions():
    groups = split(vhat.read(TRIPS), "team")
    assert list(groups.states) == ["a", "b", "c", "d", "e", "end"]
    assert [list(part.states) for part in groups.parts()] == [["a", "d", "end"], ["a", "c", "end"], ["b", "e"]]
    assert [list(part.actions) for part in groups.parts()] == [["go", "wait"]] * 3


def test_the_groups_together_have_the_steps_of_the_log():
    log = vhat.read(TRIPS)
    tables = [part.table() for part in split(log, "team").parts()]
    assert pl.concat(tables).sort("reward").equals(log.table())


def test_a_cut_episode_goes_on_only_as_its_own_group_does():
    rows = {"episode": [1, 1, 2], "state": ["a", "b", "a"], "reward": [1, 1, 1], "team": ["x", "x", "y"]}
    log = vhat.read(rows, terminated="state = 'b'")
    assert log.settled().went_on.tolist() == [False, True]
    assert list(split(log, "team").parts())[1].onward is None


def test_a_group_takes_memory_and_pickles_by_its_own_size():
    parts = split(apart(5_000, 40), "team").parts()
    next(parts)
    tracemalloc.start()
    part = next(parts)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert part.states[0] == "a state with the long name 0000040"
    assert peak < 50_000
    assert len(pickle.dumps(part.bare())) < 10_000


@pytest.mark.parametrize("by", [[], 3, ["team", 3]])
def test_by_must_name_columns(by):
    with pytest.raises(vhat.InputError, match="must name one or more columns"):
        split(vhat.read(TRIPS), by)


def test_over_ten_thousand_groups_are_refused():
    with pytest.raises(vhat.InputError, match="10,001 groups"):
        split(apart(10_001, 1), "team")


def test_sampled_episodes_have_no_columns_to_group_by():
    with pytest.raises(vhat.InputError, match="this source has none"):
        split(vhat.sample("random-walk", episodes=3, seed=0), "team")


def test_the_table_lists_only_each_groups_own_states():
    table = vhat.evaluate(apart(50, 10), by="team").table()
    assert table["team"].to_list() == np.arange(50).repeat(10).tolist()
    assert table["value"].to_list() == pytest.approx(range(500))


def test_each_step_is_judged_by_its_own_groups_estimate():
    log = vhat.read(TRIPS)
    steps = vhat.evaluate(log, by="team", method=vhat.MC()).steps(log)
    assert steps["row"].to_list() == [3, 4, 0, 1, 5, 2]
    assert steps["value"].to_list() == pytest.approx([9, 5, 4.5, 2, 4.5, np.nan], nan_ok=True)


def test_a_step_in_a_state_that_only_other_groups_have_has_no_value():
    found = vhat.evaluate(vhat.read(TRIPS), by="team", method=vhat.MC())
    later = vhat.read({"state": ["c", "c"], "reward": [0, 0], "team": ["w", "x"]}, terminated="true")
    assert found.steps(later)["value"].to_list() == pytest.approx([np.nan, 4.5], nan_ok=True)


def test_the_page_shows_a_first_group_that_could_not_be_estimated():
    log = vhat.read(TRIPS | {"team": ["x", "x", "open", "x", "x", "x"]})
    found = vhat.evaluate(log, by="team", method=vhat.MC())
    assert "'open': unknown" in str(found)
    assert "<td>x</td>" in found._repr_html_()
