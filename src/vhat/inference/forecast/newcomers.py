"""Open episodes that have no step yet, such as a ticket that has only just been opened."""

from dataclasses import replace

import numpy as np

from vhat.data.episode_arrays import selected
from vhat.data.episodes import Episodes
from vhat.data.origin import Newcomers


def with_newcomers(log: Episodes, is_real: bool) -> tuple[Episodes, int]:
    """The log on its clock, if that `is_real`, or else in steps; and how many episodes at its end are new.

    Each of those has one step that only stands for its row. It is `waiting`, and has earned nothing.
    """
    found, own = [log.newcomers] if log.newcomers else [], log
    if not is_real:
        found += _only_waiting(log)
        own = replace(log.by_steps(), durations=None, time_unit=None, accrued=None, outcomes=None, waiting=None)
    if not found:
        return own, 0
    states, ids, rows = (np.concatenate(column) for column in zip(*found, strict=True))
    count, firsts = len(states), np.zeros(len(states), np.int64)
    amounts = [name for name in ("rewards", "durations", "accrued", "outcomes") if getattr(own, name) is not None]
    template = log if is_real else replace(log, durations=None, time_unit=None, accrued=None, outcomes=None)
    new = template.select(
        firsts,
        firsts,
        offsets=np.arange(count + 1),
        state_codes=states,
        final=states,
        id_codes=ids,
        rows=rows,
        ended=np.zeros(count, bool),
        waiting=np.ones(count, bool),
        went_on=None,
        **{name: np.zeros(count) for name in amounts},
    )
    return Episodes.join([own, new]), count


def _only_waiting(log: Episodes) -> list[Newcomers]:
    """Those that `Episodes.by_steps` leaves out."""
    if log.counts_waits or log.waiting is None or log.id_codes is None or log.rows is None:
        return []
    are_new = log.waiting & (log.lengths == 1)
    steps = log.offsets[:-1][are_new]
    return [Newcomers(log.state_codes[steps], log.id_codes[are_new], selected(log.rows, steps))] * bool(len(steps))
