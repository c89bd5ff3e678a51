"""The verb `difference`."""

import math
from dataclasses import replace
from typing import Any

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.differences import paired_difference
from vhat.methods.auto import Auto
from vhat.methods.mc import MC
from vhat.methods.method import Predictor, Use, require_predictor
from vhat.results.difference import Difference
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.verbs.other_policy import as_table
from vhat.verbs.request import Request
from vhat.verbs.sources import discount, opened, refuse_continuous, refuse_for_a_log, unused

_DEFAULT = Auto()


@recorded
def difference(
    source: Any,
    policy: Any,
    baseline: Any = None,
    *,
    method: Predictor = _DEFAULT,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    horizon: int | None = None,
    behavior: Any = None,
    level: float = 0.95,
    seed: int | None = None,
) -> Difference:
    """How much more `policy` would earn than `baseline`, judged on the same episodes.

    With no `baseline`, it is the policy that gathered them. On a simulator that is `behavior`, which is by
    default the problem's own policy, or else the uniform one. The other arguments are those of `evaluate`.
    """
    require_predictor(method)
    method.require([Use.OTHER_POLICY, *([] if horizon is None else [Use.HORIZON])])
    with opened(source) as world:
        request = Request(
            method, Question(discount(gamma, world), horizon, level=level), behavior=behavior, is_paired=True
        )
        if isinstance(world, Episodes):
            refuse_for_a_log(episodes=episodes, steps=steps, start=start, max_steps=max_steps)
            notes = [*world.notes, *unused("nothing is drawn from a log", seed=seed)]
            # The log's own policy needs no model and no weights: its returns are there to be averaged.
            requests = [
                replace(request, policy=each, method=MC() if each is None else method) for each in (policy, baseline)
            ]
            fits = [each.fit_of_log(world) for each in requests]
            methods = [each.method for each in requests]
        else:
            refuse_continuous(world)
            world, methods = world.starting_from(start), [method, method]
            kept, acting = request.gathered(world, seed, Budget(episodes, steps, max_steps))
            targets = (as_table(each, kept.log, world) for each in (policy, behavior if baseline is None else baseline))
            fits, notes = [request.fit_of_kept(kept, target, acting) for target in targets], list(kept.log.notes)
    if any(math.isnan(fit.start.low) for fit in fits):
        raise InputError(f"A difference needs intervals, and {method} gives none. Use Auto, or another batch method.")
    gap = paired_difference(*fits)
    new, old = (fit.estimate(own).noting(*notes) for fit, own in zip(fits, methods, strict=True))
    return Difference(gap.value, gap.low, gap.high, new, old)
