"""Step sizes: a constant, 1/N(s), or a schedule between the two."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from vhat.errors import InputError, fraction, positive
from vhat.runtime.kernels import inlined


@dataclass(frozen=True)
class Decay:
    """A schedule: the n-th update of a state has the step size ``start / (1 + (n − 1) / scale) ** power``.

    It never falls below `floor`. The defaults give 1/n, and any power in (0.5, 1] meets the conditions for
    convergence (Sutton & Barto, eq. 2.7).
    """

    start: float = 1.0
    power: float = 1.0
    scale: float = 1.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        fraction("start", self.start, zero=False)
        positive("power", self.power)
        positive("scale", self.scale)
        if fraction("floor", self.floor) > self.start:
            raise InputError(f"floor ({self.floor}) is above start ({self.start}). Lower it.")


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
