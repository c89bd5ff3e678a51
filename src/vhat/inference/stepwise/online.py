"""What the methods that update a table step by step have in common."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from vhat.data.episodes import Episodes, Onward
from vhat.data.experience import Commit, Experience, read_chunks
from vhat.data.question import Question
from vhat.data.shards import edited
from vhat.errors import Diverged, InputError
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.stepwise.initial import InitialValues, initial_values
from vhat.inference.stepwise.step_size import StepSize, schedule
from vhat.inference.stepwise.traces import Traces
from vhat.methods.method import Predictor
from vhat.results.estimate import Estimate, Interval
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, frozen, kernel

NO_ONWARD = Onward(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class Table(NamedTuple):
    """A value and a count of updates for each cell: a state, or ``state * width + action``.

    `traces` and `old_value` carry TD(λ) from one step of an episode to the next.
    """

    values: Floats
    visits: Integers
    width: int
    onward: Onward
    traces: Traces
    old_value: Floats


class Steps(NamedTuple):
    """`Episodes` as a kernel takes them, with cells in place of states."""

    cells: Codes
    rewards: Floats
    offsets: Integers
    ended: Flags
    final: Integers


class Online(Predictor):
    """A method whose answer depends on the order of the steps."""

    alpha: StepSize
    init: InitialValues

    def __post_init__(self) -> None:
        schedule(self.alpha)

    def check(self, question: Question) -> None:
        """Refuse a question that a table of values cannot answer."""
        if question.horizon:
            raise InputError(
                f"{self} keeps one value per state, so it cannot take a horizon. "
                "Use Auto, BatchTD, DP, or MC with no step size."
            )

    @property
    def stepwise(self) -> bool:
        return True

    @property
    def lookahead(self) -> int:
        """How many further steps of its episode a step's update may need."""
        return 1

    def counted(self, chunk: Episodes) -> Episodes:
        """The episodes of a chunk that the method learns from."""
        return chunk

    @abstractmethod
    def learn(self, table: Table, chunk: Episodes, gamma: float, until: int) -> None:
        """Update the table with each of the first `until` steps in turn."""

    def estimate(self, experience: Experience, question: Question) -> Estimate:
        self.check(question)
        run = OnlineRun(self, experience, question, self.init)
        read_chunks(edited(experience, self.counted), run.read)
        return run.estimate()


class OnlineRun:
    """A table as it is being learned."""

    def __init__(self, method: Online, experience: Experience, question: Question, init: InitialValues) -> None:
        self.method, self.census = method, EpisodeCounts(experience, question)
        initial = initial_values(init, experience.states, self.census.actions)
        size, width, onward = initial.size, initial.shape[1], experience.onward or NO_ONWARD
        self.table = Table(initial.ravel(), np.zeros(size, np.int64), width, onward, Traces.empty(size), np.zeros(1))
        self.starts = np.zeros(size)

    def read(self, chunk: Episodes) -> list[Commit]:
        def commit() -> None:
            self.census.add(chunk)
            self.count_starts(chunk)
            self.method.learn(self.table, chunk, self.census.question.gamma, chunk.steps)

        return [commit]

    def count_starts(self, chunk: Episodes) -> None:
        _count_starts(steps_of(chunk, self.table).cells, frozen(chunk.start_steps, np.int64), self.starts)

    def estimate(self) -> Estimate:
        self.census.require_data()
        values = self.table.values
        if not np.abs(values).max() < 1e150:
            raise Diverged(f"The values grew without bound under {self.method}. Use a smaller alpha.")
        none = np.full(len(values), np.nan)
        start = Interval(float((self.starts * values).sum() / (self.starts.sum() or 1)))
        estimate = self.census.estimate(self.method, values, none, none, self.table.visits, start)
        if self.census.question.needs_an_end and self.census.cut == self.census.episodes:
            return estimate.noting(
                "No episode has ended. If none can, these values have no limit: use a gamma below 1."
            )
        return estimate


def steps_of(chunk: Episodes, table: Table) -> Steps:
    cells = chunk.state_codes if table.width == 1 else chunk.pair_codes()
    return Steps(cells, chunk.rewards, chunk.offsets, chunk.ended, chunk.stops)


@kernel
def _count_starts(cells: Codes, firsts: Integers, starts: Floats) -> None:
    for t in firsts:
        starts[cells[t]] += 1


@kernel
def value_at_cut(table: Table, final: int) -> float:
    """The current estimate of the return that a cut episode did not get to see.

    Action values count in proportion to how often each action has been taken, or evenly if none has.
    """
    size, width, onward = len(table.values) // table.width, table.width, table.onward
    known = final < size
    value = 0.0
    for k in range(0 if known else onward.offsets[final - size], 1 if known else onward.offsets[final - size + 1]):
        first = width * (final if known else onward.states[k])
        taken = 0
        for cell in range(first, first + width):
            taken += table.visits[cell]
        for cell in range(first, first + width):
            share = table.visits[cell] / taken if taken else 1 / width
            value += (1.0 if known else onward.shares[k]) * share * table.values[cell]
    return value
