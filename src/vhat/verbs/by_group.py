"""`evaluate` for each group of a log's episodes."""

import math
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import in_one_piece
from vhat.data.groups import Groups, groups_of, split
from vhat.data.large_log import LargeLog, Stream
from vhat.data.question import LONGEST_HORIZON, Question
from vhat.data.shards import sharing_of
from vhat.data.timing import STEPS, Timing
from vhat.errors import InputError
from vhat.features.encoder import Encoder
from vhat.inference import periods
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.follow_up.influence import Influences, influences_of
from vhat.inference.group_differences import GroupGaps
from vhat.inference.stepwise.initial import initial_values
from vhat.methods.stepwise import Stepwise
from vhat.results.estimate import Estimate
from vhat.results.estimates import Estimates
from vhat.results.intervals import Interval
from vhat.results.late import Late
from vhat.results.source import LogTerms
from vhat.runtime.executors import packed, spread_out
from vhat.runtime.kernels import Floats
from vhat.targets.timeline import Clock
from vhat.verbs.policies import as_policy
from vhat.verbs.request import Request

_STEPS_AT_A_TIME = 10_000_000
"""About how many steps' groups are with an executor at once."""

_GroupResult = tuple[Estimate, InputError | None]


def by_group(request: Request, log: Episodes | LargeLog, by: str | Sequence[str]) -> Estimates:
    """A group that cannot be estimated, such as one with only open episodes, gets NaN and a note that says why."""
    if request.policy is not None:  # Only the whole log can show that the policy was learned from it.
        as_policy(request.policy, log if isinstance(log, Episodes) else log.stream(request.executor))
    groups = split(log, by, request.executor, request.streams(on_a_log=True) and not request.method.heeds_order)
    request, dependence = _by_label(request, groups), _Dependence.of(request, log, groups)
    terms = LogTerms.of(log if isinstance(log, Episodes) else log.stream(request.executor))  # A group may lack ids.
    found = _estimates(request, groups, dependence, terms)
    if (question := _within_reach(request.question, list(found.values()))) is not None:
        with suppress(InputError):  # The method may have no form for a horizon.
            shorter = replace(request, question=question)
            shorter.check(on_a_log=True, shares_groups=True)
            found.within_reach = _estimates(shorter, groups, dependence, terms)
    return found


@dataclass(frozen=True)
class _Dependence:
    """How the groups of a log depend on each other: through days and clusters that they share.

    Attributes:
        day_edges: where the runs of days begin, if the log has dates.
        share_clusters: whether a cluster may span groups. A large log cannot tell, so its clusters are taken to.
    """

    day_edges: Floats | None
    has_clusters: bool
    share_clusters: bool
    is_large: bool

    @classmethod
    def of(cls, request: Request, log: Episodes | LargeLog, groups: Groups) -> "_Dependence":
        if isinstance(log, LargeLog):
            found = sharing_of(log.stream(request.executor).sharded(None))
            has_clusters = 0 < found.clusters < len(log)
            return cls(periods.edges_of(found.days), has_clusters, has_clusters, True)
        day_edges = periods.edges_of(sharing_of(log).days)
        if log.clusters is None:
            return cls(day_edges, False, False, False)
        codes = groups_of(log, list(groups.labels.names))[1]
        one_group = np.zeros(int(log.clusters.max()) + 1, codes.dtype)
        one_group[log.clusters] = codes
        return cls(day_edges, True, bool((one_group[log.clusters] != codes).any()), False)

    def influences(self, request: Request, part: Episodes | Stream) -> Late[Influences | None]:
        """The influences on one group's start. A large log's are worked out at once, so that its episodes can go."""
        is_dependent = self.has_clusters or self.day_edges is not None
        if not is_dependent or request.policy is not None or request.question.average:
            return Late(None)
        clock = Clock.of(request.question, part.time_unit)
        found = Late[Influences | None](lambda: influences_of(request.own_experience(part), clock, self.day_edges)[0])
        if self.is_large:
            found.get()
        return found


