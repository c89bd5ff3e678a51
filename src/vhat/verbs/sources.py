"""Turn each form of source and of policy into the one form that the layers below take."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from vhat import problems
from vhat.core.episodes import Episodes
from vhat.core.errors import InputError, hint, listing
from vhat.core.labels import Labels
from vhat.core.model import Model
from vhat.core.policy import Policy, TablePolicy
from vhat.simulation.simulator import Simulator


def is_log(source: Any) -> bool:
    """Whether a source holds recorded episodes, as opposed to making new ones."""
    if isinstance(source, str):
        if source in problems.BY_NAME:
            return False
        names_an_environment = re.fullmatch(r"([\w.]+:)?([\w-]+/)?[\w.-]+-v\d+|[\w-]+", source)
        return os.path.exists(source) or not names_an_environment
    return not isinstance(source, Model) and not _is_env(source)


@contextmanager
def opened(source: Any) -> Iterator[Episodes | Simulator]:
    """The source, ready for use. An environment that is made here is closed here."""
    if isinstance(source, Episodes):
        yield source
    elif any(source is problem for problem in problems.BY_NAME.values()):
        yield Simulator.of_model(source())
    elif is_log(source):
        from vhat.logs.read import read

        yield read(source)
    elif isinstance(source, Model):
        yield Simulator.of_model(source)
    elif not isinstance(source, str):
        yield Simulator.of_env(source)
    elif source in problems.BY_NAME:
        yield Simulator.of_model(problems.BY_NAME[source]())
    else:
        with make_env(source) as env:
            yield Simulator.of_env(env)


def as_policy(policy: Any, source: Episodes | Simulator) -> Policy | None:
    """Any form of policy as a `Policy`. None stays None unless the problem has a policy of its own."""
    states: Labels | None = source.states
    if policy is None:
        return source.model.policy if source.model else None
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, Mapping):
        return TablePolicy.from_dict(policy)
    if callable(policy):
        return Policy.from_function(policy)
    if isinstance(policy, str | os.PathLike) or hasattr(policy, "columns"):
        from vhat.logs.policy_file import read_policy

        return read_policy(policy, states.names if states else ())
    if states is None or source.actions is None:
        raise InputError(
            "An array can be a policy only where states and actions are listed in order, as in a Discrete space. "
            "Give a dict by state, or a function."
        )
    return TablePolicy.from_array(policy, states, source.actions)


def _is_env(source: Any) -> bool:
    gym = sys.modules.get("gymnasium")
    return gym is not None and isinstance(source, gym.Env | gym.vector.VectorEnv)


def make_env(name: str, **settings: Any) -> Any:
    """`gymnasium.make`, with one clear error."""
    import gymnasium as gym

    try:
        return gym.make(name, **settings)
    except gym.error.NameNotFound:
        suggestion = hint(name, [*problems.BY_NAME, *gym.registry])
        raise InputError(
            f"{name!r} is not a file, a Gymnasium environment or a built-in problem.{suggestion} "
            f"The built-in problems are {listing(problems.BY_NAME, 30)}."
        ) from None
    except (gym.error.Error, ImportError, TypeError, KeyError) as error:
        raise InputError(f"Cannot make the environment {name!r}: {error}") from None
