"""How long each row's state lasted, and the reward that came as it began and while it lasted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vhat.errors import InputError
from vhat.logs.cells.clock import Clock
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.outline import Outline
from vhat.logs.episodes.roles import Roles
from vhat.runtime.kernels import Flags, Floats

LARGEST_REWARD = 1e100


def durations_on(clock: Clock, outline: Outline) -> Floats:
    """For each row in order, the time to the next row of its episode, or else to the episode's stop."""
    ticks, lasts = outline.runs.in_order(clock.ticks), outline.runs.lasts
    waits = np.empty(len(ticks))
    np.subtract(ticks[1:], ticks[:-1], out=waits[:-1])
    waits[lasts] = outline.stop - ticks[lasts]
    waits /= clock.per_unit
    return waits


@dataclass(frozen=True)
class Amounts:
    """Checks the numbers on a log's steps. `among_steps` turns a mask in order into one over the rows of steps."""

    rows: Rows
    roles: Roles
    among_steps: Callable[[Flags], Flags]

    def check_durations(self, role: str, durations: Floats) -> None:
        if not 0 <= durations.min() <= durations.max() < np.inf:
            bad = self.among_steps(~np.isfinite(durations))
            remedy = "Give how long the step lasted or, in an open episode, how long it has lasted so far."
            self.rows.refuse(bad, "duration", self.roles[role], "is not a length of time", remedy)
            self.rows.refuse(self.among_steps(durations < 0), "duration", self.roles[role], "is negative", remedy)

    def check_outcomes(self, unpaid: Flags) -> None:
        """`unpaid` marks, as filed, the last rows of the finished episodes that have no outcome."""
        if not unpaid.any():
            return
        if formula := self.roles.conditions.get("outcome"):
            raise InputError(
                f"{self.rows.place(unpaid.argmax())}: the outcome {formula!r} is blank or infinite, and the episode "
                "has ended. Correct the row, or say what a blank counts as with COALESCE."
            )
        column = self.roles["outcome"]
        remedy = (
            f"If a blank means 0, give the outcome as {_or_zero(column)}. Otherwise fill it in or, if the episode is "
            "still open, say so with terminated."
        )
        self.rows.refuse(unpaid, "outcome", column, "", remedy)

    def check_rewards(self, role: str, amounts: Floats) -> None:
        """For the reward or the rate."""
        if np.einsum("i,i", amounts, amounts) < LARGEST_REWARD**2:  # One pass clears nearly every log.
            return
        unknown, huge = self.among_steps(np.isnan(amounts)), self.among_steps(np.abs(amounts) > LARGEST_REWARD)
        if formula := self.roles.conditions.get(role):
            if (bad := unknown | huge).any():
                raise InputError(
                    f"{self.rows.place(bad.argmax())}: the {role} {formula!r} is blank or beyond ±{LARGEST_REWARD:g}. "
                    "Correct the row, or say what a blank counts as with COALESCE."
                )
            return
        column = self.roles[role]
        remedy = f"Fill it in or remove the episode; if a blank means 0, give the {role} as {_or_zero(column)}."
        self.rows.refuse(unknown, role, column, "is not a number", remedy)
        self.rows.refuse(huge, role, column, f"is beyond ±{LARGEST_REWARD:g}", "Correct it or rescale.")


def _or_zero(column: str) -> str:
    return f"COALESCE({column}, 0)" if column.isidentifier() else f'COALESCE("{column}", 0)'
