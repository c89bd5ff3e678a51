"""A policy that went through a spreadsheet."""

import pytest

import vhat

LOG = [[(stock, action, stock * action)] for stock in (2, 1000, 1500) for action in (0, 1)]


@pytest.mark.parametrize("mark", ["", ",", ".", "\u00a0", "'"])
def test_thousands_marks_in_whole_states_change_nothing(file, mark):
    policy = file(f"state;action\n2;0\n1{mark}000;1\n1{mark}500;1\n", "policy.csv")
    assert vhat.evaluate(LOG, policy, method=vhat.BatchTD()).values.tolist() == [0, 1000, 1500]


def test_three_decimals_are_no_thousands(file):
    policy = file("state,action\n2.000,1\n1000.000,0\n1500.000,0\n", "policy.csv")
    assert vhat.evaluate(LOG, policy, method=vhat.BatchTD()).values.tolist() == [2, 0, 0]


def test_digits_of_another_script_are_a_label(file):
    assert list(vhat.read(file("episode,state,reward\n1,\uff11,1\n1,2,1\n")).states) == ["2", "\uff11"]
