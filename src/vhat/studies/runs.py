"""A block of a comparison's runs: the unit of work that a thread or another machine takes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.labels import Labels
from vhat.data.policy import FunctionPolicy, Policy
from vhat.data.question import Question
from vhat.errors import Diverged, InputError
from vhat.inference.stepwise.run import Run
from vhat.inference.task import Task
from vhat.methods.batch_td import BatchTD
from vhat.methods.custom import Custom
from vhat.methods.mc import MC
from vhat.methods.method import Method
from vhat.methods.stepwise import Stepwise
from vhat.runtime.kernels import Floats, Integers
from vhat.runtime.threads import cores
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.studies.reference import Reference
from vhat.studies.sweep import can_share, swept
from vhat.verbs.evaluate import evaluate
from vhat.verbs.sample import gather

_MOST_STACKED_STATES = 10_000
RUNS_IN_A_BLOCK = 25
_EPISODES_IN_A_BLOCK, _VALUES_IN_A_BLOCK = 2500, 10_000
_REFITS = 10
"""At how many points of a curve a batch method is fitted, unless the user names the points."""


@dataclass(frozen=True, eq=False)
class Runs:
    """The runs of a comparison of prediction methods.

    Attributes:
        acting: the policy that plays the episodes, which is the behaviour if `extras` has one.
        marks: the numbers of episodes at which errors are measured.
        extras: further arguments of `evaluate`.
    """

    world: Simulator | Episodes
    acting: Policy | None
    methods: Sequence[Method]
    question: Question
    budget: Budget
    reference: Reference
    marks: Integers
    marks_were_given: bool
    extras: dict[str, Any]

    @property
    def runs_in_a_block(self) -> int:
        """Enough to be worth sending. Runs that are small in every way may be many."""
        if self.budget.steps or isinstance(self.world, Episodes):
            return 1
        is_quick = _is_shareable(self.world, self.acting)
        most = max(RUNS_IN_A_BLOCK, is_quick * _VALUES_IN_A_BLOCK // len(self.reference.states))
        return min(max(_EPISODES_IN_A_BLOCK // self.budget.total, 1), most)

    def marks_of(self, method: Method) -> Integers:
        if self.marks_were_given or self.is_stepwise(method):
            return self.marks
        return self.marks[np.unique(np.geomspace(1, len(self.marks), _REFITS).round().astype(int) - 1)]

    def block(self, runs: int, seed: Any) -> list[tuple[Floats, Floats]]:
        """For each method, its squared errors[run, mark] and its last values[run, state]. All see the same episodes."""
        log = self._episodes(runs, seed)
        is_tabular = not self.extras and log.states is self.reference.states and log.onward is None
        found: dict[int, tuple[Floats, Floats]] = {}
        sweeps = defaultdict(list)
        stacked = cache(partial(_stacked, log, runs))
        for i, method in enumerate(self.methods):
            if is_tabular and can_share(method):
                sweeps[method.lookahead].append(i)  # type: ignore[attr-defined]
            elif is_tabular and runs > 1 and self._can_stack(method, log):
                found[i] = self._scored(self._curve(method, stacked(), runs))
            else:
                found[i] = self._run_by_run(method, log, runs)
        for members in sweeps.values():
            methods: Any = [self.methods[i] for i in members]
            errors, values = swept(methods, log, runs, self.question, self.marks, self.reference)
            found.update(zip(members, zip(errors, values, strict=True), strict=True))
        return [found[i] for i in range(len(self.methods))]

    def _run_by_run(self, method: Method, log: Episodes, runs: int) -> tuple[Floats, Floats]:
        size = len(log) // runs
        scored = [self._scored(self._curve(method, log[run * size : (run + 1) * size], 1)) for run in range(runs)]
        errors, values = zip(*scored, strict=True)
        return np.vstack(errors), np.vstack(values)

    def _can_stack(self, method: Method, log: Episodes) -> bool:
        """Whether all runs can be fitted as one, each on its own copy of the states. `Auto` would pool their tests."""
        if isinstance(method, Custom):  # Its rule sees the states' own labels.
            return False
        is_local = self.is_stepwise(method) or (isinstance(method, MC | BatchTD) and bool(log.ended.all()))
        return is_local and not getattr(method, "burn_in", 0) and len(log.states) <= _MOST_STACKED_STATES

    def _scored(self, curve: Iterator[Floats]) -> tuple[Floats, Floats]:
        """The squared errors[run, mark], and the last values[run, state]."""
        errors = [self.reference.squared_error(last := values) for values in curve]
        return np.transpose(errors), last

    def _episodes(self, runs: int, seed: Any) -> Episodes:
        world, count = self.world, self.budget.episodes or 0
        if isinstance(world, Episodes):
            return world.taken(np.random.default_rng(seed).permutation(len(world))[:count]).settled()
        budget = replace(self.budget, episodes=count * runs or None)
        with_actions = "policy" in self.extras or any(isinstance(each, Custom) for each in self.methods)
        return gather(world.run(self.acting, budget, seed, with_actions=with_actions))

    def is_stepwise(self, method: Method) -> bool:
        """Whether the method can go on learning from one mark to the next, and need not be fitted anew."""
        return isinstance(method, Stepwise) and method.streams and not method.is_batch and not self.extras

    def _curve(self, method: Any, log: Episodes, runs: int) -> Iterator[Floats]:
        """The values[run, state] after each mark. Where a method cannot answer yet, it keeps its guess."""
        guess = np.tile(self.reference.guess(None if "features" in self.extras else method), runs)
        marks, log = (runs * self.marks_of(method)).tolist(), replace(log, first=0).settled()
        is_aligned = runs > 1 or log.states is self.reference.states
        refit = partial(evaluate, method=method, gamma=self.question.gamma, **self.extras)
        run = None
        if self.is_stepwise(method):
            run = Run(method, Task(log, self.question), guess if is_aligned else method.init)
        for done, mark in pairwise([0, *marks]):
            try:
                if run:
                    run.learn(replace(log[done:mark], first=done))
                if run and is_aligned:
                    values = run.table
                else:
                    found = run.fit().estimate(method) if run else refit(log[:mark])
                    values = found.values if is_aligned else self.reference.of_estimate(found)
                    values = np.where(np.isnan(values), guess, values)
            except InputError as error:
                if (mark == marks[-1] or isinstance(method, Custom)) and not isinstance(error, Diverged):
                    raise
                values = guess + np.inf if isinstance(error, Diverged) else guess
            yield values.reshape(runs, -1)


def as_source(world: Simulator | Episodes) -> Any:
    """An opened source, in a form that a verb takes again."""
    return world if isinstance(world, Episodes) else world.model or world.env


def threads_for(world: Simulator | Episodes, acting: object = None) -> int:
    return cores() if _is_shareable(world, acting) else 1


def _is_shareable(world: Simulator | Episodes, acting: object) -> bool:
    """Whether threads may use a source at once. An environment or a function has state of its own."""
    return isinstance(world, Episodes) or (world.model is not None and not isinstance(acting, FunctionPolicy))


def _stacked(log: Episodes, runs: int) -> Episodes:
    """Equal runs as one, each on states of its own: all their first episodes, then all their second ones, and so on."""
    size, turns = len(log.states), log.taken(np.arange(len(log)).reshape(runs, -1).T.ravel())
    shifts = np.arange(len(log)) % runs * size
    return replace(
        turns,
        states=Labels(["state"], range(runs * size)),
        state_codes=turns.state_codes + shifts.astype(np.uint32).repeat(turns.lengths),
        final=np.where(turns.final == NOWHERE, NOWHERE, turns.final + shifts),
    )
