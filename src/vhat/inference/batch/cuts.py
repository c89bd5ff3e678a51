"""Cut episodes that stop where the data cannot say what would have followed."""

from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.data.shards import edited
from vhat.errors import InputError, listing, plural
from vhat.inference.batch.equations import Equations
from vhat.inference.batch.visits import Layout, Rule
from vhat.inference.passes import summarised
from vhat.numerics.graph import leading_to, on_cycles
from vhat.runtime.kernels import Flags

_FEW = 0.01
"""States that the data never leave are put down to chance if they hold at most this share of the steps."""


def dead_ends(experience: Experience, layout: Layout, question: Question, strict: bool) -> tuple[Flags, Flags]:
    """The cells that have no value, and those that never end but are worth 0 because they earn nothing.

    A cell has no value if every path through the data leads to a state with no step of its own, or,
    without discounting, into a loop that earns rewards. With `strict`, many steps in such loops are an error.
    """
    (steps,), _ = summarised(experience, layout, partial(Equations, layout, 1.0, Rule(lam=0.0)))
    graph, cyclic = steps.matrix, on_cycles(steps.matrix)
    harmless = cyclic & ~leading_to(graph, steps.sums.total != 0) if question.needs_an_end else cyclic
    dead = ~leading_to(graph, steps.exits | harmless)
    trapped = (dead & cyclic)[: layout.states]
    weight = steps.sums.weight[: layout.states]
    if strict and weight[trapped].sum() > _FEW * weight.sum():
        state = experience.states[np.argmax(weight * trapped)]
        limit = experience.model and experience.model.max_steps
        horizon = f"horizon={limit} for the score within the time limit" if limit else "a horizon"
        raise InputError(
            f"No episode gets from the state {state!r} to an end, and rewards keep coming, so with gamma = 1 these "
            f"data give it no finite value. Use a gamma below 1, or {horizon}, or gather episodes that do end."
        )
    return dead, steps.endless & ~dead & question.needs_an_end


def cut_before(experience: Experience, unusable: Flags) -> Experience:
    """The experience, with each episode that was cut in an unusable cell cut at its last usable state."""
    return edited(experience, partial(_cut_before, unusable))


def _cut_before(unusable: Flags, chunk: Episodes) -> Episodes:
    moved = ~chunk.ended & unusable[chunk.stops]
    if not moved.any():
        return chunk
    usable = np.where(unusable[chunk.state_codes], 0, np.arange(chunk.steps))
    last = np.maximum.reduceat(usable, chunk.offsets[:-1])
    return chunk.shortened(np.where(moved, np.maximum(last - chunk.offsets[:-1], 0), chunk.lengths))


def note(experience: Experience, stopped_in: Flags, steps_lost: int) -> str:
    """Say what `cut_before` left out."""
    codes = np.unique(np.flatnonzero(stopped_in) % len(experience.states))
    states = listing(map(experience.states.__getitem__, codes), 3)
    return (
        f"Some episodes were cut in states whose value the data cannot give ({states}), "
        f"so they were cut earlier, which left out {plural(steps_lost, 'step')}."
    )


def nothing_left() -> InputError:
    return InputError(
        "Every episode was cut in a state about which the data say nothing, so no return can be completed. "
        "Mark the ends with terminated or terminal, or gather longer episodes."
    )
