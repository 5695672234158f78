"""Timing a command in a scratch home, and printing that as a row of a table."""

import statistics
import subprocess
import time
from pathlib import Path

MB = 1_000_000
RUNS = 5
HEADING = "| What | Median | Range | Peak memory |\n|---|---|---|---|"

# Seconds, and peak megabytes.
Run = tuple[float, float]


def measure(home: Path, program: Path, *arguments: str, **settings: str) -> Run:
    """One run, whose output is left in the file `output` in `home`."""
    env = {"HOME": str(home), "TMPDIR": str(home), "PATH": str(home), **settings}
    peak = home / "peak"
    # A child of this process would start out with this process's peak.
    timer = ["/usr/bin/time", "--format=%M", f"--output={peak}"]
    with (home / "output").open("wb") as output:
        start = time.perf_counter()
        subprocess.run([*timer, program.resolve(), *arguments], env=env, stdout=output, check=True)
        return time.perf_counter() - start, int(peak.read_text()) * 1024 / MB


def report(what: str, runs: list[Run]) -> None:
    seconds, peak = [run[0] for run in runs], max(run[1] for run in runs)
    spread = f"{min(seconds):.3g} to {max(seconds):.3g}"
    print(
        f"| {what} | {statistics.median(seconds):.3g} s | {spread} s | {peak:.0f} MB |", flush=True
    )
