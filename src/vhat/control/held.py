"""Arrays that a kernel takes at every step of a Python loop, converted only once."""

from typing import Any

from numba import types
from numba.experimental import structref

from vhat.runtime.kernels import kernel


@structref.register
class HeldType(types.StructRef):  # type: ignore[misc]
    pass


class Held(structref.StructRefProxy):  # type: ignore[misc]
    """A kernel finds what is held in `parts`. Passing each array anew would cost more than a step of learning."""

    parts: Any


structref.define_proxy(Held, HeldType, ["parts"])


@kernel
def held(parts: tuple[Any, ...]) -> Held:
    return Held(parts)
