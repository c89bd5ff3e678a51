"""Logs from Minari, from process-mining tools, and written out as lists."""

import gzip
import subprocess
import sys
from collections import namedtuple
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import vhat
from vhat import MC, BatchTD, ImportanceSampling, InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    return pytest.importorskip("minari", reason="Minari needs h5py, which has no wheel for the newest Python")


class Guess(gym.Env):
    """One step, which pays 1 if the action is the part `y`. The keys are not in alphabetical order."""

    observation_space = spaces.Dict([("y", spaces.Discrete(2)), ("x", spaces.Discrete(2))])
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.y, self.x = self.np_random.integers(2, size=2).tolist()
        return self.observation(), {}

    def step(self, action):
        return self.observation(), float(action == self.y), True, False, {}

    def observation(self):
        return {"x": self.x, "y": self.y}


class NestedGuess(Guess):
    observation_space = spaces.Dict([("seen", Guess.observation_space), ("at", spaces.MultiDiscrete([9, 9]))])

    def observation(self):
        return {"at": np.array([7, 8]), "seen": super().observation()}


def recorded(minari, env, name="test/guess-v0"):
    """The episodes as they were played, and Minari's record of them."""
    collector = minari.DataCollector(env)
    played = vhat.sample(collector, episodes=30, seed=0)
    return played, collector.create_dataset(name)


def worth(source, policy):
    return vhat.evaluate(source, policy, method=ImportanceSampling()).start.value


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1"])
def test_a_minari_dataset_reads_as_it_was_played(minari, name):
    played, dataset = recorded(minari, gym.make(name, max_episode_steps=2))
    assert not played.ended.all()
    assert vhat.read(dataset).table().rows() == played.table().drop("propensity").rows()


@pytest.mark.parametrize("make", [Guess, NestedGuess])
def test_the_parts_of_a_dict_observation_come_in_the_order_of_its_space(minari, make):
    played, dataset = recorded(minari, make())
    assert vhat.read(dataset).table().rows() == played.table().drop("propensity").rows()


def test_the_parts_of_a_dict_action_come_in_the_order_of_its_space(minari):
    env = Guess()
    env.action_space = spaces.Dict([("speed", spaces.Discrete(1, start=5)), ("gear", spaces.Discrete(1))])
    actions = vhat.read(recorded(minari, env)[1]).actions
    assert (actions.names, list(actions)) == (("speed", "gear"), [(5, 0)])


def test_a_function_gets_a_logged_state_by_name_or_by_position(minari):
    log = vhat.read(recorded(minari, NestedGuess())[1])
    assert worth(log, lambda state: state[0]) == pytest.approx(1)
    assert worth(log, lambda state: state["seen"]["y"] * int(state["at"].sum() == 15)) == pytest.approx(1)


X_FIRST = "x,y,action\n0,0,0\n0,1,1\n1,0,0\n1,1,1\n"


def test_a_policy_file_meets_an_environment_by_the_names_of_the_parts(file):
    assert vhat.evaluate(Guess(), file(X_FIRST), episodes=40, seed=0).start.value == 1


def test_a_nested_part_answers_to_its_own_key(minari, file):
    policy = file("at_0,at_1,x,y,action\n" + "".join(f"7,8,{row}\n" for row in X_FIRST.split()[1:]))
    assert worth(recorded(minari, NestedGuess())[1], policy) == pytest.approx(1)


def test_a_solution_meets_a_log_by_the_names_of_the_parts():
    rows = {"x": [0, 0, 1, 1] * 20, "y": [1, 1, 0, 0] * 20, "gear": [0, 1] * 40, "speed": [1, 0] * 40}
    rows["reward"] = [0, 1, 1, 0] * 20
    learned_from = vhat.read(rows, state=["x", "y"], action=["gear", "speed"], terminated="true")
    solution = vhat.optimize(learned_from, method=BatchTD())
    for state, action in [(["y", "x"], ["gear", "speed"]), (["x", "y"], ["speed", "gear"])]:
        assert worth(vhat.read(rows, state=state, action=action, terminated="true"), solution) == pytest.approx(1)


