"""Importance ratios: how much likelier the target policy was to take each logged action than the behaviour was."""

from dataclasses import dataclass

from vhat.data.episodes import Episodes
from vhat.numerics.arrays import gathered
from vhat.runtime.kernels import Floats


@dataclass(frozen=True, eq=False)
class Ratios:
    """`by_pair` has π(a | s) / b(a | s) for each state and action, or only π(a | s) if steps have their own b."""

    by_pair: Floats
    steps_have_propensities: bool

    def __call__(self, chunk: Episodes) -> Floats:
        """The ratio of each step."""
        found = gathered(self.by_pair.ravel(), chunk.pair_codes())
        return found / chunk.propensities if self.steps_have_propensities and chunk.propensities is not None else found
