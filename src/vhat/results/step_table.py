"""Each step of some episodes beside an estimate: what it was worth before, and what it changed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from vhat.data.episode_arrays import selected
from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.large_log import in_memory
from vhat.data.timing import priced
from vhat.errors import InputError, listing
from vhat.output.printing import side_by_side
from vhat.runtime.kernels import Integers
from vhat.targets.returns import lambda_returns
from vhat.targets.steps import state_steps

if TYPE_CHECKING:
    from vhat.results.estimate import Estimate


def steps_table(estimate: Estimate, episodes: Episodes) -> pl.DataFrame:
    """See `Estimate.steps`."""
    if not isinstance(episodes := in_memory(episodes), Episodes):
        raise InputError("steps needs Episodes. Get them from vhat.read or vhat.sample.")
    if estimate.question.horizon or estimate.question.has_time_horizon:
        raise InputError("With a horizon, the next state's value is for other steps left. Estimate without one.")
    if estimate.question.average:
        raise InputError("With average=True, a step has no return. Estimate with a gamma below 1.")
    episodes = priced(estimate.question.timing, episodes).settled()
    steps = state_steps(episodes, estimate.question)
    states = _codes(episodes.states, estimate.state_labels)
    if (states < 0).all():
        raise InputError(f"The estimate is for the states {listing(estimate.state_labels)}. Give episodes of those.")
    by_state, actions = estimate.values, estimate.question.actions_of(episodes)
    if actions and estimate.action_labels:
        taken = _codes(actions, estimate.action_labels)[episodes.action_codes]
        values = np.pad(estimate.values, (0, 1), constant_values=np.nan)[states[episodes.state_codes], taken]
        counts = estimate.visits.sum(axis=1)
        by_state = np.nansum(estimate.values * estimate.visits, axis=1) / np.where(counts, counts, np.nan)
    by_state = np.append(by_state, np.nan)[states]
    values = values if actions else by_state[episodes.state_codes]

    by_final = episodes.with_onward(by_state)
    at_stop = np.where(episodes.ended, 0, by_final[episodes.stops])
    next_values = np.append(values[1:], 0)
    next_values[episodes.offsets[1:] - 1] = at_stop
    returns = lambda_returns(steps, np.nan_to_num(by_final), 1.0)
    returns[np.isnan(at_stop)[episodes.numbers]] = np.nan
    targets = episodes.rewards + steps.discounts * next_values

    ids, id_codes = episodes.step_ids()
    labels = [*ids.frame[id_codes], *episodes.states.frame[episodes.state_codes]]
    if episodes.actions and episodes.action_codes is not None:
        labels.extend(episodes.actions.frame[episodes.action_codes])
    figures = {"reward": episodes.rewards, "value": values, "return": returns}
    figures |= {"td_target": targets, "td_error": targets - values}
    where: Iterable[pl.Series] = (
        episodes.origin.row_numbers(selected(episodes.rows, np.arange(episodes.steps)))
        if episodes.origin and episodes.rows is not None
        else []
    )
    return side_by_side(labels, [*(pl.Series(name, column) for name, column in figures.items()), *where])


def _codes(labels: Labels, among: Labels) -> Integers:
    """The code of each label among others, or −1."""
    if labels is among:
        return np.arange(len(labels))
    return np.array([-1 if (code := among.find(label)) is None else code for label in labels])
