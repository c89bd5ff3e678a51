"""What vhat saves loads back the same, and so does what its first release saved."""

import csv
import gzip
import io

import polars as pl
import pytest

import vhat
from tests.conftest import ROOT
from tests.truth import same_estimates
from vhat import DP, ImportanceSampling, InputError, Model, Outcome

RISKY = ["+c", "-5% off", "=x", "'=x", "''=x", "@home", "'tis", "'", "-100", "'-100", '=a,"b"\nc', "plain"]


def runs_as_a_formula(text):
    def is_number(cell):
        return cell[1:].replace(".", "").isdigit()

    cells = (cell for row in csv.reader(io.StringIO(text)) for cell in row)
    return any(cell.startswith(("=", "+", "-", "@")) and not is_number(cell) for cell in cells)


def matching(labels, name="state"):
    """A model of one step that pays 1 for the action that is spelled as the state is."""
    outcomes = {state: {action: [Outcome(1, reward=action == state)] for action in labels} for state in labels}
    return Model.from_outcomes(outcomes, start=dict.fromkeys(labels, 1 / len(labels)), names=[name])


def worth(model, policy):
    return vhat.evaluate(model, policy, method=DP()).start.value


@pytest.fixture
def risky_log():
    rows = {"=id": RISKY, "+s": RISKY, "'=t": RISKY[::-1], "action": RISKY, "reward": [-1.5] * len(RISKY)}
    return vhat.read(rows, episode="=id", state=["+s", "'=t"])


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.parquet"])
def test_a_log_with_text_like_formulas_loads_back_the_same(risky_log, tmp_path, name):
    risky_log.write(tmp_path / name)
    assert vhat.read(tmp_path / name) == risky_log


def test_a_saved_log_cannot_run_as_a_formula(risky_log, tmp_path):
    risky_log.write(tmp_path / "log.csv")
    risky_log.write(tmp_path / "log.csv.gz")
    text = (tmp_path / "log.csv").read_bytes()
    assert not runs_as_a_formula(text.decode())
    assert gzip.decompress((tmp_path / "log.csv.gz").read_bytes()) == text


def test_a_saved_log_loads_back_by_way_of_a_frame(risky_log, tmp_path):
    risky_log.write(tmp_path / "log.csv")
    assert vhat.read(pl.read_csv(tmp_path / "log.csv")) == risky_log


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_float_and_boolean_labels_load_back_as_such(tmp_path, name):
    log = vhat.read([[((0.5, True), 0.1, 1), ((1e-7, False), 2.0, 2), ((3.0, True), 1 / 3, 2)]])
    log.write(tmp_path / name)
    again = vhat.read(tmp_path / name)
    assert (list(again.states), list(again.actions)) == ([(1e-7, False), (0.5, True), (3.0, True)], [0.1, 1 / 3, 2.0])


@pytest.mark.parametrize(("name", "opened"), [("log.csv", pl.read_csv), ("log.parquet", pl.read_parquet)])
def test_a_log_with_a_clock_loads_back_with_its_durations(tmp_path, name, opened):
    tickets = {
        "episode": [1, 1, 1, 2, 2, 3, 3, 4],
        "state": ["New", "Open", "Closed", "New", "Closed", "New", "Open", "New"],
        "at": [0, 1.5, 4, 1, 8, 2, 5, 9.75],
    }
    log = vhat.read(tickets, order="at", elapsed="hours", terminal="Closed", as_of=10)
    log.write(tmp_path / name)
    again = vhat.read(tmp_path / name)
    assert set(opened(tmp_path / name)["vhat_format"]) == {2}
    assert (again.time_unit, again.durations.tolist()) == ("hours", [1.5, 2.5, 7, 3, 5, 0.25])
    same_estimates(vhat.evaluate(again).noting(*log.notes), vhat.evaluate(log))


def test_a_long_guarded_log_loads_back_the_same(tmp_path):
    log = vhat.read({"state": ["=x", "'=x"] * 125_000, "reward": [1, 2] * 125_000}, terminated="true")
    log.write(tmp_path / "log.csv")
    assert vhat.read(tmp_path / "log.csv") == log


def test_a_printed_sample_is_guarded_and_loads_back(shell, file, monkeypatch):
    monkeypatch.setitem(vhat.problems.BY_NAME, "risky", lambda: matching(RISKY))
    printed = shell("vhat sample risky --episodes 200 --seed 0").out
    assert not runs_as_a_formula(printed)
    assert vhat.read(file(printed)) == vhat.sample("risky", episodes=200, seed=0)


