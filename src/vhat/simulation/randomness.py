"""Copies of the user's objects that do not replay the random numbers of the original."""

import io
import pickle
import random
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np

from vhat.errors import InputError

_GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)


def reseed(objects: Iterable[Any], seed: Any) -> None:
    """Give each random number generator among some objects a stream of its own."""
    generators = [each for each in objects if isinstance(each, _GENERATORS)]
    for generator, own in zip(generators, np.random.SeedSequence(seed).spawn(len(generators)), strict=True):
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)(own).state
        elif isinstance(generator, random.Random):
            generator.seed(own.generate_state(4).tobytes())
        else:  # Its bit generator is among the objects too, but a normal deviate may be waiting here.
            generator.set_state(generator.get_state(legacy=False) | {"has_gauss": 0})


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the random number generators that it meets."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.generators: list[Any] = []

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, _GENERATORS):
            self.generators.append(part)
        return super().reducer_override(part)


def pack(job: object, function: object = None) -> bytes:
    """Something for `unpack` on a worker.

    If it can, `function` goes with the present values of the globals that it uses, such as weights that have been
    trained. A worker that imported its module would see their first values.
    """
    module = sys.modules.get(function.__module__) if isinstance(function, FunctionType) else None
    if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
        cloudpickle.register_pickle_by_value(module)
        try:
            with suppress(InputError):
                return pack(job)
        finally:
            cloudpickle.unregister_pickle_by_value(module)
    file = io.BytesIO()
    packer = _Packer(file)
    try:
        packer.dump(job)
        packer.dump(list(packer.generators))
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
        raise InputError(
            f"The environment or the policy cannot be sent to a worker: {error}. Give a function that makes the "
            "environment, or leave out workers and the executor."
        ) from None
    return file.getvalue()


def unpack(packed: bytes, seed: Any) -> Any:
    """A copy whose generators start from `seed`. Otherwise every job would draw the same numbers."""
    reader = pickle.Unpickler(io.BytesIO(packed))
    job = reader.load()
    reseed(reader.load(), seed)
    return job
