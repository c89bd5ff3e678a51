"""Draw episodes from a chain, fast.

Three ideas make it so. Each draw is one look into an alias table, without a branch. Several episodes
advance side by side, in lanes, so that the processor overlaps their waits for memory. And episode i takes
its random numbers from (key, i) alone, so the result does not depend on lanes, chunks or threads.

The random number functions live beside the kernels that use them because Numba's cache does not notice
a change in another file.
"""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from vhat.core.chain import Chain
from vhat.core.episodes import CHUNK_STEPS, NOWHERE, Episodes
from vhat.core.kernels import Codes, Floats, Integers, Places, Words, inlined, kernel, span

Word: TypeAlias = np.uint64

LANES = 8
_TICK = Word(0x2D358DCCAA6C78A5)
_HALF = Word(32)
_END = Word(0)
"""The row that follows the end of an episode."""
_PARKED = Word(1 << 32)
"""The row of a lane with nothing left to do: column 0, which leads back to this row."""
_NEVER = 1 << 62
_BLOCK = 4
"""Steps are copied this many at a time, so that a short episode needs no branch. The next one overwrites the excess."""


class Sampler:
    """Alias tables for one chain (Walker 1977), and the episodes that they give for one key.

    A state's *row* is a word that packs its number of columns and its first column. Column c offers the
    two *picks* 2c and 2c + 1. Its four words in `table` are the threshold between them, the row that each
    leads to, and padding.
    """

    def __init__(self, chain: Chain, key: int, limit: int, with_actions: bool) -> None:
        model = self.model = chain.model
        self.key, self.limit = Word(key), limit
        starts = np.flatnonzero(model.start)
        # The first row is `_PARKED`, and the last one draws an episode's first state.
        counts = np.concatenate([[1], np.bincount(chain.state, minlength=model.size), [len(starts)]])
        offsets = np.append(0, np.cumsum(counts))
        rows = (counts[1:].astype(Word) << _HALF) | offsets[1:-1].astype(Word)
        self.start_row = rows[-1]

        table = np.zeros((offsets[-1], 4), Word)
        alias = _alias_tables(offsets, np.concatenate([[1], chain.probability, model.start[starts]]), table[:, 0])
        leads_to = np.where(model.ends, np.int32(-1), model.next_state)[chain.outcomes]
        table[:, 1] = np.concatenate([[_PARKED], np.append(rows, _END)[leads_to], rows[starts]])
        table[:, 2] = table[alias, 1]
        self.table = table.ravel()

        outcomes = np.append(np.int32(0), chain.outcomes)
        self.outcome = np.stack([outcomes, outcomes[alias[: len(outcomes)]]], axis=1).ravel()
        pair, width = model.pair[self.outcome].view(np.uint32), np.uint32(len(model.actions))
        self.state = model.observed.astype(np.uint32)[pair // width]
        self.action = pair % width if with_actions else None
        self.reward = model.reward[self.outcome]
        self.noise = None if model.noise is None else model.noise[self.outcome]
        self.observed = np.append(model.observed, NOWHERE)

    def draw(self, first: int, most: int, enough_steps: int = _NEVER) -> Episodes:
        """Episodes from number `first` on: `most` of them, or fewer if that makes `enough_steps` steps."""
        lanes = min(LANES, most)
        begins, offsets = np.empty(most, np.int64), np.zeros(most + 1, np.int64)
        settings = self.table, self.start_row, self.key, first, self.limit, enough_steps, lanes
        trail = np.empty(2 * CHUNK_STEPS, np.uint32)
        while not (drawn := _walk(*settings, trail, begins, offsets[1:])):
            trail = np.empty(8 * len(trail), np.uint32)
        offsets = offsets[: drawn + 1].cumsum()

        def looked_up(code_of: Codes, number_of: Floats) -> tuple[Codes, Floats, Integers]:
            codes, numbers = np.empty(offsets[-1] + _BLOCK, np.uint32), np.empty(offsets[-1] + _BLOCK)
            last = _untangle(trail, lanes, begins, offsets, code_of, number_of, codes, numbers)
            return codes[:-_BLOCK], numbers[:-_BLOCK], last

        states, rewards, last = looked_up(self.state, self.reward)
        if self.noise is not None:
            _add_noise(rewards, looked_up(self.state, self.noise)[1], offsets, ~self.key, first)
        last = self.outcome.take(last).astype(np.intp)
        ended, final = self.model.ends.take(last), self.observed.take(self.model.next_state.take(last))
        episodes = self.model.states, states, rewards, offsets, ended, final
        if self.action is None:
            return Episodes(*episodes, first=first)
        return Episodes(*episodes, self.model.actions, looked_up(self.action, self.reward)[0], first=first)


@intrinsic  # type: ignore[untyped-decorator]
def _wide_product(_: Any, a: Any, b: Any) -> Any:
    """The high and the low word of a × b, which is one instruction that Python has no operator for."""

    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(factor, wide) for factor in words))
        halves = [builder.trunc(half, word) for half in (builder.lshr(product, wide(64)), product)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


@inlined
def _random(counter: Word) -> Word:
    """Wang Yi's wyrand: a random word for each value of a counter that advances by `_TICK`."""
    high, low = _wide_product(counter, counter ^ Word(0x8BB84B93962EACC9))
    return high ^ low


@inlined
def _first_counter(key: Word, episode: int) -> Word:
    return _random(key + Word(episode) * _TICK)


@inlined
def _step(table: Words, row: Word, counter: Word) -> tuple[Word, Word]:
    """A random pick from a row, and the row that it leads to."""
    place, fraction = _wide_product(_random(counter), row >> _HALF)
    column = Word(np.uint32(row)) + place
    side = Word(fraction >= table[Word(4) * column])
    return Word(2) * column + side, table[Word(4) * column + Word(1) + side]


@kernel
def _walk(
    table: Words,
    start_row: Word,
    key: Word,
    first: int,
    limit: int,
    enough_steps: int,
    lanes: int,
    trail: Codes,
    begins: Integers,
    lengths: Integers,
) -> int:
    """Advance all lanes a step at each turn, noting their picks in `trail`. A free lane takes the next episode.

    Returns the number of episodes, or 0 if `trail` is too short. Lanes beyond `lanes` stay parked, and the
    next turn overwrites their picks.
    """
    rows, counters = np.empty(LANES, np.uint64), np.empty(LANES, np.uint64)
    episodes, deadlines = np.empty(LANES, np.int64), np.empty(LANES, np.int64)
    free = np.empty(LANES + 1, np.int64)
    for lane in range(LANES):
        rows[lane], deadlines[lane], free[lane] = _PARKED, _NEVER, lane
    started, busy, freed, turn, due, clock = 0, lanes, lanes, 0, 0, Word(0)
    last_turn = len(trail) // lanes - LANES - _BLOCK
    while turn < last_turn:
        for i in range(freed):
            at = Word(free[i])
            if turn:
                lengths[episodes[at]] = turn - (deadlines[at] - limit)
            if started == len(begins) or turn * lanes >= enough_steps:
                rows[at], deadlines[at] = _PARKED, _NEVER
                busy -= 1
            else:
                episodes[at], deadlines[at], begins[started] = (
                    started,
                    turn + limit,
                    turn * lanes + free[i],
                )
                counter = _first_counter(key, first + started)
                counters[at], rows[at] = counter - clock, _step(table, start_row, counter)[1]
                started += 1
        if not busy:
            for k in range(turn * lanes, (turn + _BLOCK) * lanes):
                trail[k] = 0
            return started
        if turn == due:
            due = last_turn
            for lane in range(LANES):
                due = min(due, deadlines[lane])
        over = False
        while not over:
            clock += _TICK
            for lane in range(LANES):
                pick, row = _step(table, rows[lane], counters[lane] + clock)
                trail[Word(turn * lanes + lane)], rows[lane] = pick, row
                over |= row == _END
            turn += 1
            over |= turn == due
        freed = 0
        for lane in range(LANES):
            free[Word(freed)] = lane
            freed += (rows[lane] == _END) | (deadlines[lane] == turn)
    return 0


@kernel
def _untangle(
    trail: Codes,
    lanes: int,
    begins: Integers,
    offsets: Integers,
    code_of: Codes,
    number_of: Floats,
    codes: Codes,
    numbers: Floats,
) -> Integers:
    """Look up a code and a number for each pick, one episode after another. Returns each one's last pick."""
    last = np.empty(len(offsets) - 1, np.int64)
    for episode in range(len(last)):
        first, stop = span(offsets, episode)
        position = Word(begins[episode])
        last[episode] = trail[position + Word((stop - first - 1) * lanes)]
        t = Word(first)
        while t < Word(stop):
            for _ in range(_BLOCK):
                pick = trail[position]
                codes[t], numbers[t] = code_of[pick], number_of[pick]
                position, t = position + Word(lanes), t + Word(1)
    return last


@kernel
def _add_noise(rewards: Floats, deviations: Floats, offsets: Integers, key: Word, first: int) -> None:
    for episode in range(len(offsets) - 1):
        counter = _first_counter(key, first + episode)
        for t in range(offsets[episode], offsets[episode + 1]):
            if deviations[t]:  # The Box–Muller transform.
                radius = np.sqrt(-2 * np.log((_random(counter + _TICK) + 1.0) * 2.0**-64))
                counter += _TICK + _TICK
                rewards[t] += deviations[t] * radius * np.cos(_random(counter) * (2 * np.pi * 2.0**-64))


@kernel
def _alias_tables(offsets: Integers, mass: Floats, threshold: Words) -> Places:
    """Vose's construction, for each row: a column keeps its own outcome below the threshold.

    `mass` starts as the probabilities, and is used up.
    """
    alias, waiting = np.empty(len(mass), np.int32), np.empty(len(mass), np.int32)
    for row in range(len(offsets) - 1):
        first, stop = offsets[row], offsets[row + 1]
        light, heavy = first, stop  # Two stacks, which grow from the ends of waiting[first:stop].
        for k in range(first, stop):
            mass[k], alias[k] = mass[k] * (stop - first), k
            if mass[k] < 1:
                waiting[light] = k
                light += 1
            else:
                heavy -= 1
                waiting[heavy] = k
        while light > first and heavy < stop:
            light -= 1
            k, donor = waiting[light], waiting[heavy]
            threshold[k], alias[k] = Word(max(mass[k], 0.0) * 2.0**64), donor
            mass[donor] -= 1 - mass[k]
            if mass[donor] < 1:
                heavy += 1
                waiting[light] = donor
                light += 1
    return alias
