"""What to do in each state: a table of probabilities, or a function to call at every step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.data.probabilities import normalised, numbers
from vhat.errors import InputError, flag, listing, plural
from vhat.output import export, printing
from vhat.output.files import PathLike
from vhat.runtime.kernels import Floats

if TYPE_CHECKING:
    import polars as pl


class Policy:
    """A policy: a `TablePolicy` or a `FunctionPolicy`. The verbs make one from any other form."""

    learned_from: str | None = None
    """The fingerprint of the log that `optimize` learned this policy from. That log cannot judge it."""

    @staticmethod
    def from_function(
        f: Callable[[Any], Any],
        probabilities: bool = False,
        batched: bool = False,
        reset: Callable[..., object] | None = None,
        compiled: bool = False,
    ) -> FunctionPolicy:
        """Wrap a function of the observation, such as a network. It is called at every step.

        Args:
            probabilities: `f` returns a probability for each action, not an action.
            batched: `f` takes observations stacked along a first axis, and returns a row for each.
            reset: called before each episode, to clear what `f` remembers. Where many copies advance
                together, it is given a mask of those that are starting anew.
            compiled: compile `f` with Numba. It may neither draw random numbers nor remember anything.
        """
        if not callable(f):
            raise InputError(f"Policy.from_function needs a function, not {f!r}. Pass a table as it is.")
        if flag("compiled", compiled) and (batched or reset is not None):
            raise InputError(
                "A compiled policy takes one observation and remembers nothing. "
                "Leave out compiled, or batched and reset."
            )
        return FunctionPolicy(f, probabilities, batched, reset, compiled)


@dataclass(frozen=True)
class FunctionPolicy(Policy):
    """A policy that may be random or keep state. See `Policy.from_function`."""

    function: Callable[[Any], Any]
    probabilities: bool = False
    batched: bool = False
    reset: Callable[..., object] | None = None
    compiled: bool = False

    def __call__(self, observation: Any) -> Any:
        """What the function returns for one observation."""
        if not self.batched:
            return self.function(observation)
        if isinstance(observation, Mapping):
            return self.function({key: np.array([part]) for key, part in observation.items()})[0]
        return self.function(np.array([observation]))[0]


class Listed(Policy, ABC):
    """A policy that can be written down."""

    states: Labels
    actions: Labels

    @abstractmethod
    def table(self) -> pl.DataFrame: ...

    def action_columns(self, codes: Any) -> list[pl.Series]:
        """The labels of some actions, as the column ``action`` or as one column for each of their parts."""
        chosen = self.actions.frame[codes].get_columns()
        return [column.alias("action" if len(chosen) == 1 else f"action.{column.name}") for column in chosen]

    def write(self, path: PathLike) -> None:
        """Save `table` as ``.csv``, ``.parquet`` or ``.json``. The verbs take that path as a policy."""
        export.write(with_origin(self.table(), self), {}, path, loads_back=True)

    def _page(self) -> printing.Page:
        return printing.Page([f"Policy over {plural(len(self.states), 'state')}"], self.table())

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()


@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy(Listed):
    """Probabilities of shape (states, actions). A row of zeros is a missing entry.

    `otherwise` is the action in any state that `states` does not list. A saved table does not hold it.
    """

    states: Labels
    actions: Labels
    probabilities: Floats
    learned_from: str | None = None
    otherwise: Any = None

    def __post_init__(self) -> None:
        table = np.array(self.probabilities, np.float64)
        given = np.flatnonzero(table.any(axis=1))
        offsets = np.arange(len(given) + 1) * len(self.actions)
        rows = normalised(table[given].ravel(), offsets, lambda i: f"the policy's row {self.states[given[i]]!r}")
        table[given] = rows.reshape(len(given), len(self.actions))
        object.__setattr__(self, "probabilities", table)

    @classmethod
    def from_dict(cls, entries: Mapping[Any, Any]) -> TablePolicy:
        """From a dict of each state's action, or of its ``{action: probability}``."""
        rows = [entry if isinstance(entry, Mapping) else {plain(entry): 1.0} for entry in entries.values()]
        columns = {action: i for i, action in enumerate(dict.fromkeys(a for row in rows for a in row))}
        if not columns:
            raise InputError("The policy is empty. Give an action for each state in which it acts.")
        table = np.zeros((len(rows), len(columns)))
        for state, row in enumerate(rows):
            table[state, [columns[a] for a in row]] = numbers(list(row.values()), "A policy's probabilities")
        return cls(Labels.of("state", map(plain, entries)), Labels.of("action", map(plain, columns)), table)

    @classmethod
    def from_array(cls, array: Any, states: Labels, actions: Labels) -> TablePolicy:
        """From an action for each state, or from probabilities of shape (states, actions)."""
        try:
            array = np.asarray(array)
        except ValueError:
            raise InputError("The policy's rows differ in length. Give each a probability per action.") from None
        if array.shape == (len(states), len(actions)):
            return cls(states, actions, numbers(array, "A policy's probabilities"))
        if array.shape != (len(states),):
            raise InputError(
                f"The policy has shape {array.shape}, but there are {plural(len(states), 'state')} and "
                f"{plural(len(actions), 'action')}. Give an action for each state, with shape ({len(states)},), "
                f"or probabilities with shape ({len(states)}, {len(actions)})."
            )
        chosen, columns = np.unique(array.astype(str) if array.dtype == object else array, return_inverse=True)
        table = np.zeros((len(states), len(actions)))
        table[np.arange(len(states)), np.array([action_code(a, actions) for a in chosen.tolist()])[columns]] = 1
        return cls(states, actions, table)

    def over(self, states: Labels, actions: Labels) -> Floats:
        """The probabilities, arranged by other labels. A state that this table lacks gets `otherwise`, or zeros."""
        if states is self.states and actions is self.actions:
            return self.probabilities
        if 4 * len(states) < len(self.states):  # As for one group of a log.
            theirs, own = _matches(states, self.states)
        else:
            own, theirs = _matches(self.states, states)
        table = np.zeros((len(states), len(actions)))
        for column in np.flatnonzero(self.probabilities.any(axis=0)):
            table[theirs, action_code(self.actions[column], actions)] += self.probabilities[own, column]
        if self.otherwise is not None:
            are_unlisted = np.ones(len(states), bool)
            are_unlisted[theirs] = False
            table[are_unlisted, action_code(self.otherwise, actions)] = 1
        return table

    def __call__(self, observation: Any) -> Any:
        """The action to take: the entry's own, or a draw where the entry is random."""
        state = self.states.find(observation)
        if state is None and self.otherwise is not None:
            return self.otherwise
        if state is None or not self.probabilities[state].any():
            raise missing_entry(plain(observation))
        return self.actions[drawn(self.probabilities[state])]

    def table(self) -> pl.DataFrame:
        """A row for each action that may be taken: the state's columns, `action` and `probability`."""
        import polars as pl

        states, actions = np.nonzero(self.probabilities)
        figures = self.action_columns(actions)
        figures.append(pl.Series("probability", self.probabilities[states, actions]))
        return printing.side_by_side(self.states.frame[states].get_columns(), figures)


