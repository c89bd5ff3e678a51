"""A horizon and a discount that run on a log's clock."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.time_units import MICROS
from vhat.errors import InputError, listing
from vhat.runtime.kernels import Floats

STEPS = "steps"
_NUMBER = r"(\d[\d,_]*\.?\d*(?:e[+-]?\d+)?|\.\d+)"
_SHORT = {"s": "seconds", "sec": "seconds", "min": "minutes", "h": "hours", "hr": "hours", "d": "days"}
_SHORT |= {"w": "weeks", "wk": "weeks", "mo": "months", "y": "years", "yr": "years"}


@dataclass(frozen=True)
class Timing:
    """How far ahead rewards count, and by how much less, in the `unit` of a log's clock.

    Attributes:
        horizon: rewards count until just before this much time has passed, or for ever if it is None.
        rate: a reward that comes after a time t counts exp(−rate × t).
        words: the same, as the user put it.
    """

    unit: str
    horizon: float | None = None
    rate: float = 0.0
    words: str = ""

    def discounts(self, durations: Floats) -> Floats:
        """Each step's discount. It is never quite 1, so that a loop of steps that take no time has finite values."""
        return np.minimum(np.exp(-self.rate * durations), 1 - 1e-10)


def length_of(horizon: str) -> tuple[float, str]:
    """The number and the unit in a text such as "12 months"."""
    found = re.fullmatch(rf"\s*{_NUMBER}\s*([a-z]+)\s*", horizon.lower())
    number = _number(found[1]) if found else 0
    if not found or not 0 < number < math.inf:
        raise InputError(f'horizon must be a number of steps, or a time such as "12 months", not {horizon!r}.')
    return number, _unit(found[2], "horizon")


def rate_of(discount: Any) -> tuple[float, str]:
    """The continuous rate and its unit, from a text such as "10%/year"."""
    found = re.fullmatch(rf"\s*{_NUMBER}\s*%\s*(?:/|per |an? )\s*([a-z]+)\s*", str(discount).lower())
    if not found or not _number(found[1]) < math.inf:
        raise InputError(
            f'discount must be a rate such as "10%/year", not {discount!r}. For a factor on each step, give gamma.'
        )
    return math.log1p(_number(found[1]) / 100), _unit(found[2], "discount")


def converted(amount: float, unit: str, into: str) -> float:
    """An amount of time in another unit."""
    return amount * MICROS[unit] / MICROS[into]


def discounted_time(times: Any, rate: float) -> Any:
    """What a steady reward of 1 for each unit of time is worth, if it lasts this long."""
    return -np.expm1(-rate * times) / rate if rate else times


def priced(timing: Timing | None, chunk: Episodes) -> Episodes:
    """The episodes with each reward, and each of its parts, at what it is worth as its step begins.

    An episode that is still waiting is completed with its state's value. That value includes what is paid on entering
    the state, which the episode has had already. So its `outcomes` take that amount back.
    """
    waits_in_place = chunk.waiting is not None and (chunk.accrued is not None or not chunk.counts_waits)
    if chunk.durations is None or (timing is None and not waits_in_place):
        return chunk
    if chunk.went_on is not None and chunk.waiting is not None and not chunk.counts_waits:
        # Such a row only shows where the episode is. Its next move may be to an end, so it has not gone on.
        chunk = replace(chunk, went_on=chunk.went_on & ~chunk.waiting)
    if timing is not None and chunk.went_on is not None:
        chunk = replace(chunk, went_on=None)  # On the clock, an episode is in its last state until it is cut.
    rate = timing.rate if timing else 0.0
    if chunk.accrued is not None and np.array_equal(chunk.accrued, chunk.rewards) and not rate:
        return chunk
    assert chunk.durations is not None
    lasts, rewards = chunk.last_steps, lumps(chunk)
    outcomes = np.zeros(len(chunk)) if chunk.outcomes is None else chunk.outcomes
    if chunk.waiting is not None:
        outcomes = outcomes - rewards[lasts] * chunk.waiting
    outcomes = outcomes * np.exp(-rate * chunk.durations[lasts])
    rewards[lasts] += outcomes
    accrued = chunk.accrued
    if accrued is not None:
        if rate:
            accrued = accrued * discounted_time(chunk.durations, rate) / np.maximum(chunk.durations, 1e-300)
        rewards += accrued
    return replace(chunk, rewards=rewards, accrued=accrued, outcomes=outcomes)


def lumps(chunk: Episodes) -> Floats:
    """The part of each reward that came as its step began."""
    found = chunk.rewards - (0.0 if chunk.accrued is None else chunk.accrued)
    if chunk.outcomes is not None:
        lasts = chunk.last_steps
        left = found[lasts] - chunk.outcomes
        rounding = 1e-14 * (np.abs(chunk.rewards[lasts]) + np.abs(chunk.outcomes))
        found[lasts] = left * (np.abs(left) > rounding)
    return found


def _number(text: str) -> float:
    """A comma must stand between thousands. Any other might be a decimal one."""
    if "," in text and not re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text):
        raise InputError(f"Write the number {text} with a decimal point, and no comma.")
    return float(text.replace(",", "").replace("_", ""))


def _unit(word: str, argument: str) -> str:
    units = [*MICROS, STEPS]
    for unit in (word, f"{word}s", _SHORT.get(word), _SHORT.get(word.removesuffix("s")) if word != "ms" else None):
        if unit in units:
            return str(unit)
    raise InputError(f"{argument} has the unit {word!r}. Use one of {listing(units, 8)}.")
