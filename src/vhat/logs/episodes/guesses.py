"""Guess the arguments of `read` from a glance at a table. A guess is only ever shown to the user, never applied."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from vhat.logs.episodes.contents import words_in
from vhat.logs.episodes.glance import Seen, changes, named
from vhat.runtime.kernels import Flags, Floats, Integers

Found = TypeVar("Found")
Guess = dict[str, Any]
"""Arguments of `read`, and perhaps `evaluate`'s `horizon` or `gamma`."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_EPISODES = _words("episode ep trajectory traj rollout trial case ticket incident deal opportunity lead session visit")
_EPISODES += _words("subscription loan order game match run customer client user account patient subject member")
_IDS = _words("id uuid key number no nr ref")
_STATES = _words("state status stage phase s obs observation activity page screen plan tier grade position")
_ARMS = _words("trt treatment arm group variant segment")
_ACTIONS = _words("action act a arm item choice move")
_REWARDS = _words("reward rew r payoff profit revenue mrr dollar spend spent paid payment run point click conversion")
_REWARDS += _words("converted usd eur gbp sale gain amount fee cost price score value total")
_ENDS = _words("terminated terminal done death dead died churned churn cancelled canceled ended finished closed")
_ENDS += _words("resolved defaulted failed end over last")
_EVENTS = (*_ENDS, "event", "observed", "status")
_CUTS = _words("truncated timeout censored cut")
_DURATIONS = _words("duration futime tenure lifetime survival time followup")
_UNITS = _words("second minute hour day week month year")
_ORDERS = (*_words("step t timestep timestamp time ts date at period seq sequence turn"), *_UNITS)
_NEXT = set(_words("next after new to prime post 2 1 p tp")), set(_words("before old from pre prev cur current t"))
_WINS = set(_words("won win converted purchased purchase signed hired success"))
_LAST_STATES = _WINS | set(_words("closed lost done resolved cancelled canceled churned rejected completed dead"))
_MOST_STATES = 60


def guessed(columns: Sequence[Seen]) -> Guess | None:
    """The first kind of log that the columns fit."""
    for kind in (_transitions, _lifetimes, _histories, _flagged_steps, _single_choices):
        if found := kind(columns):
            return {name: _names(value) for name, value in found.items() if value is not None and value != []}
    return None


def _transitions(columns: Sequence[Seen]) -> Guess | None:
    """A row has a state and the next state."""
    pairs = _pairs(columns)
    rest = [each for each in columns if not any(each in pair for pair in pairs)]
    ends = _ends(rest)
    reward = _reward(rest) or _first(each for each in rest if each.kind == "number" and not each.is_discrete)
    if not pairs or not (reward or ends):
        return None
    states, nexts = map(list, zip(*pairs, strict=True))
    rest = [each for each in rest if each is not reward and each not in ends.values()]
    found = {"state": states, "action": _action(rest), "reward": reward or "1"}
    breaks = np.any([state.texts[1:] != later.texts[:-1] for state, later in pairs], axis=0)
    episode = _ids_between(breaks, [each for each in rest if each is not found["action"]])
    never_left = sorted(set(nexts[0].texts) - set(states[0].texts) - {""})
    if episode and not ends:
        return {"episode": episode, **found}
    found = {"episode": episode, **found, "next_state": nexts, **ends}
    if "terminated" in ends:
        return found
    if len(pairs) == 1 and 0 < len(never_left) <= 5:
        return found | {"terminal": never_left}
    return found | {"gamma": 0.99}


def _lifetimes(columns: Sequence[Seen]) -> Guess | None:
    """A row is a whole episode, with its duration and whether its end was seen."""
    ends = _ends(columns, _EVENTS)
    lengths = [each for each in columns if each.kind == "number" and each.truths is None and each.is_full]
    lengths = [each for each in lengths if np.nanmin(each.numbers) >= 0]
    duration = _first(named(lengths, *_DURATIONS, *_UNITS))
    ids = named(columns, *_EPISODES, *_IDS)
    is_one_each = any(each.count == len(each.codes) for each in ids) or not (ids or named(columns, *_REWARDS[:3]))
    if not duration or not ends or not is_one_each:
        return None
    groups = [each for each in columns if each.is_discrete and each.is_full and 1 < each.count <= 12]
    groups = [each for each in groups if each is not duration and each not in ends.values()]
    state = _first([*named(groups, *_ARMS, *_STATES), *(each for each in groups if each.kind == "text")])
    return {"state": state, "duration": duration, **ends, "elapsed": _unit(duration) or "days"}


