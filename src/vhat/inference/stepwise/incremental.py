"""A table that is learned while its states are still turning up, and its last episode is still under way."""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.data.shards import View
from vhat.inference.fit import Fit
from vhat.inference.stepwise.initial import by_state, known_part
from vhat.inference.stepwise.run import Rule, Run
from vhat.inference.task import Task


class IncrementalRun:
    """Each `Episodes` given must have the states of those before it, in the same order, and may add more."""

    def __init__(self, rule: Rule, question: Question) -> None:
        self._rule, self._question, self._init = rule, question, by_state(rule.init)
        self._run: Run | None = None
        self._episodes = 0
        self._begun = 0  # Steps of the episode under way that have had their update.

    def learn(self, episodes: Episodes) -> None:
        """Whole episodes, of which the first may be the rest of the one that `begin` took."""
        run = self._covering(episodes)
        counted = self._rule.counted(replace(episodes, first=self._episodes))
        self._episodes += len(episodes)
        if counted:
            run.counts.add(counted)
            run.counts.steps += self._begun
            self._update(run, counted, counted.steps)
        self._begun = 0

    def begin(self, episode: Episodes) -> Episodes:
        """Make the updates that an episode under way already allows, and give back the steps that must wait."""
        ready = episode.steps - self._rule.lookahead
        if ready <= 0:
            return episode
        self._update(self._covering(episode), episode, ready)
        self._begun += ready
        return episode.select(slice(None), slice(ready, None), offsets=np.array([0, episode.steps - ready]))

    def fit(self, under_way: Episodes | None) -> Fit:
        """The fit if the episode under way were cut here."""
        finished = copy(self)
        if under_way:
            finished._run = self._grown(under_way)
            finished.learn(under_way)
        assert finished._run is not None
        return finished._run.fit()

    def fit_of_finished(self, under_way: Episodes) -> Fit | None:
        """The fit without the episode under way, though with its states. None if no episode has counted yet."""
        return self._grown(under_way).fit() if self._run and self._run.counts.episodes else None

    def _update(self, run: Run, episodes: Episodes, until: int) -> None:
        steps = run.steps_of(episodes)
        run.count_starts(episodes, steps)
        if self._begun:  # The first episode's true start has been counted.
            run.starts[steps.cells[0]] -= 1
        self._rule.learn(run.values, steps, until)

    def _covering(self, episodes: Episodes) -> Run:
        run = self._run
        if run is None or run.task.cells.states < len(episodes.states) or episodes.onward is not None:
            run = self._run = self._grown(episodes)
        return run

    def _grown(self, episodes: Episodes) -> Run:
        """A copy of the run so far, with room for these episodes' states."""
        source = View(episodes, partial(iter, ()))
        new, old = Run(self._rule, Task(source, self._question), known_part(self._init, episodes.states)), self._run
        if old:
            new.counts.merge(old.counts)
            arrays = [(run.starts, run.values.weights, run.values.updates, *run.values.traces) for run in (old, new)]
            for kept, grown in zip(*arrays, strict=True):
                grown[: len(kept[: len(old.starts)])] = kept[: len(old.starts)]
            new.values.old_value[:] = old.values.old_value
        return new
