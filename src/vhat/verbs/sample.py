"""The verbs `sample` and `tabulate`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from vhat.core.episodes import Episodes
from vhat.core.errors import InputError
from vhat.core.experience import read_chunks
from vhat.core.policy import FunctionPolicy, Policy, TablePolicy
from vhat.simulation.budget import Budget
from vhat.verbs.sources import as_policy, opened

MOST_STEPS = 500_000_000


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
    too_many = InputError(
        f"sample keeps every step in memory, and is limited to {MOST_STEPS:,}. Sample in parts with "
        "different seeds, or call evaluate on the simulator, which keeps nothing."
    )
    if min(filter(None, (budget.episodes, budget.steps)), default=0) > MOST_STEPS:
        raise too_many
    with opened(source) as simulator:
        if isinstance(simulator, Episodes):
            raise InputError("sample needs a problem, an environment or a model. For a log, use read.")
        run = simulator.starting_from(start).run(as_policy(policy, simulator), budget, seed, with_actions=True)
        chunks: list[Episodes] = []

        def keep(chunk: Episodes) -> None:
            chunks.append(chunk)
            if sum(kept.steps for kept in chunks) > MOST_STEPS:
                raise too_many

        read_chunks(run, lambda chunk: [partial(keep, chunk)])
    return replace(Episodes.join(chunks), notes=run.budget.notes(run.longest_cut))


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
        outputs = {state: policy(state) for state in states}
        if policy.probabilities:
            if actions is None or any(len(row) != len(actions) for row in outputs.values()):
                raise InputError("The function must return one probability for each of the source's actions.")
            outputs = {state: dict(zip(actions, map(float, row), strict=True)) for state, row in outputs.items()}
        table = TablePolicy.from_dict(outputs)
        return table if actions is None else TablePolicy(world.states, actions, table.over(world.states, actions))
