"""A simulation's episodes as experience: streamed if that is possible, and otherwise played once and kept."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import CHUNK_STEPS, Episodes
from vhat.data.experience import in_one_piece, read_chunks
from vhat.data.labels import ONE_STATE, Labels
from vhat.data.policy import FunctionPolicy
from vhat.data.shards import Kept, Sharded, shard_bounds, sharded
from vhat.errors import InputError
from vhat.runtime.executors import spread_out
from vhat.runtime.forks import require_polars
from vhat.runtime.progress import progress
from vhat.simulation.compiled import CompiledRun
from vhat.simulation.functions.numbering import numbered
from vhat.simulation.functions.sampler import COPIES, Points, Sampler
from vhat.simulation.randomness import pack, unpack

_STEPS_IN_MEMORY = 50_000_000
"""Later chunks are drawn again when they are read or, if they cannot be, wait in a temporary file."""
_MOST_POINTS = 100_000_000
_BATCHED_STEPS = 8 * CHUNK_STEPS
"""About how many steps the copies of a batched policy take, before they wait for each other."""


def run_of(sampler: Sampler, names: tuple[str, ...], executor: Executor | None) -> "CompiledRun | KeptRun":
    """`names` are those of a state's parts."""
    if sampler.is_streamed:
        return _streamed(sampler)
    return KeptRun(sampler, names, executor)


def _streamed(sampler: Sampler) -> CompiledRun:
    return CompiledRun(sampler, sampler.budget, ONE_STATE, may_never_end=False)


class KeptRun:
    """A simulation's episodes, played once and kept. States get their codes only when all have been seen."""

    model, onward, time_unit = None, None, None

    def __init__(self, sampler: Sampler, names: tuple[str, ...], executor: Executor | None) -> None:
        self._sampler, self.budget = sampler, sampler.budget
        self.notes, self.is_compiled = sampler.notes, sampler.is_repeatable
        may_remember = isinstance(sampler.policy, FunctionPolicy) and not sampler.is_repeatable
        self.may_have_many_cuts = True
        self.known_markov = sampler.with_states and sampler.rules.is_compiled and not may_remember
        self._loaders: list[Callable[[], Episodes]] = []
        self._labels: list[tuple[Any, Any]] = []
        self._steps, self._points, self._tape = 0, 0, _Tape()
        if sampler.is_repeatable:
            read_chunks(_streamed(sampler), lambda chunk: [partial(self._keep, chunk)])
        else:
            for chunk in _on_this_thread(sampler) if executor is None else _on_executor(sampler, executor):
                self._keep(chunk)
        states, actions = zip(*self._labels, strict=True)
        self.states, self._state_codes = _joined(states, names)
        width = actions[0].rows.shape[1] if isinstance(actions[0], Points) else 0
        self.actions, self._action_codes = _joined(actions, tuple(f"action_{i}" for i in range(width)))
        del self._labels

    def _keep(self, chunk: Episodes) -> None:
        sampler, is_last = self._sampler, self._steps + chunk.steps == self.budget.steps
        self.budget.check_cut(chunk.longest_cut)
        chunk = _without_unused(chunk) if is_last else chunk
        self._labels.append((chunk.states, chunk.actions))
        self._steps += chunk.steps
        self._points += sum(len(each) for each in self._labels[-1] if isinstance(each, Points))
        if self._points > _MOST_POINTS:
            raise InputError(
                f"States or actions that hardly repeat are all kept in memory, up to {_MOST_POINTS:,}. "
                "Ask for fewer steps."
            )
        if self._steps <= _STEPS_IN_MEMORY or is_last:
            self._loaders.append(lambda: chunk)
        elif sampler.is_repeatable:
            self._loaders.append(partial(sampler.draw, chunk.first, len(chunk)))
        else:
            self._loaders.append(self._tape.stored(chunk))

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        return (partial(self._chunk, i) for i in range(len(self._loaders)))

    def _chunk(self, i: int) -> Episodes:
        chunk = self._loaders[i]()
        if self._state_codes:
            codes = self._state_codes[i]
            chunk = replace(chunk, state_codes=codes.take(chunk.state_codes), final=codes.take(chunk.final))
        if self._action_codes:
            chunk = replace(chunk, action_codes=self._action_codes[i].take(chunk.action_codes))
        return replace(chunk, states=self.states, actions=self.actions)

    def with_propensities(self, log: Episodes) -> Episodes:
        """They are there already, wherever the policy tells them."""
        return log

    def sharded(self, executor: Executor) -> Sharded:
        return sharded(Kept(in_one_piece(self), None, self.known_markov), executor)


