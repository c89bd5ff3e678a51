"""Wherever the work is done, the answer is the same."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import pytest
from distributed import Client, LocalCluster

import vhat
from tests.truth import same_estimates
from vhat.logs.large import pieces, streaming


class Counting(ThreadPoolExecutor):
    jobs = 0

    def submit(self, *job):
        self.jobs += 1
        return super().submit(*job)


def stepped():
    return gym.Wrapper(gym.make("Blackjack-v1"))


JOBS = [
    ("blackjack", {"episodes": 800_000}),
    ("Blackjack-v1", {"steps": 1_500_001}),
    ("Blackjack-v1", {"steps": 10**7, "episodes": 600_000, "of": "actions", "max_steps": 2}),
    ("FrozenLake-v1", {"method": vhat.MC("path", burn_in=90_000), "episodes": 150_000, "max_steps": 9}),
    ("FrozenLake-v1", {"method": vhat.BatchTD(0.5), "episodes": 100_000}),
    ("Blackjack-v1", {"horizon": 2, "episodes": 600_000, "max_steps": 1}),
    ("FrozenLake-v1", {"method": vhat.BatchTD(), "horizon": 7, "episodes": 100_000}),
    ("gridworld", {"steps": 700_000, "max_steps": 100_000}),
    ("maximization-bias", {"precision": 0.004}),
    (stepped, {"episodes": 300, "of": "actions"}),
    ("random-walk", {"episodes": 300, "policy": lambda state: "right" if state > "B" else "left"}),
]


@pytest.mark.parametrize(("source", "arguments"), JOBS)
def test_shards_of_a_simulator_merge_into_the_whole(source, arguments):
    source = source() if callable(source) else source
    with Counting(2) as executor:
        found = vhat.evaluate(source, **arguments, seed=0, executor=executor)
    same_estimates(found, vhat.evaluate(source, **arguments, seed=0))
    assert executor.jobs >= 2


def test_shards_of_a_log_merge_even_where_returns_are_far_from_zero():
    log = vhat.sample("random-walk", episodes=100_000, seed=0).table()
    log = log.with_columns(reward=log["reward"] + 1e6 * log["terminated"])
    with Counting(2) as executor:
        found, expected = (vhat.evaluate(log, method=vhat.MC(), executor=each) for each in (executor, None))
    assert (found.high - found.low, executor.jobs) == (pytest.approx(expected.high - expected.low, rel=1e-5), 2)


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        ("random-walk", {"method": vhat.TD()}, "Each update needs the one before"),
        ("random-walk", {"policy": lambda state: "left", "steps": 9}, "number of episodes"),
        ("random-walk", {"policy": lambda state, lock=threading.Lock(): "left"}, "cannot be sent"),  # noqa: B008
        ("random-walk", {"executor": "tcp://127.0.0.1:1"}, "get_executor"),
    ],
)
def test_what_cannot_be_shared_out_is_refused(source, arguments, words):
    with ThreadPoolExecutor(1) as executor, pytest.raises(vhat.InputError, match=words):
        vhat.evaluate(source, **{"executor": executor} | arguments)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("start", "is_large"), [("fork", False), ("fork", True), ("spawn", True)])
def test_a_pool_of_processes_gives_the_same_however_it_starts(monkeypatch, tmp_path, start, is_large):
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0 if is_large else 10**9)
    vhat.sample("blackjack", episodes=3000, seed=0).write(path := tmp_path / "log.parquet")
    compared = partial(vhat.compare, "blackjack", [vhat.Auto()], runs=2, seed=0)
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as executor:
        found = vhat.evaluate(path, executor=executor)
        assert compared(executor=executor).table().equals(compared().table())
    assert found.table().equals(vhat.evaluate(path).table())
    assert ("spawn" in found.notes[-1]) == (start == "fork" and is_large)


@pytest.fixture(scope="module")
def client():
    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local, Client(local) as client:
        yield client


def despite_a_death(client, job):
    client.wait_for_workers(2)
    pids = client.run(os.getpid)

    def kill_a_busy_worker():
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            time.sleep(0.005)
        os.kill(pids[busy[0]], signal.SIGKILL)

    killer = threading.Thread(target=kill_a_busy_worker, daemon=True)
    killer.start()
    found = job(client.get_executor(pure=False))
    assert not killer.is_alive()
    return found


def test_a_comparison_survives_the_death_of_a_worker(client):
    def compared(executor):
        methods = [vhat.TD(), vhat.BatchTD()]
        return vhat.compare("random-walk", methods, runs=200, at=[10], seed=0, executor=executor).table()

    assert compared(None).equals(despite_a_death(client, compared))


def test_an_estimate_survives_the_death_of_a_worker(client):
    def estimated(executor):
        return vhat.evaluate("Blackjack-v1", steps=5e6, max_steps=2, seed=0, executor=executor)

    same_estimates(estimated(None), despite_a_death(client, estimated))


@pytest.mark.parametrize("seeds", [[0], [0, 1]], ids=["in order", "regrouped"])
def test_the_shell_sends_a_partitioned_log_to_a_cluster(client, shell, monkeypatch, tmp_path, seeds):
    monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 5000)
    for seed in seeds:
        for i, part in enumerate(vhat.sample("FrozenLake-v1", episodes=2000, seed=seed).table().iter_slices(4000)):
            part.write_parquet(tmp_path / f"{seed}-{i}.parquet")
    line = "vhat evaluate . --format csv"
    assert shell(f"{line} --scheduler {client.scheduler.address}").out == shell(line).out != ""


def test_the_shell_sends_a_comparison_to_a_cluster(client, shell):
    line = "vhat compare cliff-walking --method sarsa --runs 30 --episodes 20 --seed 0 --format csv"
    assert shell(f"{line} --scheduler {client.scheduler.address}").out == shell(line).out != ""
