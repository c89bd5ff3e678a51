"""What goes wrong around a run ends it cleanly, and leaves no file half-written."""

import gzip
import os
import shutil
import signal
import subprocess
import sys

import pytest

import vhat
from tests.conftest import ROOT

resource = pytest.importorskip("resource")


def started(line, folder, limits=(), before="", **more):
    """A command in a process of its own, under limits such as `(resource.RLIMIT_FSIZE, 1000)`."""
    caps = "".join(f"resource.setrlimit({kind}, ({most}, {most}))\n" for kind, most in limits)
    program = f"import resource, sys\n{caps}{before}\nfrom vhat.cli.app import main\nmain()"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | more
    return subprocess.Popen([sys.executable, "-B", "-c", program, *line.split()], cwd=folder, text=True, **streams)


def finished(process):
    out, err = process.communicate(timeout=90)
    assert "Traceback" not in err
    return process.returncode, out, err


@pytest.mark.parametrize(
    "job", ["evaluate blackjack", "optimize gridworld --method sarsa", "compare blackjack --method td --runs 100000"]
)
def test_ctrl_c_stops_a_long_run_and_keeps_the_old_output(tmp_path, job):
    (old := tmp_path / "v.csv").write_text("old")
    size = "--episodes 1e4" if "compare" in job else "--steps 1e13"
    tell = "import vhat.runtime.progress as p; p.PATIENCE = 0.3; p._is_watched = lambda: print('begun', flush=True)"
    process = started(f"{job} {size} --out v.csv", tmp_path, before=tell)
    assert process.stdout.readline() == "begun\n"
    process.send_signal(signal.SIGINT)
    assert (finished(process)[0], list(tmp_path.iterdir()), old.read_text()) == (130, [old], "old")


PAUSE = """
import time, polars, vhat.logs.large.streaming
def pause(*_, **__):
    print("begun", flush=True)
    time.sleep(60)
class PausesWhenDropped:
    __del__ = pause
vhat.logs.large.streaming.MOST_ROWS_LOADED = 0
"""


@pytest.mark.parametrize(
    "where",
    [
        "polars.DataFrame.write_csv = pause",
        "polars.DataFrame.write_csv = lambda *_: [PausesWhenDropped() and None, time.sleep(60)]",
        "vhat.logs.large.survey.Part.episodes = pause",
    ],
)
def test_sigterm_leaves_no_draft_and_no_temporary_folder(tmp_path, where):
    vhat.sample("random-walk", episodes=50, seed=0).write(tmp_path / "log.parquet")
    (old := tmp_path / "v.csv").write_text("old")
    env = os.environ | {"TMPDIR": str(tmp_path)}
    process = started("evaluate log.parquet --out v.csv", tmp_path, before=PAUSE + where, env=env)
    assert process.stdout.readline() == "begun\n"
    assert list(tmp_path.glob("vhat-*"))
    process.terminate()
    assert (finished(process)[0], old.read_text()) == (143, "old")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.parquet", "v.csv"]


def test_no_handler_of_sigterm_is_left_in_the_host_process(shell):
    before = signal.getsignal(signal.SIGTERM)
    shell("vhat problems")
    assert signal.getsignal(signal.SIGTERM) == before == signal.SIG_DFL


@pytest.mark.parametrize(
    ("source", "out", "status"),
    [
        ("logs", "logs/v.csv", 2),
        ("logs/", "logs/deeper/../deeper/v.json", 2),
        ("logs", "link/v.csv", 2),
        (".", "v.csv", 2),
        ("'logs/*.csv'", "logs/v.csv", 2),
        ("'l*s/**/*.csv'", "logs/deeper/v.csv", 2),
        ("'logs/**'", "logs/deeper/v.parquet", 2),
        ("logs", "logs.csv", 0),
        ("logs/day-1.csv", "logs/v.csv", 0),
        ("'logs/day-*.csv'", "logs/v.csv", 0),
        ("'logs/*.csv'", "logs/deeper/v.csv", 0),
    ],
)
def test_an_output_among_the_files_being_read_is_refused(shell, tmp_path, source, out, status):
    (tmp_path / "logs/deeper").mkdir(parents=True)
    (tmp_path / "link").symlink_to("logs")
    (tmp_path / "logs/day-1.csv").write_text("episode,state,reward\n1,A,1\n")
    done = shell(f"vhat evaluate {source} --out {out}")
    assert (done.status, (tmp_path / out).exists(), "among the files" in done.err) == (status, not status, bool(status))


