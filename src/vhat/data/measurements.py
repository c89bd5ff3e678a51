"""Are a log's states or actions measurements, which repeat too seldom for a table?"""

import re

from vhat.data.labels import Labels

_FRACTIONAL = re.compile(r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$")
_MANY = 100
"""More distinct numbers than this are a scale, and no short list of choices."""
_MANY_PARTS = 5
"""A state with this many parts is a description, such as an image, and no place on a grid."""


def rarely_repeats(states: Labels, steps: int) -> bool:
    """Whether nearly every step has a state of its own."""
    return steps >= 20 and len(states) > 0.8 * steps


def fractional_part(labels: Labels) -> str | None:
    """The name of the first part that mostly holds numbers with decimals."""
    some = [labels[code] for code in range(0, len(labels), max(len(labels) // _MANY, 1))]
    for name, column in zip(labels.names, zip(*some, strict=True) if len(labels.names) > 1 else [some], strict=False):
        if 2 * sum(bool(_FRACTIONAL.match(str(value))) for value in column) > len(column):
            return name
    return None


def are_continuous_states(states: Labels, actions: Labels, steps: int) -> bool:
    """Whether they hardly repeat, or are measurements that have under one step for each action."""
    if rarely_repeats(states, steps):
        return len(states) > _MANY or fractional_part(states) is not None
    is_thin = len(states) > _MANY and steps < len(states) * len(actions)
    return is_thin and (len(states.names) >= _MANY_PARTS or fractional_part(states) is not None)


def are_continuous_actions(actions: Labels, steps: int) -> bool:
    """Whether they are numbers with decimals, and too many for a list of choices."""
    return (len(actions) > _MANY or rarely_repeats(actions, steps)) and fractional_part(actions) is not None
