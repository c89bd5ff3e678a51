"""Timing, peak memory, and tables in Markdown."""

import subprocess
import sys
import time


def seconds(*jobs, repeats=5, warm=True):
    """The best time of each job, after one call to warm it up. The jobs take turns, so they share any noise."""
    for job in jobs if warm else ():
        job()
    best = [float("inf")] * len(jobs)
    for _ in range(repeats):
        for i, job in enumerate(jobs):
            began = time.perf_counter()
            job()
            best[i] = min(best[i], time.perf_counter() - began)
    return best


def alone(code, warm=""):
    """The seconds that some code takes in a fresh process after `warm`, and the peak megabytes. Linux only."""
    peak = "next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM'))"
    program = f"{warm}\nimport time\nbegan = time.perf_counter()\n{code}\nprint(time.perf_counter() - began, {peak})"
    done = subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.PIPE, text=True)
    taken, kilobytes = map(float, done.stdout.split()[-2:])
    return taken, kilobytes / 1024


def header(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def ratio(number):
    return f"{number:,.0f}×" if number >= 20 else f"{number:.1f}×" if number >= 1.5 else f"{number:.2f}×"