@pytest.mark.parametrize(
    "line",
    [
        *(f"sample blackjack --out old.{ending}" for ending in ("csv", "csv.gz", "parquet")),
        *(f"evaluate blackjack --out old.{ending}" for ending in ("json", "parquet")),
        "evaluate blackjack --report old.html",
    ],
)
def test_a_full_disk_is_one_error_and_keeps_the_old_file(tmp_path, line):
    (old := tmp_path / line.split()[-1]).write_text("old")
    status, _, err = finished(started(line, tmp_path, [(resource.RLIMIT_FSIZE, 1000)]))
    assert (status, "Cannot write old" in err, list(tmp_path.iterdir()), old.read_text()) == (2, True, [old], "old")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["problems", "evaluate random-walk"])
def test_a_full_standard_output_is_one_error(tmp_path, line):
    with open("/dev/full", "w") as full:
        status, _, err = finished(started(line, tmp_path, stdout=full))
    assert (status, err.count("No space left")) == (2, 1)


@pytest.mark.parametrize("line", ["problems", "sample blackjack"])
def test_a_closed_pipe_ends_a_command_quietly(tmp_path, line):
    reader, writer = os.pipe()
    os.close(reader)
    status, _, err = finished(started(line, tmp_path, stdout=writer))
    os.close(writer)
    assert (status, "pipe" in err.lower()) == (1, False)


SMALL = "evaluate driving-home --method dp --format csv"


def test_two_first_runs_at_once_say_why_they_wait_and_leave_a_cache_that_works(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    both = [finished(process) for process in [started(SMALL, tmp_path, env=env) for _ in range(2)]]
    status, out, err = finished(started(SMALL, tmp_path, env=env))
    assert [each[:2] for each in both] == [(0, out)] * 2
    assert (status, "office,43.0" in out, "Compiling" in err, "Compiling" in both[0][2] + both[1][2]) == (
        0,
        True,
        False,
        True,
    )


@pytest.mark.parametrize("trouble", ["read-only", "full"])
def test_a_run_needs_no_place_to_keep_its_kernels(tmp_path, trouble):
    """Root may write anywhere, so a file takes the place of each folder that Numba would try."""
    shutil.copytree(ROOT / "src/vhat", tmp_path / "vhat", ignore=shutil.ignore_patterns("__pycache__"))
    env = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    if trouble == "read-only":
        for folder in (tmp_path / "vhat").glob("**/"):
            (folder / "__pycache__").touch()
    limits = [(resource.RLIMIT_FSIZE, 1000)] * (trouble == "full")
    check = f"import vhat; assert vhat.__file__.startswith({str(tmp_path)!r})"
    status, out, _ = finished(started(SMALL, tmp_path, limits, check, env=env | {"HOME": os.devnull}))
    assert (status, "office,43.0" in out, list(tmp_path.rglob("*.nbc"))) == (0, True, [])


HUGE_ENV = """
import gymnasium as gym
class Huge(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(10**12), gym.spaces.Discrete(2)
gym.register("Huge-v0", Huge)
"""


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("evaluate Huge-v0", "limit of 100,000,000"),
        ("evaluate random-walk:states=1e9", "limit of 1,000,000"),
        ("evaluate random-walk --max-steps 1e12", "limit of 10,000,000"),
        ("evaluate random-walk:states=99999", "1,000,000 steps without reaching an end"),
        ("sample random-walk --episodes 1e12", "limited to 500,000,000"),
        ("evaluate line.csv", "line of over 16 MB"),
        ("evaluate line.csv.gz", "line of over 16 MB"),
        ("evaluate line.jsonl", "line of over 16 MB"),
    ],
)
def test_input_past_a_limit_is_refused_within_2_gb_and_a_minute(tmp_path, line, words):
    name, head = line.split()[1], b"episode,state,reward\n" + b"1,A,1\n" * 50_000
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress(head) + gzip.compress(b"x" * 10**7) * 1000)
    elif name.startswith("line"):
        (tmp_path / name).write_bytes(head)
        os.truncate(tmp_path / name, 10**10)
    limits = [(resource.RLIMIT_DATA, 2 << 30), (resource.RLIMIT_CPU, 60)]
    status, _, err = finished(
        started(line, tmp_path, limits, HUGE_ENV * ("Huge" in line), env=os.environ | FEW_THREADS)
    )
    assert (status, words in err) == (2, True), err


FEW_THREADS = dict.fromkeys(["OMP_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"], "2")


def test_a_long_line_below_the_limit_is_read(file):
    log = file("episode,state,reward,remark\n" + f"1,A,1,{'x' * 10**7}\n" * 3)
    assert vhat.evaluate(log, method=vhat.MC())["A"] == 3


def test_running_out_of_memory_is_one_error(tmp_path):
    limits = [(resource.RLIMIT_DATA, 1 << 30)]
    status, _, err = finished(started("sample blackjack --steps 4e8", tmp_path, limits, env=os.environ | FEW_THREADS))
    assert (status, "memory" in err) == (2, True)
