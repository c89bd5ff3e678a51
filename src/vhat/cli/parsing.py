"""From the text of a flag to the object that it names."""

import ast
import csv
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import vhat
from vhat.errors import InputError, choice, hint, listing

METHODS = {
    "auto": "Auto",
    "mc": "MC",
    "td": "TD",
    "n-step-td": "NStepTD",
    "td-lambda": "TDLambda",
    "batch-td": "BatchTD",
    "dp": "DP",
    "importance-sampling": "ImportanceSampling",
    "doubly-robust": "DoublyRobust",
    "tdc": "TDC",
    "emphatic-td": "EmphaticTD",
    "fitted": "Fitted",
    "custom": "Custom",
    "mc-control": "MCControl",
    "sarsa": "Sarsa",
    "expected-sarsa": "ExpectedSarsa",
    "q-learning": "QLearning",
    "double-q-learning": "DoubleQLearning",
    "tree-backup": "TreeBackup",
    "q-sigma": "QSigma",
}
_CONSTANTS = {"true": True, "false": False, "none": None}
_CALLS = {"decay": "Decay"}


def method(text: str) -> Any:
    """``td:alpha=0.05`` is ``TD(alpha=0.05)``."""
    name, _, rest = text.partition(":")
    name = choice("method", name.strip().lower().replace("_", "-"), METHODS)
    named = settings(rest)
    if name == "custom" and "rule" in named:
        from vhat.verbs.sources import imported, names_an_object

        if not names_an_object(str(named["rule"])):
            raise InputError(
                f"Name the rule as MODULE:NAME, such as custom:rule=homework:my_td, not {named['rule']!r}."
            )
        named["rule"] = imported(named["rule"])
    return _called(getattr(vhat, METHODS[name]), name, [], named)


def methods(texts: list[str]) -> list[Any]:
    """Like `method`, where ``alpha=0.05..0.5`` stands for ten even values, and ``0.05..0.5/4`` for four."""
    found = []
    for text in texts:
        if not (sweep := re.search(r"(?<==)(\d*\.?\d+)\.\.(\d*\.?\d+)(?:/([1-9]\d{0,2}))?(?=,|$)", text)):
            found.append(method(text))
            continue
        first, last, points = float(sweep[1]), float(sweep[2]), int(sweep[3] or 10)
        values = (first + (last - first) * i / max(points - 1, 1) for i in range(points))
        spelled = dict.fromkeys(
            str(round(value)) if re.search(r"\b(n|burn.in)=$", text[: sweep.start()]) else f"{value:.6g}"
            for value in values
        )
        found += methods([text[: sweep.start()] + value + text[sweep.end() :] for value in spelled])
    return found


def features(text: str | None) -> Any:
    """``tiles:tilings=16`` is ``Tiles(tilings=16)``."""
    if text is None:
        return text
    name, _, rest = text.partition(":")
    name = choice("features", name.strip().lower(), ("aggregate", "tiles", "fourier", "own"))
    return "own" if name == "own" else _called(getattr(vhat, name.title()), name, [], settings(rest))


def source(text: str, log: dict[str, Any]) -> Any:
    """A log that is read with these flags, a problem or an environment with its settings, or ``module:name``."""
    from vhat.verbs.sources import imported, is_log, make_env, names_an_object

    if names_an_object(text) and text.partition(":")[0] not in vhat.problems.BY_NAME:
        if log:
            raise InputError(
                f"--{next(iter(log)).replace('_', '-')} describes a log, and {text} is not one. Leave it out."
            )
        return imported(text)
    if re.match(r"[\w.]+:[\w./-]+-v\d+", text):  # The module that registers an environment may be in this folder.
        sys.path.append(os.getcwd())
    name, _, rest = text.rpartition(":")
    if "=" in rest and name and not os.path.exists(text) and not is_log(name) and not log:
        problem = vhat.problems.BY_NAME.get(name)
        return _called(problem, name, [], settings(rest)) if problem else make_env(name, **settings(rest))
    if not log and not is_log(text):
        return text
    if not is_log(text) and (text in vhat.problems.BY_NAME or re.search(r"-v\d+$", text)):
        raise InputError(f"--{next(iter(log)).replace('_', '-')} describes a log, and {text} is not one. Leave it out.")
    for role in {"episode", "state", "action", "next_state", "order", "cluster"} & log.keys():
        log[role] = columns(log[role])
    if "terminal" in log and len(log.get("state", ())) < 2:
        log["terminal"] = [state for states in log["terminal"] for state in columns(states)]
    return vhat.read(text, **log)


def named_policies(texts: list[str]) -> dict[str, str | None]:
    """``new=a.csv`` has the name new, and ``a.csv`` the name a. The word logged is None."""
    pairs = [
        text.split("=", 1) if "=" in text and not os.path.exists(text) else [_name_of(text), text] for text in texts
    ]
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two policies have the name {repeated[0]!r}. Give each its own, as in --policy NAME=FILE.")
    return {name: None if path == "logged" and not os.path.exists(path) else path for name, path in pairs}


def _name_of(policy: str) -> str:
    from vhat.verbs.sources import names_an_object

    return policy.partition(":")[2] if names_an_object(policy) else Path(policy).stem


def columns(text: str) -> list[str]:
    """Names between commas. Double quotes keep a name with a comma whole."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [""])]


def settings(text: str) -> dict[str, Any]:
    """``visit=every,alpha=0.1`` as a dict. A value is a Python literal, a word, or ``decay(...)``."""
    positional, named = _arguments(text)
    if positional:
        raise InputError(f"Write settings as key=value, such as td:alpha=0.05, not {text!r}.")
    return named


def _arguments(text: str) -> tuple[list[Any], dict[str, Any]]:
    items, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        items[-1:] = [items[-1], ""] if character == "," and not depth else [items[-1] + character]
    pairs = [(re.fullmatch(r"\s*([\w-]+)\s*=(.*)", item), item) for item in items if item.strip()]
    named = {pair[1].replace("-", "_"): _value(pair[2]) for pair, _ in pairs if pair}
    return [_value(item) for pair, item in pairs if not pair], named


def _value(text: str) -> Any:
    text = text.strip()
    if (call := re.fullmatch(r"(\w+)\((.*)\)", text)) and call[1].lower() in _CALLS:
        return _called(getattr(vhat, _CALLS[call[1].lower()]), call[1], *_arguments(call[2]))
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _CONSTANTS.get(text.lower(), text)


def _called(make: Callable[..., Any], name: str, positional: list[Any], named: dict[str, Any]) -> Any:
    signature = inspect.signature(make)
    try:
        signature.bind(*positional, **named)
    except TypeError as error:
        unknown = "".join(hint(key, signature.parameters) for key in named.keys() - signature.parameters.keys())
        known = listing(signature.parameters, 20) or "none"
        raise InputError(f"{name}: {error}.{unknown} Its settings are {known}.") from None
    return make(*positional, **named)


def horizon(text: str) -> int | str:
    """A number of steps, or else the words of a time."""
    return int(float(text)) if re.fullmatch(r"-?\d[\d_]*(\.0*)?(e\d{1,2})?", text) else text


def quantiles(text: str) -> list[float]:
    """``0.5,0.9`` as numbers."""
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise InputError(f"--quantiles takes numbers between 0 and 1, such as 0.5,0.9, not {text!r}.") from None
