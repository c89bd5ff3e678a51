"""Draw episodes from a chain, fast.

Three ideas make it so. Each draw is one look into an alias table, without a branch. Several episodes
advance side by side, in lanes, so that the processor overlaps their waits for memory. And episode i takes
its random numbers from (key, i) alone, so the result does not depend on lanes, chunks or threads.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from vhat.data.chain import Chain
from vhat.data.episodes import CHUNK_STEPS, NOWHERE, Episodes
from vhat.numerics.arrays import counted, gathered, grouped
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, Places, Words, frozen, inlined, kernel, span
from vhat.simulation.alias import TICK, Word, alias_table, normal, picked, random_word

LANES = 8
_END = Word(0)
"""The row that follows the end of an episode."""
_PARKED = Word(1 << 32)
"""The row of a lane with nothing left to do: column 0, which leads back to this row."""
_NEVER = 1 << 62
_BLOCK = 4
"""Steps are copied this many at a time, so that a short episode needs no branch. The next one overwrites the excess."""


class Sampler:
    """An alias table for one chain, in which a pick's word is the next row, and the episodes of one key."""

    def __init__(self, chain: Chain, key: int, limit: int, with_actions: bool) -> None:
        model = self.model = chain.model
        self.key, self.limit = Word(key), limit
        starts = np.flatnonzero(model.start)
        # Actions that turn out alike share an outcome, which keeps the table small. One is drawn only if it is wanted.
        noise = np.empty(0) if model.noise is None else model.noise
        described = chain.state, model.next_state, model.ends, model.reward, noise
        alike, firsts = _merged(chain.outcomes, model.size, *(frozen(each, each.dtype) for each in described))
        outcomes = chain.outcomes[firsts]

        # The first row is `_PARKED`, and the last one draws an episode's first state.
        counts = np.concatenate([[1], np.bincount(chain.state[firsts], minlength=model.size), [len(starts)]])
        leads_to = np.where(model.ends, np.int32(-1), model.next_state)[outcomes]
        rows, self.table, offered = alias_table(
            np.append(0, np.cumsum(counts)),
            np.concatenate([[1], np.bincount(alike, chain.probability), model.start[starts]]),
            lambda rows: np.concatenate([[_PARKED], np.append(rows[1:], _END)[leads_to], rows[1:][starts]]),
        )
        self.start_row, places = rows[-1], offered[: 2 * len(outcomes) + 2].view(np.uint32)
        places[2:] -= 1
        self.actions = _Actions.of(chain, alike, firsts, places) if with_actions else None
        self.state = gathered(model.observed.astype(np.uint32)[chain.state[firsts]], places)
        is_wanted = with_actions and not model.fully_observed
        self._own_state = gathered(chain.state[firsts].astype(np.uint32), places) if is_wanted else self.state
        del alike, firsts
        picks = gathered(outcomes.view(np.uint32), places, out=places)  # From here on, the model's own outcomes.
        self.reward, self.ends = gathered(model.reward, picks), gathered(model.ends, picks)
        self.final = gathered(np.append(model.observed, NOWHERE).astype(np.int64)[model.next_state], picks)
        self.noise = None if model.noise is None else gathered(model.noise, picks)

    def with_own_states(self) -> "Sampler":
        """The same episodes, whose state codes are the model's own and not what is seen. Needs `with_actions`."""
        other = copy(self)
        other.state, other.actions, other.noise = self._own_state, None, None
        return other

    def draw(self, first: int, most: int, enough_steps: int = _NEVER) -> Episodes:
        """Episodes from number `first` on: `most` of them, or fewer if that makes `enough_steps` steps."""
        lanes = min(LANES, most)
        begins, offsets = np.empty(most, np.int64), np.zeros(most + 1, np.int64)
        settings = self.table, self.start_row, self.key, first, self.limit, enough_steps, lanes
        trail = np.empty(2 * CHUNK_STEPS, np.uint32)
        while not (drawn := _walk(*settings, trail, begins, offsets[1:])):
            trail = np.empty(8 * len(trail), np.uint32)
        offsets = offsets[: drawn + 1]
        np.cumsum(offsets, out=offsets)

        def looked_up(code_of: Codes, number_of: Floats) -> tuple[Codes, Floats, Codes]:
            codes, numbers = np.empty(offsets[-1] + _BLOCK, np.uint32), np.empty(offsets[-1] + _BLOCK)
            last = _untangle(trail, lanes, begins, offsets, code_of, number_of, codes, numbers)
            return codes[:-_BLOCK], numbers[:-_BLOCK], last

        states, rewards, last = looked_up(self.state, self.reward)
        if self.noise is not None:
            _add_noise(rewards, looked_up(self.state, self.noise)[1], offsets, ~self.key, first)
        episodes = self.model.states, states, rewards, offsets, gathered(self.ends, last), gathered(self.final, last)
        if self.actions is None:
            return Episodes(*episodes, first=first)
        taken = looked_up(self.actions.codes, self.reward)[0]
        if len(self.actions.rows):
            _draw_actions(taken, self.actions, offsets, self.key ^ TICK, first)
        return Episodes(*episodes, self.model.actions, taken, first=first)


