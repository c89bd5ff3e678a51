import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import vhat
from vhat import watch
from vhat.display.player import film as films

MC_AND_TD = [vhat.MC(alpha=0.1), vhat.TD()]
LABELS = ["</script><img src=x>", "<!--<script>", "'\" & {{ 1 }}"]
ODD_LOG = {"episode": [1, 1, 1], "state": LABELS, "reward": [1, 2, 3]}


def film_of(player):
    return json.loads(re.search('type="application/json">(.*?)</script>', player.html, re.S)[1])


def values_at(reel, frame):
    latest = {cell: value for changes in reel["changes"][: frame + 1] for cell, value, _ in changes}
    return np.array([latest[cell] for cell in sorted(latest)], float)


def lines_at(film, reel, frame):
    return [film["texts"][line] for line in film["reels"][reel]["lines"][frame]]


def test_mc_waits_for_the_end_while_td_updates_at_each_step():
    film = film_of(watch("driving-home", MC_AND_TD, episodes=1))
    mc, td = film["reels"]
    assert [bool(update) for update in td["updates"]] == [False] + [True] * 5 + [False] * 4
    assert [bool(update) for update in mc["updates"]] == [False] * 5 + [True] * 5
    assert not values_at(mc, 4).any()
    assert lines_at(film, 0, 4)[0] == "Waits for the end of the episode."
    assert lines_at(film, 0, 5)[1:] == [
        "= 0 + 0.1 × [43 − 0] = 4.3",
        "G = 5 + 15 + 10 + 10 + 3. Target 43, error 43.",
    ]
    assert lines_at(film, 1, 1)[:2] == [
        "V(office) ← V(office) + α [R + γ V(car) − V(office)]",
        "= 0 + 0.1 × [5 + 1 × 0 − 0] = 0.5",
    ]
    assert film["truth"] == [43, 38, 23, 13, 3]


@pytest.mark.parametrize("method", [vhat.TD(), vhat.MC(), vhat.NStepTD(3), vhat.TDLambda(0.8), vhat.DP(sweeps=4)])
def test_every_equation_adds_up_and_the_values_are_the_traces(method):
    player = watch("random-walk", [method, vhat.TD(0.3)], gamma=0.9, episodes=8, seed=1)
    film, trace = film_of(player), player.traces[str(method)]
    sums = [text for text in film["texts"] if text.startswith("= ")]
    assert len(sums) > 10
    for text in sums:
        _, left, right = text.translate(str.maketrans("−×[]", "-*()")).split("=")
        assert eval(left) == pytest.approx(float(right), abs=1e-3)
    assert sum(map(bool, film["reels"][0]["updates"])) == len(trace.table())
    assert values_at(film["reels"][0], 10**6) == pytest.approx(trace.at(trace.length).values, abs=1e-4)


def test_the_next_value_in_an_equation_is_the_one_in_the_picture():
    film = film_of(watch("random-walk", [vhat.TD(0.5)], gamma=0.9, episodes=10, seed=2))
    found = [
        (frame, *match.groups())
        for frame in range(len(film["frames"]["episode"]))
        if (match := re.search(r"γ V\(([A-E])\).*0\.9 × (\S+)", " ".join(lines_at(film, 0, frame))))
    ]
    assert len(found) > 20
    for frame, state, shown in found:
        assert float(shown) == pytest.approx(values_at(film["reels"][0], frame - 1)["ABCDE".index(state)], abs=1e-3)


def test_methods_share_their_episodes_without_a_seed():
    mc, td = watch("random-walk", MC_AND_TD).traces.values()
    assert mc.episodes == td.episodes


def test_a_thinned_page_is_small_and_its_values_and_errors_stay_exact(monkeypatch):
    monkeypatch.setattr(films, "MOST_FRAMES", 1500)
    monkeypatch.setattr(films, "MOST_BYTES", 200_000)
    player = watch("random-walk", MC_AND_TD, episodes=3000, seed=1)
    film = film_of(player)
    assert len(player.html.encode()) < 230_000
    assert "To keep the page small" in player.notes[-1]
    assert not any(film["frames"]["skips"][:100])
    for reel, trace in zip(film["reels"], player.traces.values(), strict=True):
        final = trace.at(3000).values
        assert values_at(reel, 10**6) == pytest.approx(final, abs=1e-4)
        assert reel["errors"][-1] == pytest.approx(np.sqrt(np.mean((final - np.arange(1, 6) / 6) ** 2)), abs=1e-4)


@pytest.mark.parametrize(
    ("source", "kind", "cells"),
    [
        ("random-walk", "chain", 5),
        ("small-gridworld", "grid", 16),
        ("FrozenLake-v1", "grid", 16),
        ("blackjack", "blackjack", 201),
    ],
)
def test_a_problem_has_its_own_picture(source, kind, cells):
    layout = film_of(watch(source, [vhat.TD()], episodes=2, seed=1))["layout"]
    assert (layout["kind"], len({tuple(place) for place in layout["places"]})) == (kind, cells)


def test_a_log_of_many_states_shows_the_most_visited():
    states = [*range(100), 99, 99]
    player = watch({"episode": [0] * 102, "state": states, "reward": [1] * 102}, MC_AND_TD)
    film = film_of(player)
    assert (len(film["states"]), film["states"][-1], film["truth_name"]) == (40, "99", "batch TD value")
    assert "40 of the 100 states" in player.notes[-1]


