"""The ``vhat`` command: flags become calls."""
