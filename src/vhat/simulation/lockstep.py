"""Copies of an environment that advance together, so that a batched policy is called once for all of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from vhat.data.episodes import NOWHERE
from vhat.simulation.action_sampling import Chooser
from vhat.simulation.budget import Budget
from vhat.simulation.spaces import Members, detached
from vhat.simulation.stepping import BATCH_STEPS, Played

MOST_COPIES = 32
"""Enough to make a network's cost per call small beside that of stepping."""


@dataclass(slots=True)
class _Lane:
    """A copy of the environment, and the episode under way in it, which may take `limit` steps."""

    env: Any
    observation: Any
    number: int
    limit: int
    episode: Played


@contextmanager
def copies_of(env: Any, make: Callable[[], Any], budget: Budget) -> Iterator[list[Any]]:
    """The environment and as many more as the budget can keep busy. Those made here are closed here."""
    wanted = min(MOST_COPIES, budget.episodes or MOST_COPIES, budget.most_steps // budget.limit)
    copies = [env]
    try:
        while len(copies) < wanted:
            copy = make()
            if any(_core(copy) is _core(other) for other in copies):  # As with ``lambda: env``.
                break
            copies.append(copy)
        yield copies
    finally:
        for copy in copies[1:]:
            if hasattr(copy, "close"):
                copy.close()


def _core(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def play_together(envs: list[Any], chooser: Chooser, numbering: Members, budget: Budget, seed: int) -> Iterator[Played]:
    """The episodes that one environment would give, if episode i had the seed `seed` + i.

    Each episode that begins is played out, since taking the first to finish would favour short ones.
    So it begins only if the budget has room for its longest length.
    """
    free, lanes, finished = envs[::-1], list[_Lane](), dict[int, Played]()
    unreserved, begun, given = budget.most_steps, 0, 0
    played, encode = Played(), None
    while True:
        while free and begun != budget.episodes and unreserved >= (budget.limit if lanes else 1):
            env, limit = free.pop(), min(budget.limit, unreserved)
            lanes.append(_Lane(env, detached(env.reset(seed=seed + begun)[0]), begun, limit, Played()))
            unreserved, begun = unreserved - limit, begun + 1
        if not lanes:
            break
        encode = encode or numbering.encoder(lanes[0].observation)
        over = _advance(lanes, chooser, encode)
        for lane in over:
            length = len(lane.episode.states)
            if not lane.episode.ended[0]:
                budget.check_cut(length)
            finished[lane.number], unreserved = lane.episode, unreserved + lane.limit - length
            free.append(lane.env)
        if over:
            lanes = [lane for lane in lanes if not lane.episode.final]
        while given in finished:
            played.extend(finished.pop(given))
            given += 1
            if len(played.states) >= BATCH_STEPS:
                yield played
                played = Played()
    if played.stops:
        yield played


def _advance(lanes: list[_Lane], chooser: Chooser, encode: Callable[[Any], int]) -> list[_Lane]:
    """Take a step in every lane, and return those whose episodes are over."""
    actions, over = chooser.choose_batch([lane.observation for lane in lanes]), []
    for lane, propensity in zip(lanes, chooser.take_propensities(), strict=False):
        lane.episode.propensities.append(propensity)
    for lane, action in zip(lanes, actions, strict=True):
        episode = lane.episode
        episode.states.append(encode(lane.observation))
        episode.actions.append(action if chooser.lists_actions else detached(action))
        observation, reward, terminated, truncated, _ = lane.env.step(action)
        episode.rewards.append(reward if type(reward) is float else detached(reward))
        lane.observation = detached(observation)
        if terminated or truncated or len(episode.states) == lane.limit:
            episode.final.append(NOWHERE if observation is None and terminated else encode(observation))
            episode.ended.append(bool(terminated))
            over.append(lane)
    return over
