"""Draw any stretch of a simulation's episodes, as a chunk with labels of its own."""

import inspect
import traceback
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from vhat.data.episodes import CHUNK_STEPS, Episodes
from vhat.data.labels import ONE_STATE, Labels, plain
from vhat.data.policy import FunctionPolicy, Policy
from vhat.errors import InputError
from vhat.runtime.kernels import Codes, Integers
from vhat.runtime.threads import interruptible
from vhat.runtime.user_functions import NotCompilable, place
from vhat.simulation.budget import NO_LIMIT, Budget
from vhat.simulation.functions import loops
from vhat.simulation.functions.loops import CopyColumns, EpisodeColumns, StepColumns
from vhat.simulation.functions.numbering import numbered
from vhat.simulation.functions.policies import Choice, checked_outputs, choice_from_batch, choice_of
from vhat.simulation.functions.rows import parts_of
from vhat.simulation.functions.rules import Rules, rules_of
from vhat.simulation.functions.simulation import ObservedSimulation, Simulation
from vhat.simulation.functions.streams import new_streams

COPIES = 4096
"""How many episodes advance between two calls of a batched policy."""

_IN_THE_POLICY = -1
"""In place of an episode, while a batched policy is called. Its errors are passed on as they are."""


class Points(Labels):
    """The states or the actions of one chunk, which are numbers until the whole run gives them their codes."""

    def __init__(self, rows: Any) -> None:
        super().__init__(["point"], range(len(rows)))
        self.rows = rows


