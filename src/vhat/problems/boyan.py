"""A chain that four features describe exactly."""

from dataclasses import replace

import numpy as np

from vhat.data.model import Model, Outcome


def boyan() -> Model:
    """Boyan's chain (Boyan 2002), from 12 down to 0 in steps of one or two, with its features."""
    outcomes = {0: {}, 1: {"step": [Outcome(1, 0, -2)]}}
    outcomes |= {s: {"step": [Outcome(0.5, s - 1, -3), Outcome(0.5, s - 2, -3)]} for s in range(2, 13)}
    features = np.maximum(1 - np.abs(np.arange(13)[:, None] - [12, 8, 4, 0]) / 4, 0)
    return replace(Model.from_outcomes(outcomes, start=12), features=features)
