"""How code runs: compiled kernels and their cache, threads, executors and progress bars."""
