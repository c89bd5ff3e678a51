"""A user's SQL as a tree, which is checked before anything runs it.

Polars opens the files that a subquery names while it is still parsing. So sqlglot parses first, and Polars only
ever gets text that was written out from a tree with no query in it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar, TypeAlias

from sqlglot import TokenType, exp, generator, parser, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError

from vhat.errors import InputError

Tree: TypeAlias = Any
"""A node of sqlglot's, whose classes differ between its versions."""

LONGEST = 100_000
ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE)
COMPARISONS = (*ORDERINGS, exp.EQ, exp.NEQ)

_BEYOND_THE_LOG = (exp.Query, exp.Table, exp.Exists, exp.Columns)
_ROW_BY_ROW = {
    *("coalesce", "nullif", "if", "ifnull", "least", "greatest"),
    *("abs", "sign", "round", "floor", "ceil", "mod", "exp", "ln", "log", "pow", "power", "sqrt"),
    *("lower", "upper", "length", "left", "right", "substr", "concat", "replace", "starts_with", "ends_with"),
    *("date", "date_part", "year", "month", "day", "hour", "strftime"),
}
_BARE_DATE = re.compile(r"(19|20)\d\d-\d\d?(-\d\d?)?|\d{4}/\d\d?/\d\d?|\d\d?([/-])\d\d?\3(19|20)?\d\d")


class _Polars(Dialect):
    """Polars' SQL. Functions pass through under their own names."""

    NULL_ORDERING = "nulls_are_large"

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar[Any] = ['"', "`"]
        COMMANDS: ClassVar[Any] = set()
        KEYWORDS: ClassVar[Any] = tokens.Tokenizer.KEYWORDS | {"//": TokenType.DIV, "~": TokenType.RLIKE}

    class Parser(parser.Parser):
        FUNCTIONS: ClassVar[Any] = {}
        NO_PAREN_FUNCTIONS: ClassVar[Any] = {}

    class Generator(generator.Generator):
        TRANSFORMS: ClassVar[Any] = generator.Generator.TRANSFORMS | {
            exp.IntDiv: lambda self, node: self.binary(node, "//"),
            exp.RegexpLike: lambda self, node: self.binary(node, "~"),
            exp.RegexpILike: lambda self, node: self.binary(node, "~*"),
            exp.StrPosition: lambda self, node: self.func("STRPOS", node.this, node.args["substr"]),
        }


def parsed(text: str) -> Tree:
    """The tree of a condition or a formula, which the caller may change."""
    return _checked(text).copy()


def written(tree: Tree) -> str:
    """A tree as SQL for Polars, with every name in quotes and no comments."""
    return tree.sql(dialect=_Polars, identify=True, comments=False)


def columns(tree: Tree) -> list[str]:
    """The columns that a tree refers to. In ``payload.price``, that is ``payload``."""
    return list(dict.fromkeys(column.parts[0].name for column in tree.find_all(exp.Column)))


def is_column(tree: Tree) -> bool:
    """Whether a tree is only a column's name."""
    return isinstance(tree, exp.Column)


def looks_at_one_row(tree: Tree) -> bool:
    """Whether each row's result is sure to depend on that row alone, unlike an aggregate's or a window function's."""
    return _functions(tree) <= _ROW_BY_ROW and tree.find(exp.AggFunc, exp.Window) is None


def conjuncts(tree: Tree) -> Iterator[Tree]:
    """The conditions that AND joins at the top of a tree."""
    tree = tree.unnest()
    if isinstance(tree, exp.And):
        for part in tree.flatten():
            yield from conjuncts(part)
    else:
        yield tree


def ordered_sides(tree: Tree) -> list[Tree]:
    """If a condition compares by <, > or BETWEEN, those of its sides that refer to columns."""
    if isinstance(tree, exp.Not) and isinstance(tree.this.unnest(), ORDERINGS):
        tree = tree.this.unnest()
    if not isinstance(tree, (*ORDERINGS, exp.Between)):
        return []
    return [side.unnest() for side in tree.iter_expressions() if columns(side)]


def refused(text: str, cause: object) -> InputError:
    """The error for SQL that cannot be parsed or run."""
    first_line = str(cause).split("\n")[0].rstrip(".")
    return InputError(
        f"Cannot use the condition or formula {text[:300]!r}: {first_line}. Write it in SQL, with text and dates in "
        "single quotes and numbers without, such as \"side = 'home' AND inning <= 8\"."
    )


def _functions(tree: Tree) -> set[str]:
    return {function.name.lower() for function in tree.find_all(exp.Anonymous)}


@lru_cache(maxsize=32)
def _checked(text: str) -> Tree:
    if len(text) > LONGEST:
        raise InputError(f"A condition or formula has over {LONGEST:,} characters. Compute it as a column instead.")
    try:
        found = _Polars().tokenize(text)
        _refuse_misleading_numbers(text, found)
        tree = _tree(text, found)
    except (SqlglotError, RecursionError):
        raise refused(text, "it is not one SQL expression") from None
    stars = (star for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Anonymous))
    if tree.find(*_BEYOND_THE_LOG) or any(stars) or "columns" in _functions(tree):
        raise InputError(
            f"The condition or formula {text!r} has a subquery or a wildcard. It may only name the log's own columns. "
            "Join other tables to the log before reading it."
        )
    return tree.transform(_is_binds_last)


def _tree(text: str, found: list[Any]) -> Tree:
    """If the text does not parse, a keyword in it may be a column's name, as `case`, `set` and `order` often are."""
    keywords = dict.fromkeys(token.text for token in found if token.text.upper() in _Polars.Tokenizer.KEYWORDS)
    names = [word for word in keywords if word.isidentifier() and word.upper() not in ("AND", "OR", "NOT", "SELECT")]
    for name in [None, *names]:
        for token in found:
            if token.text == name and token.token_type != TokenType.STRING:
                token.token_type = TokenType.IDENTIFIER
        with suppress(SqlglotError):
            trees = _Polars().parser().parse_into(exp.Condition, found, text)
            if len(trees) == 1 and trees[0] is not None:
                return trees[0]
        found = _Polars().tokenize(text)
    raise SqlglotError(text)


def _refuse_misleading_numbers(text: str, found: list[Any]) -> None:
    """SQL reads 2016-02-14 as a subtraction, and 010 as ten."""
    stop = 0
    for token in found:
        if token.token_type != TokenType.NUMBER or token.start < stop:
            continue
        digits = re.compile(r"[\d./-]*").match(text, token.start)
        assert digits is not None
        if _BARE_DATE.fullmatch(digits[0]):
            raise InputError(
                f"In {text!r}, {digits[0]} would be worked out as arithmetic. If it is a date, put it in quotes: "
                f"'{digits[0]}'. If not, put spaces around the signs."
            )
        if re.fullmatch(r"0\d+", token.text):
            raise InputError(f"In {text!r}, {token.text} would lose its zeros. Put it in quotes: '{token.text}'.")
        stop = digits.end()


def _is_binds_last(node: Tree) -> Tree:
    """``paid > 0 IS TRUE`` asks about the comparison, where sqlglot would ask about the 0."""
    if not isinstance(node, COMPARISONS):
        return node
    outer = node.expression
    test = outer.unnest()
    test = test.this if isinstance(test, exp.Not) else test
    if not (isinstance(test, exp.Is) and (isinstance(test.expression, exp.Boolean) or not columns(test.this))):
        return node
    test.set("this", exp.Paren(this=type(node)(this=node.this, expression=test.this)))
    return outer
