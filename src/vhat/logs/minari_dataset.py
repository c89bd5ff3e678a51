"""A Minari dataset as columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vhat.core.errors import InputError


def is_dataset(source: Any) -> bool:
    return hasattr(source, "iterate_episodes")


def columns(dataset: Any) -> dict[str, Any]:
    """A row per step. Minari stores one more observation than actions: the one that the episode stopped in."""
    episodes = []
    for episode in dataset.iterate_episodes():
        steps = len(episode.rewards)
        observations = _parts(episode.observations, "")
        if any(len(part) != steps + 1 for part in observations.values()):
            raise InputError(
                f"Episode {episode.id} of the dataset has {steps} steps, so it needs {steps + 1} observations: "
                "it lacks its final one. Record it again with the observation that it stopped in, or filter it out."
            )
        episodes.append(
            {"episode": np.full(steps, episode.id), "reward": episode.rewards}
            | {"terminated": episode.terminations, "truncated": episode.truncations}
            | {f"state{name}": part[:-1] for name, part in observations.items()}
            | {f"next_state{name}": part[1:] for name, part in observations.items()}
            | {f"action{name}": part for name, part in _parts(episode.actions, "").items()}
        )
    if not episodes:
        raise InputError("The dataset has no episodes. Give one that has some.")
    return {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}


def _parts(values: Any, name: str) -> dict[str, Any]:
    """The arrays within a value from a Dict or a Tuple space, by the ending of their column's name."""
    if not isinstance(values, Mapping | tuple):
        return {name: np.asarray(values)}
    named = values.items() if isinstance(values, Mapping) else enumerate(values)
    joint = "_" if name else "."
    return {key: part for own, value in named for key, part in _parts(value, f"{name}{joint}{own}").items()}
