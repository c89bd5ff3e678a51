"""n-step tree backup."""

from dataclasses import dataclass

from vhat.control.method import Control, Needs
from vhat.control.q_sigma import QSigmaRule, q_sigma_rule
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import Decay, StepSize


@dataclass(frozen=True)
class TreeBackup(Control):
    """Tree backup toward the greedy policy (Sutton & Barto, section 7.5), which is Q(σ) at σ = 0."""

    n: int = 3
    alpha: StepSize = 0.1
    epsilon: float | Decay = 0.1
    init: InitialValues = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rule()

    def rule(self) -> tuple[QSigmaRule, Needs]:
        return q_sigma_rule(self.n, sigma=0)
