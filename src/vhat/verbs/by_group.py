"""`evaluate` for each group of a log's episodes."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import in_one_piece
from vhat.data.groups import Groups, split
from vhat.data.large_log import LargeLog, Stream
from vhat.errors import InputError
from vhat.features.encoder import Encoder
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.stepwise.initial import initial_values
from vhat.methods.stepwise import Stepwise
from vhat.results.estimate import Estimate
from vhat.results.estimates import Estimates
from vhat.runtime.executors import packed, spread_out
from vhat.verbs.policies import as_policy
from vhat.verbs.request import Request

_STEPS_AT_A_TIME = 10_000_000
"""About how many steps' groups are with an executor at once."""

_Outcome = tuple[Estimate, InputError | None]


def by_group(request: Request, log: Episodes | LargeLog, by: str | Sequence[str]) -> Estimates:
    """A group that cannot be estimated, such as one with only open episodes, gets NaN and a note that says why."""
    if request.policy is not None:  # Only the whole log can show that the policy was learned from it.
        as_policy(request.policy, log if isinstance(log, Episodes) else log.stream(request.executor))
    groups = split(log, by, request.executor, request.streams(on_a_log=True) and not request.method.heeds_order)
    outcomes = []
    for estimate, error in _outcomes(_by_label(request, groups), groups.parts()):
        if isinstance(log, LargeLog) and estimate.late_curve:
            estimate.late_curve.get()
        outcomes.append((estimate, error))
    errors = [error for _, error in outcomes if error]
    if len(errors) == len(outcomes):
        raise errors[0]
    return Estimates(groups.labels, [replace(each, other_states=groups.states) for each, _ in outcomes], groups.notes)


def _by_label(request: Request, groups: Groups) -> Request:
    """A group has only its own states, so whatever goes by the order of the whole log's must go by their labels."""
    none = np.empty(0)
    whole = Episodes(groups.states, none, none, np.zeros(1), none, none, groups.actions)  # type: ignore[arg-type]
    policy, behavior = (
        as_policy(each, whole) or each if each is not None else None for each in (request.policy, request.behavior)
    )
    features = None if request.features is None else Encoder.of(request.features, groups.states)
    method: Any = request.method
    if isinstance(method, Stepwise) and not (features or method.needs_features or np.isscalar(method.init)):
        table = initial_values(method.init, groups.states, request.question.actions_of(whole))
        method = replace(method, init=dict(zip(groups.states, table, strict=True)))
    return replace(request, method=method, policy=policy, behavior=behavior, features=features)


def _outcomes(request: Request, parts: Iterator[Episodes | Stream]) -> Iterator[_Outcome]:
    """An executor takes whole groups, except that it sums up a group which streams."""
    if request.executor is None:
        yield from (_outcome(request, part) for part in parts)
        return
    sent = packed(replace(request, executor=None), "The method, the policy or the features")
    jobs, steps = list[Callable[[], bytes]](), 0
    for part in parts:
        if isinstance(part, Episodes):
            jobs.append(partial(_packed_outcome, sent, part.bare()))
        steps += part.steps
        if steps > _STEPS_AT_A_TIME or not isinstance(part, Episodes):
            yield from _results(jobs, request.executor)
            jobs, steps = [], 0
        if not isinstance(part, Episodes):
            yield _outcome(request, part)
    yield from _results(jobs, request.executor)


def _results(jobs: Sequence[Callable[[], bytes]], executor: Executor) -> Iterator[_Outcome]:
    return map(pickle.loads, spread_out(jobs, executor, "Evaluating groups") if jobs else ())


def _packed_outcome(request: bytes, part: Episodes) -> bytes:
    return packed(_outcome(pickle.loads(request), part), "The estimate")


def _outcome(request: Request, part: Episodes | Stream) -> _Outcome:
    try:
        if not isinstance(part, Episodes) and request.policy is not None and request.is_continuous(part):
            part = in_one_piece(part)
        return request.of_log(part), None
    except InputError as error:
        counts = EpisodeCounts(part, request.question)
        none = np.zeros(len(part.states) * len(counts.actions or [None]))
        return Fit.without_intervals(counts, none, np.nan, none).noting(str(error)).estimate(request.method), error
