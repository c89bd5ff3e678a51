"""Every example in the README and in docs/ runs, page by page, in a folder of its own."""

import re
import shlex
import shutil
import sys

import pytest

from tests.conftest import ROOT
from tools.reference import PAGES as REFERENCE
from vhat.cli.app import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCKS = {page: re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S) for page in PAGES}


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCKS[page]], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in BLOCKS[page]:
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", text.replace("\\\n", ""), re.M):
            capsys.readouterr()
            monkeypatch.setattr(sys, "argv", shlex.split(command))
            with pytest.raises(SystemExit) as stop:
                main()
            printed = "".join(capsys.readouterr())
            assert stop.value.code == 0, printed
            assert " ".join(shown.split()) in " ".join(printed.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", REFERENCE)
def test_the_reference_is_up_to_date(page):
    assert (ROOT / "docs" / page).read_text("utf-8") == REFERENCE[page](), "Run: make docs"