def _estimates(request: Request, groups: Groups, dependence: _Dependence, terms: LogTerms) -> Estimates:
    estimates, errors, influences = [], [], []

    def parts() -> Iterator[Episodes | Stream]:
        for part in groups.parts():
            influences.append(dependence.influences(request, part))
            yield part

    for estimate, error in _group_results(request, parts()):
        if dependence.is_large and estimate.late_curve:
            estimate.late_curve.get()
        estimates.append(replace(estimate, other_states=groups.states, log_terms=terms))
        if error:
            errors.append(error)
    if len(errors) == len(estimates):
        raise errors[0]
    gaps = GroupGaps(estimates, influences, dependence.share_clusters, can_pair=not dependence.is_large)
    return Estimates(groups.labels, estimates, groups.notes, gaps)


def _within_reach(question: Question, estimates: Sequence[Estimate]) -> Question | None:
    """If open episodes leave the answer unknown, the question up to a horizon that nine groups in ten have reached."""
    short = [each.followed for each in estimates if each.followed and each.followed.falls_short]
    reaches = sorted(each.horizon for each in short if each.horizon)
    if len(estimates) < 2 or len(reaches) <= (spared := (len(estimates) - 1) // 10):
        return None
    reach, unit, question = reaches[spared], short[0].unit, replace(question, quantiles=())
    if unit == STEPS:
        return replace(question, horizon=min(int(reach), LONGEST_HORIZON))
    digits = 10.0 ** (math.floor(math.log10(reach)) - 2)
    reach = float(f"{math.floor(reach / digits + 1e-9) * digits:.12g}")
    timing = question.timing or Timing(str(unit))
    words = ", ".join([f"over the next {reach:,g} {unit}", *re.findall("discounted.*", timing.words)])
    return replace(question, timing=replace(timing, horizon=reach, words=words))


def _by_label(request: Request, groups: Groups) -> Request:
    """The request with its arrays turned into tables by label, since a group has only some of the log's states."""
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


def _group_results(request: Request, parts: Iterator[Episodes | Stream]) -> Iterator[_GroupResult]:
    """An executor takes whole groups, except that it sums up a group which streams."""
    if request.executor is None:
        yield from (_group_result(request, part) for part in parts)
        return
    sent = packed(replace(request, executor=None), "The method, the policy or the features")
    jobs, steps = list[Callable[[], bytes]](), 0
    for part in parts:
        if isinstance(part, Episodes):
            jobs.append(partial(_packed_result, sent, part.bare()))
        steps += part.steps
        if steps > _STEPS_AT_A_TIME or not isinstance(part, Episodes):
            yield from _results(jobs, request.executor)
            jobs, steps = [], 0
        if not isinstance(part, Episodes):
            yield _group_result(request, part)
    yield from _results(jobs, request.executor)


def _results(jobs: Sequence[Callable[[], bytes]], executor: Executor) -> Iterator[_GroupResult]:
    return map(pickle.loads, spread_out(jobs, executor, "Evaluating groups") if jobs else ())


def _packed_result(request: bytes, part: Episodes) -> bytes:
    return packed(_group_result(pickle.loads(request), part), "The estimate")


def _group_result(request: Request, part: Episodes | Stream) -> _GroupResult:
    try:
        if not isinstance(part, Episodes) and request.policy is not None and request.is_continuous(part):
            part = in_one_piece(part)
        return request.of_log(part), None
    except InputError as error:
        counts = EpisodeCounts(part, request.question)
        none = np.zeros(len(part.states) * len(counts.actions or [None]))
        shares = request.question.quantiles
        blank = replace(
            Fit.without_intervals(counts, none, np.nan, none),
            quantiles=dict.fromkeys(shares, Interval(np.nan)),
            state_quantiles=dict.fromkeys(shares, none),
        )
        return request.estimate(blank.noting(str(error))), error
