#!/usr/bin/env python3
"""Measures the status line and the hooks, those of each tool call in turns with /bin/true.

cargo build --release && benches/inside.py target/release/session-warden
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROUNDS = 1000
FIXTURES = Path(__file__).parents[1] / "tests/fixtures/claude-code"
DAY = 86_400
RESET = int(time.time()) + 9000
# In the large case: a week of figures, and other sessions' records.
SAMPLES, SESSIONS = 10_000, 500
OLD_HANDOFFS = 10_000


class Session:
    """A session in a scratch home where `install claude` has run."""

    def __init__(self, warden: Path, home: Path) -> None:
        self.home, self.transcript = home, home / ".claude/projects/shop/bench.jsonl"
        (home / ".claude").mkdir()
        self.env = {"HOME": str(home), "PATH": str(home), "COLUMNS": "120"}
        self.env["CLAUDE_PROJECT_DIR"] = str(home)
        # How a program got into the page cache changes its start by up to a millisecond.
        (home / "bin").mkdir()
        copy = shutil.copy(warden, home / "bin/session-warden")
        self.run([str(copy), "install", "claude", "--yes"], b"")
        settings = json.loads((home / ".claude/settings.json").read_text())
        self.statusline: list[str] = settings["statusLine"]["command"].split()
        self.hook: list[str] = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].split()

    def payload(self, name: str, **changes: Any) -> bytes:
        own = {"session_id": "bench", "transcript_path": str(self.transcript)}
        captured = json.loads((FIXTURES / f"{name}.json").read_text())
        return json.dumps({**captured, **own, "cwd": str(self.home), **changes}).encode()

    def figures(self, step: int, used: float, reset: int = RESET, **changes: Any) -> bytes:
        """The payload after a response, so that each step has news to record."""
        window = {"used_percentage": used, "resets_at": reset}
        return self.payload(
            "statusline/subscription.after-reply",
            cost={"total_cost_usd": step / 100, "total_api_duration_ms": step},
            rate_limits={"five_hour": window, "seven_day": {**window, "resets_at": RESET + 9000}},
            **changes,
        )

    def run(self, command: list[str], payload: bytes, **more: str) -> tuple[float, bytes]:
        """The seconds from start to exit, and the output."""
        (given, giving), (printed, printing) = os.pipe(), os.pipe()
        os.write(giving, payload)
        os.close(giving)
        ends = [(os.POSIX_SPAWN_DUP2, given, 0), (os.POSIX_SPAWN_DUP2, printing, 1)]
        env, start = {**self.env, **more}, time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(command[0], command, env, file_actions=ends), 0)
        seconds = time.perf_counter() - start
        os.close(given)
        os.close(printing)
        with open(printed, "rb") as output:
            if status:
                sys.exit(f"{command} failed")
            return seconds, output.read()

    def add_history(self) -> None:
        generator = Path(__file__).with_name("make_corpus.py")
        size = ["--megabytes", "1024", "--sessions", "600"]
        subprocess.run([sys.executable, generator, self.home, *size], check=True, stdout=sys.stderr)
        self.transcript.parent.mkdir()
        with self.transcript.open("wb") as file:
            for path in sorted(self.home.glob(".claude/projects/*/*.jsonl")):
                if path != self.transcript and file.tell() < 200_000_000:
                    file.write(path.read_bytes())
        for step in range(SAMPLES):
            at = int(time.time()) - 60 - (SAMPLES - step) * 6 * DAY // SAMPLES
            reset = RESET - (RESET - at) // 18_000 * 18_000
            other = self.figures(step, 0.5, reset, session_id=f"other-{step % SESSIONS}")
            self.run(self.statusline, other, WARDEN_NOW=str(at))
        os.sync()


def compare(session: Session, title: str) -> None:
    def news(step: int) -> bytes:
        return session.figures(step, 10 + step / ROUNDS / 100)

    def event(name: str) -> Callable[[int], bytes]:
        return lambda _: session.payload(f"hooks/{name}")

    cases = {
        "`/bin/true`": (["/bin/true"], news),
        "`statusline`, new figures": (session.statusline, news),
        "`statusline`, the same figures": (session.statusline, news),
        "`hook`, before a tool": (session.hook, event("PreToolUse.Bash")),
        "`hook`, before a subagent": (session.hook, event("PreToolUse.Agent")),
        "`hook`, after a tool": (session.hook, event("PostToolUse.Bash")),
    }
    times: dict[str, list[float]] = {name: [] for name in cases}
    for step in range(ROUNDS):
        for name, (command, payload) in cases.items():
            seconds, output = session.run(command, payload(step))
            if command == session.statusline and f"${step / 100:.2f}".encode() not in output:
                sys.exit(f"the figures are not fresh: {output!r}")
            times[name].append(seconds * 1000)
    floor = statistics.median(times["`/bin/true`"])
    print(f"\n| {title} | Median | 95th percentile | Times `/bin/true` |\n|---|---|---|---|")
    for name, all_times in times.items():
        median, late = statistics.median(all_times), statistics.quantiles(all_times, n=20)[-1]
        print(f"| {name} | {median:.2f} ms | {late:.2f} ms | {median / floor:.1f} |", flush=True)


def compare_handoffs(warden: Path, old_handoffs: int) -> None:
    """Times the hooks that write and read handoffs, in a project that has so many old ones."""
    with tempfile.TemporaryDirectory() as folder:
        session = Session(warden, Path(folder))
        session.transcript.parent.mkdir(parents=True)
        captured = max(FIXTURES.rglob("*.jsonl"), key=lambda path: path.stat().st_size)
        session.transcript.write_bytes(captured.read_bytes())
        session.run(session.hook, session.payload("hooks/SessionEnd.clear"))
        (filed,) = session.home.glob(".local/state/session-warden/claude/handoffs/*/*.json")
        for number in range(old_handoffs):
            old = filed.read_text().replace('"bench"', f'"old-{number}"')
            filed.with_stem(f"old-{number}").write_text(old)
        times: dict[str, list[float]] = {
            name: [] for name in ["Stop", "SessionEnd.clear", "SessionStart.startup"]
        }
        for step in range(ROUNDS // 10):
            for name, own in times.items():
                changes = {"session_id": f"new-{step}"} if name.endswith("startup") else {}
                payload = session.payload(f"hooks/{name}", **changes)
                own.append(session.run(session.hook, payload)[0] * 1000)
        medians = " | ".join(f"{statistics.median(own):.2f} ms" for own in times.values())
        print(f"| {old_handoffs} | {medians} |", flush=True)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for title in ["A new home", "A large history"]:
        with tempfile.TemporaryDirectory() as folder:
            session = Session(Path(sys.argv[1]).resolve(), Path(folder))
            if title == "A large history":
                session.add_history()
            compare(session, title)
    print("\n| Old handoffs | After a turn | At the end | At the start |\n|---|---|---|---|")
    for count in [0, OLD_HANDOFFS]:
        compare_handoffs(Path(sys.argv[1]).resolve(), count)


if __name__ == "__main__":
    main()
