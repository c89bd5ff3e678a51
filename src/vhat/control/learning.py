"""Train an agent on a model, or on a log."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from vhat.control import loops
from vhat.control.behavior import counts_of, final_states, start_shares
from vhat.control.chunks import Pauses, in_chunks
from vhat.control.method import Control
from vhat.control.solution import Solution
from vhat.control.training import Training, TrainingRun
from vhat.data.chain import Chain
from vhat.data.episodes import Episodes
from vhat.data.model import Model
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.stepwise.initial import initial_values
from vhat.numerics.policy_tables import as_shares
from vhat.runtime.kernels import Flags, Floats, Integers
from vhat.simulation.alias import Word
from vhat.simulation.budget import ENDLESS_LENGTH, Budget
from vhat.simulation.dynamics import Dynamics
from vhat.targets.returns import lambda_returns
from vhat.targets.steps import state_steps


def on_model(
    method: Control, model: Model, question: Question, budget: Budget, seed: int, pauses: Pauses | None = None
) -> Solution:
    """Learn from episodes that are drawn from a model."""
    initial = np.where(available_actions(model), initial_values(method.init, model.states, model.actions), -np.inf)
    training = Training(method.for_simulator(), question, initial, seed)
    run = train_on_model(training, model, budget, pauses, may_cut=training.method is not method)
    starts, ends = starts_and_ends(model)
    solution = training.solution(model.states, model.actions, slice(None), starts, ends, run)
    return replace(solution, model=model).noting(*run.notes)


def available_actions(model: Model) -> Flags:
    """What can be done in each state that is seen."""
    available = np.ones((len(model.states), len(model.actions)), bool)
    np.logical_and.at(available, model.observed[~model.terminal], model.available[~model.terminal])
    if not available.any(axis=1).all():
        raise InputError("States that look alike have no available action in common. Give them one.")
    return available


def starts_and_ends(model: Model) -> tuple[Any, Flags]:
    """For each state that is seen, the chance of starting in it, and whether it only ends episodes."""
    return model.by_observation(model.start), model.by_observation(~model.only_ends) == 0


def train_on_model(
    training: Training, model: Model, budget: Budget, pauses: Pauses | None = None, may_cut: bool = False
) -> TrainingRun:
    """Run the compiled loop. `may_cut` gives long episodes a time limit, even where all are sure to end."""
    first_states = np.empty(0, np.uint32)
    if training.needs.exploring_starts or not budget.max_steps:
        uniform = Chain(model, None)
        if training.question.needs_an_end:
            uniform.require_finite_values()
        # A greedy policy may go round for ever, so episodes need a time limit.
        if training.needs.exploring_starts:
            first_states = np.flatnonzero(uniform.reachable).astype(np.uint32)
            budget = budget.settled(ENDLESS_LENGTH)
        elif may_cut or uniform.may_never_end:
            budget = budget.for_endless_episodes()
    settings = training.rule, training.agent, training.memory(budget.limit), Dynamics.of(model), first_states
    return in_chunks(partial(loops.on_model, *settings), training, budget, pauses)


def on_log(
    method: Control, log: Episodes, question: Question, budget: Budget, mask: Flags | None, seed: int
) -> Solution:
    """One pass over the log, or as many as the budget asks for. The policy is greedy, however thin the log."""
    actions = question.actions_of(log)
    assert actions is not None
    counts = counts_of(log)
    available = _available_in_log(log, counts > 0, mask, has_own_init=not np.isscalar(method.init))
    initial = np.where(available, initial_values(method.init, log.states, actions), -np.inf)
    training = Training(method, question, initial, seed)
    if training.needs.exploring_starts:
        raise InputError("Exploring starts need a model, since a log's episodes have begun. Use off_policy=True.")
    run = _train_on_log(
        training, log, as_shares(counts), budget if budget.total else replace(budget, episodes=len(log))
    )
    solution = training.solution(
        log.states, actions, slice(None), start_shares(log), final_states(log, ended=True), run
    )
    if training.needs.on_policy:
        return solution.noting(f"{method} learns the log's own values, so this policy is only one step of improvement.")
    return solution


def _available_in_log(log: Episodes, taken: Flags, mask: Flags | None, has_own_init: bool) -> Flags:
    """A log cannot correct the value of an action that it never takes. So only `init` can bring one in."""
    available = taken | ~taken.any(axis=1, keepdims=True) | has_own_init
    if mask is None:
        return available
    forbidden = (taken & ~mask).any(axis=1)
    if forbidden.any():
        state = log.states[forbidden.argmax()]
        raise InputError(f"The log takes an action that the mask forbids, in the state {state!r}. Allow it.")
    return available & (mask | ~mask.any(axis=1, keepdims=True))


def _train_on_log(training: Training, log: Episodes, frequencies: Floats, budget: Budget) -> TrainingRun:
    """Replay the log until the budget is spent. The actions' `frequencies` stand in for missing propensities."""
    learner = training.rule, training.agent, training.memory(int(log.lengths.max()))
    rng, no_values = np.random.default_rng(training.seed), np.zeros(2 * len(log.states))
    returns, episodes, steps = [], 0, 0
    for part in cycle(list(log.parts())):
        chunk = part()[: budget.episodes - episodes] if budget.episodes else part()
        chunk = budget.within(chunk, steps if budget.steps else episodes)
        if not chunk:
            break
        chances = frequencies.ravel()[chunk.pair_codes()] if chunk.propensities is None else chunk.propensities.copy()
        by_step = chunk.state_codes, chunk.action_codes, chunk.rewards, chances
        by_episode = chunk.offsets, chunk.ended, _drawn_finals(log, chunk, rng)
        loops.on_log(*learner, *by_step, *by_episode, episodes, Word(rng.integers(1 << 62)))
        returns.append(lambda_returns(state_steps(chunk, training.question), no_values, 1.0)[chunk.offsets[:-1]])
        episodes += len(chunk)
        steps += chunk.steps
    return TrainingRun(np.concatenate(returns), steps)


def _drawn_finals(log: Episodes, chunk: Episodes, rng: np.random.Generator) -> Integers:
    """The state in which each episode stopped. Where the log does not show it, it is drawn from `log.onward`."""
    final, size = chunk.stops.copy(), len(log.states)
    if log.onward is not None:
        unknown = final >= size
        sources = final[unknown] - size
        passed = np.append(0, log.onward.shares.cumsum())
        found = passed.searchsorted(passed[log.onward.offsets[sources]] + rng.random(len(sources)), "right") - 1
        final[unknown] = log.onward.states[np.minimum(found, log.onward.offsets[sources + 1] - 1)]
    return final
