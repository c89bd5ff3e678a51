"""Without discounting, only the ends of episodes fix the level of a fitted function. With too few, it floats."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vhat.errors import InputError, plural
from vhat.inference.fit import Fit
from vhat.inference.follow_up.regression import with_room_beyond
from vhat.inference.task import Task

_OVERSHOOT = 2
"""A sound fit may overshoot its targets, but not by this factor."""


def require_an_end(task: Task) -> None:
    """Refuse rewards that keep coming while no episode ends."""
    if task.question.needs_an_end and not task.log.ended.any() and task.log.rewards.any():
        raise _unanchored(task)


def anchored(estimate: Callable[[Task], Fit], task: Task, *, solves: bool) -> Fit:
    """Fit a function, and check that episodes' ends fix its level. Open episodes then get the room that a table gives.

    If the method `solves` equations, too few ends leave those nearly singular, and the values absurdly large.
    """
    fit = estimate(task)
    if not task.question.needs_an_end or task.log.ended.all():
        return fit
    # Such values look further ahead than all the data laid end to end.
    most = _OVERSHOOT * task.log.steps * np.abs(task.log.rewards).max()
    if solves and (np.abs(fit.values[fit.visits > 0]) > most).any():
        raise _unanchored(task)
    if not task.counts.are_open:
        return fit
    followed = fit if fit.measured else with_room_beyond(fit, task)
    if not (followed.measured and followed.measured.falls_short):
        return fit
    if np.isnan(fit.start.low):
        return replace(fit, measured=followed.measured)
    return followed.moved_to(fit.values)


def _unanchored(task: Task) -> InputError:
    log = task.log
    ended = int(log.ended.sum())
    remedy = f"horizon={log.longest_cut} for the score over that many steps, a gamma below 1"
    if log.time_unit:
        remedy = 'a horizon such as "12 months", a discount such as "10%/year"'
    found = f"Only {ended:,} of {plural(len(log), 'episode')} ended" if ended else "No episode ended"
    return InputError(
        f"{found}, and rewards keep coming, so with gamma = 1 these data fix no finite values. "
        f"Use {remedy}, or gather episodes that do end."
    )
