"""How a log's episodes move between its commonest states."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.data.episodes import NOWHERE, Episodes
from vhat.runtime.kernels import Integers

MOST_STATES = 10
MOST_ENDS = 4
_LEAST_COVERED = 0.9
"""A map is made only if its states hold this share of the steps."""


@dataclass(frozen=True)
class Flow:
    """Boxes in the order that episodes tend to reach them, and how often each led to each other.

    Attributes:
        states: the labels of the first boxes. If `other_states` is not 0, one more box stands for that many.
        ends: the labels of the last boxes. None stands for all ends that have no box of their own.
        moves: the number of moves from box to box. Staying in a box is no move.
    """

    states: list[Any]
    other_states: int
    ends: list[Any]
    moves: Integers

    @classmethod
    def of(cls, log: Episodes) -> Flow | None:
        """None where a map would say nothing, or would leave out too much."""
        visits = np.bincount(log.state_codes, minlength=len(log.states))
        finals = np.bincount(log.final[log.ended & (log.final != NOWHERE)], minlength=len(visits))
        # Where nothing names the ends, an episode's last state is one like any other.
        common, ends = _commonest(visits, MOST_STATES), _commonest(finals * (visits == 0), MOST_ENDS)
        if len(common) < 2 or visits[common].sum() < _LEAST_COVERED * log.steps:
            return None
        progress = (np.arange(log.steps) - log.offsets[log.numbers]) / log.lengths[log.numbers]
        common = common[np.argsort(np.bincount(log.state_codes, progress)[common] / visits[common], kind="stable")]

        if len(ends) > 1:  # The end that is reached from furthest on comes first, right under the last state.
            places = np.zeros(len(visits))
            places[common] = np.arange(len(common))
            before = places[log.state_codes[log.offsets[1:] - 1]]
            ends = np.array(sorted(ends, key=lambda end: -before[log.ended & (log.final == end)].mean()))

        others = int(np.count_nonzero(visits)) - len(common)
        first_end = len(common) + bool(others)
        size = first_end + len(ends) + 1
        box, end_box = np.full(len(visits), len(common)), np.full(len(visits) + 1, size - 1)
        box[common], end_box[ends] = np.arange(len(common)), first_end + np.arange(len(ends))
        sources = box[log.state_codes]
        targets = np.roll(sources, -1)
        lasts = log.offsets[1:] - 1
        is_seen = (log.final != NOWHERE) & (visits[log.final] > 0)
        stops = np.where(is_seen, box[log.final], sources[lasts])
        targets[lasts] = np.where(log.ended, end_box[log.final], stops)
        moves = np.bincount(sources * size + targets, minlength=size * size).reshape(size, size)
        np.fill_diagonal(moves, 0)
        if not moves[:, :first_end].any():
            return None
        names = [log.states[code] for code in ends] + [None] * bool(moves[:, -1].any())
        size = first_end + len(names)
        return cls([log.states[code] for code in common], others, names, moves[:size, :size])


def _commonest(counts: Integers, most: int) -> Integers:
    present = np.flatnonzero(counts)
    return present[np.argsort(-counts[present], kind="stable")[:most]]
