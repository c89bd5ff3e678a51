"""From the outline of a log's episodes to `Episodes`: which rows are steps, and what each of them earned."""

from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import NOWHERE, Episodes, Origin, selected
from vhat.data.labels import Labels
from vhat.errors import InputError, listing, plural
from vhat.logs.cells.clock import Clock
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.counted_notes import CountedNotes
from vhat.logs.episodes.fields import Fields, labels_of, refuse_blank
from vhat.logs.episodes.outline import Outline
from vhat.logs.episodes.roles import Roles
from vhat.logs.spellings.labelling import BLANK, MISSING_WORDS
from vhat.runtime.kernels import Codes, Flags, Floats, Integers
from vhat.runtime.threads import together

LARGEST_REWARD = 1e100
_FILL_IN = "Fill it in or remove the episode."


class NoSteps(InputError):
    """Some rows hold no step, which is fine for a piece of a log."""


class Assembly:
    """Every one of the `rows` belongs to an episode of the outline. With a `clock`, rewards are elapsed times."""

    def __init__(
        self, rows: Rows, roles: Roles, fields: Fields, outline: Outline, clock: Clock | None, notes: CountedNotes
    ) -> None:
        self.rows, self.roles, self.fields, self.clock, self.notes = rows, roles, fields, clock, notes
        self.outline, self.runs = outline, outline.runs
        if fields.state.max() == BLANK:
            refuse_blank(rows, roles, "state", fields.state == BLANK, _FILL_IN)
        jobs = [partial(self._in_order, each) for each in (fields.reward, fields.state)]
        self.given_rewards, self.state = together(jobs, threaded=self.runs.order is not None)
        self.last_state = self.state[self.runs.lasts].astype(np.int64)

    def episodes(self, origin: Origin, time_unit: str | None) -> Episodes:
        outline, runs, fields = self.outline, self.runs, self.fields
        rewards = self._rewards()
        durations = rewards if self.clock else self._in_order(fields.duration)
        closes = self._closing_rows(rewards)
        lengths = runs.lengths - closes
        kept = lengths > 0
        self.notes.add("Left out: ", int((~kept).sum()), "episode", " of one row that only marks a stop.")
        if not kept.any():
            raise NoSteps(
                f"No episode in {self.rows.tables[0].name} has a step: each is one row that only shows where "
                "it stopped. Check which column is the episode."
            )
        if outline.outcome is not None:
            paid, rewards = outline.ended & kept, rewards.copy()
            rewards[(runs.lasts - closes)[paid]] += outline.outcome[paid]

        is_step = None
        if closes.any():
            is_step = np.ones(runs.size, bool)
            is_step[runs.lasts[closes]] = False
        self._check(rewards, is_step)
        steps = slice(None) if is_step is None else is_step
        action_codes, actions = self._actions(is_step)
        final, went_on = self._final(closes)
        positions = self.rows.positions(runs.order)
        return Episodes(
            states=fields.states,
            state_codes=self.state[steps],
            rewards=rewards[steps],
            offsets=np.append(0, lengths[kept].cumsum()),
            ended=outline.ended[kept],
            final=final[kept],
            went_on=went_on[kept] if went_on.any() else None,
            began=None if outline.began is None or outline.began[kept].all() else outline.began[kept],
            actions=actions,
            action_codes=None if action_codes is None else runs.in_order(action_codes)[steps],
            propensities=None if fields.propensity is None else runs.in_order(fields.propensity)[steps],
            ids=fields.ids,
            id_codes=None if fields.episode is None else runs.on_last_rows(fields.episode)[kept],
            origin=origin,
            durations=None if durations is None else durations[steps],
            time_unit=time_unit,
            rows=positions if is_step is None else selected(positions, is_step),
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

    def _in_order(self, as_filed: Any) -> Any:
        return None if as_filed is None else self.runs.in_order(as_filed)

    def _rewards(self) -> Floats:
        if self.clock is None:
            return np.zeros(self.runs.size) if self.given_rewards is None else self.given_rewards
        ticks, lasts = self.runs.in_order(self.clock.ticks), self.runs.lasts
        waits = np.append(np.diff(ticks), 0).astype(np.float64)
        waits[lasts] = self.outline.stop - ticks[lasts]
        return waits / self.clock.per_unit

    def _closing_rows(self, rewards: Floats) -> Flags:
        """Which episodes have a last row that only shows where they stopped, and so is no step."""
        closes, lasts = self.outline.closes, self.runs.lasts
        if self.clock is not None:
            return closes | (~self.outline.ended & (rewards[lasts] == 0))
        self.notes.add(
            "A row in a terminal state, or the last of an open episode, is not a step, so the rewards on ",
            int((np.abs(rewards[lasts[closes]]) > 0).sum()),
            "such row",
            " do not count. To count them, mark the ends with terminated.",
        )
        return closes

    def _final(self, closes: Flags) -> tuple[Integers, Flags]:
        """`Episodes.final` and `went_on`. A cut that shows no next state is still waiting, or else went on."""
        following = self.fields.next_state
        shown = np.where(closes, self.last_state, NOWHERE if following is None else self.runs.on_last_rows(following))
        is_unseen = ~self.outline.ended & (shown < 0)
        return np.where(is_unseen, self.last_state, shown), is_unseen & (self.clock is None)

    def _actions(self, is_step: Flags | None) -> tuple[Codes | None, Labels | None]:
        """A word such as NA is no action if it stands only on rows that are no steps."""
        codes, actions = self.fields.action, self.fields.actions
        if is_step is None or not actions or not any(word in actions.frame[:, 0].cast(str) for word in MISSING_WORDS):
            return codes, actions
        steps, codes = self.runs.as_filed(is_step), np.zeros(len(self.rows), np.uint32)
        codes[steps], actions = labels_of(self.rows.where(steps), self.roles, "action")
        return codes, actions

    def _check(self, rewards: Floats, is_step: Flags | None) -> None:
        """Every step needs its numbers and its action. A row that only marks a stop does not."""

        def among_steps(bad: Flags) -> Flags:
            return self.runs.as_filed(bad if is_step is None else bad & is_step)

        rows, roles, fields = self.rows, self.roles, self.fields
        if "outcome" in roles and self.outline.outcome is not None:
            has_steps = self.runs.lengths > self.outline.closes
            unpaid = self.runs.lasts[np.isnan(self.outline.outcome) & self.outline.ended & has_steps]
            remedy = "Fill it in or, if the episode is still open, say so with terminated."
            rows.refuse(self.runs.as_filed(unpaid), "outcome", roles["outcome"], "", remedy)
        if "reward" in roles and not -LARGEST_REWARD <= rewards.min() <= rewards.max() <= LARGEST_REWARD:
            self._refuse_rewards(among_steps(np.isnan(rewards)), among_steps(np.abs(rewards) > LARGEST_REWARD))
        if fields.action is not None and fields.action.max() == BLANK:
            refuse_blank(rows, roles, "action", among_steps(self.runs.in_order(fields.action) == BLANK), _FILL_IN)
        if fields.propensity is not None:
            outside = ~((fields.propensity > 0) & (fields.propensity <= 1))
            if outside.any():
                remedy = "Give the probability with which the logged action was chosen."
                bad = among_steps(self.runs.in_order(outside))
                rows.refuse(bad, "propensity", roles["propensity"], "is not in (0, 1]", remedy)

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
