"""What the state lacks, against shares of variance that are known in closed form."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import vhat
from vhat import InputError
from vhat.cli.app import app

TIMED = {"order": "at", "elapsed": "days", "terminal": "done"}


def by_name(log, **settings):
    return {each.name: each for each in vhat.diagnose(log, **settings).candidates}


def plans(rng, count=3000):
    plan, colour = (rng.integers(2, size=count).repeat(4) for _ in range(2))
    rows = {"episode": np.arange(4 * count) // 4, "state": np.tile(np.arange(4), count)}
    return pl.DataFrame(rows | {"colour": colour, "plan": plan, "reward": rng.normal(plan)})


def jobs(rng, count, export):
    """They arrive over 20 days. Half take 0 to 4 days, and the slow half 4 to 8."""
    slow, opened = rng.integers(2, size=count), rng.uniform(0, 20, count)
    closed = opened + 4 * (slow + rng.random(count))
    first = pl.DataFrame({"episode": np.arange(count), "slow": slow, "opened": opened, "closed": closed})
    rows = [first.with_columns(state=pl.lit(state), at=at) for state, at in (("open", "opened"), ("done", "closed"))]
    return pl.concat(rows).filter(pl.col("at") < export)


@pytest.mark.parametrize(("settings", "share"), [({}, 7.5 / 17.5), ({"horizon": 1}, 0.2), ({"gamma": 0}, 0.2)])
def test_the_gain_is_the_share_of_variance_that_a_column_explains(settings, share):
    found = vhat.diagnose(vhat.read(plans(np.random.default_rng(0))), **settings)
    best, table = found.candidates[0], found.table()
    assert (best.name, best.gain) == ("plan", pytest.approx(share, abs=0.025))
    assert best.low < best.gain < best.high < best.low + 0.06
    assert table.filter(candidate="colour")["low"][0] <= 0
    assert "state=['state', 'plan']" in repr(found).replace("\n", " ")


def test_a_column_counts_even_if_its_effects_cancel_over_the_states():
    rng = np.random.default_rng(0)
    state, side, size = rng.integers(2, size=5000), rng.integers(2, size=5000), rng.normal(size=5000)
    rows = {"state": state, "side": side, "size": size, "reward": rng.normal(2 * (state ^ side) + size)}
    found = by_name(vhat.read(rows, terminated="true"))
    assert [found["side"].gain, found["size"].gain] == pytest.approx([1 / 3, 1 / 3], abs=0.04)


@pytest.mark.parametrize("export", [np.inf, 20, 10])
def test_open_episodes_do_not_change_the_gain_or_make_the_date_matter(export):
    rows = jobs(np.random.default_rng(0), 20_000, export).drop("closed")
    found = by_name(vhat.read(rows, **TIMED))
    assert found["slow"].gain == pytest.approx(0.75, abs=0.04)
    assert found["opened"].low <= 0


def test_ids_and_noise_seldom_have_a_low_above_zero():
    alarms = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        lengths = rng.geometric(0.2, 300)
        episode = np.arange(300).repeat(lengths)
        noise = {f"c{size}": rng.integers(size, size=300).astype(str)[episode] for size in (2, 30, 200, 10**9)}
        rows = {"episode": episode, "state": rng.integers(3, size=len(episode)), "copy": episode, **noise}
        alarms += [each.low > 0 for each in by_name(vhat.read(rows, reward="1")).values()]
    assert np.mean(alarms) < 0.05


def test_a_clusters_own_id_helps_only_if_clusters_are_not_named():
    rng = np.random.default_rng(0)
    user = np.arange(200).repeat(10)
    rows = {"state": 0 * user, "user": user, "email": [f"u{each}" for each in user]}
    rows["reward"] = rng.normal(rng.normal(size=200)[user])
    assert by_name(vhat.read(rows, terminated="true"))["email"].low > 0.3
    assert by_name(vhat.read(rows, terminated="true", cluster="user"))["email"].gain == pytest.approx(0, abs=1e-9)


def test_the_previous_state_is_found_also_in_one_long_run():
    rng = np.random.default_rng(0)
    state = rng.integers(4, size=20_000)
    log = vhat.read({"state": state, "reward": rng.normal(2 * (np.roll(state, 1) % 2))}, terminated="false")
    best = vhat.diagnose(log, gamma=0).candidates[0]
    assert (best.name, best.gain) == ("previous state", pytest.approx(0.5, abs=0.03))
    with pytest.raises(InputError, match="at least 10"):
        vhat.diagnose(log)


def test_the_wait_is_found_where_a_state_lasts_a_fixed_time():
    before = np.random.default_rng(0).geometric(0.3, 2000)
    state = np.concatenate([[0] * each + [1] * 6 for each in before])
    rows = {"episode": np.arange(2000).repeat(before + 6), "state": state}
    assert vhat.diagnose(vhat.read(rows, reward="1")).candidates[0].name == "wait"


def test_columns_that_tell_the_future_are_left_out():
    def date(days):
        return (pl.col(days) * 86_400e6).cast(pl.Datetime("us"))

    rows = jobs(np.random.default_rng(0), 2000, 20).with_columns(
        at=date("at"),
        stamp=date("closed"),
        hours=24 * (pl.col("closed") - pl.col("opened")),
        fix=pl.when(pl.col("closed") < 20).then(pl.lit("patched")),
    )
    found = vhat.diagnose(vhat.read(rows.drop("closed"), **TIMED))
    assert set(found.left_out) == {"stamp", "hours", "fix"}
    assert found.suggested_state == ["state", "slow"]


def test_the_rewards_source_and_the_next_state_are_left_out():
    rng = np.random.default_rng(0)
    rows = plans(rng).with_columns(state=rng.integers(3, size=12_000)).rename({"reward": "paid"})
    rows = rows.with_columns(cents=100 * pl.col("paid"), to=pl.col("state").shift(-1), final_plan="plan")
    found = vhat.diagnose(vhat.read(rows, reward="2 * paid"))
    assert set(found.left_out) == {"paid", "cents", "to"}
    assert found.table().filter("may_leak")["candidate"].to_list() == ["final_plan"]


def test_a_plan_that_sets_every_payment_is_no_leak():
    rng = np.random.default_rng(0)
    episode = np.arange(2000).repeat(rng.geometric(0.3, 2000))
    rows = {"episode": episode, "state": 0 * episode, "plan": episode % 2, "reward": 10 + 20 * (episode % 2)}
    assert vhat.diagnose(vhat.read(rows)).suggested_state == ["state", "plan"]


@pytest.mark.parametrize("settings", [{"horizon": "5 days"}, {"discount": "20%/day"}])
def test_a_question_in_time_gets_the_same_gain_from_an_early_export(settings):
    logs = (vhat.read(jobs(np.random.default_rng(0), 20_000, end).drop("closed"), **TIMED) for end in (np.inf, 12))
    whole, early = (by_name(log, **settings)["slow"] for log in logs)
    assert early.gain == pytest.approx(whole.gain, abs=0.03)
    assert early.high - early.low > whole.high - whole.low


def test_less_data_leaves_more_room_for_a_useless_column():
    few, many = (by_name(vhat.read(plans(np.random.default_rng(1), count)))["colour"] for count in (30, 3000))
    assert few.high > 10 * many.high > 0


def test_a_sample_of_a_large_shuffled_log_in_two_files_keeps_its_rows_together(tmp_path):
    rows = plans(np.random.default_rng(0), 150_000).sample(fraction=1, shuffle=True, seed=0)
    rows[:250_000].write_parquet(tmp_path / "a.parquet")
    rows[250_000:].write_parquet(tmp_path / "b.parquet")
    found = vhat.diagnose(vhat.read(tmp_path, state="state", order="state"))
    assert found.candidates[0].gain == pytest.approx(7.5 / 17.5, abs=0.01)
    assert any("random sample" in note for note in found.notes)


def test_simulated_markov_episodes_lack_nothing():
    assert not vhat.diagnose(vhat.sample("random-walk", episodes=2000, seed=0)).helpful
    with pytest.raises(InputError, match="needs a log"):
        vhat.diagnose("random-walk")


def test_the_command_names_the_flag_to_use(tmp_path):
    plans(np.random.default_rng(0)).write_csv(tmp_path / "log.csv")
    done = CliRunner().invoke(app, ["diagnose", str(tmp_path / "log.csv"), "--horizon", "2"])
    assert "--state state,plan" in done.output.replace("\n", " ")
