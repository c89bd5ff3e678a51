"""Tests run with Numba's bounds checks on, and with a cache of their own."""

import os
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

ROOT = Path(__file__).parents[1]

os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".numba_cache")
os.environ["NUMBA_BOUNDSCHECK"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def file(tmp_path):
    """Writes text to a file, and gives its path."""

    def write(text, name="log.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def shell(monkeypatch, capsys, tmp_path):
    """Runs a command line in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    from vhat.cli.app import main

    def run(line):
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run
