"""Train an agent on an environment that has to be stepped, or on a vector of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vhat.control import loops
from vhat.control.method import Control
from vhat.control.solution import Solution
from vhat.control.training import Training
from vhat.data.labels import Labels
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.stepwise.initial import initial_values, known_part
from vhat.runtime.kernels import bound
from vhat.runtime.progress import progress
from vhat.simulation.budget import Budget
from vhat.simulation.copies import Copies
from vhat.simulation.spaces import Members

_MOST_UNLISTED_CELLS = 1 << 23

Mask = Callable[[Any, Any], Any]
"""From a state's label and the environment's `info` on first reaching it, which actions are available."""


def on_env(
    method: Control,
    env: Any,
    states: Members,
    actions: Labels,
    question: Question,
    budget: Budget,
    mask: Mask | None,
    seed: int,
) -> Solution:
    size = len(states.known) if states.known else _MOST_UNLISTED_CELLS // len(actions)
    training = Training(method, question, np.zeros((size, len(actions))), seed)
    if training.needs.exploring_starts:
        raise InputError("Exploring starts need a model, since a live environment cannot be placed. Use epsilon.")
    rule, agent, options = training.rule, training.agent, list(actions)
    listed = initial_values(method.init, states.known, actions) if states.known else None
    first = states.known[0] if states.known else 0
    copies = Copies(env, seed, budget)
    encode = states.encoder(copies.observations[0])

    def number(observation: Any, copy: int) -> int:
        known, state = len(states.labels), encode(observation)
        if state == known:
            if state == size:
                raise InputError(f"The environment has over {size:,} states, too many for a table. Use features.")
            label = Labels(states.names, [states.labels[state]])
            own = (
                initial_values(known_part(method.init, label), label, actions)[0]
                if listed is None
                else listed[label[0] - first]
            )
            allowed = np.asarray(mask(label[0], copies.info(copy)) if mask else True, bool)
            if allowed.shape not in ((), own.shape):
                raise InputError(f"The mask has {allowed.size} entries for {len(own)} actions. Give one for each.")
            agent.q[state] = np.where(allowed | ~allowed.any(), own, -np.inf)
        return state

    first_action = bound(loops.first_action, agent)
    on_step = [bound(loops.on_step, rule, agent, training.memory(budget.limit)) for _ in range(copies.count)]
    here, chosen, totals = [0] * copies.count, [0] * copies.count, [0.0] * copies.count
    returns: list[float] = []
    starts, ends, draw = np.zeros(size), np.zeros(size, bool), seed
    with progress("Learning", budget.total) as advance:
        while copies.steps_left and len(returns) != budget.episodes:
            for copy in copies.starting:
                here[copy], totals[copy], draw = number(copies.observations[copy], copy), 0.0, draw + 2
                chosen[copy] = first_action(here[copy], len(returns) + 1, draw)
                starts[here[copy]] += 1
            for copy, age, observation, reward, ended, last in copies.step([options[action] for action in chosen]):
                if not math.isfinite(reward):
                    raise InputError(
                        f"The environment paid {reward} in the state {states.labels[here[copy]]!r}. Make it finite."
                    )
                to, draw = number(observation, copy), draw + 2
                transition = here[copy], chosen[copy], reward, to, ended, last, age
                here[copy], chosen[copy] = to, on_step[copy](*transition, len(returns) + 1, draw)
                totals[copy] += question.gamma**age * reward
                if last and len(returns) != budget.episodes:
                    ends[to] |= ended
                    returns.append(totals[copy])
                    advance(age + 1 if budget.steps else 1)

    labels, codes = states.in_order()
    rows = np.full(len(labels), min(len(codes), size - 1))  # States that were never seen share a blank row.
    rows[codes] = np.arange(len(codes))
    return training.solution(
        labels, actions, rows, starts[rows] / starts.sum(), ends[rows], np.array(returns), copies.steps
    )
