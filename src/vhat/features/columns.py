"""An observation's own columns as the inputs of a regressor, whatever they hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.data.labels import Labels, as_numbers, plain
from vhat.features.encoder import Encoder
from vhat.features.kinds import Unchanged

_MOST_TEXTS = 32
"""In one column. Rarer texts share the row of zeros."""


def as_they_are(states: Labels) -> Encoder:
    """Numbers stay as they are, and each common text gets a column of its own."""
    if all(column.dtype.is_numeric() for column in states.frame):
        return Encoder.of(Unchanged(), states)
    texts = [
        None if as_numbers(column).is_finite().fill_null(False).all() else _common(column) for column in states.frame
    ]
    return _WithTexts(texts, len(states.names))


@dataclass(frozen=True, eq=False)
class _WithTexts(Encoder):
    """`features` has each column's texts, or None for a column of numbers."""

    def __call__(self, observations: Any) -> Any:
        if not isinstance(observations, Labels):
            observations = Labels([str(part) for part in range(self.parts)], [plain(each) for each in observations])
        parts = [
            as_numbers(column).to_numpy() if texts is None else column.cast(str).to_numpy()[:, None] == texts
            for column, texts in zip(observations.frame, self.features, strict=True)
        ]
        return np.column_stack(parts).astype(np.float64)


def _common(column: Any) -> Any:
    counts = column.cast(str).alias("text").value_counts()
    return counts.sort("count", "text", descending=True)["text"].head(_MOST_TEXTS).to_numpy()
