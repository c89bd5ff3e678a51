"""All that the page's script needs, as JSON of a bounded size."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from vhat.data.labels import Labels
from vhat.display.player.layout import layout_of, name_of
from vhat.display.player.reel import Reel, Truth, rounded
from vhat.display.player.timeline import Timeline
from vhat.results.trace import Trace
from vhat.runtime.kernels import Integers

MOST_BYTES = 4_500_000
MOST_FRAMES = 10_000


class Film:
    """Traces side by side, frame by frame.

    Attributes:
        json: safe to put inside a script element.
        notes: what had to be left out.
        unit: what the runs are counted in.
    """

    def __init__(self, traces: Mapping[str, Trace], truth: Truth | None) -> None:
        self._traces, runs = traces, list(traces.values())
        self._timeline = Timeline(runs)
        self._states, codes = _shared_states(runs, truth)
        self._model, self._truth = runs[0].model, truth
        visits = np.zeros(len(self._states), np.int64)
        for trace, own in zip(runs, codes, strict=True):
            if trace.episodes is not None:
                visits[own] += np.bincount(trace.episodes.state_codes, minlength=len(own))
        self._layout = layout_of(self._states, self._model, visits)
        self._reels = [
            Reel(trace, own, made_at, self._layout, truth)
            for trace, own, made_at in zip(runs, codes, self._timeline.made_at, strict=True)
        ]
        self.unit = "sweep" if all(trace.episodes is None for trace in runs) else "episode"

        moments = self._timeline.thinned(MOST_FRAMES)
        while (size := self._size_at(moments)) > MOST_BYTES:
            moments = self._timeline.thinned(int(0.85 * len(moments) * MOST_BYTES / size))
        self.notes = self._left_out(len(moments), visits)

    def _size_at(self, moments: Integers) -> int:
        """Write the film of these moments, and give its size in bytes."""
        text = json.dumps(self._data(moments), separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        self.json = text.replace("<", r"\u003c")
        return len(self.json.encode())

    def _left_out(self, frames: int, visits: Integers) -> list[str]:
        notes, shown = [], self._layout.codes
        if frames < self._timeline.moments:
            notes.append(
                f"To keep the page small, it shows {frames:,} of the run's {self._timeline.moments:,} moments. "
                "The values and errors still take in every update."
            )
        if visits[shown].sum() < visits.sum() or (not visits.any() and len(shown) < len(visits)):
            notes.append(
                f"The pictures show {len(shown):,} of the {len(visits):,} states. The error counts the rest too."
            )
        return notes

    def _data(self, moments: Integers) -> dict[str, Any]:
        texts: dict[str, int] = {}

        def text(line: str) -> int:
            return texts.setdefault(line, len(texts))

        episodes, taken = self._timeline.when(moments)
        skips = np.diff(moments, prepend=-1) > 1
        is_one = len(self._timeline.lengths) == 1
        frames = {
            "episode": episodes.tolist(),
            "skips": skips.astype(int).tolist(),
            "place": [text(self._place(*each)) for each in zip(episodes, taken, skips, strict=True)],
            "progress": (taken if is_one else episodes + taken / self._timeline.lengths[episodes].clip(1))
            .round(4)
            .tolist(),
        }
        reels = [
            {"name": name_of(name, 80), **reel.frames(moments, episodes, taken, text)}
            for name, reel in zip(self._traces, self._reels, strict=True)
        ]
        errors = [error for reel in reels for error in reel["errors"] if error is not None]
        return {
            **self._axes(reels),
            "frames": frames,
            "reels": reels,
            "texts": list(texts),
            "highest_error": (1.05 * max(errors) or 1) if errors else None,
            "progress_name": "steps" if is_one else f"{self.unit}s",
        }

    def _place(self, episode: int, taken: int, is_a_jump: bool) -> str:
        words = f"{self.unit.title()} {episode + 1:,} of {len(self._timeline.lengths):,}, "
        return words + (f"step {taken:,}" if taken else "start") + " (jump)" * bool(is_a_jump)

    def _axes(self, reels: list[dict[str, Any]]) -> dict[str, Any]:
        """The states, their true values, and one scale for all the methods."""
        layout, truth, model = self._layout, self._truth, self._model
        true = None if truth is None else truth.values[layout.codes]
        ends = np.zeros(len(self._states), bool)
        if model is not None and model.fully_observed and len(model.states) == len(ends):
            ends = model.only_ends
        order = np.arange(len(layout.codes))
        is_sorted = true is not None and layout.kind != "chain"
        if true is not None and is_sorted:
            order = np.argsort(true, kind="stable")
        seen = [change[1] for reel in reels for frame in reel["changes"] for change in frame]
        known = [value for value in [*seen, *([] if true is None else map(rounded, true))] if value is not None]
        low, high = min(known, default=0), max(known, default=0)
        # Targets widen the scale only a little, or one long return would flatten everything else.
        targets = [each[2] for reel in reels for each in reel["updates"] if each and each[2] is not None]
        room = (high - low) / 2
        low, high = max(min([low, *targets]), low - room), min(max([high, *targets]), high + room)
        if high - low <= 1e-4 * abs(high):
            low, high = low - (abs(low) or 1), high + (abs(high) or 1)
        return {
            "layout": asdict(layout),
            "states": [name_of(self._states[code]) for code in layout.codes],
            "ends": np.flatnonzero(ends[layout.codes]).tolist(),
            "truth": None if true is None else [rounded(value) for value in true],
            "truth_name": truth and truth.name,
            "has_actions": any(trace.estimate.action_labels for trace in self._traces.values()),
            "order": order.tolist(),
            "order_name": f"states, in order of their {truth.name}" if truth and is_sorted else "states, in order",
            "low": low,
            "high": high,
            "decimals": min(max(2 - math.floor(math.log10(0.99 * max(-low, high))), 0), 20),
        }


def _shared_states(traces: list[Trace], truth: Truth | None) -> tuple[Labels, list[Integers]]:
    """The states of all the traces, and the codes of each one's among them. Agents that explore find different ones."""
    first = truth.states if truth else traces[0].estimate.state_labels
    if all(trace.estimate.state_labels is first for trace in traces):
        return first, [np.arange(len(first))] * len(traces)
    known = {state: code for code, state in enumerate(first)}
    codes = [np.array([known.setdefault(s, len(known)) for s in trace.estimate.state_labels]) for trace in traces]
    return first if len(known) == len(first) else Labels(first.names, list(known)), codes