def _histories(columns: Sequence[Seen]) -> Guess | None:
    """Rows share an id."""
    if named(columns, "propensity", "pscore") and not named(columns, *_EPISODES[:5]):
        return None
    episode = _episode(columns)
    if episode is None:
        return None
    ends = _ends(columns)
    rest = [each for each in columns if each is not episode and each not in ends.values()]
    order = _order(rest, episode)
    rest = [each for each in rest if each is not order]
    rows = np.lexsort((*([order.numbers] if order else []), episode.codes))
    goes_on = np.diff(episode.codes[rows]) == 0

    def varies(column: Seen) -> bool:
        return bool((np.diff(column.codes[rows]) != 0)[goes_on].any())

    reward, action = _reward(rest), _action(rest, _ACTIONS[:3])
    state = _state([each for each in rest if each not in (reward, action)], varies)
    terminal = _terminal(state, rows, goes_on) if state and "terminated" not in ends else []
    found: Guess = {"episode": episode, "state": state, "action": action, "order": order, **ends, "terminal": terminal}
    unit = order and _unit(order)
    has_clock = bool(order and (order.kind == "date" or unit))
    # An amount that an episode repeats on each row until some last state is its size, and not a reward for each row.
    if reward and (not terminal or varies(reward) or reward.is_called(_REWARDS[:3])):
        found["reward"] = f"COALESCE({_in_sql(reward)}, 0)" if np.isnan(reward.numbers).any() else reward
        pays = np.nan_to_num(reward.numbers) != 0
        if state and pays[are_ends := np.isin(state.texts, terminal)].any():
            if pays[~are_ends].any() or np.isin(state.texts[rows][:-1][goes_on], terminal).any():
                return found | _paying_ends(state, terminal)
            return found | {"reward": None, "outcome": found["reward"]}
        if order and order.kind == "date" and not (terminal or ends):
            days = float(np.nanmax(order.numbers) - np.nanmin(order.numbers))
            horizon = max(each for each in (1, 7, 30, 90, 365) if each <= max(days, 1))
            found |= {"terminated": "false", "horizon": f"{horizon} day{'s' * (horizon > 1)}"}
        return found
    wins = [label for label in terminal if _WINS.intersection(words_in(label))]
    if state and 0 < len(wins) < len(terminal) and not np.isin(state.texts[rows][:-1][goes_on], terminal).any():
        return found | {"outcome": _is_among(state, wins)}
    if order and has_clock:
        return found | {"elapsed": unit or _fitting_unit(np.diff(order.numbers[rows])[goes_on])}
    amounts = [each for each in rest if each.kind == "number" and each is not state and not terminal]
    return found | {"reward": _first(amounts) or "1"}


def _flagged_steps(columns: Sequence[Seen]) -> Guess | None:
    """Episodes follow one another, and a flag marks the end of each."""
    ends = _ends(columns)
    rest = [each for each in columns if each not in ends.values()]
    reward, action = _reward(rest), _action(rest)
    state = _state([each for each in rest if each not in (reward, action)], lambda each: True)
    return {"state": state, "action": action, "reward": reward or "1", **ends} if ends and state else None


def _single_choices(columns: Sequence[Seen]) -> Guess | None:
    """A row is a whole episode of one step, as in a bandit's log."""
    propensity = _first(named((each for each in columns if each.kind == "number"), "propensity", "pscore"))
    rest = [each for each in columns if each is not propensity]
    reward = _reward(rest)
    action = _action([each for each in rest if each is not reward]) if propensity else None
    state = _state([each for each in rest if each not in (reward, action)], lambda each: True) or action
    if not reward or not state:
        return None
    chosen = {"action": action, "propensity": propensity} if action and action is not state else {}
    return {"state": state, **chosen, "reward": reward, "terminated": "true"}


def _pairs(columns: Sequence[Seen]) -> list[tuple[Seen, Seen]]:
    """Parts of the state, each with its next value: by their names, or else since one mostly follows the other."""
    later, earlier = _NEXT

    def is_next(state: Seen, other: Seen) -> bool:
        added, lost = (set(a.words) - set(b.words) for a, b in ((other, state), (state, other)))
        is_named_so = added <= later and lost <= earlier and bool(added or other.name == f"{state.name}'")
        return is_named_so or other.name == f"{state.name}p" == "sp"

    def follows(state: Seen, other: Seen) -> bool:
        now, then = state.texts[:500], other.texts[:500]
        moves = now[1:] != now[:-1]
        return bool(moves.sum() >= 10 and (then[:-1] == now[1:])[moves].mean() > 0.6 and state.count > 2)

    usable = [each for each in columns if each.kind != "date" and not each.is_called(_REWARDS[:3])]
    pairs = [(a, b) for a in usable for b in usable if a is not b and a.kind == b.kind and a.is_full]
    by_name = [(a, b) for a, b in pairs if is_next(a, b) and not a.is_called(_ACTIONS[:3])]
    return by_name or [pair for pair in pairs[:400] if follows(*pair)][:1]


def _ids_between(breaks: Flags, columns: Sequence[Seen]) -> list[Seen]:
    """Columns that change only where one episode gives way to the next, if between them they mark all such places."""
    steady = [each for each in columns if each.is_discrete and each.is_full and each.truths is None and each.count > 1]
    steady = [each for each in steady if breaks[changes([each])].mean() > 0.6]
    if not steady or not breaks.any() or changes(steady)[breaks].mean() < 0.95:
        return []
    runs = int(changes(steady).sum()) + 1
    if alone := _first(each for each in steady if each.count == runs):
        return [alone]
    return steady if np.unique([each.codes for each in steady], axis=1).shape[1] == runs else []


