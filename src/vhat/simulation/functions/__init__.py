"""Simulators that are two plain functions, compiled where Numba can compile them."""
