"""What a simulator must do for a task that never ends."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.chain import Chain
from vhat.data.episodes import Episodes
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.numerics.graph import closed_classes
from vhat.results.estimate import Estimate
from vhat.simulation.budget import ENDLESS_LENGTH, Budget
from vhat.simulation.simulator import Simulator, seeds
from vhat.verbs.sample import gather

_DRAWN_STEPS, _STEPPED_STEPS = 1_000_000, 100_000
_RESETS = 400
_ENOUGH_RUNS = 20
"""With fewer runs, a class that many others would settle in is too easily missed."""


def for_average(budget: Budget, world: Simulator, policy: Policy | None) -> Budget:
    """By default one long run, or many if it matters where a run settles. A number of episodes shares the steps."""
    if budget.steps:
        if budget.max_steps or budget.episodes or not _has_several_classes(world, policy):
            return budget
        return replace(budget, max_steps=int(budget.steps**0.5))
    steps = _STEPPED_STEPS if world.model is None or isinstance(policy, FunctionPolicy) else _DRAWN_STEPS
    if not budget.episodes:
        return for_average(replace(budget, steps=max(steps, budget.max_steps or 0)), world, policy)
    if budget.max_steps or world.time_limit:
        return budget
    return replace(budget, max_steps=max(steps // budget.episodes, ENDLESS_LENGTH))


def allowing_for_classes(estimate: Estimate, world: Simulator, policy: Policy | None) -> Estimate:
    """A few runs do not show the reward per step, if the model says that it depends on where each settles."""
    if estimate.episode_count >= _ENOUGH_RUNS or not _has_several_classes(world, policy):
        return estimate
    return replace(estimate, start=replace(estimate.start, low=-np.inf, high=np.inf)).noting(
        "A run settles in one of several sets of states, and so few runs cannot show them all. Ask for more episodes."
    )


def beginnings(world: Simulator, policy: Policy | None, seed: Any) -> Callable[[], Episodes]:
    """Gives the first steps of many fresh episodes, which show where episodes begin."""
    return lambda: gather(world.run(policy, Budget(_RESETS, max_steps=1), seeds(seed)[0], with_actions=False))


def _has_several_classes(world: Simulator, policy: Policy | None) -> bool:
    if world.model is None or isinstance(policy, FunctionPolicy):
        return False
    chain = Chain(world.model, policy if isinstance(policy, TablePolicy) else None)
    classes = closed_classes(chain.transitions)[chain.reachable]
    return len(np.unique(classes[classes >= 0])) > 1
