"""From a log's rows to episodes: where each one stops, whether it ended, and which rows are steps."""

from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.core.arrays import Array, counted, gathered, grouped
from vhat.core.episodes import NOWHERE, Episodes, Origin, selected
from vhat.core.errors import InputError, listing, plural
from vhat.core.kernels import Codes, Flags, Floats, Integers
from vhat.core.threads import together
from vhat.logs.clock import Clock
from vhat.logs.fields import Fields, refuse_blank
from vhat.logs.labelling import BLANK
from vhat.logs.remarks import Remarks
from vhat.logs.roles import Roles
from vhat.logs.rows import Rows

LARGEST_REWARD = 1e100


class NoSteps(InputError):
    """Some rows hold no step, which is fine for a piece of a log."""

    def __init__(self, message: str, remarks: Remarks | None = None) -> None:
        super().__init__(message)
        self.remarks = remarks or Remarks()


class Assembly:
    """Works on the rows in the order of their episodes. `lasts` are the rows at which episodes stop."""

    def __init__(
        self,
        rows: Rows,
        roles: Roles,
        fields: Fields,
        terminal: Flags | None,
        clock: Clock | None,
        until: float | None,
        remarks: Remarks,
    ) -> None:
        """`terminal` marks states. With `until`, rewards are times, and cut episodes have waited till then."""
        self.rows, self.roles, self.fields, self.terminal = rows, roles, fields, terminal
        self.clock, self.until, self.remarks = clock, until, remarks
        self.order = _order(fields, clock)
        columns = fields.reward, fields.state, fields.next_state
        jobs = [partial(lambda column: None if column is None else self._sorted(column), each) for each in columns]
        found: list[Any] = together(jobs, threaded=self.order is not None)
        self.given_rewards, self.state, self.following = found

        id_ends = np.zeros(len(rows), bool)
        id_ends[-1] = True
        if fields.episode is not None and self.order is None:
            np.not_equal(fields.episode[1:], fields.episode[:-1], out=id_ends[:-1])
        elif fields.episode is not None:
            id_ends[counted(fields.episode, len(fields.ids or ())).cumsum() - 1] = True
        self.lasts = np.flatnonzero(self._stops(id_ends))
        self.last_of_id = id_ends[self.lasts]
        self.last_state = self.state[self.lasts].astype(np.int64)
        self.final = np.full(len(self.lasts), NOWHERE) if self.following is None else self.following[self.lasts]

    def episodes(self, origin: Origin) -> Episodes:
        ended, rewards = self._ended(), self._rewards()
        marks = self._marks(ended, rewards)
        final = np.where(marks, self.last_state, self.final)
        # A cut that shows no final state is still waiting in its last one, or else went on from there.
        unseen = self.last_state + (len(self.fields.states) if self.until is None else 0)
        final = np.where(ended | (final >= 0), final, unseen)
        lengths = np.diff(self.lasts, prepend=-1) - marks
        kept = lengths > 0
        self.remarks.add("Left out: ", int((~kept).sum()), "episode", " of one row that only marks a stop.")
        if not kept.any():
            raise NoSteps(
                f"No episode in {self.rows.tables[0].name} has a step: each is one row that only shows where "
                "it stopped. Check which column is the episode.",
                self.remarks,
            )
        if self.fields.outcome is not None:
            rewards = rewards.copy()
            rewards[(self.lasts - marks)[ended & kept]] += self._outcomes(ended & kept)

        is_step = None
        if marks.any():
            is_step = np.ones(len(self.rows), bool)
            is_step[self.lasts[marks]] = False
        self._check(rewards, is_step)
        steps = slice(None) if is_step is None else is_step
        fields, positions = self.fields, self.rows.positions(self.order)
        return Episodes(
            states=fields.states,
            state_codes=self.state[steps],
            rewards=rewards[steps],
            offsets=np.append(0, lengths[kept].cumsum()),
            ended=ended[kept],
            final=final[kept],
            actions=fields.actions,
            action_codes=None if fields.action is None else self._sorted(fields.action)[steps],
            propensities=None if fields.propensity is None else self._sorted(fields.propensity)[steps],
            ids=fields.ids,
            id_codes=None if fields.episode is None else self._on_last_rows(fields.episode)[kept],
            origin=origin,
            timed=self.until is not None,
            rows=positions if is_step is None else selected(positions, is_step),
        )

    def _sorted(self, by_row: Array) -> Array:
        return by_row if self.order is None else gathered(by_row, self.order)

    def _as_filed(self, marked: Flags | Integers) -> Flags:
        """A mask over the rows in the order of the file."""
        mask = np.zeros(len(self.rows), bool)
        mask[marked if self.order is None else self.order[marked]] = True
        return mask

    def _flag(self, flags: Flags | None) -> Flags:
        """A flag on each episode's last row."""
        if flags is None:
            return np.zeros(len(self.lasts), bool)
        return self._on_last_rows(flags)

    def _on_last_rows(self, by_row: NDArray[Any]) -> NDArray[Any]:
        return by_row[self.lasts if self.order is None else self.order[self.lasts]]

    def _is_terminal(self, states: NDArray[Any]) -> Flags:
        if self.terminal is None:
            return np.zeros(len(states), bool)
        return np.append(self.terminal, False)[states]

    def _stops(self, id_ends: Flags) -> Flags:
        marks = [self._sorted(flags) for flags in (self.fields.terminated, self.fields.truncated) if flags is not None]
        if self.terminal is not None:
            marks += [self._is_terminal(states) for states in (self.state, self.following) if states is not None]
        stops = reduce(np.logical_or, marks, id_ends)
        if self.following is None:
            return stops
        gaps = np.append(self.following[:-1] != self.state[1:], False) & ~stops
        if self.fields.episode is not None and gaps.any():
            at = int(gaps.argmax())
            here, there = (self.rows.place(i if self.order is None else self.order[i]) for i in (at, at + 1))
            said = "missing" if self.following[at] < 0 else repr(self.fields.states[self.following[at]])
            raise InputError(
                f"{here}: the next_state is {said}, but the episode goes on in the state "
                f"{self.fields.states[self.state[at + 1]]!r} ({there}). Restore the rows between them, sort them "
                "with order, or leave out episode so that each gap is a cut."
            )
        return stops | gaps

    def _ended(self) -> Flags:
        fields = self.fields
        if fields.terminated is not None or self.terminal is not None:
            return self._flag(fields.terminated) | self._is_terminal(self.last_state) | self._is_terminal(self.final)
        if fields.episode is None:
            return (self.final < 0) & ~self._flag(fields.truncated) & (self.following is not None)
        if fields.truncated is None:
            if self.until is not None:
                self._ask_about_open_episodes()
            self.remarks.add("Nothing marks where episodes end, so all were taken as finished.")
        return ~self._flag(fields.truncated)

    def _ask_about_open_episodes(self) -> None:
        size = len(self.fields.states)
        stopped, seen = np.bincount(self.last_state, minlength=size), np.bincount(self.state, minlength=size)
        if (doubtful := (stopped > 0) & (2 * stopped <= seen)).any():
            names = [self.fields.states[code] for code in np.argsort(-stopped * doubtful)[: min(doubtful.sum(), 6)]]
            usual = self.fields.states[np.argmax(stopped / np.maximum(seen, 1) * (1 + 1e-9 * stopped))]
            raise InputError(
                f"{plural(int(stopped[doubtful].sum()), 'episode')} of {self.rows.tables[0].name} stop in states "
                f"that others usually leave ({listing(names)}), so they may still be open. Name the states that "
                f'end an episode, as in terminal=[{usual!r}], or give truncated="false" if all are finished.'
            )

    def _rewards(self) -> Floats:
        if self.clock is None or self.until is None:
            return np.zeros(len(self.rows)) if self.given_rewards is None else self.given_rewards
        ticks = self._sorted(self.clock.ticks)
        waits = np.append(np.diff(ticks), 0).astype(np.float64)
        open_ended = self.lasts[self.last_of_id]
        waits[open_ended] = self.until - ticks[open_ended]
        return waits / self.clock.per_unit

    def _marks(self, ended: Flags, rewards: Floats) -> Flags:
        """Which episodes have a last row that only shows where they stopped, and so is no step."""
        marks = self._is_terminal(self.last_state)
        if self.until is not None:
            leads_to_next_row = self._is_terminal(self.final) & ~self.last_of_id
            return marks | (ended & ~leads_to_next_row) | (~ended & (rewards[self.lasts] == 0))
        if self.terminal is not None and self.fields.terminated is None:
            marks |= ~ended & (self.final < 0) & ~self._flag(self.fields.truncated)
        self.remarks.add(
            "A row in a terminal state, or the last of an open episode, is not a step, so the rewards on ",
            int((np.abs(rewards[self.lasts[marks]]) > 0).sum()),
            "such row",
            " do not count. To count them, mark the ends with terminated.",
        )
        return marks

    def _outcomes(self, paid: Flags) -> Floats:
        """For each of these episodes, the last outcome that its rows give."""
        assert self.fields.outcome is not None
        outcome = self._sorted(self.fields.outcome)
        latest = np.maximum.accumulate(np.where(np.isnan(outcome), -1, np.arange(len(outcome))))[self.lasts]
        missing = paid & (latest <= np.append(-1, self.lasts[:-1]))
        remedy = "Fill it in or, if the episode is still open, say so with terminated."
        self.rows.refuse(self._as_filed(self.lasts[missing]), "outcome", self.roles["outcome"], "", remedy)
        return outcome[latest[paid]]

    def _check(self, rewards: Floats, is_step: Flags | None) -> None:
        """Every step needs its numbers and its action. A row that only marks a stop does not."""

        def among_steps(bad: Flags) -> Flags:
            return self._as_filed(bad if is_step is None else bad & is_step)

        rows, roles, fields = self.rows, self.roles, self.fields
        remedy = "Fill it in or remove the episode."
        if "reward" in roles and not -LARGEST_REWARD <= rewards.min() <= rewards.max() <= LARGEST_REWARD:
            self._refuse_rewards(among_steps(np.isnan(rewards)), among_steps(np.abs(rewards) > LARGEST_REWARD))
        if fields.action is not None and fields.action.max() == BLANK:
            refuse_blank(rows, roles, "action", among_steps(self._sorted(fields.action) == BLANK), remedy)
        if fields.propensity is not None:
            outside = ~((fields.propensity > 0) & (fields.propensity <= 1))
            if outside.any():
                remedy = "Give the probability with which the logged action was chosen."
                rows.refuse(
                    among_steps(self._sorted(outside)),
                    "propensity",
                    roles["propensity"],
                    "is not in (0, 1]",
                    remedy,
                )

    def _refuse_rewards(self, unknown: Flags, huge: Flags) -> None:
        if formula := self.roles.conditions.get("reward"):
            if (bad := unknown | huge).any():
                raise InputError(
                    f"{self.rows.place(bad.argmax())}: the reward {formula!r} is blank or beyond ±{LARGEST_REWARD:g}. "
                    "Correct the row, or say what a blank counts as with COALESCE."
                )
            return
        column = self.roles["reward"]
        name = column if column.isidentifier() else f'"{column}"'
        remedy = f"Fill it in or remove the episode; if a blank means 0, give the reward as COALESCE({name}, 0)."
        self.rows.refuse(unknown, "reward", column, "is not a number", remedy)
        self.rows.refuse(huge, "reward", column, f"is beyond ±{LARGEST_REWARD:g}", "Correct it or rescale.")


def _order(fields: Fields, clock: Clock | None) -> Codes | None:
    """The rows by episode and then by time, with ties as filed; None if that is the file's own order."""
    ids, count = fields.episode, len(fields.ids or ())
    order = None if ids is None else grouped(ids, count)
    if clock is None:
        return order
    ticks = clock.ticks if order is None else clock.ticks[order]
    backwards = ticks[1:] < ticks[:-1]
    if ids is not None:
        backwards &= np.diff(ids if order is None else ids[order]) == 0
    if not backwards.any():
        return order
    by_time = pl.DataFrame({"t": clock.ticks}).select(pl.arg_sort_by("t", maintain_order=True))["t"].to_numpy()
    order = None if ids is None else grouped(ids[by_time], count)
    return by_time if order is None else gathered(by_time, order)