def test_a_timed_policy_meets_a_model_by_the_names_of_the_parts():
    def model(names):
        def state(x, y):
            return (x, y) if names == ["x", "y"] else (y, x)

        outcomes = {state(x, 1 - x): {a: [vhat.Outcome(1, reward=a == x)] for a in (0, 1)} for x in (0, 1)}
        return vhat.Model.from_outcomes(outcomes, start=state(0, 1), names=names)

    solution = vhat.optimize(model(["x", "y"]), method=vhat.DP(), horizon=2)
    assert vhat.evaluate(model(["y", "x"]), solution, method=vhat.DP()).start.value == 1


def two_steps(observations, terminated):
    ends = np.array([False, terminated])
    episode = SimpleNamespace(id=7, observations=observations, actions=np.zeros(2), rewards=np.array([1, 2]))
    vars(episode).update(terminations=ends, truncations=np.array([False, not terminated]))
    return SimpleNamespace(iterate_episodes=lambda: [episode])


@pytest.mark.parametrize("observations", [np.arange(2), np.eye(2), {"a": np.arange(2), "b": ["p", "q"]}])
def test_a_terminated_minari_episode_needs_no_final_observation(observations):
    log = vhat.read(two_steps(observations, terminated=True))
    assert (len(log.states), vhat.evaluate(log, method=MC()).start.value) == (2, 3)


@pytest.mark.parametrize(("count", "words"), [(2, "Episode 7 .* final"), (5, "needs 3 observations, not 5")])
def test_a_cut_minari_episode_with_the_wrong_observations_is_named(count, words):
    with pytest.raises(InputError, match=words):
        vhat.read(two_steps(np.arange(count), terminated=False))


@pytest.mark.parametrize("name", ["guess-v0", "test/guess-v0", "test/more/guess-v2"])
def test_a_minari_id_is_a_source(minari, shell, tmp_path, name):
    played, dataset = recorded(minari, Guess(), name)
    (tmp_path / "v.csv").write_text("old")
    assert vhat.read(name) == vhat.read(dataset) == vhat.read(tmp_path / "datasets" / name)
    assert vhat.evaluate(name).start.value == pytest.approx(played.rewards.mean())
    assert shell(f"vhat evaluate {name} --out v.csv").status == 0


def test_a_gymnasium_id_stays_one_beside_a_dataset_of_that_name(minari):
    recorded(minari, Guess(), "FrozenLake-v1")
    assert len(vhat.evaluate("FrozenLake-v1", method=vhat.DP()).states) == 16


def test_a_gymnasium_id_does_not_import_minari():
    program = "import sys, vhat; vhat.sample('CartPole-v1', episodes=1); assert 'minari' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("verb", [vhat.read, vhat.evaluate])
@pytest.mark.parametrize("name", ["absent-v0", "test/absent-v0", "D4RL/door/human-v2"])
def test_a_minari_id_that_is_not_on_this_machine_says_how_to_fetch_it(minari, verb, name):
    with pytest.raises(InputError, match=f"minari download {name}"):
        verb(name)


def test_a_damaged_minari_dataset_is_one_error(minari, tmp_path):
    recorded(minari, Guess())
    (tmp_path / "datasets/test/guess-v0/data/main_data.hdf5").write_text("damaged")
    with pytest.raises(InputError, match="Cannot read test/guess-v0"):
        vhat.read("test/guess-v0")


def test_a_minari_id_without_the_extra_names_the_extra(minari, monkeypatch):
    recorded(minari, Guess())
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(InputError, match=r"\[minari\]"):
        vhat.evaluate("test/guess-v0")


def attribute(key, value, kind="string"):
    return f'<{kind} key="{key}" value="{value}"/>'


def event(activity, time, *more):
    stamp = attribute("time:timestamp", f"2020-01-01T{time}", "date") if time else ""
    return f"<event>{attribute('concept:name', activity)}{stamp}{''.join(more)}</event>\n"


def trace(name, *parts):
    return f"<trace>{attribute('concept:name', name) if name else ''}{''.join(parts)}</trace>\n"


def xes(*traces, encoding="UTF-8"):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n<log xmlns="http://www.xes-standard.org/">{"".join(traces)}</log>'


def hours(source, **more):
    log = vhat.read(source, **{"elapsed": "hours", "terminal": "Out"} | more)
    return vhat.evaluate(log, method=MC()).start.value


