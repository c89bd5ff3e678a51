"""The user's own names for states and actions, and the integer codes that stand for them."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.errors import InputError, listing
from vhat.runtime.forks import is_stranded, require_polars

if TYPE_CHECKING:
    import polars as pl

    from vhat.runtime.kernels import Codes, Floats

MOST_STATES = 100_000_000
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,39})(?P<fraction>(\.\d*)?([eE][+-]?\d+)?)", re.ASCII)


class Labels:
    """Distinct labels in a fixed order: a label's position is its code.

    A label is a plain value where there is one name, and a tuple with a part for each name where there
    are several. They are kept as they came, a sequence or a frame, since converting millions is slow.
    """

    width = 0
    """For states that number the cells of a grid by rows, its width."""
    meanings: Sequence[str] = ()
    """For numbered moves on a grid, their directions."""

    def __init__(self, names: Sequence[str], labels: Sequence[Any] | pl.DataFrame) -> None:
        if len(labels) > MOST_STATES:
            raise InputError(
                f"There are {len(labels):,} values of {listing(names)}, above the limit of {MOST_STATES:,}. "
                "Group them into fewer."
            )
        self.names = tuple(names)
        self._labels = labels

    @classmethod
    def of(cls, noun: str, labels: Iterable[Any], names: Sequence[str] | None = None) -> Labels:
        """Labels whose column is named after `noun`, or whose parts are numbered after it, by default."""
        values = list(labels)
        widths = {len(label) if isinstance(label, tuple) else 1 for label in values}
        if len(widths) > 1 or (names and widths != {len(names)}):
            raise InputError(f"Every {noun} needs the same parts, one for each name, unlike {listing(values)}.")
        width = max(widths, default=1)
        return cls(names or ([noun] if width == 1 else [f"{noun}_{i}" for i in range(width)]), values)

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getitem__(self, code: int | np.integer[Any]) -> Any:
        if isinstance(self._labels, Sequence):
            return self._labels[int(code)]
        row = self._labels.row(int(code))
        return row if len(row) > 1 else row[0]

    def __repr__(self) -> str:
        return f"Labels({', '.join(self.names)}: {listing(self)})"

    def taken(self, codes: Codes) -> Labels:
        """The labels with these codes. The cost grows with their number, and not with that of all the labels."""
        if isinstance(self._labels, Sequence):
            return Labels(self.names, [self._labels[code] for code in codes.tolist()])
        require_polars()
        return Labels(self.names, self._contiguous[codes])

    @cached_property
    def _contiguous(self) -> pl.DataFrame:
        """Polars would otherwise join a frame's chunks each time that rows are picked from it."""
        return self._frame.rechunk()

    @cached_property
    def values(self) -> Sequence[Any]:
        """The labels as Python values."""
        if isinstance(self._labels, Sequence):
            return self._labels
        return self._labels.rows() if len(self.names) > 1 else self._labels.to_series().to_list()

    @property
    def frame(self) -> pl.DataFrame:
        """The labels as a table, with a column for each name."""
        require_polars()
        return self._frame

    @property
    def columns(self) -> list[pl.Series]:
        return self._frame.get_columns()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out cached properties. A forked process, where Polars cannot run, sends plain lists."""
        cached = {name for name, member in vars(Labels).items() if isinstance(member, cached_property)}
        state = {name: value for name, value in vars(self).items() if name not in cached}
        if is_stranded():
            state["_labels"] = self.values
        return state

    @cached_property
    def _frame(self) -> pl.DataFrame:
        import polars as pl

        if not isinstance(self._labels, Sequence):
            return self._labels
        if isinstance(self._labels, range):
            return pl.DataFrame({self.names[0]: np.arange(self._labels.start, self._labels.stop)})
        columns = zip(*self._labels, strict=True) if len(self.names) > 1 else [self._labels]
        return pl.DataFrame([_column(name, part) for name, part in zip(self.names, columns, strict=False)])

    @cached_property
    def numbers(self) -> Floats:
        """The labels as points, with a column for each name."""
        import polars as pl

        def checked(column: pl.Series) -> pl.Series:
            found = as_numbers(column)
            is_finite = found.is_finite().fill_null(False)
            if not is_finite.all():
                example = column.filter(~is_finite)[0]
                raise InputError(
                    f"Features need numbers, and {column.name!r} holds {example!r}. Give a function of the state."
                )
            return found

        return pl.DataFrame([checked(column) for column in self.frame]).to_numpy(order="c")

    def find(self, label: Any) -> int | None:
        """The code of a label, or None. A label also answers to its text, as typed in a file or a flag.

        A number or a Boolean also answers to text that spells it in another way, such as ``1.50`` or ``TRUE``.
        """
        if type(label) in (int, str) and type(self._labels) is list and label in self._by_label:
            return self._by_label[label]
        if isinstance(label, Mapping) and set(label) == set(self.names):
            label = [label[name] for name in self.names]
        label = plain(label)
        if not isinstance(label, Hashable):
            return None
        if isinstance(self._labels, range) and isinstance(label, int):
            return self._labels.index(label) if label in self._labels else None
        code = self._by_label.get(label)
        if code is None:
            code = self._by_text.get(_text(label))
        return self._by_value.get(_value(label)) if code is None else code

    def code(self, state: Any, role: str) -> int:
        """The code of a state that must exist. `role` says where it was named, for the error."""
        code = self.find(state)
        if code is None:
            raise InputError(f"{role} names the unknown state {state!r}. The states are {listing(self)}.")
        return code

    def find_action(self, action: Any) -> int | None:
        """Like `find`, but where actions are words, one also answers to its number."""
        code = self.find(action)
        if code is None and isinstance(self[0], str):
            return Labels(self.names, range(len(self))).find(action)
        return code

    @cached_property
    def _by_label(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.values)}

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {_text(label): code for code, label in enumerate(self.values)}

    @cached_property
    def _by_value(self) -> dict[Any, int | None]:
        """None where several labels spell one value, as the texts ``1`` and ``1.0`` do."""
        codes: dict[Any, int | None] = {}
        for code, value in enumerate(map(_value, self.values)):
            codes[value] = None if value in codes else code
        return codes


ONE_STATE = Labels(["state"], ["any"])
"""The states of episodes in which no state is told from another."""


def as_numbers(column: pl.Series) -> pl.Series:
    """A column of labels as floats, with null for a label that is no number. Text may have a decimal comma."""
    import polars as pl

    if column.dtype == pl.String:
        column = column.str.replace(",", ".")
    return column.cast(pl.Float64, strict=False)


def plain(observation: Any) -> Any:
    """An observation as a label: NumPy's values become Python's, and nested parts one flat tuple."""
    if isinstance(observation, int | str):
        return observation
    if hasattr(observation, "tolist"):
        observation = observation.tolist()
    if isinstance(observation, Mapping):
        observation = list(observation.values())
    if not isinstance(observation, tuple | list):
        return observation
    parts: list[Any] = []
    for part in map(plain, observation):
        parts += part if isinstance(part, tuple) else [part]
    return tuple(parts) if len(parts) != 1 else parts[0]


def _text(label: Any) -> str:
    if isinstance(label, tuple):
        return ",".join(map(_text, label))
    return str(label).lower() if isinstance(label, bool) else str(label)


def _value(label: Any) -> Any:
    """The label with one spelling for each number and each Boolean. ``007`` is a code, and stays text."""
    if isinstance(label, tuple):
        return tuple(map(_value, label))
    if isinstance(label, bool | str) and str(label).lower() in ("true", "false"):
        return str(label).lower()  # As a key, True would be the same as 1.
    if isinstance(label, str) and (number := _NUMBER.fullmatch(label)):
        label = float(label) if number["fraction"] else int(label)
    if isinstance(label, float) and abs(label) < 1e30 and label % 1 and float(np.float32(label)) == label:
        return float(str(np.float32(label)))  # Single precision holds 0.1 as 0.100000001.
    return label


def _column(name: str, values: Sequence[Any]) -> pl.Series:
    import polars as pl

    if len(set(map(type, values))) > 1:
        values = [str(value) for value in values]
    return pl.Series(name, values)
