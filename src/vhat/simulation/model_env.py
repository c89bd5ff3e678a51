"""A model stepped from Python, for policies that must be called at every step."""

from bisect import bisect
from typing import Any

import numpy as np

from vhat.data.model import Model
from vhat.simulation.action_sampling import uniforms


class ModelEnv:
    """Gymnasium's `reset` and `step` over a model. An end that shows no state is observed as None."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._labels = [*map(model.states.values.__getitem__, model.observed.tolist()), None]
        self._starts = model.start.cumsum()[:-1].tolist()
        self._outcomes: dict[tuple[int, Any], tuple[list[float], list[Any]]] = {}
        self._state = 0

    def reset(self, seed: int | None = None) -> tuple[Any, None]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
            self._uniforms = uniforms(self._rng)
        self._state = bisect(self._starts, next(self._uniforms))
        return self._labels[self._state], None

    def step(self, action: Any) -> tuple[Any, float, bool, bool, None]:
        if (pair := (self._state, action)) not in self._outcomes:
            self._outcomes[pair] = self._list_outcomes(*pair)
        bounds, outcomes = self._outcomes[pair]
        self._state, reward, ends, noise = outcomes[bisect(bounds, next(self._uniforms))]
        return self._labels[self._state], self._rng.normal(reward, noise) if noise else reward, ends, False, None

    def _list_outcomes(self, state: int, action: Any) -> tuple[list[float], list[Any]]:
        model = self.model
        pair = state * len(model.actions) + model.actions.code(action, "The policy")
        listed = slice(*model.offsets[pair : pair + 2])
        if listed.start == listed.stop:
            raise model.unavailable(state, action)
        noise = np.zeros(listed.stop - listed.start) if model.noise is None else model.noise[listed]
        columns = model.next_state[listed], model.reward[listed], model.ends[listed], noise
        return model.probability[listed].cumsum()[:-1].tolist(), list(zip(*(c.tolist() for c in columns), strict=True))
