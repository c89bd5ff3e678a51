"""Compile functions of the user's. Numba freezes what a function refers to, so each is known by a `fingerprint`."""

import builtins
import dis
import hashlib
import linecache
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np

from vhat.runtime.numba_gaps import fill_gaps

Made = TypeVar("Made")

_MOST_REMEMBERED = 128
_LONGEST_TUPLE = 500
_LIBRARIES = {"numba", "numpy", "scipy", "torch", "jax"}
"""Their code is taken not to change."""
_remembered: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.RLock()


class NotCompilable(Exception):
    """The message gives the line at fault, and the reason."""


def jitted(function: Callable[..., Any], checks_indices: bool = True) -> Any:
    """Compile for this process only. Arithmetic is Python's, with no fused operations."""
    options = {"nogil": True, "forceinline": True, "no_cfunc_wrapper": True, "_nrt": True}
    return numba.njit(boundscheck=checks_indices, **options)(function)


def remembered(key: Hashable, make: Callable[[], Made]) -> Made:
    """What `make` gave for this key, if that was recent."""
    with _lock:
        _remembered[key] = _remembered.pop(key) if key in _remembered else make()
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.popitem(last=False)
        return _remembered[key]


def fingerprint(value: Any, within: tuple[Any, ...] = ()) -> tuple[Any, ...]:
    """A key that changes with a function's code, and with any value or function that the code refers to."""
    value = _plain(value)
    if any(value is outer for outer in within):
        return "recursion", [value is outer for outer in within].index(True)
    if isinstance(value, FunctionType) and (value.__module__ or "").partition(".")[0] not in _LIBRARIES:
        referred = [found for found, _ in _references(value)], _cells(value), value.__defaults__, value.__kwdefaults__
        return value.__code__, value.__code__.co_filename, fingerprint(referred, (*within, value))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple | list):
        return type(value), *(fingerprint(part, (*within, value)) for part in value)
    if isinstance(value, type) and issubclass(value, Enum):
        return value, repr(list(value))
    if isinstance(value, int | float | complex | str | bytes | np.generic | Enum | None):
        return type(value), repr(value)
    return type(value), id(value)


def compilable(function: Any) -> Any:
    """A `jitted` copy of a function, with copies of the arrays and of the plain functions that it refers to."""
    if not isinstance(_plain(function), FunctionType):
        raise NotCompilable(f"{type(function).__name__} objects are not plain functions")
    fill_gaps()
    return _frozen(function, {})


def specialised(function: Any, *argument_types: Any) -> Any:
    """Compile a `jitted` function for these types, and give the type of its result."""
    try:
        return numba.typeof(function).get_call_type(function.typingctx, argument_types, {}).return_type
    except Exception as error:  # Numba's own faults come in many classes.
        raise NotCompilable(_fault(error, function.py_func.__code__)) from error


def compiles_for(function: Any, example: Any) -> bool:
    """Whether Numba can compile a function for an argument like this one."""

    def attempt() -> bool:
        try:
            specialised(compilable(function), numba.typeof(example))
        except (NotCompilable, ValueError):
            return False
        return True

    return remembered(("compiles", fingerprint((function, example))), attempt)


def place(file: str, line: int) -> str:
    """A line of source, for a message."""
    text = linecache.getline(file, line).strip()
    return f"{file}, line {line}" + (f" ({text})" if text else "")


def _plain(value: Any) -> Any:
    """A function that the user has compiled is compiled again, since it may be stale or check no indices."""
    return value.py_func if isinstance(value, numba.core.dispatcher.Dispatcher) else value


def _frozen(value: Any, copies: dict[int, Any]) -> Any:
    value = _plain(value)
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) is tuple or (type(value) is list and 0 < len(value) <= _LONGEST_TUPLE):
        return tuple(_frozen(part, copies) for part in value)
    if not isinstance(value, FunctionType) or _is_known_to_numba(value):
        return value
    if id(value) not in copies:
        _refuse_other_chance(value)
        names = {"__builtins__": vars(builtins), "__name__": value.__module__}
        cells = tuple(CellType() for _ in value.__closure__ or ())
        copy = FunctionType(value.__code__, names, value.__name__, None, cells)
        copy.__defaults__, copy.__kwdefaults__ = _frozen(value.__defaults__, copies), value.__kwdefaults__
        copies[id(value)] = jitted(copy)
        used = _loaded_globals(value) & value.__globals__.keys()
        names |= {name: _frozen(value.__globals__[name], copies) for name in used}
        for cell, content in zip(cells, _cells(value), strict=True):
            cell.cell_contents = _frozen(content, copies)
    return copies[id(value)]


def _is_known_to_numba(function: FunctionType) -> bool:
    """Whether it has a compiled form already, as NumPy's functions and any `overload` have."""
    context = numba.core.registry.cpu_target.typing_context
    context.refresh()
    try:
        context.resolve_value_type(function)
    except ValueError:
        return False
    return True


def _loaded_globals(function: FunctionType) -> set[str]:
    return {each.argval for each in _instructions(function) if each.opname == "LOAD_GLOBAL"}


def _refuse_other_chance(function: FunctionType) -> None:
    """Numba would draw these numbers from a generator of its own, which no seed of ours or of the user's reaches."""
    file = function.__code__.co_filename
    for value, line in _references(function):
        owner = getattr(value, "__self__", None)
        if type(owner).__name__ in ("RandomState", "Random"):
            raise NotCompilable(f"{place(file, line)}: these random numbers do not come from rng, so seed misses them")
    for each in _instructions(function):
        if each.opname == "STORE_GLOBAL" or (each.opname == "STORE_DEREF" and each.argval in _free_names(function)):
            raise NotCompilable(f"{place(file, _line(each))}: it changes {each.argval}, which lies outside it")


def _free_names(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_freevars


def _references(function: FunctionType) -> Iterator[tuple[Any, int]]:
    """Each outside value that the code names, such as ``RATE`` or ``settings.RATE``, with its line."""
    enclosed, latest = dict(zip(_free_names(function), _cells(function), strict=True)), None
    for each in _instructions(function):
        if each.opname == "LOAD_GLOBAL":
            latest = function.__globals__.get(each.argval)
        elif each.opname == "LOAD_DEREF":
            latest = enclosed.get(each.argval)
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(latest, ModuleType):
            latest = getattr(latest, each.argval, None)
        elif each.opname != "EXTENDED_ARG":
            latest = None
        if latest is not None:
            yield latest, _line(each)


def _cells(function: FunctionType) -> list[Any]:
    return [_content(cell) for cell in function.__closure__ or ()]


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for each in code.co_consts if isinstance(each, CodeType) for inner in _codes(each))]


def _instructions(function: FunctionType) -> list[dis.Instruction]:
    return [each for code in _codes(function.__code__) for each in dis.get_instructions(code)]


def _line(instruction: dis.Instruction) -> int:
    return (instruction.positions and instruction.positions.lineno) or 0


def _fault(error: Exception, code: CodeType) -> str:
    """From Numba's long report, the innermost line of the user's and the first sentence."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in")]
    reason = (lines[0] if lines else type(error).__name__)[:160].rstrip(".:")
    places = re.findall(r'File "([^"]+)", line (\d+)', text)
    own = [int(line) for file, line in places if code.co_filename.endswith(file.lstrip("./"))]
    own += [int(line) for line in re.findall(r"line (\d+)\)", text)]
    return f"{place(code.co_filename, own[0] if own else code.co_firstlineno)}: {reason}"
