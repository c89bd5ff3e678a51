"""Methods side by side, update by update, on a page."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from vhat.control.method import Control
from vhat.data.chain import Chain
from vhat.data.model import Model
from vhat.data.policy import TablePolicy
from vhat.display.player.layout import name_of
from vhat.display.player.page import FORMATS, Player
from vhat.display.player.reel import Truth, best_values
from vhat.errors import InputError, flag, plural
from vhat.methods.batch_td import BatchTD
from vhat.methods.dp import DP
from vhat.output.files import PathLike, file_format
from vhat.results.trace import Trace
from vhat.runtime.recording import fresh_seed
from vhat.simulation.simulator import Simulator
from vhat.studies.compare import named_methods
from vhat.verbs.evaluate import evaluate
from vhat.verbs.optimize import optimize
from vhat.verbs.policies import as_policy
from vhat.verbs.sources import as_log, is_log
from vhat.verbs.trace import trace

MOST_METHODS = 6
_MOST_NOTES = 20


def watch(
    source: Any,
    methods: Sequence[Any] | Mapping[str, Any],
    path: PathLike | None = None,
    *,
    policy: Any = None,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    of: Literal["states", "actions"] | None = None,
    behavior: Any = None,
    control: bool = False,
    seed: int | None = None,
) -> Player:
    """Make a page that plays methods side by side, update by update. It opens offline, and shows in a notebook.

    Args:
        methods: up to six that `trace` takes, all for prediction or all for control; a dict gives them names.
            Prediction methods learn from the same episodes. A control method plays its own.
        path: an ``.html`` file to write the page to.
        control: makes `DP` with `sweeps` run value iteration, as it does anyway beside a control method.

    The other arguments are those of `trace`.
    """
    named = _checked(methods)
    if path is not None:
        file_format(path, FORMATS)
    title = f"Learning on {name_of(os.path.basename(source), 80)}" if isinstance(source, str) else "Watch it learn"
    if is_log(source):
        source = as_log(source)
    elif seed is None and not all(isinstance(method, DP) for method in named.values()):
        seed = fresh_seed()
    sampling = {"episodes": episodes, "steps": steps, "max_steps": max_steps, "behavior": behavior, "seed": seed}
    control = flag("control", control) or any(isinstance(method, Control) for method in named.values())
    asked = {"policy": policy, "gamma": gamma, "start": start, "of": of, "control": control}
    traces = _traces(source, named, asked, sampling)
    if not any(each.length for each in traces.values()):
        raise InputError("With no sweep there is nothing to play. Give DP at least one.")
    first = next(iter(traces.values()))
    notes = list(dict.fromkeys(note for each in traces.values() for note in each.estimate.notes))[:_MOST_NOTES]
    try:
        truth = _exact(first, first.model, policy) if first.model else _from_episodes(first, policy, behavior)
    except InputError as error:
        truth = None
        notes.append(f"The page shows no true values and no errors. {error}")
    if first.estimate.action_labels:
        notes.append("Each state shows the value of its best action, and that action.")
    player = Player(traces, truth, title, _lead(list(traces.values()), None if is_log(source) else seed), notes)
    if path is not None:
        player.write(path)
    return player


def _checked(methods: Any) -> dict[str, Any]:
    named = named_methods(methods)
    if len(named) > MOST_METHODS:
        raise InputError(f"A page has room for {MOST_METHODS} methods, not {len(named)}. Give fewer, or use compare.")
    if len({isinstance(method, Control) for method in named.values() if not isinstance(method, DP)}) > 1:
        raise InputError("Control methods learn other values than prediction methods do. Watch each kind by itself.")
    return named


def _traces(source: Any, named: dict[str, Any], asked: dict[str, Any], sampling: dict[str, Any]) -> dict[str, Trace]:
    """One seed gives the same episodes. A simulator with no model may ignore it, so its episodes are used again."""
    has_learner = not all(isinstance(method, DP) for method in named.values())
    traces: dict[str, Trace] = {}
    played = None
    for name, method in named.items():
        if isinstance(method, DP) and has_learner:
            traces[name] = trace(source, method, **asked)
        elif played is not None:
            traces[name] = trace(played.episodes, method, gamma=played.gamma)
        else:
            found = traces[name] = trace(source, method, **asked, **sampling)
            is_plain = not found.estimate.action_labels and sampling["behavior"] is None
            if is_plain and found.model is None and not is_log(source):
                played = found
    return traces


def _exact(found: Trace, model: Model, policy: Any) -> Truth:
    """As in `compare`, every state that episodes can visit counts alike."""
    if found.is_control:
        exact = optimize(model, method=DP(), gamma=found.gamma).estimate
    else:
        of: Any = "actions" if found.estimate.action_labels else "states"
        exact = evaluate(model, policy, method=DP(), gamma=found.gamma, of=of)
    acting = as_policy("uniform" if found.is_control else policy, Simulator.of_model(model))
    reachable = Chain(model, acting).reachable if isinstance(acting, TablePolicy | None) else ~model.terminal
    values = best_values(exact.values)
    is_counted = (model.by_observation(reachable & ~model.only_ends) > 0) & np.isfinite(values)
    name = "optimal value" if found.is_control else "true value"
    return Truth(model.states, values, is_counted / is_counted.sum(), name, f"the {name}s from exact DP")


def _from_episodes(found: Trace, policy: Any, behavior: Any) -> Truth:
    """With no model, the yardstick is where TD would settle on these episodes. States count by their visits."""
    log = found.episodes
    if log is None or found.estimate.action_labels or behavior is not None or (policy is not None and log.origin):
        raise InputError("They need a model, and this source has none.")
    values = evaluate(log, method=BatchTD(), gamma=found.gamma).values
    visits = np.bincount(log.state_codes, minlength=len(values)) * np.isfinite(values)
    basis = "batch TD on all the episodes, since the true values are not known"
    return Truth(log.states, values, visits / max(visits.sum(), 1), "batch TD value", basis)


def _lead(traces: list[Trace], seed: int | None) -> str:
    logs = [each.episodes for each in traces if each.episodes is not None]
    settings = f"γ = {traces[0].gamma:g}" + ("" if seed is None or not logs else f", seed {seed}")
    if not logs:
        return f"Sweeps through the model ({settings})."
    if len(logs) == 1:
        return f"{plural(len(logs[0]), 'episode')} ({settings})."
    if all(np.array_equal(log.state_codes, logs[0].state_codes) for log in logs) and not traces[0].is_control:
        return f"The methods learn from the same {plural(len(logs[0]), 'episode')} ({settings})."
    return f"Each method plays its own episodes ({settings})."
