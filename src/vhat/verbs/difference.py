"""The verb `difference`."""

from typing import Any

from vhat.data.question import Question
from vhat.inference.differences import paired_difference
from vhat.methods.auto import Auto
from vhat.methods.method import Predictor, require_predictor
from vhat.results.difference import Difference
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.verbs.request import Request
from vhat.verbs.side_by_side import side_by_side
from vhat.verbs.stepping_apart import stepping_workers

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
    average: bool = False,
    behavior: Any = None,
    level: float = 0.95,
    seed: int | None = None,
    workers: int | None = None,
) -> Difference:
    """How much more `policy` would earn than `baseline`, with the same luck for both.

    On a log, the `baseline` is by default the policy that gathered it. On a simulator, both policies are played, on
    common random numbers, and the baseline is by default the problem's own policy, or else the uniform one. With
    `behavior`, both are judged on its episodes instead. The other arguments are those of `evaluate`.
    """
    require_predictor(method)
    question, budget = Question(horizon=horizon, level=level, average=average), Budget(episodes, steps, max_steps)
    with stepping_workers(workers) as pool:
        request = Request(method, question, behavior=behavior, workers=pool, is_paired=True)
        found = side_by_side(source, [policy, baseline], request, gamma, budget, start, seed)
    gap = paired_difference(found.fits[0], found.fits[1])
    new, old = (make().noting(*found.notes) for make in found.estimates)
    if found.log is not None:
        new, old = new.with_source(found.log), old.with_source(found.log)
    return Difference(gap.value, gap.low, gap.high, new, old, found.by_scores)
