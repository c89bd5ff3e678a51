"""The checks that come with an estimate: whether the states are Markov, and how well a log supports another policy."""

from dataclasses import dataclass
from typing import Any

from vhat.results.intervals import Interval


@dataclass(frozen=True)
class MarkovTest:
    """The test that MC and batch TD agree, as they do when only the state matters for what follows.

    Attributes:
        p_value: the chance of so large a disagreement if the states are Markov.
        weight: how far `Auto` moved from batch TD (0) toward MC (1); further for a state that stands out.
        states: where the two disagree most, in that order.
        tested: how many states had the data to take part.
    """

    p_value: float
    weight: float
    states: tuple[Any, ...]
    tested: int

    @property
    def finds_history(self) -> bool:
        """Whether the test says, at the 5% level, that history matters beyond the state."""
        return self.p_value < 0.05


@dataclass(frozen=True)
class Support:
    """How well the experience supports an estimate for another policy.

    Attributes:
        effective_sample_size: how many of the target's own episodes the weighted ones are worth.
        mean_weight, largest_weight: of whole episodes. A mean far from 1 shows that important ones are absent.
        unsupported: the share of the target's visits that fall on actions which the log never took there.
        model_free: from `Auto`, the start's interval, unless the states are known to be Markov.
        distance: for continuous actions, which have no weights: how far the target's lie from the log's usual action in
            the same state, in the log's standard deviations. `unsupported` is then the share beyond the log's range.
    """

    effective_sample_size: float
    mean_weight: float
    largest_weight: float
    unsupported: float
    model_free: Interval | None = None
    distance: float | None = None

    def __str__(self) -> str:
        if self.distance is not None:
            return (
                f"The policy's actions lie {self.distance:.2g} standard deviations from the log's usual ones in the "
                f"same states, where the log's own lie 1; {self.unsupported:.1%} are beyond the log's range."
            )
        return (
            f"Effective sample size {self.effective_sample_size:,.1f}; mean weight {self.mean_weight:.3g}, largest "
            f"weight {self.largest_weight:.4g}; {self.unsupported:.1%} of the policy's visits "
            "fall on actions that the log never took."
        )
