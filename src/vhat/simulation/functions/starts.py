"""A simulation whose episodes begin in chosen states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.labels import plain
from vhat.data.probabilities import normalised, numbers
from vhat.errors import InputError
from vhat.simulation.functions.rows import fetched, parts_of
from vhat.simulation.functions.rules import rules_of
from vhat.simulation.functions.simulation import Simulation


def starting_from(simulation: Simulation, start: Any) -> Simulation:
    """`start` is a state, or a dict of states and their probabilities."""
    shares = start if isinstance(start, Mapping) else {plain(start): 1.0}
    example = rules_of(simulation, compiled=False).state
    for state in shares:
        if not _is_like(state, example):
            raise InputError(f"start names {state!r}, but the states are like {example!r}. Give one with such parts.")
    chances = numbers(list(shares.values()), "The probabilities of start")
    bounds = normalised(chances, np.array([0, len(chances)]), lambda _: "start").cumsum()[:-1]
    states = np.array([parts_of(state) for state in shares])

    def reset(rng: np.random.Generator) -> Any:
        return fetched(states, int(np.searchsorted(bounds, rng.random(), side="right")), example)

    return replace(simulation, reset=reset)


def _is_like(state: Any, example: Any) -> bool:
    parts, wanted = parts_of(state), parts_of(example)
    if len(parts) != len(wanted) or not all(isinstance(part, int | float | np.number) for part in parts):
        return False
    return all(np.isfinite(part) and type(like)(part) == part for part, like in zip(parts, wanted, strict=True))
