"""Run a user's SQL on a log's rows, so that it means what a person would take it to mean.

Left to itself, Polars lets narrow integers wrap around, and compares a date with a number without complaint.
"""

import re
from functools import reduce

import numpy as np
import polars as pl
from sqlglot import exp

from vhat.errors import InputError
from vhat.logs.cells import values
from vhat.logs.cells.rows import Rows
from vhat.logs.spellings import times
from vhat.logs.spellings.labelling import MISSING_WORDS
from vhat.logs.spellings.settings import Spelling
from vhat.logs.sql import trees
from vhat.logs.sql.trees import Tree
from vhat.logs.sql.typed_columns import typed_column
from vhat.runtime.kernels import Flags

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Neg)
_IN_UTC = " in UTC"
"""Ends the name under which a column with time zones is held a second time."""


class Evaluation:
    """The columns that the SQL in `text` refers to. Each has the type that its values spell."""

    def __init__(self, rows: Rows, text: str, spelling: Spelling) -> None:
        self.text, self.tree, self._day_first = text, trees.parsed(text), spelling.day_first
        self._rows, self._decimal = rows, spelling.decimal
        columns = [pl.repeat(None, len(rows), eager=True).alias(_IN_UTC)]  # Gives the frame its height.
        for name in trees.columns(self.tree):
            own, in_utc = typed_column(rows, name, spelling)
            columns += [own] if in_utc is None else [own, in_utc.alias(name + _IN_UTC)]
        self._frame = pl.DataFrame(columns)

    def result(self, tree: Tree) -> pl.Series:
        """The value of the tree, or of a part of it, in each row."""
        root = exp.Paren(this=tree.copy())
        try:
            for node in reversed(list(root.bfs())):  # Each node comes after those below it.
                self._mend(node)
            found = self._frame.with_columns(pl.sql_expr(trees.written(root)).alias(_IN_UTC))[_IN_UTC]
        except (pl.exceptions.PolarsError, RecursionError) as error:
            if re.search(r"\b(str|string|utf8)\b", str(error), re.IGNORECASE):
                self.refuse_text_among_numbers(tree)
            raise trees.refused(self.text, error) from None
        return found.fill_nan(None) if found.dtype.is_float() else found

    def truth(self, tree: Tree) -> pl.Series:
        """The result of a condition, with null where a blank leaves it undecided."""
        found = self.result(tree)
        if found.dtype not in (pl.Boolean, pl.Null):
            raise InputError(f'The condition {self.text!r} is not true or false. Compare it, as in "{self.text} > 0".')
        return found.cast(pl.Boolean)

    def refuse_text_among_numbers(self, tree: Tree) -> None:
        """Name the first cell that keeps a column of mostly numbers from being taken as numbers, if there is one."""
        for name in trees.columns(tree):
            if (column := self._frame[name]).dtype == pl.String:
                is_number = ~np.isnan(values.numbers(self._rows, name, self._decimal))
                is_odd = ~is_number & ~column.is_in(MISSING_WORDS).fill_null(True).to_numpy()
                if is_odd.sum() <= is_number.sum():
                    problem = f"is not a number, so {self.text!r} cannot be worked out"
                    self._rows.refuse(is_odd, "value", name, problem, "Correct it, or leave it blank.")

    def words_taken_for_values(self) -> list[tuple[str, str]]:
        """Each column of words that is tested for blanks and holds a word such as NA, with that word."""
        tests = [node.this for node in self.tree.find_all(exp.Is) if isinstance(node.expression, exp.Null)]
        tested = [self._frame[name] for test in tests for name in trees.columns(test)]
        words = [column.filter(column.is_in(MISSING_WORDS)) for column in tested if column.dtype == pl.String]
        return [(found.name, found[0]) for found in words if len(found)]

    def _mend(self, node: Tree) -> None:
        if isinstance(node, trees.COMPARISONS):
            self._compare_times(node)
        elif isinstance(node, exp.Between | exp.In) and self._is_time(node.this):
            node.replace(self._as_comparisons(node))
        elif isinstance(node, _ARITHMETIC):
            self._calculate_exactly(node)
        elif isinstance(node, exp.Anonymous) and node.expressions:
            name, first = node.name.lower(), node.expressions[0]
            if name in ("pow", "power"):
                _cast(first, "DOUBLE")
            elif name == "date" and self._is_time(first):
                node.replace(_cast(first, "DATE"))

    def _type(self, node: Tree) -> pl.DataType:
        return self._frame.lazy().select(pl.sql_expr(trees.written(node))).collect_schema().dtypes()[0]

    def _is_time(self, node: Tree) -> bool:
        return self._type(node) in (pl.Date, pl.Datetime)

    def _calculate_exactly(self, node: Tree) -> None:
        operands = list(node.iter_expressions())
        types = [self._type(operand) for operand in operands]
        if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
            are_whole = all(dtype.is_integer() or dtype == pl.Boolean for dtype in types)
            for operand in operands:
                _cast(operand, "HUGEINT" if are_whole else "DOUBLE")
        elif all(map(self._zoned_columns, operands)):
            self._use_utc(node)

    def _as_comparisons(self, node: Tree) -> Tree:
        """BETWEEN as two comparisons, and IN as one for each of its values."""
        if isinstance(node, exp.Between):
            pairs = [(exp.GTE, node.args["low"]), (exp.LTE, node.args["high"])]
        else:
            pairs = [(exp.EQ, value) for value in node.expressions]
        comparisons = [kind(this=node.this.copy(), expression=value) for kind, value in pairs]
        for comparison in comparisons:
            self._compare_times(comparison)
        joint = exp.And if isinstance(node, exp.Between) else exp.Or
        return exp.Paren(this=reduce(lambda left, right: joint(this=left, expression=right), comparisons))

    def _compare_times(self, node: Tree) -> None:
        """A time with no zone is compared with each row's own local time, and one with a zone in UTC."""
        sides = node.this, node.expression
        if all(map(self._zoned_columns, sides)):
            self._use_utc(node)
        for side, other in (sides, sides[::-1]):
            if not trees.columns(side) or not self._type(side).is_temporal():
                continue
            if (text := _written_time(other)) is not None and self._is_time(side):
                other.replace(self._moment(text, side))
            elif self._type(other).is_numeric():
                raise InputError(
                    f"The condition {self.text!r} compares a time with a number. Put a date in quotes, as in "
                    "'2016-02-14', and write a length of time as INTERVAL '3 days'."
                )

    def _moment(self, text: str, compared_with: Tree) -> Tree:
        def refuse(bad: Flags, problem: str, remedy: str) -> None:
            if bad.any():
                raise InputError(f"In {self.text!r}, the time {text!r} {problem}. {remedy}")

        moment = times.as_instants(pl.Series([text]), self._day_first, refuse)
        if moment is None:
            moment = times.as_datetimes(pl.Series([text]), self._day_first, refuse)
        elif self._zoned_columns(compared_with):
            self._use_utc(compared_with)
        else:
            raise InputError(f"In {self.text!r}, {text!r} has a time zone, and the log's times have none. Remove it.")
        name = f"{_IN_UTC} {self._frame.width}"
        self._frame = self._frame.with_columns(pl.lit(moment).first().alias(name))
        return exp.column(name)

    def _zoned_columns(self, node: Tree) -> list[Tree]:
        """The columns with time zones in a tree, apart from those in a function such as DATE, which is local."""
        below = node.walk(prune=lambda each: isinstance(each, exp.Func) and each.name.lower() != "coalesce")
        return [each for each in below if isinstance(each, exp.Column) and each.name + _IN_UTC in self._frame]

    def _use_utc(self, node: Tree) -> None:
        for column in self._zoned_columns(node):
            column.set("this", exp.to_identifier(column.name + _IN_UTC))


def _cast(node: Tree, type_name: str) -> Tree:
    """Put a cast around a node, in its place in the tree."""
    cast = node.replace(exp.Cast(to=exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=type_name)))
    cast.set("this", node)
    return cast


def _written_time(node: Tree) -> str | None:
    """The text of ``'2016-02-14'`` or of ``TIMESTAMP '2016-02-14'``."""
    node = node.unnest()
    if isinstance(node, exp.Cast) and not node.is_type("date"):
        node = node.this
    return node.name if node.is_string else None
