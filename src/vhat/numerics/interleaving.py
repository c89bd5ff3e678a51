"""Join sparse matrices row by row, copying each entry once."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from vhat.numerics.graph import Sparse
from vhat.runtime.kernels import Floats, Integers, Places, frozen, kernel, span
from vhat.runtime.threads import together

_SHORT = 32
"""The longest row that is sorted here. It is a power of 2."""


def interleaved(matrices: Sequence[Sparse]) -> Sparse:
    """The first row of each CSR matrix, then the second row of each, and so on.

    Short rows are sorted on the way, which is faster than SciPy's sorting of them afterward.
    """
    rows, width = matrices[0].shape
    lengths = np.column_stack([np.diff(matrix.indptr) for matrix in matrices])
    offsets = np.append(0, lengths.cumsum(dtype=np.int64))
    columns, entries = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])

    def place(i: int) -> None:
        matrix, places = matrices[i], frozen(offsets[i : -1 : len(matrices)], np.int64)
        own = frozen(matrix.indptr, np.int64), frozen(matrix.indices, np.int32), frozen(matrix.data, np.float64)
        _place_rows(*own, places, columns, entries)

    together([partial(place, i) for i in range(len(matrices))], threaded=len(entries) > 500_000)
    # Wide offsets would make SciPy widen the columns too.
    narrowest = np.int32 if len(entries) < 2**31 else np.int64
    return sparse.csr_array((entries, columns, offsets.astype(narrowest)), (rows * len(matrices), width))


@kernel
def _place_rows(
    offsets: Integers, columns: Places, entries: Floats, places: Integers, new_columns: Places, new_entries: Floats
) -> None:
    keys = np.empty(_SHORT, np.int64)
    for row in range(len(places)):
        first, stop = span(offsets, row)
        place, is_sorted = max(places[row], 0), True
        for k in range(first + 1, stop):
            is_sorted &= columns[k - 1] <= columns[k]
        if is_sorted or stop - first > _SHORT:
            for i in range(stop - first):
                new_columns[place + i], new_entries[place + i] = columns[first + i], entries[first + i]
            continue
        for i in range(stop - first):  # An insertion sort, with no branch to mispredict.
            key = np.int64(columns[first + i]) * _SHORT + i
            for j in range(i):
                keys[j], key = min(keys[j], key), max(keys[j], key)
            keys[i] = key
        for i in range(stop - first):
            k = first + (keys[i] & (_SHORT - 1))
            new_columns[place + i], new_entries[place + i] = columns[k], entries[k]
