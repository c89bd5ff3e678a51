"""How much noise a constant step size leaves, measured by how far the values wander while they are learned."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from vhat.runtime.kernels import Floats
from vhat.targets.steps import Steps

_LOOKS = 32
"""Over a whole run. Only those in its second half count."""
_FEWEST_LOOKS = 8
_FEWEST_STEPS = 200
_MOST_CORRELATION = 0.5
"""Between one look and the next. Beyond this, the looks are too much alike to show all of the noise."""


class Wandering:
    """Some states' values at even intervals over the latest half of a run."""

    def __init__(self, may_split_episodes: bool) -> None:
        self._may_split_episodes, self._done = may_split_episodes, 0
        self._looks: deque[tuple[int, Floats]] = deque()

    def pieces(self, steps: Steps) -> Iterator[tuple[Steps, int]]:
        """A chunk in parts, with a look due after each. A part is the steps from a point on, and how many to take."""
        size = len(steps.cells)
        total = self._done + size
        stops = np.arange(_LOOKS // 2, _LOOKS) * total // _LOOKS - self._done
        stops = stops[(stops > 0) & (total >= _FEWEST_STEPS)]
        if len(steps.offsets) > _LOOKS or not self._may_split_episodes:
            stops = steps.offsets[steps.offsets.searchsorted(stops)]
        for first, stop in pairwise(sorted({0, *stops.tolist(), size})):
            self._done += stop - first
            yield _from(steps, first, stop), stop - first

    @property
    def is_due(self) -> bool:
        return not self._looks or 2 * _LOOKS * (self._done - self._looks[-1][0]) >= self._done

    def look(self, values: Floats) -> None:
        self._looks.append((self._done, values))
        while self._looks[0][0] < self._done // 2:
            self._looks.popleft()

    def notes(self) -> list[str]:
        """None if the run is too short to tell, or the values stood still."""
        if len(self._looks) < _FEWEST_LOOKS:
            return []
        looks = np.array([values for _, values in self._looks])
        variance = looks.var(axis=0, ddof=1).mean()
        if not np.sqrt(variance) > 1e-9 * np.abs(looks).max():
            return []
        size = f"±{float(f'{np.sqrt(variance):.2g}'):g}"
        correlation = 1 - (np.diff(looks, axis=0) ** 2).mean() / (2 * variance)
        if correlation > _MOST_CORRELATION:
            return [
                f"With this constant step size, a typical value still drifted by about {size} over the second half of "
                "the run. Its error may be larger: give more episodes to see how much noise is left."
            ]
        return [
            f"A constant step size leaves noise of about {size} (one standard deviation) in a typical value, however "
            "long it runs. A smaller alpha leaves less, and a Decay lets it die out."
        ]


def _from(steps: Steps, first: int, stop: int) -> Steps:
    if (first, stop) == (0, len(steps.cells)):
        return steps
    begins, ends = steps.offsets.searchsorted((first, stop))
    offsets = steps.offsets[begins : ends + 1] - first
    offsets.setflags(write=steps.offsets.flags.writeable)  # Another kind of array would be compiled for anew.
    by_step = (each[first:] if isinstance(each, np.ndarray) else each for each in steps[:6])
    return Steps._make((*by_step, offsets, steps.end))
