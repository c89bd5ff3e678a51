"""The default method: batch TD where the states are Markov, and MC as far as they are not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vhat.inference import averaging
from vhat.inference.batch.if_markov import if_markov
from vhat.inference.batch.markov import LEAST_EPISODES, compare
from vhat.inference.batch.solving import Usable
from vhat.inference.endless.gain import reward_per_step
from vhat.inference.fit import Fit
from vhat.inference.off_policy.any_observation import beyond_the_features, by_regression
from vhat.inference.off_policy.choice import chosen
from vhat.inference.off_policy.logged import Logged
from vhat.inference.task import Task
from vhat.inference.visits import Rule
from vhat.methods.method import Predictor
from vhat.results.diagnostics import MarkovTest

_MC, _TD = Rule(lam=1.0, visit="every"), Rule(lam=0.0)
_TOO_FEW = (
    f"MC and TD differ only in states seen in under {LEAST_EPISODES} episodes, too few to test "
    "whether history matters, so Auto used"
)


@dataclass(frozen=True)
class Auto(Predictor):
    """The mean return over all visits to a state, which is v when the states are Markov.

    Every-visit MC estimates it whatever is hidden. Batch TD does so with less noise, but only for Markov
    states. `Auto` moves from TD toward MC as far as the two differ by more than chance. Its intervals are
    MC's, which hold either way, stretched if need be to contain the estimate. With open episodes, MC is Kaplan–Meier.

    For another policy, the value is fitted Q evaluation's unless the data speak against its model, and the interval is
    the doubly robust one.
    """

    weighs_episodes = True

    @property
    def follows_up(self) -> bool:
        return True

    def leans_on_weights(self, logged: Logged) -> bool:
        return not logged.is_markov

    def estimate(self, task: Task) -> Fit:
        if task.question.average:
            return reward_per_step(task)
        if task.features:
            return _with_features(task)
        return self.estimate_each([task])[0] if task.policies else _in_a_table(task)

    def estimate_each(self, tasks: Sequence[Task]) -> list[Fit]:
        if tasks[0].features or not (policies := tasks[0].policies):
            return super().estimate_each(tasks)
        return by_regression(tasks) if policies.logged.is_continuous else chosen([task.fitted_model for task in tasks])


def _with_features(task: Task) -> Fit:
    if task.policies:
        verdict = "Auto used LSTD for the states. The start allows for what the features cannot express."
        return replace(beyond_the_features(averaging.fit(task, _TD), task, assumes_markov=False), verdict=verdict)
    verdict = (
        "Features blur the states, so there is no Markov test, and Auto used least-squares MC, which fits returns best."
    )
    return replace(averaging.fit(task, _MC), verdict=verdict)


def _in_a_table(task: Task) -> Fit:
    known, data = task.experience.known_markov, Usable(task.experience, task.question, [_MC, _TD])
    if data.needs_follow_up:
        landmark, td = data.followed_up()
        mc = replace(landmark.measured, values=landmark.values)
    else:
        landmark, (mc, td) = None, data.solved(compared=not known or task.is_paired)
    test, toward_mc = (None, 0.0) if known else compare(mc, td)
    if known:
        verdict = "The model hides nothing, so its states are Markov, and Auto used batch TD, which has less noise."
    elif test:
        verdict = _verdict(test)
    elif mc.agrees_with(td):
        verdict = "MC and TD give the same values here, so there was nothing to choose."
    elif task.question.timing:
        toward_mc, verdict = 1.0, f"{_TOO_FEW} MC, which assumes nothing about how long a state lasts."
    else:
        verdict = f"{_TOO_FEW} batch TD, which has less noise."
    values = td.values + toward_mc * (mc.values - td.values)
    fit = landmark.fit(values) if landmark else mc.fit().moved_to(values[mc.layout.asked])
    return replace(fit, markov=test, verdict=verdict, if_markov=fit.start if known else if_markov(td, mc))


def _verdict(test: MarkovTest) -> str:
    mix = f"{test.weight:.0%} MC and {1 - test.weight:.0%} batch TD"
    if not test.finds_history:
        used = f"used {mix}" if test.weight >= 0.005 else "used batch TD, which has less noise"
        return f"MC and TD agree (p = {test.p_value:.2f}), as they do for Markov states, so Auto {used}."
    p = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    where = ", ".join(map(repr, test.states[:3]))
    used = f"leaned on MC ({mix})" if test.weight >= 0.5 else f"used {mix}"
    return (
        f"History matters beyond the state: MC and TD disagree ({p}), most at {where}. So Auto {used}. "
        "On a log, diagnose says what the state lacks."
    )
