"""What every method counts about its episodes, and how its numbers then become an `Estimate`."""

import numpy as np

from vhat.core.episodes import Episodes
from vhat.core.errors import InputError, plural
from vhat.core.estimate import Estimate, Interval
from vhat.core.experience import Experience, Question
from vhat.core.kernels import Flags, Floats, Integers, kernel


class Census:
    """How many episodes there were, and where they stopped.

    `ended_in` and `cut_in` are indexed like `Episodes.final`.
    """

    def __init__(self, experience: Experience, question: Question) -> None:
        self.states, self.model, self.question = experience.states, experience.model, question
        self.actions = question.actions_of(experience)
        self.episodes = self.steps = self.cut = 0
        self._stops = np.zeros((2, 2 * len(self.states) + 1), bool)
        self.cut_in, self.ended_in = self._stops

    def add(self, chunk: Episodes) -> None:
        self.episodes += len(chunk)
        self.steps += chunk.steps
        self.cut += len(chunk) - int(np.count_nonzero(chunk.ended))
        _mark(chunk.ended, chunk.final, self._stops)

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
            start=start,
            question=self.question,
            method=str(method),
            episode_count=self.episodes,
            step_count=self.steps,
            notes=tuple(notes),
        )


@kernel
def _mark(ended: Flags, final: Integers, stops: Flags) -> None:
    for episode in range(len(ended)):
        stops[np.int64(ended[episode]), final[episode]] = True
