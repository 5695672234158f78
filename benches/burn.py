#!/usr/bin/env python3
"""Measures `burn` beside ccusage, on a generated history whose true totals are known.

    cargo build --release && benches/burn.py target/release/session-warden [--gib 10]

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
from datetime import UTC, datetime
from pathlib import Path

from timing import HEADING, RUNS, Run, measure, report

PEER = "ccusage@20.0.24"
BURN = ["burn", "--window", "all", "--by", "day", "--json"]
COUNTS = ["input", "output", "cache_write", "cache_read"]


def install_peer(folder: Path) -> Path:
    """Its native binary, so that Node's start is not in its time."""
    quietly = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(["npm", "install", *quietly, "--prefix", folder, PEER], check=True)
    binary = next(folder.glob("node_modules/@ccusage/*/bin/ccusage"))
    binary.chmod(0o755)
    return binary


def append_calls(transcript: Path, turn: int, expected: dict[str, int]) -> None:
    with transcript.open("a") as file:
        for call in range(3):
            usage = {"input_tokens": 0, "output_tokens": 11}
            message = {"id": f"more_{turn}_{call}", "model": "claude-opus-4-6", "usage": usage}
            now = datetime.now(UTC).isoformat()
            print(
                json.dumps({"type": "assistant", "timestamp": now, "message": message}), file=file
            )
            expected["responses"] += 1
            expected["output"] += usage["output_tokens"]


def exact_burn(warden: Path, home: Path, expected: dict[str, int]) -> Run:
    run = measure(home, warden, *BURN)
    totals = json.loads((home / "output").read_text())["totals"]
    got = [totals[name] for name in ["calls", *COUNTS]]
    if got != [expected[name] for name in ["responses", *COUNTS]]:
        sys.exit(f"burn counted {totals}, and the history holds {expected}")
    return run


def compare(warden: Path, home: Path, peer: Path | None) -> None:
    expected = json.loads((home / "expected.json").read_text())
    theirs, first, again = [], [], []
    for _ in range(RUNS):
        if peer:
            theirs.append(measure(home, peer, "claude", "daily", "--json", "--offline"))
        shutil.rmtree(home / ".local", ignore_errors=True)
        first.append(exact_burn(warden, home, expected))
    newest = max(home.glob(".claude/projects/*/*.jsonl"), key=lambda path: path.stat().st_mtime)
    for turn in range(RUNS):
        append_calls(newest, turn, expected)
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
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        size = ["--megabytes", str(1024 * args.gib), "--sessions", str(600 * args.gib)]
        generator = Path(__file__).with_name("make_corpus.py")
        subprocess.run([sys.executable, generator, home, *size], check=True, stdout=sys.stderr)
        peer = None if args.alone else install_peer(home / "peer")
        # Or else the disk is still being written to during the first runs.
        os.sync()
        compare(args.warden, home, peer)


if __name__ == "__main__":
    main()
