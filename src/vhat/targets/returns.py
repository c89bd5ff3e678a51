"""The returns that follow each step. A cut episode's return is completed with the value of its stop."""

import sys

import numpy as np

from vhat.data.episodes import Episodes
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, as_number, frozen, kernel, one_if, per_step, span
from vhat.targets.steps import PerStep, Steps, continuing

TO_THE_STOP = sys.maxsize // 2
"""A number of steps that reaches the stop of any episode."""


def lambda_returns(steps: Steps, values: Floats, lam: float) -> Floats:
    """λ-returns (Sutton & Barto, eq. 12.18): TD targets at λ = 0, and plain returns at λ = 1. Ratios are not used."""
    targets = np.empty(len(steps.cells))
    if lam == 1:
        _rewards_and_rests(steps.rewards, steps.discounts, steps.next_cells, steps.offsets, steps.end, values, targets)
        return accumulated(targets, steps.discounts, steps.continues)
    if len(values) <= steps.end or not np.isfinite(values[steps.end]):
        values = np.concatenate([values[: steps.end], np.zeros(max(steps.end - len(values), 0) + 1)])
    _own_parts(steps.rewards, steps.discounts, steps.next_cells, steps.continues, steps.end, values, lam, targets)
    return accumulated(targets, steps.discounts, steps.continues, lam)


def plain_returns(chunk: Episodes, discounts: PerStep) -> Floats:
    """What was earned from each step up to its episode's stop. That of a cut episode is not completed."""
    returns = np.empty(chunk.steps)
    _accumulate(chunk.rewards, discounts, continuing(chunk), 1.0, returns)
    return returns


def lambda_errors(steps: Steps, values: Floats, lam: float) -> Floats:
    """Each step's λ-return less its own value, corrected by the ratios, with control variates (eq. 12.24)."""
    errors = lambda_returns(steps, values, 0.0)
    _less_own_values(errors, values, steps.cells, steps.ratios)
    return accumulated(errors, steps.discounts, steps.continues * steps.ratios, lam) if lam else errors


def accumulated(terms: Floats, discounts: PerStep, continues: Flags | Floats, lam: float = 1.0) -> Floats:
    """The recursion behind every return: add to each term the discounted sum that follows it. It works in place."""
    if lam:
        _accumulate(frozen(terms, np.float64), discounts, continues, lam, terms)
    return terms


def whole_steps(steps: Steps) -> Steps:
    """Steps that each go all the way to their episode's stop."""
    if (steps.next_cells.take(steps.offsets[1:] - 1) != steps.end).any():
        return n_steps(steps, TO_THE_STOP)
    rewards = frozen(accumulated(steps.rewards.copy(), steps.discounts, steps.continues), np.float64)
    ends = frozen(np.full(len(rewards), steps.end, np.uint32), np.uint32)
    return steps._replace(rewards=rewards, discounts=np.zeros(len(rewards)), next_cells=ends)


def n_steps(steps: Steps, n: PerStep) -> Steps:
    """Steps that each take the next `n` as one, or as many as the episode has left.

    Their one-step targets are the n-step returns (eq. 7.1). Ratios are not used.
    """
    rewards, discounts, next_cells = np.empty(len(steps.cells)), np.empty(len(steps.cells)), np.empty_like(steps.cells)
    _join(steps.rewards, steps.discounts, steps.next_cells, steps.offsets, n, rewards, discounts, next_cells)
    return steps._replace(
        rewards=frozen(rewards, np.float64), discounts=discounts, next_cells=frozen(next_cells, np.uint32)
    )


@kernel
def _own_parts(
    rewards: Floats,
    discounts: PerStep,
    next_cells: Codes,
    continues: Flags | Floats,
    end: int,
    values: Floats,
    lam: float,
    targets: Floats,
) -> None:
    """The reward, and the share of the next cell's value that the next step's return does not replace."""
    for t in range(len(rewards)):
        # A product, since a branch on the end would often be mispredicted.
        share = (1 - lam * as_number(continues[t])) * one_if(next_cells[t] != end)
        targets[t] = rewards[t] + per_step(discounts, t) * share * values[next_cells[t]]


@kernel
def _rewards_and_rests(
    rewards: Floats, discounts: PerStep, next_cells: Codes, offsets: Integers, end: int, values: Floats, targets: Floats
) -> None:
    """The rewards, where a cut episode's last one includes the value of its stop."""
    for t in range(len(rewards)):
        targets[t] = rewards[t]
    for episode in range(1, len(offsets)):
        last = np.uint64(offsets[episode] - 1)
        if next_cells[last] != end:
            targets[last] += per_step(discounts, last) * values[next_cells[last]]


@kernel
def _less_own_values(targets: Floats, values: Floats, cells: Codes, ratios: PerStep) -> None:
    for t in range(len(targets)):
        targets[t] = per_step(ratios, t) * (targets[t] - values[cells[t]])


@kernel
def _accumulate(terms: Floats, discounts: PerStep, continues: Flags | Floats, lam: float, sums: Floats) -> None:
    # Each sum waits for the one after it. So two stretches, which meet where an episode stops, are summed side by side.
    middle = len(terms) // 2
    while middle and continues[middle - 1]:
        middle -= 1
    of_late = of_early = 0.0
    for back in range(len(terms) - middle):
        t = np.uint64(len(terms) - 1 - back)
        sums[t] = of_late = terms[t] + lam * per_step(discounts, t) * as_number(continues[t]) * of_late
        if back < middle:
            t = np.uint64(middle - 1 - back)
            sums[t] = of_early = terms[t] + lam * per_step(discounts, t) * as_number(continues[t]) * of_early


@kernel
def _join(
    rewards: Floats,
    discounts: PerStep,
    next_cells: Codes,
    offsets: Integers,
    n: PerStep,
    sums: Floats,
    reaches: Floats,
    far_cells: Codes,
) -> None:
    # A window is a tail up to a border, and a head beyond it. That takes constant work per step and, unlike a
    # sliding sum, no subtraction that could cancel. Later windows must not stop sooner.
    for episode in range(len(offsets) - 1):
        first, stop = span(offsets, episode)
        border = taken = first
        head, head_reach = 0.0, 1.0
        for t in range(first, stop):
            window_stop = min(t + per_step(n, t), stop)
            if t == border:
                border = taken = window_stop
                tail, reach, head, head_reach = 0.0, 1.0, 0.0, 1.0
                for back in range(border - t):
                    k = np.uint64(border - 1 - back)
                    sums[k] = tail = rewards[k] + per_step(discounts, k) * tail
                    reaches[k] = reach = reach * per_step(discounts, k)
            while taken < window_stop:
                head += head_reach * rewards[taken]
                head_reach *= per_step(discounts, taken)
                taken += 1
            sums[t] += reaches[t] * head
            reaches[t] *= head_reach
            far_cells[t] = next_cells[np.uint64(window_stop - 1)]
