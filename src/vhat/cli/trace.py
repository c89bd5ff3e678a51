"""The command ``trace``."""

from typing import Annotated, Any, Literal

import typer

import vhat
from vhat.cli import flags, parsing, results


@flags.reading_logs
def trace(
    source: flags.Source,
    log: dict[str, Any],
    method: Annotated[
        str, flags.flag("NAME[:k=v,...]", "One with a step size, dp:sweeps=N, or custom:rule=MODULE:NAME.")
    ],
    policy: flags.Policy = None,
    gamma: flags.Gamma = None,
    episodes: Annotated[int | None, flags.counted("How many episodes to simulate. Default: 100.")] = None,
    steps: flags.Steps = None,
    start: flags.Start = None,
    max_steps: flags.MaxSteps = None,
    horizon: flags.Horizon = None,
    of: Annotated[Literal["states", "actions"] | None, typer.Option(help="Trace v or q.")] = None,
    behavior: flags.Behavior = None,
    features: flags.Features = None,
    control: Annotated[bool, typer.Option("--control", help="With dp, trace value iteration.")] = False,
    seed: flags.Seed = None,
    format: flags.Format = "table",
    out: flags.Out = None,
) -> None:
    """List every update that a method makes."""
    results.begin(results.destinations(locals()), [source, policy, behavior])
    found = vhat.trace(
        parsing.source(source, log),
        parsing.method(method),
        policy,
        gamma=gamma,
        episodes=episodes,
        steps=steps,
        start=start,
        max_steps=max_steps,
        horizon=horizon,
        of=of,
        behavior=behavior,
        features=parsing.features(features),
        control=control,
        seed=seed,
    )
    results.deliver(found, {"format": format, "out": out, "plot": None, "report": None})
