"""`evaluate` with `of="endings"`: one estimate for each terminal state (Aalen and Johansen 1978)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.chain import Chain
from vhat.data.endings import UNNAMED, Ending, finals_of
from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.experience import Experience
from vhat.data.labels import Labels
from vhat.data.large_log import LargeLog
from vhat.data.model import Model
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.data.shards import Kept
from vhat.errors import InputError
from vhat.inference.episode_counts import Stops
from vhat.inference.passes import summarised
from vhat.inference.visits import Layout
from vhat.methods.aalen_johansen import AalenJohansen
from vhat.methods.auto import Auto
from vhat.output import printing
from vhat.results.endings import Endings
from vhat.results.estimate import Estimate
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs.by_group import by_group
from vhat.verbs.playing import Playing
from vhat.verbs.policies import as_policy
from vhat.verbs.request import Request
from vhat.verbs.sample import gather

MOST_ENDINGS = 100


def endings_of(log: Episodes | LargeLog, question: Question) -> Endings:
    """A log's endings by the default method, within the horizon of any question. Its discount is left out."""
    timing = question.timing
    if timing:
        words = timing.words.partition(", discounted")[0]
        timing = replace(timing, rate=0.0, words=words) if timing.horizon else None
    request = Request(Auto(), Question(1.0, question.horizon, "states", question.level, timing, is_chance=True))
    return endings_in_log(request, log if request.counts_waits else log.by_steps(), None)


def as_any_log(source: Any) -> Episodes | LargeLog:
    """The source as a log, which need have no reward."""
    from vhat.logs.read import read

    return source if isinstance(source, Episodes | LargeLog) else read(source)


def endings_in_log(request: Request, log: Episodes | LargeLog, by: str | Sequence[str] | None) -> Endings:
    whole = log if isinstance(log, Episodes) else log.stream(request.executor)
    stops = _stops(whole if isinstance(whole, Episodes) else whole.sharded(request.executor))
    labels, endings = _among(whole.states, _ended_in(stops, whole.states))
    request = request if stops.are_markov or request.policy is not None else _adding_up(request)
    if by is None:
        opened = log if isinstance(log, Episodes) else request.opened(log)
        return Endings(labels, [replace(request, ending=each).of_log(opened) for each in endings], whole.notes)
    found = [by_group(replace(request, ending=each), log, by) for each in endings]
    groups = found[0].groups
    of_ending, of_group = np.indices((len(labels), len(groups))).reshape(2, -1)
    frame = printing.side_by_side(groups.frame[of_group].get_columns(), labels.frame[of_ending].get_columns())
    estimates = [estimate for each in found for estimate in each.values()]
    return Endings(Labels(frame.columns, frame), estimates, found[0].notes, found)


def endings_in_model(request: Request, world: Simulator) -> Endings:
    """For a method that needs no episodes."""
    model = world.known_model(str(request.method).partition("(")[0])
    policy = as_policy(request.policy, world)
    labels, endings = _among(model.states, _possible(model, policy if isinstance(policy, TablePolicy) else None))
    estimates = []
    for ending in endings:
        fit = request.fit_of_model(replace(world, model=ending.paid_by(model)))
        estimates.append(replace(request, ending=ending).estimate(fit))
    return Endings(labels, estimates, ())


def endings_in_play(request: Request, world: Simulator, seed: Any, budget: Budget) -> Endings:
    """All the endings are counted on the same episodes, which are kept."""
    if world.is_continuous:
        raise InputError("Endings are terminal states, and these observations are not discrete. Leave out of.")
    if request.behavior is None:
        run = Playing(request, world, seed, budget).run
        kept = Kept(gather(run), run.model, run.known_markov)
    else:
        kept = request.gathered(world, seed, budget)
    codes = _ended_in(_stops(kept), kept.states)
    if kept.model and len(possible := np.union1d(codes, _possible(kept.model, None))) <= MOST_ENDINGS:
        codes = possible
    labels, endings = _among(kept.states, codes)
    request = request if kept.known_markov or request.behavior is not None else _adding_up(request)
    estimates: list[Estimate] = []
    for ending in endings:
        paid = Kept(ending.paid(kept.log), kept.model and ending.paid_by(kept.model), kept.known_markov)
        if request.behavior is None:
            fit = request.fit_of_kept(paid)
        else:
            (fit,) = request.fits_of_others(paid, [request.policy], world)
        estimates.append(replace(request, ending=ending).estimate(fit))
    return Endings(labels, estimates, kept.log.notes)


def _adding_up(request: Request) -> Request:
    """With a default method whose chances add up to 1."""
    is_mixed = isinstance(request.method, Auto) and request.features is None
    return replace(request, method=AalenJohansen()) if is_mixed else request


def _stops(experience: Experience) -> Stops:
    layout = Layout.of(experience, Question())
    (stops,), _ = summarised(experience, layout, partial(Stops, layout.states))
    return stops


def _ended_in(stops: Stops, states: Labels) -> Any:
    return np.append(np.flatnonzero(stops.ended_in[: len(states)]), np.full(int(stops.ended_in[-1]), NOWHERE))


def _possible(model: Model, policy: TablePolicy | None) -> Any:
    """The endings that the model has or, if those are too many, the ones that the policy can reach."""
    finals = finals_of(model)
    if len(codes := np.unique(finals[model.ends])) <= MOST_ENDINGS:
        return codes
    chain = Chain(model, policy)
    outcomes = chain.outcomes[chain.reachable[chain.state]]
    return np.unique(finals[outcomes[model.ends[outcomes]]])


def _among(states: Labels, codes: Any) -> tuple[Labels, list[Ending]]:
    """The labels of some endings. Beside terminal states, an end that shows no state has a blank one."""
    if not len(codes):
        raise InputError(
            "No episode reaches an end, so there are no endings. In a log, name the states that end one with terminal."
        )
    if len(codes) > MOST_ENDINGS:
        raise InputError(
            f"Episodes end in {len(codes):,} different states, above the limit of {MOST_ENDINGS} endings. "
            "Use fewer state columns, or group the terminal states."
        )
    named = codes[codes != NOWHERE].astype(np.uint32)
    if not len(named):
        return Labels(["ending"], [UNNAMED]), [Ending(None)]
    frame, endings = states.frame[named], [Ending(states[code]) for code in named]
    if len(named) < len(codes):
        frame, endings = frame.vstack(frame.clear(1)), [*endings, Ending(None)]
    names = ["ending"] if frame.width == 1 else [f"ending.{name}" for name in frame.columns]
    return Labels(names, frame.rename(dict(zip(frame.columns, names, strict=True)))), endings
