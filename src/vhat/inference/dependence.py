"""Fit a task whose episodes may not be independent: those of one cluster, and those that began on nearby days."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.shards import Sharded, edited, held, with_log
from vhat.data.sharing import Sharing
from vhat.errors import plural
from vhat.inference import periods
from vhat.inference.fit import Fit
from vhat.inference.task import Task
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats


def allowing_for_dependence(estimate: Callable[[Task], Fit], task: Task, burn_in: int = 0) -> Fit:
    """The fit of a batch method, which skips the first `burn_in` episodes and heeds no order after those."""
    task = _side_by_side(task, burn_in)
    sharing = _sharing(task, burn_in)
    if (edges := periods.edges_of(sharing.days)) is not None:
        task = _changed(task, partial(_in_periods, edges))
    fit = _noting_clusters(estimate(task), sharing.clusters)
    if edges is None or not (fit.may_vary_by_period or task.is_paired):
        return fit
    by_periods = estimate(_changed(task, _by_periods))
    if task.is_paired:
        fit = replace(fit, alternatives=(fit, by_periods))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(fit.variance > fit.counts.rounding(fit.values) ** 2, by_periods.variance / fit.variance, 0)
    if by_periods.freedom is None or not periods.differ(ratios, by_periods.freedom, fit.visits):
        return fit
    return _covering(fit, by_periods).noting(
        "Episodes that began on nearby days are more alike than chance would make them, so the intervals "
        f"treat {len(edges) + 1} runs of consecutive days as the independent units."
    )


def _side_by_side(task: Task, burn_in: int) -> Task:
    """The task with each cluster's episodes next to each other. Those of a streamed log are so already."""
    log = held(task.experience)
    if log is None or log.clusters is None:
        return task
    counted = log.clusters[burn_in:]
    if (counted[1:] >= counted[:-1]).all():
        return task
    order = np.append(np.arange(burn_in), burn_in + np.argsort(counted, kind="stable"))
    return _changed(task, lambda log: log.bare().taken(order))


def _sharing(task: Task, burn_in: int) -> Sharing:
    """The days and clusters of a log. A simulator's episodes have neither."""
    experience = task.experience
    if (log := held(experience)) is not None:
        return Sharing.of(log[burn_in:] if burn_in else log)
    return experience.sharing if isinstance(experience, Sharded) else Sharing()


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


def _changed(task: Task, change: Callable[[Episodes], Episodes]) -> Task:
    """The task with a change to its whole log, or to each chunk if the log is not in memory."""
    log = held(task.experience)
    if log is None:
        return replace(task, experience=edited(task.experience, change))
    log = change(log)
    experience = with_log(task.experience, log)
    policies = task.policies and replace(task.policies, log=log, experience=experience)
    return replace(task, experience=experience, policies=policies)


def _covering(fit: Fit, other: Fit) -> Fit:
    """The fit, with each of its intervals stretched to contain the other's."""
    wider: dict[str, Any] = {}
    for field in fields(fit):
        own, others = getattr(fit, field.name), getattr(other, field.name)
        if isinstance(own, Interval) and isinstance(others, Interval):
            wider[field.name] = replace(own, low=min(own.low, others.low), high=max(own.high, others.high))
    low, high = np.fmin(fit.low, other.low), np.fmax(fit.high, other.high)
    return replace(fit, low=low, high=high, variance=np.fmax(fit.variance, other.variance), **wider)
