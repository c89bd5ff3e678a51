"""The verbs `sample` and `tabulate`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import MOST_STEPS, in_one_piece, too_many_steps
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.errors import InputError
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.simulation.compiled import CompiledRun
from vhat.simulation.live import LiveRun
from vhat.verbs.function_policies import table_of
from vhat.verbs.policies import with_policy
from vhat.verbs.sources import opened


@recorded
def sample(
    source: Any,
    policy: Any = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    seed: int | None = None,
) -> Episodes:
    """Simulate episodes and keep them. With the same arguments, `evaluate` sees these very episodes."""
    budget = Budget(episodes, steps, max_steps)
    if min(filter(None, (budget.episodes, budget.steps)), default=0) > MOST_STEPS:
        raise too_many_steps()
    with opened(source) as simulator:
        if isinstance(simulator, Episodes):
            raise InputError("sample needs a problem, an environment or a model. For a log, use read.")
        simulator, acting, _ = with_policy(simulator.starting_from(start), policy, None)
        return gather(simulator.run(acting, budget, seed, with_actions=True))


def gather(run: CompiledRun | LiveRun) -> Episodes:
    """All of a run's episodes."""
    whole = run.with_propensities(in_one_piece(run))
    return replace(whole, notes=run.budget.notes(whole.longest_cut), are_markov=run.known_markov)


def tabulate(function: Callable[[Any], Any], source: Any) -> TablePolicy:
    """Call a policy once for each state of a source, so that it can take the compiled path, or `DP`.

    This is right only for a function that neither draws random numbers nor remembers anything.
    """
    policy = function if isinstance(function, FunctionPolicy) else Policy.from_function(function)
    with opened(source) as world:
        if world.states is None:
            raise InputError("This environment's states cannot be listed. Pass the function itself as the policy.")
        codes, actions, model = np.arange(len(world.states)), world.actions, world.model
        if model and len(acting := model.observed[(model.available.sum(axis=1) > 1) & ~model.only_ends]):
            codes = np.unique(acting)
        table = table_of(policy, world.states, codes.astype(np.uint32), actions)
        return table if actions is None else TablePolicy(world.states, actions, table.over(world.states, actions))
