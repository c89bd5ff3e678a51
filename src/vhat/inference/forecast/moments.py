"""Moments within episodes: where the open ones stand now, and where others once stood alike.

This is landmarking (van Houwelingen 2007). An episode that has waited 30 hours in a state is compared with the
visits to that state that outlasted 30 hours, each from its 30th hour on.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.timing import lumps
from vhat.runtime.kernels import Flags, Floats, Integers

WAITS, ENTERS, LEFT = STAGES = range(3)
"""An episode waits within a step, is about to take a step in its state, or has left it for an unknown one."""

_MOST_VISITS = 500_000
_LEAST_OF_A_KIND = 2000
"""So that a rare state or wait is not crowded out by common ones."""
SAME_TIME = 1e-9
"""Times that differ by a smaller share differ only by rounding."""


class Moments(NamedTuple):
    """In the order of the log. Each lies `waits` into one of the `steps` or, unless it `WAITS`, just after it."""

    steps: Integers
    waits: Floats
    states: Integers
    stages: Integers
    episodes: Integers

    @classmethod
    def at_ends(cls, log: Episodes) -> Self:
        """Where each episode was last seen. The log has `durations` only if time counts on its clock.

        Without them, an episode that is `waiting` has yet to take its last step.
        """
        lasts, none = log.offsets[1:] - 1, np.zeros(len(log), bool)
        went_on = none if log.went_on is None else log.went_on
        if log.durations is None:
            lasts = lasts if log.waiting is None else lasts - log.waiting
            return cls(lasts, np.zeros(len(log)), log.final, np.where(went_on, LEFT, ENTERS), np.arange(len(log)))
        waits = went_on | (none if log.waiting is None else log.waiting)
        return cls(lasts, log.durations[lasts] * waits, log.final, np.where(waits, WAITS, ENTERS), np.arange(len(log)))

    @property
    def places(self) -> Integers:
        """One code for the state and the stage."""
        return self.states * len(STAGES) + self.stages


def moments_like(cases: Moments, log: Episodes, most: int, rng: np.random.Generator) -> tuple[Episodes, Moments]:
    """About `most` moments with the states and the waits of the cases, and the episodes that they lie in."""
    found = [_at_stage(cases, stage, log, most, rng) for stage in np.unique(cases.stages)]
    steps, waits, states, stages = (np.concatenate(column) for column in zip(*found, strict=True))
    holders = steps + (stages == ENTERS)
    order = np.lexsort((waits, stages != ENTERS, holders))
    used, episodes = np.unique(log.numbers[holders[order]], return_inverse=True)
    some = log.taken(used)
    steps = steps[order] + (some.offsets[:-1] - log.offsets[used])[episodes]
    return some, Moments(steps, waits[order], states[order], stages[order], episodes)


def waits_longest(cases: Moments, log: Episodes) -> Flags:
    """Which cases have waited so long that no visit to their state was seen to last longer."""
    longest = np.zeros(len(log.states))
    if log.durations is not None:
        np.maximum.at(longest, log.state_codes, log.durations)
    return (cases.stages == WAITS) & (cases.waits * (1 + SAME_TIME) >= longest[cases.states])


def divided(log: Episodes, moments: Moments) -> tuple[Episodes, Integers]:
    """The same episodes, with a step that begins at each moment, and those steps.

    What was paid as a divided step began stays with its first piece, since that lies in the past.
    """
    divides = moments.stages == WAITS
    firsts = moments.steps + 1
    if not divides.any():
        return log, firsts
    assert log.durations is not None
    steps = moments.steps[divides]
    pieces = np.bincount(steps, minlength=log.steps) + 1
    starts, sources = np.append(0, pieces.cumsum()), np.arange(log.steps).repeat(pieces)
    firsts = starts[firsts]
    firsts[divides] = steps + np.arange(len(steps)) + 1

    since, whole = np.zeros(len(sources)), log.durations[sources]
    since[firsts[divides]] = moments.waits[divides]
    until = np.roll(since, -1)
    until[starts[1:] - 1] = log.durations
    durations, offsets = np.maximum(until - since, 0), starts[log.offsets]
    rewards, accrued = np.zeros(len(sources)), None
    rewards[starts[:-1]] = lumps(log)
    if log.accrued is not None:
        accrued = log.accrued[sources] / np.where(whole > 0, whole, 1) * durations
        rewards += accrued
    if log.outcomes is not None:
        rewards[offsets[1:] - 1] += log.outcomes
    parts = replace(log, durations=None, accrued=None).select(slice(None), sources, offsets=offsets)
    return replace(parts, rewards=rewards, durations=durations, accrued=accrued), firsts


def _at_stage(
    cases: Moments, stage: int, log: Episodes, most: int, rng: np.random.Generator
) -> tuple[Integers, Floats, Integers, Integers]:
    own = cases.stages == stage
    kinds, counts = np.unique(cases.states[own] + 1j * cases.waits[own], return_counts=True)
    states, waits = kinds.real.astype(np.int64), kinds.imag
    in_state = np.bincount(states, counts, len(log.states))
    least = min(_LEAST_OF_A_KIND, most / np.count_nonzero(in_state))
    wanted = np.maximum(in_state * most / len(cases.steps), least * (in_state > 0))

    visits = _some_visits(log, wanted, stage, rng)
    lengths = log.durations[visits] if stage == WAITS and log.durations is not None else np.ones(len(visits))
    keys = log.state_codes[visits] + 1j * lengths  # Complex numbers sort by their real parts first.
    order = np.lexsort((lengths, log.state_codes[visits]))
    visits, keys = visits[order], keys[order]
    stops = keys.searchsorted(states + 1 - 1j)

    def outlasting(waits: Floats) -> Integers:
        return stops - keys.searchsorted(states + 1j * waits * (1 + SAME_TIME), "right")

    if len(visits):  # A wait that nothing outlasted is compared with the latter half of the longest.
        waits = np.where(outlasting(waits) > 0, waits, keys.imag[stops - 1] / 2)
    available = outlasting(waits)
    due = np.maximum(counts * wanted[states] / in_state[states], min(_LEAST_OF_A_KIND, most / 2 / len(kinds)))
    taken = np.minimum(np.ceil(due).astype(np.int64), available)
    kind = np.arange(len(taken)).repeat(taken)
    shares = (np.arange(len(kind)) - (taken.cumsum() - taken)[kind] + rng.random(len(kind))) / taken[kind]
    chosen = visits[stops[kind] - 1 - (shares * available[kind]).astype(np.int64)]
    return chosen - (stage == ENTERS), waits[kind], states[kind], np.full(len(kind), stage)


def _some_visits(log: Episodes, wanted: Floats, stage: int, rng: np.random.Generator) -> Integers:
    """Visits to the states that are wanted. In a long log, those of common states are thinned at random."""
    seen = np.maximum(np.bincount(log.state_codes, minlength=len(wanted)), 1)
    chances = (wanted * _MOST_VISITS / wanted.sum() / seen).astype(np.float32)
    is_kept = rng.random(log.steps, np.float32) < chances[log.state_codes]
    if stage == LEFT:
        is_kept[log.offsets[1:] - 1] = False
    return np.flatnonzero(is_kept)
