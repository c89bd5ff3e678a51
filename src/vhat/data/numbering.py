"""Labels that are numbered as they turn up, before all of them are known."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.errors import InputError
from vhat.runtime.kernels import Codes


class Numbering(dict[Any, int]):
    """Looking up a label gives it the next number at first sight, and costs one dict lookup afterwards."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = tuple(names)
        self.labels: list[Any] = []

    def __missing__(self, key: Any) -> int:
        label = plain(key)
        self.names = self.names or Labels.of("state", [label]).names
        if (len(label) if isinstance(label, tuple) else 1) != len(self.names):
            raise InputError(
                f"{label!r} does not have the parts of the others ({', '.join(self.names)}). Give it those."
            )
        self.labels.append(label)
        return self.setdefault(key, len(self.labels) - 1)

    def ordered(self) -> Labels:
        """The labels in their lasting order."""
        try:
            return Labels(self.names, sorted(self.labels))
        except TypeError:
            return Labels(self.names, sorted(self.labels, key=str))

    def in_order(self) -> tuple[Labels, Codes]:
        """`ordered`, and the code among those of each number given out."""
        labels = self.ordered()
        return labels, np.array([labels.find(label) for label in self.labels], np.uint32)
