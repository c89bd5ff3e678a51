"""The columns in which episodes are shown and saved. `vhat.read` knows them by these names."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from vhat.data.episodes import Episodes, dense_clusters
from vhat.data.labels import Labels
from vhat.errors import plural
from vhat.output import printing
from vhat.output.export import FACT_COLUMNS, OWN_COLUMNS

_OWN_COLUMNS_SHOWN = ("vhat_began", "vhat_duration", "vhat_time_unit")


def as_table(episodes: Episodes) -> pl.DataFrame:
    """A row for each step, waits included."""

    def labelled(role: str, labels: Labels, codes: Any) -> list[pl.Series]:
        own_names = labels.names not in (("episode",), ("state",), ("action",))
        frame = labels.frame[codes]
        return [column.alias(f"{role}.{column.name}" if own_names else role) for column in frame]

    following = pl.Series(episodes.next_codes())
    following = following.set(~following.is_between(0, len(episodes.states) - 1), None).cast(pl.UInt32)
    return pl.DataFrame(
        [
            *labelled("episode", *episodes.step_ids()),
            *labelled("state", episodes.states, episodes.state_codes),
            *(labelled("action", episodes.actions, episodes.action_codes) if episodes.actions else []),
            *([] if episodes.propensities is None else [pl.Series("propensity", episodes.propensities)]),
            pl.Series("reward", episodes.rewards),
            *labelled("next_state", episodes.states, following),
            _on_last_steps(episodes, episodes.ended).alias("terminated"),
            _on_last_steps(episodes, ~episodes.ended).alias("truncated"),
            *_own_columns(episodes),
        ]
    )


def as_saved(episodes: Episodes) -> pl.DataFrame:
    """`as_table`, with what is known of where the episodes came from."""
    return as_table(episodes).with_columns(_facts(episodes, are_markov=False, reward_unit=None))


def _own_columns(episodes: Episodes) -> list[pl.Series]:
    """What only some episodes have: beginnings that were not seen, clusters, and a clock."""

    def on_all_steps(values: Any) -> Any:
        return None if values is None else values.repeat(episodes.lengths)

    clusters = None if episodes.clusters is None else dense_clusters(episodes.clusters)
    columns = {"began": on_all_steps(episodes.began), "cluster": on_all_steps(clusters)}
    facts = []
    if episodes.durations is not None:
        waiting = np.zeros(len(episodes), bool) if episodes.waiting is None else episodes.waiting
        columns |= {
            "saved_duration": episodes.durations,
            "saved_accrued": episodes.accrued,
            "saved_outcome": None if episodes.outcomes is None else _on_last_steps(episodes, episodes.outcomes),
            "saved_waiting": _on_last_steps(episodes, waiting),
            "saved_start_day": on_all_steps(episodes.start_days),
        }
        facts = _facts(episodes, time_unit=None, marks_ends=True)
        if waiting.any():
            facts += _facts(episodes, counts_waits=None)
    return [*(pl.Series(OWN_COLUMNS[role], each) for role, each in columns.items() if each is not None), *facts]


def _facts(episodes: Episodes, **usual: Any) -> list[pl.Series]:
    """A constant column for each named attribute of the episodes that differs from the usual value given here."""
    unusual = {name: getattr(episodes, name) for name in usual if getattr(episodes, name) != usual[name]}
    return [pl.repeat(value, episodes.steps, eager=True).alias(FACT_COLUMNS[name]) for name, value in unusual.items()]


def _on_last_steps(episodes: Episodes, values: Any) -> pl.Series:
    column = np.zeros(episodes.steps, values.dtype)
    column[episodes.last_steps] = values
    return pl.Series(column)


def as_page(episodes: Episodes) -> printing.Page:
    """The counts of episodes and steps, and the first rows, for printing."""
    cut = len(episodes) - int(episodes.ended.sum())
    title = f"{plural(len(episodes), 'episode')} ({cut:,} cut), {plural(episodes.steps, 'step')}"
    head = replace(episodes[:10], counts_waits=True).table().head(10)
    shown = [name for name in head.columns if not name.startswith("vhat_") or name in _OWN_COLUMNS_SHOWN]
    return printing.Page([title], head[shown], episodes.notes, rows=episodes.steps)
