"""Which targets go into which average.

Everything that a batch method estimates is one *cell*: a state, a state and an action, or the start.
Each cell's value is a weighted average of targets, and a target may itself refer to the values of states.
Visits are grouped into *units* that are independent of each other: episodes, blocks of one long run, or the
clusters and periods of `vhat.inference.units`.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.inference import units as shared
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.units import Nesting
from vhat.numerics.arrays import gathered
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, frozen, kernel, segment_numbers
from vhat.targets.steps import Cells, Steps

_FEW_EPISODES = 10

Visit: TypeAlias = Literal["first", "every", "path"]

EQUAL = np.empty(0)
"""In place of weights that are all 1."""


class Rule(NamedTuple):
    """Average λ-returns over these visits: MC at λ = 1, and batch TD below it."""

    lam: float
    visit: Visit = "every"


ONE_STEP = Rule(lam=0.0)


class Visits(NamedTuple):
    """Targets for the cells ``base + cells``. `units` rise from 0 within a chunk, unless they are periods."""

    base: int
    cells: Codes
    targets: Floats
    weights: Floats
    units: Codes
    nesting: Nesting | None = None
    is_start: bool = False


class Copies(NamedTuple):
    """Visits whose target is just the value of another cell, given in `sources`."""

    base: int
    cells: Codes
    sources: Integers
    units: Codes
    nesting: Nesting | None = None

    def at(self, values: Floats) -> Visits:
        return Visits(self.base, self.cells, values[self.sources], EQUAL, self.units, self.nesting)


@dataclass(frozen=True)
class Layout:
    """The order of the cells: states, then what follows each state, then the start, then pairs.

    The second part is there only if `Episodes.stops` refers to it, and the last only for action values.
    With a `block`, cut episodes fall into units of that many steps.
    """

    states: int
    start: int
    width: int
    block: int | None = None

    @classmethod
    def of(cls, experience: Experience, question: Question) -> "Layout":
        size, actions = len(experience.states), question.actions_of(experience)
        return cls(size, 2 * size if experience.onward else size, len(actions) if actions else 0)

    def for_runs(self, counts: EpisodeCounts) -> "Layout":
        """The same with blocks, if episodes are few and long. A block is long beside the reach of a return."""
        if not counts.cut or counts.episodes >= _FEW_EPISODES or counts.question.reach == math.inf:
            return self
        block = round(max(20 * counts.question.reach, math.sqrt(counts.steps)))
        return replace(self, block=block) if counts.steps >= 2 * block * counts.episodes else self

    @property
    def size(self) -> int:
        return self.start + 1 + self.states * self.width

    @property
    def answer(self) -> slice:
        """The cells that the question asks for."""
        return slice(self.start + 1, self.size) if self.width else slice(0, self.states)

    @property
    def asked(self) -> Integers:
        """The cells of a `Fit`: those of the answer, and then the start."""
        return np.append(np.arange(self.size)[self.answer], self.start)

    def steps(self, chunk: Episodes, question: Question) -> Steps:
        """The steps from state to state. No target refers to the start, so its number serves for the end."""
        return Cells(self.states, 0, self.start > self.states).steps(chunk, question.discounts(chunk))

    def units(self, chunk: Episodes) -> Codes:
        """For each step, the number of its unit."""
        return shared.of_steps(chunk) if shared.are_shared(chunk) else self.episodes(chunk)

    def episodes(self, chunk: Episodes) -> Codes:
        """For each step, the number of its episode or block. A first visit is the first within that."""
        if not self.block:
            return chunk.numbers
        blocks = np.where(chunk.ended, 1, np.maximum(chunk.lengths // self.block, 1))
        bounds = np.interp(np.arange(blocks.sum() + 1), np.append(0, blocks.cumsum()), chunk.offsets)
        return segment_numbers(bounds.round().astype(np.int64))

    def unit_count(self, chunk: Episodes) -> int:
        return int(self.episodes(chunk)[-1]) + 1 if self.block and not shared.are_shared(chunk) else shared.count(chunk)

    def starts_by_return(self, rule: Rule) -> bool:
        """Whether the start averages the returns from first steps, and not the values of first states."""
        return rule.lam == 1 and not self.block

    def visits(self, chunk: Episodes, targets: Floats, rule: Rule, by_step: bool = True) -> list[Visits]:
        """The averages that the steps' targets go into. Unless they are wanted `by_step`, only those that count."""
        units, episodes = self.units(chunk), self.episodes(chunk)
        codes = [(0, chunk.state_codes, self.states)]
        if self.width:
            codes.append((self.start + 1, chunk.pair_codes(), self.states * self.width))
        found = []
        for base, cells, size in codes:
            if rule.visit == "first" and not by_step:
                steps = first_visits(cells, episodes, size)
                counted = shared.at(cells, steps), gathered(targets, steps), EQUAL, *self.units_at(chunk, steps)
            else:
                weights = visit_weights(cells, episodes, rule.visit, size)
                counted = cells, targets, weights, units, Nesting.of(chunk, episodes)
            found.append(Visits(base, *counted))
        if self.starts_by_return(rule):
            firsts = chunk.start_steps
            places = self.units_at(chunk, firsts)
            found.append(
                Visits(self.start, _zeros(len(firsts)), gathered(targets, firsts), EQUAL, *places, is_start=True)
            )
        return found

    def copies(self, chunk: Episodes, rule: Rule) -> list[Copies]:
        """The averages of other cells' values."""
        found = []
        if self.start > self.states:
            following = chunk.going_on()
            known = np.flatnonzero((following >= 0) & (following < self.states))
            cells = shared.at(chunk.state_codes, known)
            found.append(Copies(self.states, cells, following[known], *self.units_at(chunk, known)))
        if not self.starts_by_return(rule):
            firsts = chunk.start_steps
            sources = chunk.state_codes.take(firsts).astype(np.int64)
            found.append(Copies(self.start, _zeros(len(firsts)), sources, *self.units_at(chunk, firsts)))
        return found

    def units_at(self, chunk: Episodes, steps: Integers | Codes) -> tuple[Codes, Nesting | None]:
        """The `units` and the `nesting` of visits at some steps."""
        episodes = units = shared.at(self.episodes(chunk), steps)
        if shared.are_shared(chunk):
            units = shared.at(shared.of_episodes(chunk), chunk.numbers.take(steps))
        return units, Nesting.of(chunk, episodes)


