"""Turn each form of source into the one form that the layers below take, and refuse what does not suit it."""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from vhat import problems
from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.large_log import LargeLog, in_memory
from vhat.data.measurements import fractional_part, rarely_repeats
from vhat.data.model import Model
from vhat.errors import InputError, hint, listing
from vhat.logs.formats import minari_store
from vhat.simulation.functions.simulation import Simulation
from vhat.simulation.simulator import Simulator


def is_log(source: Any) -> bool:
    """Whether a source holds recorded episodes, as opposed to making new ones."""
    if isinstance(source, str):
        if source in problems.BY_NAME:
            return False
        names_an_environment = re.fullmatch(r"([\w.]+:)?([\w-]+/)?[\w.-]+-v\d+|[\w-]+", source)
        return os.path.exists(source) or not names_an_environment or _names_a_dataset(source)
    return not (isinstance(source, Model | Simulation) or callable(source) or _is_env(source))


def _names_a_dataset(name: str) -> bool:
    """Whether a Minari dataset on this machine has this id, and no Gymnasium environment has."""
    if minari_store.folder_of(name) is None:
        return False
    import gymnasium as gym

    return name not in gym.registry


def as_log(source: Any, *, with_waits: bool = False) -> Episodes | LargeLog:
    """The source as a log for a question in steps or, `with_waits`, with every wait as a step."""
    if not isinstance(source, Episodes | LargeLog):
        from vhat.logs.read import read

        source = read(source)
    if source.missing_reward:
        raise InputError(source.missing_reward)
    return source if with_waits else source.by_steps()


@contextmanager
def opened(source: Any) -> Iterator[Episodes | Simulator]:
    """The source, ready for use. An environment that is made here is closed here."""
    if is_log(source):
        yield in_memory(as_log(source)).settled()
        return
    given = problems.BY_NAME.get(source, partial(make_env, source)) if isinstance(source, str) else source
    is_made_here = callable(given) and not _is_env(given)
    world = _made(given) if is_made_here else given
    if isinstance(world, Model):
        yield Simulator.of_model(world)
        return
    if isinstance(world, Simulation):
        yield Simulator.of_simulation(world)
        return
    try:
        yield Simulator.of_env(world, given if is_made_here else None)
    except ValueError as error:
        if str(error) == "not enough values to unpack (expected 5, got 4)":
            raise InputError(
                "The environment's step gives four values, as in the old Gym. Return (observation, reward, "
                "terminated, truncated, info), so that a cut can be told from an end."
            ) from error
        raise
    finally:
        if is_made_here and hasattr(world, "close"):
            world.close()


def _made(make: Callable[[], Any]) -> Any:
    """What a function makes, if it takes no argument and makes a source."""
    refusal = InputError(
        f"As a source, {make!r} must take no argument and make an environment, a Simulation or a Model."
    )
    try:
        inspect.signature(make).bind()
    except (TypeError, ValueError):
        raise refusal from None
    if isinstance(world := make(), Model | Simulation) or _is_env(world):
        return world
    raise refusal


def names_an_object(text: str) -> bool:
    """Whether a text has the form ``module:name``, and is no file's path."""
    return bool(re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*:[A-Za-z_]\w*", text)) and not os.path.exists(text)


def imported(text: str) -> Any:
    """The object that ``module:name`` names. The module may be in the working folder."""
    path, _, name = text.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(path.removesuffix(".py"))
    except (ImportError, SyntaxError) as error:
        raise InputError(f"Cannot import {text!r}: {error}. Run vhat in the module's folder, or install it.") from None
    if not hasattr(module, name):
        raise InputError(f"The module {path} has nothing named {name!r}.{hint(name, vars(module))}")
    return getattr(module, name)


def discount(gamma: float | None, source: Episodes | Simulator) -> float:
    """The given discount, or else the problem's own, or else 1."""
    return gamma if gamma is not None else source.model.gamma if source.model else 1.0


def own_features(features: Any, model: Model | None) -> Any:
    """The features that were given, where `"own"` stands for the problem's."""
    if not isinstance(features, str):
        return features
    if features != "own" or model is None or model.features is None:
        raise InputError(
            f'features is {features!r}. Only long-walk, baird and boyan have their "own"; give vhat.Tiles().'
        )
    return model.features


def refuse_continuous(world: Simulator) -> None:
    if world.is_continuous:
        raise InputError(
            "This environment's observations are not discrete, so no table can hold their values. "
            "Give features such as Tiles, or use Fitted."
        )


def refuse_measurements(states: Labels, steps: int) -> None:
    if rarely_repeats(states, steps) and (name := fractional_part(states)):
        raise InputError(
            f"The state column {name!r} looks continuous: nearly every value is distinct, so no state is "
            "seen often enough to average. Group it into bins, or give features such as Tiles, or use Fitted."
        )


def refuse_for_a_log(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(
                f"{name} applies to a simulator, and this source is a log. Leave it out, or slice the log."
            )


def unused(reason: str, **arguments: Any) -> list[str]:
    """A note on any of these arguments that was given, although it can have no effect."""
    given = [name for name, value in arguments.items() if value is not None]
    return [f"{' and '.join(given)} {'was' if len(given) == 1 else 'were'} not used: {reason}."] if given else []


def _is_env(source: Any) -> bool:
    return all(callable(getattr(type(source), name, None)) for name in ("reset", "step"))


def make_env(name: str, **settings: Any) -> Any:
    """`gymnasium.make`, with one clear error."""
    import gymnasium as gym

    try:
        return gym.make(name, **settings)
    except gym.error.NameNotFound:
        suggestion = hint(name, [*problems.BY_NAME, *gym.registry])
        raise InputError(
            f"{name!r} is not a file, a Gymnasium environment or a built-in problem.{suggestion} "
            f"The built-in problems are {listing(problems.BY_NAME, 30)}.{minari_store.absence(name)}"
        ) from None
    except gym.error.NamespaceNotFound as error:
        raise InputError(f"Cannot make the environment {name!r}: {error}{minari_store.absence(name)}") from None
    except (gym.error.Error, ImportError, TypeError, KeyError) as error:
        raise InputError(f"Cannot make the environment {name!r}: {error}") from None