@dataclass(frozen=True)
class Sampler:
    """A simulation, a policy, and the keys of their random numbers. `compiles` says whether to try compiling."""

    simulation: Simulation
    policy: Policy | None
    keys: tuple[int, int]
    budget: Budget
    with_states: bool
    with_actions: bool
    compiles: bool = True

    def __getstate__(self) -> dict[str, Any]:
        """Another process compiles for itself."""
        return {name: getattr(self, name) for name in self.__match_args__}

    @cached_property
    def is_batched(self) -> bool:
        """Whether many episodes advance together. A policy whose `reset` takes no mask can follow only one."""
        if not isinstance(self.policy, FunctionPolicy) or not self.policy.batched:
            return False
        return self.policy.reset is None or bool(inspect.signature(self.policy.reset).parameters)

    @property
    def rules(self) -> Rules:
        return self._prepared[0]

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.rules.notes, *self._prepared[2])

    @property
    def is_repeatable(self) -> bool:
        """Whether no Python is called, so that any thread can draw an episode, and draw it again."""
        return self.rules.is_compiled and not self.is_batched

    @property
    def is_streamed(self) -> bool:
        """Whether its chunks need no labels of their own, and so need not be kept."""
        return self.is_repeatable and not self.with_states and not self.with_actions

    @cached_property
    def _prepared(self) -> tuple[Rules, Choice, tuple[str, ...]]:
        policy, simulation, notes = self.policy, self.simulation, list[str]()
        if self.is_batched:
            assert isinstance(policy, FunctionPolicy)
            rules = rules_of(simulation, self.compiles)
            return rules, choice_from_batch(policy, simulation, rules), ()
        if self.compiles and (not isinstance(policy, FunctionPolicy) or policy.compiled):
            try:
                return (rules := rules_of(simulation)), choice_of(policy, simulation, rules), ()
            except NotCompilable as fault:
                notes.append(f"The policy ran as Python, which is slower, since Numba cannot compile it. {fault}.")
        rules = rules_of(simulation, compiled=False)
        return rules, choice_of(policy, simulation, rules), tuple(notes)

    def draw(self, first: int, most: int, enough_steps: int = NO_LIMIT) -> Episodes:
        """Episodes from number `first` on: `most` of them, or fewer if that makes `enough_steps` steps."""
        signals = np.zeros(2, np.int64)
        job = partial(self._one_by_one, first, most, enough_steps, signals)
        if self.is_batched:
            job = partial(self._side_by_side, first, most, signals)
        with self._explaining(signals):
            steps, ends = interruptible(job, signals[loops.STOP :]) if self.is_repeatable else job()
        return self._chunk(steps, ends, first)

    def _one_by_one(self, first: int, most: int, enough: int, signals: Any) -> tuple[StepColumns, EpisodeColumns]:
        (rules, choice, _), limit = self._prepared, self.budget.limit
        play = loops.one_by_one(rules, choice, self.policy.reset if isinstance(self.policy, FunctionPolicy) else None)
        streams, ends, pieces, done = new_streams(2, rules.is_compiled), self._new_ends(most), list[StepColumns](), 0
        while done < most and enough > 0 and not signals[loops.STOP]:
            room = min(enough, 2 * CHUNK_STEPS, (most - done) * limit)
            steps, rest = self._new_steps(room + limit), EpisodeColumns._make(column[done:] for column in ends)
            own = choice.data(), tuple(steps), tuple(rest)
            count, taken = play(streams, self.keys, first + done, limit, room, own, signals)
            pieces.append(StepColumns._make(column[:taken] for column in steps))
            done, enough = done + count, enough - taken
            self.budget.check_cut(int(rest.lengths[count - 1] * ~rest.ended[count - 1]))
        whole = pieces[0] if len(pieces) == 1 else StepColumns(*map(np.concatenate, zip(*pieces, strict=True)))
        return whole, EpisodeColumns._make(column[:done] for column in ends)

    def _side_by_side(self, first: int, most: int, signals: Any) -> tuple[StepColumns, EpisodeColumns]:
        """Every batch has a row for each copy, even an idle one, so that rows keep their places and shapes repeat."""
        (rules, choice, _), policy, size = self._prepared, self.policy, min(most, COPIES)
        assert isinstance(policy, FunctionPolicy)
        advance, streams = loops.side_by_side(rules, choice), new_streams(2 * size, rules.is_compiled)
        states = np.zeros((size, len(parts_of(rules.state))), np.float64 if rules.is_continuous else self._seen_type)
        shown = np.zeros((size, rules.width), self._seen_type)
        copies = CopyColumns(states, shown, np.full(size, loops.IDLE), np.zeros(size, bool))
        batch = shown if isinstance(rules.observation, tuple) else shown[:, 0]
        steps, ends = self._new_steps(min(most * self.budget.limit, 16 * CHUNK_STEPS) + size), self._new_ends(most)
        batch_type = shown.dtype if rules.is_continuous else np.int64
        outputs, begun, taken = np.zeros((size, 1)), 0, 0
        while True:
            own = outputs, tuple(steps), tuple(ends), tuple(copies)
            begun, taken, busy = advance(streams, self.keys, first, self.budget.limit, begun, taken, own, signals)
            if not busy:
                break
            if taken + size > len(steps.rewards):
                self.budget.check_cut(int((ends.lengths * ~ends.ended).max()))
                steps = StepColumns._make(np.concatenate([column, np.empty_like(column)]) for column in steps)
            signals[loops.EPISODE] = _IN_THE_POLICY
            if policy.reset and copies.starting.any():
                policy.reset(copies.starting.copy())
            answers = policy.function(batch.astype(batch_type))  # A copy, which the policy may keep or change.
            outputs = checked_outputs(answers, size, policy, self.simulation)
        offsets = ends.lengths.cumsum() - ends.lengths

        def ordered(column: Any) -> Any:
            if not len(column):
                return column
            rows = loops.by_episode(steps.episodes, offsets.copy(), column[:taken].reshape(taken, -1))
            return rows.reshape(taken, *column.shape[1:])

        return StepColumns(*map(ordered, steps[:-1]), steps.episodes[:0]), ends  # type: ignore[call-arg]

    @property
    def _seen_type(self) -> Any:
        """Python's states are kept as floats, since an array of integers would drop a fraction in silence."""
        if isinstance(self.simulation, ObservedSimulation):
            return np.float32
        return np.int64 if self.rules.is_compiled and not self.rules.is_continuous else np.float64

    def _new_steps(self, size: int) -> StepColumns:
        """Room that is never written to takes no memory."""
        acted, action = size * self.with_actions, parts_of(self.simulation.example_action)
        seen = np.empty((size * self.with_states, self.rules.width), self._seen_type)
        actions = np.empty((acted, len(action)), type(action[0]))
        return StepColumns(np.empty(size), seen, actions, np.empty(acted), np.empty(size * self.is_batched, np.int32))

    def _new_ends(self, size: int) -> EpisodeColumns:
        seen = np.empty((size * self.with_states, self.rules.width), self._seen_type)
        return EpisodeColumns(np.zeros(size, np.int64), np.zeros(size, bool), seen)

    def _chunk(self, steps: StepColumns, ends: EpisodeColumns, first: int) -> Episodes:
        size, offsets = len(steps.rewards), np.append(0, ends.lengths.cumsum())
        if not np.isfinite(steps.rewards).all():
            t = np.isfinite(steps.rewards).argmin()
            where = f" in the state {plain(steps.seen[t])!r}" if self.with_states else ""
            raise InputError(f"The simulation paid {steps.rewards[t]}{where}. Make it finite.")
        codes, final, states = np.zeros(size, np.uint32), np.zeros(len(ends.ended), np.uint32), ONE_STATE
        if self.with_states:
            codes, final, states = self._numbered(steps.seen, ends.seen)
        rewards = steps.rewards if self.is_batched or self.is_streamed else steps.rewards.copy()  # Frees the room.
        chunk = Episodes(states, codes, rewards, offsets, ends.ended.copy(), final.astype(np.int64), first=first)
        if not self.with_actions:
            return chunk
        if not (count := self.simulation.action_count):
            return replace(chunk, actions=Points(steps.actions.copy()), action_codes=np.arange(size, dtype=np.uint32))
        tells_chances = count > 1 and (not isinstance(self.policy, FunctionPolicy) or self.policy.probabilities)
        chances = steps.propensities.copy() if tells_chances else None
        actions = Labels(["action"], range(count))
        return replace(chunk, actions=actions, action_codes=steps.actions[:, 0], propensities=chances)

    def _numbered(self, steps: Any, ends: Any) -> tuple[Codes, Codes, Points]:
        """The codes of what was seen at each step and at each end, and the points that they stand for."""
        if self.rules.is_continuous:
            codes = np.arange(len(steps) + len(ends), dtype=np.uint32)
            return codes[: len(steps)], codes[len(steps) :], Points(np.concatenate([steps, ends]))
        codes, acted_in, _ = numbered(_whole(steps))
        all_codes, distinct, _ = numbered(np.concatenate([acted_in, _whole(ends)]))
        return codes, all_codes[len(acted_in) :], Points(distinct)

    @contextmanager
    def _explaining(self, signals: Any) -> Iterator[None]:
        """Compiled code does not say where it failed, so Python plays that episode again."""
        try:
            yield
        except (InputError, NumbaError, CancelledError, MemoryError):
            raise
        except Exception as error:
            episode, frames = int(signals[loops.EPISODE]), list(traceback.walk_tb(error.__traceback__))
            own = [getattr(each, "py_func", each) for each in (self.simulation.reset, self.simulation.step)]
            own += [self.policy.function] if isinstance(self.policy, FunctionPolicy) and self.policy.compiled else []
            codes = [getattr(each, "__code__", None) for each in own]
            what = f"{type(error).__name__} in episode {episode:,} of the simulation"
            if callers := [frame.f_code for frame, _ in frames if frame.f_code in codes]:
                frame, line = [each for each in frames if each[0].f_code.co_filename == callers[0].co_filename][-1]
                raise InputError(f"{place(frame.f_code.co_filename, line)}: {what}: {error}. Correct it.") from error
            if not self.rules.is_compiled or episode == _IN_THE_POLICY:
                raise
            replace(self, compiles=False).draw(episode, 1)
            raise InputError(f"{what}: {error}. It did not recur in Python, so look for an overflow.") from error


def _whole(rows: Any) -> Integers:
    if rows.dtype != np.int64 and not (is_whole := (np.rint(rows) == rows) & (np.abs(rows) <= 2**53)).all():
        raise InputError(
            f"The states began as whole numbers, but {plain(rows[is_whole.all(axis=1).argmin()])!r} turned up. "
            "If they are continuous, return floats from reset."
        )
    return rows.astype(np.int64, copy=False)
