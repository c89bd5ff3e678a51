"""The verbs `sample` and `tabulate`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import MOST_STEPS, in_one_piece, too_many_steps
from vhat.data.labels import Labels, plain
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.errors import InputError
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.simulation.compiled import CompiledRun
from vhat.simulation.live import LiveRun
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
    whole = in_one_piece(run)
    return replace(whole, notes=run.budget.notes(whole.longest_cut), are_markov=run.known_markov)


def tabulate(function: Callable[[Any], Any], source: Any) -> TablePolicy:
    """Call a policy once for each state of a source, so that it can take the compiled path, or `DP`.

    This is right only for a function that neither draws random numbers nor remembers anything.
    """
    policy = function if isinstance(function, FunctionPolicy) else Policy.from_function(function)
    with opened(source) as world:
        if world.states is None:
            raise InputError("This environment's states cannot be listed. Pass the function itself as the policy.")
        states, actions, model = list(world.states), world.actions, world.model
        if model:
            acting = model.observed[(model.available.sum(axis=1) > 1) & ~model.only_ends]
            states = [states[code] for code in sorted(set(acting.tolist()))] or states
        table = table_of(policy, states, actions)
        return table if actions is None else TablePolicy(world.states, actions, table.over(world.states, actions))


def table_of(policy: FunctionPolicy, states: list[Any], actions: Labels | None) -> TablePolicy:
    """What a function answers, once, in each of these states."""
    outputs = {state: policy(state) for state in states}
    if policy.probabilities:
        if actions is None or any(np.size(row) != len(actions) for row in map(plain, outputs.values())):
            raise InputError("The function must return one probability for each of the source's actions.")
        outputs = {state: dict(zip(actions, np.ravel(plain(row)), strict=True)) for state, row in outputs.items()}
    return TablePolicy.from_dict(outputs)
