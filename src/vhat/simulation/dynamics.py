"""One step of a model at a time, for kernels that choose their actions as they go."""

from typing import Any, NamedTuple

import numpy as np

from vhat.data.model import Model
from vhat.runtime.kernels import Codes, Floats, Index, Words, inlined, prefetch
from vhat.simulation.alias import TICK, Word, alias_table, normal, picked

_ENDS = Word(1 << 63)


class Dynamics(NamedTuple):
    """An alias table with a row for each state and action, and a last row for the start.

    A pick leads to a word with the next state in its low half, and above that what is seen of it and `_ENDS`.
    If every action has the same number of outcomes, that is `fan`, and rows are worked out and not looked up.
    """

    rows: Words
    table: Words
    rewards: Floats
    noise: Floats
    seen: Codes
    fan: int

    @classmethod
    def of(cls, model: Model) -> "Dynamics":
        starts = np.flatnonzero(model.start)
        states = np.maximum(np.append(model.next_state, starts), 0)
        ends = np.append(model.ends, np.zeros(len(starts), bool))
        words = states.astype(Word) | model.observed[states].astype(Word) << Word(32) | ends * _ENDS
        offsets = np.append(model.offsets, len(states))
        rows, table, outcomes = alias_table(offsets, np.append(model.probability, model.start[starts]), lambda _: words)
        outcomes = outcomes[: 2 * len(model.reward)]
        noise = np.empty(0) if model.noise is None else model.noise[outcomes]
        counts = np.diff(model.offsets)
        fan = int(counts[0]) if (counts == counts[0]).all() else 0
        return cls(rows, table, model.reward[outcomes], noise, model.observed.astype(np.uint32), fan)


@inlined
def _row(dynamics: Dynamics, pair: Word) -> Word:
    fan = Word(dynamics.fan)
    return (fan << Word(32)) | pair * fan if fan else Word(dynamics.rows[pair])


@inlined
def first_state(dynamics: Dynamics, counter: Word) -> np.uint32:
    return np.uint32(picked(dynamics.table, dynamics.rows[-1], counter)[1])


@inlined
def step(dynamics: Dynamics, pair: Index, counter: Word) -> tuple[float, Index, Index, Any]:
    """The reward, the next state, what is seen of it, and whether the episode ends."""
    pick, word = picked(dynamics.table, _row(dynamics, pair), counter)
    reward = dynamics.rewards[pick]
    if len(dynamics.noise) and dynamics.noise[pick]:
        reward += dynamics.noise[pick] * normal(~counter * TICK)
    return reward, np.uint32(word), np.uint32((word & ~_ENDS) >> Word(32)), word >= _ENDS


@inlined
def anticipate(dynamics: Dynamics, state: Index, width: int) -> None:
    """In a model too large for the cache, fetch a state's part of the table while an action is being chosen."""
    if len(dynamics.table) > 1 << 15:
        for pair in range(state * width, (state + 1) * width):
            prefetch(dynamics.table, 4 * np.uint32(_row(dynamics, Word(pair))) + 4)
