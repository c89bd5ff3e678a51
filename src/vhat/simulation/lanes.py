"""Draw episodes from a chain, fast. `walking` finds their picks, and here those become states, rewards and actions.

Episode i takes its random numbers from (key, i) alone, so the result does not depend on lanes, chunks or threads.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from vhat.data.chain import Chain
from vhat.data.episodes import NOWHERE, Episodes
from vhat.numerics.arrays import counted, gathered, grouped
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, Places, Words, frozen, kernel, span
from vhat.simulation.alias import TICK, Word, alias_table, normal, picked
from vhat.simulation.walking import PARKED, Walker, first_counter


class Sampler:
    """An alias table for one chain, in which a pick's word is the next row, and the episodes of one key."""

    def __init__(self, chain: Chain, key: int, limit: int, with_actions: bool) -> None:
        model = self.model = chain.model
        starts = np.flatnonzero(model.start)
        # Actions that turn out alike share an outcome, which keeps the table small. One is drawn only if it is wanted.
        noise = np.empty(0) if model.noise is None else model.noise
        described = chain.state, model.next_state, model.ends, model.reward, noise
        alike, firsts = _merged(chain.outcomes, model.size, *(frozen(each, each.dtype) for each in described))
        outcomes = chain.outcomes[firsts]

        # The first row is `PARKED`, and the last one draws an episode's first state.
        counts = np.concatenate([[1], np.bincount(chain.state[firsts], minlength=model.size), [len(starts)]])
        leads_to = np.where(model.ends, np.int32(-1), model.next_state)[outcomes]
        rows, table, offered = alias_table(
            np.append(0, np.cumsum(counts)),
            np.concatenate([[1], np.bincount(alike, chain.probability), model.start[starts]]),
            lambda rows: np.concatenate([[PARKED], np.append(rows[1:], PARKED)[leads_to], rows[1:][starts]]),
        )
        self.walker = Walker(table, rows[-1], Word(key), limit)
        places = offered[: 2 * len(outcomes) + 2].view(np.uint32)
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

    def draw(self, first: int, most: int, enough_steps: int | None = None) -> Episodes:
        """Episodes from number `first` on: `most` of them, or fewer if that makes about `enough_steps` steps."""
        trail, key = self.walker.walk(first, most, enough_steps), self.walker.key
        states, rewards = trail.looked_up(self.state, self.reward)
        if self.noise is not None:
            _add_noise(rewards, trail.looked_up(self.state, self.noise)[1], trail.offsets, ~key, first)
        stops = gathered(self.ends, trail.last_picks), gathered(self.final, trail.last_picks)
        episodes = self.model.states, states, rewards, trail.offsets, *stops
        if self.actions is None:
            return Episodes(*episodes, first=first)
        taken = trail.looked_up(self.actions.codes, self.reward)[0]
        if len(self.actions.rows):
            _draw_actions(taken, self.actions, trail.offsets, key ^ TICK, first)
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


@kernel
def _add_noise(rewards: Floats, deviations: Floats, offsets: Integers, key: Word, first: int) -> None:
    for episode in range(len(offsets) - 1):
        counter = first_counter(key, first + episode)
        for t in range(offsets[episode], offsets[episode + 1]):
            if deviations[t]:
                counter += TICK + TICK
                rewards[t] += deviations[t] * normal(counter)


@kernel
def _draw_actions(taken: Codes, actions: _Actions, offsets: Integers, key: Word, first: int) -> None:
    """Replace each step's merged outcome with one of the actions behind it."""
    for episode in range(len(offsets) - 1):
        counter = first_counter(key, first + episode)
        for t in range(*span(offsets, episode)):
            counter += TICK
            taken[t] = picked(actions.table, actions.rows[taken[t]], counter)[1]
