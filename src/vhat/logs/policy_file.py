"""A policy from a table with the columns ``state, action[, probability]``."""

from typing import Any

import numpy as np

from vhat.core.errors import InputError, listing
from vhat.core.labels import Labels
from vhat.core.policy import TablePolicy
from vhat.core.timed_policy import MOST_ENTRIES, TimedPolicy
from vhat.logs import names, values
from vhat.logs.fields import labels_of, refuse_blank
from vhat.logs.labelling import BLANK
from vhat.logs.roles import Roles
from vhat.logs.rows import Rows
from vhat.logs.sources import open_tables


def read_policy(source: Any, state_names: tuple[str, ...]) -> TablePolicy | TimedPolicy:
    """The state's columns bear `state_names`, or are all those beside the action and the probability."""
    tables = open_tables(source, {"state", "action", "probability", *map(names.folded, state_names)}, None, None)
    table = tables[0]

    def starting(role: str) -> list[str]:
        return [name for name in table.header if names.folded(name).partition(".")[0] == role]

    action, probability = starting("action"), starting("probability")
    timing = starting("steps_left") if "steps_left" not in state_names else []
    others = [name for name in table.header if name and name not in (*action, *probability, *timing)]
    own = all(names.find(name, others, table.name) is not None for name in state_names)
    state = (
        list(state_names) if own and state_names else starting("state") or [name for name in others if name != "value"]
    )
    if not action or not state or len(state) != (len(state_names) or len(state)):
        raise InputError(
            f"A policy table needs the columns {listing([*(state_names or ['state']), 'action'], 12)}, and may "
            f"have 'probability'. {table.name} has {listing(table.header, 12)}."
        )
    roles = Roles({"state": state, "action": action}, {})
    rows = Rows.load(tables, [*state, *action, *probability, *timing])
    rows = rows.without_empty() or rows
    if not len(rows):
        raise InputError(f"The policy table {table.name} has no rows. Give one for each state in which it acts.")
    found: dict[str, tuple[Any, Labels]] = {role: labels_of(rows, roles, role) for role in ("state", "action")}
    for role, (codes, _) in found.items():
        refuse_blank(rows, roles, role, codes == BLANK, "Fill it in or remove the row.")
    (state_codes, states), (action_codes, actions) = found.values()

    if timing:
        left = values.numbers(rows, timing[0], None)
        unfit = ~((left >= 1) & (left % 1 == 0) & (left * len(states) <= MOST_ENTRIES))
        rows.refuse(
            unfit, "number of steps left", timing[0], "is not a whole number from 1, or is too large", "Correct it."
        )
        chosen = np.full((int(left.max()), len(states)), -1)
        chosen[left.astype(np.int64) - 1, state_codes] = action_codes
        if (chosen >= 0).sum() < len(rows):
            raise InputError(f"{table.name} has two rows for one state and number of steps left. Keep one.")
        return TimedPolicy(states, actions, chosen)

    chances = values.numbers(rows, probability[0], None) if probability else np.ones(len(rows))
    if probability:
        rows.refuse(
            ~((chances >= 0) & (chances <= 1)),
            "probability",
            probability[0],
            "is not in [0, 1]",
            "Correct it.",
        )
    keys = state_codes.astype(np.int64) * len(actions) + (action_codes if probability else 0)
    repeated = np.ones(len(rows), bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    remedy = "Keep one row for each state, or give each of its actions a probability."
    rows.refuse(repeated, "state", state[0], "has an entry already", remedy)
    probabilities = np.zeros((len(states), len(actions)))
    probabilities[state_codes, action_codes] = chances
    return TablePolicy(states, actions, probabilities)
