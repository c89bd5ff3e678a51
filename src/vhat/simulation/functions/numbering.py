"""Number states of whole numbers as they turn up, with a hash table of rows."""

import numpy as np

from vhat.runtime.kernels import Codes, Integers, Places, inlined, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def slot_of(slots: Places, known: Integers, rows: Integers, i: int) -> np.uint64:
    """The slot that holds the place of ``rows[i]`` among the `known` rows, or else the free slot, with −1, for it."""
    word, mask = np.uint64(0), np.uint64(len(slots) - 1)
    for k in range(rows.shape[1]):
        word = (word ^ word >> np.uint64(29) ^ np.uint64(rows[i, k])) * _GOLDEN
    slot = word >> np.uint64(32) & mask
    while slots[slot] >= 0:
        is_same = True
        for k in range(rows.shape[1]):
            is_same &= known[np.uint32(slots[slot]), k] == rows[i, k]
        if is_same:
            break
        slot = slot + np.uint64(1) & mask
    return slot


def numbered(rows: Integers) -> tuple[Codes, Integers, Places]:
    """Each row's code, the distinct rows in the order in which they turn up, and the slots of those."""
    codes, size = np.empty(len(rows), np.uint32), 1 << 12
    while True:
        slots, known = np.full(size, -1, np.int32), np.empty((size // 4, rows.shape[1]), np.int64)
        if (count := _number(rows, slots, known, codes)) >= 0:
            return codes, known[:count].copy(), slots
        size *= 8


@kernel
def _number(rows: Integers, slots: Places, known: Integers, codes: Codes) -> int:
    """Returns the number of distinct rows, or −1 if `known` cannot hold them."""
    count = 0
    for i in range(len(rows)):
        slot = slot_of(slots, known, rows, i)
        if slots[slot] < 0:
            if count == len(known):
                return -1
            for k in range(rows.shape[1]):
                known[count, k] = rows[i, k]
            slots[slot] = count
            count += 1
        codes[i] = slots[slot]
    return count
