import vhat
from vhat.display.flow import Flow


def log_of(paths, **settings):
    rows = [(i, state) for i, path in enumerate(paths) for state in path]
    episodes, states = zip(*rows, strict=True)
    return vhat.read({"episode": episodes, "state": states, "reward": [1] * len(rows)}, **settings)


def test_moves_are_counted_in_order_and_staying_is_no_move():
    flow = Flow.of(log_of(["zzaW", "zazaW", "zL", "zL", "zL", "za"], terminal=["W", "L"]))
    assert (flow.states, flow.ends) == (["z", "a"], ["W", "L"])
    assert flow.moves.tolist() == [[0, 4, 0, 3], [1, 0, 2, 0], [0] * 4, [0] * 4]


def test_ends_without_names_share_a_box():
    flow = Flow.of(log_of(["ab", "ab", "a"]))
    assert flow.ends == [None]
    assert flow.moves[:2].tolist() == [[0, 2, 1], [0, 0, 2]]


def test_rare_states_share_a_box():
    flow = Flow.of(log_of(["abcdefghij"] * 20 + ["axj", "ayj"]))
    assert (flow.other_states, flow.moves[0, 10], flow.moves[10, 9]) == (2, 2, 2)


def test_there_is_no_map_of_one_state_or_of_very_many():
    assert Flow.of(log_of(["aaa", "aa"])) is None
    assert Flow.of(log_of([range(100)] * 2)) is None
