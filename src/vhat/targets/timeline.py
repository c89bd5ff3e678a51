"""When each reward of an episode came. Where no clock counts, each step lasts 1 and earns its reward evenly."""

import math
from typing import NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.data.timing import lumps
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, frozen, inlined, kernel, one_if, span

_NEGLIGIBLE = 28.0
"""Rewards are not followed beyond a discount of e to the minus this, which is below 1e-12."""
_SAME_RATE = 1e-12
NONE = frozen(np.empty(0), np.float64)


class Clock(NamedTuple):
    """How time counts for a question: in the log's own time, or else in steps. The `horizon` may be infinite."""

    is_real: bool
    horizon: float
    rate: float

    @classmethod
    def of(cls, question: Question, time_unit: str | None) -> "Clock":
        if question.timing:
            horizon, rate = question.timing.horizon, question.timing.rate
        else:
            horizon, rate = question.horizon, -math.log(max(question.gamma, 1e-100))
        is_real = question.timing is not None or (time_unit is not None and question.needs_an_end)
        farthest = _NEGLIGIBLE / rate if rate else math.inf
        farthest = farthest if is_real or not rate else math.ceil(farthest)
        return cls(is_real, _rounded(float(min(horizon or math.inf, farthest))), abs(rate))


class Timeline(NamedTuple):
    """Arrays with an item for each step, and then some with an item for each episode.

    Attributes:
        begins: when the step began, from its episode's beginning.
        rates: the reward for each unit of time while it lasted.
        returns, afterwards: all that its episode was seen to earn from then on, with its lump and without it.
        next_changes: the next step that has a lump or another rate, or else the end of the episode.
        numbers: its episode.
        lengths: how long the episode was followed.
    """

    begins: Floats
    rates: Floats
    returns: Floats
    afterwards: Floats
    next_changes: Codes
    numbers: Codes
    lengths: Floats
    offsets: Integers
    ended: Flags

    @classmethod
    def of(cls, chunk: Episodes, clock: Clock) -> "Timeline":
        """The chunk's rewards must have been `priced`."""
        begins, lengths = beginnings(chunk, clock)
        (rates, returns, afterwards), changes = np.empty((3, chunk.steps)), np.empty(chunk.steps, np.uint32)
        line = cls(begins, rates, returns, afterwards, changes, chunk.numbers, lengths, chunk.offsets, chunk.ended)
        _fill(line, *parts(chunk, clock), clock.rate)
        return line


def parts(chunk: Episodes, clock: Clock) -> tuple[Floats, Floats, Floats, Floats]:
    """Each step's duration, lump and accrued reward, and each episode's outcome. `NONE` is a duration of 1, or 0."""
    if not clock.is_real:
        return NONE, NONE, chunk.rewards, NONE
    has_lumps = chunk.accrued is None or not np.array_equal(chunk.accrued, chunk.rewards)
    found = chunk.durations, frozen(lumps(chunk), np.float64) if has_lumps else None, chunk.accrued, chunk.outcomes
    return tuple(NONE if each is None else each for each in found)  # type: ignore[return-value]


def beginnings(chunk: Episodes, clock: Clock) -> tuple[Floats, Floats]:
    """When each step began, and how long each episode was followed."""
    begins, lengths = np.empty(chunk.steps), np.empty(len(chunk))
    _add_up(NONE if chunk.durations is None or not clock.is_real else chunk.durations, chunk.numbers, begins, lengths)
    return begins, lengths


@inlined
def rounded(time: float) -> float:
    """To about twelve digits, so that times which differ only by the order of a sum are equal."""
    bits = np.float64(time).view(np.uint64) + np.uint64(1 << 11)
    return np.uint64(bits >> np.uint64(12) << np.uint64(12)).view(np.float64)


@inlined
def discounted(time: float, rate: float) -> tuple[float, float]:
    """The discount after some time, and what a steady reward of 1 until then is worth."""
    if not rate:
        return 1.0, time
    lost = -math.expm1(-rate * time)
    return 1 - lost, lost / rate


@inlined
def part(amounts: Floats, place: int, otherwise: float) -> float:
    """An item of one of the `parts`."""
    return amounts[place] if len(amounts) else otherwise


@kernel
def _rounded(time: float) -> float:
    return rounded(time)


@kernel
def _add_up(durations: Floats, numbers: Codes, begins: Floats, lengths: Floats) -> None:
    time, episode = 0.0, np.uint32(0)
    for t in range(len(begins)):
        time *= one_if(numbers[t] == episode)
        episode, begins[t] = numbers[t], time
        lengths[episode] = time = time + part(durations, t, 1.0)


@kernel
def _fill(line: Timeline, durations: Floats, lumps: Floats, accrued: Floats, outcomes: Floats, rate: float) -> None:
    in_one_step = discounted(1.0, rate)
    for episode in range(len(line.ended)):
        first, stop = span(line.offsets, episode)
        later, later_rate, change = 0.0, 0.0, stop
        for t in range(stop - 1, first - 1, -1):
            discount, time = discounted(durations[t], rate) if len(durations) else in_one_step
            own, lump = part(accrued, t, 0.0), part(lumps, t, 0.0)
            own_rate = own / time if time else later_rate
            if abs(own_rate - later_rate) > _SAME_RATE * abs(own_rate):
                change = t + 1
            own += part(outcomes, episode, 0.0) * line.ended[episode] if t == stop - 1 else discount * later
            line.rates[t], line.afterwards[t], line.next_changes[t] = own_rate, own, change
            line.returns[t] = later = own + lump
            later_rate, change = own_rate, t if lump else change