class _Tape:
    """Chunks in a temporary file, which is opened at first need."""

    def __init__(self) -> None:
        self._file: Any = None
        self._lock = threading.Lock()

    def stored(self, chunk: Episodes) -> Callable[[], Episodes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        place = self._file.tell()
        pickle.dump(chunk, self._file)
        return partial(self._loaded, place)

    def _loaded(self, place: int) -> Episodes:
        with self._lock:
            self._file.seek(place)
            return pickle.load(self._file)


def _on_this_thread(sampler: Sampler) -> Iterator[Episodes]:
    with progress("Stepping", sampler.budget.total) as advance:
        for chunk in _chunks(sampler, 0, sampler.budget.episodes or sampler.budget.total):
            advance(sampler.budget.spent(chunk))
            yield chunk


def _chunks(sampler: Sampler, first: int, stop: int) -> Iterator[Episodes]:
    """The chunks of the episodes from `first` up to `stop`. They are drawn on this thread, since they call Python."""
    budget, length, spent = sampler.budget, float(sampler.budget.limit), 0
    while first < stop and spent < budget.total:
        steps_left = budget.steps - spent if budget.steps else np.inf
        if sampler.is_batched:
            copies = min(COPIES, max(int(8 * _BATCHED_STEPS / length), 1))
            most = copies * max(round(_BATCHED_STEPS / length / copies), 1)
            chunk = sampler.draw(first, int(min(most, stop - first, np.ceil(steps_left / length))))
        else:
            chunk = sampler.draw(first, min(stop - first, CHUNK_STEPS // 4), int(min(CHUNK_STEPS // 4, steps_left)))
        chunk = budget.within(chunk, spent)
        first, spent, length = first + len(chunk), spent + budget.spent(chunk), chunk.steps / len(chunk)
        yield chunk


def _on_executor(sampler: Sampler, executor: Executor) -> Iterator[Episodes]:
    if sampler.budget.steps:
        raise InputError("A number of steps cannot be shared out among workers. Give a number of episodes.")
    episodes, sent = sampler.budget.total, pack(sampler, getattr(sampler.policy, "function", None))
    jobs = [
        partial(_listed_chunks, sent, sampler.keys, *bounds)
        for bounds in shard_bounds(episodes, episodes * CHUNK_STEPS / 16)
    ]
    return (chunk for chunks in spread_out(jobs, executor, "Stepping") for chunk in chunks)


def _listed_chunks(sent: bytes, keys: tuple[int, int], first: int, stop: int) -> list[Episodes]:
    return list(_chunks(unpack(sent, [*keys, first]), first, stop))


def _without_unused(chunk: Episodes) -> Episodes:
    """Without the points that were met only after the last step of the budget."""
    if isinstance(chunk.states, Points):
        is_used = np.zeros(len(chunk.states), bool)
        is_used[chunk.state_codes] = is_used[chunk.final] = True
        chunk = chunk.relabelled(Points(chunk.states.rows[is_used]), is_used.cumsum() - 1)
    if isinstance(chunk.actions, Points):
        chunk = replace(chunk, actions=Points(chunk.actions.rows[: chunk.steps]))
    return chunk


def _joined(labels: tuple[Any, ...], names: tuple[str, ...]) -> tuple[Any, list[Any]]:
    """The labels of the whole run, and for each chunk the codes among them of its `Points`, if it has such."""
    if not isinstance(labels[0], Points):
        return labels[0], []
    rows, stops = np.concatenate([each.rows for each in labels]), np.cumsum([len(each) for each in labels])
    if rows.dtype.kind == "f":
        import polars as pl

        require_polars()
        frame = pl.DataFrame(rows.astype(np.float64, copy=False), names, orient="row")
        return Labels(names, frame), np.split(np.arange(len(rows), dtype=np.uint32), stops[:-1])
    codes, distinct, _ = numbered(rows)
    order = np.lexsort(distinct.T[::-1])
    values = list(map(tuple, distinct[order].tolist())) if len(names) > 1 else distinct[order, 0].tolist()
    return Labels(names, values), np.split(order.argsort().astype(np.uint32)[codes], stops[:-1])
