import pytest
from distributed import Client, LocalCluster

import vhat
from vhat.runtime import executors


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(executors, "_WORKER_WAIT", 0.1)
    monkeypatch.setattr(executors, "_SECONDS_BETWEEN_LOOKS", 0.05)
    local = LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with local, Client(local) as client:
        yield client


def test_a_cluster_without_workers_is_waited_for_aloud_and_then_refused(client, capsys):
    with pytest.raises(vhat.InputError, match=r"no workers for 0\.1 seconds"):
        vhat.evaluate("random-walk", episodes=10, executor=client.get_executor())
    assert capsys.readouterr().err.count("Waiting up to 0.1 seconds") == 1


def test_the_command_line_waits_as_long_as_it_is_told(client, shell, monkeypatch):
    monkeypatch.setenv("VHAT_WORKER_WAIT", "0.2")
    done = shell(f"vhat compare random-walk --method td --scheduler {client.scheduler.address}")
    assert done.status == 2
    assert "Waiting up to 0.2 seconds" in done.err
    assert "dask worker" in done.err


def test_jobs_that_were_already_sent_do_not_wait_for_ever(client):
    with pytest.raises(vhat.InputError, match="no workers"):
        list(executors.spread_out([int, float], client.get_executor(), "Working"))


def test_an_adaptive_cluster_gets_time_to_start_a_worker(client):
    client.cluster.adapt(minimum=0, maximum=1, interval="500ms", wait_count=100)
    executors.check_executor(executor := client.get_executor())
    assert list(executors.spread_out([int, str], executor, "Working")) == [0, ""]
