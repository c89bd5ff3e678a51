"""The answer: a value for each state, how sure it is, and what shaped it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.large_log import Stream
from vhat.data.question import Question
from vhat.errors import UnknownLabel, listing
from vhat.output import printing
from vhat.results import estimate_layout, sentences
from vhat.results.curve import LateCurve
from vhat.results.diagnostics import MarkovTest, Support
from vhat.results.intervals import Interval, Measured
from vhat.results.late import Late
from vhat.results.result import Result
from vhat.results.source import LogHandle, LogTerms
from vhat.results.wording import Kind, Wording
from vhat.runtime.kernels import Codes, Floats, Integers

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(Result):
    """Values of states, or of states and actions. ``estimate[state]`` gives one, and `table` all.

    Attributes:
        values, low, high, visits: arrays aligned with `states`, with a second axis for `actions`.
            A value is NaN where there are no data, and `visits` counts the targets that went into it.
        start: the expected return from an episode's first step, which is the policy's value.
        if_markov: the same if the states are Markov and old episodes go on like young ones, where that was worked out.
        unit: what the values are measured in, such as hours or the name of the log's column of rewards.
        markov: the test of whether the states are Markov, or None where it was not run.
        support: the diagnostics of an off-policy estimate.
        verdict: what `Auto` did, and why. It is also the first of the notes.
        notes: sentences on what shaped the answer.
        episode_count, step_count: how much experience the answer rests on.
        other_states: for one group of a log, the whole log's states. Those that the group lacks look up as NaN.
        longest_cut: the most steps in an episode that was cut.
        starts: for rollouts from snapshots, the expected return from each.
        quantiles: quantiles of the start's return, by their share, such as 0.9.
        state_quantiles: the same for each state, as arrays shaped like `values`.
        ending: the terminal state whose chance this estimate is, if any.
        pays_one_at_most: whether the only rewards are outcomes of 0 or 1.
        log_terms, log_handle: what `wording` and `source` come from.
        followed, late_curve, late_score: what `measured` and `curve` come from.
    """

    state_labels: Labels
    action_labels: Labels | None
    values: Floats
    low: Floats
    high: Floats
    visits: Integers
    start: Interval
    question: Question
    method: str
    episode_count: int = 0
    step_count: int = 0
    longest_cut: int = 0
    if_markov: Interval | None = None
    unit: str | None = None
    followed: Measured | None = None
    late_curve: LateCurve | None = None
    late_score: Late[Measured] | None = None
    starts: tuple[Interval, ...] = ()
    markov: MarkovTest | None = None
    support: Support | None = None
    function: Any = None
    other_states: Labels | None = None
    verdict: str | None = None
    notes: tuple[str, ...] = ()
    quantiles: Mapping[float, Interval] = field(default_factory=dict)
    state_quantiles: Mapping[float, Floats] = field(default_factory=dict)
    ending: Any = None
    pays_one_at_most: bool = False
    log_terms: LogTerms | None = None
    log_handle: LogHandle = field(default_factory=LogHandle)

    @property
    def source(self) -> Episodes | Stream | None:
        """The log that this came from, or None for a simulator.

        An estimate lets go of the log once `curve` is worked out. It is then None, unless you hold the log.
        """
        return self.log_handle.get()

    @property
    def wording(self) -> Wording:
        """What the values are called, and how they are written."""
        terms, question = self.log_terms or LogTerms(), self.question
        is_discounted = question.gamma < 1 or bool(question.timing and question.timing.rate)
        is_named = self.unit is not None or terms.noun != "episode"
        kind: Kind = "amount" if self.log_terms else "return"
        if self.ending is None and self.unit is not None and self.unit == terms.time_unit:
            kind = "time"
        elif self.ending is not None or (
            self.log_terms and self.pays_one_at_most and is_named and not (is_discounted or question.average)
        ):
            kind = "chance"
        are_ends = ((self.visits == 0) & (self.values == 0)).all(axis=tuple(range(1, self.values.ndim)))
        return Wording(
            is_log=self.log_terms is not None,
            kind=kind,
            unit=self.unit,
            noun=terms.noun,
            state_columns=self.state_labels.names,
            episode_columns=terms.episode_columns,
            ends=tuple(self.state_labels[code] for code in np.flatnonzero(are_ends)) if self.log_terms else (),
            ending=self.ending,
            question=question,
        )

    def with_source(self, log: Episodes | Stream) -> Self:
        """The same estimate, which knows the log that it came from and speaks its language."""
        curve = self.late_curve and self.late_curve.keeping(log)
        return replace(self, log_terms=LogTerms.of(log), log_handle=LogHandle(log), late_curve=curve)

    @property
    def states(self) -> list[Any]:
        """The user's own states, in the order of `values`."""
        return list(self.state_labels)

    @property
    def actions(self) -> list[Any] | None:
        """The user's own actions, in the order of the columns of `values`; None for state values."""
        return list(self.action_labels) if self.action_labels else None

    @property
    def weights(self) -> Floats | None:
        """With linear features, their weights."""
        return getattr(self.function, "weights", None)

    @property
    def measured(self) -> Measured | None:
        """The start's return up to the longest follow-up, which is its `horizon`. With no cut episode, it is `start`.

        On a simulator with a time limit, it is the usual score: the mean return of an episode under that limit.
        It is None if episodes were cut in some other way, and there is no `curve`.
        """
        if self.late_score:
            return self.late_score.get()
        if self.followed:
            return self.followed
        if not self.longest_cut:
            return Measured(self.start.value, self.start.low, self.start.high)
        return self.late_curve.get().end if self.late_curve else None

    @property
    def curve(self) -> pl.DataFrame | None:
        """The start's return by each `time`, as `value`, `low` and `high`, and the share of episodes still `running`.

        It is None for a model, for another policy, and for a simulator's episodes that were not kept.
        """
        return self.late_curve.get().table() if self.late_curve else None

    def predict(self, observations: Any) -> Floats | float:
        """What `values` would hold for some observations, or for one. With features or a regressor they may be new.

        A frame or a dict is read by the names of its columns. A state about which nothing is known gets NaN.
        """
        from vhat.results.prediction import predicted

        return predicted(self, observations)

    def noting(self, *notes: str) -> Self:
        """The same estimate with more notes."""
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def among(self, states: Labels) -> Self:
        """The same estimate with more states, on which there are no data."""
        codes = [states.code(state, "An estimate") for state in self.state_labels]

        def widened(array: Any) -> Any:
            wide = np.full((len(states), *array.shape[1:]), np.nan if array.dtype.kind == "f" else 0)
            wide[codes] = array
            return wide

        return self._over(states, widened)

    def reordered(self, states: Labels, codes: Codes) -> Self:
        """The same estimate with its states in another order, where `codes` has the new place of each."""
        order = np.argsort(codes)
        return self._over(states, lambda array: array[order])

    def _over(self, states: Labels, moved: Callable[[Any], Any]) -> Self:
        arrays = {name: moved(getattr(self, name)) for name in ("values", "low", "high", "visits")}
        quantiles = {share: moved(array) for share, array in self.state_quantiles.items()}
        return replace(self, state_labels=states, state_quantiles=quantiles, **arrays)

    def __getitem__(self, key: Any) -> Any:
        """``estimate[state]``, or for action values ``estimate[state, action]``.

        A state alone gives a dict of its action values.
        """
        states, actions = self.state_labels, self.action_labels
        if (state := states.find(key)) is not None:
            found = self.values[state].tolist()
            return dict(zip(actions, found, strict=True)) if actions else found
        if self.other_states and self.other_states.find(key) is not None:
            return dict.fromkeys(actions, math.nan) if actions else math.nan
        if actions and isinstance(key, tuple):
            for split in range(1, len(key)):
                state = states.find(key[0] if split == 1 else key[:split])
                action = actions.find_action(key[split:])
                if state is not None and action is not None:
                    return float(self.values[state, action])
                if action is not None and self.other_states and self.other_states.find(key[:split]) is not None:
                    return math.nan
        choices = f"The states are {listing(states)}" + (f", the actions {listing(actions)}" if actions else "")
        raise UnknownLabel(f"The estimate has no entry for {key!r}. {choices}.")

    def __contains__(self, state: Any) -> bool:
        return self.state_labels.find(state) is not None

    __iter__ = None

    def table(self) -> pl.DataFrame:
        """A row per state, or per state and action, with `value`, `low`, `high`, any quantiles, and `visits`."""
        return estimate_layout.table(self)

    def facts(self) -> dict[str, Any]:
        return estimate_layout.facts(self)

    def steps(self, episodes: Episodes) -> pl.DataFrame:
        """A row per step: its `reward`, `value`, `return`, `td_target` and `td_error`, and its `row` in the log.

        The TD error is what the step added to the outlook, such as RE24 or expected points added.
        Every row uses the final values. For the updates as they were made, see `vhat.trace`.
        """
        from vhat.results.step_table import steps_table

        return steps_table(self, episodes)

    @property
    def is_only_a_score(self) -> bool:
        """Whether the start is all that was estimated."""
        return bool(np.isnan(self.values).all())

    @property
    def meaning(self) -> str:
        """Which values these are, in a few words."""
        meaning = self.question.words
        return f"{meaning}, averaged over all visits" if self.verdict and not self.support else meaning

    def summary(self) -> list[str]:
        """What the policy is worth and what the values mean, in sentences. Those on method come last."""
        return [*sentences.answer(self), *sentences.method(self)]

    def page(self) -> printing.Page:
        return estimate_layout.page(self)
