#!/usr/bin/env python3
"""Measures the idle daemon for docs/performance.md, on 1,000 generated chats in a scratch home.

    cargo build --release && benches/daemon.py target/release/session-warden

It takes about thirteen minutes, and needs Linux. No gateway or model is contacted.
"""

import argparse
import contextlib
import ctypes
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from run import BROKEN, line, stamp

CHATS, AGENTS = 1000, 10
GRACE = 4
IN_ACCESS = 1
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session_nodes (session_key PRIMARY KEY, current_session_id, entry_json);
CREATE TABLE IF NOT EXISTS session_windows (
    session_id PRIMARY KEY, session_key, previous_session_id);
CREATE TABLE IF NOT EXISTS transcript_events (
    session_id, seq, event_json, event_zstd, PRIMARY KEY (session_id, seq));
"""


def message(role: str, at: float, call: str) -> dict[str, Any]:
    usage = {"input": 10, "output": 90, "cacheRead": 8000, "cacheWrite": 0}
    reply = {"usage": usage, "stopReason": "stop", "model": "claude-haiku-4-5"}
    body = {"role": role, "content": [{"type": "text", "text": "Where is my parcel? " * 20}]}
    return {"type": "message", "id": call, "timestamp": stamp(at), "message": body | reply}


class Fleet:
    """Ten agents of OpenClaw in one of its two stores. Every other chat has a Claude transcript."""

    def __init__(self, home: Path, in_sqlite: bool) -> None:
        self.home, self.in_sqlite = home, in_sqlite
        self.claude = home / ".claude/projects/p"
        self.claude.mkdir(parents=True)
        self.entries: dict[int, dict[str, Any]] = {agent: {} for agent in range(AGENTS)}
        for chat in range(CHATS):
            self.put(chat, "done", time.time() - 600)
        roster = [{"id": f"a{agent}"} for agent in range(AGENTS)]
        config = {"gateway": {"port": 1}, "agents": {"list": roster}}
        (home / ".openclaw/openclaw.json").write_bytes(line(config))

    def folder(self, agent: int) -> Path:
        store = "agent" if self.in_sqlite else "sessions"
        return self.home / f".openclaw/agents/a{agent}" / store

    def put(self, chat: int, status: str, at: float) -> None:
        agent, session = chat % AGENTS, f"c{chat}"
        key, folder = f"agent:a{agent}:{chat}", self.folder(agent)
        folder.mkdir(parents=True, exist_ok=True)
        entry: dict[str, Any] = {"sessionId": session, "status": status, "updatedAt": at * 1000}
        entry |= BROKEN if status == "failed" else {}
        events = [message(role, at, session + role) for role in ["user", "assistant"]]
        if chat % 20 < AGENTS and status == "done":
            entry["cliSessionIds"] = {"claude-cli": session}
            prompt = {**events[0], "type": "user"}
            (self.claude / f"{session}.jsonl").write_bytes(line(prompt))
        events = events if status == "done" else events[:1]
        if not self.in_sqlite:
            self.entries[agent][key] = entry
            (folder / f"{session}.jsonl").write_bytes(b"".join(map(line, events)))
            (folder / "new").write_bytes(line(self.entries[agent]))
            (folder / "new").rename(folder / "sessions.json")
            return
        with contextlib.closing(sqlite3.connect(folder / "openclaw-agent.sqlite")) as db, db:
            db.executescript(SCHEMA)
            db.execute(
                "INSERT INTO session_nodes VALUES (?,?,?)", (key, session, json.dumps(entry))
            )
            db.execute("INSERT INTO session_windows VALUES (?, ?, NULL)", (session, key))
            rows = [(session, seq, json.dumps(event)) for seq, event in enumerate(events)]
            db.executemany("INSERT INTO transcript_events VALUES (?, ?, ?, NULL)", rows)


@contextlib.contextmanager
def daemon(program: Path, home: Path, **settings: str) -> Iterator[int]:
    env = {"HOME": str(home), "TMPDIR": str(home), "PATH": str(home), **settings}
    env["WARDEN_OVERSEER_FILE"] = str(home / "overseer/status.json")
    subprocess.run([program, "scan"], env=env, check=True)
    process = subprocess.Popen([program, "run", "--quiet"], env=env)
    try:
        time.sleep(5)
        yield process.pid
    finally:
        process.terminate()
        process.wait()


def processor_time(pid: int) -> float:
    """Of all threads, also those that have ended."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def peak_memory(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def watch_reads(folders: list[Path]) -> Callable[[], int]:
    """Returns a count of the reads of transcripts in `folders` from now on."""
    libc = ctypes.CDLL(None)
    events = libc.inotify_init1(os.O_NONBLOCK)
    for folder in folders:
        assert libc.inotify_add_watch(events, bytes(folder), IN_ACCESS) > 0

    def count() -> int:
        with contextlib.suppress(BlockingIOError):
            return os.read(events, 1 << 24).count(b".jsonl\0")
        return 0

    return count


