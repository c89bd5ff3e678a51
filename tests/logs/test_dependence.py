"""Which episodes belong together, and which logs are Markov by the way they were made."""

import numpy as np
import pytest

import vhat
from vhat import InputError


def sessions(ids, **more):
    return {"episode": ids, "state": ["a"] * len(ids), "reward": [1] * len(ids), "terminated": [True] * len(ids)} | more


def test_clusters_come_from_the_first_row_of_each_episode():
    rows = {"episode": [1, 1, 2, 3, 4], "reward": [1] * 5, "user": ["z", None, "b", "z", "z"], "site": [1, 1, 1, 1, 2]}
    assert vhat.read(rows, cluster=["user", "site"]).clusters.tolist() == [0, 1, 0, 2]
    assert vhat.read(rows, episode="episode", cluster="episode").clusters is None


def test_an_episode_without_a_cluster_is_an_error():
    with pytest.raises(InputError, match='row 1: the cluster in column "user" is missing'):
        vhat.read(sessions([1, 2], user=["a", None]), cluster="user")


def test_episodes_that_share_an_id_are_one_cluster_unless_the_ids_are_workers():
    assert vhat.read(sessions(np.tile(np.arange(17), 2))).clusters.tolist() == np.arange(17).repeat(2).tolist()
    workers = sessions(np.tile(np.arange(16), 5))
    assert vhat.read(workers).clusters is None
    assert "The 16 ids were taken for the workers" in vhat.read(workers).notes[0]
    assert vhat.read(workers, episode="episode", cluster="episode").clusters.max() == 15


def test_an_id_joins_the_clusters_that_it_appears_in():
    log = vhat.read(sessions([0, *range(20)], shop=[0, 1, 1, 0, *range(2, 19)]), cluster="shop")
    assert log.clusters.tolist() == [0, 0, 0, 0, *range(1, 18)]


def test_a_slice_is_saved_with_its_clusters(tmp_path):
    log = vhat.read(sessions(np.arange(20).repeat(2)))[5:9]
    log.write(tmp_path / "log.csv")
    assert vhat.read(tmp_path / "log.csv").clusters.tolist() == [0, 1, 1, 2]
    assert vhat.read(tmp_path / "log.csv") == log


def test_samples_of_a_model_and_lone_transitions_are_markov(tmp_path):
    walks = vhat.sample("random-walk", episodes=50, seed=0)
    walks.write(tmp_path / "walks.csv")
    transitions = walks.table().drop("episode")
    assert walks.are_markov
    assert vhat.read(tmp_path / "walks.csv").are_markov
    assert vhat.read(transitions.sample(fraction=1, shuffle=True, seed=0)).are_markov
    assert not vhat.read(transitions).are_markov


def test_few_ids_are_clusters_if_their_episodes_differ_in_return_or_in_length():
    store = np.arange(3).repeat(12)
    by_return = vhat.read(sessions(store, reward=store + np.arange(36) % 2))
    by_length = vhat.read(sessions(store, reward=0 * store, terminated=np.arange(1, 37) % (store + 1) == 0))
    assert by_return.clusters.tolist() == store.tolist()
    assert np.bincount(by_length.clusters).tolist() == [12, 6, 4]
    assert "The 3 ids differ by more than chance" in by_return.notes[0]


def test_workers_are_seldom_taken_for_clusters():
    worker, rng = np.arange(4).repeat(30), np.random.default_rng(0)
    logs = [vhat.read(sessions(worker, reward=rng.lognormal(size=120))) for _ in range(100)]
    assert np.mean([log.clusters is not None for log in logs]) <= 0.1
    uneven = np.arange(3).repeat([7, 50, 333])
    assert vhat.read(sessions(uneven, reward=np.full(390, 0.1))).clusters is None
