"""The book's experiments, and some of our own. Each is a short file that computes with vhat's public names.

A file has `numbers()`, which runs the experiment and gives a table, and `draw(table)`, which gives a figure.
"""

import pkgutil
from importlib import import_module
from types import ModuleType

from vhat.errors import choice

NAMES = {
    module.name.removeprefix("figure_").replace("_", "." if module.name.startswith("figure_") else "-"): module.name
    for module in pkgutil.iter_modules(__path__)
}


def find(name: str) -> ModuleType:
    return import_module(f"{__name__}.{NAMES[choice('The figure', name, NAMES)]}")
