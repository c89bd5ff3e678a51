"""Walk through an alias table, in which a pick's word is the next row, with no branch that luck decides.

Several episodes advance side by side, in lanes, so that the processor overlaps their waits for memory. Each lane plays
a run of consecutive episodes, and writes their picks to its own stretch of the trail. A lane whose episode has ended is
parked for the rest of a round of a few steps. After each round, every parked lane begins its next episode.
"""

import math
from typing import NamedTuple

import numpy as np

from vhat.data.episodes import CHUNK_STEPS
from vhat.runtime.kernels import Codes, Floats, Integers, Words, inlined, kernel
from vhat.simulation.alias import TICK, Word, picked, random_word

LANES = 8
PARKED = Word(1 << 32)
"""The row that follows the end of an episode: column 0, which leads back to this row."""

_LONGEST_ROUND = 16
_PADDING = 5 * _LONGEST_ROUND
"""After each stretch. It takes what a last round writes, and keeps the lanes out of each other's place in the cache."""


class Trail(NamedTuple):
    """The picks of some episodes. Those of a lane are the first `lengths[lane]` in ``picks[lane]``."""

    picks: Codes
    lengths: Integers
    offsets: Integers
    last_picks: Codes

    def looked_up(self, code_of: Codes, number_of: Floats) -> tuple[Codes, Floats]:
        """A code and a number for each step, by its pick."""
        codes, numbers = np.empty(self.offsets[-1], np.uint32), np.empty(self.offsets[-1])
        _look_up(self.picks, self.lengths, code_of, number_of, codes, numbers)
        return codes, numbers


class Walker(NamedTuple):
    """Episodes begin with a pick from `start_row`, and are cut after `limit` steps."""

    table: Words
    start_row: Word
    key: Word
    limit: int

    def walk(self, first: int, most: int, enough_steps: int | None) -> Trail:
        """Episodes from number `first` on. With `enough_steps`, a short trial shows how many of them are needed."""
        room = 2 * CHUNK_STEPS // LANES if enough_steps is None else min(enough_steps, CHUNK_STEPS // LANES) // LANES
        while True:
            picks, lengths = np.empty((LANES, room + _PADDING), np.uint32), np.empty(LANES, np.int64)
            offsets, last_picks = np.empty(most + 1, np.int64), np.empty(most, np.uint32)
            finished = _walk(*self, first, _round_for(most), room, picks, lengths, offsets, last_picks)
            if finished == most:
                return Trail(picks, lengths, offsets, last_picks)
            if enough_steps is None:
                room *= 8
            else:
                needed = (finished + 2 * math.sqrt(finished) + 1) * enough_steps / max(lengths.sum(), 1)
                return self.walk(first, min(most, math.ceil(needed)), None)


def _round_for(episodes: int) -> int:
    """The steps in a round. The fewer episodes make a chunk, the longer they are, and the less parking costs."""
    return min(max(math.isqrt(3 * CHUNK_STEPS // (2 * episodes)), 2), _LONGEST_ROUND)


@inlined
def first_counter(key: Word, episode: int) -> Word:
    return random_word(key + Word(episode) * TICK)


@inlined
def _either(condition: Word, if_so: Word, if_not: Word) -> Word:
    """For a condition of 0 or 1."""
    return if_not ^ ((if_so ^ if_not) & (Word(0) - condition))


@kernel
def _walk(
    table: Words,
    start_row: Word,
    key: Word,
    limit: int,
    first: int,
    round_steps: int,
    room: int,
    picks: Codes,
    lengths: Integers,
    offsets: Integers,
    last_picks: Codes,
) -> int:
    """Gives the number of episodes that were finished before some lane's `room` ran out.

    Each episode has a slot, and after a lane's last episode comes a slot in which it stays parked.
    """
    count, stride, trail = len(last_picks), picks.shape[1], picks.ravel()
    first_rows, first_counters = np.empty(count + LANES, np.uint64), np.empty(count + LANES, np.uint64)
    stops = np.empty(count + LANES, np.uint64)
    slots, last_slots = np.empty(LANES, np.uint64), np.empty(LANES, np.uint64)
    rows, counters = np.empty(LANES, np.uint64), np.empty(LANES, np.uint64)
    places, deadlines = np.empty(LANES, np.uint64), np.empty(LANES, np.uint64)
    for lane in range(LANES):
        slots[lane], last_slots[lane] = lane * count // LANES + lane, (lane + 1) * count // LANES + lane
        for slot in range(slots[lane], last_slots[lane]):
            first_counters[slot] = first_counter(key, first + np.int64(slot) - lane)
            first_rows[slot] = picked(table, start_row, first_counters[slot])[1]
        first_rows[last_slots[lane]], first_counters[last_slots[lane]] = PARKED, 0
        rows[lane], counters[lane] = first_rows[slots[lane]], first_counters[slots[lane]]
        places[lane], deadlines[lane] = lane * stride, lane * stride + limit

    finished, turns, clock = 0, 0, Word(0)
    while finished < count and turns <= room:
        for _ in range(round_steps):
            clock += TICK
            for lane in range(LANES):
                row, place = rows[lane], places[lane]
                trail[place], rows[lane] = picked(table, row, counters[lane] + clock)
                places[lane] = place + Word(row != PARKED)
        turns += round_steps
        for lane in range(LANES):
            slot, row, deadline = slots[lane], rows[lane], deadlines[lane]
            stops[slot] = places[lane] = place = min(places[lane], deadline)
            is_over = Word(((row == PARKED) | (place == deadline)) & (slot != last_slots[lane]))
            slots[lane] = slot = slot + is_over
            finished += np.int64(is_over)
            rows[lane] = _either(is_over, first_rows[slot], row)
            counters[lane] = _either(is_over, first_counters[slot] - clock, counters[lane])
            deadlines[lane] = _either(is_over, place + Word(limit), deadline)

    offsets[0] = before = 0
    for lane in range(LANES):
        lengths[lane] = np.int64(places[lane]) - lane * stride
        for episode in range(lane * count // LANES, np.int64(slots[lane]) - lane):
            stop = stops[Word(episode + lane)]
            offsets[Word(episode + 1)] = before + np.int64(stop) - lane * stride
            last_picks[Word(episode)] = trail[stop - Word(1)]
        before += lengths[lane]
    return finished


@kernel
def _look_up(picks: Codes, lengths: Integers, code_of: Codes, number_of: Floats, codes: Codes, numbers: Floats) -> None:
    t = Word(0)
    for lane in range(LANES):
        for place in range(lengths[lane]):
            pick = picks[lane, place]
            codes[t], numbers[t] = code_of[pick], number_of[pick]
            t += Word(1)
