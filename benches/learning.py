#!/usr/bin/env python3
"""Measures the gathering of a week of 1 GiB, and `recall` over 10,000 pages, in a scratch home.

cargo build --release && benches/learning.py target/release/session-warden
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import HEADING, RUNS, measure, report

PAGES, WORDS, VOCABULARY = 10_000, 500, 30_000


def gather(warden: Path, home: Path) -> None:
    """A script that answers at once stands in for the model."""
    size = ["--megabytes", "1024", "--sessions", "600", "--days", "6"]
    generator = Path(__file__).with_name("make_corpus.py")
    subprocess.run([sys.executable, generator, home, *size], check=True, stdout=sys.stderr)
    answer = json.dumps({"result": json.dumps({"score": 1, "insight": "x", "action": "y"})})
    (home / "claude").write_text(f"#!/bin/sh\n/bin/cat >{home}/asked\nprintf %s '{answer}'\n")
    (home / "claude").chmod(0o755)
    os.sync()
    runs = [measure(home, warden, "fleet-review", "--json") for _ in range(RUNS)]
    sessions = sum(one["sessions"] for one in json.loads((home / "output").read_text())["results"])
    if sessions < 600 or (home / "asked").stat().st_size < 8000:
        sys.exit(f"only {sessions} sessions were gathered")
    report("`fleet-review` of a week of 1 GiB", runs)


def recall(warden: Path, home: Path) -> None:
    """The words follow Zipf's law, so the first few are in every page."""
    pick, words = random.Random(1), [f"w{rank}x" for rank in range(VOCABULARY)]
    drawn = pick.choices(words, [1 / (rank + 1) for rank in range(VOCABULARY)], k=PAGES * WORDS)
    for number in range(PAGES):
        file = home / f".local/state/session-warden/knowledge/sessions/{number % 365}/{number}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        own = drawn[number * WORDS : (number + 1) * WORDS]
        file.write_text("\n".join(" ".join(own[at : at + 20]) for at in range(0, WORDS, 20)))
    report("Indexing 10,000 pages from nothing", [measure(home, warden, "recall", "--reindex")])
    queries = {
        "two rare words": ["w900x", "w1500x"],
        "three words that are in every page": words[:3],
        "ten words that no page has all of": [*words[:8], "w20000x", "nowhere"],
    }
    for what, query in queries.items():
        report(
            f"`recall`, {what}",
            [measure(home, warden, "recall", "--json", *query) for _ in range(4 * RUNS)],
        )
        if len(json.loads((home / "output").read_text())["pages"]) != 10:
            sys.exit(f"{query} did not find ten pages")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(HEADING)
    for benchmark in [gather, recall]:
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Path(sys.argv[1]), Path(folder))


if __name__ == "__main__":
    main()
