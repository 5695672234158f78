"""What the labs of all runtimes share: waiting, logs, and running session-warden."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import time
import unittest
from pathlib import Path

HOME = Path.home()
LAB = HOME / "lab"
BIN = Path(__file__).parent / "bin"
# On a busy machine, a gateway that installs a plugin has taken over four minutes to start.
START_SECONDS = 600
# CI has time only for the short form of a suite. `tests/live/run long` sets LAB_SIZE.
IS_LONG = bool(os.environ.get("LAB_SIZE"))
only_if_long = unittest.skipUnless(IS_LONG, "it is in the long form, which LAB_SIZE turns on")


def ensure_sandbox():
    outside = {name for _, name in socket.if_nameindex()} - {"lo", "sit0", "tunl0", "ip6tnl0"}
    assert not outside, "run this through tests/live/run, which provides the sandbox"


def until(what, check, seconds=90):
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {seconds} s: {what}")
        time.sleep(0.25)
    return found


def is_there(pid):
    """A process that has ended may stay listed: tmux can miss its signal, and not collect it."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def catches(pid, number):
    mask = Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0]
    return bool(int(mask, 16) >> (number - 1) & 1)


def spawn(log, *command, **variables):
    with (LAB / log).open("a") as out:
        env = {**os.environ, **variables}
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=env)


class Log:
    """A JSON Lines file that another process appends to."""

    def __init__(self, name):
        self.path, self.offset, self.entries = LAB / name, 0, []

    def read(self):
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self.offset)
            whole = file.read().rpartition(b"\n")
            self.offset += len(whole[0] + whole[1])
            self.entries += map(json.loads, whole[0].splitlines())
        return self.entries


SETTINGS = {
    "max_tokens": 50000,
    "active_threshold_secs": 2,
    "failed_grace_seconds": 6,
    "cooldown_seconds": 0,
    "context_sync_seconds": 1,
    "outside_retry_seconds": 3600,
    # With a model that is named, chats on the mock provider get summaries too.
    "summary_model": "claude-haiku-4-5-20251001",
    "overseer_file": HOME / "overseer/status.json",
}


def variables(settings):
    """A setting that is given as None keeps its default."""
    given = {**SETTINGS, **settings}.items()
    return {f"WARDEN_{key.upper()}": str(value) for key, value in given if value is not None}


def files_with(word, *but_not_in):
    """The files of the home that hold `word`, outside our state and the lab's own logs."""
    skipped = [HOME / ".local/state/session-warden", LAB, *but_not_in]
    found = subprocess.run(["grep", "-rlFD", "skip", word, HOME], capture_output=True, text=True)
    paths = map(Path, found.stdout.splitlines())
    return [path for path in paths if not any(map(path.is_relative_to, skipped))]


def warden(*arguments, **settings):
    env = {**os.environ, **variables(settings)}
    command = ["session-warden", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def sessions(*flags):
    """Each session in `status`, with its agent and runtime."""
    agents = json.loads(warden("status", "--json", *flags).stdout)["agents"]
    return [{**agent, **session} for agent in agents for session in agent["sessions"]]


def status_of(key):
    return next((session for session in sessions() if session["channel"] == key), {})


@contextlib.contextmanager
def daemon(**settings):
    process = spawn("warden.log", "session-warden", "run", **variables(settings))
    try:
        yield
    finally:
        # A short block can end before the daemon has its handler, and the signal would kill it.
        until(
            "the daemon can be stopped",
            lambda: process.poll() is not None or catches(process.pid, signal.SIGTERM),
        )
        process.terminate()
        assert process.wait(15) == 0, "SIGTERM is a clean stop"


LAP_TOKENS, LAPS = 100_000, 10


def budget_of_two_laps(agent):
    """Settings under which `agent` has room for a fifth of a long turn."""
    spent = json.loads(warden("burn", "--agent", agent, "--json").stdout)["total_consumed"]
    budget = spent + 2 * LAP_TOKENS - 10_000
    return {"burn_enforce": 1, "burn_window_budget": budget, "summary_model": "none"}


class Supervised:
    """A chat as session-warden sees it. A subclass sets `agent` and `key`."""

    def history(self, action):
        records = json.loads(warden("history", "--json", "--limit", "9999").stdout)["history"]
        return [r for r in records[::-1] if (r["channel"], r["action"]) == (self.key, action)]

    def metered(self):
        """Its calls, and its tokens of input, output and cache reads."""
        groups = json.loads(warden("burn", "--json").stdout)["groups"]
        own = next(group for group in groups if group["name"] == self.key)
        return [own[figure] for figure in ["calls", "input", "output", "cache_read"]]

    def last_summary_call(self):
        """The model of the last call for its summary, and that call's input, output and cache."""
        store = f"file:{HOME}/.local/state/session-warden/warden.sqlite?mode=ro"
        columns = "model, input, output, cache_read"
        sql = f"SELECT {columns} FROM model_calls WHERE chat LIKE '%' || ? ORDER BY id DESC"
        with contextlib.closing(sqlite3.connect(store, uri=True)) as database:
            return database.execute(sql, [self.key]).fetchone()

    def scan(self, **settings):
        """What one pass does to it."""
        scanned = warden("scan", "--json", "--agent", self.agent, **settings)
        return [act for act in json.loads(scanned.stdout)["actions"] if act["channel"] == self.key]

    def until_rotated(self, times=1):
        until(f"{self.key} is rotated", lambda: len(self.history("rotate")) >= times)
        return self.history("rotate")[-1]

    def rotate(self, **settings):
        return warden("rotate", self.agent, self.key, active_threshold_secs=0, **settings)