def drawn(row: Floats) -> int:
    """The code of an action, drawn by these probabilities."""
    return int(row.argmax() if row.max() == 1 else np.random.default_rng().choice(len(row), p=row))


def with_origin(table: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """A policy's table for a file, with the fingerprint of the log that it was learned from, if there is one."""
    import polars as pl

    if policy.learned_from is None:
        return table
    return table.with_columns(pl.lit(policy.learned_from).alias(export.LEARNED_FROM_COLUMN))


def _matches(some: Labels, among: Labels) -> tuple[list[int], list[int]]:
    """The codes of those labels that are among others, and their codes there."""
    found = [among.find(label) for label in some]
    return [i for i, code in enumerate(found) if code is not None], [code for code in found if code is not None]


def action_code(action: Any, actions: Labels) -> int:
    """The code of an action that a policy chose."""
    code = actions.find_action(action)
    if code is None:
        raise InputError(
            f"The policy chose {action!r}, which is not an action. Use one of {listing(actions, most=10)}; "
            "if these are probabilities from a function, use Policy.from_function(f, probabilities=True)."
        )
    return code


def missing_entry(state: Any) -> InputError:
    """The error for a policy that must act in a state for which it has no entry."""
    return InputError(f"The policy has no entry for the state {state!r}, where it must act. Add one.")


def wrong_row_count(rows: int, observations: int) -> InputError:
    """The error for a batched policy that does not answer each observation."""
    return InputError(f"A batched policy gave {rows} rows for {observations} observations. Return a row for each.")
