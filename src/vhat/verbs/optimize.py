"""The verb `optimize`."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from vhat.control import learning, live, simulated
from vhat.control.average_reward import best_on_average
from vhat.control.from_log import LogLearner
from vhat.control.growing_table import GrowingTable
from vhat.control.method import Control
from vhat.control.moves import Mover
from vhat.control.optimal import optimal
from vhat.control.semi_gradient import require_linear
from vhat.control.solution import Solution, exact_worth
from vhat.control.with_features import FeatureTraining
from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.policy import TablePolicy
from vhat.data.probabilities import numbers
from vhat.data.question import Question
from vhat.errors import InputError, flag
from vhat.features.encoder import Encoder
from vhat.features.kinds import Features
from vhat.inference.possible import ENOUGH_EPISODES, RewardKind
from vhat.methods.batch_td import BatchTD
from vhat.methods.dp import DP
from vhat.methods.method import Method
from vhat.results.source import LogTerms
from vhat.runtime.kernels import Flags
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.simulation.functions.env import SimulationEnv
from vhat.simulation.simulator import Simulator, seeds
from vhat.verbs.fresh_episodes import played_worth
from vhat.verbs.held_out import held_out_worth
from vhat.verbs.sources import discount, opened, own_features, refuse_continuous, refuse_for_a_log


@recorded
def optimize(
    source: Any,
    *,
    method: Method,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    horizon: int | None = None,
    average: bool = False,
    mask: Any = None,
    features: Any = None,
    seed: int | None = None,
) -> Solution:
    """Find the best policy: by learning, with `DP` from a model, or with `BatchTD` from a log.

    From a log, the policy acts as the log did wherever the evidence for a change is thin.
    The solution's `value` says what the policy really earns.

    Args:
        episodes, steps: how much to learn from. By default, 10,000 simulated episodes or one pass over a log.
        mask: which actions are available: a (states, actions) array, a function of the state, or `"info"` for
            what a live environment gives as ``info["action_mask"]``.
        features: as in `evaluate`, for semi-gradient `Sarsa`, `ExpectedSarsa` or `QLearning` on a simulator.

    The other arguments are those of `evaluate`.
    """
    if not isinstance(method, Control | DP) and not (isinstance(method, BatchTD) and not method.lam):
        raise InputError(
            f"optimize needs a control method such as vhat.QLearning(), DP, or BatchTD on a log, not {method!r}."
        )
    if flag("average", average) and (not isinstance(method, DP) or method.sweeps is not None or features is not None):
        raise InputError("With average=True, optimize needs a model and vhat.DP(), with no sweeps or features.")
    budget, (own_seed, fresh_seed) = Budget(episodes, steps, max_steps), seeds(seed)
    with opened(source) as world:
        own_gamma = 1.0 if average and gamma is None else discount(gamma, world)
        question = Question(own_gamma, horizon, "actions", average=average)
        if isinstance(world, Episodes):
            refuse_for_a_log(start=start, max_steps=max_steps, features=features)
            return _from_log(world, method, question, budget, mask, own_seed)
        world = world.starting_from(start)
        if features is not None:
            budget = budget.settled(world.time_limit)
            encoder = _encoder(world, own_features(features, world.model))
            training = FeatureTraining(
                require_linear(method), encoder, _listed_actions(world), question, budget, own_seed
            )
            if world.model is not None and not isinstance(mask, str):
                return training.on_model(_masked(world.model, mask))
            if mask is not None:
                raise InputError(
                    "With features, a mask needs a model, and must be a table or a function. Leave it out."
                )
            return _judged(training.on_simulator(world), source, world, budget, fresh_seed)
        refuse_continuous(world)
        if isinstance(method, BatchTD):
            raise InputError("BatchTD plans from a log. On a simulator use DP, or sample a log first.")
        if isinstance(method, Control) and (world.model is None or (isinstance(mask, str) and world.env)):
            budget = budget.settled(world.time_limit)
            return _judged(_live(world, method, question, budget, mask, own_seed), source, world, budget, fresh_seed)
        model = world.known_model("DP")
        question.actions_of(model)
        model = _masked(model, mask)
        if isinstance(method, Control):
            return learning.on_model(method, model, question, budget.settled(world.time_limit), own_seed)
        plan = best_on_average if average else optimal
        policy, estimate = plan(method, model, question)
        judge = None
        if method.sweeps is not None and isinstance(policy, TablePolicy):
            judge = partial(exact_worth, model, policy, question)
        return Solution(policy, estimate, np.empty(0), model, judge, is_optimal=method.sweeps is None)


def _from_log(log: Episodes, method: Method, question: Question, budget: Budget, mask: Any, seed: int) -> Solution:
    if isinstance(method, DP):
        raise InputError("DP needs a known model, and a log has none. BatchTD plans on the one that it suggests.")
    actions = question.actions_of(log)
    assert actions is not None
    table = None if mask is None else _mask_table(mask, log.states, actions)
    if not isinstance(method, Control):
        refuse_for_a_log(episodes=budget.episodes, steps=budget.steps)
    learner = LogLearner.of(log, method if isinstance(method, Control) else None, question, budget, table, seed)
    solution, found = learner.solution(log)
    is_chance = len(log) >= ENOUGH_EPISODES and RewardKind.of(log).pays_one_at_most
    estimate = replace(solution.estimate, log_terms=LogTerms.of(log), unit=log.reward_unit, pays_one_at_most=is_chance)
    return replace(solution, estimate=estimate, judge=partial(held_out_worth, learner, log, found.policy))


def _judged(solution: Solution, source: Any, world: Simulator, budget: Budget, seed: int) -> Solution:
    """For a policy that was learned by stepping. Its value comes from the model if there is one, or else from play."""
    policy, estimate = solution.policy, solution.estimate
    if world.model is not None:
        return replace(solution, judge=partial(exact_worth, world.model, policy, estimate.question))
    if isinstance(world.env, SimulationEnv):  # Unlike the source, it begins where `start` asked.
        source = world.env
    return replace(solution, judge=partial(played_worth, source, policy, estimate, budget.max_steps, seed))


def _masked(model: Model, mask: Any) -> Model:
    return model if mask is None else model.restricted(_mask_table(mask, model.states, model.actions))


def _live(world: Simulator, method: Control, question: Question, budget: Budget, mask: Any, seed: int) -> Solution:
    states, actions = world.members(), _listed_actions(world)

    @cache
    def whole_mask() -> Flags:
        assert states.known is not None
        return _mask_table(mask, states.known, actions)

    def available(state: Any, info: Any) -> Any:
        if isinstance(mask, str):
            if mask != "info" or "action_mask" not in info:
                raise InputError('mask="info" needs an environment that gives info["action_mask"]. Give a table.')
            return info["action_mask"]
        if not callable(mask) and states.known is None:
            raise InputError(
                "These states cannot be listed, so a table cannot be their mask. Give a function of the state."
            )
        if states.known is None or callable(mask):
            return _mask_table(mask, Labels(states.names, [state]), actions)[0]
        return whole_mask()[states.known.find(state)]

    table = GrowingTable(method, states, actions, question, None if mask is None else available, seed)
    if (rules := world.rules()) and rules.is_compiled:
        return simulated.with_a_table(table, Mover.of(rules), budget)
    solution = live.with_a_table(table, world.env, budget)
    return solution.noting(*rules.notes) if rules else solution


def _encoder(world: Simulator, features: Any) -> Encoder:
    if world.states:
        return Encoder.of(features, world.states)
    members = world.members()
    if isinstance(features, Features):
        bounds = (np.ravel(getattr(members.space, end, np.full(len(members.names), np.nan))) for end in ("low", "high"))
        features = features.spanning(*(np.where(np.abs(each.astype(float)) < 1e18, each, np.nan) for each in bounds))
    elif not callable(features):
        raise InputError("This environment's states cannot be listed, so features must be Tiles or a function.")
    return Encoder(features, len(members.names))


def _listed_actions(world: Simulator) -> Labels:
    if world.actions is None:
        raise InputError("Learning a policy needs a Discrete action space. Wrap the environment to give it one.")
    return world.actions


def _mask_table(mask: Any, states: Labels, actions: Labels) -> Flags:
    table = numbers([mask(state) for state in states] if callable(mask) else mask, "The entries of mask")
    if table.shape != (len(states), len(actions)):
        raise InputError(
            f"mask has shape {table.shape}. Give one of ({len(states)}, {len(actions)}), or a function of the state."
        )
    return table != 0
