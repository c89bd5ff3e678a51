"""A log's columns as arrays of codes, numbers and flags, still in the order of the file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from vhat.core.arrays import gathered
from vhat.core.errors import InputError
from vhat.core.kernels import Codes, Flags, Floats, Integers
from vhat.core.labels import Labels
from vhat.core.threads import together
from vhat.logs import conditions, values
from vhat.logs.labelling import BLANK, labelled, tidied
from vhat.logs.roles import Roles
from vhat.logs.rows import Rows
from vhat.logs.spelling import Spelling

_WORTH_THREADS = 100_000


@dataclass
class Fields:
    """None stands for a role that no column fills. What is missing is `BLANK`, `NOWHERE` or NaN."""

    states: Labels
    state: Codes
    next_state: Integers | None = None
    ids: Labels | None = None
    episode: Codes | None = None
    actions: Labels | None = None
    action: Codes | None = None
    reward: Floats | None = None
    outcome: Floats | None = None
    propensity: Floats | None = None
    terminated: Flags | None = None
    truncated: Flags | None = None


def convert(rows: Rows, roles: Roles, spelling: Spelling) -> Fields:
    """Read each role's columns, side by side."""
    converters: dict[str, Callable[[Rows, Roles, Spelling, str], dict[str, Any]]] = {
        "state": _states,
        "reward": _numbers,
        "episode": _labels,
        "action": _labels,
        "outcome": _outcomes,
        "propensity": _numbers,
        "terminated": _flags,
        "truncated": _flags,
    }
    jobs = [partial(job, rows, roles, spelling, role) for role, job in converters.items() if role in roles]
    done = together(jobs, threaded=len(rows) > _WORTH_THREADS)
    return Fields(**{name: value for part in done for name, value in part.items()})


def labels_of(rows: Rows, roles: Roles, role: str) -> tuple[Codes, Labels]:
    """The codes and the labels of a role. Episodes keep the order of the file."""
    codes, labels = labelled(*rows.distinct(roles.columns[role], roles.label_names(role)), in_order=role != "episode")
    return codes, Labels(labels.columns, labels)


def refuse_blank(rows: Rows, roles: Roles, role: str, blank: Flags, remedy: str) -> None:
    """Name the first row, and the column of a role, in which a label is missing."""
    if blank.any():
        row = int(blank.argmax())
        alone = (name for name in roles.columns[role] if labelled(*rows.distinct([name]), False)[0][row] == BLANK)
        rows.refuse(blank, role, next(alone), "has a missing part", remedy)


def _states(rows: Rows, roles: Roles, spelling: Spelling, role: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if "next_state" not in roles:
        found["state"], found["states"] = labels_of(rows, roles, role)
    else:
        (here, own), (there, next_ones) = (
            rows.distinct(roles.columns[r], roles.label_names(role)) for r in (role, "next_state")
        )
        if own.width != next_ones.width:
            raise InputError(f"A state has {own.width} parts, and a next_state {next_ones.width}. Make them alike.")
        next_ones.columns = own.columns
        codes, labels = tidied(pl.concat([own, next_ones], how="vertical_relaxed"), in_order=True, repeats=True)
        assert codes is not None
        following = codes[own.height :].view(np.int32).astype(np.int64)  # `BLANK` becomes `NOWHERE`.
        found = {
            "state": gathered(codes, here),
            "next_state": gathered(following, there),
            "states": Labels(labels.columns, labels),
        }
    if found["state"].max() == BLANK:
        refuse_blank(rows, roles, role, found["state"] == BLANK, "Fill it in or remove the episode.")
    return found


def _labels(rows: Rows, roles: Roles, spelling: Spelling, role: str) -> dict[str, Any]:
    codes, labels = labels_of(rows, roles, role)
    if role == "episode" and codes.max() == BLANK:
        refuse_blank(rows, roles, role, codes == BLANK, "Give every row the id of its episode.")
    return {"ids" if role == "episode" else "actions": labels, role: codes}


def _numbers(rows: Rows, roles: Roles, spelling: Spelling, role: str) -> dict[str, Any]:
    if role in roles.conditions:
        return {role: conditions.computed(rows, roles.conditions[role], spelling)}
    return {role: values.numbers(rows, roles[role], spelling.decimal)}


def _outcomes(rows: Rows, roles: Roles, spelling: Spelling, role: str) -> dict[str, Any]:
    """Numbers, or words such as yes and no."""
    found = values.truths(rows, roles[role])
    if (found < 0).any():
        blank, found = np.isnan(found), values.numbers(rows, roles[role], spelling.decimal)
        remedy = "Write a number, or yes or no, or leave it blank until the episode ends."
        rows.refuse(~np.isfinite(found) & ~blank, role, roles[role], "is not a number", remedy)
    return {role: found}


def _flags(rows: Rows, roles: Roles, spelling: Spelling, role: str) -> dict[str, Any]:
    if role in roles.columns:
        return {role: values.flags(rows, roles[role], role)}
    condition = roles.conditions[role]
    holds, undecided = conditions.met(rows, condition, spelling)
    if undecided.any() and not (holds | undecided).all():
        raise InputError(
            f"{rows.place(undecided.argmax())}: a blank leaves the condition {condition!r} undecided. "
            f'Fill it in, or write "({condition}) IS TRUE".'
        )
    return {role: holds}
