"""Experience from a known model: drawn on several threads as it is read, and never held whole."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import chain as joined

from vhat.core.chain import Chain
from vhat.core.episodes import CHUNK_STEPS, Episodes
from vhat.core.progress import progress
from vhat.simulation.budget import STEP_LIMIT, Budget
from vhat.simulation.lanes import LANES, Sampler

_MOST_EPISODES = CHUNK_STEPS // 4


class CompiledRun:
    """The episodes that a chain and a key determine, up to a budget. Each reading draws them again."""

    onward = None

    def __init__(self, chain: Chain, budget: Budget, key: int, with_actions: bool) -> None:
        self.model = chain.model
        self.states, self.actions = chain.model.states, chain.model.actions
        self.known_markov, self.longest_cut = chain.model.fully_observed, 0
        self.budget = budget
        self._episodes = budget.episodes or budget.total
        self._sampler = Sampler(chain, key, budget.limit, with_actions)
        # The first chunk shows how long episodes are, and for a small run it is all there is.
        most = 1 if budget.limit > CHUNK_STEPS and chain.may_never_end else _MOST_EPISODES
        enough = min(CHUNK_STEPS, budget.steps or CHUNK_STEPS)
        self._first = self._sampler.draw(0, min(self._episodes, most), enough)
        self._length = self._first.steps / len(self._first)

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        size = int(max(CHUNK_STEPS, min(LANES * self._length, 2 * STEP_LIMIT)) / self._length)
        size, total = min(max(size, 1), _MOST_EPISODES), self.budget.total
        draws = (
            partial(self._sampler.draw, first, min(size, self._episodes - first))
            for first in range(len(self._first), self._episodes, size)
        )
        spent = deque([Future[int]()])  # How much of the budget is used before each part.
        spent[0].set_result(0)
        with progress("Sampling", total) as advance:
            for draw in joined([partial(replace, self._first)], draws):
                spent.append(Future())
                yield partial(self._within_budget, draw, spent[-2], spent[-1])
                while len(spent) > 1 and spent[1].done():
                    advance(-spent.popleft().result() + spent[0].result())
                if max(spent[0].result(), self.budget.spent(self._first)) >= total:
                    return

    def _within_budget(self, draw: Callable[[], Episodes], before: Future[int], after: Future[int]) -> Episodes:
        budget, spent = self.budget, self.budget.total
        try:
            chunk = budget.within(draw(), before.result())
            if self.longest_cut < budget.limit and not chunk.ended.all():
                self.longest_cut = max(self.longest_cut, int(chunk.lengths[~chunk.ended].max()))
                budget.check_cut(self.longest_cut)
            spent = before.result() + budget.spent(chunk)
        finally:
            after.set_result(spent)
        return chunk
