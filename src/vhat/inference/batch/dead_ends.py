"""The states of a table from which the data lead to no end."""

from functools import partial

import numpy as np

from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.batch.equations import Equations
from vhat.inference.passes import summarised
from vhat.inference.visits import Layout, Rule
from vhat.numerics.graph import leading_to, on_cycles
from vhat.runtime.kernels import Flags

_FEW = 0.01
"""States that the data never leave are put down to chance if they hold at most this share of the steps."""


def dead_ends(experience: Experience, layout: Layout, question: Question, strict: bool) -> tuple[Flags, Flags]:
    """The cells that have no value, and those that never end but are worth 0 because they earn nothing.

    A cell has no value if every path through the data leads to a state with no step of its own, or,
    without discounting, into a loop that earns rewards. With `strict`, many steps in such loops are an error.
    """
    (steps,), _ = summarised(experience, layout, partial(Equations, layout, Question(), Rule(lam=0.0)))
    graph, cyclic = steps.matrix, on_cycles(steps.matrix)
    harmless = cyclic & ~leading_to(graph, steps.sums.total != 0) if question.needs_an_end else cyclic
    dead = ~leading_to(graph, steps.exits | harmless)
    trapped = (dead & cyclic)[: layout.states]
    weight = steps.sums.weight[: layout.states]
    if strict and weight[trapped].sum() > _FEW * weight.sum():
        state = experience.states[np.argmax(weight * trapped)]
        limit = experience.model and experience.model.max_steps
        horizon = f"horizon={limit} for the score within the time limit" if limit else "a horizon"
        remedy = f"a gamma below 1, or {horizon}"
        if experience.time_unit:
            remedy = 'a horizon such as "12 months", or a discount such as "10%/year"'
        raise InputError(
            f"No episode gets from the state {state!r} to an end, and rewards keep coming, so with gamma = 1 these "
            f"data give it no finite value. Use {remedy}, or gather episodes that do end."
        )
    return dead, steps.endless & ~dead & question.needs_an_end
