"""The command ``watch``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from vhat.cli import flags, parsing, results


@flags.reading_logs
def watch(
    source: flags.Source,
    log: dict[str, Any],
    method: Annotated[list[str], flags.flag("NAME[:k=v,...]", "Repeat it for each method, up to six.")],
    policy: flags.Policy = None,
    gamma: flags.Gamma = None,
    episodes: Annotated[int | None, flags.counted("Episodes to simulate. Default: 100.")] = None,
    steps: flags.Steps = None,
    start: flags.Start = None,
    max_steps: flags.MaxSteps = None,
    of: Annotated[Literal["states", "actions"] | None, Option(help="What the values are of.")] = None,
    behavior: flags.Behavior = None,
    control: Annotated[bool, Option("--control", help="Make dp:sweeps=K run value iteration.")] = False,
    seed: flags.Seed = None,
    out: Annotated[Path, flags.flag("FILE.html", "The page to write. Default: watch.html.")] = Path("watch.html"),
) -> None:
    """Write a page that plays methods side by side, update by update."""
    from vhat.display.player.page import FORMATS
    from vhat.studies import watch as study

    results.begin([(out, FORMATS)], [source, policy, behavior])
    methods = parsing.methods(method)
    player = study.watch(
        parsing.source(source, log),
        methods,
        out,
        policy=policy,
        gamma=gamma,
        episodes=episodes,
        steps=steps,
        start=start,
        max_steps=max_steps,
        of=of,
        behavior=behavior,
        control=control,
        seed=seed,
    )
    results.tell(f"Wrote {out}. Open it in a browser.", *(f"Note: {note}" for note in player.notes))
