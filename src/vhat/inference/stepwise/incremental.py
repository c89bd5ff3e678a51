"""A table that is learned while its states are still turning up, and its last episode is still under way."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.probabilities import numbers
from vhat.data.question import Question
from vhat.inference.stepwise.initial import known_part
from vhat.inference.stepwise.online import NO_ONWARD, Online, OnlineRun
from vhat.results.estimate import Estimate


class IncrementalRun:
    """Each `Episodes` given must have the states of those before it, in the same order, and may add more."""

    def __init__(self, method: Online, question: Question) -> None:
        method.check(question)
        self._method, self._question = method, question
        self._init = method.init
        if not isinstance(method.init, Mapping) and (table := numbers(method.init, "The values in init")).ndim:
            self._init = dict(enumerate(table))
        self._run: OnlineRun | None = None
        self._episodes = 0
        self._begun = 0  # Steps of the episode under way that have had their update.

    def learn(self, episodes: Episodes) -> None:
        """Whole episodes, of which the first may be the rest of the one that `begin` took."""
        run = self._covering(episodes)
        counted = self._method.counted(replace(episodes, first=self._episodes))
        self._episodes += len(episodes)
        if counted:
            run.census.add(counted)
            run.census.steps += self._begun
            run.count_starts(counted[1:] if self._begun else counted)
            self._method.learn(run.table, counted, self._question.gamma, counted.steps)
        self._begun = 0

    def begin(self, episode: Episodes) -> Episodes:
        """Make the updates that an episode under way already allows, and give back the steps that must wait."""
        ready = episode.steps - self._method.lookahead
        if ready <= 0:
            return episode
        run = self._covering(episode)
        if not self._begun:
            run.count_starts(episode)
        self._method.learn(run.table, episode, self._question.gamma, ready)
        self._begun += ready
        return episode.select(slice(None), slice(ready, None), offsets=np.array([0, episode.steps - ready]))

    def estimate(self, under_way: Episodes | None) -> Estimate:
        """The estimate if the episode under way were cut here."""
        finished = copy(self)
        if under_way:
            finished._run = self._grown(under_way)
            finished.learn(under_way)
        assert finished._run is not None
        return finished._run.estimate()

    def _covering(self, episodes: Episodes) -> OnlineRun:
        if self._run is None or len(self._run.census.states) < len(episodes.states):
            self._run = self._grown(episodes)
        self._run.table = self._run.table._replace(onward=episodes.onward or NO_ONWARD)
        return self._run

    def _grown(self, episodes: Episodes) -> OnlineRun:
        """A copy of the run so far, with room for these episodes' states."""
        init = known_part(self._init, episodes.states)
        new, old = OnlineRun(self._method, episodes, self._question, init), self._run
        if old:
            new.census.merge(old.census)
            arrays = [
                (run.starts, run.table.values, run.table.visits, run.table.old_value, *run.table.traces)
                for run in (old, new)
            ]
            for kept, grown in zip(*arrays, strict=True):
                grown[: len(kept)] = kept
        return new
