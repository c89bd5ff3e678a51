import numpy as np
import pytest
from scipy import sparse

from vhat.numerics.interleaving import interleaved


@pytest.mark.parametrize("longest", [0, 5, 32, 50])
def test_rows_take_turns_whether_they_are_empty_unsorted_or_repeat_a_column(longest):
    rng = np.random.default_rng(longest)

    def matrix():
        offsets = np.append(0, rng.integers(longest + 1, size=200).cumsum())
        return sparse.csr_array((rng.random(offsets[-1]), rng.integers(20, size=offsets[-1]), offsets), (200, 20))

    matrices = [matrix() for _ in range(3)]
    joined = interleaved(matrices)
    assert joined.toarray() == pytest.approx(np.stack([each.toarray() for each in matrices], axis=1).reshape(600, 20))
    assert joined.has_sorted_indices == (longest <= 32)
