"""The picture that suits a result."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from vhat.control.solution import Solution
from vhat.display.choices import Choices
from vhat.display.dots import Dots, dot_plot
from vhat.display.learning_curves import learning_curves
from vhat.display.open_cases import open_cases
from vhat.display.state_values import state_values
from vhat.display.style import WIDE, folded
from vhat.errors import InputError
from vhat.results.comparison import Comparison
from vhat.results.diagnosis import Diagnosis
from vhat.results.difference import Difference
from vhat.results.endings import Endings
from vhat.results.estimate import Estimate
from vhat.results.estimates import Estimates
from vhat.results.forecast import Forecast
from vhat.results.intervals import Interval
from vhat.results.ranking import Ranking
from vhat.results.result import Result

_PLOTTED = Estimate | Estimates | Solution | Comparison | Difference | Ranking | Forecast | Diagnosis


def plot(result: Result) -> Figure:
    """A Matplotlib figure of what `evaluate`, `optimize`, `compare`, `difference`, `rank`, `forecast` or `diagnose`
    gives."""
    require_picture(result, "plot")
    figure = picture(result, WIDE)
    estimate = result.estimate if isinstance(result, Solution) else result
    if isinstance(estimate, Estimate) and not estimate.wording.is_log:
        figure.suptitle(folded(f"{estimate.method} ({estimate.meaning})", 90, 2), fontsize=10)
    return figure


def require_picture(result: object, verb: str) -> None:
    if not isinstance(result, _PLOTTED):
        raise InputError(
            f"{verb} takes what evaluate, optimize, compare, difference, rank, forecast or diagnose gives, "
            f"not a {type(result).__name__}."
        )


def picture(result: Result, width: float) -> Figure:
    """A result's main picture, about `width` inches wide."""
    match result:
        case Comparison():
            return learning_curves(result, width)
        case Forecast():
            return open_cases(result, width)
        case Solution():
            return state_values(result.estimate, Choices.of(result.estimate, result.policy, result.model), width)
        case Estimate() if not result.is_only_a_score:
            return state_values(result, Choices.of(result), width)
        case Estimate() if result.wording.is_log:
            return _starts({"start": result.start}, "", result, width)
        case Estimate():
            return dot_plot(
                Dots.of({"policy": result.measured or result.start}), "", "mean return of an episode", width
            )
        case Difference():
            return _starts(result.compared, "", result.policy, width)
        case Estimates():
            starts, first = {name: each.start for name, each in result.items()}, next(iter(result.values()))
            if isinstance(result, Endings):
                quantity = " within ".join(filter(None, ["chance of each ending", first.wording.span]))
                return dot_plot(Dots.of(starts), "", quantity, width, is_share=True, mark=0)
            return _starts(starts, ", ".join(result.groups.names), first, width)
        case Ranking():
            named = {f"{'★ ' * (name in result.may_be_best)}{name}": each for name, each in result.starts.items()}
            return dot_plot(Dots.of(named), "policy (★ may be the best)", "expected return from the start", width)
    assert isinstance(result, Diagnosis)
    gains = {each.name: Interval(each.gain, each.low, each.high) for each in result.candidates[:30]}
    noun = f"added to {', '.join(result.state)}"
    return dot_plot(Dots.of(gains), noun, "share of the error that it removes", width, is_share=True, mark=0)


def _starts(named: Mapping[Any, Interval], noun: str, example: Estimate, width: float) -> Figure:
    wording = example.wording
    quantity = f"{wording.what}, from the start" if wording.is_log else "expected return from the start"
    if example.question.average:
        quantity = f"{wording.unit or 'reward'} per step"
    return dot_plot(Dots.of(named), noun, quantity, width, is_share=wording.kind == "chance")
