"""Cut episodes that stop where nothing says what would have followed. They are cut at their last usable state."""

from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.shards import edited
from vhat.errors import InputError, listing, plural
from vhat.runtime.kernels import Flags


def cut_before(experience: Experience, unusable: Flags) -> Experience:
    """The experience without the steps from which a cut episode goes on only through unusable stops."""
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
