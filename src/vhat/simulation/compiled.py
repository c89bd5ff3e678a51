"""Experience from a known model: drawn on several threads as it is read, and never held whole."""

from collections.abc import Iterator

from vhat.core.chain import Chain
from vhat.core.episodes import CHUNK_STEPS, Episodes
from vhat.core.progress import progress
from vhat.core.threads import ahead
from vhat.simulation.budget import Budget
from vhat.simulation.lanes import LANES, Sampler

_MOST_EPISODES = CHUNK_STEPS // 4
_STEPS_IN_FLIGHT = 16 * CHUNK_STEPS


class CompiledRun:
    """The episodes that a chain and a key determine, up to a budget. Each reading draws them again."""

    onward = None

    def __init__(self, chain: Chain, budget: Budget, key: int, with_actions: bool) -> None:
        self.model = chain.model
        self.states, self.actions = chain.model.states, chain.model.actions
        self.longest_cut = 0
        self.budget = budget
        self._episodes = budget.episodes or budget.total
        self._sampler = Sampler(chain, key, budget.limit, with_actions)
        # The first chunk shows how long episodes are, and for a small run it is all there is.
        most = 1 if budget.limit > CHUNK_STEPS and chain.may_never_end else _MOST_EPISODES
        enough = min(CHUNK_STEPS, budget.steps or CHUNK_STEPS)
        self._first = self._sampler.draw(0, min(self._episodes, most), enough)

    def chunks(self) -> Iterator[Episodes]:
        budget, done = self.budget, 0
        with progress("Sampling", budget.total) as advance:
            for drawn in self._drawn():
                chunk = budget.within(drawn, done)
                if self.longest_cut < budget.limit and not chunk.ended.all():
                    self.longest_cut = max(self.longest_cut, int(chunk.lengths[~chunk.ended].max()))
                    budget.check_cut(self.longest_cut)
                yield chunk
                done += budget.spent(chunk)
                advance(budget.spent(chunk))
                if done >= budget.total:
                    return

    def _drawn(self) -> Iterator[Episodes]:
        yield self._first
        length = self._first.steps / len(self._first)
        size = max(int(CHUNK_STEPS / length), min(LANES, int(_STEPS_IN_FLIGHT / 2 / length)), 1)
        size = min(size, _MOST_EPISODES)

        def draw(first: int) -> Episodes:
            return self._sampler.draw(first, min(size, self._episodes - first))

        depth = max(1, int(_STEPS_IN_FLIGHT / (size * length)))
        yield from ahead(draw, range(len(self._first), self._episodes, size), depth)