TWO_HOURS = event("In", "01:00:00Z") + event("Out", "03:00:00Z")
FOUR_HOURS = event("In", "01:00:00Z") + event("Out", "05:00:00Z")


def test_an_event_log_needs_no_column_named(file, shell):
    path = file(xes(trace("a", TWO_HOURS), trace("empty"), trace("b", FOUR_HOURS)), "log.xes")
    assert hours(path) == 3
    assert "In,3.0" in shell("vhat evaluate log.xes --elapsed hours --terminal Out --format csv").out


def test_events_are_ordered_and_timed_across_offsets(file):
    events = event("Out", "01:00:00.000-05:00"), event("In", "04:00:00+02:00"), event("Work", "04:00:00+0100")
    estimate = vhat.evaluate(vhat.read(file(xes(trace("a", *events)), "log.xes"), elapsed="hours", terminal="Out"))
    assert (estimate["In"], estimate["Work"]) == pytest.approx((4, 3))


def test_a_folder_may_hold_plain_and_compressed_event_logs(file, tmp_path):
    file(xes(trace("a", TWO_HOURS)), "1.xes")
    (tmp_path / "2.XES.gz").write_bytes(gzip.compress(xes(trace("b", FOUR_HOURS)).encode()))
    assert hours(tmp_path) == 3


@pytest.mark.parametrize("name", [None, "same"])
def test_each_trace_is_an_episode_whatever_its_name(file, name):
    assert hours(file(xes(trace(name, TWO_HOURS), trace(name, FOUR_HOURS)), "log.xes")) == 3


def test_other_attributes_are_columns_and_may_take_a_role(file):
    first = event("In", None, attribute("cost", 2, "int"), attribute("org:resource", "Ann"))
    second = event("Out", None, attribute("cost", 0.5, "float"), attribute("org:resource", 7, "int"))
    log = vhat.read(
        file(xes(trace("a", attribute("tier", "gold"), first, second)), "log.xes"), state="org:resource", reward="cost"
    )
    estimate = vhat.evaluate(log, by="case:tier")["gold"]
    assert (estimate["Ann"], estimate["7"]) == (2.5, 0.5)


def test_durations_take_the_place_of_an_event_logs_times(file):
    events = (event(name, "01:00:00Z", attribute("took", took, "int")) for name, took in (("In", 2), ("Out", 5)))
    log = vhat.read(file(xes(trace("a", *events)), "log.xes"), duration="took", elapsed="hours")
    assert log.rewards.tolist() == [2, 5]


def test_a_malformed_number_is_named_only_if_it_is_used(file):
    path = file(xes(trace("a", event("In", "00:00:00Z", attribute("cost", "ten", "int")), TWO_HOURS)), "log.xes")
    assert hours(path) == 3
    with pytest.raises(InputError, match=r"row 1: .*'ten'"):
        vhat.read(path, reward="cost")


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [("float", "1.234", 1.234), ("float", "1.5E3", 1500), ("boolean", "1", 1), ("boolean", "True", 1)],
)
def test_an_attribute_has_the_value_that_it_spells(file, kind, text, value):
    path = file(xes(trace("a", attribute("won", text, kind), TWO_HOURS)), "log.xes")
    assert vhat.evaluate(vhat.read(path, outcome="case:won")).start.value == value


@pytest.mark.parametrize("as_of", ["2020-01-01T05:00:00", "2020-01-01T03:00:00Z"])
def test_the_time_of_an_export_is_local_unless_it_has_a_zone(file, as_of):
    path = file(
        xes(
            trace("open", event("In", "01:00:00+02:00")),
            trace("done", event("In", "01:00:00+02:00"), event("Out", "02:00:00+02:00")),
        ),
        "log.xes",
    )
    assert vhat.read(path, elapsed="hours", terminal="Out", as_of=as_of).rewards.tolist() == [4, 1]