def _episode(columns: Sequence[Seen]) -> Seen | None:
    """A column with many values that each repeat, by preference one that is named like an id."""
    repeating = [each for each in columns if each.is_discrete and each.is_full and each.count < len(each.codes)]
    repeating = [each for each in repeating if not each.is_called((*_STATES, *_ORDERS, "type", "item"))]
    subjects = [each for each in named(repeating, *_EPISODES) if len(each.words) == 1 or each.is_called(_IDS)]
    others = [each for each in repeating if not each.is_called(_REWARDS) and each.truths is None]
    many = [each for each in others if each.count > max(len(each.codes) ** 0.4, 2)]
    many.sort(key=lambda each: (each.kind != "text", -each.count))
    return _first([*subjects, *named(repeating, *_IDS), *many])


def _order(columns: Sequence[Seen], episode: Seen) -> Seen | None:
    """The date that differs most within episodes, or else a number that is named like a time."""

    def moments(column: Seen) -> int:
        return len(np.unique(episode.codes * column.count + column.codes))

    full = [each for each in columns if each.is_full and each.kind != "text" and moments(each) > episode.count]
    dates = sorted((each for each in full if each.kind == "date"), key=moments, reverse=True)
    counts = [each for each in named(full, *_ORDERS) if moments(each) > 0.9 * len(each.codes)]
    return _first([*dates, *counts])


def _state(columns: Sequence[Seen], varies: Callable[[Seen], bool]) -> Seen | None:
    """By its name, or else the text with few values that changes within episodes, or else a code from 0."""
    discrete = [each for each in columns if each.is_discrete and each.is_full]
    few = [each for each in discrete if 1 < each.count <= _MOST_STATES]
    texts = sorted((each for each in few if each.kind == "text"), key=lambda each: not varies(each))
    by_name = sorted(named(discrete, *_STATES), key=lambda each: not varies(each))
    return _first([*by_name, *texts, *(each for each in few if each.numbers.min() == 0)])


def _terminal(state: Seen, rows: Integers, goes_on: Flags) -> list[str]:
    """The states that episodes move into and hardly ever out of."""
    codes = state.codes[rows]
    moves = goes_on & (np.diff(codes) != 0)
    left, entered = (np.bincount(each[moves], minlength=state.count) for each in (codes[:-1], codes[1:]))
    stayed = np.bincount(codes[:-1][goes_on & ~moves], minlength=state.count)
    found = []
    for code in np.flatnonzero((entered > 0) & (left <= 0.02 * entered))[:_MOST_STATES]:
        is_named_so = bool(_LAST_STATES.intersection(words_in(state.label(code))))
        if is_named_so or (entered[code] >= max(0.02 * moves.sum(), 2) and stayed[code] <= 0.2 * entered[code]):
            found.append(state.label(code))
    return found


def _paying_ends(state: Seen, terminal: list[str]) -> Guess:
    """A row in a `terminal` state would earn nothing, so a condition marks the ends instead."""
    return {"terminal": None, "terminated": _is_among(state, terminal)}


def _is_among(column: Seen, labels: list[str]) -> str:
    texts = ["'" + label.replace("'", "''") + "'" for label in labels]
    return f"{_in_sql(column)} IN ({', '.join(texts)})" if len(texts) > 1 else f"{_in_sql(column)} = {texts[0]}"


def _in_sql(column: Seen) -> str:
    is_plain = column.name.isidentifier() and column.is_called((*_STATES, *_REWARDS))
    return column.name if is_plain else '"' + column.name.replace('"', '""') + '"'


def _ends(columns: Sequence[Seen], words: Sequence[str] = _ENDS) -> dict[str, Seen]:
    flags = [each for each in columns if each.truths is not None]
    cut = _first(named(flags, *_CUTS))
    found = {"terminated": _first(named((each for each in flags if each is not cut), *words)), "truncated": cut}
    return {role: column for role, column in found.items() if column}


def _reward(columns: Sequence[Seen]) -> Seen | None:
    amounts = [each for each in columns if each.kind == "number" and not each.is_called((*_IDS, "propensity"))]
    return _first(named(amounts, *_REWARDS))


def _action(columns: Sequence[Seen], words: Sequence[str] = _ACTIONS) -> Seen | None:
    return _first(named((each for each in columns if each.is_discrete and each.is_full), *words))


def _unit(column: Seen) -> str | None:
    """The unit that a column of numbers is named after."""
    return _first(f"{unit}s" for unit in _UNITS if column.kind == "number" and column.is_called([unit]))


def _fitting_unit(days: Floats) -> str:
    typical = float(np.nanmean(days)) if (days > 0).any() else 1.0
    return "minutes" if typical < 1 / 48 else "hours" if typical < 5 and (days % 1).any() else "days"


def _first(found: Iterable[Found]) -> Found | None:
    return next(iter(found), None)


def _names(value: Any) -> Any:
    if isinstance(value, list):
        return [_names(each) for each in value] if len(value) > 1 else _names(value[0])
    return value.name if isinstance(value, Seen) else value
