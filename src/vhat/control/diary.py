"""What an agent writes down while it learns: where its actions led and, if it is being traced, every step."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.control.ways_out import Links
from vhat.inference.stepwise.journal import Journal, write
from vhat.runtime.kernels import Codes, Floats, Index, Integers, inlined

_SLOTS = 7
_TAKEN, _ENDS_OR_PAYS, _COSTS = 1, 2, 4
"""Flags of a state and action: it was taken, it once ended an episode or paid, and it once had a negative reward."""


def no_moves_seen(pairs: int) -> Codes:
    """For each pair, a small hash table of the next states' numbers plus 1, and then a word of flags."""
    return np.zeros((pairs, _SLOTS + 1), np.uint32)


@inlined
def note_move(moves_seen: Codes, pair: Index, reward: float, next_state: Index, ended: bool) -> None:
    """Record where a state and action led. If more next states turn up than there are slots, the latest are kept."""
    moves_seen[pair, _SLOTS] |= _TAKEN + _ENDS_OR_PAYS * (ended | (reward > 0)) + _COSTS * (reward < 0)
    if not ended:
        mark = np.uint32(np.uint32(next_state) + np.uint32(1))
        slot = mark % np.uint32(_SLOTS)
        if moves_seen[pair, slot] != mark and moves_seen[pair, slot] != 0:
            slot = (slot + np.uint32(1) + (mark // np.uint32(_SLOTS)) % np.uint32(_SLOTS - 1)) % np.uint32(_SLOTS)
        moves_seen[pair, slot] = mark


def links_of(moves_seen: Codes, rows: Integers, width: int) -> Links:
    """The moves seen among the states that have these rows. An action that was never taken counts as a way out."""
    own = moves_seen.reshape(-1, width, _SLOTS + 1)[rows].reshape(-1, _SLOTS + 1)
    states = np.zeros(rows.max() + 1, np.int64)
    states[rows] = np.arange(len(rows))
    pairs, slots = np.nonzero(own[:, :_SLOTS])
    flags = own[:, _SLOTS]
    return Links(pairs, states[own[pairs, slots] - 1], (flags & _ENDS_OR_PAYS > 0) | (flags == 0), flags & _COSTS > 0)


class Diary(NamedTuple):
    """The steps taken, of which ``size[0]`` counts also those that found no room, and the `journal` of updates.

    The columns of `steps` are the state, action, next state, age, whether it ended, and the updates made before.
    """

    steps: NDArray[np.int32]
    rewards: Floats
    size: Integers
    journal: Journal

    @classmethod
    def empty(cls, room: int, values: Floats) -> "Diary":
        journal = Journal.empty(room, values, True)
        return cls(np.empty((room, 6), np.int32), np.empty(room), np.zeros(1, np.int64), journal)


@inlined
def note_step(diary: Diary | None, step: Any) -> None:
    if diary is not None:
        t, steps = diary.size[0], diary.steps
        diary.size[0] += 1
        if t < len(steps):
            steps[t, 0], steps[t, 1], steps[t, 2] = step.state, step.action, step.next_state
            steps[t, 3], steps[t, 4], steps[t, 5] = step.age, step.ended, diary.journal.size[0]
            diary.rewards[t] = step.reward


@inlined
def note_update(diary: Diary | None, ago: int, cell: Index, old: float, target: float, new: float, size: float) -> None:
    """An update for the step that was taken `ago` steps before the latest."""
    if diary is not None:
        write(diary.journal, diary.size[0] - 1 - ago, cell, old, target, new, size)


@inlined
def note_trace_updates(diary: Diary | None, values: Floats, traces: Any, cell: Index, old: float, error: float) -> None:
    """Record an update for each pair with a live trace, whose step size was that trace. `cell` comes first."""
    if diary is not None:
        latest, visited = diary.journal.latest, np.int64(traces.place[cell])
        latest[cell] = old
        for turn in range(traces.size[0]):
            k = turn - (turn <= visited) if turn else visited
            each = traces.cells[k]
            note_update(diary, 0, each, latest[each], latest[each] + error, values[each], traces.weights[k])
            latest[each] = values[each]
