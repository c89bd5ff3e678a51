"""The parts of a report that go back to the log: the flow, the endings and the open cases."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from vhat.data.episodes import Episodes
from vhat.display.flow import Flow
from vhat.display.flow_map import flow_map
from vhat.display.plot import picture
from vhat.display.section import Section
from vhat.display.tables import Table
from vhat.errors import InputError
from vhat.output import printing
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.verbs.endings import endings_of
from vhat.verbs.forecast import forecast_for

_MOST_CASES = 10
_MOST_ENDINGS = 8
_made: WeakKeyDictionary[Estimate, dict[str, Section]] = WeakKeyDictionary()
"""An estimate lets go of its log when its curve is drawn. A second report should still be like the first."""


def log_sections(estimate: Estimate) -> dict[str, Section]:
    """Those of "flow", "endings" and "open" that apply. They all describe the log's own policy."""
    if estimate not in _made:
        log, found = estimate.source, {}
        parts: dict[str, Callable[[Estimate, Episodes], Section | None]] = {"flow": _flow}
        if estimate.ending is None and not estimate.question.average:
            parts |= {"endings": _endings, "open": _open_cases}
        if isinstance(log, Episodes) and not estimate.support and not estimate.action_labels:
            for name, make in parts.items():
                with suppress(InputError):
                    if section := make(estimate, log):
                        found[name] = section
        _made[estimate] = found
    return _made[estimate]


def _flow(estimate: Estimate, log: Episodes) -> Section | None:
    if (flow := Flow.of(log)) is None:
        return None
    wording, values = estimate.wording, []
    for state in flow.states:
        is_known = state in estimate and not np.isnan(estimate[state])
        values.append(wording.amount(Interval(estimate[state])) if is_known else "")
    key = (
        "An arrow's percentage is its share of the moves seen out of a box, and thicker arrows are more common. "
        "Orange ones lead back. Rare moves are not drawn."
    )
    finding = f"Each box shows the {wording.what}, on average, from that point."
    return Section.drawn(f"How {wording.nouns} move", partial(flow_map, flow, values), [finding], key)


def _endings(estimate: Estimate, log: Episodes) -> Section | None:
    wording = estimate.wording
    if not wording.ends or not 2 <= len(np.unique(log.final[log.ended])) <= _MOST_ENDINGS:
        return None
    endings = endings_of(log, estimate.question)
    known = [each for each in endings.values() if not np.isnan(each.start.value)]
    if not known:
        return None
    usual = max(known, key=lambda each: each.start.value)
    within = f" within {wording.span}" if wording.span else ""
    name, chance = printing.label(usual.ending), usual.wording.interval(usual.start)
    finding = f"For a new {wording.noun}, the likeliest ending{within} is {name}: {chance}."
    return Section.drawn(f"How {wording.nouns} end", partial(picture, endings), [finding])


def _open_cases(estimate: Estimate, log: Episodes) -> Section | None:
    if (log.ended.all() and not log.newcomers) or log.ids is None:
        return None
    forecast, wording = forecast_for(log, estimate.question), estimate.wording
    if len(np.unique(forecast.values[~np.isnan(forecast.values)])) < min(max(len(forecast), 1), 2):
        return None  # No case stands out.
    if wording.kind == "chance":  # One episode's outcome is 0 or 1, so quantiles say nothing.
        forecast = replace(forecast, quantiles={})
    page = forecast.page()
    finding = wording.reworded(page.lead[0])
    if wording.kind == "chance":
        mean = wording.amount(Interval(float(np.nanmean(forecast.values))))
        finding = f"For the {wording.counted(len(forecast))} still open, the {wording.what} is {mean} on average."
    order = {"time": "likely to take longest", "chance": f"with the highest chance of {wording.event}"}
    title = f"Open {wording.nouns} {order.get(wording.kind, 'with the most still to come')}"
    notes = [note for note in forecast.notes if note not in log.notes]
    key = wording.reworded(" ".join([*page.lead[1:], *notes, "The command vhat forecast lists them all."]))
    return Section(title, [finding], key, Table.of(page, _MOST_CASES))
