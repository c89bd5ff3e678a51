"""Step sizes: a constant, 1/N(s), or a schedule between the two."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from vhat.errors import InputError, choice, fraction, positive
from vhat.runtime.kernels import inlined


@dataclass(frozen=True)
class Decay:
    """A schedule: the n-th update of a state has the step size ``start / (1 + (n − 1) / scale) ** power``.

    It never falls below `floor`. The defaults give 1/n, and any power in (0.5, 1] meets the conditions for
    convergence (Sutton & Barto, eq. 2.7).

    As `epsilon`, n is the number of the episode. With `by="state"` it is that of the visit to the state, so that
    ``Decay(scale=100, by="state")`` is 100 / (100 + N(s)).
    """

    start: float = 1.0
    power: float = 1.0
    scale: float = 1.0
    floor: float = 0.0
    by: Literal["episode", "state"] | None = None

    def __post_init__(self) -> None:
        if self.by is not None:
            choice("by", self.by, ("episode", "state"))
        fraction("start", self.start, zero=False)
        positive("power", self.power)
        positive("scale", self.scale)
        if fraction("floor", self.floor) > self.start:
            raise InputError(f"floor ({self.floor}) is above start ({self.start}). Lower it.")

    def __repr__(self) -> str:
        by = "" if self.by is None else f", by={self.by!r}"
        return f"Decay(start={self.start}, power={self.power}, scale={self.scale}, floor={self.floor}{by})"


StepSize: TypeAlias = float | Decay | None


class Schedule(NamedTuple):
    """Any `StepSize`, in the one form that kernels take."""

    start: float
    power: float
    rate: float
    floor: float


def schedule(alpha: StepSize) -> Schedule:
    """Check a step size, and put it in the kernels' form."""
    if alpha is None:
        alpha = Decay()
    if isinstance(alpha, Decay):
        if alpha.by is not None:
            raise InputError("A step size decays by each value's own updates. Leave out by, which is for epsilon.")
        return Schedule(float(alpha.start), float(alpha.power), 1 / alpha.scale, float(alpha.floor))
    if callable(alpha):
        raise InputError("alpha cannot be a function. Give a number, None for 1/N(s), or a vhat.Decay schedule.")
    return Schedule(fraction("alpha", alpha, zero=False), 0.0, 0.0, 0.0)


@inlined
def at(alpha: Schedule, n: int) -> float:
    """The size of step n, counting from 1."""
    if not alpha.power:
        return alpha.start
    age = 1 + (n - 1) * alpha.rate
    return max(alpha.start / (age if alpha.power == 1 else age**alpha.power), alpha.floor)
