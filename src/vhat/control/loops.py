"""The loops that feed an update rule: on a model, one live step at a time, and over a log."""

from typing import Any

import numpy as np

from vhat.control.agent import Agent, Memory, Step, chance_of, choose, epsilon_in, look, update
from vhat.control.diary import note_move, note_step
from vhat.control.held import Held
from vhat.inference.stepwise.step_size import at
from vhat.runtime.kernels import Codes, Flags, Floats, Index, Integers, inlined, kernel
from vhat.simulation import dynamics
from vhat.simulation.alias import TICK, Word, below, random_word
from vhat.simulation.dynamics import Dynamics

AGE, STATE, ACTION, EPISODES, LONGEST_CUT, PLACES = range(6)
"""Where a loop keeps its place between calls."""


@inlined
def opening_action(rule: Any, agent: Agent, state: Index, epsilon: float, counter: Word) -> int:
    look(rule, agent, state)
    return choose(agent.q, state, epsilon_in(agent, state, epsilon), counter)


@inlined
def learn(
    rule: Any,
    agent: Agent,
    memory: Memory,
    state: int,
    action: Index,
    reward: float,
    next_state: Index,
    ended: bool,
    last: bool,
    age: int,
    epsilon: float,
    counter: Word,
) -> int:
    """Update for one step of the agent's own, and choose its next action."""
    chance = chance_of(agent.q, state, action, epsilon_in(agent, state, epsilon)) if agent.chances else 1.0
    if len(agent.moves_seen):
        note_move(agent.moves_seen, np.int64(state) * agent.q.shape[1] + np.int64(action), reward, next_state, ended)
    if not ended:
        epsilon = epsilon_in(agent, next_state, epsilon)
        look(rule, agent, next_state)
    next_action = choose(agent.q, next_state, epsilon, counter) if agent.commits and not ended else 0
    luck = random_word(counter + TICK)
    step = Step(state, action, reward, next_state, next_action, ended, last, age, epsilon, chance, luck)
    note_step(agent.diary, step)
    update(rule, agent, memory, step)
    return next_action if agent.commits or last else choose(agent.q, next_state, epsilon, counter)


@kernel
def on_model(
    rule: Any,
    agent: Agent,
    memory: Memory,
    world: Dynamics,
    first_states: Codes,
    counter: Word,
    place: Integers,
    earned: Floats,
    limit: int,
    steps: int,
    is_the_end: bool,
    returns: Floats,
) -> tuple[int, int]:
    """Learn for `steps` steps, or until `returns` is full. Returns the numbers of steps taken and episodes finished.

    Args:
        first_states: with exploring starts, the states in which episodes begin. Otherwise it is empty.
        place, earned: carry the episode under way from call to call. `earned` has its return and its discount.
        limit: the most steps in an episode.
        is_the_end: whether the budget ends with these steps, which cuts the episode under way.
    """
    age, state, action = place[AGE], np.uint32(place[STATE]), place[ACTION]
    total, discount, finished, taken, width = earned[0], earned[1], 0, 0, agent.q.shape[1]
    while taken < steps and finished < len(returns):
        epsilon = at(agent.epsilon, place[EPISODES] + finished + 1)
        if not age:
            # These draws fall between those of the steps, so that they do not depend on where a call stops.
            opening = counter + Word(3) * TICK
            state = (
                first_states[below(random_word(opening), len(first_states))]
                if len(first_states)
                else dynamics.first_state(world, opening)
            )
            action = opening_action(
                rule, agent, world.seen[state], 1.0 if len(first_states) else epsilon, opening + TICK
            )
            total, discount = 0.0, 1.0
        seen, last, ended = world.seen[state], False, False
        stop = min(limit, age + steps - taken)
        cut_at = stop if is_the_end else limit
        taken -= age
        while age < stop and not last:
            counter += Word(5) * TICK
            reward, state, next_seen, ended = dynamics.step(world, Word(state * width + action), counter)
            dynamics.anticipate(world, state, width)
            total, discount, last = total + discount * reward, discount * agent.gamma, ended or age + 1 == cut_at
            if discount < 1e-300:
                discount = 0.0
            action = learn(
                rule, agent, memory, seen, Word(action), reward, next_seen, ended, last, age, epsilon, counter + TICK
            )
            seen, age = next_seen, age + 1
        taken += age
        if last:
            returns[finished], place[LONGEST_CUT] = total, max(place[LONGEST_CUT], 0 if ended else age)
            finished, age = finished + 1, 0
    place[AGE], place[STATE], place[ACTION], earned[0], earned[1] = age, state, action, total, discount
    place[EPISODES] += finished
    return taken, finished


@kernel
def first_action(learner: Held, state: int, episode: int, draw: int) -> int:
    """An ε-greedy action, for a Python loop. `learner` comes from `Training.learner`."""
    rule, agent, _, seed = learner.parts
    return opening_action(rule, agent, state, at(agent.epsilon, episode), seed + Word(draw) * TICK)


@kernel
def on_step(
    learner: Held,
    state: int,
    action: Index,
    reward: float,
    next_state: Index,
    ended: bool,
    last: bool,
    age: int,
    episode: int,
    draw: int,
) -> int:
    """`learn`, for a Python loop. Returns the next action."""
    rule, agent, memory, seed = learner.parts
    epsilon = at(agent.epsilon, episode)
    return learn(
        rule, agent, memory, state, action, reward, next_state, ended, last, age, epsilon, seed + Word(draw) * TICK
    )


@kernel
def on_log(
    rule: Any,
    agent: Agent,
    memory: Memory,
    states: Codes,
    actions: Codes,
    rewards: Floats,
    chances: Floats,
    offsets: Integers,
    ended: Flags,
    final: Integers,
    first_episode: int,
    counter: Word,
) -> None:
    """Update for each logged step. Where an episode was cut, the agent supplies the next action that the log lacks."""
    for episode in range(len(ended)):
        first, stop = offsets[episode], offsets[episode + 1]
        episode_epsilon = at(agent.epsilon, first_episode + episode + 1)
        for t in range(first, stop):
            counter += Word(2) * TICK
            last, luck = t + 1 == stop, random_word(counter)
            next_state: Any = max(final[episode], 0) if last else np.int64(states[t + 1])
            has_ended = last and ended[episode]
            epsilon = episode_epsilon if has_ended else epsilon_in(agent, next_state, episode_epsilon)
            next_action: Any = 0 if last else np.int64(actions[t + 1])
            if last and not has_ended:
                next_action = choose(agent.q, next_state, epsilon, counter + TICK)
            step = Step(
                states[t],
                actions[t],
                rewards[t],
                next_state,
                next_action,
                has_ended,
                last,
                t - first,
                epsilon,
                chances[t],
                luck,
            )
            note_step(agent.diary, step)
            update(rule, agent, memory, step)
