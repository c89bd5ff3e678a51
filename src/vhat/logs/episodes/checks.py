"""Signs that a log means something other than what it would be taken to mean."""

import numpy as np
import polars as pl

from vhat.data.labels import Labels
from vhat.errors import InputError, listing
from vhat.logs.cells import values
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.roles import Roles, missing
from vhat.logs.formats import names
from vhat.logs.formats.table import Table

_ENDINGS = {"done", "terminal", "terminated", "end", "ended", "finished", "complete", "completed", "closed"}
_ENDINGS |= {"resolved", "churn", "churned", "cancelled", "canceled", "last", "over"}
_EVENTS = ("event", "death", "dead", "died", "failed", "observed", "statu")
"""How a table of survival times names its flag of the end, less any final s."""
_CUTS = ("truncated", "timeout", "censored", "open", "active", "ongoing")


def require_enough(roles: Roles, table: Table, *, has_terminal: bool, has_elapsed: bool) -> None:
    """Ask for what no default could stand in for."""
    if has_terminal and "state" not in roles:
        raise missing("which column holds the state", table, " Only then can terminal name some of its values.")
    shows_endings = has_terminal or "order" in roles or "duration" in roles
    if not shows_endings and (error := missing_reward(roles, table, has_elapsed=has_elapsed)):
        raise error
    if has_terminal or "terminated" in roles:
        return
    if "truncated" not in roles or ("episode" not in roles and "duration" not in roles):
        _ask_about_unused_flags(roles, table)
    if not any(role in roles for role in ("episode", "truncated", "next_state", "duration")):
        remedy = (
            " Name an episode column, a terminated flag, terminal states or a next_state; "
            'if each row is a whole episode, give terminated="true".'
        )
        raise missing("how to tell episodes apart", table, remedy)


def missing_reward(roles: Roles, table: Table, *, has_elapsed: bool) -> InputError | None:
    """The error for any question about a log with no reward, other than how its episodes end."""
    if has_elapsed or any(role in roles for role in ("reward", "outcome", "rate")):
        return None
    return missing("which column holds the reward", table, " For a time or a result, use elapsed or outcome.")


def _ask_about_unused_flags(roles: Roles, table: Table) -> None:
    used = set(map(names.folded, roles.used))
    endings = (*_ENDINGS, *_EVENTS) if "duration" in roles else _ENDINGS
    for column in table.header:
        word = names.folded(column)
        for prefix in ("is_", "has_", "episode_", "game_"):
            word = word.removeprefix(prefix)
        word = word.removesuffix("_flag").removesuffix("s")
        if word in (*endings, *_CUTS) and names.folded(column) not in used:
            found = values.truths(Rows.load([table], [column], labels=[column]), column)
            if not (found < 0).any() and not np.isnan(found).all():
                role = "terminated" if word in endings else "truncated"
                raise InputError(
                    f'{table.name} has a column "{column}" that nothing uses, so some episodes may not be finished. '
                    f'If it marks where they {"end" if role == "terminated" else "were cut"}, give {role}="{column}"; '
                    'if all are finished, give truncated="false".'
                )


def differing_in_case(labels: Labels | None, noun: str) -> list[str]:
    """A note on labels that may be one and the same, typed in two ways."""
    notes = []
    for column in labels.frame if labels else ():
        if column.dtype == pl.String:
            texts = column if labels and len(labels.names) == 1 else column.unique()
            folded = texts.str.to_lowercase()
            if not folded.equals(texts) and folded.hash().n_unique() < len(texts):
                named = sorted(texts.filter(folded.is_duplicated()), key=lambda text: (text.lower(), text))
                notes.append(f"These {noun} differ only in letter case, and were kept apart: {listing(named, 12)}.")
    return notes
