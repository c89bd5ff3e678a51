"""Train an agent on a model, or on a log."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from vhat.control import loops
from vhat.control.behavior import counts_of, final_states, start_shares
from vhat.control.chunks import Lessons, Pauses, in_chunks
from vhat.control.method import Control
from vhat.control.solution import Solution
from vhat.control.training import Training
from vhat.data.chain import Chain
from vhat.data.episodes import Episodes
from vhat.data.model import Model
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.stepwise.initial import initial_values
from vhat.numerics.policy_tables import as_shares
from vhat.runtime.kernels import Flags, Integers
from vhat.simulation.alias import Word
from vhat.simulation.budget import ENDLESS_LENGTH, Budget
from vhat.simulation.dynamics import Dynamics
from vhat.targets.returns import lambda_returns
from vhat.targets.steps import state_steps


def on_model(
    method: Control, model: Model, question: Question, budget: Budget, seed: int, pauses: Pauses | None = None
) -> Solution:
    initial = np.where(available_actions(model), initial_values(method.init, model.states, model.actions), -np.inf)
    training = Training(method.for_simulator(), question, initial, seed)
    returns, steps, notes = lessons_of_model(training, model, budget, pauses, may_cut=training.method is not method)
    starts, ends = starts_and_ends(model)
    solution = training.solution(model.states, model.actions, slice(None), starts, ends, returns, steps)
    return replace(solution, model=model).noting(*notes)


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


def lessons_of_model(
    training: Training, model: Model, budget: Budget, pauses: Pauses | None = None, may_cut: bool = False
) -> Lessons:
    """`may_cut` gives long episodes a time limit, even where all are sure to end."""
    exploring = np.empty(0, np.uint32)
    if training.needs.exploring_starts or not budget.max_steps:
        anywhere = Chain(model, None)
        if training.question.needs_an_end:
            anywhere.require_finite_values()
        if training.needs.exploring_starts:
            exploring = np.flatnonzero(anywhere.reachable).astype(np.uint32)
        if (
            training.needs.exploring_starts or may_cut or anywhere.may_never_end
        ):  # A greedy policy may go round for ever.
            budget = (
                budget.settled(ENDLESS_LENGTH) if training.needs.exploring_starts else budget.for_endless_episodes()
            )

    settings = training.rule, training.agent, training.memory(budget.limit), Dynamics.of(model), exploring
    return in_chunks(partial(loops.on_model, *settings), training, budget, pauses)


def on_log(
    method: Control, log: Episodes, question: Question, budget: Budget, mask: Flags | None, seed: int
) -> Solution:
    """One pass over the log, or as many as the budget asks for. The policy is greedy, however thin the log."""
    actions = question.actions_of(log)
    assert actions is not None
    counts = counts_of(log)
    taken, frequencies = counts > 0, as_shares(counts)
    # The log cannot correct the value of an action that it never takes, so that counts only if `init` gives one.
    available = taken | ~taken.any(axis=1, keepdims=True) | (not np.isscalar(method.init))
    if mask is not None:
        if (taken & ~mask).any():
            state = log.states[(taken & ~mask).any(axis=1).argmax()]
            raise InputError(f"The log takes an action that the mask forbids, in the state {state!r}. Allow it.")
        available &= mask | ~mask.any(axis=1, keepdims=True)
    training = Training(
        method, question, np.where(available, initial_values(method.init, log.states, actions), -np.inf), seed
    )
    if training.needs.exploring_starts:
        raise InputError("Exploring starts need a model, since a log's episodes have begun. Use off_policy=True.")

    memory, rng, returns, steps = training.memory(int(log.lengths.max())), np.random.default_rng(seed), [], 0
    budget = budget if budget.total else replace(budget, episodes=len(log))
    episodes, zeros = 0, np.zeros(2 * len(log.states))
    for part in cycle(list(log.parts())):
        chunk = budget.within(part()[: (budget.episodes or 1 << 62) - episodes], steps if budget.steps else episodes)
        if not chunk:
            break
        arrays = (
            chunk.state_codes,
            chunk.action_codes,
            chunk.rewards,
            frequencies.ravel()[chunk.pair_codes()] if chunk.propensities is None else chunk.propensities.copy(),
            chunk.offsets,
            chunk.ended,
        )
        loops.on_log(
            training.rule,
            training.agent,
            memory,
            *arrays,
            _drawn_finals(log, chunk, rng),
            episodes,
            Word(rng.integers(1 << 62)),
        )
        returns.append(lambda_returns(state_steps(chunk, question), zeros, 1.0)[chunk.offsets[:-1]])
        episodes, steps = episodes + len(chunk), steps + chunk.steps
    ends = final_states(log, ended=True)
    solution = training.solution(
        log.states, actions, slice(None), start_shares(log), ends, np.concatenate(returns), steps
    )
    note = f"{method} learns the log's own values, so this policy is only one step of improvement."
    return solution.noting(*[note] * training.needs.on_policy)


def _drawn_finals(log: Episodes, chunk: Episodes, rng: np.random.Generator) -> Integers:
    """Where each episode stopped. One that is only known to have gone on leads where some other step did."""
    final, size = chunk.stops.copy(), len(log.states)
    if log.onward is not None:
        unknown = final >= size
        sources = final[unknown] - size
        passed = np.append(0, log.onward.shares.cumsum())
        found = passed.searchsorted(passed[log.onward.offsets[sources]] + rng.random(len(sources)), "right") - 1
        final[unknown] = log.onward.states[np.minimum(found, log.onward.offsets[sources + 1] - 1)]
    return final
