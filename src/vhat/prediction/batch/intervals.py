"""Confidence intervals, with the episode as the unit."""

import numpy as np

from vhat.core.kernels import Floats
from vhat.prediction.batch.sums import Moments
from vhat.prediction.census import Census


def intervals(
    values: Floats, moments: Moments, influence: Floats | None, direct: Floats | None, census: Census
) -> tuple[Floats, Floats]:
    return np.full(len(values), np.nan), np.full(len(values), np.nan)
