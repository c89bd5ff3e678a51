"""Fit a task whose episodes may not be independent: those of one cluster, and those that began on nearby days."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.shards import held, sharing_of
from vhat.errors import plural
from vhat.inference import periods
from vhat.inference.fit import Fit
from vhat.inference.task import Task, changed_tasks
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats


def allowing_for_dependence(
    estimate: Callable[[Sequence[Task]], list[Fit]], tasks: Sequence[Task], burn_in: int = 0
) -> list[Fit]:
    """The fits of a batch method, for tasks that share their experience.

    The method skips the first `burn_in` episodes, and heeds no order after those.
    """
    tasks = _side_by_side(tasks, burn_in)
    log = held(tasks[0].experience)
    sharing = sharing_of(log[burn_in:] if burn_in and log is not None else tasks[0].experience)
    if (edges := periods.edges_of(sharing.days)) is not None:
        tasks = changed_tasks(tasks, partial(_in_periods, edges))
    fits = [_noting_clusters(fit, sharing.clusters) for fit in estimate(tasks)]
    if edges is None or not (tasks[0].is_paired or any(fit.may_vary_by_period for fit in fits)):
        return fits
    by_periods = estimate(changed_tasks(tasks, _by_periods))
    return [_wider_if_needed(*both, len(edges) + 1, tasks[0].is_paired) for both in zip(fits, by_periods, strict=True)]


def _wider_if_needed(fit: Fit, by_periods: Fit, count: int, is_paired: bool) -> Fit:
    if is_paired:
        fit = replace(fit, alternatives=(fit, by_periods))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(fit.variance > fit.counts.rounding(fit.values) ** 2, by_periods.variance / fit.variance, 0)
    if by_periods.freedom is None or not periods.differ(ratios, by_periods.freedom, fit.visits):
        return fit
    return _covering(fit, by_periods).noting(
        "Episodes that began on nearby days are more alike than chance would make them, so the intervals "
        f"treat {count} runs of consecutive days as the independent units."
    )


def _side_by_side(tasks: Sequence[Task], burn_in: int) -> Sequence[Task]:
    """The tasks with each cluster's episodes next to each other. Those of a streamed log are so already."""
    log = held(tasks[0].experience)
    if log is None or log.clusters is None:
        return tasks
    counted = log.clusters[burn_in:]
    if (counted[1:] >= counted[:-1]).all():
        return tasks
    order = np.append(np.arange(burn_in), burn_in + np.argsort(counted, kind="stable"))
    return changed_tasks(tasks, lambda log: log.bare().taken(order))


def _noting_clusters(fit: Fit, clusters: int) -> Fit:
    if not 0 < clusters < fit.counts.episodes:
        return fit
    if clusters == 1:
        return fit.noting("All episodes are in 1 cluster, so the data cannot show how another would differ.")
    return fit.noting(f"The intervals treat {plural(clusters, 'cluster')} of episodes as the independent units.")


def _in_periods(edges: Floats, chunk: Episodes) -> Episodes:
    assert chunk.start_days is not None
    return replace(chunk, periods=periods.periods_of(chunk.start_days, edges))


def _by_periods(chunk: Episodes) -> Episodes:
    return replace(chunk, by_periods=True)


def _covering(fit: Fit, other: Fit) -> Fit:
    """The fit, with each of its intervals stretched to contain the other's."""
    wider: dict[str, Any] = {}
    for field in fields(fit):
        own, others = getattr(fit, field.name), getattr(other, field.name)
        if isinstance(own, Interval) and isinstance(others, Interval):
            wider[field.name] = replace(own, low=min(own.low, others.low), high=max(own.high, others.high))
    low, high = np.fmin(fit.low, other.low), np.fmax(fit.high, other.high)
    return replace(fit, low=low, high=high, variance=np.fmax(fit.variance, other.variance), **wider)
