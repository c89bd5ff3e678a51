"""A Minari dataset as a table."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vhat.errors import InputError
from vhat.logs.formats.frames import as_frame


def is_dataset(source: Any) -> bool:
    return hasattr(source, "iterate_episodes")


def frame_of(dataset: Any) -> pl.DataFrame:
    """A row per step. Minari stores one more observation than actions: the one that the episode stopped in.

    An episode that terminated may lack that one, since nothing follows from it.
    """
    observation_space, action_space = (_space(dataset, name) for name in ("observation_space", "action_space"))
    steps, observations, is_state, is_final = [], [], [], []
    for episode in dataset.iterate_episodes():
        if not (length := len(episode.rewards)):
            continue
        seen = _parts(episode.observations, observation_space, "state")
        count = _count_observations(episode, seen)
        observations.append(seen)
        is_state.append(np.arange(count) < length)
        is_final.append(np.arange(count) == count - 1)
        steps.append(
            {"episode": np.full(length, episode.id), "reward": episode.rewards}
            | {"terminated": episode.terminations, "truncated": episode.truncations}
            | _parts(episode.actions, action_space, "action")
        )
    if not steps:
        raise InputError("The dataset has no episodes. Give one that has some.")

    every_observation = _joined(observations)
    here = np.flatnonzero(np.concatenate(is_state))
    has_no_next = pl.Series(np.concatenate(is_final)[here])
    next_states = every_observation[pl.Series(here + 1).set(has_no_next, None)]
    return _joined(steps).hstack(every_observation[here]).hstack(next_states.rename(lambda name: f"next_{name}"))


def _space(dataset: Any, name: str) -> Any:
    """A space as the dataset's metadata spell it, if they do. Minari before 0.6 sorts a Dict's keys on loading it."""
    if hasattr(dataset, "storage"):
        metadata = json.loads(Path(dataset.storage.data_path, "metadata.json").read_bytes())
        if name in metadata:
            return json.loads(metadata[name])
    return getattr(dataset, name, None)


def _count_observations(episode: Any, observations: dict[str, Any]) -> int:
    steps, counts = len(episode.rewards), {len(part) for part in observations.values()}
    if counts == {steps + 1} or (counts == {steps} and episode.terminations[-1]):
        return counts.pop()
    if counts == {steps}:
        raise InputError(
            f"Episode {episode.id} of the dataset did not terminate, and it lacks its final observation. "
            "Record it again with the observation that it stopped in, or filter it out."
        )
    raise InputError(
        f"Episode {episode.id} of the dataset has {steps} steps, so it needs {steps + 1} observations, "
        f"not {' and '.join(map(str, sorted(counts))) or 0}. Record it again, or filter it out."
    )


def _joined(episodes: list[dict[str, Any]]) -> pl.DataFrame:
    columns = {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
    return as_frame(columns).lazy().collect()


def _parts(values: Any, space: Any, name: str) -> dict[str, Any]:
    """The arrays within values from a Dict or a Tuple space, by the name of their column.

    They come in the order of the space, as they do from the environment. HDF5 storage sorts a Dict's keys.
    """
    if not isinstance(values, Mapping | tuple):
        return {name: np.asarray(values)}
    subspaces = space.get("subspaces") if isinstance(space, dict) else getattr(space, "spaces", None)
    if isinstance(values, Mapping):
        subspaces = subspaces or dict.fromkeys(values)
    else:
        subspaces = dict(enumerate(subspaces or [None] * len(values)))
    joint = "_" if "." in name else "."
    parts: dict[str, Any] = {}
    for key, subspace in subspaces.items():
        for column, part in _parts(values[key], subspace, f"{name}{joint}{key}").items():
            while column in parts:  # Such as the key "a_b" beside the key "b" within "a".
                column += "_"
            parts[column] = part
    return parts
