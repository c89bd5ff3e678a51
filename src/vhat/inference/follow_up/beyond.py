"""What visits may still earn beyond the longest follow-ups, of which the data show nothing."""

from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.timing import discounted_time
from vhat.inference.follow_up.table import LagTable
from vhat.inference.passes import Addition
from vhat.runtime.kernels import Flags, Floats, Integers, kernel, span
from vhat.targets.timeline import Clock, discounted, part, parts

_MOST_ADDED = 1 / 3
"""If the open share adds more than this share of the time that was measured, the data fall short."""

_TOTAL, _RATE, _LUMPS, _ONCE = range(4)


class Earnings:
    """How fast episodes earn. Each pair is for losses and for gains, and is never negative."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._sums = clock, np.zeros((4, 2))
        self._time, self._episodes = 0.0, 0

    def read(self, chunk: Episodes) -> Addition:
        own = Earnings(self._clock)
        own._time = _add_earnings(chunk.offsets, chunk.ended, *parts(chunk, self._clock), self._clock.rate, own._sums)
        own._episodes = len(chunk)
        return lambda first_unit: self.merge(own, first_unit)

    def merge(self, later: Self, first_unit: int) -> None:
        self._sums[_TOTAL] += later._sums[_TOTAL]
        self._sums[_RATE:] = np.maximum(self._sums[_RATE:], later._sums[_RATE:])
        self._time += later._time
        self._episodes += later._episodes

    def allow_once(self, gain: float) -> None:
        """Take it that an end may pay this much, even if none was seen to."""
        self._sums[_ONCE, 1] = max(self._sums[_ONCE, 1], gain)

    @property
    def usual(self) -> Floats:
        """The mean reward for each unit of time, apart from what comes `once`."""
        return self._sums[_TOTAL] / (self._time or 1)

    @property
    def fastest(self) -> Floats:
        """The largest such rate. For lumps it is the most that any episode had, over the mean episode's time."""
        return self._sums[_RATE] + self._sums[_LUMPS] * self._episodes / (self._time or 1)

    @property
    def once(self) -> Floats:
        """The most that came at an episode's end."""
        most = self._sums[_ONCE]
        return most if self._clock.is_real else np.maximum(most - self._sums[_RATE], 0)


class Room(NamedTuple):
    """For each cell, how far its value may lie `below` and `above` what was measured."""

    below: Floats
    above: Floats
    is_out_of_reach: Flags


def room_beyond(table: LagTable, earnings: Earnings) -> Room:
    """Where little is left open, allow for it to go on as usual for a good while. Otherwise use what is certain.

    The ten longest follow-ups show the share that is open. It may go on for about twice as long again: for the
    shortest of the ten and the longest together. Log-normal waits need that much.
    """
    cells, horizon, rate = np.arange(len(table.last)), table.clock.horizon, table.clock.rate
    among = table.last_of_many
    still_open = (table.cuts[:, :-1] * (np.arange(len(table.edges) - 1) >= among[:, None])).sum(axis=1)
    share = table.survival[cells, among] * still_open / np.maximum(table.followed[cells, among], 1e-300)
    outlasting = (table.survival * table.going_on)[cells, table.last] * (table.last < len(table.edges) - 1)
    share = np.maximum(share, outlasting)

    since = table.edges[among]
    until = np.minimum(2 * since + table.edges[table.last], horizon)
    before = discounted_time(since, rate)
    likely = share * (discounted_time(until, rate) - before)
    measured = (table.survival * table.widths * (table.followed > 0)).sum(axis=1)
    is_out_of_reach = (likely >= _MOST_ADDED * measured) & (share > 0)
    time_left = np.where(is_out_of_reach, discounted_time(horizon, rate) - before, 0)

    sides = []
    for usual, fastest, once in zip(earnings.usual, earnings.fastest, earnings.once, strict=True):
        ongoing = np.where(is_out_of_reach, share * time_left * fastest, likely * usual) if fastest else 0
        sides.append(ongoing + share * once * np.exp(-rate * since))
    return Room(sides[0], sides[1], is_out_of_reach)


@kernel
def _add_earnings(
    offsets: Integers,
    ended: Flags,
    durations: Floats,
    lumps: Floats,
    accrued: Floats,
    outcomes: Floats,
    rate: float,
    sums: Floats,
) -> float:
    """Gives the time for which the episodes were followed. Amounts are taken as they were before discounting."""
    followed, lost, gained, least, most = 0.0, 0.0, 0.0, 0.0, 0.0
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        lumps_lost, lumps_gained, once = 0.0, 0.0, 0.0
        for t in range(first, stop):
            duration, own_rate, lump = part(durations, t, 1.0), part(accrued, t, 0.0), part(lumps, t, 0.0)
            discount, time = discounted(duration, rate) if len(durations) else (1.0, 1.0)
            own_rate = own_rate / time if time else 0.0
            if t == stop - 1 and ended[episode]:
                once, lump = lump + part(outcomes, episode, 0.0) / max(discount, 1e-300), 0.0
                once, own_rate = (once, own_rate) if len(durations) else (own_rate, 0.0)
                duration *= len(durations) > 0
            followed, least, most = followed + duration, min(least, own_rate), max(most, own_rate)
            lost, gained = lost + duration * max(-own_rate, 0), gained + duration * max(own_rate, 0)
            lumps_lost, lumps_gained = lumps_lost + max(-lump, 0), lumps_gained + max(lump, 0)
        lost, gained = lost + lumps_lost, gained + lumps_gained
        sums[_LUMPS, 0], sums[_LUMPS, 1] = max(sums[_LUMPS, 0], lumps_lost), max(sums[_LUMPS, 1], lumps_gained)
        sums[_ONCE, 0], sums[_ONCE, 1] = max(sums[_ONCE, 0], -once), max(sums[_ONCE, 1], once)
    if not len(durations):  # A step's reward is spread over its discounted length.
        spread = discounted(1.0, rate)[1]
        lost, gained, least, most = lost / spread, gained / spread, least / spread, most / spread
    sums[_TOTAL, 0], sums[_TOTAL, 1], sums[_RATE, 0], sums[_RATE, 1] = lost, gained, -least, most
    return followed
