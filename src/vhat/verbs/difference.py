"""The verb `difference`."""

from typing import Any

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.methods.auto import Auto
from vhat.methods.method import Method
from vhat.off_policy import estimation
from vhat.results.difference import Difference
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.verbs.gathered import Gathered
from vhat.verbs.sources import discount, opened, refuse_continuous, refuse_for_a_log

_DEFAULT = Auto()


@recorded
def difference(
    source: Any,
    policy: Any,
    baseline: Any = None,
    *,
    method: Method = _DEFAULT,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    behavior: Any = None,
    level: float = 0.95,
    seed: int | None = None,
) -> Difference:
    """How much more `policy` would earn than `baseline`, judged on the same episodes.

    With no `baseline`, it is the policy that gathered them. On a simulator that is `behavior`, which is by
    default the problem's own policy, or else the uniform one. The other arguments are those of `evaluate`.
    """
    estimation.check(method)
    with opened(source) as world:
        question = Question(discount(gamma, world), level=level)
        if isinstance(world, Episodes):
            refuse_for_a_log(episodes=episodes, steps=steps, start=start, max_steps=max_steps)
        else:
            refuse_continuous(world)
            world, baseline = world.starting_from(start), behavior if baseline is None else baseline
        data = Gathered(world, behavior, Budget(episodes, steps, max_steps), seed)
        (new, own), (old, others) = (estimation.estimated(method, data.study(p, question)) for p in (policy, baseline))
    if own is None or others is None:
        raise InputError(f"A difference needs intervals, and {method} gives none. Use Auto, or another batch method.")
    return Difference.between((new, own), (old, others))
