"""Which parts a result's report has, in which order."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from vhat.control.solution import Solution
from vhat.display.log_sections import log_sections
from vhat.display.over_time import over_time
from vhat.display.plot import picture
from vhat.display.section import Section
from vhat.display.style import COLOURS, figure_of
from vhat.errors import InputError
from vhat.results.comparison import Comparison
from vhat.results.curve import Curve
from vhat.results.diagnosis import Diagnosis
from vhat.results.difference import Difference
from vhat.results.endings import Endings
from vhat.results.estimate import Estimate
from vhat.results.estimates import Estimates
from vhat.results.forecast import Forecast
from vhat.results.ranking import Ranking
from vhat.results.result import Result
from vhat.results.wording import Wording

_TITLES = {
    Comparison: "The methods",
    Diagnosis: "What would help most",
    Difference: "Side by side",
    Forecast: "The open cases with the most still to come",
    Ranking: "The policies",
    Solution: "The policy's values",
}
_ON_BARS = (
    "A bar is the range that the true average probably lies in, and ends in an arrow if it goes on past the edge. "
    "A hollow dot rests on little data."
)


def sections_of(result: Result) -> list[Section]:
    """What comes between the answer and the table. A part that cannot be worked out is left out."""
    if isinstance(result, Estimate):
        found = _of_estimate(result)
    elif isinstance(result, Estimates):
        found = _of_endings(result) if isinstance(result, Endings) else _of_groups(result)
    elif isinstance(result, Forecast | Diagnosis) and not result.table().height:
        found = []
    else:
        found = [Section.drawn(_TITLES[type(result)], partial(picture, result))]
    return [section for section in found if section]


def table_key(result: Result) -> str:
    """What the columns of a log's table mean."""
    estimate = next(iter(result.values())) if isinstance(result, Estimates) else result
    if not isinstance(estimate, Estimate) or not (wording := estimate.wording).is_log:
        return ""
    what = wording.what if estimate.ending is None else "chance of that ending"
    return (
        f"value is the {what}, averaged over every visit to that state. A visit is a row of the log, so one "
        f"{wording.noun} can count several times, and value can differ from the answer for a new one. "
        f"low and high are the ends of its {100 * estimate.question.level:g}% interval."
    )


def _of_estimate(estimate: Estimate) -> list[Section | None]:
    wording = estimate.wording
    if not wording.is_log:
        return [Section.drawn("The score" if estimate.is_only_a_score else "The values", partial(picture, estimate))]
    from_log = log_sections(estimate)  # Before the curve, which lets go of the log.
    curve, states = _over_time({"": estimate}), None
    if np.isfinite(estimate.values).sum() - len(wording.ends) > 1 or not curve:
        title = f"By {wording.state_name}"
        finding = f"The {wording.what}, on average, from each point that {wording.nouns} pass through."
        key = _ON_BARS * (len(wording.state_columns) != 2)
        states = Section.drawn(title, partial(picture, estimate), [finding], key)
    return [curve, from_log.get("flow"), states, from_log.get("endings"), from_log.get("open")]


def _of_groups(groups: Estimates) -> list[Section | None]:
    level = next(iter(groups.values())).question.level
    key = (
        f"A bar is a {100 * level:g}% interval: the range that the true average probably lies in. "
        "Two groups can differ even if their bars overlap."
    )
    starts = Section.drawn(f"By {', '.join(groups.groups.names)}", partial(picture, groups), key=key)
    return [_over_time(groups) if len(groups) <= len(COLOURS) else None, starts]


def _of_endings(endings: Endings) -> list[Section | None]:
    usual = max(endings.values(), key=lambda each: np.nan_to_num(each.start.value))
    flow = None if endings.by_ending else log_sections(usual).get("flow")
    chances = Section.drawn(f"How {usual.wording.nouns} end", partial(picture, endings))
    return [_over_time(endings) if len(endings) <= len(COLOURS) and usual.wording.is_log else None, flow, chances]


def _over_time(estimates: Mapping[Any, Estimate]) -> Section | None:
    curves: dict[Any, Curve] = {}
    for name, each in estimates.items():
        with suppress(InputError):
            if each.late_curve and not each.question.average and len((curve := each.late_curve.get()).time) > 2:
                curves[name] = curve
    if not curves:
        return None
    example, (first, *others) = estimates[next(iter(curves))], curves.values()
    wording, is_ending = example.wording, example.ending is not None
    running = f"Share of {wording.nouns} still open" if wording.ends else f"Share of {wording.nouns} not yet ended"
    draw = partial(
        over_time,
        curves,
        earned="Share that has ended each way" if is_ending else _earned(wording),
        running=None if is_ending else running,
        since=f"{first.unit} since the start",
        is_share=wording.kind == "chance",
    )
    key = f"Shading is a {100 * example.question.level:g}% interval: the range that the true average probably lies in."
    return Section.drawn("Over time", draw, [] if others else _half_ended(first, wording), key)


def _earned(wording: Wording) -> str:
    if wording.kind == "chance":
        return f"Chance of {wording.event} so far"
    name = f"{wording.unit} spent" if wording.kind == "time" else wording.unit or "reward"
    return ", ".join(filter(None, [f"Average {name} so far", wording.discount]))


def _half_ended(curve: Curve, wording: Wording) -> list[str]:
    """The curve has a point only here and there, so the sentence gives the shares at its own points."""
    points = {int(np.argmax(curve.running <= left)) for left in (0.5, 0.1) if curve.running[-1] <= left}
    if not points and curve.running[-1] < 1:
        points = {len(curve.time) - 1}
    parts = [
        f"{figure_of(1 - curve.running[i], is_share=True)} within {figure_of(curve.time[i])} {curve.unit}"
        for i in sorted(points)
    ]
    return [
        f"Of all {wording.nouns}, " + ", and ".join(parts).replace(" within", f" {wording.finish} within", 1) + "."
    ] * bool(parts)
