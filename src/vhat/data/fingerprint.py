"""A short text by which a log can be known again, wherever it was read from and in whatever order."""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.large_log import Stream

Hashes = NDArray[np.uint64]


def fingerprint(log: Episodes | Stream) -> str:
    """The number of steps, and the sum of a hash of each step's state, action, reward and next state."""
    assert log.actions is not None
    states, actions, total = _of_labels(log.states), _of_labels(log.actions), 0
    for part in log.parts():
        if len(chunk := part()):
            total += int(_of_steps(chunk, states, actions).sum())
    return f"{_size(log)}{total % 2**64:016x}"


def has_fingerprint(log: Episodes | Stream, known: str) -> bool:
    """Whether this is the log with a known fingerprint. A log of another size is not read."""
    return log.actions is not None and known.startswith(_size(log)) and fingerprint(log) == known


def _size(log: Episodes | Stream) -> str:
    return f"steps-{log.steps}-"


def _of_steps(chunk: Episodes, states: Hashes, actions: Hashes) -> Hashes:
    here = states[chunk.state_codes]
    following = np.roll(here, -1)
    following[chunk.last_steps] = 0
    # Some formats keep only single precision. Adding zero makes -0.0 the same as 0.0.
    with np.errstate(over="ignore"):
        rewards = (chunk.rewards.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
    hashes = here
    for part in (actions[chunk.action_codes], rewards, following):
        hashes = _mixed(hashes) + part
    return _mixed(hashes)


def _mixed(words: Hashes) -> Hashes:
    """The last step of SplitMix64, after which each bit depends on all the others."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _of_labels(labels: Labels) -> Hashes:
    """Labels are hashed as text, since one format may hold as a number what another holds as a word."""
    digests = []
    for label in labels:
        parts = label if isinstance(label, tuple) else [label]
        texts = map(_text, parts)
        digests.append(blake2b("\0".join(texts).encode(errors="replace"), digest_size=8).digest())
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def _text(part: object) -> str:
    return str(part).lower() if isinstance(part, bool) else str(part).removesuffix(".0")
