"""From the outline of a log's episodes to `Episodes`: which rows are steps, and what each of them earned."""

from functools import partial
from typing import Any

import numpy as np

from vhat.data.episode_arrays import selected
from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.labels import Labels
from vhat.data.origin import Newcomers, Origin
from vhat.data.time_units import USUAL_UNIT
from vhat.errors import InputError, listing, plural
from vhat.logs.cells.clock import Clock
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.counted_notes import CountedNotes
from vhat.logs.episodes.earnings import Amounts, durations_on
from vhat.logs.episodes.fields import Fields, labels_of, refuse_blank
from vhat.logs.episodes.outline import Outline
from vhat.logs.episodes.settings import Settings
from vhat.logs.spellings.labelling import BLANK, MISSING_WORDS
from vhat.runtime.kernels import Codes, Flags, Floats, Integers
from vhat.runtime.threads import together

_FILL_IN = "Fill it in or remove the episode."


class NoSteps(InputError):
    """Some rows hold no step, which is fine for a piece of a log."""


def only_stops(name: str) -> NoSteps:
    """The error for a log in which no episode has a step."""
    return NoSteps(
        f"No episode in {name} has a step: each is one row that only shows where it stopped. "
        "Check which column is the episode."
    )


class Assembly:
    """Every one of the `rows` belongs to an episode of the outline. Arrays for rows are in order, as in `Runs`.

    Attributes:
        lumps: for each row, the reward that is paid at its time.
        closes: for each episode, whether its last row is no step, and only shows where it stopped.
        only_waits: for each episode, whether its last row is a step only when time is counted on the clock.
    """

    def __init__(
        self, rows: Rows, settings: Settings, fields: Fields, outline: Outline, clock: Clock | None, notes: CountedNotes
    ) -> None:
        self.rows, self.settings, self.fields, self.clock, self.notes = rows, settings, fields, clock, notes
        self.roles, self.outline, self.runs = settings.roles, outline, outline.runs
        if fields.state.max() == BLANK:
            refuse_blank(rows, self.roles, "state", fields.state == BLANK, _FILL_IN)
        jobs = [partial(self._in_order, each) for each in (fields.reward, fields.state)]
        self.lumps, self.state = together(jobs, threaded=self.runs.order is not None)
        self.last_state = self.state[self.runs.lasts].astype(np.int64)
        self.durations = durations_on(clock, outline) if clock else self._in_order(fields.duration)
        self.is_timed = clock is not None or "duration" in self.roles
        if self.is_timed and settings.rows_show_arrivals and self.lumps is not None:
            self.lumps = self._blank_while_open_as_zero(self.lumps)
        self.only_waits = outline.closes & ~outline.ended & self.is_timed
        self.closes = self._closing_rows()

    def episodes(self, origin: Origin) -> Episodes:
        """The episodes. Their `clusters` are only the codes in the columns of `cluster`."""
        outline, runs, fields, closes = self.outline, self.runs, self.fields, self.closes
        lengths = runs.lengths - closes
        kept = lengths > 0
        self._remark_on_stops(kept)
        if not kept.any():
            raise only_stops(self.rows.tables[0].name)

        is_step = self._without_last_rows(closes)
        acts = self._without_last_rows(closes | self.only_waits) if self.only_waits.any() else is_step
        self._check_amounts(is_step)
        self._check_choices(acts)
        steps = slice(None) if is_step is None else is_step
        action_codes, actions = self._actions(acts)
        final, went_on, waiting = self._stops()
        positions = self.rows.positions(runs.order)
        return Episodes(
            states=fields.states,
            state_codes=self.state[steps],
            offsets=np.append(0, lengths[kept].cumsum()),
            ended=outline.ended[kept],
            final=final[kept],
            went_on=went_on[kept] if went_on.any() else None,
            began=None if outline.began is None or outline.began[kept].all() else outline.began[kept],
            actions=actions,
            action_codes=None if action_codes is None else action_codes[steps],
            propensities=None if fields.propensity is None else self._propensities(fields.propensity)[steps],
            ids=fields.ids,
            id_codes=None if fields.episode is None else runs.on_last_rows(fields.episode)[kept],
            origin=origin,
            rows=positions if is_step is None else selected(positions, is_step),
            waiting=waiting[kept] if waiting is not None and waiting[kept].any() else None,
            start_days=self._start_days(kept),
            clusters=self._clusters(kept),
            newcomers=self._newcomers(~kept & ~outline.ended, positions),
            **self._earnings(steps, kept, lengths[kept]),
            **self._facts(),
        )

    def ask_about_open_episodes(self) -> None:
        """Where nothing marks the ends, episodes that stop in a state that others usually leave may be open."""
        states, size = self.fields.states, len(self.fields.states)
        stopped = np.bincount(self.last_state[self.outline.ended], minlength=size)
        seen = np.bincount(self.state, minlength=size)
        if (doubtful := (stopped > 0) & (2 * stopped <= seen)).any():
            names = [states[code] for code in np.argsort(-stopped * doubtful)[: min(doubtful.sum(), 6)]]
            usual = states[np.argmax(stopped / np.maximum(seen, 1) * (1 + 1e-9 * stopped))]
            raise InputError(
                f"{plural(int(stopped[doubtful].sum()), 'episode')} of {self.rows.tables[0].name} stop in states "
                f"that others usually leave ({listing(names)}), so they may still be open. Name the states that "
                f'end an episode, as in terminal=[{usual!r}], or give truncated="false" if all are finished.'
            )

    def _newcomers(self, are_new: Flags, positions: Codes | range) -> Newcomers | None:
        if self.fields.episode is None or not are_new.any():
            return None
        lasts = self.runs.lasts[are_new]
        return Newcomers(self.state[lasts], self.fields.episode[self.runs.row_at(lasts)], selected(positions, lasts))

    def _in_order(self, as_filed: Any) -> Any:
        return None if as_filed is None else self.runs.in_order(as_filed)

    def _without_last_rows(self, episodes: Flags) -> Flags | None:
        """All rows but the last of these episodes, or None for all."""
        if not episodes.any():
            return None
        mask = np.ones(self.runs.size, bool)
        mask[self.runs.lasts[episodes]] = False
        return mask

    def _among(self, some: Flags | None, bad: Flags) -> Flags:
        return self.runs.as_filed(bad if some is None else bad & some)

    def _blank_while_open_as_zero(self, lumps: Floats) -> Floats:
        """The reward of a state that has not been left yet may well be unknown."""
        places = self.runs.lasts[~self.outline.ended & (self.outline.closes | self.settings.accrues)]
        if len(blanks := places[np.isnan(lumps[places])]):
            lumps = lumps.copy()
            lumps[blanks] = 0
        return lumps

    def _closing_rows(self) -> Flags:
        closes, lasts = self.outline.closes & ~self.only_waits, self.runs.lasts
        # With lumps, a wait of no time is a step too. Keeping only those that pay would bias what a visit earns.
        if not self.settings.accrues or self.lumps is not None:
            return closes
        is_empty = ~self.outline.ended & (self.durations[lasts] == 0)
        if self.clock is None and self.fields.next_state is not None:
            is_empty &= self.runs.on_last_rows(self.fields.next_state) < 0
        return closes | is_empty

    def _remark_on_stops(self, kept: Flags) -> None:
        def paying(episodes: Flags) -> int:
            return 0 if self.lumps is None else int((np.abs(self.lumps[self.runs.lasts[episodes]]) > 0).sum())

        which = "A row in a terminal state" + ("" if self.is_timed else ", or the last of an open episode,")
        remedy = " do not count. To count them, mark the ends with terminated."
        self.notes.add(f"{which} is not a step, so the rewards on ", paying(self.closes), "such row", remedy)
        if (
            self.lumps is not None
            and self.settings.terminal
            and not self.settings.accrues
            and self.outline.outcome is None
        ):
            at_ends = paying(self.closes & self.outline.ended)
            self.notes.count_rewards(int(np.count_nonzero(np.abs(self.lumps) > 0)) - at_ends, at_ends)
        self.notes.add("Left out: ", int((~kept).sum()), "episode", " of one row that only marks a stop.")
        if self.only_waits.any():
            in_steps = "Where only steps are counted, as with gamma or by TD,"
            start = f"{in_steps} the last row of an open episode is not a step, so the rewards on "
            self.notes.add(start, paying(self.only_waits), "such row", remedy)
            alone = int((self.only_waits & (self.runs.lengths == 1)).sum())
            self.notes.add(f"{in_steps} vhat leaves out ", alone, "open episode", " of one row that only marks a stop.")

    def _earnings(self, steps: slice | Flags, kept: Flags, lengths: Integers) -> dict[str, Any]:
        """The rewards, and with a clock the durations and the parts of the rewards that came later than their rows."""
        fields, outline = self.fields, self.outline
        durations = None if self.durations is None else self.durations[steps]
        rewards = None if self.lumps is None else self.lumps[steps]
        accrued = durations if self.settings.has_elapsed else None
        if fields.rate is not None and durations is not None:
            accrued = np.where(durations == 0, 0, self._in_order(fields.rate)[steps]) * durations
        if accrued is not None:
            rewards = accrued if rewards is None else rewards + accrued
        if rewards is None and outline.outcome is None:
            rewards = np.zeros(lengths.sum())
        outcomes = None
        if outline.outcome is not None:
            outcomes = np.where(outline.ended, outline.outcome, 0)[kept]
            rewards = np.zeros(lengths.sum()) if rewards is None else rewards.copy()
            rewards[lengths.cumsum() - 1] += outcomes
        if fields.saved_accrued is not None:
            accrued = self._in_order(fields.saved_accrued)[steps]
        if fields.saved_outcome is not None:
            outcomes = self.runs.on_last_rows(fields.saved_outcome)[kept]
        outcomes = None if durations is None else outcomes
        return {"rewards": rewards, "durations": durations, "accrued": accrued, "outcomes": outcomes}

    def _facts(self) -> dict[str, Any]:
        settings = self.settings
        facts = {"marks_ends": settings.marks_ends, "reward_unit": settings.reward_unit}
        timing = {"time_unit": settings.time_unit or USUAL_UNIT, "counts_waits": settings.counts_waits}
        return {**facts, **(timing if self.is_timed else {}), **settings.saved}

    def _stops(self) -> tuple[Integers, Flags, Flags | None]:
        """`Episodes.final`, `went_on` and `waiting`.

        A cut that shows no next state went on to an unknown one. But where reward accrues, the rest of the wait is
        still to be earned, so the episode stays in its state.
        """
        following, saved = self.fields.next_state, self.fields.saved_waiting
        shown = NOWHERE if following is None else self.runs.on_last_rows(following)
        shown = np.where(self.closes, self.last_state, shown)
        is_unseen = ~self.outline.ended & (shown < 0)
        final = np.where(is_unseen, self.last_state, shown)
        if not self.is_timed:
            return final, is_unseen, None if saved is None else self.runs.on_last_rows(saved) & ~self.outline.ended
        waiting = is_unseen if self.settings.counts_waits else self.only_waits
        if self.clock is None:  # A window that drops the next row does not shorten a step whose duration is given.
            waiting = waiting & ~self.outline.lasts_until_next_row
        stays = (waiting if self.clock is None else is_unseen) & self.settings.accrues
        return final, is_unseen & ~stays, waiting

    def _on_first_rows(self, as_filed: Any, kept: Flags) -> Any:
        return as_filed[self.runs.row_at(self.runs.firsts[kept])]

    def _start_days(self, kept: Flags) -> Floats | None:
        if self.clock and self.clock.has_dates:
            return self._on_first_rows(self.clock.ticks, kept) / (86_400 * self.clock.per_second)
        saved = self.fields.saved_start_day
        return None if saved is None else self._on_first_rows(saved, kept)

    def _clusters(self, kept: Flags) -> Codes | None:
        if self.fields.cluster is None:
            return None
        codes = self._on_first_rows(self.fields.cluster, kept)
        blank = self.runs.as_filed(self.runs.firsts[kept][codes == BLANK])
        remedy = "Fill it in. An episode that is independent of all others needs a value of its own."
        refuse_blank(self.rows, self.roles, "cluster", blank, remedy)
        return codes

    def _actions(self, acts: Flags | None) -> tuple[Codes | None, Labels | None]:
        """The codes in order. A word such as NA is no action if it stands only on rows that need none.

        A row that only waits and has no action gets the code 0.
        """
        codes, actions = self._in_order(self.fields.action), self.fields.actions
        if acts is None or actions is None:
            return codes, actions
        if actions and acts.any() and any(word in actions.frame[:, 0].cast(str) for word in MISSING_WORDS):
            acting, own = self.runs.as_filed(acts), np.zeros(len(self.rows), np.uint32)
            own[acting], fewer = labels_of(self.rows.where(acting), self.roles, "action")
            new_codes = np.zeros(len(actions) + 1, np.uint32)
            new_codes[codes[acts]] = self.runs.in_order(own)[acts]
            return new_codes[np.minimum(codes, len(actions))], fewer
        if self.only_waits.any():
            codes = np.where(codes == BLANK, 0, codes)
        return codes, actions

    def _propensities(self, as_filed: Floats) -> Floats:
        """A row that only waits and has no propensity gets 1."""
        found = self.runs.in_order(as_filed)
        return np.where((found > 0) & (found <= 1), found, 1) if self.only_waits.any() else found

    def _check_amounts(self, is_step: Flags | None) -> None:
        """Every step needs its numbers. A row that only marks a stop does not."""
        rows, roles, outline = self.rows, self.roles, self.outline
        amounts = Amounts(rows, roles, partial(self._among, is_step))
        if "outcome" in roles and outline.outcome is not None:
            is_due = outline.ended & (self.runs.lengths > self.closes)
            amounts.check_outcomes(self.runs.as_filed(self.runs.lasts[is_due & ~np.isfinite(outline.outcome)]))
        if self.lumps is not None:
            amounts.check_rewards("reward", self.lumps)
        if self.fields.duration is not None:
            amounts.check_durations("duration" if "duration" in roles else "saved_duration", self.durations)
        if self.fields.rate is not None:
            amounts.check_rewards("rate", np.where(self.durations == 0, 0, self._in_order(self.fields.rate)))

    def _check_choices(self, acts: Flags | None) -> None:
        """Every row that acts needs its action, and its propensity."""
        rows, roles, fields = self.rows, self.roles, self.fields
        if fields.action is not None and fields.action.max() == BLANK:
            refuse_blank(rows, roles, "action", self._among(acts, self._in_order(fields.action) == BLANK), _FILL_IN)
        if fields.propensity is not None:
            outside = ~((fields.propensity > 0) & (fields.propensity <= 1))
            if outside.any():
                remedy = "Give the probability with which the logged action was chosen."
                bad = self._among(acts, self.runs.in_order(outside))
                rows.refuse(bad, "propensity", roles["propensity"], "is not in (0, 1]", remedy)
