"""A result remembers the call that made it, so that a report can show how to make it again."""

import os
import secrets
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

Verb = TypeVar("Verb", bound=Callable[..., Any])

_drawn: ContextVar[dict[str, int]] = ContextVar("drawn")


def recorded(verb: Verb) -> Verb:
    @wraps(verb)
    def recording(*arguments: Any, **named: Any) -> Any:
        drawn: dict[str, int] = {}
        token = _drawn.set(drawn)
        try:
            result = verb(*arguments, **named)
        finally:
            _drawn.reset(token)
        settings = {name: value for name, value in (named | drawn).items() if value is not None and name != "executor"}
        parts = [*map(_written, arguments), *(f"{name}={_written(value)}" for name, value in settings.items())]
        object.__setattr__(result, "call", f"vhat.{verb.__name__}({', '.join(parts)})")
        object.__setattr__(result, "drawn_seed", drawn.get("seed"))
        return result

    return cast(Verb, recording)


def fresh_seed() -> int:
    """The seed of a call that was given none."""
    return _drawn.get({}).setdefault("seed", secrets.randbits(48))


def _written(value: Any) -> str:
    """Code for a value, or its kind in angle brackets where that would be data."""
    if isinstance(value, list | tuple) and len(value) <= 20:
        parts = ", ".join(map(_written, value))
        return f"[{parts}]" if isinstance(value, list) else f"({parts}{',' * (len(value) == 1)})"
    if isinstance(value, dict) and len(value) <= 20:
        return f"{{{', '.join(f'{_written(key)}: {_written(entry)}' for key, entry in value.items())}}}"
    if isinstance(value, str | int | float | os.PathLike | None):
        return repr(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if type(value).__module__.startswith("vhat.") and hasattr(value, "call"):
        return value.call or f"<{type(value).__name__}>"
    return f"<{type(value).__name__}>"
