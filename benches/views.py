#!/usr/bin/env python3
"""Measures `top`, `board` and `metrics` on the 1,000 generated chats of daemon.py, beside a daemon.

cargo build --release && benches/views.py target/release/session-warden
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from daemon import AGENTS, CHATS, Fleet, daemon, peak_memory
from timing import HEADING, RUNS, Run, measure, report

FRAMES, GAP, ROWS = 30, 0.5, 24


def refreshes(program: Path, fleet: Fleet, is_busy: bool) -> list[Run]:
    """The time from one frame to the next, less the gap that `top` sleeps for."""
    command = [str(program), "top", f"--frames={FRAMES + 1}", f"--interval={GAP}"]
    env = {"HOME": str(fleet.home), "PATH": str(fleet.home)}
    times, peak = [], 0.0
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as top:
        assert top.stdout
        for frame in range(FRAMES + 1):
            lines = [top.stdout.readline() for _ in range(ROWS)]
            times.append(time.perf_counter())
            assert lines[0].startswith(f"{CHATS + frame * is_busy} sessions"), lines[0]
            if frame < FRAMES:
                peak = peak_memory(top.pid)
            if is_busy and frame < FRAMES:
                fleet.put(CHATS + frame, "done", time.time())
    return [(later - earlier - GAP, peak) for earlier, later in itertools.pairwise(times)]


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    print(HEADING)
    for store in ["sessions.json", "SQLite"]:
        with tempfile.TemporaryDirectory() as folder:
            home = Path(folder)
            fleet, roster = Fleet(home, store == "SQLite"), home / "roster"
            roster.write_text("".join(f"a{agent}\n" for agent in range(AGENTS)))
            settings = {"WARDEN_FLEET_ROSTER": str(roster), "FLEET_OUT": str(home / "site")}
            with daemon(program, home):
                for command in ["board", "metrics"]:
                    runs = [measure(home, program, command, **settings) for _ in range(RUNS)]
                    report(f"`{command}`, {store}", runs)
                assert (home / "site/live.json").read_text().count('"sessionCount":100,') == AGENTS
                report(f"A frame of `top`, {store}, no change", refreshes(program, fleet, False))
                report(f"The same after a new chat, {store}", refreshes(program, fleet, True))


if __name__ == "__main__":
    main()
