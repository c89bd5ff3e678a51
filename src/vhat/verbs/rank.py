"""The verb `rank`."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from vhat.data.question import Question
from vhat.errors import InputError, listing, plural
from vhat.inference.differences import may_be_best
from vhat.methods.auto import Auto
from vhat.methods.method import Predictor, require_predictor
from vhat.results.ranking import Ranking
from vhat.runtime.executors import check_executor
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.verbs.request import Request
from vhat.verbs.side_by_side import Judged, side_by_side
from vhat.verbs.stepping_apart import stepping_workers

MOST_CANDIDATES = 1000
_DEFAULT = Auto()


@recorded
def rank(
    source: Any,
    policies: Mapping[Any, Any],
    *,
    method: Predictor = _DEFAULT,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    horizon: int | None = None,
    average: bool = False,
    behavior: Any = None,
    level: float = 0.95,
    seed: int | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
) -> Ranking:
    """Which of several policies earns most from the start, and which others may still be the best.

    `policies` maps names to policies. None stands for a log's own policy, or a problem's. On a simulator, each is
    played on common random numbers, unless a `behavior` gathers the episodes. The other arguments are `evaluate`'s.
    """
    require_predictor(method)
    check_executor(executor)
    if not isinstance(policies, Mapping) or not 0 < len(policies) <= MOST_CANDIDATES:
        raise InputError(f'rank needs 1 to {MOST_CANDIDATES:,} policies by name, as in {{"old": None, "new": policy}}.')
    question, budget = Question(horizon=horizon, level=level, average=average), Budget(episodes, steps, max_steps)
    with stepping_workers(workers, executor) as pool:
        request = Request(method, question, None, behavior, None, executor, pool, is_paired=True, is_start_only=True)
        found = side_by_side(source, list(policies.values()), request, gamma, budget, start, seed)

    names, fits = list(policies), found.fits
    order = np.argsort([-fit.start.value for fit in fits], kind="stable").tolist()
    unbeaten = may_be_best(fits)
    return Ranking(
        starts={names[i]: fits[i].start for i in order},
        may_be_best=[names[i] for i in order if unbeaten[i]],
        support={name: fit.support for name, fit in zip(names, fits, strict=True) if fit.support},
        level=level,
        basis=_basis(found, method),
        notes=(*_notes(names, found), *found.notes),
        wording=None if found.log is None else found.estimates[0]().with_source(found.log).wording,
    )


def _basis(found: Judged, method: Predictor) -> str:
    counts = found.fits[0].counts
    what, source = f"Values from the start ({counts.question.words})", plural(counts.episodes, "episode")
    if counts.question.average:
        fewest = min(fit.counts.steps for fit in found.fits)
        what, source = "Rewards per step in the long run", f"at least {plural(fewest, 'step')} each"
    return f"{what} by {method}, from {'the model' if method.needs_model else source}."


def _notes(names: list[Any], found: Judged) -> list[str]:
    """Each note once, with the policies that it is about unless those are all."""
    own = [list(filter(None, [fit.verdict, *fit.notes])) for fit in found.fits]
    return [
        note
        if count == len(names)
        else f"{listing([n for n, some in zip(names, own, strict=True) if note in some])}: {note}"
        for note, count in Counter(note for some in own for note in some).items()
    ]
