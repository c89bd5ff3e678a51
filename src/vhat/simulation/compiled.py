"""Experience from compiled code: drawn on several threads as it is read, and never held whole."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial
from itertools import chain as joined
from typing import Protocol

import numpy as np

from vhat.data.chain import Chain
from vhat.data.episodes import CHUNK_STEPS, Episodes
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.shards import Shard, Sharded, shard_bounds
from vhat.runtime.executors import spread_out
from vhat.runtime.progress import progress
from vhat.simulation.budget import STEP_LIMIT, Budget
from vhat.simulation.lanes import Sampler
from vhat.simulation.walking import LANES

_MOST_EPISODES = CHUNK_STEPS // 4


class Drawing(Protocol):
    def draw(self, first: int, most: int, enough_steps: int = ...) -> Episodes:
        """Episodes from number `first` on: `most` of them, or fewer if that makes about `enough_steps` steps."""


class CompiledRun:
    """The episodes that a sampler determines, up to a budget. Each reading draws them again."""

    onward, time_unit, known_markov = None, None, False
    model: Model | None = None
    actions: Labels | None = None

    def __init__(self, sampler: Drawing, budget: Budget, states: Labels, may_never_end: bool) -> None:
        self.states, self.budget, self._sampler = states, budget, sampler
        self.may_have_many_cuts = budget.max_steps is not None
        self._episodes = budget.episodes or budget.total
        # The first chunk shows how long episodes are, and for a small run it is all there is.
        most = 1 if budget.limit > CHUNK_STEPS and may_never_end else _MOST_EPISODES
        enough = min(CHUNK_STEPS, budget.steps or CHUNK_STEPS)
        self._first = self._sampler.draw(0, min(self._episodes, most), enough)
        self._length = self._first.steps / len(self._first)
        size = int(max(CHUNK_STEPS, min(LANES * self._length, 2 * STEP_LIMIT)) / self._length)
        self._size = min(max(size, 1), _MOST_EPISODES)

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        draws = _draws(self._sampler, range(len(self._first), self._episodes, self._size))
        spent, total = deque([Future[int]()]), self.budget.total  # How much of the budget is used before each part.
        spent[0].set_result(0)
        with progress("Sampling", total) as advance:
            for draw in joined([lambda: self._first], draws):
                spent.append(Future())
                yield partial(self._within_budget, draw, spent[-2], spent[-1])
                while len(spent) > 1 and spent[1].done():
                    advance(-spent.popleft().result() + spent[0].result())
                if max(spent[0].result(), self.budget.spent(self._first)) >= total:
                    return

    def _within_budget(self, draw: Callable[[], Episodes], before: Future[int], after: Future[int]) -> Episodes:
        spent = self.budget.total
        try:
            chunk = self.budget.within(draw(), before.result())
            self.budget.check_cut(chunk.longest_cut)
            spent = before.result() + self.budget.spent(chunk)
        finally:
            after.set_result(spent)
        return chunk

    def with_propensities(self, log: Episodes) -> Episodes:
        """All of this run's episodes, with the probability of each action if there are several actions."""
        return log

    def sharded(self, executor: Executor) -> Sharded:
        """The same episodes. With a budget of steps, a first pass finds how many each shard may take."""
        budget, shards, first, spent = self.budget, list[Shard](), 0, 0
        while first < self._episodes and spent < budget.total:
            left = (budget.total - spent) / self._length * 1.02 + 1 if budget.steps else self._episodes
            count = min(int(left), self._episodes - first)
            spans = [range(first + a, first + b, self._size) for a, b in shard_bounds(count, count * self._length)]
            counting = [partial(_steps_in, self._sampler, span) for span in spans]
            sizes = spread_out(counting, executor, "Counting") if budget.steps else (s.stop - s.start for s in spans)
            for span, size in zip(spans, sizes, strict=True):
                if spent < budget.total:
                    shards.append(partial(_chunks, self._sampler, span, budget, spent))
                spent += size
            first += count
        return Sharded(self, shards, executor)


class ChainRun(CompiledRun):
    """The episodes of a known model."""

    model: Model
    actions: Labels
    _sampler: Sampler

    def __init__(self, chain: Chain, budget: Budget, key: int, with_actions: bool) -> None:
        self.model, self.actions, self.known_markov = chain.model, chain.model.actions, chain.model.fully_observed
        self._choices = chain.choices if with_actions and len(self.actions) > 1 else None
        sampler = Sampler(chain, key, budget.limit, with_actions)
        super().__init__(sampler, budget, chain.model.states, budget.limit > CHUNK_STEPS and chain.may_never_end)

    def with_propensities(self, log: Episodes) -> Episodes:
        if self._choices is None:
            return log
        acting = ~self.model.terminal
        observed, choices = self.model.observed[acting], self._choices[acting]
        table = np.zeros((len(self.states), len(self.actions)))
        table[observed] = choices
        if np.array_equal(table[observed], choices):
            return replace(log, propensities=table[log.state_codes, log.action_codes])
        # States that look alike offer different actions, so the hidden states must be drawn again.
        draws = _draws(self._sampler.with_own_states(), range(0, len(log), self._size))
        own_states = np.concatenate([draw().state_codes for draw in draws])[: log.steps]
        return replace(log, propensities=self._choices[own_states, log.action_codes])


def _draws(sampler: Drawing, span: range) -> Iterator[Callable[[], Episodes]]:
    return (partial(sampler.draw, first, min(span.step, span.stop - first)) for first in span)


def _steps_in(sampler: Drawing, span: range) -> int:
    return sum(draw().steps for draw in _draws(sampler, span))


def _chunks(sampler: Drawing, span: range, budget: Budget, spent: int) -> Iterator[Episodes]:
    for draw in _draws(sampler, span):
        chunk = budget.within(draw(), spent)
        budget.check_cut(chunk.longest_cut)
        spent += budget.spent(chunk)
        yield chunk
