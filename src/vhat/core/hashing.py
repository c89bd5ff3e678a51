"""Number 64-bit keys in order of first sight."""

import numpy as np

from vhat.core.kernels import Codes, Integers, Words, frozen, kernel


class KeyIndex:
    """A hash table with linear probing, which grows as keys arrive."""

    def __init__(self) -> None:
        self.size = 0
        self._seen = 0
        self._slots = np.zeros(1 << 10, np.uint32)  # A key's number plus 1, or 0 where empty.
        self._keys, self._firsts = np.empty(1 << 8, np.uint64), np.empty(1 << 8, np.int64)

    @property
    def keys(self) -> Words:
        """The distinct keys, by number."""
        return self._keys[: self.size]

    @property
    def firsts(self) -> Integers:
        """Where each key first stood, among all the keys that were ever given."""
        return self._firsts[: self.size]

    def number(self, keys: Words, out: Codes | None = None) -> Codes:
        """The number of each key, new ones included."""
        keys, done = frozen(keys, np.uint64), 0
        numbers = np.empty(len(keys), np.uint32) if out is None else out
        while True:
            done, self.size = _number(keys, done, self._seen, self._slots, self._keys, self._firsts, self.size, numbers)
            if done == len(keys):
                self._seen += done
                return numbers
            self._grow()

    def _grow(self) -> None:
        keys, firsts = frozen(self.keys, np.uint64), self.firsts
        small = len(keys) < 1 << 20  # A sparse table rarely has to probe twice, but a large one costs memory.
        room = len(keys) * (4 if small else 2)
        self._slots = np.zeros(room * (4 if small else 2), np.uint32)
        self._keys, self._firsts = np.empty(room, np.uint64), np.empty(room, np.int64)
        _number(keys, 0, 0, self._slots, self._keys, self._firsts, 0, np.empty(len(keys), np.uint32))
        self._firsts[: len(keys)] = firsts


@kernel
def _number(
    keys: Words,
    first: int,
    seen: int,
    slots: Codes,
    known: Words,
    firsts: Integers,
    size: int,
    numbers: Codes,
) -> tuple[int, int]:
    """Number `keys[first:]` until `known` is full. Returns how far it got, and the new size."""
    mask = np.uint64(len(slots) - 1)
    for i in range(max(first, 0), len(keys)):
        key = keys[i]
        slot = ((key ^ (key >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
        while slots[slot] and known[slots[slot] - np.uint32(1)] != key:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            if size == len(known):
                return i, size
            known[size], firsts[size] = key, seen + i
            size += 1
            slots[slot] = size
        numbers[i] = slots[slot] - 1
    return len(keys), size
