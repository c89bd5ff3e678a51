"""Arithmetic that knows nothing of episodes: a linear solver, graphs, hashing and sparse sums."""
