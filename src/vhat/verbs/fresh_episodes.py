"""What a policy that was learned on a live environment earns, by playing it."""

from typing import Any

import numpy as np

from vhat.control.solution import Worth
from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.labels import Labels
from vhat.data.policy import Policy
from vhat.data.question import Question
from vhat.errors import InputError, plural
from vhat.methods.mc import MC
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats
from vhat.simulation.budget import ENDLESS_LENGTH
from vhat.verbs.request import Request
from vhat.verbs.sample import sample

_FEWEST_EPISODES, _MOST_EPISODES = 30, 1000
_STEPS_TO_SPARE = 200_000
"""This many steps may be played, however short the training was."""


def played_worth(source: Any, policy: Policy, training: Estimate, limit: int | None, seed: int) -> Worth:
    """The mean return of new episodes, each cut at the time `limit`."""
    # A greedy policy may go round for ever where an exploring one did not.
    limit = limit or max(ENDLESS_LENGTH, min(10 * training.step_count // max(training.episode_count, 1), 100_000))
    affordable = max(training.step_count, _STEPS_TO_SPARE) // limit
    episodes = int(np.clip(affordable, _FEWEST_EPISODES, _MOST_EPISODES))
    try:
        log = sample(source, policy, episodes=episodes, max_steps=limit, seed=seed)
    except InputError as error:
        return Worth.unknown(f"The policy could not be played. {error}")
    ages = np.arange(log.steps) - log.offsets[:-1].repeat(log.lengths)
    value = _mean(np.add.reduceat(log.rewards * training.question.gamma**ages, log.offsets[:-1]))
    basis = f"by {plural(episodes, 'fresh episode')}"
    if log.ended.all():
        return Worth(value, basis)
    note = (
        f"{(~log.ended).sum():,} of the fresh episodes were cut, after up to {plural(log.longest_cut, 'step')}. "
        "The policy's value is the mean return of an episode under that time limit."
    )
    return Worth(value, basis, (note,))


def _mean(returns: Floats) -> Interval:
    """The mean with Monte Carlo's interval. Each return is passed as an episode of one step."""
    count = len(returns)
    ends = np.ones(count, bool), np.full(count, NOWHERE)
    log = Episodes(Labels(["state"], range(1)), np.zeros(count, np.uint32), returns, np.arange(count + 1), *ends)
    return Request(MC(), Question()).fit_of_log(log).start
