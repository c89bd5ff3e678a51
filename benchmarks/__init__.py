"""Measurements of vhat beside its peers. Run one with ``python -m benchmarks.NAME``."""
