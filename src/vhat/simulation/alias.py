"""Random words, and alias tables (Walker 1977), which turn one into an outcome without a branch.

A *row* is a word that packs a distribution's number of columns and its first column. Column c offers the two
*picks* 2c and 2c + 1. Its four words in the table are the threshold between them, a word for each, and padding.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from vhat.runtime.kernels import Floats, Integers, Places, Words, inlined, kernel

Word: TypeAlias = np.uint64

TICK = Word(0x2D358DCCAA6C78A5)
_HALF = Word(32)


def alias_table(offsets: Integers, mass: Floats, words: Callable[[Words], Words]) -> tuple[Words, Words, Places]:
    """The rows, the table, and the outcome of each pick. `words` gives each outcome's word, from the rows."""
    rows = (np.diff(offsets).astype(Word) << _HALF) | offsets[:-1].astype(Word)
    table = np.zeros((len(mass), 4), Word)
    alias = _alias_tables(offsets, mass, table[:, 0])
    table[:, 1] = words(rows)
    table[:, 2] = table[alias, 1]
    return rows, table.ravel(), np.stack([np.arange(len(alias), dtype=np.int32), alias], axis=1).ravel()


@intrinsic  # type: ignore[untyped-decorator]
def _wide_product(_: Any, a: Any, b: Any) -> Any:
    """The high and the low word of a × b, which is one instruction that Python has no operator for."""

    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(factor, wide) for factor in words))
        halves = [builder.trunc(half, word) for half in (builder.lshr(product, wide(64)), product)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


@inlined
def random_word(counter: Word) -> Word:
    """Wang Yi's wyrand: a random word for each value of a counter that advances by `TICK`."""
    high, low = _wide_product(counter, counter ^ Word(0x8BB84B93962EACC9))
    return high ^ low


@inlined
def below(word: Word, n: int) -> int:
    """A number from 0 up to n, by the high bits of a random word."""
    return np.int64(_wide_product(word, Word(n))[0])  # type: ignore[return-value]


@inlined
def normal(counter: Word) -> float:
    """A standard normal number from two random words, by the Box–Muller transform."""
    radius = np.sqrt(-2 * np.log((random_word(counter) + 1.0) * 2.0**-64))
    return radius * np.cos(random_word(counter + TICK) * (2 * np.pi * 2.0**-64))


@inlined
def picked(table: Words, row: Word, counter: Word) -> tuple[Word, Word]:
    """A random pick from a row, and its word."""
    place, fraction = _wide_product(random_word(counter), row >> _HALF)
    column = Word(np.uint32(row)) + place
    side = Word(fraction >= table[Word(4) * column])
    return Word(2) * column + side, table[Word(4) * column + Word(1) + side]


@kernel
def _alias_tables(offsets: Integers, mass: Floats, threshold: Words) -> Places:
    """Vose's construction, for each row: a column keeps its own outcome below the threshold.

    `mass` starts as the probabilities, and is used up.
    """
    alias, waiting = np.empty(len(mass), np.int32), np.empty(len(mass), np.int32)
    for row in range(len(offsets) - 1):
        first, stop = offsets[row], offsets[row + 1]
        light, heavy = first, stop  # Two stacks, which grow from the ends of waiting[first:stop].
        for k in range(first, stop):
            mass[k], alias[k] = mass[k] * (stop - first), k
            if mass[k] < 1:
                waiting[light] = k
                light += 1
            else:
                heavy -= 1
                waiting[heavy] = k
        while light > first and heavy < stop:
            light -= 1
            k, donor = waiting[light], waiting[heavy]
            threshold[k], alias[k] = Word(max(mass[k], 0.0) * 2.0**64), donor
            mass[donor] -= 1 - mass[k]
            if mass[donor] < 1:
                heavy += 1
                waiting[light] = donor
                light += 1
    return alias
