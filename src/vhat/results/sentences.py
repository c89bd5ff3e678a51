"""An estimate in sentences: first the answer, and then how it was worked out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.errors import listing, plural
from vhat.output import printing
from vhat.results.intervals import Interval, Measured
from vhat.results.wording import Wording
from vhat.runtime.kernels import Flags

if TYPE_CHECKING:
    import polars as pl

    from vhat.results.estimate import Estimate

_NEGLIGIBLE = 1e-3
"""A time limit is not worth a sentence if the discount leaves less than this weight on all that comes after it."""


def answer(estimate: Estimate) -> list[str]:
    """What was found. For a log, that is in its own words, with none of the field's."""
    words = estimate.wording
    if not words.is_log:
        quantiles = [
            f"The {100 * share:g}% quantile of the return is {words.interval(each)}."
            for share, each in estimate.quantiles.items()
        ]
        return [*_in_the_fields_terms(estimate, words), *quantiles]
    return [
        *_in_the_logs_terms(estimate, words),
        *(_on_a_quantile(words, share, each) for share, each in estimate.quantiles.items()),
        _on_the_table(estimate, words),
        *_on_history(estimate, words),
    ]


def method(estimate: Estimate) -> list[str]:
    """Which values these are, by what method, and why that one."""
    words = estimate.wording
    if words.is_plain and not (estimate.support or estimate.function):
        return _plain_method(estimate, words)
    basis = f"{words.counted(estimate.episode_count)} ({plural(estimate.step_count, 'step')})"
    kind = "Returns" if estimate.is_only_a_score else "Action values" if estimate.action_labels else "State values"
    is_exact = not estimate.episode_count and estimate.method.startswith("DP")
    lines = [f"{kind} ({estimate.meaning}) by {estimate.method}, from {'the model' if is_exact else basis}."]
    if estimate.verdict:
        lines.append(estimate.verdict)
    if support := estimate.support:
        if support.model_free and (if_markov := estimate.if_markov) and if_markov.low < if_markov.high:
            lines.append(f"If the states are Markov, the start is {words.interval(if_markov)}.")
        lines.append(str(support))
    return lines


def on_groups(groups: Mapping[Any, Estimate]) -> list[str]:
    """What the Markov test found in the groups of a log, in plain words, allowing for their number."""
    words = next(iter(groups.values())).wording
    tests = {name: each.markov for name, each in groups.items() if each.markov}
    if failed := [
        name for name, test in tests.items() if replace(test, p_value=test.p_value * len(tests)).finds_history
    ]:
        return [
            f"For {listing(failed, 12)}, what happens next depends on more than the {words.state_name} (Markov test). "
            "The values allow for that. Run diagnose on this log to see what else matters."
        ]
    return [f"{_no_history(words)} (Markov test)."] if tests else []


