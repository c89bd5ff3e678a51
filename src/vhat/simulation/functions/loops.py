"""The loops that play a simulation. The same source runs compiled, or as Python.

Episode i restarts the world's generator from (key, i), and the policy's from another key. So it is the same on any
thread and beside any other episodes, and two policies meet the same luck.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vhat.runtime.kernel_cache import kept
from vhat.runtime.kernels import Flags, Floats, Integers, kernel
from vhat.runtime.user_functions import jitted, remembered
from vhat.simulation.functions.policies import Choice
from vhat.simulation.functions.rows import fetched, put, unowned
from vhat.simulation.functions.rules import Rules
from vhat.simulation.functions.streams import restarted, resumed

EPISODE, STOP = range(2)
"""The places in `signals` of the episode under way, and of a flag that asks the loop to stop."""
IDLE = -1


class StepColumns(NamedTuple):
    """A row for each step. An array that is empty is not wanted."""

    rewards: Floats
    seen: Any
    actions: Any
    propensities: Floats
    episodes: Integers


class EpisodeColumns(NamedTuple):
    """A row for each episode."""

    lengths: Integers
    ended: Flags
    seen: Any


class CopyColumns(NamedTuple):
    """A row for each copy: its state, what the policy sees of that, and its episode, or `IDLE`."""

    states: Any
    shown: Any
    episodes: Integers
    starting: Flags


def one_by_one(rules: Rules, choice: Choice, reset_policy: Callable[[], object] | None = None) -> Callable[..., Any]:
    """A loop over whole episodes. It stops after `enough` steps, and returns how many episodes and steps it played."""
    reset, step, observe, choose = rules.reset, rules.step, rules.observe, choice.choose

    def play(streams: Any, keys: Any, first: int, limit: int, enough: int, arrays: Any, signals: Any) -> Any:
        data, (rewards, seen, actions, propensities, _), (lengths, ended, last_seen) = unowned(arrays)
        episode, t = 0, 0
        while episode < len(lengths) and t < enough:
            signals[EPISODE] = first + episode
            world_rng = restarted(streams, 0, keys[0], first + episode)
            policy_rng = restarted(streams, 1, keys[1], first + episode)
            if reset_policy is not None:
                reset_policy()
            state, has_ended, begun = reset(world_rng), False, t
            while not has_ended and t - begun < limit and not signals[STOP]:
                observation = observe(state)
                action, propensity = choose(observation, policy_rng, data, 0)
                state, reward, has_ended = step(state, action, world_rng)
                rewards[t] = reward
                if len(seen):
                    put(seen, t, observation)
                if len(actions):
                    put(actions, t, action)
                    propensities[t] = propensity
                t += 1
            lengths[episode], ended[episode] = t - begun, has_ended
            if len(seen):
                put(last_seen, episode, observe(state))
            episode += 1
        return episode, t

    return _compiled_if_possible(play, rules, choice)


def side_by_side(rules: Rules, choice: Choice) -> Callable[..., Any]:
    """A loop that takes one step in each copy, and gives the next episodes to those that are free.

    It returns how many episodes have begun, how many steps have been played, and how many copies are busy.
    """
    reset, step, observe, choose, example = rules.reset, rules.step, rules.observe, choice.choose, rules.state

    def advance(streams: Any, keys: Any, first: int, limit: int, begun: int, t: int, arrays: Any, signals: Any) -> Any:
        outputs, steps, (lengths, ended, last_seen), (states, shown, episodes, starting) = unowned(arrays)
        (rewards, seen, actions, propensities, numbers), busy = steps, 0
        for copy in range(len(episodes)):
            episode, starting[copy] = episodes[copy], False
            if episode != IDLE:
                signals[EPISODE], state = first + episode, fetched(states, copy, example)
                action, propensity = choose(0, resumed(streams, 2 * copy + 1), outputs, copy)
                if len(seen):
                    put(seen, t, observe(state))
                if len(actions):
                    put(actions, t, action)
                    propensities[t] = propensity
                state, reward, has_ended = step(state, action, resumed(streams, 2 * copy))
                rewards[t], numbers[t] = reward, episode
                t += 1
                lengths[episode] += 1
                put(states, copy, state)
                put(shown, copy, observe(state))
                if has_ended or lengths[episode] == limit:
                    ended[episode], episodes[copy] = has_ended, IDLE
                    if len(seen):
                        put(last_seen, episode, observe(state))
            if episodes[copy] == IDLE and begun < len(lengths):
                signals[EPISODE], episodes[copy], starting[copy] = first + begun, begun, True
                restarted(streams, 2 * copy + 1, keys[1], first + begun)
                state = reset(restarted(streams, 2 * copy, keys[0], first + begun))
                put(states, copy, state)
                put(shown, copy, observe(state))
                begun += 1
            busy += episodes[copy] != IDLE
        return begun, t, busy

    return _compiled_if_possible(advance, rules, choice)


def _compiled_if_possible(loop: Callable[..., Any], rules: Rules, choice: Choice) -> Callable[..., Any]:
    if not rules.is_compiled:
        return loop
    name = f"{rules.name}_{choice.name}" if rules.name and choice.name else None
    return remembered((loop.__name__, rules.key, choice.key), lambda: kept(jitted(loop, checks_indices=False), name))


@kernel
def by_episode(episodes: Integers, places: Integers, rows: Any) -> Any:
    """The rows of steps that were played side by side, in their episodes' order. `places` starts as the offsets."""
    ordered = np.empty_like(rows)
    for t in range(len(rows)):
        place = np.uint64(places[np.uint64(episodes[t])])
        for k in range(rows.shape[1]):
            ordered[place, k] = rows[t, k]
        places[np.uint64(episodes[t])] += 1
    return ordered
