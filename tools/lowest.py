"""Prints each dependency, and what each extra for users requires, pinned at its lower bound in pyproject.toml."""

import re
import sys
import tomllib
from pathlib import Path

FOR_CONTRIBUTORS = {"test", "docs", "lint", "bench"}


def pin(requirement: str) -> str:
    """``name[extra]>=1.2,<2; marker`` gives ``name==1.2; marker``, since pip's constraints may not name an extra."""
    versions, semicolon, marker = requirement.partition(";")
    found = re.match(r"([\w.-]+).*>=\s*([^,\s]+)", versions)
    if not found:
        sys.exit(f"pyproject.toml gives {requirement!r} no lower bound. Add one with >=.")
    return f"{found[1]}=={found[2]}{semicolon}{marker}"


def main() -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = project["dependencies"]
    for extra, more in project["optional-dependencies"].items():
        if extra not in FOR_CONTRIBUTORS:
            requirements += more
    print(*map(pin, requirements), sep="\n")


if __name__ == "__main__":
    main()
