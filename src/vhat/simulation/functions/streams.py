"""Generators that restart for each episode, and give the same numbers in Python and in compiled code.

Each is NumPy's SFC64, whose whole state is five words. Compiled code keeps those in a row of an array.
"""

import ctypes
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

from vhat.runtime.kernels import INLINED

_WORDS = 5
_GOLDEN = 0x9E3779B97F4A7C15
_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_MASK = (1 << 64) - 1

GENERATOR = numba.typeof(np.random.default_rng(0))
"""Numba's type for a generator."""

# Compiled code finds NumPy's functions by name. It may be kept on disk, and their addresses differ in each process.
_DRAWS = "next_uint64", "next_uint32", "next_double"
for _name in _DRAWS:
    _address = ctypes.cast(getattr(np.random.SFC64(0).ctypes, _name), ctypes.c_void_p).value
    binding.add_symbol(f"vhat_sfc64_{_name}", _address)


def new_streams(count: int, compiled: bool) -> Any:
    """Some streams, for `restarted` and `resumed`."""
    if compiled:
        return np.zeros((count, _WORDS), np.uint64)
    generators = [np.random.Generator(np.random.SFC64(0)) for _ in range(count)]
    state = ctypes.c_uint64 * _WORDS
    return [(rng, state.from_address(rng.bit_generator.ctypes.state_address)) for rng in generators]


def resumed(streams: Any, i: int) -> np.random.Generator:
    """The generator of a stream, where it left off."""
    return streams[i][0]


def restarted(streams: Any, i: int, key: int, episode: int) -> np.random.Generator:
    """The generator of a stream, seeded by SplitMix64 (Steele, Lea and Flood 2014) from a key and an episode."""
    rng, words = streams[i]
    for k in range(3):
        word = (key + (3 * episode + k) * _GOLDEN) & _MASK
        word = ((word ^ word >> 30) * _MIXERS[0]) & _MASK
        word = ((word ^ word >> 27) * _MIXERS[1]) & _MASK
        words[k] = word ^ word >> 31
    words[3], words[4] = 1, 0
    return rng


@overload(resumed, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _resumed(streams: Any, i: Any) -> Any:
    return lambda streams, i: _generator_at(streams.ctypes.data + np.uint64(8 * _WORDS * i))


@overload(restarted, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _restarted(streams: Any, i: Any, key: Any, episode: Any) -> Any:
    golden, first, second = map(np.uint64, (_GOLDEN, *_MIXERS))

    def restart(streams: Any, i: Any, key: Any, episode: Any) -> Any:
        for k in range(3):
            word = np.uint64(key) + np.uint64(3 * episode + k) * golden
            word = (word ^ word >> np.uint64(30)) * first
            word = (word ^ word >> np.uint64(27)) * second
            streams[i, k] = word ^ word >> np.uint64(31)
        streams[i, 3], streams[i, 4] = 1, 0
        return resumed(streams, i)

    return restart


@intrinsic  # type: ignore[untyped-decorator]
def _generator_at(_: Any, address: Any) -> Any:
    """A generator whose state lies at an address. It owns nothing, so passing it on counts no references."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = cgutils.create_struct_proxy(numba.types.NumPyRandomBitGeneratorType("bits"))(context, builder)
        bits.state = bits.state_address = arguments[0]
        for name in _DRAWS:
            draw = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(ir.VoidType(), []), f"vhat_sfc64_{name}"
            )
            setattr(bits, f"fnptr_{name}", builder.ptrtoint(draw, cgutils.intp_t))
        rng = cgutils.create_struct_proxy(GENERATOR)(context, builder)
        rng.bit_generator = bits._getvalue()
        return rng._getvalue()

    return GENERATOR(numba.uintp), generate
