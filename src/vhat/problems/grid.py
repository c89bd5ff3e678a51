"""Moves on a grid, whose rows and columns count from 0 at the top left."""

from typing import TypeAlias

Cell: TypeAlias = tuple[int, int]

MOVES: dict[str, Cell] = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def moved(cell: Cell, move: Cell, shape: Cell) -> Cell:
    """Where a move leads, if the edges stop it."""
    return min(max(cell[0] + move[0], 0), shape[0] - 1), min(max(cell[1] + move[1], 0), shape[1] - 1)
