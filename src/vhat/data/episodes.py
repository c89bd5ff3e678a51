"""Experience in columns: what every source produces and every prediction method reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vhat.data.episode_arrays import PER_EPISODE, PER_STEP, TYPES, joined, picked, shared_names
from vhat.data.labels import ONE_STATE, Labels
from vhat.data.onward import Onward, with_onward
from vhat.data.origin import Newcomers, Origin
from vhat.errors import InputError
from vhat.output import export, printing
from vhat.output.files import PathLike
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, frozen, segment_numbers

if TYPE_CHECKING:
    import polars as pl

CHUNK_STEPS = 1 << 18
"""About how many steps a method gets at a time: few enough to stay in cache and to heed Ctrl-C."""

NOWHERE = -1
"""In place of the final state of an episode that ended without showing one."""


def dense_clusters(codes: Codes | Integers) -> Codes | None:
    """Clusters numbered from 0 in the order of their first episodes, or None if no two episodes share one."""
    _, firsts, numbers = np.unique(codes, return_index=True, return_inverse=True)
    return None if len(firsts) == len(codes) else firsts.argsort().argsort().astype(np.uint32)[numbers]


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Whole episodes, one after another. `vhat.read` and `vhat.sample` make them.

    Attributes:
        states: the labels that `state_codes` and `final` refer to.
        state_codes: for each step, the state that it leaves.
        rewards: for each step, the reward earned on leaving that state.
        offsets: episode e has the steps from ``offsets[e]`` up to ``offsets[e + 1]``, at least one.
        ended: for each episode, whether it reached an end. If not, it was cut, and its return is unknown.
        final: for each episode, the last state that it is known to have been in, or `NOWHERE`.
        went_on: for each episode, whether it was cut after leaving `final` for a state that the log does not show.
            None if that goes for none.
        actions, action_codes: the same as for states, if actions were recorded.
        propensities: for each step, the probability with which its action was chosen, if recorded.
        began: for each episode, whether its first step is its true beginning. None if that goes for all.
        ids, id_codes: the log's own id for each episode.
        origin, rows: the log, and the position in it of each step.
        durations, time_unit: how long each step lasted, if the log has a clock, and in what unit.
        accrued: for each step, the part of its reward that came evenly while it lasted. None if there is no rate.
        outcomes: for each episode, the part of its last reward that came at the very end. The rest of any reward
            came as its step began.
        waiting: for each episode, whether it was cut while its last step still went on. None if that goes for none.
        counts_waits: whether such a step is a step also when time is counted in steps. See `by_steps`.
        marks_ends: whether the log says which episodes ended. If not, each was taken to end with its last row.
        start_days: for each episode, when it began in days since 1970, if the log has dates.
        clusters: for each episode, a code that it shares with those that it is not independent of.
        periods, by_periods: for each episode, the run of days in which it began, and whether intervals treat those runs
            as their units. Both are set while a method works.
        are_markov: whether the states are Markov by the way the data were made: as samples of a model that hides
            nothing, or as lone transitions.
        reward_unit: what the rewards are measured in, such as hours or the name of their column.
        missing_reward: if the log has no reward, the error for any question but how its episodes end.
        newcomers: the open episodes that have no step yet, which only a forecast needs. A part of a log has none.
        first: in a chunk, how many episodes come before it.
        notes: what the reader or the simulator has to say about the data.
    """

    states: Labels
    state_codes: Codes
    rewards: Floats
    offsets: Integers
    ended: Flags
    final: Integers
    actions: Labels | None = None
    action_codes: Codes | None = None
    propensities: Floats | None = None
    went_on: Flags | None = None
    began: Flags | None = None
    ids: Labels | None = None
    id_codes: Codes | None = None
    origin: Origin | None = None
    rows: Codes | range | None = None
    durations: Floats | None = None
    time_unit: str | None = None
    accrued: Floats | None = None
    outcomes: Floats | None = None
    waiting: Flags | None = None
    counts_waits: bool = True
    marks_ends: bool = True
    start_days: Floats | None = None
    clusters: Codes | None = None
    periods: Codes | None = None
    by_periods: bool = False
    are_markov: bool = False
    reward_unit: str | None = None
    missing_reward: str | None = None
    newcomers: Newcomers | None = None
    first: int = 0
    notes: tuple[str, ...] = ()

    call: ClassVar[str | None] = None
    model: ClassVar[None] = None
    known_markov: ClassVar[bool] = False

    def __post_init__(self) -> None:
        given = {name: getattr(self, name) for name in TYPES}
        for name, first in shared_names(given).items():
            if not isinstance(given[name], range):
                object.__setattr__(self, name, frozen(getattr(self, first), TYPES[name]))

    def __len__(self) -> int:
        return len(self.ended)

    @property
    def steps(self) -> int:
        """The number of steps in all."""
        return len(self.rewards)

    @property
    def lengths(self) -> Integers:
        """The number of steps in each episode."""
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def stops(self) -> Integers:
        """For each episode, an index to the value of where it stopped.

        That is its final state, or ``len(states)`` more if it `went_on` from there. See `with_onward`.
        """
        return self.final if self.went_on is None else frozen(self.final + len(self.states) * self.went_on, np.int64)

    @property
    def starters(self) -> slice | Flags:
        """An index to the episodes that count toward the start: those whose beginning was seen."""
        return slice(None) if self.began is None else self.began

    @property
    def start_steps(self) -> Integers:
        """The first step of each episode whose beginning was seen."""
        return self.offsets[:-1][self.starters]

    @property
    def last_steps(self) -> Integers:
        """The last step of each episode."""
        return self.offsets[1:] - 1

    def are_visited(self) -> Flags:
        """For each state, whether some step leaves it."""
        return np.bincount(self.state_codes, minlength=len(self.states)) > 0

    @property
    def may_have_many_cuts(self) -> bool:
        return int(np.count_nonzero(~self.ended)) > 1

    @cached_property
    def longest_cut(self) -> int:
        """The most steps in an episode that was cut, or 0."""
        return 0 if self.ended.all() else int((self.lengths * ~self.ended).max())

    @cached_property
    def numbers(self) -> Codes:
        """For each step, the number of its episode."""
        return segment_numbers(self.offsets)

    @cached_property
    def cluster_offsets(self) -> Integers:
        """The episodes at which a run of one cluster's episodes begins, and then the number of episodes."""
        assert self.clusters is not None
        return np.concatenate([[0], np.flatnonzero(self.clusters[1:] != self.clusters[:-1]) + 1, [len(self)]])

    def next_break(self, episode: int) -> int:
        """The first episode, from this one on, before which a chunk can end without splitting a cluster."""
        if self.clusters is None:
            return episode
        return int(self.cluster_offsets[self.cluster_offsets.searchsorted(episode)])

    def __getitem__(self, episodes: slice) -> Episodes:
        """Consecutive episodes, without a copy of their steps."""
        if not isinstance(episodes, slice) or episodes.step not in (None, 1):
            raise InputError("Episodes take a plain slice, such as episodes[:100]. For rows, use table().")
        first, stop, _ = episodes.indices(len(self))
        offsets = self.offsets[first : max(first, stop) + 1]
        # Slices need none of the checks in `select`, which would cost more than learning from a short episode does.
        part, steps, sliced = object.__new__(Episodes), slice(offsets[0], offsets[-1]), dict[int, Any]()
        vars(part).update({name: getattr(self, name) for name in self.__match_args__}, newcomers=None)
        for names, pick in ((PER_STEP, steps), (PER_EPISODE, episodes)):
            for name in names:
                if (array := getattr(self, name)) is not None:
                    vars(part)[name] = sliced.setdefault(id(array), array[pick])
        vars(part)["offsets"] = frozen(offsets - offsets[0], np.int64)
        return part

    def shortened(self, lengths: Integers) -> Episodes:
        """The first `lengths` steps of each episode. One that loses steps is cut, or dropped at 0."""
        stops, kept = self.offsets[:-1] + lengths, lengths > 0
        whole = stops == self.offsets[1:]
        final = np.where(whole, self.final, self.state_codes[np.minimum(stops, self.steps - 1)])
        return self.select(
            kept,
            np.arange(self.steps) < np.repeat(stops, self.lengths),
            offsets=np.append(0, np.cumsum(lengths[kept])),
            ended=(self.ended & whole)[kept],
            final=final[kept],
            went_on=None if self.went_on is None else (self.went_on & whole)[kept],
            waiting=None if self.waiting is None else (self.waiting & whole)[kept],
            outcomes=None if self.outcomes is None else (self.outcomes * whole)[kept],
        )

    def by_steps(self) -> Episodes:
        """The episodes for a question that counts steps. A last row that only shows a wait is then left out."""
        if self.counts_waits or self.waiting is None:
            return self
        steps = self.shortened(self.lengths - self.waiting)
        went_on = steps.went_on if steps.went_on is not None and steps.went_on.any() else None
        began = None if steps.began is None or steps.began.all() else steps.began
        return replace(steps, waiting=None, went_on=went_on, began=began)

    def taken(self, episodes: Integers) -> Episodes:
        """The episodes with these numbers."""
        firsts = self.offsets[episodes]
        lengths = self.offsets[episodes + 1] - firsts
        offsets = np.append(0, lengths.cumsum())
        return self.select(episodes, np.arange(offsets[-1]) + (firsts - offsets[:-1]).repeat(lengths), offsets=offsets)

    def settled(self) -> Episodes:
        """The same episodes, in which every stop has a value. See `Onward.settle`."""
        return self if self.onward is None else self.onward.settle(self)

    def select(self, episodes: slice | Flags | Integers, steps: slice | Flags | Integers, **changes: Any) -> Episodes:
        """Some episodes and some steps. `changes` must include the `offsets` that fit them together."""
        return replace(self, newcomers=None, **picked(self._arrays(), episodes, steps) | changes)

    def _arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*PER_STEP, *PER_EPISODE)}

    def bare(self) -> Episodes:
        """The same episodes without their ids and rows, which only lead back to the log."""
        return replace(self, ids=None, id_codes=None, origin=None, rows=None, newcomers=None)

    def relabelled(self, states: Labels, codes: Any) -> Episodes:
        """The same episodes under other labels, where `codes` has the new code of each state."""
        finals = np.append(codes.astype(np.int64), NOWHERE)
        new = self.newcomers and self.newcomers._replace(state_codes=codes[self.newcomers.state_codes])
        return replace(
            self, states=states, state_codes=codes[self.state_codes], final=finals[self.final], newcomers=new
        )

    def as_one_state(self) -> Episodes:
        """The same episodes with no state told from another, for a question about the start alone."""
        together = self.relabelled(ONE_STATE, np.zeros(len(self.states), np.uint32))
        return replace(together, are_markov=False)

    def parts(self, before: int = 0) -> Iterator[Callable[[], Episodes]]:
        """For each chunk of about `CHUNK_STEPS` steps, a function that gives it. Episodes count from `before`."""
        first = 0
        while first < len(self):
            stop = self.next_break(min(int(self.offsets.searchsorted(self.offsets[first] + CHUNK_STEPS)), len(self)))
            yield partial(self._part, first, stop, before + first)
            first = stop

    def _part(self, first: int, stop: int, number: int) -> Episodes:
        return self if (first, stop, self.first) == (0, len(self), number) else replace(self[first:stop], first=number)

    @staticmethod
    def join(parts: list[Episodes]) -> Episodes:
        """Parts that share their labels, one after another."""
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]))
        return replace(parts[0], offsets=offsets, newcomers=None, **joined([part._arrays() for part in parts]))

    @property
    def observations(self) -> Floats:
        """For each step, its state as a row of numbers."""
        return self.states.numbers[self.state_codes]

    def pair_codes(self) -> Codes:
        """For each step, ``state * len(actions) + action``."""
        return self._pair_codes

    @cached_property
    def _pair_codes(self) -> Codes:
        assert self.actions is not None
        assert self.action_codes is not None
        return frozen(self.state_codes * np.uint32(len(self.actions)) + self.action_codes, np.uint32)

    def deciding_states(self) -> Codes:
        """The state of each step, and then the last state of each cut episode: wherever an action is due."""
        return np.append(self.state_codes, self.final[~self.ended].astype(np.uint32))

    def next_codes(self) -> Integers:
        """For each step, the state that it leads to; for an episode's last step that is its place in `stops`."""
        codes = np.empty(self.steps, np.int64)
        codes[:-1] = self.state_codes[1:]
        codes[self.last_steps] = self.stops
        return codes

    def going_on(self) -> Integers:
        """For each step, the state from which its episode goes on, or `NOWHERE` after an end."""
        codes = self.next_codes()
        codes[self.last_steps[self.ended]] = NOWHERE
        return codes

    @cached_property
    def onward(self) -> Onward | None:
        """Where states lead, if some cut episodes do not show where they stopped."""
        return Onward.of(self.onward_counts()) if self.went_on is not None and self.went_on.any() else None

    def onward_counts(self) -> Any:
        """A sparse matrix of how often each state is known to have led on to each other."""
        from scipy import sparse

        size, following = len(self.states), self.going_on()
        known = (following >= 0) & (following < size)
        return sparse.csr_array((np.ones(known.sum()), (self.state_codes[known], following[known])), (size, size))

    def with_onward(self, values: Floats) -> Floats:
        """The states' values, followed by the mean value of what comes after each state. `stops` indexes these."""
        return with_onward(self.onward, values)

    def step_ids(self) -> tuple[Labels, Codes]:
        """The log's ids, or else numbers from 0, and the code among them of each step's episode."""
        if self.ids is None or self.id_codes is None:
            return Labels(["episode"], range(len(self))), self.numbers
        return self.ids, self.id_codes.repeat(self.lengths)

    def table(self) -> pl.DataFrame:
        """A row per step, in the layout that `vhat.read` takes with no column named.

        A state with names of its own has a column for each, such as ``state.outs``. The steps are those of
        `by_steps`. A clock and clusters are in columns whose names begin with ``vhat_``.
        """
        from vhat.data.log_layout import as_table

        return as_table(self.by_steps())

    def write(self, path: PathLike) -> None:
        """Save the episodes as ``.parquet``, ``.csv`` or ``.csv.gz``, which `vhat.read` takes back unchanged."""
        from vhat.data.log_layout import as_saved

        if self.missing_reward:
            raise InputError(self.missing_reward)
        export.write(as_saved(self), {}, path, export.LOG_FORMATS, loads_back=True)

    def __eq__(self, other: object) -> bool:
        """Whether the data are the same, whatever `notes`, `reward_unit` and `are_markov` say about their source."""
        from vhat.data.log_layout import as_table

        return isinstance(other, Episodes) and as_table(self).equals(as_table(other))

    def _page(self) -> printing.Page:
        from vhat.data.log_layout import as_page

        return as_page(self)

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()
