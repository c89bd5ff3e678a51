"""64 bytes of text at a time, as the 64 bits of a word. These can be called only from kernels."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from vhat.runtime.kernels import inlined

BLOCK = 64


@intrinsic  # type: ignore[untyped-decorator]
def places_of(_: Any, text: Any, first: Any, byte: Any) -> Any:
    """A word whose bit i says whether ``text[first + i]`` is this byte. All 64 bytes must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = ir.VectorType(ir.IntType(8), BLOCK)
        data = context.make_array(text)(context, builder, arguments[0]).data
        loaded = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), block.as_pointer()), align=1)
        one = builder.insert_element(block(ir.Undefined), arguments[2], ir.IntType(32)(0))
        repeated = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), BLOCK)(None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, repeated), ir.IntType(BLOCK))

    return numba.uint64(text, numba.intp, numba.uint8), generate


@intrinsic  # type: ignore[untyped-decorator]
def count(_: Any, word: Any) -> Any:
    """The number of bits that are set."""
    return numba.int64(numba.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inlined
def odd_so_far(word: np.uint64) -> np.uint64:
    """Bit i says whether an odd number of the bits up to i are set."""
    for doubling in range(6):
        word ^= word << np.uint64(1 << doubling)
    return word
