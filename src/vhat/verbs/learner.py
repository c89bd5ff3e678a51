"""Learning inside a loop of one's own."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count as counter
from math import isfinite
from typing import Any

import numpy as np

from vhat.control.by_hand import ByHand, Transition
from vhat.control.method import Control
from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.labels import Labels, plain
from vhat.data.large_log import LargeLog
from vhat.data.numbering import Numbering
from vhat.data.policy import action_code
from vhat.data.question import Question
from vhat.data.timing import priced
from vhat.errors import InputError, count
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.stepwise.incremental import IncrementalRun
from vhat.inference.stepwise.initial import by_state, initial_values, known_part
from vhat.inference.task import Task
from vhat.methods.auto import Auto
from vhat.methods.method import Predictor, Use
from vhat.methods.pipeline import fitted
from vhat.methods.stepwise import Stepwise
from vhat.results.estimate import Estimate
from vhat.runtime.recording import fresh_seed
from vhat.targets.returns import TO_THE_STOP
from vhat.verbs.request import Request

_WAITING = 1 << 15
"""Transitions wait to be learned from in batches, since one call to a kernel costs as much as many updates."""
_DEFAULT = Auto()
_STILL_GOING = "The episode under way has had no effect yet, since the method waits until it ends or is cut."
_CLUSTERS_APART = (
    "The clusters of logs that were read apart count as different ones. If a cluster has episodes in several of them, "
    "read them as one log."
)


class Learner:
    """Takes transitions or episodes as they come, and gives the numbers that `evaluate` would for all so far.

    A method with a step size keeps only its table of values, unless there is a horizon. Otherwise the episodes are
    kept, and are fitted anew at each call of `estimate`. `MC` and `Custom` wait until an episode ends or is cut.

    With a control method, such as `QLearning`, it learns action values, and `act` chooses an action.

    Args:
        actions: to learn action values, the actions, or their number. Each update then needs its `action`.
        seed: for a control method's random choices.
    """

    def __init__(
        self,
        method: Predictor | Control = _DEFAULT,
        *,
        gamma: float = 1.0,
        horizon: int | None = None,
        level: float = 0.95,
        actions: int | Iterable[Any] | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(method, Predictor | Control) or (isinstance(method, Predictor) and method.needs_model):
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
        self._clusters = _ClusterNumbers()
        self._run, self._agent = None, None
        if isinstance(method, Control):
            self._agent = self._new_agent(method, seed)
            return
        if seed is not None:
            raise InputError(f"{method} draws nothing at random. Leave out seed.")
        method.require([Use.HORIZON] if horizon else [])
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
        next_action: Any = None,
    ) -> None:
        """Add one transition, or with `Episodes` as the only argument, all of those.

        An episode is also cut where `state` is not the `next_state` of the transition before.
        `Sarsa` needs the next action, so it waits for the next update unless it is given `next_action`.
        A control method over n steps always waits for it.
        """
        if next_action is not None and not self._agent:
            raise InputError(f"{self.method} has no use for next_action. Leave it out.")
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
        ahead = None if next_action is None or not self._actions else int(action_code(next_action, self._actions))
        here = self._numbers[plain(state)]
        there = NOWHERE if next_state is None else self._numbers[plain(next_state)]
        if self._agent:
            is_last = bool(terminated) or bool(truncated)
            return self._agent.add(Transition(here, int(taken), reward, there, bool(terminated), is_last), ahead)
        self._waiting += (here, reward, there, bool(terminated), bool(truncated), taken)
        if len(self._waiting) >= 6 * _WAITING:
            self._catch_up()
        return None

    def act(self, state: Any) -> Any:
        """For a control method, an ε-greedy action under the values so far. Ties are broken at random."""
        if not self._agent or not self._actions:
            raise InputError(f"{self.method} only predicts. To act, give the Learner a method such as vhat.Sarsa().")
        return self._actions[self._agent.act(self._numbers[plain(state)])]

    def estimate(self) -> Estimate:
        """The estimate from everything so far.

        `MC`, `Custom` and the control methods give their values as they stand. For the others, an episode that is under
        way counts as cut, for this call only.
        """
        self._catch_up()
        if not self._numbers:
            raise InputError("The Learner has no data yet. Call update first.")
        if self._agent:
            return self._agent.estimate()
        if self._under_way and isinstance(self.method, Stepwise) and self.method.lookahead == TO_THE_STOP:
            return self._before_the_end(self.method, self._joined([self._under_way]))
        if self._run:
            return self._run.fit(self._under_way).estimate(self.method).reordered(*self._numbers.in_order())
        return self._of_kept(self._under_way)

    def _new_agent(self, method: Control, seed: int | None) -> ByHand:
        if not self._actions:
            raise InputError(f"{method} learns action values. Give the actions, or their number, as in actions=2.")
        if self.question.level != Question.level:
            raise InputError(f"{method} gives no intervals. Leave out level.")
        seed = fresh_seed() if seed is None else count("seed", seed, least=0)
        word = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        return ByHand(method, self.question, self._actions, self._numbers, word)

    def _before_the_end(self, method: Stepwise, under_way: Episodes) -> Estimate:
        """From the finished episodes. A state that is new in the one under way has its initial value, if any."""
        states, codes = self._numbers.in_order()
        if self._run and (fit := self._run.fit_of_finished(under_way)):
            found = fit.estimate(method).reordered(states, codes)
        elif sum(map(len, self._kept)) > getattr(method, "burn_in", 0):
            found = self._of_kept(None)
        else:
            nothing = np.zeros(len(states) * len(self._actions or [None]))
            counts = EpisodeCounts(under_way, self.question)
            found = Fit.without_intervals(counts, nothing, np.nan, nothing).estimate(method).reordered(states, codes)
        if not method.is_batch:
            initial = initial_values(known_part(by_state(method.init), states), states, self._actions)
            seen = np.unique(codes[under_way.state_codes])
            own = found.values[seen]
            found.values[seen] = np.where(found.visits[seen] > 0, own, initial[seen].reshape(own.shape))
        return found.noting(_STILL_GOING)

    def _of_kept(self, under_way: Episodes | None) -> Estimate:
        assert isinstance(self.method, Predictor)
        states, codes = self._numbers.in_order()
        self._kept = [self._joined(self._kept)] if self._kept else []
        everything = self._joined([*self._kept, *filter(None, [under_way])])
        if not Request(self.method, self.question).counts_waits:
            everything = everything.by_steps()
        log = priced(None, everything.relabelled(states, codes)).settled()
        fit = fitted(self.method, Task(log, self.question))
        if self._clusters.logs > 1:
            fit = fit.noting(_CLUSTERS_APART)
        return fit.estimate(self.method)

    def _labels(self) -> Labels:
        return Labels(self._numbers.names, list(self._numbers.labels))

    def _joined(self, parts: list[Episodes]) -> Episodes:
        states = self._labels()
        if len({_kind(part) for part in parts}) > 1:
            parts = [_in_steps(part) for part in parts]
        if any(part.clusters is not None for part in parts):
            parts = [self._clusters.filled(part) for part in parts]
        return Episodes.join([part.relabelled(states, np.arange(len(part.states))) for part in parts])

    def _require_clock(self, time_unit: str | None) -> None:
        """All that a Learner is given must count time alike."""
        self._time_units.add(time_unit)
        if len(self._time_units) > 1:
            self._time_units.remove(time_unit)
            units = " and ".join(unit or "steps" for unit in (*self._time_units, time_unit))
            raise InputError(f"A Learner cannot mix episodes that count time in {units}. Read them alike.")

    def _add_episodes(self, episodes: Episodes) -> None:
        if self._agent:
            raise InputError(f"With {self.method}, a Learner takes one step at a time. For a whole log, use optimize.")
        self._require_clock(None if episodes.accrued is None else episodes.time_unit)
        if self._run:
            episodes = replace(priced(None, episodes.by_steps()), clusters=None)
        else:
            episodes = self._clusters.renumbered(episodes)
        self._catch_up()
        if self._under_way:
            self._learn(self._under_way)
        self._under_way, taken = None, None
        if self._actions and (theirs := self.question.actions_of(episodes)):
            taken = np.array([action_code(action, self._actions) for action in theirs])[episodes.action_codes]
        self._numbers.names = self._numbers.names or episodes.states.names
        codes = np.array([self._numbers[state] for state in episodes.states])
        own = replace(episodes.bare(), actions=self._actions, action_codes=taken, propensities=None)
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


class _ClusterNumbers:
    """Numbers for the clusters of several logs. The slices of one log share its numbers."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[int, int], int] = {}
        self._arrays: dict[int, object] = {}  # An array's id stays its own only while the array lives.
        self._next = counter()

    @property
    def logs(self) -> int:
        return len(self._arrays)

    def renumbered(self, episodes: Episodes) -> Episodes:
        if episodes.clusters is None:
            return episodes
        whole = episodes.clusters if episodes.clusters.base is None else episodes.clusters.base
        self._arrays[id(whole)] = whole
        codes, places = np.unique(episodes.clusters, return_inverse=True)
        numbers = [self._number(id(whole), code) for code in codes.tolist()]
        return replace(episodes, clusters=np.array(numbers, np.uint32)[places])

    def filled(self, episodes: Episodes) -> Episodes:
        """Episodes that are in no cluster get one each."""
        if episodes.clusters is not None:
            return episodes
        return replace(episodes, clusters=np.fromiter(self._next, np.uint32, len(episodes)))

    def _number(self, log: int, code: int) -> int:
        if (log, code) not in self._numbers:
            self._numbers[log, code] = next(self._next)
        return self._numbers[log, code]


_CLOCK = ("durations", "accrued", "outcomes", "start_days")


def _kind(episodes: Episodes) -> tuple[Any, ...]:
    """What episodes must share to be joined as they are."""
    facts = episodes.time_unit, episodes.reward_unit, episodes.counts_waits, episodes.are_markov
    return *facts, *(getattr(episodes, name) is None for name in _CLOCK)


def _in_steps(episodes: Episodes) -> Episodes:
    """The episodes with only what all sources have."""
    nothing: dict[str, Any] = dict.fromkeys([*_CLOCK, "waiting", "time_unit", "reward_unit"])
    return replace(episodes.by_steps(), **nothing, counts_waits=True, are_markov=False)
