"""A block of a comparison's runs: the unit of work that a thread or another machine takes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vhat.core.episodes import Episodes
from vhat.core.errors import InputError
from vhat.core.experience import Question
from vhat.core.kernels import Floats, Integers
from vhat.core.policy import Policy
from vhat.prediction.method import Method
from vhat.prediction.online import Online, OnlineRun
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.studies.reference import Reference
from vhat.studies.sweep import can_share, swept
from vhat.verbs.evaluate import evaluate
from vhat.verbs.sample import gather

_REFITS = 10
"""At how many points of a curve a batch method is fitted, unless the user names the points."""


@dataclass(frozen=True, eq=False)
class Runs:
    """`extras` are further arguments of `evaluate`. With `behavior` among them, `acting` is that policy."""

    world: Simulator | Episodes
    acting: Policy | None
    methods: Sequence[Method]
    question: Question
    budget: Budget
    reference: Reference
    marks: Integers
    marks_were_given: bool
    extras: dict[str, Any]

    def marks_of(self, method: Method) -> Integers:
        if self.marks_were_given or self.is_stepwise(method):
            return self.marks
        return self.marks[np.unique(np.geomspace(1, len(self.marks), _REFITS).round().astype(int) - 1)]

    def block(self, runs: int, seed: Any) -> list[tuple[Floats, Floats]]:
        """For each method, its squared errors[run, mark] and its last values[run, state]. All see the same episodes."""
        log = self._episodes(runs, seed)
        found: dict[int, tuple[Floats, Floats]] = {}
        sweeps = defaultdict(list)
        for i, method in enumerate(self.methods):
            if can_share(method) and not self.extras and log.states is self.reference.states and log.onward is None:
                sweeps[method.lookahead].append(i)  # type: ignore[attr-defined]
            else:
                each = len(log) // runs
                curves = [self._curve(method, log[run * each : (run + 1) * each]) for run in range(runs)]
                found[i] = self.reference.squared_error(np.array(curves)), np.array([curve[-1] for curve in curves])
        for members in sweeps.values():
            methods: Any = [self.methods[i] for i in members]
            errors, values = swept(methods, log, runs, self.question.gamma, self.marks, self.reference)
            found.update(zip(members, zip(errors, values, strict=True), strict=True))
        return [found[i] for i in range(len(self.methods))]

    def _episodes(self, runs: int, seed: Any) -> Episodes:
        world, count = self.world, self.budget.episodes or 0
        if isinstance(world, Episodes):
            return world.taken(np.random.default_rng(seed).permutation(len(world))[:count]).settled()
        budget = replace(self.budget, episodes=count * runs or None)
        return gather(world.run(self.acting, budget, seed, with_actions="policy" in self.extras))

    def is_stepwise(self, method: Method) -> bool:
        return isinstance(method, Online) and method.stepwise and not self.extras

    def _curve(self, method: Any, log: Episodes) -> Floats:
        """The values after each mark. Where a method cannot answer yet, it keeps its guess."""
        guess = self.reference.guess(None if "features" in self.extras else method)
        marks, curve, log = self.marks_of(method).tolist(), [], replace(log, first=0).settled()
        run = OnlineRun(method, log, self.question, method.init) if self.is_stepwise(method) else None
        for done, mark in zip([0, *marks], marks, strict=False):
            if run and (chunk := method.counted(replace(log[done:mark], first=done))):
                run.read(chunk)[0]()
            if run and log.states is self.reference.states:
                curve.append(run.table.values.copy())
                continue
            try:
                estimate = (
                    run.estimate()
                    if run
                    else evaluate(log[:mark], method=method, gamma=self.question.gamma, **self.extras)
                )
                curve.append(np.where(np.isnan(values := self.reference.of_estimate(estimate)), guess, values))
            except InputError as error:
                if mark == marks[-1] and "diverged" not in str(error):
                    raise
                curve.append(guess + np.inf if "diverged" in str(error) else guess)
        return np.array(curve)
