"""Number 64-bit keys in order of first sight."""

import numpy as np

from vhat.runtime.kernels import AHEAD, Codes, Integers, Words, frozen, inlined, kernel, prefetch


class KeyIndex:
    """A hash table with linear probing, which grows as keys arrive.

    A slot is two words: a key, and its number plus 1, or 0 where the slot is empty. Keys below `direct` skip the
    table, and have their number plus 1 at their own place in an array, where neighbours stay neighbours.
    """

    def __init__(self, direct: int = 0) -> None:
        self.size = self._hashed = 0
        self._direct = np.zeros(direct, np.uint32)
        self._slots = np.zeros(2 << 10, np.uint64)

    @property
    def keys(self) -> Words:
        """The distinct keys, by number, if none was direct."""
        keys, numbers = self._slots.reshape(-1, 2).T
        by_number = np.empty(self.size + 1, np.uint64)
        by_number[numbers] = keys
        return by_number[1:]

    def number(self, keys: Words, out: Codes | None = None) -> tuple[Codes, Integers]:
        """The number of each key, and the positions at which new ones first stand."""
        keys, done, known = frozen(keys, np.uint64), 0, self.size
        numbers = np.empty(len(keys), np.uint32) if out is None else out
        firsts = np.empty(len(keys), np.int64)
        while True:
            # A sparse table rarely has to probe twice, but a large one costs memory.
            small = len(self._slots) < 1 << 17
            room = len(self._slots) // (32 if small else 4)
            tables, sizes = (self._direct, self._slots), (self.size, self._hashed, room)
            done, self.size, self._hashed = _number(keys, done, *tables, *sizes, numbers, firsts[self.size - known :])
            if done == len(keys):
                return numbers, firsts[: self.size - known]
            old = self._slots
            self._slots = np.zeros(len(self._slots) * (4 if len(self._slots) < 1 << 22 else 2), np.uint64)
            _move(old, self._slots)


@inlined
def _home(key: np.uint64, slots: Words) -> np.uint64:
    return ((key ^ (key >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(30)) & np.uint64(len(slots) - 2)


@inlined
def _slot(key: np.uint64, slots: Words) -> np.uint64:
    """Where a key is, or would go."""
    slot = _home(key, slots)
    while slots[slot] != key and slots[slot + np.uint64(1)]:
        slot = (slot + np.uint64(2)) & np.uint64(len(slots) - 2)
    return slot


@kernel
def _number(
    keys: Words,
    first: int,
    direct: Codes,
    slots: Words,
    size: int,
    hashed: int,
    room: int,
    numbers: Codes,
    firsts: Integers,
) -> tuple[int, int, int]:
    """Number `keys[first:]` until `room` keys are in `slots`. Returns how far it got, and the new counts."""
    known = size
    for i in range(max(first, 0), len(keys)):
        if len(direct) and keys[i] < np.uint64(len(direct)):
            if not direct[keys[i]]:
                firsts[size - known] = i
                size += 1
                direct[keys[i]] = size
            numbers[i] = direct[keys[i]] - 1
            continue
        if hashed > 1 << 13 and i + AHEAD < len(keys):
            prefetch(slots, _home(keys[i + AHEAD], slots))
        slot = _slot(keys[i], slots)
        if not slots[slot + np.uint64(1)]:
            if hashed >= room:
                return i, size, hashed
            firsts[size - known] = i
            size, hashed = size + 1, hashed + 1
            slots[slot], slots[slot + np.uint64(1)] = keys[i], size
        numbers[i] = slots[slot + np.uint64(1)] - np.uint64(1)
    return len(keys), size, hashed


@kernel
def _move(old: Words, slots: Words) -> None:
    for i in range(0, len(old), 2):
        if i + 2 * AHEAD < len(old):
            prefetch(slots, _home(old[i + 2 * AHEAD], slots))
        if old[i + 1]:
            slot = _slot(old[i], slots)
            slots[slot], slots[slot + np.uint64(1)] = old[i], old[i + 1]
