"""Episodes as a kernel gets them: flat arrays, with an item for each step.

A discount by the clock, another policy, or a longer look ahead are then only other numbers in these arrays.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, frozen, kernel

PerStep: TypeAlias = Any
"""An array with a number for each step, or one float for all. Kernels read either with `per_step`."""


class Steps(NamedTuple):
    """Step t leaves ``cells[t]``, and its one-step target is ``rewards[t] + discounts[t] * value(next_cells[t])``.

    Attributes:
        ratios: how much the step's error counts: its importance ratio, or 1.
        continues: how much of the next step's error passes back to this step. It is 0 at an episode's last step.
        offsets: where each episode begins, as in `Episodes`.
        end: the next cell of a step that ends its episode. It is worth 0.
    """

    cells: Codes
    rewards: Floats
    discounts: PerStep
    next_cells: Codes
    ratios: PerStep
    continues: Flags | Floats
    offsets: Integers
    end: int

    @property
    def are_corrected(self) -> bool:
        """Whether the steps have the importance ratios of another policy."""
        return bool(np.ndim(self.ratios)) or self.continues.dtype != bool


@dataclass(frozen=True)
class Cells:
    """The numbers of all that can have a value: the cells that are learned, then some mixtures of them, then the end.

    The learned cells are the states or, with a `width`, the pairs ``state * width + action``. A mixture stands for
    a stop that is no such cell: a state whose action is still to come, or whatever follows a state.
    """

    states: int
    width: int = 0
    has_onward: bool = False

    @classmethod
    def of(cls, experience: Experience, question: Question) -> "Cells":
        return cls(len(experience.states), len(question.actions_of(experience) or ()), experience.onward is not None)

    @property
    def learned(self) -> int:
        """The number of learned cells."""
        return self.states * (self.width or 1)

    @property
    def first_stop(self) -> int:
        """The number to add to `Episodes.stops`."""
        return self.learned if self.width else 0

    @property
    def end(self) -> int:
        return self.first_stop + self.states * (1 + self.has_onward)

    def steps(self, chunk: Episodes, discounts: PerStep, ratios: Floats | None = None) -> Steps:
        """The steps of some episodes. With `ratios`, they stand for another policy's.

        An action value takes its own action as given, so only the ratios of later actions count. Its target is then
        the next state's value under the other policy, and not that of the action which came next.
        """
        cells = chunk.pair_codes() if self.width else chunk.state_codes
        corrects_later = bool(self.width) and ratios is not None
        following = frozen(chunk.state_codes + np.uint32(self.first_stop), np.uint32) if corrects_later else cells
        next_cells, continues = np.empty(chunk.steps, np.uint32), continuing(chunk)
        _find_next(following, chunk.offsets, chunk.ended, chunk.stops, self.first_stop, self.end, next_cells)
        steps = Steps(
            cells, chunk.rewards, discounts, frozen(next_cells, np.uint32), 1.0, continues, chunk.offsets, self.end
        )
        if ratios is None:
            return steps
        return (
            steps._replace(continues=continues * np.roll(ratios, -1)) if self.width else steps._replace(ratios=ratios)
        )


def state_steps(episodes: Episodes, question: Question) -> Steps:
    """The steps of some whole log from state to state, whatever the question asks the values of."""
    return Cells(len(episodes.states), 0, episodes.went_on is not None).steps(episodes, question.discounts(episodes))


def continuing(chunk: Episodes) -> Flags:
    """For each step, whether its episode has another."""
    continues = np.empty(chunk.steps, bool)
    _mark_continuing(chunk.offsets, continues)
    return continues


@kernel
def _mark_continuing(offsets: Integers, continues: Flags) -> None:
    for t in range(len(continues)):
        continues[t] = True
    for episode in range(1, len(offsets)):
        continues[np.uint64(offsets[episode] - 1)] = False


@kernel
def _find_next(
    cells: Codes, offsets: Integers, ended: Flags, stops: Integers, first_stop: int, end: int, next_cells: Codes
) -> None:
    for t in range(len(cells) - 1):
        next_cells[t] = cells[t + 1]
    for episode in range(len(ended)):
        next_cells[np.uint64(offsets[episode + 1] - 1)] = end if ended[episode] else first_stop + stops[episode]
