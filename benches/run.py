#!/usr/bin/env python3
"""Measures the figures in docs/performance.md, on generated data in a scratch home.

    cargo build --release && benches/run.py target/release/session-warden

It needs about 1.2 GB of temporary space. No gateway or model is contacted.
"""

import json
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import timing
from timing import MB, RUNS, report

NOW = int(time.time())
WORDS = ['"usage"', "let", "fn", "self", "match", "résumé", "数据", "=>", "path\\to", "\n", "None;"]

# Only an error whose cause lies in the session brings on a rotation.
BROKEN = {"lastRunError": "Prompt is too long"}


def line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def stamp(second: float) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat()


def claude_lines(huge_every: int) -> Iterator[bytes]:
    """Turns of one prompt, eight tool calls and a reply, without end."""
    rng = random.Random(1)
    # Random numbers among the words keep it from compressing better than real output does.
    pool = " ".join(rng.choice([*WORDS, f"{rng.getrandbits(32):x}"]) for _ in range(1_200_000))

    def text(size: int) -> str:
        start = rng.randrange(len(pool) - size)
        return pool[start : start + size]

    def record(kind: str, content: Any, **message: Any) -> bytes:
        fields = {"sessionId": "s", "uuid": f"{rng.getrandbits(128):x}", "cwd": "/work"}
        body = {"role": kind, "content": content, **message}
        return line({**fields, "type": kind, "timestamp": stamp(NOW - 900), "message": body})

    usage = {"input_tokens": 5, "output_tokens": 90, "cache_read_input_tokens": 80_000}
    for turn in range(sys.maxsize):
        yield record("user", text(300))
        for call in range(8):
            call_id = f"toolu_{turn}_{call}"
            use = {
                "type": "tool_use",
                "id": call_id,
                "name": "Bash",
                "input": {"command": text(80)},
            }
            yield record("assistant", [use], id=call_id, usage=usage, stop_reason="tool_use")
            output = text(int(rng.lognormvariate(7.5, 1.2)) % 100_000)
            if call == 0 and huge_every and turn % huge_every == 0:
                output = (pool * 2).encode()[: 7 * MB].decode(errors="ignore")
            result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
            yield record("user", [result])
        yield record("assistant", [{"type": "text", "text": text(600)}], stop_reason="end_turn")


def write_transcript(path: Path, size: int, huge_every: int = 0) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for data in claude_lines(huge_every):
            if file.write(data) and file.tell() >= size:
                return


def write_fleet(home: Path, chats: int, status: str, bound: int = 1) -> None:
    """One CLI-backed agent in the JSON store. Its first `bound` chats have a session `s0`, `s1`…"""
    folder = home / ".openclaw/agents/a/sessions"
    folder.mkdir(parents=True, exist_ok=True)
    config = {"gateway": {"port": 1}, "agents": {"list": [{"id": "a", "model": "claude-cli/m"}]}}
    (home / ".openclaw/openclaw.json").write_bytes(line(config))
    store: dict[str, dict[str, Any]] = {}
    for chat in range(chats):
        entry = {"sessionId": f"c{chat}", "status": status, "updatedAt": (NOW - 600) * 1000}
        store[f"agent:a:{chat}"] = entry | (BROKEN if status == "failed" else {})
        message = {"role": "user", "content": "Where is my parcel?"}
        record = {"type": "message", "timestamp": stamp(NOW - 600), "message": message}
        (folder / f"c{chat}.jsonl").write_bytes(line(record))
    for chat in range(bound):
        store[f"agent:a:{chat}"]["cliSessionIds"] = {"claude-cli": f"s{chat}"}
    (folder / "sessions.json").write_bytes(line(store))


def measure(home: Path, *arguments: str, **settings: str) -> timing.Run:
    return timing.measure(home, Path(sys.argv[1]), *arguments, **settings)


def broken_session(home: Path) -> None:
    write_transcript(home / ".claude/projects/p/s0.jsonl", 50 * MB)
    runs = []
    for _ in range(RUNS):
        shutil.rmtree(home / ".local", ignore_errors=True)
        write_fleet(home, 1, "failed")
        runs.append(measure(home, "scan"))
        assert "ROTATE complete" in (home / ".local/state/session-warden/scan.log").read_text()
    report("First `scan`, which reads and rotates a broken 50 MB session", runs)

    runs = []
    for _ in range(RUNS):
        shutil.rmtree(home / ".local")
        write_fleet(home, 1, "failed")
        measure(home, "scan", WARDEN_FAILED_GRACE_SECONDS="1h")
        runs.append(measure(home, "scan"))
        assert "ROTATE complete" in (home / ".local/state/session-warden/scan.log").read_text()
    report("The same, read by an earlier pass", runs)


def huge_transcript(home: Path) -> None:
    path = home / "huge.jsonl"
    write_transcript(path, 1000 * MB, huge_every=500)
    runs = [measure(home, "extract", str(path), "--handoff") for _ in range(RUNS)]
    report("`extract --handoff` on 1 GB with 7 MB lines", runs)


def quiet_fleet(home: Path) -> None:
    write_fleet(home, 1000, "done")
    report("First `scan` of 1,000 live chats", [measure(home, "scan")])
    report("`scan` of 1,000 unchanged chats", [measure(home, "scan") for _ in range(RUNS)])


def large_fleet(home: Path) -> None:
    write_fleet(home, 10_000, "done")
    report("First `scan` of 10,000 live chats", [measure(home, "scan")])


def many_rotations(home: Path) -> None:
    chats = 63
    write_transcript(home / ".claude/projects/p/s0.jsonl", 10 * MB)
    for chat in range(1, chats):
        shutil.copy(*(home / f".claude/projects/p/s{own}.jsonl" for own in [0, chat]))
    # If most of a fleet is due at once, only one chat a minute is rotated.
    write_fleet(home, 2 * chats, "done", bound=chats)
    run = measure(home, "scan", WARDEN_MAX_TOKENS="1000")
    log = (home / ".local/state/session-warden/scan.log").read_text()
    # One scan runs 64 tasks at most, and some of them are no rotations.
    rotated = log.count("ROTATE complete")
    assert rotated >= 60, log
    report(f"A `scan` that rotates {rotated} sessions of 10 MB", [run])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(timing.HEADING)
    for benchmark in [broken_session, huge_transcript, quiet_fleet, large_fleet, many_rotations]:
        with tempfile.TemporaryDirectory() as home:
            benchmark(Path(home))


if __name__ == "__main__":
    main()
