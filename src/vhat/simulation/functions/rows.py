"""Numbers and tuples of numbers as the rows of an array, in Python and in compiled code alike."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, overload
from numba.np.unsafe.ndarray import to_fixed_tuple

from vhat.runtime.kernels import INLINED


def parts_of(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def put(rows: Any, i: int, value: Any) -> None:
    """Write a number or a tuple to a row."""
    rows[i] = value


def fetched(rows: Any, i: int, example: Any) -> Any:
    """A row, with the types of `example`."""
    row = rows[i].tolist()
    if not isinstance(example, tuple):
        return type(example)(row[0])
    return tuple([type(like)(part) for like, part in zip(example, row, strict=True)])


@intrinsic  # type: ignore[untyped-decorator]
def converted(_: Any, value: Any, example: Any) -> Any:
    """In compiled code, a number or a tuple with the types of `example`."""
    wanted = numba.types.unliteral(example)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], value, wanted)

    return wanted(value, example), generate


@intrinsic  # type: ignore[untyped-decorator]
def _borrowed(_: Any, value: Any) -> Any:
    """In compiled code, the same value, in which no array counts references. The original must outlive it."""

    def without_owners(context: Any, builder: Any, kind: Any, held: Any) -> Any:
        if isinstance(kind, numba.types.BaseTuple):
            parts = [
                without_owners(context, builder, part, builder.extract_value(held, k)) for k, part in enumerate(kind)
            ]
            return context.make_tuple(builder, kind, parts)
        if not isinstance(kind, numba.types.Array):
            return held
        view = context.make_array(kind)(context, builder, held)
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return value(value), lambda context, builder, _, arguments: without_owners(context, builder, value, arguments[0])


@overload(put, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _put(rows: Any, i: Any, value: Any) -> Any:
    def put_number(rows: Any, i: Any, value: Any) -> None:
        rows[np.uint64(i), 0] = value

    if not isinstance(value, numba.types.BaseTuple):
        return put_number
    width = len(value)
    alike = (np.dtype(str(rows.dtype)).type(0),) * width

    def put_tuple(rows: Any, i: Any, value: Any) -> None:
        parts = converted(value, alike)
        for k in range(width):
            rows[np.uint64(i), k] = parts[k]

    return put_tuple


@overload(fetched, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _fetched(rows: Any, i: Any, example: Any) -> Any:
    if not isinstance(example, numba.types.BaseTuple):
        return lambda rows, i, example: converted(rows[np.uint64(i), 0], example)
    width = len(example)
    return lambda rows, i, example: converted(to_fixed_tuple(rows[np.uint64(i)], width), example)


def unowned(value: Any) -> Any:
    """The value itself. In compiled code it is `_borrowed`, which spares a loop two atomic operations for each use."""
    return value


@overload(unowned, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _unowned(value: Any) -> Any:
    return lambda value: _borrowed(value)
