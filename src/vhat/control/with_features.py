"""Train an agent with linear features, on a model, a compiled simulator or a live environment."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vhat.control import learning, live, simulated
from vhat.control.greedy import greedy_policy
from vhat.control.held import Held, held
from vhat.control.method import Control
from vhat.control.moves import Mover
from vhat.control.semi_gradient import LinearRule
from vhat.control.solution import Solution
from vhat.control.training import Training, TrainingRun
from vhat.data.labels import Labels, plain
from vhat.data.model import Model
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.features.coding import Coder, Encoding, encode
from vhat.features.encoder import Encoder, Linear, as_points
from vhat.features.rows import Rows
from vhat.numerics.policy_tables import one_hot
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats, bound, kernel
from vhat.runtime.user_functions import NotCompilable
from vhat.simulation.budget import Budget
from vhat.simulation.copies import Copies
from vhat.simulation.simulator import Simulator

_STARTS_SHOWN = 200


@dataclass(frozen=True)
class FeatureTraining:
    """What is to be learned, whatever the source."""

    method: Control
    encoder: Encoder
    actions: Labels
    question: Question
    budget: Budget
    seed: int

    def on_model(self, model: Model) -> Solution:
        matrix, available = self.encoder(model.states), learning.available_actions(model)
        starts, ends = learning.starts_and_ends(model)
        training = self._training(Rows.of(matrix), np.where(available, 0.0, -np.inf), matrix[np.flatnonzero(~ends)])
        run = learning.train_on_model(training, model, self.budget)
        function = self._function(training)
        q = np.where(ends[:, None], 0, np.where(available, matrix @ function.weights, np.nan))
        estimate = replace(self._estimate(function, model.states, q, starts, run), visits=training.agent.visits)
        table = one_hot(np.where(available, q, -np.inf).argmax(axis=1), len(model.actions))
        return Solution(TablePolicy(model.states, model.actions, table), estimate, run.returns, model)

    def on_simulator(self, world: Simulator) -> Solution:
        """Compiled if the simulator and the features can be, and else stepped from Python."""
        if self.method.explores_by_state:
            raise InputError("With features and no model, visits to a state are not counted. Decay epsilon by episode.")
        rules, names = world.rules(), world.members().names
        if rules is None or not rules.is_compiled:
            notes = rules.notes if rules else ()
            return self._on_env(world.stepped(), names, is_simulation=bool(rules)).noting(*notes)
        rng = np.random.default_rng(self.seed)
        firsts = [rules.observe(rules.reset(rng)) for _ in range(_STARTS_SHOWN)]
        encoding = Encoding.of(self._coder(firsts[0]), 2)
        try:
            mover = Mover.of(rules, None if self.encoder.coder() else self.encoder.features, len(encoding.point))
        except NotCompilable as fault:
            note = f"The features ran as Python, which is slower, since Numba cannot compile them. {fault}."
            return self._on_env(world.stepped(), names, is_simulation=True).noting(note)
        training = self._training(encoding.rows, np.zeros((4, len(self.actions))), self.encoder(firsts[:1]))
        run = simulated.train_with_features(training, mover, encoding, self.budget)
        return self._solution(training, run, names, Counter(firsts), batched=True)

    def _on_env(self, env: Any, names: Any, is_simulation: bool) -> Solution:
        copies, firsts = Copies(env, self.seed, self.budget), Counter[Any]()
        example = copies.observations[0]
        if (listed := self.encoder.states) is not None:
            matrix = self.encoder(listed)
            rows = Rows.of(matrix)
            row_of: Callable[[Any, int], int] = partial(_listed_row, listed)
        else:
            matrix, encoding = self.encoder([plain(example)]), Encoding.of(self._coder(example), 2 * copies.count)
            rows, row_of = encoding.rows, self._encoding_into(encoding, example, copies.count)

        def number(observation: Any, copy: int, starts: bool, ended: bool) -> int:
            if starts and firsts.total() < _STARTS_SHOWN:
                firsts[plain(observation)] += 1
            return 0 if ended else row_of(observation, copy)

        training = self._training(rows, np.zeros((len(rows.offsets), len(self.actions))), matrix)
        run = live.train_on_env(training, copies, self.actions, number)
        return self._solution(training, run, names, firsts, batched=is_simulation or isinstance(example, np.ndarray))

    def _coder(self, example: Any) -> Coder:
        """The coder of built-in features, or else one that passes on the numbers that the user's function gives."""
        return self.encoder.coder() or Coder.unchanged(self.encoder([plain(example)]).shape[1])

    def _encoding_into(self, encoding: Encoding, example: Any, copies: int) -> Callable[[Any, int], int]:
        """Each copy has two rows, for its state and the next, which it uses in turn."""
        point, encoded, rows = encoding.point, bound(_encoded, held((encoding,))), list(range(0, 4 * copies, 4))
        numbers_of = self.encoder.of_one(example)

        def row_of(observation: Any, copy: int) -> int:
            numbers = numbers_of(observation)
            if len(numbers) != len(point):
                raise InputError(
                    f"The state {observation!r} gives {len(numbers)} numbers, and the first gave {len(point)}. "
                    "Give as many for every state."
                )
            point[:] = numbers
            rows[copy] ^= 2
            if not encoded(rows[copy]):
                raise simulated.not_finite(observation)
            return rows[copy]

        return row_of

    def _training(self, rows: Rows, q: Floats, matrix: Any) -> Training:
        """`matrix` has the features of some states. The first weights give those states the value `init`."""
        rule = LinearRule.of(self.method, rows, matrix.shape[1], len(self.actions))
        if init := float(as_points([self.method.init], 1)[0, 0]):
            rule.weights.reshape(len(self.actions), -1)[:] = init * self.encoder.weights_of_one(matrix)
        return Training(self.method, self.question, q, self.seed, rule)

    def _function(self, training: Training) -> Linear:
        assert training.linear is not None
        return Linear(self.encoder, training.linear.weights.reshape(len(self.actions), -1).T.copy())

    def _solution(
        self, training: Training, run: TrainingRun, names: Any, firsts: Counter[Any], batched: bool
    ) -> Solution:
        function, shares = self._function(training), np.array(list(firsts.values())) / firsts.total()
        estimate = self._estimate(function, Labels(names, list(firsts)), function(list(firsts)), shares, run)
        note = "The table shows states in which episodes begin; predict gives the action values of any other."
        return Solution(greedy_policy(function, self.actions, batched), estimate.noting(note), run.returns)

    def _estimate(self, function: Linear, states: Labels, q: Floats, starts: Floats, run: TrainingRun) -> Estimate:
        return Estimate(
            state_labels=states,
            action_labels=self.actions,
            values=q,
            low=q * np.nan,
            high=q * np.nan,
            visits=np.zeros(q.shape, np.int64),
            start=Interval(float(starts @ np.nanmax(q, axis=1))),
            question=self.question,
            method=str(self.method),
            episode_count=len(run.returns),
            step_count=run.steps,
            function=function,
            notes=run.notes,
        )


def _listed_row(states: Labels, observation: Any, copy: int) -> int:
    return states.code(observation, "The environment")


@kernel
def _encoded(encoding: Held, row: int) -> bool:
    return encode(encoding.parts[0], row)
