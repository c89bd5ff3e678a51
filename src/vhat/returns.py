"""Learning targets on arrays, for deep RL code.

Time is the first axis, and any batch shape may follow. ``next_values[t]`` is the value of the observation
that step t led to: at a cut, the final one and not the one after the reset. It is ignored, even if NaN, where
the step is `terminated`. A step that is `truncated`, and the last one, bootstrap from it. No sum crosses either
flag. The result is float32 if the rewards and the values all are, and otherwise float64.

`gamma` is one number in [0, 1], or one for each step: an array shaped like the rewards, or with only their time
axis. ``gamma[t]`` discounts all that comes after the reward of step t (Sutton & Barto, eq. 12.17).
"""

from vhat.targets.batched.off_policy import retrace, vtrace
from vhat.targets.batched.on_policy import discounted, gae, lambda_return, n_step

__all__ = ["discounted", "gae", "lambda_return", "n_step", "retrace", "vtrace"]
