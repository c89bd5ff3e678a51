from itertools import product

import numpy as np
import pytest

import vhat
from vhat.data.episodes import CHUNK_STEPS

LENGTHS = [1, CHUNK_STEPS - 1, CHUNK_STEPS + 1]


@pytest.mark.parametrize("lengths", [*product(LENGTHS, repeat=2), (CHUNK_STEPS, 1, 1), (1, CHUNK_STEPS, 1)])
def test_every_step_counts_once_however_episodes_fall_into_chunks(lengths):
    episode = np.arange(len(lengths)).repeat(lengths)
    log = vhat.read({"episode": episode, "state": episode, "reward": np.ones(len(episode))})
    assert [length for part in log.parts() for length in part().lengths] == list(lengths)
    estimate = vhat.evaluate(log, method=vhat.MC("every"))
    assert estimate.visits.tolist() == list(lengths)
    assert estimate.start.value == pytest.approx(np.mean(lengths))
