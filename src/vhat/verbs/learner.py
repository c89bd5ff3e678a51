"""Learning inside a loop of one's own."""

from collections.abc import Iterable
from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np

from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.labels import Labels, plain
from vhat.data.large_log import LargeLog
from vhat.data.numbering import Numbering
from vhat.data.policy import action_code
from vhat.data.question import Question
from vhat.data.timing import priced
from vhat.errors import InputError
from vhat.inference.stepwise.incremental import IncrementalRun
from vhat.inference.task import Task
from vhat.methods.auto import Auto
from vhat.methods.method import Predictor, Use
from vhat.methods.pipeline import fitted
from vhat.methods.stepwise import Stepwise
from vhat.results.estimate import Estimate
from vhat.verbs.request import Request

_WAITING = 1 << 15
"""Transitions wait to be learned from in batches, since one call to a kernel costs as much as many updates."""
_DEFAULT = Auto()


class Learner:
    """Takes transitions or episodes as they come, and gives the numbers that `evaluate` would for all so far.

    A method with a step size keeps only its table of values, unless there is a horizon. Otherwise the episodes are
    kept, and are fitted anew at each call of `estimate`.

    Args:
        actions: to learn action values, the actions, or their number. Each update then needs its `action`.
    """

    def __init__(
        self,
        method: Predictor = _DEFAULT,
        *,
        gamma: float = 1.0,
        horizon: int | None = None,
        level: float = 0.95,
        actions: int | Iterable[Any] | None = None,
    ) -> None:
        if not isinstance(method, Predictor) or method.needs_model:
            raise InputError(f"A Learner needs a method that learns from episodes, such as vhat.TD(), not {method!r}.")
        self.method = method
        self.question = Question(gamma, horizon, "states" if actions is None else "actions", level)
        listed = range(actions) if isinstance(actions, int | np.integer) else actions
        self._actions = None if listed is None else Labels.of("action", listed)
        self._numbers = Numbering()
        self._waiting: list[float] = []  # Six numbers for each transition; tuples would busy the garbage collector.
        self._under_way: Episodes | None = None
        self._time_units: set[str | None] = set()
        self._kept: list[Episodes] = []
        self._had_clusters = False
        method.require([Use.HORIZON] if horizon else [])
        self._run = None
        if isinstance(method, Stepwise) and method.streams and not method.is_batch and not horizon:
            self._run = IncrementalRun(method, self.question)

    def update(
        self,
        state: Any,
        reward: float | None = None,
        next_state: Any = None,
        terminated: bool = False,
        truncated: bool = False,
        *,
        action: Any = None,
    ) -> None:
        """Add one transition, or with `Episodes` as the only argument, all of those.

        An episode is also cut where `state` is not the `next_state` of the transition before.
        """
        if reward is None and isinstance(state, Episodes | LargeLog):
            if state.missing_reward:
                raise InputError(state.missing_reward)
            return self._add_episodes(state.load() if isinstance(state, LargeLog) else state)
        try:
            reward = float(reward)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            reward = np.nan
        if not isfinite(reward):
            raise InputError(f"The reward on leaving {state!r} is missing or is not a finite number. Give one.")
        if next_state is None and not terminated:
            raise InputError(f"The step from {state!r} does not end its episode, so it needs a next_state.")
        if None not in self._time_units:
            self._require_clock(None)
        taken = action_code(action, self._actions) if self._actions else 0
        here = self._numbers[plain(state)]
        there = NOWHERE if next_state is None else self._numbers[plain(next_state)]
        self._waiting += (here, reward, there, bool(terminated), bool(truncated), taken)
        if len(self._waiting) >= 6 * _WAITING:
            self._catch_up()
        return None

    def estimate(self) -> Estimate:
        """The estimate from everything so far. An episode that is under way counts as cut, for this call only."""
        self._catch_up()
        if not self._numbers:
            raise InputError("The Learner has no data yet. Call update first.")
        states, codes = self._numbers.in_order()
        if self._run:
            return self._run.fit(self._under_way).estimate(self.method).reordered(states, codes)
        self._kept = [self._joined(self._kept)] if self._kept else []
        everything = self._joined([*self._kept, *filter(None, [self._under_way])])
        if not Request(self.method, self.question).counts_waits:
            everything = everything.by_steps()
        log = priced(None, everything.relabelled(states, codes)).settled()
        fit = fitted(self.method, Task(log, self.question))
        if self._had_clusters:
            fit = fit.noting("A Learner treats all episodes as independent. Use evaluate to allow for the clusters.")
        return fit.estimate(self.method)

    def _labels(self) -> Labels:
        return Labels(self._numbers.names, list(self._numbers.labels))

    def _joined(self, parts: list[Episodes]) -> Episodes:
        states = self._labels()
        if len({_kind(part) for part in parts}) > 1:
            parts = [_in_steps(part) for part in parts]
        return Episodes.join([part.relabelled(states, np.arange(len(part.states))) for part in parts])

    def _require_clock(self, time_unit: str | None) -> None:
        """All that a Learner is given must count time alike."""
        self._time_units.add(time_unit)
        if len(self._time_units) > 1:
            self._time_units.remove(time_unit)
            units = " and ".join(unit or "steps" for unit in (*self._time_units, time_unit))
            raise InputError(f"A Learner cannot mix episodes that count time in {units}. Read them alike.")

    def _add_episodes(self, episodes: Episodes) -> None:
        self._require_clock(None if episodes.accrued is None else episodes.time_unit)
        episodes = priced(None, episodes.by_steps()) if self._run else episodes
        self._had_clusters |= episodes.clusters is not None
        self._catch_up()
        if self._under_way:
            self._learn(self._under_way)
        self._under_way, taken = None, None
        if self._actions and (theirs := self.question.actions_of(episodes)):
            taken = np.array([action_code(action, self._actions) for action in theirs])[episodes.action_codes]
        self._numbers.names = self._numbers.names or episodes.states.names
        codes = np.array([self._numbers[state] for state in episodes.states])
        own = replace(episodes.bare(), actions=self._actions, action_codes=taken, propensities=None, clusters=None)
        own = _in_steps(own) if self._run else own
        self._learn(replace(own, first=0).relabelled(self._labels(), codes))

    def _catch_up(self) -> None:
        if not self._waiting:
            return
        states, rewards, following, terminated, truncated, actions = np.fromiter(self._waiting, float).reshape(-1, 6).T
        self._waiting = []
        flagged = np.logical_or(terminated, truncated)
        lasts = np.flatnonzero(flagged | np.append(following[:-1] != states[1:], True))
        taken = self._actions, actions if self._actions else None
        new = Episodes(
            self._labels(), states, rewards, np.append(0, lasts + 1), terminated[lasts], following[lasts], *taken
        )
        if self._under_way:
            continues, new = self._under_way.final[0] == states[0], self._joined([self._under_way, new])
            if continues:
                new = new.select(slice(1, None), slice(None), offsets=np.delete(new.offsets, 1))
        whole = len(new) - (not flagged[-1])
        self._learn(new[:whole])
        self._under_way = new[whole:] or None
        if self._run and self._under_way:
            self._under_way = self._run.begin(self._under_way)

    def _learn(self, episodes: Episodes) -> None:
        if episodes and self._run:
            self._run.learn(episodes.settled())
        elif episodes:
            self._kept.append(episodes)


_CLOCK = ("durations", "accrued", "outcomes", "start_days")


def _kind(episodes: Episodes) -> tuple[Any, ...]:
    """What episodes must share to be joined as they are."""
    facts = episodes.time_unit, episodes.reward_unit, episodes.counts_waits, episodes.are_markov
    return *facts, *(getattr(episodes, name) is None for name in _CLOCK)


def _in_steps(episodes: Episodes) -> Episodes:
    """The episodes with only what all sources have."""
    nothing: dict[str, Any] = dict.fromkeys([*_CLOCK, "waiting", "time_unit", "reward_unit"])
    return replace(episodes.by_steps(), **nothing, counts_waits=True, are_markov=False)
