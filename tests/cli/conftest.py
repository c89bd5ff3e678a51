import shlex
import sys
from types import SimpleNamespace

import pytest

from vhat.cli.app import main


@pytest.fixture
def shell(monkeypatch, capsys, tmp_path):
    """Runs a command line in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run
