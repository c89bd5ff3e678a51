"""Rollouts from snapshots of a live environment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.errors import InputError, plural
from vhat.inference.scores import Scores
from vhat.methods.auto import Auto
from vhat.methods.mc import MC
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval, Measured
from vhat.results.late import Late
from vhat.runtime.kernels import Flags, Floats, Integers
from vhat.simulation.blocks import Player
from vhat.simulation.budget import Budget
from vhat.simulation.live import LiveRun
from vhat.simulation.simulator import Simulator, seeds
from vhat.simulation.snapshots import Restarts, Snapshot
from vhat.simulation.spaces import OneState, label_of, part_names
from vhat.verbs.policies import as_policy
from vhat.verbs.request import Request
from vhat.verbs.sample import gather
from vhat.verbs.sources import refuse_continuous


def are_snapshots(start: Any) -> bool:
    """Whether `start` is a snapshot, or a list of them."""
    found = [isinstance(each, Snapshot) for each in (start if isinstance(start, list | tuple) else [start])]
    if any(found) and not all(found):
        raise InputError("start mixes snapshots with other things. Make each of them with vhat.snapshot.")
    return any(found)


def from_snapshots(
    request: Request, world: Simulator, snapshots: Snapshot | Sequence[Snapshot], budget: Budget, seed: Any
) -> Estimate:
    """The mean return from each snapshot, as `starts`.

    The table has a row for each snapshot, unless a method, features or action values ask for a fit to all steps.
    """
    saved, question = [snapshots] if isinstance(snapshots, Snapshot) else list(snapshots), request.question
    if request.behavior is not None or request.method.needs_model:
        given = "behavior" if request.behavior is not None else "the method"
        raise InputError(f"From snapshots, the policy's own rollouts give the values. Leave out {given}.")
    wants_a_fit = request.method != Auto() or request.features is not None or question.of == "actions"
    log, origins = rollouts(request, world, saved, budget, seed, with_states=wants_a_fit)
    scores = Scores.of(log, question)
    parts = [_of_some(scores, origins == number) for number in range(len(saved))]
    starts, notes = tuple(part.beyond_the_limit().start for part in parts), list(log.notes)
    if wants_a_fit:
        estimate = request.fit_of_kept(log).estimate(request.method)
    else:
        values, low, high = _columns(starts)
        table: dict[str, Any] = {"values": values, "low": low, "high": high, "visits": np.bincount(origins)}
        estimate = scores.fit().estimate(MC())
        estimate = replace(estimate, state_labels=_labels(saved), start=_average(starts), late_curve=None, **table)
    if (cut := scores.lengths[scores.are_cut]).size:
        mean = _average([part.measured() for part in parts])
        measured = Measured(mean.value, mean.low, mean.high, int(cut.max()), "steps", is_score=True)
        estimate = replace(estimate, late_score=Late[Measured](lambda: measured))
        notes.append(
            f"A time limit cut {len(cut):,} of {plural(len(log), 'rollout')}. The snapshots' values look beyond it; "
            f"horizon={cut.min()} stops there."
        )
    return replace(estimate, starts=starts).noting(*notes)


def rollouts(
    request: Request, world: Simulator, snapshots: Sequence[Snapshot], budget: Budget, seed: Any, *, with_states: bool
) -> tuple[Episodes, Integers]:
    """Episodes from the snapshots in turn, and the number of the snapshot at which each began."""
    _check_spaces(world, snapshots)
    if budget.steps:
        raise InputError("A number of steps would cut some snapshots' rollouts short. Give a number of episodes.")
    # A fit needs the steps beyond the horizon, for the values of the later states.
    budget = replace(budget.settled(None if with_states else request.question.horizon), is_paired=True)
    if budget.total < len(snapshots):
        raise InputError(
            f"episodes counts the rollouts from all {len(snapshots):,} snapshots together, and {budget.total:,} "
            "leaves some with none. Give more."
        )
    if with_states and not request.generalises:
        refuse_continuous(world)
    policy, (world_seed, policy_seed) = as_policy(request.policy, world), seeds(seed)
    states = world.members() if with_states else OneState(snapshots[0].env.observation_space)
    actions = world.action_members() if request.question.of == "actions" else None
    make = partial(Restarts, snapshots, world_seed)
    player = Player(make(), policy, states, world.actions, None, (world_seed, policy_seed), actions is not None, make)
    run = LiveRun(player.played(budget, request.executor or request.workers), states, actions, budget, None, policy)
    log = replace(gather(run), notes=run.notes)
    return log, np.arange(len(log)) % len(snapshots)


def _check_spaces(world: Simulator, snapshots: Sequence[Snapshot]) -> None:
    if world.env is None:
        raise InputError("Snapshots need their environment as the source. For a model, give a state as start.")
    for number, saved in enumerate(snapshots):
        for name in ("observation_space", "action_space"):
            own, expected = getattr(saved.env, name), getattr(world.env, f"single_{name}", getattr(world.env, name))
            if own != expected:
                raise InputError(
                    f"Snapshot {number} has the {name} {own}, and the source has {expected}. "
                    "As the source, give the environment that the snapshots were taken of."
                )


def _of_some(scores: Scores, chosen: Flags) -> Scores:
    return replace(scores, returns=scores.returns[chosen], lengths=scores.lengths[chosen], ended=scores.ended[chosen])


def _labels(snapshots: Sequence[Snapshot]) -> Labels:
    """The snapshots' states if those are discrete and tell them apart, or else their numbers."""
    space = snapshots[0].env.observation_space
    if names := part_names(space, "state"):
        states = [label_of(saved.observation, space) for saved in snapshots]
        if len(set(states)) == len(states):
            return Labels(names, states)
    return Labels(["start"], [f"snapshot {number}" for number in range(len(snapshots))])


def _columns(intervals: Sequence[Interval]) -> Floats:
    """The values, the low ends and the high ends."""
    return np.array([(each.value, each.low, each.high) for each in intervals]).T


def _average(starts: Sequence[Interval]) -> Interval:
    """The mean of independent estimates, by the method of variance estimates recovery (Zou & Donner, 2008)."""
    values, low, high = _columns(starts)
    below, above = (float(np.linalg.norm(reach)) / len(starts) for reach in (values - low, high - values))
    mean = float(values.mean())
    return Interval(mean, mean - below, mean + above)