def shown_table(estimate: Estimate) -> pl.DataFrame:
    """The table for a person to read. A log's terminal states are left out, since nothing comes after them."""
    table = estimate.table()
    if not estimate.wording.is_log:
        return table
    return printing.without_rows(table, are_ends(estimate).repeat(table.height // len(estimate.state_labels)))


def are_ends(estimate: Estimate) -> Flags:
    """Which states have a value without a visit because episodes end there: 0, or 1 as the chance of that ending."""
    is_settled = (estimate.values == 0) | ((estimate.values == 1) & (estimate.ending is not None))
    return np.asarray((is_settled & (estimate.visits == 0)).reshape(len(estimate.state_labels), -1).all(axis=1))


def notes(estimate: Estimate) -> list[str]:
    """The notes beside the verdict, with episodes called what the log calls them."""
    words = estimate.wording
    return [words.reworded(note) for note in estimate.notes if note != estimate.verdict]


def _plain_method(estimate: Estimate, words: Wording) -> list[str]:
    """The verdict's reasons are left to `Estimate.verdict`."""
    lines = [f"The method is {estimate.method}, on {plural(estimate.step_count, 'step')}."]
    if estimate.verdict and estimate.visits.sum() > estimate.episode_count and estimate.visits.any():
        lines[0] += f" Each visit counts, so one {words.noun} can count several times."
    if test := estimate.markov:
        p = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.2g}"
        finding = f"The values allow for the {words.noun}'s past" if test.finds_history else _no_history(words)
        lines.append(f"{finding} (Markov test, {p}).")
    return lines


def _no_history(words: Wording) -> str:
    return f"There is no clear sign that the {words.noun}'s past matters beyond the {words.state_name}"


def _in_the_logs_terms(estimate: Estimate, words: Wording) -> list[str]:
    """Where the log does not reach as far as the question, what was measured comes first, if that differs."""
    opening = "Under the given policy, " if estimate.support else ""
    seen = estimate.followed
    if not (seen and seen.falls_short and seen.horizon):
        return [_sentence(opening + words.finding(estimate.start))]
    length = _length(seen)
    lines = [
        f"Measured over the {length} of the longest follow-up, {words.finding(seen, is_partial=True)}.",
        f"Too many {words.nouns} were still open by then to say what the rest will add.",
        f"As a best guess, {words.finding(estimate.start)}.{_on_the_extrapolated(estimate.start, seen)}",
    ]
    if seen.low < estimate.start.value < seen.high and estimate.if_markov:  # The guess adds nothing beyond noise.
        return [
            _sentence(words.finding(estimate.start)),
            f"The log cannot show what happens after {length}. {_if_markov(estimate, words, estimate.if_markov)} "
            f'With horizon="{length}", nothing need be assumed.',
        ]
    if estimate.if_markov:
        lines.append(_if_markov(estimate, words, estimate.if_markov))
    return [*lines, f'These data can answer horizon="{length}".']


def _if_markov(estimate: Estimate, words: Wording, start: Interval) -> str:
    assumption = f"If old {words.nouns} go on like young ones"
    if len(estimate.state_labels) - len(words.ends) > 1:
        assumption += f" with the same {words.state_name}"
    return f"{assumption}, the answer is {words.interval(start)}."


def _in_the_fields_terms(estimate: Estimate, words: Wording) -> list[str]:
    start, seen = words.interval(estimate.start), estimate.followed
    unit = f", in {estimate.unit}" if estimate.unit else ""
    if estimate.ending is not None:
        return [f"The {words.what} is {start}."]
    if estimate.question.average:
        return [f"Reward per step in the long run{unit}: {start}."]
    whole = f"Expected return from the start{unit}: {start}."
    if estimate.late_score and (score := estimate.late_score.get()).horizon:
        if estimate.question.gamma**score.horizon < _NEGLIGIBLE and math.isfinite(
            estimate.start.high - estimate.start.low
        ):
            return [whole]
        limit = plural(int(score.horizon), "step")
        unlimited = f"Without that limit, the expected return from the start is {start}."
        if estimate.is_only_a_score and math.isinf(estimate.start.high - estimate.start.low):
            unlimited = "These episodes cannot say what they would have earned without that limit."
        return [f"Mean return of an episode, under the time limit of {limit}: {words.interval(score)}.", unlimited]
    if not (seen and seen.falls_short and seen.horizon):
        return [whole]
    length, extrapolated = _length(seen), _on_the_extrapolated(estimate.start, seen)
    lines = [
        f"Measured over the {length} that the longest episode was followed: {words.interval(seen)}.",
        whole,
        f"Too many episodes were still open by then to say what the rest will add.{extrapolated}",
    ]
    if estimate.if_markov:
        lines.append(f"If old episodes go on like young ones in the same state: {words.interval(estimate.if_markov)}.")
    return [*lines, f'These data can answer horizon="{length}".']


def _on_a_quantile(words: Wording, share: float, quantile: Interval) -> str:
    if words.kind == "chance":  # One episode's outcome is 0 or 1, and no percentage.
        words = replace(words, kind="amount")
    some = f"{'half' if share == 0.5 else f'{100 * share:g}%'} of {words.nouns}"
    is_whole_time = words.kind == "time" and words.question.needs_an_end
    if math.isnan(quantile.value):
        hidden = f"how long it takes {some} to {words.finish}" if is_whole_time else f"what total {some} stay within"
        least = ""
        if math.isfinite(quantile.low):
            least = f" It is at least {words.amount(Interval(quantile.low))}."
        return f"Too many {words.nouns} are still open to say {hidden}.{least}"
    if is_whole_time:
        return _sentence(f"{some} {words.finish} within {words.interval(quantile)}")
    return f"For {some}, the total is at most {words.interval(quantile)}."


def _on_the_table(estimate: Estimate, words: Wording) -> str:
    basis = f"This rests on {words.counted(estimate.episode_count)}."
    if estimate.is_only_a_score or (len(estimate.state_labels) == 1 and not estimate.action_labels):
        return basis
    actions = f" and {', '.join(estimate.action_labels.names)}" if estimate.action_labels else ""
    return f"{basis} For each {words.state_name}{actions}, the table shows the {words.what}."


def _on_history(estimate: Estimate, words: Wording) -> list[str]:
    test = estimate.markov
    if test is None or estimate.support or not test.finds_history:
        return []
    several = len(estimate.state_labels) - len(words.ends) > 1
    where = f", most of all at {', '.join(map(printing.label, test.states[:3]))}" if several and test.states else ""
    alone = f"more than the {words.state_name}" if several else f"the {words.noun}'s past"
    return [f"What happens next depends on {alone}{where}. Run diagnose on this log to see what else matters."]


def _length(seen: Measured) -> str:
    """The longest follow-up, rounded down to three digits, so that it can be given as a horizon."""
    assert seen.horizon
    digits = 10.0 ** (math.floor(math.log10(seen.horizon)) - 2)
    return f"{math.floor(seen.horizon / digits + 1e-9) * digits:.12g} {seen.unit}"


def _on_the_extrapolated(whole: Interval, seen: Interval) -> str:
    if whole.value and 0.005 < (share := 1 - seen.value / whole.value) <= 1:
        return f" {share:.0%} of that value is extrapolated."
    return ""


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
