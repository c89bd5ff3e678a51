"""One pass of a rule that updates values step by step."""

from collections.abc import Callable
from numbers import Real
from typing import Protocol

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Commit, read_chunks
from vhat.errors import Diverged
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.linear.basis import Basis, initial_weights
from vhat.inference.stepwise.initial import InitialValues, initial_values
from vhat.inference.stepwise.step_size import StepSize, schedule
from vhat.inference.stepwise.traces import Traces
from vhat.inference.stepwise.values import NO_ONWARD, Mixtures, Values
from vhat.inference.stepwise.wandering import Wandering
from vhat.inference.task import Task
from vhat.runtime.kernels import Codes, Floats, Integers, frozen, kernel
from vhat.targets.returns import TO_THE_STOP
from vhat.targets.steps import Steps

_WATCHED_STEPS = 2000
"""About how many steps' values are watched for divergence."""
_SPREAD = np.arange(200) * 2654435769 % 2**32
"""The places in a chunk, out of 2³², whose values are watched for noise. Even strides could fall in with a cycle."""


class Rule(Protocol):
    """See `vhat.methods.stepwise.Stepwise`."""

    @property
    def alpha(self) -> StepSize: ...

    @property
    def init(self) -> InitialValues: ...

    @property
    def lookahead(self) -> int: ...

    def counted(self, chunk: Episodes) -> Episodes: ...

    def step_maker(self, task: Task) -> Callable[[Episodes], Steps]: ...

    def learn(self, values: Values, steps: Steps, until: int) -> None: ...


class Run:
    """Values as they are being learned: in a table, or as the weights of a `basis`."""

    def __init__(self, rule: Rule, task: Task, init: InitialValues, basis: Basis | None = None) -> None:
        self.rule, self.task, self.basis = rule, task, basis
        self.counts, self.steps_of = EpisodeCounts(task.experience, task.question), rule.step_maker(task)
        cells = task.cells
        self.starts = np.zeros(cells.learned, np.int64)
        self.wandering: Wandering | None = None
        self._sampled: Codes | None = None
        if basis:
            weights = initial_weights(init, basis.matrix)
        else:
            weights = np.zeros(cells.end + 1)
            weights[: cells.learned] = initial_values(init, task.experience.states, self.counts.actions).ravel()
        mixtures = None
        if cells.end > cells.learned and not basis:
            policy = task.policies.target.ravel() if task.policies else np.empty(0)
            onward = task.experience.onward or NO_ONWARD
            mixtures = Mixtures(cells.learned, cells.end - cells.learned, cells.states, cells.width, policy, onward)
        size = len(weights)
        memory = Traces.empty(size), np.zeros(1), np.zeros(size)
        self.values = Values(
            weights, np.zeros(size, np.int64), basis.rows if basis else None, mixtures, schedule(rule.alpha), *memory
        )
        if basis:
            self._watched = basis.matrix[np.flatnonzero(basis.visits)[:: 1 + task.log.steps // _WATCHED_STEPS]]
            self._limit = divergence_limit(task, float(np.abs(self._watched @ weights).max()))

    @property
    def table(self) -> Floats:
        """The value of each learned cell."""
        weights = self.values.weights
        return self.basis.matrix @ weights if self.basis else weights[: self.task.cells.learned]

    def read(self, chunk: Episodes) -> list[Commit]:
        """Prepare a chunk's steps, which any thread may do. The commit learns from them."""
        steps = self.steps_of(chunk)

        def commit() -> None:
            self.counts.add(chunk)
            self.count_starts(chunk, steps)
            if self.wandering:
                self._learn_and_look(steps, self.wandering)
            else:
                self.rule.learn(self.values, steps, chunk.steps)
            with np.errstate(all="ignore"):
                if self.basis and not np.abs(self._watched @ self.values.weights).max() <= self._limit:
                    raise diverged(self.rule, self.task.policies is not None)

        return [commit]

    def learn(self, chunk: Episodes) -> None:
        """Learn from those of some episodes that the rule counts."""
        if counted := self.rule.counted(chunk):
            self.read(counted)[0]()

    def _learn_and_look(self, steps: Steps, wandering: Wandering) -> None:
        if self._sampled is None:
            self._sampled = steps.cells[_SPREAD * len(steps.cells) >> 32]
        weights = self.values.weights
        for piece, until in wandering.pieces(steps):
            self.rule.learn(self.values, piece, until)
            if wandering.is_due:
                with np.errstate(all="ignore"):
                    wandering.look(self._watched @ weights if self.basis else weights[self._sampled])

    def count_starts(self, chunk: Episodes, steps: Steps) -> None:
        _count_starts(steps.cells, frozen(chunk.start_steps, np.int64), self.starts)

    def fit(self) -> Fit:
        self.counts.require_data()
        if not np.abs(self.values.weights).max() < 1e150:
            raise Diverged(f"The values grew without bound under {self.rule}. Use a smaller alpha.")
        table, starts, policies = self.table, self.starts.astype(float), self.task.policies
        if policies and self.counts.actions:
            starts = (policies.logged.start_shares[:, None] * policies.target).ravel()
        start = float((starts * table).sum() / (starts.sum() or 1))
        if basis := self.basis:
            more = {"function": basis.function(self.values.weights), "covers_unvisited": True}
            fit = Fit.without_intervals(
                self.counts, np.where(basis.unknown, np.nan, table), start, basis.visits, **more
            )
        else:
            fit = Fit.without_intervals(self.counts, table, start, self.values.updates[: len(table)])
        if self.task.question.needs_an_end and self.counts.cut == self.counts.episodes:
            return fit.noting("No episode has ended. If none can, these values have no limit: use a gamma below 1.")
        return fit


def learned(rule: Rule, task: Task, basis: Basis | None) -> Fit:
    """The values after one pass over the task's episodes."""
    run = Run(rule, task, rule.init, basis)
    if isinstance(rule.alpha, Real):
        run.wandering = Wandering(may_split_episodes=basis is None and rule.lookahead < TO_THE_STOP)
    read_chunks(task.experience, run.read)
    fit = run.fit()
    return fit.noting(*run.wandering.notes()) if run.wandering else fit


def divergence_limit(task: Task, initial: float) -> float:
    """A size that no value comes near unless learning has diverged."""
    log = task.log
    reach = min(task.question.reach, 10.0 * log.steps if task.counts.cut else int(log.lengths.max()))
    return 100 * max(initial, float(np.abs(log.rewards).max()) * reach, 1e-300)


def diverged(method: object, off_policy: bool) -> Diverged:
    if off_policy:
        return Diverged(
            f"{method} diverged: with features, bootstrapping from another policy's steps can feed errors back "
            "without bound (the deadly triad). Use TDC or BatchTD, which are stable, or a smaller alpha."
        )
    return Diverged(f"{method} diverged: its steps are too large for these features. Use a smaller alpha, or BatchTD.")


@kernel
def _count_starts(cells: Codes, firsts: Integers, starts: Integers) -> None:
    for t in firsts:
        starts[cells[np.uint64(t)]] += 1