def passes(pid: int, fleet: Fleet) -> list[float]:
    """The processor time of passes that a stray file brings on."""
    times = []
    for _ in range(9):
        before = processor_time(pid)
        (fleet.folder(0) / "stray").mkdir()
        time.sleep(0.8)
        times.append(processor_time(pid) - before)
        (fleet.folder(0) / "stray").rmdir()
        time.sleep(1.7)
    return times


def lateness(fleet: Fleet, chat: int, status: str) -> float:
    """The time from when a turn is due to be acted on until its rotation has started."""
    log, due = fleet.home / ".local/state/session-warden/scan.log", time.time() + GRACE
    fleet.put(chat, status, due - GRACE)
    while (
        f"ROTATE start agent=a{chat % AGENTS} channel=agent:a{chat % AGENTS}:{chat} "
        not in log.read_text()
    ):
        assert time.time() < due + 60
        time.sleep(0.005)
    return time.time() - due


def spread(seconds: list[float]) -> str:
    low, middle, high = (1000 * pick(seconds) for pick in (min, statistics.median, max))
    return f"{middle:.0f} ms ({low:.0f} to {high:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=lambda path: Path(path).resolve())
    # Every ten minutes the daemon looks at all chats, changed or not.
    parser.add_argument("--idle", type=int, default=600, help="seconds to watch the idle daemons")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        homes = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        fleets = [Fleet(homes[0], in_sqlite=False), Fleet(homes[1], in_sqlite=True)]
        rows: dict[str, list[str]] = {"": ["`sessions.json`", "SQLite"]}
        with contextlib.ExitStack() as running:
            pids = [running.enter_context(daemon(arguments.program, home)) for home in homes]
            reads = [watch_reads([f.claude, *map(f.folder, range(AGENTS))]) for f in fleets]
            before = [processor_time(pid) for pid in pids]
            time.sleep(arguments.idle)
            used = [processor_time(pid) - then for pid, then in zip(pids, before, strict=True)]
            rows["Share of a core"] = [f"{100 * time / arguments.idle:.2f}%" for time in used]
            rows["A pass"] = [spread(passes(*pair)) for pair in zip(pids, fleets, strict=True)]
            rows["Reads of transcript files"] = [str(count()) for count in reads]
            rows["Peak memory"] = [f"{peak_memory(pid):.1f} MB" for pid in pids]
        limits = {
            f"WARDEN_{name}_SECONDS": str(GRACE) for name in ["FAILED_GRACE", "STALL_HARD_CAP"]
        }
        for fleet in fleets:
            with daemon(arguments.program, fleet.home, **limits):
                for first, status in [(CHATS, "failed"), (CHATS + 3, "running")]:
                    late = [lateness(fleet, first + number, status) for number in range(3)]
                    rows.setdefault(f"From due to rotating, {status}", []).append(spread(late))
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