def test_a_log_that_needs_no_guard_has_the_first_layout(tmp_path):
    vhat.read([[("'tis", -1), ("-100", 2)]]).write(tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_text().split()[0] == "episode,state,reward,next_state,terminated,truncated"


def test_only_the_files_that_state_the_guard_lose_an_apostrophe(file, tmp_path):
    vhat.read({"episode": [1], "state": ["=x"], "reward": [1]}).write(tmp_path / "ours.csv")
    file("episode,state,reward,next_state,terminated,truncated\n2,'=x,5,,true,false\n", "theirs.csv")
    estimate = vhat.evaluate(tmp_path)
    assert (estimate["=x"], estimate["'=x"]) == (1, 5)


@pytest.mark.parametrize("version", ["3", "two"])
def test_a_format_that_is_not_known_is_refused(file, version):
    with pytest.raises(InputError, match=f"'{version}' .* upgrade vhat"):
        vhat.read(file(f"episode,state,reward,vhat_format\n1,a,1,{version}\n"))


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
@pytest.mark.parametrize("horizon", [None, 2])
@pytest.mark.parametrize(
    ("labels", "name"),
    [
        (RISKY, "=s"),
        (["a", "b"], "'+s"),
        ([0.1, 1e-7, 2.0], "value"),
        ([True, False], "action"),
        ([1, 2], "probability"),
        (["1.50", "TRUE", "007", "7"], "steps_left"),
    ],
)
def test_a_solution_and_its_policy_load_back(tmp_path, labels, name, horizon, ending):
    model, path = matching(labels, name), tmp_path / f"best.{ending}"
    solution = vhat.optimize(model, method=DP(), horizon=horizon)
    for saved in (solution, solution.policy):
        saved.write(path)
        assert ending != "csv" or not runs_as_a_formula(path.read_text())
        assert worth(model, path) == pytest.approx(1)


def test_a_policy_that_takes_only_actions_spelled_as_numbers_still_finds_them(file):
    log = vhat.read(
        [[("A", action, reward)] for action, reward in [("0.50", 1), ("1.0", 2), ("2.0", 3), ("no", 4)]] * 9
    )
    policy = file("state,action\nA,2.0\n")
    assert vhat.evaluate(log, policy, method=ImportanceSampling()).start.value == 3


@pytest.mark.parametrize("flags", ["--out best.csv", "--out best.parquet", "--out best.json", "--format csv"])
def test_what_optimize_writes_the_policy_flag_takes(shell, file, flags):
    file("state,action,reward\n" + "+c,-5% off,3\n+c,call,1\n'+c,-5% off,0\n'+c,call,7\n" * 20)
    file(shell(f"vhat optimize log.csv --terminated true --method batch-td {flags}").out, "csv")
    judged = shell(f"vhat evaluate log.csv --terminated true --policy {flags.split()[1]} --method importance-sampling")
    assert "5.0" in judged.out.splitlines()[0]


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        (["+c", "-5% off"], "'=s,action,value\n'+c,'+c,1.0\n'-5% off,'-5% off,1.0\n"),
        (["'=x", "=x"], "=s,action,probability\n'=x,'=x,1.0\n=x,=x,1.0\n"),
        (["'=x", "b"], "=s,action,probability\n'=x,'=x,1.0\nb,b,1.0\n"),
    ],
)
def test_a_policy_in_the_first_format_loads_with_or_without_the_guard(file, labels, text):
    assert worth(matching(labels, "=s"), file(text)) == 1


@pytest.fixture(scope="module")
def released():
    folder = ROOT.parent / "shared" / "released"
    if not folder.is_dir():
        pytest.skip("the files that the first release wrote are not in ../shared/released")
    return folder


@pytest.mark.parametrize(
    ("name", "episodes", "cut", "steps", "rewards"),
    [
        ("lake.parquet", 60, 23, 364, 0),
        ("lake.csv", 60, 23, 364, 0),
        ("blackjack.csv.gz", 200, 0, 315, -77),
        ("cartpole.parquet", 3, 0, 61, 61),
        ("tickets.parquet", 300, 64, 1100, 21878.2667),
    ],
)
def test_a_log_from_the_first_release_opens_whole(released, name, episodes, cut, steps, rewards):
    log = vhat.read(released / name)
    assert (len(log), (~log.ended).sum(), log.steps) == (episodes, cut, steps)
    assert log.rewards.sum() == pytest.approx(rewards)


@pytest.mark.parametrize(
    ("name", "question", "value"),
    [("lake_policy.csv", {"gamma": 0.99}, 0.542026), ("lake_policy_horizon.csv", {"horizon": 10}, 0.041406)],
)
def test_a_policy_from_the_first_release_is_worth_the_same(released, name, question, value):
    estimate = vhat.evaluate("FrozenLake-v1", released / name, method=DP(), **question)
    assert estimate.start.value == pytest.approx(value, abs=1e-6)