class _Actions(NamedTuple):
    """Each pick's merged outcome, and for each of those an alias table of the actions that lead to it.

    Where no outcome has two actions behind it there is no table, and `codes` has each pick's action.
    """

    codes: Codes
    rows: Words
    table: Words

    @classmethod
    def of(cls, chain: Chain, alike: Codes, firsts: Places, outcomes: Codes) -> "_Actions":
        actions = chain.model.pair[chain.outcomes].view(np.uint32) % np.uint32(len(chain.model.actions))
        if (actions[firsts][alike] == actions).all():
            return cls(gathered(actions[firsts], outcomes), np.empty(0, Word), np.empty(0, Word))
        order = slice(None) if (moved := grouped(alike, len(firsts))) is None else moved
        shares = chain.probability / np.bincount(alike, chain.probability)[alike]
        offsets = np.append(0, counted(alike, len(firsts)).cumsum())
        rows, table, _ = alias_table(offsets, shares[order], lambda _: actions[order].astype(Word))
        return cls(outcomes.copy(), rows, table)


@kernel
def _merged(
    outcomes: Places, size: int, states: Places, following: Places, ends: Flags, rewards: Floats, noise: Floats
) -> tuple[Codes, Places]:
    """A number for each outcome, which those of a state share if they are alike, and the first with each number."""
    alike, firsts, count = np.empty(len(outcomes), np.uint32), np.empty(len(outcomes), np.int32), 0
    latest = np.full(size + 1, -1, np.int32)
    for i, own in enumerate(outcomes):
        k = latest[following[own]]
        other = outcomes[max(k, 0)]
        is_alike = k >= 0 and states[k] == states[i] and ends[other] == ends[own] and rewards[other] == rewards[own]
        if is_alike and (not len(noise) or noise[other] == noise[own]):
            alike[i] = alike[k]
        else:
            alike[i], firsts[count], latest[following[own]] = count, i, i
            count += 1
    return alike, firsts[:count]


@inlined
def _first_counter(key: Word, episode: int) -> Word:
    return random_word(key + Word(episode) * TICK)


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
                episodes[at] = started
                deadlines[at] = turn + limit
                begins[started] = turn * lanes + free[i]
                counter = _first_counter(key, first + started)
                counters[at], rows[at] = counter - clock, picked(table, start_row, counter)[1]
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
            clock += TICK
            for lane in range(LANES):
                pick, row = picked(table, rows[lane], counters[lane] + clock)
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
) -> Codes:
    """Look up a code and a number for each pick, one episode after another. Returns each one's last pick."""
    last = np.empty(len(offsets) - 1, np.uint32)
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
            if deviations[t]:
                counter += TICK + TICK
                rewards[t] += deviations[t] * normal(counter)


@kernel
def _draw_actions(taken: Codes, actions: _Actions, offsets: Integers, key: Word, first: int) -> None:
    """Replace each step's merged outcome with one of the actions behind it."""
    for episode in range(len(offsets) - 1):
        counter = _first_counter(key, first + episode)
        for t in range(*span(offsets, episode)):
            counter += TICK
            taken[t] = picked(actions.table, actions.rows[taken[t]], counter)[1]
