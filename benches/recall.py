#!/usr/bin/env python3
"""Measures `recall`'s speed on 1 GiB of history or, if LoCoMo's file is given, how much of its
evidence the first ten hits hold.

cargo build --release && benches/recall.py target/release/session-warden [locomo10.json]
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from timing import HEADING, RUNS, measure, report

Json = dict[str, Any]
# LoCoMo's questions of this category have no answer in the conversation.
UNANSWERABLE = 5


def hits(home: Path) -> list[Json]:
    found: list[Json] = json.loads((home / "output").read_text())["messages"]
    return found


def speed(warden: Path, home: Path) -> None:
    generator = Path(__file__).with_name("make_corpus.py")
    subprocess.run([sys.executable, generator, home], check=True, stdout=sys.stderr)
    os.sync()
    runs = []
    for _ in range(RUNS):
        (home / ".local/state/session-warden/recall-1.sqlite").unlink(missing_ok=True)
        runs.append(measure(home, warden, "recall", "--json", "match"))
    print(HEADING)
    report("The first `recall`, which makes the index", runs)

    question = "Which path does the match return?"
    runs = [measure(home, warden, "recall", "--json", question) for _ in range(4 * RUNS)]
    if len(hits(home)) != 10:
        sys.exit("the question did not find ten messages")
    report("A later one, with three words that are in most messages", runs)

    runs = []
    for number, path in enumerate(sorted(home.glob(".claude/projects/*/*.jsonl"))[: 4 * RUNS]):
        with path.open("a") as file:
            print(json.dumps({"type": "user", "message": {"content": f"heron{number}"}}), file=file)
        runs.append(measure(home, warden, "recall", "--json", f"heron{number}"))
        if [hit["excerpt"] for hit in hits(home)] != [f"heron{number}"]:
            sys.exit("a new message was not found")
    report("The same, for a message that has just been added", runs)


def write_group(home: Path, conversation: Json) -> dict[tuple[str, datetime], str]:
    """Writes the sessions as those of an OpenClaw group. Returns each message's id by its place."""
    folder, ids = home / ".openclaw/agents/main/sessions", {}
    folder.mkdir(parents=True)
    (home / ".openclaw/openclaw.json").write_text("{}")
    (folder / "sessions.json").write_text("{}")
    for name in filter(re.compile(r"session_\d+").fullmatch, conversation):
        began = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
        with (folder / f"{name}.jsonl").open("w") as file:
            for number, turn in enumerate(conversation[name]):
                at = began.replace(tzinfo=UTC) + timedelta(seconds=number)
                who = turn["speaker"]
                sender = {"senderName": who, "senderId": who, "senderIsOwner": False}
                text = f"{turn['text']} {turn.get('blip_caption', '')}".strip()
                message = {"role": "user", "content": text, "__openclaw": sender}
                record = {"type": "message", "timestamp": at.isoformat(), "message": message}
                print(json.dumps(record), file=file)
                ids[name, at] = turn["dia_id"]
    return ids


def quality(warden: Path, data: Path) -> None:
    shares = []
    for sample in json.loads(data.read_text()):
        with tempfile.TemporaryDirectory() as folder:
            home = Path(folder)
            ids = write_group(home, sample["conversation"])
            for asked in sample["qa"]:
                evidence = set(asked["evidence"]) & set(ids.values())
                if asked["category"] != UNANSWERABLE and evidence:
                    measure(home, warden, "recall", "--json", "--", asked["question"])
                    places = [(h["session"], datetime.fromisoformat(h["at"])) for h in hits(home)]
                    shares.append(len(evidence & {ids[own] for own in places}) / len(evidence))
    some = statistics.mean(share > 0 for share in shares)
    print(f"\nOf {len(shares)} questions' evidence, {statistics.mean(shares):.1%} is in the first")
    print(f"ten hits. For {some:.1%} of them, some of it is.")


def main() -> None:
    if len(sys.argv) == 3:
        return quality(Path(sys.argv[1]), Path(sys.argv[2]))
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        return speed(Path(sys.argv[1]), Path(folder))


if __name__ == "__main__":
    main()
