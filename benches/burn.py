#!/usr/bin/env python3
"""Measures `burn` beside ccusage, on a generated history whose true totals are known.

    cargo build --release && benches/burn.py target/release/session-warden [--gib 10] [--tool codex]

It installs ccusage with npm, and deletes that and the history afterwards.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from make_corpus import Json
from timing import HEADING, RUNS, Run, measure, report

PEER = "ccusage@20.0.24"
BURN = ["burn", "--window", "all", "--by", "day", "--json"]
COUNTS = ["input", "output", "cache_write", "cache_read"]


def claude_call(_: Path, call: str, usage: Json) -> Json:
    message = {"id": call, "model": "claude-opus-4-6", "usage": usage}
    return {"type": "assistant", "message": message}


def codex_call(transcript: Path, call: str, usage: Json) -> Json:
    record = {"thread_id": transcript.stem[-36:], "response_id": call, "usage": usage}
    return {"type": "token_usage_record", "payload": record}


class Tool(NamedTuple):
    generator: str
    transcripts: str
    call: Callable[[Path, str, Json], Json]


TOOLS = {
    "claude": Tool("make_corpus.py", ".claude/projects/*/*.jsonl", claude_call),
    "codex": Tool("make_codex_corpus.py", ".codex/sessions/*/*/*/*.jsonl", codex_call),
}


def install_peer(folder: Path) -> Path:
    """Its native binary, so that Node's start is not in its time."""
    quietly = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(["npm", "install", *quietly, "--prefix", folder, PEER], check=True)
    binary = next(folder.glob("node_modules/@ccusage/*/bin/ccusage"))
    binary.chmod(0o755)
    return binary


def append_calls(transcript: Path, tool: str, turn: int, expected: dict[str, int]) -> None:
    with transcript.open("a") as file:
        for call in range(3):
            usage = {"input_tokens": 0, "output_tokens": 11}
            line = TOOLS[tool].call(transcript, f"more_{turn}_{call}", usage)
            print(json.dumps({"timestamp": datetime.now(UTC).isoformat()} | line), file=file)
            expected["responses"] += 1
            expected["output"] += usage["output_tokens"]


def exact_burn(warden: Path, home: Path, expected: dict[str, int]) -> Run:
    run = measure(home, warden, *BURN)
    totals = json.loads((home / "output").read_text())["totals"]
    got = [totals[name] for name in ["calls", *COUNTS]]
    if got != [expected[name] for name in ["responses", *COUNTS]]:
        sys.exit(f"burn counted {totals}, and the history holds {expected}")
    return run


def compare(warden: Path, home: Path, tool: str, peer: Path | None) -> None:
    expected = json.loads((home / "expected.json").read_text())
    theirs, first, again = [], [], []
    for _ in range(RUNS):
        if peer:
            theirs.append(measure(home, peer, tool, "daily", "--json", "--offline"))
        shutil.rmtree(home / ".local", ignore_errors=True)
        first.append(exact_burn(warden, home, expected))
    newest = max(home.glob(TOOLS[tool].transcripts), key=lambda path: path.stat().st_mtime)
    for turn in range(RUNS):
        append_calls(newest, tool, turn, expected)
        again.append(exact_burn(warden, home, expected))

    print(HEADING)
    for what, runs in [(PEER, theirs), ("First run", first), ("After three more calls", again)]:
        if runs:
            report(what, runs)
    if theirs:
        medians = [statistics.median(run[0] for run in runs) for runs in [theirs, first, again]]
        print("Times faster: {:.1f} and {:.0f}".format(*(medians[0] / own for own in medians[1:])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warden", type=Path)
    parser.add_argument("--gib", type=int, default=1, help="the size of the history")
    parser.add_argument("--alone", action="store_true", help="leave ccusage out")
    parser.add_argument("--tool", choices=TOOLS, default="claude", help="whose history it is")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        size = ["--megabytes", str(1024 * args.gib), "--sessions", str(600 * args.gib)]
        generator = Path(__file__).with_name(TOOLS[args.tool].generator)
        subprocess.run([sys.executable, generator, home, *size], check=True, stdout=sys.stderr)
        peer = None if args.alone else install_peer(home / "peer")
        # Or else the disk is still being written to during the first runs.
        os.sync()
        compare(args.warden, home, args.tool, peer)


if __name__ == "__main__":
    main()
