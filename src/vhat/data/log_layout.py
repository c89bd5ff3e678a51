"""The columns in which episodes are shown and saved. `vhat.read` knows them by these names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from vhat.data.labels import Labels
from vhat.output.export import OWN_COLUMNS, TIME_UNIT_COLUMN
from vhat.runtime.kernels import Flags

if TYPE_CHECKING:
    from vhat.data.episodes import Episodes


def as_table(episodes: Episodes) -> pl.DataFrame:
    """See `Episodes.table`."""

    def labelled(role: str, labels: Labels, codes: Any) -> list[pl.Series]:
        own_names = labels.names not in (("episode",), ("state",), ("action",))
        frame = labels.frame[codes]
        return [column.alias(f"{role}.{column.name}" if own_names else role) for column in frame]

    def on_last_steps(name: str, flags: Flags) -> pl.Series:
        column = np.zeros(episodes.steps, bool)
        column[episodes.offsets[1:] - 1] = flags
        return pl.Series(name, column)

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
            on_last_steps("terminated", episodes.ended),
            on_last_steps("truncated", ~episodes.ended),
            *_own_columns(episodes),
        ]
    )


def _own_columns(episodes: Episodes) -> list[pl.Series]:
    """What only some episodes have: a clock, and beginnings that were not seen."""
    columns = []
    if episodes.began is not None:
        columns.append(pl.Series(OWN_COLUMNS["began"], episodes.began.repeat(episodes.lengths)))
    if episodes.durations is not None:
        columns.append(pl.Series(OWN_COLUMNS["duration"], episodes.durations))
        columns.append(pl.repeat(episodes.time_unit, episodes.steps, eager=True).alias(TIME_UNIT_COLUMN))
    return columns
