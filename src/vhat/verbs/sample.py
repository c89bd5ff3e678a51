"""The verbs `sample` and `tabulate`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vhat.data.episodes import Episodes
from vhat.data.experience import MOST_STEPS, in_one_piece, too_many_steps
from vhat.data.labels import Labels
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.errors import InputError
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.simulation.functions.run import KeptRun
from vhat.simulation.simulator import Run, Simulator
from vhat.simulation.snapshots import Snapshot
from vhat.verbs.policies import tabulated, with_policy
from vhat.verbs.sources import opened

_SEARCH = Budget(steps=500_000, max_steps=10_000)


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
    if any(isinstance(each, Snapshot) for each in (start if isinstance(start, list | tuple) else [start])):
        raise InputError(
            "sample cannot start from snapshots. For the returns from them, give them to evaluate as start."
        )
    if min(filter(None, (budget.episodes, budget.steps)), default=0) > MOST_STEPS:
        raise too_many_steps()
    with opened(source) as simulator:
        if isinstance(simulator, Episodes):
            raise InputError("sample needs a problem, an environment or a model. For a log, use read.")
        simulator, acting, _ = with_policy(simulator.starting_from(start), policy, None)
        return gather(simulator.run(acting, budget, seed, with_actions=True))


def gather(run: Run) -> Episodes:
    """All of a run's episodes."""
    whole = run.with_propensities(in_one_piece(run))
    notes = *run.budget.notes(whole.longest_cut), *(run.notes if isinstance(run, KeptRun) else ())
    return replace(whole, notes=notes, are_markov=run.known_markov)


def tabulate(function: Callable[[Any], Any], source: Any) -> TablePolicy:
    """Call a policy once for each state of a source, so that it can take the compiled path, or `DP`.

    This is right only for a function that neither draws random numbers nor remembers anything. The states of a
    `Simulation` are those that turn up in a million steps, half under the function and half under random actions.
    """
    policy = function if isinstance(function, FunctionPolicy) else Policy.from_function(function)
    with opened(source) as world:
        if isinstance(world, Simulator) and world.simulation and not world.is_continuous:
            return tabulated(policy, world, _states_met(world, policy))
        if world.states is None:
            raise InputError("This environment's states cannot be listed. Pass the function itself as the policy.")
        return tabulated(policy, world)


def _states_met(world: Simulator, policy: Policy) -> Labels:
    """Those that turn up under the policy, or under random actions, which a simulation is free to refuse."""
    own = world.run(policy, _SEARCH, 0, with_actions=False).states
    states = set(own)
    with suppress(InputError):
        states.update(world.run(None, _SEARCH, 0, with_actions=False).states)
    return Labels(own.names, sorted(states))
