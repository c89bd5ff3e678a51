"""Join a source, a target policy and a behaviour policy into a `Study`."""

from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.named_parts import NamedParts
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.off_policy.policies import Study
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs.policies import as_policy
from vhat.verbs.sample import gather, table_of

_CALLS_FOR_A_STATE = 20


class Gathered:
    """Episodes under a behaviour policy: a log as it is, or a simulator's, which are kept in memory."""

    def __init__(self, world: Episodes | Simulator, behavior: Any, budget: Budget, seed: Any) -> None:
        self.world, self.known_markov = world, False
        if isinstance(world, Episodes):
            if world.actions is None:
                raise InputError("An off-policy estimate needs the log's actions. Name their column with action.")
            self.log, self.model = world, None
            self.behavior = None if behavior is None else self.table(behavior)
            return
        acting = as_policy(behavior, world)
        run = world.run(acting, budget, seed, with_actions=True)
        self.log, self.model, self.known_markov = gather(run), run.model, run.known_markov
        hides_its_chances = isinstance(acting, FunctionPolicy) and not acting.probabilities
        self.behavior = None if hides_its_chances else self.table(behavior)

    def study(self, policy: Any, question: Question) -> Study:
        """None is the log's own policy or, on a simulator, the problem's own or else the uniform one."""
        target = None if policy is None and self.world is self.log else self.table(policy)
        return Study.of(self.log, question, target, self.behavior, self.model, self.known_markov)

    def table(self, policy: Any) -> TablePolicy:
        if self.log.actions is None:
            raise InputError("This environment's actions have no fixed size. Wrap it to give them one.")
        found: Policy | None = as_policy(policy, self.world)
        if isinstance(found, TablePolicy):
            return found
        if isinstance(found, FunctionPolicy):
            return _tabulated(found, self.log, self.log.actions)
        if found is not None:
            raise InputError("A policy that depends on the steps left cannot be judged from another's episodes.")
        states, actions = self.log.states, self.log.actions
        weights = np.ones((len(states), len(actions)))
        if self.model:
            weights[self.model.observed] = self.model.available
        return TablePolicy(states, actions, weights / np.maximum(weights.sum(axis=1, keepdims=True), 1))


def _tabulated(policy: FunctionPolicy, log: Episodes, actions: Labels) -> TablePolicy:
    """Weights need the chance of each logged action, which only a function that always answers alike can give."""
    visits = np.bincount(log.state_codes, minlength=len(log.states))
    visits[log.final[~log.ended]] += 1
    states = [log.states[code] for code in np.flatnonzero(visits)]
    if len(log.states.names) > 1:
        states = [NamedParts.of(state, log.states.names) for state in states]
    table = table_of(policy, states, actions)
    for calls in range(1, _CALLS_FOR_A_STATE):
        again = table_of(policy, states[: max(len(states) // calls**2, 50)], actions)
        own = np.array([table.actions.find(action) for action in again.actions], float)
        rows = table.probabilities[: len(again.states)]
        if policy.reset or np.isnan(own).any() or not np.allclose(rows[:, own.astype(int)], again.probabilities):
            raise InputError(
                "This policy is random or keeps state, so the chance that it would take a logged action is unknown. "
                "Give its probabilities for each state, as a table or with Policy.from_function(f, probabilities=True)."
            )
    return table