def test_a_note_says_that_an_activity_has_an_event_for_each_stage(file):
    def stage(activity, time, name):
        return event(activity, time, attribute("lifecycle:transition", name))

    events = (
        stage("In", "01:00:00Z", "start"),
        stage("In", "02:00:00Z", "complete"),
        stage("Out", "05:00:00Z", "complete"),
    )
    path = file(xes(trace("a", *events)), "log.xes")
    assert any("lifecycle:transition" in note for note in vhat.read(path, elapsed="hours", terminal="Out").notes)
    staged = vhat.read(
        path, state=["concept:name", "lifecycle:transition"], elapsed="hours", terminal=("Out", "complete")
    )
    assert (hours(path), vhat.evaluate(staged)["In", "complete"]) == (4, 3)


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1", "UTF-16"])
def test_an_event_log_is_read_in_the_encoding_that_it_declares(file, encoding):
    path = file(xes(trace("a", event("Prüfung &amp; Café", None)), encoding=encoding), "log.xes", encoding)
    assert list(vhat.read(path, reward="1").states) == ["Prüfung & Café"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (xes(trace("a", TWO_HOURS), trace("b", FOUR_HOURS))[:-20], "line 6: it is not XML"),
        ("", "not XML"),
        (xes(), "no events"),
        (xes(trace("a", TWO_HOURS), encoding="unheard-of"), "Cannot read"),
        (xes(trace("a", event("In", "noon"), event("Out", "03:00:00Z"))), "row 1: .*time:timestamp"),
    ],
)
def test_a_damaged_event_log_is_one_error(file, text, words):
    with pytest.raises(InputError, match=words):
        hours(file(text, "log.xes"))


def test_an_event_log_without_the_extra_names_the_extra(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "r4pm.df", None)
    with pytest.raises(InputError, match=r"\[xes\]"):
        hours(file(xes(trace("a", TWO_HOURS)), "log.xes"))


def test_a_list_of_episodes_is_a_source():
    """Sutton & Barto's Example 6.4."""
    episodes = [[("A", 0), ("B", 0)], *[[("B", 1)]] * 6, [("B", 0)]]
    assert (vhat.evaluate(episodes, method=BatchTD())["A"], vhat.evaluate(episodes, method=MC())["A"]) == (0.75, 0)


Cell = namedtuple("Cell", ["row", "column"])


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        (1, "two", ("state",)),
        (np.int64(1), 2.5, ("state",)),
        ((13, "ace", True), (14, "ace", False), ("state_0", "state_1", "state_2")),
        (np.array([1, 2]), [2, 1], ("state_0", "state_1")),
        (Cell(1, 2), {"column": 1, "row": 2}, ("row", "column")),
    ],
)
def test_a_listed_state_is_text_a_number_or_has_parts(first, second, names):
    log = vhat.read(iter([zip([first, second], np.array([1, 2]), strict=True)]))
    estimate = vhat.evaluate(log)
    assert (log.states.names, estimate[first], estimate[second]) == (names, 3, 2)


def test_a_listed_step_that_repeats_counts_each_time():
    assert vhat.evaluate([[("A", 1), ("A", 1), ("A", 1)]], method=MC(visit="first"))["A"] == 3


def test_listed_actions_allow_an_off_policy_estimate():
    assert worth([[("A", "left", 1)], [("A", "right", 5)]] * 20, {"A": "right"}) == 5


@pytest.mark.parametrize(
    ("episodes", "words"),
    [
        ([], "no episodes"),
        ([[("A", 1)], []], "Episode 1 has no steps"),
        (["a.csv", "b.csv"], "Episode 0 is 'a.csv'"),
        ([{"state": "A", "reward": 1}], "not a list of steps"),
        ([("A", 0), ("B", 1)], "Episode 0, step 0: 'A' is not a step"),
        ([[("A", 0, 1, "B")]], "is not a step"),
        ([[("A", 0), ("B", "go", 1)]], "step 1: .* other parts"),
        ([[((1, 2), 0)], [((1, 2, 3), 0)]], "Episode 1, step 0: .* other parts"),
        ([[(0, "A")]], "the reward 'A' is not a finite number"),
        ([[("A", np.nan)]], "not a finite number"),
        ([[("A", 10**400)]], "not a finite number"),
        ([[(None, 1)]], "the state None is missing"),
        ([[("A", object(), 1)]], "the action .* cannot be a label"),
    ],
)
def test_a_list_that_is_not_of_episodes_is_one_error(episodes, words):
    with pytest.raises(InputError, match=words):
        vhat.evaluate(episodes)
