import html
import json
import os
import re
import shutil
import subprocess

import pytest

import vhat
from tests.conftest import ROOT

LABELS = ["<b>bold</b>", "</td><script>document.body.remove()</script>", "$5 & up"]
CLICK_AND_READ = """<script>
  const labels = () => [...document.querySelectorAll("tbody tr")].map(row => row.cells[0].textContent);
  const click = () => (document.querySelectorAll("th button")[1].click(), labels());
  const drawn = [...document.querySelectorAll(".wide text")].some(text => text.textContent === "<b>bold</b>");
  const found = [click(), click(), document.querySelectorAll("b").length, drawn];
  document.body.textContent = JSON.stringify(found);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_the_table_sorts_and_labels_stay_text(tmp_path):
    page = tmp_path / "report.html"
    vhat.report(vhat.evaluate({"episode": [1, 2, 3], "state": LABELS, "reward": [10, 9, -1]}), page)
    page.write_text(page.read_text("utf-8") + CLICK_AND_READ, "utf-8")
    flags = ["--headless", "--disable-background-networking", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium will not start as root without it.
    shown = subprocess.run(["chromium", *flags, page.as_uri()], capture_output=True, text=True, timeout=60).stdout
    assert json.loads(html.unescape(re.search("<body>(.*?)\\s*</body>", shown, re.S)[1])) == [
        LABELS[::-1],
        LABELS,
        0,
        True,
    ]


def test_the_command_on_the_page_reproduces_the_answer(shell, tmp_path):
    first = shell("vhat evaluate random-walk --episodes 50 --report a.html --plot a.png")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert first.out.splitlines()[0] in page
    assert shell(html.unescape(re.search("<pre>(.*)</pre>", page)[1])).out == first.out
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_wrong_kind_of_file_is_refused_before_the_work(shell, tmp_path):
    assert shell("vhat evaluate random-walk --report a.txt").status == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "make",
    [
        lambda: vhat.evaluate(
            "random-walk", dict.fromkeys("ABCDE", "left"), method=vhat.TD(vhat.Decay(0.5)), episodes=9
        ),
        lambda: vhat.evaluate(vhat.sample("long-walk", episodes=20), features=vhat.Aggregate(4)),
        lambda: vhat.evaluate(
            vhat.read(
                ROOT / "examples/tickets.csv",
                episode="ticket",
                state="status",
                order="at",
                elapsed="days",
                terminal="Closed",
            )
        ),
        lambda: vhat.compare("random-walk", [vhat.TD()], runs=3),
    ],
)
def test_the_call_that_a_report_shows_gives_the_same_result_even_if_no_seed_was_given(make):
    result = make()
    assert eval(result.call).table().equals(result.table())


@pytest.mark.parametrize("line", ["evaluate blackjack", "compare log.csv --state place --method td --runs 3"])
def test_the_command_that_a_report_shows_gives_the_same_result(shell, tmp_path, line):
    vhat.sample("random-walk", episodes=60).table().rename({"state": "place"}).write_csv(tmp_path / "log.csv")
    first = shell(f"vhat {line} --format csv --report page.html")
    (command,) = re.findall(r"<pre>(.*)</pre>", (tmp_path / "page.html").read_text("utf-8"))
    assert shell(command).out == first.out != ""
