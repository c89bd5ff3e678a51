"""Run a compiled loop a chunk of steps at a time, so that Ctrl-C and the progress bar work."""

from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

import numpy as np

from vhat.control import loops
from vhat.control.training import Training, TrainingRun
from vhat.runtime.kernels import Floats
from vhat.runtime.progress import progress
from vhat.simulation.alias import TICK, Word
from vhat.simulation.budget import Budget

_FIRST_STEPS = 1 << 8
_EPISODES_AT_A_TIME = 1 << 16
_SECONDS = 0.02
"""Chunks grow until one takes this long. What is learned does not depend on where they stop."""


class Pauses(NamedTuple):
    """After each of these rising numbers of `episodes`, `visit` is shown the action values."""

    episodes: list[int]
    visit: Callable[[Floats], None]


def in_chunks(
    loop: Callable[..., tuple[int, int]], training: Training, budget: Budget, pauses: Pauses | None = None
) -> TrainingRun:
    """Call a loop until the budget is spent. `loop` takes the arguments of `loops.on_model` from `counter` on."""
    place, earned = np.zeros(loops.PLACES, np.int64), np.zeros(3)
    most_steps, most_episodes = budget.most_steps, budget.most_episodes
    returns, chunk_returns = [], np.empty(_EPISODES_AT_A_TIME)
    taken, chunk_size = 0, _FIRST_STEPS
    stops = pauses.episodes[::-1] if pauses else []
    with progress("Learning", budget.total) as advance:
        while taken < most_steps and place[loops.EPISODES] < most_episodes:
            until = stops[-1] if stops else most_episodes
            steps = min(chunk_size, most_steps - taken)
            room = chunk_returns[: until - place[loops.EPISODES]]
            # Each step takes five draws, so the counter does not depend on where chunks stop.
            counter = Word((training.seed + 5 * taken * int(TICK)) % 2**64)
            began = perf_counter()
            done, finished = loop(counter, place, earned, budget.limit, steps, taken + steps == most_steps, room)
            if done == chunk_size and perf_counter() - began < _SECONDS:
                chunk_size *= 4
            if done:
                training.check_weights()
            budget.check_cut(place[loops.LONGEST_CUT])
            returns.append(chunk_returns[:finished].copy())
            taken += done
            if pauses and stops and place[loops.EPISODES] == until:
                stops.pop()
                pauses.visit(training.agent.q)
            advance(done if budget.steps else finished)
    return TrainingRun(np.concatenate(returns), taken, budget.notes(int(place[loops.LONGEST_CUT])))