def visit_weights(cells: Codes, units: Codes, visit: Visit, size: int) -> Floats:
    """How much each visit counts: 1 for an episode's first to a cell, or an equal share of 1 along a path."""
    if visit == "every":
        return EQUAL
    weights = np.zeros(len(cells))
    if visit == "first":
        weights[first_visits(cells, units, size)] = 1
    else:
        _path_shares(cells, units, np.zeros(size, np.uint32), weights)
    return weights


def first_visits(cells: Codes, units: Codes, size: int) -> Codes:
    """The steps at which a unit first comes to a cell."""
    steps, are_first = np.empty(len(cells) + 1, np.uint32), np.empty(len(cells), bool)
    return steps[: _first_visits(cells, units, np.zeros(size, np.uint32), are_first, steps)]


def counting_visits(steps: Steps, units: Codes, visit: Visit) -> Steps:
    """The steps, with `visit_weights` as their ratios."""
    return steps if visit == "every" else steps._replace(ratios=visit_weights(steps.cells, units, visit, steps.end))


def _zeros(length: int) -> Codes:
    return frozen(np.zeros(length, np.uint32), np.uint32)


@kernel
def _first_visits(cells: Codes, units: Codes, last_seen: Codes, are_first: Flags, steps: Codes) -> int:
    # In one loop, each look at `last_seen` would wait for the place of the step before.
    for t in range(len(cells)):
        cell, stamp = cells[t], np.uint32(units[t] + 1)
        are_first[t] = last_seen[cell] != stamp
        last_seen[cell] = stamp
    found = np.uint64(0)
    for t in range(len(cells)):
        steps[found] = t
        found += np.uint64(are_first[t])
    return int(found)


@kernel
def _path_shares(cells: Codes, units: Codes, counts: Codes, weights: Floats) -> None:
    first = 0
    for stop in range(1, len(cells) + 1):
        counts[cells[stop - 1]] += 1
        if stop == len(cells) or units[stop] != units[first]:
            for t in range(first, stop):
                weights[t] = 1 / counts[cells[t]]
            for t in range(first, stop):
                counts[cells[t]] = 0
            first = stop
