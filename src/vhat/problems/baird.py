"""Seven states worth nothing, on which off-policy TD with features diverges."""

from dataclasses import replace

import numpy as np

from vhat.data.model import Model, Outcome
from vhat.data.policy import TablePolicy

STATES = range(1, 8)


def baird() -> Model:
    """Baird's counterexample (section 11.2), with its features and γ = 0.99. Its own policy is always solid."""
    choices = {"dashed": [Outcome(1 / 6, state) for state in range(1, 7)], "solid": [Outcome(1, 7)]}
    model = Model.from_outcomes(dict.fromkeys(STATES, choices), start=dict.fromkeys(STATES, 1 / 7), gamma=0.99)
    features = np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])
    return replace(model, policy=TablePolicy.from_dict(dict.fromkeys(STATES, "solid")), features=features)
