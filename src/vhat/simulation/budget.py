"""How much to simulate, and where an episode is cut."""

from dataclasses import dataclass, replace

import numpy as np

from vhat.data.episodes import Episodes
from vhat.errors import InputError, count

NO_LIMIT = 1 << 62
DEFAULT_EPISODES = 10_000
STEP_LIMIT = 1_000_000
"""The length at which an episode with no time limit is given up."""
LONGEST_EPISODE = 10_000_000
ENDLESS_LENGTH = 1_000
"""Where episodes are cut if they are known to go on for ever and no limit is given."""


@dataclass(frozen=True)
class Budget:
    """A number of `episodes` or of `steps`, whichever runs out first, and a time limit for each episode."""

    episodes: int | None = None
    steps: int | None = None
    max_steps: int | None = None
    endless: bool = False
    """Whether `max_steps` was chosen here, because episodes might not end."""
    is_paired: bool = False
    """Whether each episode of a stepped environment gets a seed of its own, so that policies meet the same luck."""

    def __post_init__(self) -> None:
        for name, most in (("episodes", 10**15), ("steps", 10**15), ("max_steps", LONGEST_EPISODE)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, count(name, value, most=most))

    @property
    def limit(self) -> int:
        """The most steps that one episode may take."""
        return min(self.max_steps or STEP_LIMIT, self.steps or LONGEST_EPISODE)

    @property
    def most_steps(self) -> int:
        return self.steps or NO_LIMIT

    @property
    def most_episodes(self) -> int:
        return self.episodes or NO_LIMIT

    @property
    def total(self) -> int:
        """The size of the job, in the unit that `spent` counts."""
        return self.steps or self.episodes or 0

    def spent(self, chunk: Episodes) -> int:
        """How much of `total` a chunk uses."""
        return chunk.steps if self.steps else len(chunk)

    def within(self, chunk: Episodes, done: int) -> Episodes:
        """What fits of a chunk once `done` is spent. The episode under way at the last step is cut."""
        if done >= self.total:
            return chunk[:0]
        if self.steps and done + chunk.steps > self.steps:
            chunk = chunk[: int(chunk.offsets.searchsorted(self.steps - done))]
            return chunk.shortened(np.minimum(chunk.lengths, self.steps - done - chunk.offsets[:-1]))
        return chunk

    def settled(self, max_steps: int | None) -> "Budget":
        """The same under an environment's own time limit too, and with a size if it had none."""
        episodes = self.episodes or (None if self.steps else DEFAULT_EPISODES)
        return replace(self, episodes=episodes, max_steps=min(filter(None, (max_steps, self.max_steps)), default=None))

    def for_endless_episodes(self) -> "Budget":
        """The same, with a time limit if nothing else would stop an episode."""
        return self if self.max_steps or self.steps else replace(self, max_steps=ENDLESS_LENGTH, endless=True)

    def notes(self, longest_cut: int, suggest_horizon: bool = False) -> tuple[str, ...]:
        """What there is to say, if episodes were cut at the limit."""
        if longest_cut < (self.max_steps or STEP_LIMIT):
            return ()
        if self.endless or not self.max_steps:
            return (f"Episodes that did not end were cut after {longest_cut:,} steps; max_steps changes that.",)
        hint = f" The values look beyond it; horizon={longest_cut} gives the usual score, which stops there."
        return (f"The time limit of {longest_cut:,} steps cut episodes.{hint * suggest_horizon}",)

    def check_cut(self, length: int) -> None:
        """Refuse to go on if an episode met the step limit, since the rest might take for ever too."""
        if length >= STEP_LIMIT and self.max_steps is None and self.steps is None:
            raise InputError(
                f"An episode took {STEP_LIMIT:,} steps without reaching an end, so this policy may never end. "
                "Cut episodes with max_steps, or ask for a number of steps; a task that never ends also "
                "needs a gamma below 1."
            )
