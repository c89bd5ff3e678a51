"""What every method counts about its episodes, and how its numbers then become an `Estimate`."""

from collections.abc import Callable

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.errors import InputError, plural
from vhat.results.estimate import Estimate, Interval
from vhat.runtime.kernels import Flags, Floats, Integers, kernel


class Stops:
    """How many episodes there were, and where they stopped. `marks[ended, final]` says whether any did so."""

    def __init__(self, states: int) -> None:
        self.episodes = self.starts = self.steps = self.cut = self.longest_cut = 0
        self.marks = np.zeros((2, 2 * states + 1), bool)

    @property
    def cut_in(self) -> Flags:
        return self.marks[0]

    @property
    def ended_in(self) -> Flags:
        return self.marks[1]

    def add(self, chunk: Episodes) -> None:
        self.episodes += len(chunk)
        self.starts += len(chunk.start_steps)
        self.steps += chunk.steps
        self.cut += len(chunk) - int(np.count_nonzero(chunk.ended))
        self.longest_cut = max(self.longest_cut, chunk.longest_cut)
        _mark(chunk.ended, chunk.stops, self.marks)

    def read(self, chunk: Episodes) -> Callable[[int], None]:
        return lambda first_unit: self.add(chunk)

    def merge(self, later: "Stops", first_unit: int = 0) -> None:
        """Add other episodes, which may know only the first of the states."""
        self.episodes += later.episodes
        self.starts += later.starts
        self.steps += later.steps
        self.cut += later.cut
        self.longest_cut = max(self.longest_cut, later.longest_cut)
        known = later.marks.shape[1] // (1 if later.marks.shape == self.marks.shape else 2)
        self.marks[:, :known] |= later.marks[:, :known]


class EpisodeCounts(Stops):
    """The same beside the question, and what the source knows."""

    def __init__(self, experience: Experience, question: Question) -> None:
        super().__init__(len(experience.states))
        self.states, self.model, self.question = experience.states, experience.model, question
        self.actions = question.actions_of(experience)

    def require_data(self) -> None:
        if not self.episodes:
            raise InputError("There is no episode to learn from. Give more of them, or skip fewer.")

    def estimate(
        self, method: object, values: Floats, low: Floats, high: Floats, visits: Integers, start: Interval
    ) -> Estimate:
        """An estimate from flat arrays. With no visit, a value is 0 where episodes end and NaN elsewhere."""
        size = len(self.states)
        shape = (size, len(self.actions)) if self.actions else (size,)
        visits = visits.reshape(size, -1)
        unvisited = np.where(self.only_ends(visits.sum(axis=1) > 0), 0.0, np.nan)[:, None]
        values, low, high = (
            np.where(visits > 0, x.reshape(size, -1), unvisited).reshape(shape) for x in (values, low, high)
        )
        return self.described(method, values, low, high, visits.reshape(shape).copy(), start)

    def only_ends(self, visited: Flags) -> Flags:
        """The states that episodes reach only as they end."""
        ends = self.ended_in[: len(visited)] & ~self.cut_in[: len(visited)] & ~visited
        if self.model:
            ends[self.model.observed[self.model.terminal]] |= self.model.fully_observed
        return ends

    def described(
        self, method: object, values: Floats, low: Floats, high: Floats, visits: Integers, start: Interval
    ) -> Estimate:
        """An estimate from arrays that are ready."""
        notes = []
        if self.cut:
            notes.append(
                f"{self.cut:,} of {plural(self.episodes, 'episode')} {'was' if self.cut == 1 else 'were'} cut "
                "before reaching an end; the rest of each return is estimated from where it stopped."
            )
        return Estimate(
            state_labels=self.states,
            action_labels=self.actions,
            values=values,
            low=low,
            high=high,
            visits=visits,
            start=start if self.starts else Interval(np.nan, -np.inf, np.inf),
            question=self.question,
            method=str(method),
            episode_count=self.episodes,
            step_count=self.steps,
            longest_cut=self.longest_cut,
            notes=tuple(notes),
        )


@kernel
def _mark(ended: Flags, final: Integers, stops: Flags) -> None:
    for episode in range(len(ended)):
        stops[np.int64(ended[episode]), final[episode]] = True
