"""What a forecast goes by, at some moments, and the same in the bins that trees divide."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vhat.data.episode_arrays import selected
from vhat.data.episodes import Episodes
from vhat.data.timing import lumps
from vhat.inference.forecast.columns import Column
from vhat.inference.forecast.moments import ENTERS, WAITS, Moments
from vhat.runtime.kernels import Flags, Floats, Integers
from vhat.targets.timeline import Clock, beginnings

BINS = 128
_PRIOR_MOMENTS = 5
"""A text's mean is drawn toward the overall one as if by this many moments, so that rare texts rank in the middle."""


class Known(NamedTuple):
    """At each moment: the time since the last row, in the state and in all, and the latest row of the log.

    `done` counts the steps that are over, and `paid` sums the amounts on their rows.
    """

    waited: Floats
    in_state: Floats
    age: Floats
    rows: Integers
    done: Integers
    paid: Floats

    @classmethod
    def at(cls, log: Episodes, moments: Moments, clock: Clock) -> Self:
        """The log's `rows` are positions in a `Column`."""
        begins, firsts = beginnings(log, clock)[0], log.offsets[moments.episodes]
        steps, has_begun = np.maximum(moments.steps, firsts), moments.steps >= firsts
        lengths = 1.0 if log.durations is None else log.durations[steps]
        age = (begins[steps] + np.where(moments.stages == WAITS, moments.waits, lengths)) * has_begun
        enters = np.append(True, log.state_codes[1:] != log.state_codes[:-1])
        enters[log.offsets[:-1]] = True
        entries = np.flatnonzero(enters)
        entered = begins[entries[enters.cumsum()[steps] - 1]]
        stays = (moments.stages != ENTERS) | (log.state_codes[steps] == moments.states)
        rows = steps if log.rows is None else selected(log.rows, steps)
        # The amount on a row whose step still goes on may be filled in only afterwards.
        over, paid = moments.steps + (moments.stages != WAITS), np.append(0, lumps(log).cumsum())
        sums = (paid[over] - paid[firsts]).astype(np.float32)  # Equal sums must not differ by rounding.
        return cls(moments.waits, (age - entered) * stays, age, rows, over - firsts, sums.astype(float))


class Inputs:
    """The inputs of past moments and then of the cases. Numbers are binned once, and texts anew for each tree."""

    def __init__(self, past: Known, cases: Known, places: Integers | None, columns: Sequence[Column]) -> None:
        waited, in_state, age, rows, done, paid = (np.concatenate(pair) for pair in zip(past, cases, strict=True))
        numbers = [waited, age, *([] if np.allclose(in_state, waited) else [in_state])]
        numbers += [each for each in (done, paid) if np.ptp(each) and not np.array_equal(each, age)]
        self._texts = [] if places is None else [places]
        for column in columns:
            if (values := column.numbers) is None:
                self._texts.append(column.codes[rows])
            else:
                numbers.append(values[column.codes[rows]])
        self._numbers = [_binned(each) for each in numbers]

    def binned(self, targets: Floats, grows: Flags) -> NDArray[np.uint8]:
        """A row for each moment. Texts rank by their mean target where the tree `grows` (Wright and König 2019)."""
        ranked = []
        for codes in self._texts:
            own, size = codes[: len(grows)][grows], codes.max() + 1
            means = np.bincount(own, targets[grows], size) / (np.bincount(own, minlength=size) + _PRIOR_MOMENTS)
            ranked.append(_binned(means, means[own])[codes])
        return np.column_stack([*self._numbers, *ranked])


def marks(values: Floats, most: int) -> Floats:
    """All the distinct values or, if there are too many, some that share them out evenly. The greatest is last."""
    ordered = np.sort(values)
    distinct = ordered[np.append(ordered[1:] != ordered[:-1], True)] if len(ordered) else ordered
    if len(distinct) <= most:
        return distinct
    return np.unique(ordered[np.linspace(0, len(ordered) - 1, most).astype(np.int64)])


def _binned(values: Floats, usual: Floats | None = None) -> NDArray[np.uint8]:
    edges = marks(values if usual is None else usual, BINS)
    return edges[:-1].searchsorted(values).astype(np.uint8)
