"""Train an agent on an environment that has to be stepped, or on a vector of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vhat.control import loops
from vhat.control.growing_table import GrowingTable
from vhat.control.solution import Solution
from vhat.control.training import Training, TrainingRun
from vhat.data.labels import Labels
from vhat.errors import InputError
from vhat.runtime.kernels import bound
from vhat.runtime.progress import progress
from vhat.simulation.budget import Budget
from vhat.simulation.copies import Copies

_STEPS_BETWEEN_CHECKS = 1 << 14


def with_a_table(table: GrowingTable, env: Any, budget: Budget) -> Solution:
    """Learn a table of action values, with a row for each state that turns up."""
    states, copies = table.states, Copies(env, table.training.seed, budget)
    encode = states.encoder(copies.observations[0])

    def number(observation: Any, copy: int, starts: bool, ended: bool) -> int:
        known, state = len(states.labels), encode(observation)
        if state == known:
            table.open_row(state, copies.info(copy) if table.mask else None)
        if starts:
            table.starts[state] += 1
        if ended:
            table.ends[state] = True
        return state

    return table.solution(train_on_env(table.training, copies, table.actions, number))


def train_on_env(
    training: Training, copies: Copies, actions: Labels, number: Callable[[Any, int, bool, bool], int]
) -> TrainingRun:
    """Step the copies until the budget is spent.

    ``number(observation, copy, starts, ended)`` gives the row of `agent.q` for what a copy observes. The flags say
    whether an episode starts there, and whether one has ended there.
    """
    budget, gamma, options = copies.budget, training.question.gamma, list(actions)
    learners = [training.learner(training.memory(budget.limit)) for _ in range(copies.count)]
    first_action, on_step = bound(loops.first_action, learners[0]), [bound(loops.on_step, each) for each in learners]
    states, chosen, totals = [0] * copies.count, [0] * copies.count, [0.0] * copies.count
    returns: list[float] = []
    # The draws are numbered as in the compiled loop, so a simulation teaches the same whether or not it compiles.
    draw, next_check = 1, _STEPS_BETWEEN_CHECKS
    with progress("Learning", budget.total) as advance:
        while copies.steps_left and len(returns) != budget.episodes:
            for copy in copies.starting:
                states[copy], totals[copy] = number(copies.observations[copy], copy, True, False), 0.0
                chosen[copy] = first_action(states[copy], len(returns) + 1, draw + 3 + (copy << 48))
            for copy, age, observation, reward, ended, last in copies.step([options[action] for action in chosen]):
                if not math.isfinite(reward):
                    raise InputError(f"The environment paid {reward} on reaching {observation!r}. Make it finite.")
                next_state, draw = number(observation, copy, False, ended), draw + 5
                transition = states[copy], chosen[copy], reward, next_state, ended, last, age
                states[copy], chosen[copy] = next_state, on_step[copy](*transition, len(returns) + 1, draw)
                totals[copy] += gamma**age * reward
                if last and len(returns) != budget.episodes:
                    returns.append(totals[copy])
                    advance(age + 1 if budget.steps else 1)
            if copies.steps > next_check:
                training.check_weights()
                next_check += _STEPS_BETWEEN_CHECKS
    training.check_weights()
    return TrainingRun(np.array(returns), copies.steps)
