"""What a policy that was learned from a log earns, by episodes that it was not learned from.

The first half of the log is only learned from. Each block of the second half scores the policy that all the episodes
before it give. Unlike in cross-fitting, no two blocks choose each other's policy, so their errors are uncorrelated.
"""

import math
from dataclasses import replace

import numpy as np

from vhat.control.from_log import LogLearner
from vhat.control.solution import Worth
from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.errors import Diverged, InputError, plural
from vhat.inference.fit import Fit
from vhat.methods.auto import Auto
from vhat.methods.mc import MC
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats, Integers
from vhat.verbs.request import Request

_BLOCKS = 4


def held_out_worth(learner: LogLearner, log: Episodes, final: Floats) -> Worth:
    """`final` is the policy from the whole log, which no episode is left to score."""
    blocks = _blocks(log)
    held_out = np.flatnonzero(blocks >= 0)
    if len(held_out) == len(log) or len(held_out) < 2:
        return Worth.unknown("The log has too few independent episodes to hold any out. Gather more.")
    used, places, sizes = np.unique(blocks[held_out], return_inverse=True, return_counts=True)
    question = replace(learner.question, of="states")
    try:
        earlier = (learner.model_of(log.taken(np.flatnonzero(blocks < block)).settled()) for block in used)
        found = [learner.improvement(model)[0] for model in earlier]
        policies, choices = np.array([each.policy for each in found]), np.array([each.chosen for each in found])
        # Where every policy is the log's own, the returns need no weights.
        if (choices < 0).all() and learner.behavior.ravel()[log.pair_codes()].all():
            scored = Request(MC(), question).fit_of_log(log.taken(held_out))
        else:
            scored = _scored(log.taken(held_out), places, policies, choices, question)
    except (InputError, Diverged) as error:
        return Worth.unknown(f"Held-out episodes could not score the policy. {error}")

    # The last episodes taught the policy more. The model's view of how much may only widen the interval.
    whole = learner.model_of(log)
    progress = whole.start_value(final) - np.average([whole.start_value(each) for each in policies], weights=sizes)
    value, basis = _stretched(scored.start, float(progress)), f"by {plural(len(held_out), 'held-out episode')}"
    if math.isfinite(value.high - value.low):
        return Worth(value, basis)
    notes = [
        "The held-out episodes set no limit on what the policy earns: too few of them act as it does, or end. "
        "Gather episodes with the policy itself."
    ]
    if scored.if_markov and math.isfinite(scored.if_markov.high - scored.if_markov.low):
        assumed = _stretched(scored.if_markov, float(progress))
        notes.append(
            f"If the states are Markov, as learning assumed, the policy earns {assumed.low:.4g} to {assumed.high:.4g}."
        )
    return Worth(value, basis, tuple(notes))


def _stretched(interval: Interval, progress: float) -> Interval:
    """With room for some progress. An end that is not known has no limit."""
    low, high = interval.low + min(progress, 0), interval.high + max(progress, 0)
    return Interval(interval.value, float(np.fmax(low, -np.inf)), float(np.fmin(high, np.inf)))


def _blocks(log: Episodes) -> Integers:
    """For each episode, the block in which it is scored, or −1 in the first half. A cluster stays together.

    Blocks go by date. With no dates they are drawn at random, since a file may be sorted by anything.
    """
    units = np.arange(len(log)) if log.clusters is None else np.unique(log.clusters, return_inverse=True)[1]
    count = int(units.max()) + 1
    order = np.random.default_rng(0).permutation(count)
    if log.start_days is not None:
        first_days = np.full(count, np.inf)
        np.fmin.at(first_days, units, log.start_days)
        order = order[first_days[order].argsort(kind="stable")]
    return np.maximum(order.argsort() * 2 * _BLOCKS // count - _BLOCKS, -1)[units]


def _scored(log: Episodes, blocks: Integers, policies: Floats, choices: Integers, question: Question) -> Fit:
    """What `evaluate` makes of acting, in each episode, by the policy of its block.

    A state is split wherever the blocks' policies differ in it. One table then holds them all.
    """
    assert log.actions is not None
    actions = log.actions
    size, horizon = len(log.states), question.horizon
    if horizon:
        log = log.shortened(np.minimum(log.lengths, horizon))
        log = replace(log, ended=log.ended | (log.lengths == horizon))
        log = replace(log, went_on=None if log.went_on is None else log.went_on & ~log.ended)
    else:
        policies, choices = policies[:, None], choices[:, None]

    # The steps come first, and then the states in which episodes were cut.
    cut = ~log.ended
    states = np.append(log.state_codes, log.final[cut]).astype(np.int64)
    in_block = np.append(blocks.repeat(log.lengths), blocks[cut])
    ages = np.append(np.arange(log.steps) - log.offsets[:-1].repeat(log.lengths), log.lengths[cut])
    times = horizon - 1 - ages if horizon else np.zeros_like(ages)
    keys = ((choices[in_block, times, states] + 1) * (horizon or 1) + times) * size + states
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)

    labels, final = Labels(["state"], range(len(firsts))), np.full(len(log), -1)
    final[cut] = codes[log.steps :]
    split = replace(log.bare(), states=labels, state_codes=codes[: log.steps].astype(np.uint32), final=final)
    target = TablePolicy(labels, actions, policies[in_block[firsts], times[firsts], states[firsts]])
    return Request(Auto(), replace(question, horizon=None), target).fit_of_log(split)
