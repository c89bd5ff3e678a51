"""A result remembers the call that made it, so that a report can show how to make it again."""

from functools import wraps
from typing import Any, cast

from vhat.core.kernels import Function
from vhat.prediction.method import Method


def recorded(verb: Function) -> Function:
    @wraps(verb)
    def recording(*arguments: Any, **named: Any) -> Any:
        result = verb(*arguments, **named)
        parts = [
            *map(_written, arguments),
            *(f"{name}={_written(value)}" for name, value in named.items() if name != "executor"),
        ]
        object.__setattr__(result, "call", f"vhat.{verb.__name__}({', '.join(parts)})")
        return result

    return cast(Function, recording)


def _written(value: Any) -> str:
    """Code for a value, or its kind in angle brackets where that would be data."""
    if isinstance(value, Method):
        return f"vhat.{value}"
    if isinstance(value, list) and len(value) <= 20:
        return f"[{', '.join(map(_written, value))}]"
    return repr(value) if isinstance(value, str | int | float | tuple | None) else f"<{type(value).__name__}>"
