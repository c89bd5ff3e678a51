"""The default method for the chance of an ending."""

from dataclasses import dataclass

from vhat.inference.batch.solving import Usable
from vhat.inference.fit import Fit
from vhat.inference.task import Task
from vhat.inference.visits import Rule
from vhat.methods.method import Predictor


@dataclass(frozen=True)
class AalenJohansen(Predictor):
    """The Aalen–Johansen estimator (1978). With no open episode, it is the share of episodes that ended that way.

    `Auto` and `MC` bootstrap from the states as far as the data allow. How far would differ from one ending to the
    next, and the chances would then not add up to 1.
    """

    @property
    def follows_up(self) -> bool:
        return True

    def estimate(self, task: Task) -> Fit:
        data = Usable(task.experience, task.question, [Rule(lam=1.0, visit="every")])
        if not data.needs_follow_up:
            return data.solved(compared=False)[0].fit()
        landmark, _ = data.followed_up()
        return landmark.fit(landmark.values)
