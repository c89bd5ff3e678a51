"""Episodes as runs of a task that never ends."""

from dataclasses import replace

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.labels import ONE_STATE
from vhat.data.shards import Sharded, View, edited
from vhat.errors import InputError


def as_runs(experience: Experience) -> Experience:
    """Every episode is cut in a state that it shows, and counts toward the start. One that ends is an error."""
    return _described(edited(experience, _as_runs), onward=None)


def in_one_state(runs: Experience) -> Experience:
    """The runs with no state told from another."""
    return _described(edited(runs, Episodes.as_one_state), states=ONE_STATE, model=None, known_markov=False)


def has_ends(what: str) -> InputError:
    return InputError(
        f"average=True is for a task that never ends, but {what}. Leave out average for the return of an episode. "
        "If a log's episodes were only cut, mark them with truncated."
    )


def _as_runs(chunk: Episodes) -> Episodes:
    if chunk.marks_ends and chunk.ended.any():
        raise has_ends("some of these episodes end")
    stop_is_hidden = chunk.final < 0 if chunk.went_on is None else (chunk.final < 0) | chunk.went_on
    if stop_is_hidden.any():
        chunk = chunk.shortened(chunk.lengths - stop_is_hidden)
    return replace(chunk, ended=np.zeros(len(chunk), bool), went_on=None, began=None)


def _described(view: Experience, **facts: object) -> Experience:
    """Set attributes, such as the states, on a view that was just made and on its source."""
    assert isinstance(view, View)
    for each in (view, view.source) if isinstance(view, Sharded) else (view,):
        vars(each).update(facts)
    return view
