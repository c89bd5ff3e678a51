"""Batch TD: the values at which TD would come to rest on the data."""

from dataclasses import dataclass

from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.errors import fraction
from vhat.inference.batch.solving import fit
from vhat.inference.batch.visits import Rule
from vhat.methods.method import Predictor
from vhat.results.estimate import Estimate


@dataclass(frozen=True)
class BatchTD(Predictor):
    """The values that equal the average of their own λ-returns (Sutton & Barto, section 6.3).

    At λ = 0 they are exact for the Markov chain that the counts describe, and at λ = 1 they are
    every-visit Monte Carlo's.
    """

    lam: float = 0

    def __post_init__(self) -> None:
        fraction("lam", self.lam)

    def estimate(self, experience: Experience, question: Question) -> Estimate:
        (fixed_point,) = fit(experience, question, [Rule(lam=float(self.lam))])
        return fixed_point.estimate(self)
