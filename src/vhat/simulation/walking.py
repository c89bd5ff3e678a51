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
            finished = _walk(self, first, _round_for(most), room, picks, lengths, offsets, last_picks)
            if finished == most:
                return Trail(picks, lengths, offsets, last_picks)
            if enough_steps is None:
                room *= 8
            else:
                generously = finished + 2 * math.sqrt(finished) + 1
                needed = generously * enough_steps / max(lengths.sum(), 1)
                return self.walk(first, min(most, math.ceil(needed)), None)


def _round_for(episodes: int) -> int:
    """The steps in a round. The fewer episodes make a chunk, the longer they are, and the less parking costs."""
    return min(max(math.isqrt(3 * CHUNK_STEPS // (2 * episodes)), 2), _LONGEST_ROUND)


@inlined
def first_counter(key: Word, episode: int) -> Word:
    return random_word(key + Word(episode) * TICK)


class _Slots(NamedTuple):
    """For each episode: its first row, its first counter, and the place in the trail at which it begins.

    After a lane's last episode come two spare slots. It stays parked in the first.
    """

    rows: Words
    counters: Words
    begins: Words


class _Lanes(NamedTuple):
    """Each lane's row, its counter less the clock, its place in the trail, its slot, and its first spare slot."""

    rows: Words
    counters: Words
    places: Words
    slots: Words
    spares: Words


@kernel
def _walk(
    walker: Walker,
    first: int,
    round_steps: int,
    room: int,
    picks: Codes,
    lengths: Integers,
    offsets: Integers,
    lasts: Codes,
) -> int:
    """Gives the number of episodes that were finished before the `room` in a stretch ran out."""
    count, stride, trail = len(lasts), picks.shape[1], picks.ravel()
    by_slot, by_lane = np.empty((3, count + 2 * LANES), np.uint64), np.empty((5, LANES), np.uint64)
    slots = _Slots(by_slot[0], by_slot[1], by_slot[2])
    lanes = _Lanes(by_lane[0], by_lane[1], by_lane[2], by_lane[3], by_lane[4])
    for lane in range(LANES):
        _prepare(walker, first, count, lane, lane * stride, slots, lanes)

    turns, due, clock, is_busy = 0, walker.limit, Word(0), True
    while is_busy and turns <= room:
        for _ in range(round_steps):
            clock += TICK
            for lane in range(LANES):
                row, place = lanes.rows[lane], lanes.places[lane]
                trail[place], lanes.rows[lane] = picked(walker.table, row, lanes.counters[lane] + clock)
                lanes.places[lane] = place + Word(np.uint32(row) != 0)
        turns += round_steps
        if turns >= due:
            due = turns + _cut_at(walker.limit, slots, lanes)
        is_busy = _begin_episodes(clock, slots, lanes)

    finished = steps_before = offsets[0] = 0
    for lane in range(LANES):
        shift = lane * stride - steps_before  # From a place in the trail to the number of its step.
        for episode in range(lane * count // LANES, np.int64(lanes.slots[lane]) - 2 * lane):
            stop = slots.begins[Word(episode + 2 * lane + 1)]
            offsets[Word(episode + 1)], lasts[Word(episode)] = np.int64(stop) - shift, trail[stop - Word(1)]
            finished += 1
        lengths[lane] = np.int64(lanes.places[lane]) - lane * stride
        steps_before += lengths[lane]
    return finished


@inlined
def _prepare(walker: Walker, first: int, count: int, lane: int, place: int, slots: _Slots, lanes: _Lanes) -> None:
    """Give a lane its share of the episodes, and begin the first of them."""
    own, spare = lane * count // LANES + 2 * lane, (lane + 1) * count // LANES + 2 * lane
    for slot in range(own, spare):
        slots.counters[Word(slot)] = counter = first_counter(walker.key, first + slot - 2 * lane)
        slots.rows[Word(slot)] = picked(walker.table, walker.start_row, counter)[1]
    slots.rows[spare], slots.counters[spare], slots.begins[own] = PARKED, 0, place
    lanes.rows[lane], lanes.counters[lane], lanes.places[lane] = slots.rows[own], slots.counters[own], place
    lanes.slots[lane], lanes.spares[lane] = own, spare


@inlined
def _cut_at(limit: int, slots: _Slots, lanes: _Lanes) -> int:
    """Park the lanes whose episodes have reached the limit. Gives the steps until another may."""
    least_left = limit
    for lane in range(LANES):
        left = limit - int(np.int64(lanes.places[lane] - slots.begins[lanes.slots[lane]]))
        if left <= 0:
            lanes.rows[lane], lanes.places[lane] = PARKED, np.int64(lanes.places[lane]) + left
        least_left = min(least_left, limit if lanes.rows[lane] == PARKED else left)
    return least_left


@inlined
def _begin_episodes(clock: Word, slots: _Slots, lanes: _Lanes) -> bool:
    """Move each parked lane on to its next slot. Says whether any lane has work left."""
    all_rows = Word(0)
    for lane in range(LANES):
        row, counter, slot = lanes.rows[lane], lanes.counters[lane], lanes.slots[lane]
        slots.begins[slot + Word(1)] = lanes.places[lane]
        is_parked = np.uint32(row) == 0
        lanes.slots[lane] = slot = min(slot + Word(is_parked), lanes.spares[lane])
        next_row, next_counter = slots.rows[slot], slots.counters[slot] - clock
        lanes.rows[lane] = row = next_row if is_parked else row
        lanes.counters[lane] = next_counter if is_parked else counter
        all_rows |= row
    return bool(np.uint32(all_rows) != 0)


@kernel
def _look_up(picks: Codes, lengths: Integers, code_of: Codes, number_of: Floats, codes: Codes, numbers: Floats) -> None:
    t = Word(0)
    for lane in range(LANES):
        for place in range(lengths[lane]):
            pick = picks[lane, place]
            codes[t], numbers[t] = code_of[pick], number_of[pick]
            t += Word(1)