def test_control_is_held_against_the_optimal_values():
    player = watch("cliff-walking", [vhat.Sarsa(0.5), vhat.QLearning(0.5)], episodes=3, seed=1)
    film = film_of(player)
    assert film["truth"][film["states"].index("3, 0")] == -13
    assert any("R + γ max Q(S′, ·)" in text for text in film["texts"])
    for reel, trace in zip(film["reels"], player.traces.values(), strict=True):
        best = np.fmax.reduce(trace.at(3).values, axis=1)
        assert values_at(reel, 10**6) == pytest.approx(best, rel=1e-4, nan_ok=True)


@pytest.mark.parametrize(
    ("methods", "name", "words"),
    [
        (MC_AND_TD, "page.txt", "End it with"),
        ([], "page.html", "must be a list"),
        ([vhat.TD()] * 7, "page.html", "room for 6"),
        ([vhat.TD(), vhat.Sarsa()], "page.html", "each kind by itself"),
        ([vhat.BatchTD()], "page.html", "no updates"),
        ([vhat.DP(sweeps=0)], "page.html", "nothing to play"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(methods, name, words, tmp_path):
    with pytest.raises(vhat.InputError, match=words):
        watch("random-walk", methods, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_the_command_writes_the_same_page(shell, tmp_path):
    assert shell("vhat watch random-walk --method mc:alpha=0.1 --method td --seed 1 --out page.html").status == 0
    assert (tmp_path / "page.html").read_text("utf-8") == watch("random-walk", MC_AND_TD, seed=1).html


def test_a_notebook_gets_the_whole_page_in_a_frame():
    player = watch(ODD_LOG, MC_AND_TD)
    assert html.unescape(re.search("srcdoc='([^']*)'></iframe>", player._repr_html_())[1]) == player.html


USE_THE_PLAYER = """<script>
(async () => {
  const press = (key, shiftKey) =>
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey, bubbles: true }));
  const wait = () => new Promise((done) => setTimeout(done, 1200));
  const until = async (holds) => { while (!holds()) await new Promise((done) => setTimeout(done, 50)); };
  const slider = byId("slider"), seen = {}, at = () => +slider.value, shown = () => byId("lanes").textContent;
  const first = shown();
  byId("step").click(); press("ArrowRight"); press("ArrowRight"); byId("back").click();
  seen.stepped = at();
  const second = shown();
  press("End");
  seen.titles = [...document.querySelectorAll(".lane:last-child .cell title")].map((tip) => tip.textContent);
  slider.value = 2; slider.dispatchEvent(new Event("input"));
  seen.seeks = shown() === second;
  press("Home");
  seen.rewinds = shown() === first && first !== second;
  press(" "); await until(() => at() === 1); press(" "); await wait();
  seen.played = at();
  press("ArrowRight", true);
  seen.skips = frames.episode[at()] === 0 && frames.episode[at() + 1] !== 0;
  for (let i = 0; i < 5; i++) press("+");
  byId("play").click(); await until(() => at() === +slider.max);
  seen.finishes = at() === +slider.max && byId("play").textContent === "Play";
  seen.fits = document.documentElement.scrollWidth <= innerWidth;
  seen.strays = document.querySelectorAll("img").length + /NaN|undefined/.test(byId("lanes").innerHTML);
  parent.postMessage([name, seen], "*");
})();
</script>"""
COLLECT = """<meta charset="utf-8"><pre></pre><script>
const all = {};
onmessage = ({ data }) => { all[data[0]] = data[1]; document.querySelector("pre").textContent = JSON.stringify(all); };
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_on_a_phones_screen_the_controls_work_and_labels_stay_text(tmp_path):
    players = {
        "walk": watch("random-walk", MC_AND_TD, episodes=3, seed=1),
        "grid": watch("small-gridworld", [vhat.DP(sweeps=2), vhat.TD()], episodes=2, seed=1),
        "blackjack": watch("blackjack", MC_AND_TD, episodes=20, start=(12, 2, 1), seed=1),
        "drive": watch("driving-home", MC_AND_TD, episodes=2),
        "log": watch(ODD_LOG, {LABELS[0]: vhat.MC(), LABELS[1]: vhat.TD()}),
    }
    frames = (
        f'<iframe name="{name}" width="340" srcdoc="{html.escape(player.html + USE_THE_PLAYER)}"></iframe>'
        for name, player in players.items()
    )
    page = tmp_path / "page.html"
    page.write_text(COLLECT + "".join(frames), "utf-8")
    flags = ["--headless", "--disable-background-networking", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    flags += ["--virtual-time-budget=10000", "--disable-gpu", "--no-first-run", "--disable-component-update"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium will not start as root without it.
    shown = subprocess.run(["chromium", *flags, page.as_uri()], capture_output=True, text=True, timeout=90).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", shown, re.S)[1]))
    titles = {name: each.pop("titles") for name, each in seen.items()}
    expected = {"stepped": 2, "played": 1, "strays": 0}
    expected |= dict.fromkeys(["seeks", "rewinds", "skips", "finishes", "fits"], True)
    assert seen == dict.fromkeys(players, expected)
    assert titles["drive"][0] == "office: 1.1, true value 43"
    assert {title.rpartition(":")[0] for title in titles["log"]} == set(LABELS)
