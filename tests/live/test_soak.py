"""`run` on 1,000 changing chats, beside a real OpenClaw and Hermes. LAB_SIZE minutes, or 30."""

import contextlib
import json
import os
import sqlite3
import statistics
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hermes_lab as hermes
import openclaw_lab as openclaw
from harness import HOME, spawn, until, variables, warden
from load_lab import Fleet

SECONDS = 60 * int(os.environ.get("LAB_SIZE") or 30)
STATE = HOME / ".local/state/session-warden"
TURNS_A_SECOND = 5
SETTINGS = {"max_turns": 4, "context_sync_seconds": 300, "summary_model": "none"}
# How far the last sixth may lie above the fourth: a factor, and an amount.
GROWTH = {
    "Memory, MB": (1.1, 1),
    "File handles": (1.1, 8),
    "Threads": (1.1, 4),
    "Children": (1, 1),
    "The rest of the stores, MB": (1.1, 0),
}
# A chat's handoff grows until it holds 40,000 characters, which takes these chats hours.
HANDOFFS = "Handoffs in the stores, MB"


def size_of_handoffs():
    store = sqlite3.connect(f"file:{STATE}/warden.sqlite?mode=ro", uri=True)
    with contextlib.closing(store):
        return store.execute("SELECT total(length(handoff)) FROM chats").fetchone()[0]


def sample(pid):
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    parents = [path.read_text() for path in Path("/proc").glob("[0-9]*/stat") if path.exists()]
    stores = sum(path.stat().st_size for path in STATE.glob("[wl]*.sqlite*"))
    handoffs = size_of_handoffs()
    return {
        "Memory, MB": int(status["VmRSS"].split()[0]) * 1024 / 1e6,
        "File handles": len(os.listdir(process / "fd")),
        "Threads": int(status["Threads"]),
        "Children": sum(stat.rsplit(")", 1)[1].split()[1] == str(pid) for stat in parents),
        HANDOFFS: handoffs / 1e6,
        "The rest of the stores, MB": (stores - handoffs) / 1e6,
    }


def converse(chats, ends):
    """Each message must be answered. Returns how many there were."""
    count = 0
    while time.monotonic() < ends:
        for chat in chats:
            chat.ask()
            count += 1
        time.sleep(count % 7)
    return count


class Soak(unittest.TestCase):
    def test_it_levels_off_and_every_message_is_answered(self):
        script = {"replies": [], "default": {"text": "OK", "usage": {"input_tokens": 100}}}
        openclaw.Gateway(script, with_plugin=True)
        hermes.start_lab([])
        self.assertEqual(warden("install", "hermes", "--yes").returncode, 0)
        hermes.systemctl("start")
        fleet = Fleet(chats=1000, agents=10)
        # Without the plugin, each rotation would leave a wake that waits for a gateway for ever.
        self.assertEqual(warden("install", "openclaw").returncode, 0)
        # Or else they would all fill up at the same time.
        for number, chat in enumerate(fleet.chats):
            for _ in range(number % 4):
                fleet.turn(chat)
        daemon = spawn("warden.log", "session-warden", "run", **variables(SETTINGS))
        until("the first pass", lambda: (STATE / "ledger.sqlite").exists())
        began, samples = time.monotonic(), [[] for _ in range(6)]
        real = [[openclaw.Chat("alpha"), openclaw.Chat("beta")], [hermes.Chat(), hermes.Chat()]]
        with ThreadPoolExecutor() as threads:
            talks = [threads.submit(converse, chats, began + SECONDS) for chats in real]
            while (elapsed := time.monotonic() - began) < SECONDS:
                for chat in fleet.random.sample(fleet.chats, TURNS_A_SECOND):
                    fleet.turn(chat)
                try:
                    samples[int(6 * elapsed / SECONDS)].append(sample(daemon.pid))
                except (FileNotFoundError, ProcessLookupError):
                    self.assertIsNone(daemon.poll(), "the daemon has ended")
                time.sleep(1)
            answered = [talk.result() for talk in talks]
        daemon.terminate()
        self.assertEqual(daemon.wait(15), 0)

        history = json.loads(warden("history", "--json", "--limit", "99999").stdout)["history"]
        rotated = [record["runtime"] for record in history if record["action"] == "rotate"]
        print(f"\nAnswered: {answered}. Rotations:", {at: rotated.count(at) for at in set(rotated)})
        levels = {
            name: [statistics.median(one[name] for one in sixth) for sixth in samples]
            for name in [*GROWTH, HANDOFFS]
        }
        for name, medians in levels.items():
            print(f"| {name} | {' | '.join(f'{median:.3g}' for median in medians)} |")
        self.assertEqual(len(set(rotated)), 3, "each of the three installations has had rotations")
        self.assertEqual([record for record in history if record["reason"] == "fault"], [])
        for name, (factor, amount) in GROWTH.items():
            self.assertLessEqual(levels[name][5], levels[name][3] * factor + amount, name)
