"""Where a policy goes on a grid."""

from typing import Any

import polars as pl

import vhat
from vhat.data.model import Model

_LONGEST = 100


def path(world: Model, policy: Any, name: str) -> pl.DataFrame:
    """The `row` and `column` of each cell in one episode, from the start to the last cell reached."""
    steps = vhat.sample(world, policy, episodes=1, max_steps=_LONGEST, seed=0).table()
    starts = steps.head(1).select(row="state.row", column="state.col")
    arrivals = steps.select(row="next_state.row", column="next_state.col")
    return pl.concat([starts, arrivals]).with_columns(path=pl.lit(name))


def paths(table: pl.DataFrame) -> dict[str, list[Any]]:
    """The cells of each path that a table holds."""
    parts = table.drop_nulls("path").partition_by("path", maintain_order=True)
    return {part["path"][0]: part.select("row", "column").rows() for part in parts}
