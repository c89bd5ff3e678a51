"""Every update of a run, as it was made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.model import Model
from vhat.errors import InputError, count, plural
from vhat.output import printing
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.results.result import Result
from vhat.runtime.kernels import Codes, Floats, Integers

if TYPE_CHECKING:
    import polars as pl

MOST_UPDATES = 20_000_000
UNKNOWN_STEP = -1
_ROWS_SHOWN = 20


def too_many_updates() -> InputError:
    return InputError(
        f"A trace keeps every update, and is limited to {MOST_UPDATES:,}. Trace fewer episodes, or use evaluate."
    )


class Updates(NamedTuple):
    """Arrays with an item for each update, in the order in which they were made. Everything counts from 0.

    Attributes:
        episode: the position of the episode or, for DP, of the sweep.
        step: within the episode, the step that the update is for. It is `UNKNOWN_STEP` if an own rule does not show it.
        after: within the episode, the step after which the update was made. For MC, that is the last.
        cell: the place in the flattened values: the state's code, or ``state * len(actions) + action``.
        target, step_size: NaN for an own rule. The step size includes any importance ratio or eligibility trace.
    """

    episode: Integers
    step: Integers
    after: Integers
    cell: Codes | Integers
    old: Floats
    target: Floats
    new: Floats
    step_size: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trace(Result):
    """A run of a method, update by update. `table` lists the updates, and `at` gives the values along the way.

    Attributes:
        method: the method that was run.
        estimate: the answer at the end. Its labels are those of `initial` and `updates`.
        initial: the values before any update, shaped like ``estimate.values``.
        updates: the table as arrays, with each update's step size and the step after which it was made.
        episodes: the steps that were learned from, under the same labels. None for DP.
        sweeps: for DP, their number. They take the place of episodes.
        model: the model that the episodes came from, if one is known.
        is_control: whether the method learned a policy. The start's value is then that of the best action.
        start_shares: how much each value counts toward the start, where the episodes' first steps do not say.
        start_values: in place of that, the start's value after each sweep, from 0.
        with_features: gives the values and their function after some episodes. It is None for a table, whose values
            follow from `initial` and `updates`.
    """

    method: Any
    estimate: Estimate
    initial: Floats
    updates: Updates
    episodes: Episodes | None = None
    sweeps: int = 0
    model: Model | None = None
    is_control: bool = False
    start_shares: Floats | None = None
    start_values: Floats | None = None
    with_features: Callable[[int], tuple[Floats, Any]] | None = None

    @property
    def gamma(self) -> float:
        """The discount."""
        return self.estimate.question.gamma

    @property
    def length(self) -> int:
        """The number of episodes, or of sweeps."""
        return self.sweeps if self.episodes is None else len(self.episodes)

    def table(self) -> pl.DataFrame:
        """A row for each update: `episode`, `step`, the state and any `action`, `old`, `target`, `error` and `new`."""
        return self._rows(self.updates)

    def at(self, n: int) -> Estimate:
        """The estimate after `n` episodes, or sweeps. A state that has had no update still has its initial value."""
        n = count("n", n, least=0, most=self.length)
        made = int(self.updates.episode.searchsorted(n))
        cells, values, function = self.updates.cell[:made], self.initial.copy(), None
        if self.with_features:
            values, function = self.with_features(n)
        else:
            latest = np.full(values.size, -1)
            np.maximum.at(latest, cells, np.arange(made))
            values.flat[np.flatnonzero(latest >= 0)] = self.updates.new[latest[latest >= 0]]
        seen = None if self.episodes is None else self.episodes[:n]
        visits = np.bincount(cells if seen else cells[:0], minlength=values.size).reshape(values.shape)
        return Estimate(
            state_labels=self.estimate.state_labels,
            action_labels=self.estimate.action_labels,
            values=values,
            low=np.full(values.shape, np.nan),
            high=np.full(values.shape, np.nan),
            visits=visits,
            start=Interval(self._start(values, n), np.nan, np.nan),
            question=self.estimate.question,
            method=self.estimate.method,
            episode_count=len(seen) if seen else 0,
            step_count=seen.steps if seen else 0,
            longest_cut=seen.longest_cut if seen else 0,
            unit=self.estimate.unit,
            function=function,
            notes=(f"These are the values after {n:,} of {self._extent}.",),
        )

    def noting(self, *notes: str) -> Trace:
        """The same trace with more notes."""
        return replace(self, estimate=self.estimate.noting(*notes))

    def facts(self) -> dict[str, Any]:
        extent = {"sweeps" if self.episodes is None else "episodes": self.length, "updates": len(self.updates.cell)}
        return {"method": self.estimate.method, "gamma": self.gamma, **extent, "notes": self.estimate.notes}

    def page(self) -> printing.Page:
        made = len(self.updates.cell)
        title = f"{self.estimate.method} made {plural(made, 'update')} in {self._extent} ({self.estimate.meaning})."
        head = self._rows(Updates(*(column[:_ROWS_SHOWN] for column in self.updates)))
        return printing.Page([title], head, self.estimate.notes, rows=made, figures=("old", "target", "error", "new"))

    @property
    def _extent(self) -> str:
        return plural(self.length, "sweep" if self.episodes is None else "episode")

    def _start(self, values: Floats, n: int) -> float:
        if self.start_values is not None:
            return float(self.start_values[n])
        if (shares := self.start_shares) is not None:
            values = np.fmax.reduce(values, axis=1) if shares.ndim < values.ndim else values
            return float(values[shares > 0] @ shares[shares > 0])
        if self.episodes is None:
            return np.nan
        seen = self.episodes[: n or None]
        if not len(firsts := seen.start_steps):
            return np.nan
        if self.is_control:
            return float(np.fmax.reduce(values, axis=1)[seen.state_codes[firsts]].mean())
        return float(values.ravel()[(seen.pair_codes() if values.ndim > 1 else seen.state_codes)[firsts]].mean())

    def _rows(self, updates: Updates) -> pl.DataFrame:
        import polars as pl

        states, actions, log = self.estimate.state_labels, self.estimate.action_labels, self.episodes
        episode = pl.Series("episode", updates.episode)
        if log is not None and log.ids is not None and log.id_codes is not None and len(log.ids.columns) == 1:
            episode = log.ids.columns[0].gather(log.id_codes[updates.episode]).alias("episode")
        step = pl.Series("step", updates.step)
        if (updates.step == UNKNOWN_STEP).any():
            step = step.replace(UNKNOWN_STEP, None)
        labels = [column.gather(updates.cell // len(actions) if actions else updates.cell) for column in states.columns]
        if len(labels) == 1:
            labels = [labels[0].alias("state")]
        if actions:
            chosen = [column.gather(updates.cell % len(actions)) for column in actions.columns]
            labels += chosen if len(chosen) > 1 else [chosen[0].alias("action")]
        numbers = {"old": updates.old, "target": updates.target, "error": updates.target - updates.old}
        figures = [pl.Series(name, column) for name, column in (numbers | {"new": updates.new}).items()]
        table = printing.side_by_side(labels, [episode, step, *figures])
        return table.select("episode", "step", pl.exclude("episode", "step"))
