"""Any policy as one fast call per step, for environments that are stepped from Python."""

from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from copy import deepcopy
from functools import cache, partial
from itertools import accumulate, chain, repeat
from typing import Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.data.model import Model
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy, action_code, missing_entry, wrong_row_count
from vhat.data.probabilities import TOLERANCE, normalised, numbers, without_tensor
from vhat.errors import InputError
from vhat.simulation.spaces import Members, OneState, can_be_a_key, label_of

_WHOLE_NUMBERS = (int, np.int64)


def uniforms(rng: np.random.Generator) -> Iterator[float]:
    """Random numbers without end. Drawn in batches, each costs a tenth of a call to `rng`."""
    return chain.from_iterable(rng.random(size).tolist() for size in repeat(1024))


class Chooser:
    """The action is ``next(draws[number])`` for a table, and ``call(observation)`` where `draws` is None.

    A table's draws run without any Python frame, which matters beside a fast environment. `states` gives
    the numbers, and `actions` lists the actions, or is None where their space has no such list.
    With `keeps_propensities`, a function's probability for each action drawn is kept for `take_propensities`.
    """

    def __init__(
        self,
        policy: Policy | None,
        states: Members,
        actions: Labels | None,
        space: Any,
        model: Model | None,
        seed: int,
        keeps_propensities: bool = False,
    ) -> None:
        self.keeps_propensities = keeps_propensities
        self.lists_actions = actions is not None
        self._propensities: list[float] = []
        self._policy, self._states, self._actions, self._model = policy, states, actions, model
        self._rng = np.random.default_rng(seed)
        self._uniforms = uniforms(self._rng)
        self._takes_codes = self.lists_actions and isinstance(policy, FunctionPolicy) and not policy.probabilities
        self._checked = cache(self._check)
        self._forced = self._without_choice() if isinstance(policy, FunctionPolicy) else {}
        self.reset = policy.reset if isinstance(policy, FunctionPolicy) else None
        self.draws: Mapping[int, Iterator[Any]] | None = None
        self.call: Callable[[Any], Any] = lambda observation: space.sample()
        if isinstance(policy, FunctionPolicy) and (actions or not policy.probabilities):
            self.call = self._calling(policy)
        elif actions and isinstance(policy, TablePolicy) and isinstance(states, OneState):
            self.call = self._looking_up(policy, actions)
        elif actions:
            self.draws = self._drawing(policy, actions, states)
        elif policy is None:
            space = deepcopy(space)
            space.seed(seed)
        else:
            raise InputError(f"Actions from {space} cannot be listed. Give a function that returns one.")

    def choose_many(self, states: Sequence[int], observations: Sequence[Any], batch: Any, idle: Any) -> dict[int, Any]:
        """An action for each copy of a vector environment that is not `idle`. `batch` stacks the observations."""
        acting = np.flatnonzero(~idle).tolist()
        if self.draws is not None:
            return {copy: next(self.draws[states[copy]]) for copy in acting}
        if isinstance(self._policy, FunctionPolicy) and self._policy.batched:
            outputs = self._rows(batch, len(states))
            return {copy: self._interpret(outputs[copy]) for copy in acting}
        return {copy: self.call(observations[copy]) for copy in acting}

    def choose_batch(self, observations: Sequence[Any]) -> list[Any]:
        """An action for each observation, from one call of a batched policy."""
        if not (forced := self._forced):
            outputs = self._rows(_stacked(observations), len(observations))
            are_codes = self._takes_codes and set(map(type, outputs)) == {int}
            return list(map(self._checked if are_codes else self._interpret, outputs))
        asked = [seen for seen in observations if seen not in forced]
        rows = iter(self._rows(_stacked(asked), len(asked)) if asked else ())
        return [self._take_forced(seen) if seen in forced else self._interpret(next(rows)) for seen in observations]

    def _rows(self, batch: Any, size: int) -> Any:
        """What a batched policy gives for each of `size` stacked observations."""
        assert isinstance(self._policy, FunctionPolicy)
        outputs = self._policy.function(batch)
        is_one_number = getattr(outputs, "shape", None) == () or not isinstance(outputs, Sized)
        rows = 0 if is_one_number else len(outputs)
        if rows != size:
            raise wrong_row_count(rows, size)
        return without_tensor(outputs) if self.lists_actions else outputs

    def _take_forced(self, seen: Any) -> Any:
        if self.keeps_propensities:
            self._propensities.append(1.0)
        return self._forced[seen]

    def take_propensities(self) -> list[float]:
        """Those of the actions chosen since the last call, in order."""
        taken, self._propensities = self._propensities, []
        return taken

    def _looking_up(self, policy: TablePolicy, actions: Labels) -> Callable[[Any], Any]:
        """A table's action for an observation, in a run that does not tell its states apart."""
        states = Members((), None, self._states.space)
        draws = self._drawing(policy, actions, states)
        return lambda seen: next(draws[states[seen if can_be_a_key(seen) else label_of(seen, states.space)]])

    def _drawing(self, policy: Policy | None, actions: Labels, states: Members) -> Mapping[int, Iterator[Any]]:
        options = list(actions)
        if not isinstance(policy, TablePolicy):
            codes = (self._rng.integers(len(options), size=1024).tolist() for _ in repeat(None))
            uniform = chain.from_iterable([options[code] for code in some] for some in codes)
            return _Always(uniform)
        table, labels = policy.over(policy.states, actions), states.label
        find, draws, otherwise = policy.states.find, self._uniforms, policy.otherwise

        class Draws(dict[int, Iterator[Any]]):
            def __missing__(self, number: int) -> Iterator[Any]:
                row = find(labels(number))
                if row is None and otherwise is not None:
                    return self.setdefault(number, repeat(options[action_code(otherwise, actions)]))
                if row is None or not table[row].any():
                    raise missing_entry(labels(number))
                if table[row].max() == 1:
                    return self.setdefault(number, repeat(options[table[row].argmax()]))
                codes = map(partial(bisect, _bounds(table[row])), draws)
                return self.setdefault(number, map(options.__getitem__, codes))

        return Draws()

    def _calling(self, policy: FunctionPolicy) -> Callable[[Any], Any]:
        function, interpret = policy if policy.batched else policy.function, self._interpret
        if not (forced := self._forced):
            return lambda observation: interpret(function(observation))
        return lambda seen: self._take_forced(seen) if seen in forced else interpret(function(seen))

    def _without_choice(self) -> dict[Any, Any]:
        """The action in each state that leaves no choice among the model's several."""
        model = self._model
        if model is None or len(model.actions) == 1:
            return {}
        single = np.flatnonzero(model.available.sum(axis=1) == 1)
        return {model.label(state): model.actions[model.available[state].argmax()] for state in single}

    def _interpret(self, output: Any) -> Any:
        if self._actions is None:
            return output
        if not self._policy.probabilities:  # type: ignore[union-attr]
            return self._checked(output if type(output) in _WHOLE_NUMBERS else plain(output))
        row = numbers(without_tensor(output), "A policy's probabilities").ravel().tolist()
        if len(row) != len(self._actions):
            raise InputError(f"The policy gave {len(row)} probabilities for {len(self._actions)} actions.")
        sums = list(accumulate(row))
        if not (abs(sums[-1] - 1) < TOLERANCE and min(row) >= 0):
            normalised(np.array(row), np.array([0, len(row)]), lambda _: "the policy's output")
        code = bisect(sums, next(self._uniforms) * sums[-1], 0, len(sums) - 1)
        if self.keeps_propensities:
            self._propensities.append(row[code] / sums[-1])
        return self._actions.values[code]

    def _check(self, action: Any) -> Any:
        assert self._actions is not None
        return self._actions[action_code(plain(action), self._actions)]


class _Always(dict[int, Iterator[Any]]):
    """The same draws for every state. It keeps only so many, since states may never repeat."""

    def __init__(self, draws: Iterator[Any]) -> None:
        self._draws = draws

    def __missing__(self, number: int) -> Iterator[Any]:
        return self.setdefault(number, self._draws) if len(self) < 1 << 16 else self._draws


def _stacked(observations: Sequence[Any]) -> Any:
    """Observations along a first axis. Dicts become a dict of such arrays."""
    if isinstance(observations[0], Mapping):
        return {key: _stacked([each[key] for each in observations]) for key in observations[0]}
    try:
        return np.array(observations)
    except ValueError:
        raise InputError(
            "These observations differ in shape, so they cannot be stacked for a batched policy. Leave out batched."
        ) from None


def _bounds(probabilities: Any) -> list[float]:
    """Where [0, 1) passes from one action to the next."""
    sums = probabilities.cumsum()
    return (sums[:-1] / sums[-1]).tolist()
