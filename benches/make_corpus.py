#!/usr/bin/env python3
"""Writes a synthetic Claude Code history whose true token totals are known.

    make_corpus.py HOME_DIR [--megabytes 1024] [--sessions 600] [--days 30] [--seed 1]

Fills HOME_DIR/.claude/projects and writes HOME_DIR/expected.json. The mix follows
real transcripts: about half the bytes are tool results, a response spans one to
four lines whose output count grows, two key orders occur, subagents have their
own files and are echoed in progress lines, and forks repeat their parent's lines.
Session sizes are log-normal. The history ends now, and file times match it.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import time
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MODELS = ["claude-sonnet-4-6", "claude-opus-4-6", "claude-haiku-4-5-20251001"]
PROSE = 'let fn self match Ok( err "usage" {type} path\\to résumé 数据 => return None; // the of a'
WORDS = PROSE.split()
COMPACT_AT = 165_000


def stamp(now: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"


class Source:
    """Seeded ids and text, and the running truth."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        rows = (
            " ".join(self.random.choices(WORDS, k=self.random.randint(3, 14)))
            for _ in range(30_000)
        )
        self.pool = "\n".join(rows)
        self.total: Counter[str] = Counter()

    def text(self, median: int, spread: float = 1.0) -> str:
        size = min(int(median * self.random.lognormvariate(0, spread)) + 1, len(self.pool) // 2)
        start = self.random.randrange(len(self.pool) - size)
        return self.pool[start : start + size]

    def id(self, prefix: str) -> str:
        return f"{prefix}_01{self.random.getrandbits(88):022x}"

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def save(self, path: Path, lines: list[str], now: float) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        data = "".join(lines).encode()
        path.write_bytes(data)
        os.utime(path, (now, now))
        self.total.update(bytes=len(data), files=1, lines=len(lines))


class Thread:
    """One transcript file in the making: a main conversation or a subagent's."""

    def __init__(
        self, source: Source, session: str, cwd: str, now: float, agent: str | None = None
    ) -> None:
        self.source, self.session, self.cwd, self.now, self.agent = source, session, cwd, now, agent
        self.model = source.random.choice(MODELS)
        self.old_order = source.random.random() < 0.3
        self.lines: list[str] = []
        self.size = 0
        self.context = 0
        self.parent: str | None = None
        self.last_message: Json = {}

    def add(self, kind: str, body: Json, after: Json | None = None) -> None:
        self.now += self.source.random.uniform(0.2, 4)
        own = self.source.uuid()
        head = {"parentUuid": self.parent, "isSidechain": self.agent is not None}
        version = "2.1.39" if self.old_order else "2.1.235"
        where = {
            "userType": "external",
            "cwd": self.cwd,
            "sessionId": self.session,
            "version": version,
        }
        where |= {"gitBranch": "main"} | ({"agentId": self.agent} if self.agent else {})
        rest = body | {"type": kind, "uuid": own, "timestamp": stamp(self.now)} | (after or {})
        record = head | where | rest if self.old_order else head | rest | where
        self.lines.append(json.dumps(record, separators=(",", ":"), ensure_ascii=False) + "\n")
        self.size += len(self.lines[-1])
        self.parent = own

    def respond(self, last: Json) -> None:
        source, pick = self.source, self.source.random
        fresh, written, output = pick.randint(1, 9), pick.randint(200, 4000), pick.randint(20, 1500)
        read, self.context = self.context, self.context + written
        source.total.update(
            input=fresh, output=output, cache_write=written, cache_read=read, responses=1
        )
        hour = 0 if self.agent else written
        split = {"ephemeral_5m_input_tokens": written - hour, "ephemeral_1h_input_tokens": hour}
        blocks = [
            {"type": "text", "text": source.text(160)}
            for _ in range(pick.choice([0, 0, 1, 1, 1, 2, 3]))
        ]
        message_id, request_id = source.id("msg"), source.id("req")
        for block in [*blocks, last]:
            usage = {
                "input_tokens": fresh,
                "cache_creation_input_tokens": written,
                "cache_read_input_tokens": read,
            }
            usage |= {"output_tokens": output if block is last else 1}
            self.last_message = {
                "model": self.model,
                "id": message_id,
                "type": "message",
                "role": "assistant",
                "content": [block],
                "stop_reason": ("tool_use" if last["type"] == "tool_use" else "end_turn")
                if block is last
                else None,
                "stop_sequence": None,
                "usage": usage | {"service_tier": "standard", "cache_creation": split},
            }
            self.add("assistant", {"message": self.last_message, "requestId": request_id})

    def use_tool(self) -> None:
        source = self.source
        call, path = source.id("toolu"), f"{self.cwd}/src/part{source.random.randrange(60)}.rs"
        name = source.random.choice(["Read", "Read", "Bash", "Bash", "Edit"])
        given = (
            {"command": f"cargo test case_{call[-6:]}"} if name == "Bash" else {"file_path": path}
        )
        if name == "Edit":
            given |= {"old_string": source.text(300), "new_string": source.text(500)}
        self.respond({"type": "tool_use", "id": call, "name": name, "input": given})
        output = source.text(700, 1.5)
        result = {"tool_use_id": call, "type": "tool_result", "content": output}
        self.add(
            "user",
            {"message": {"role": "user", "content": [result]}},
            {"toolUseResult": {"stdout": output}},
        )

    def turn(self) -> None:
        self.now += self.source.random.uniform(10, 240)
        self.add("user", {"message": {"role": "user", "content": self.source.text(200)}})
        for _ in range(self.source.random.randint(0, 14)):
            self.use_tool()
        self.respond({"type": "text", "text": self.source.text(500)})
        if self.context > COMPACT_AT:
            metadata = {"trigger": "auto", "preTokens": self.context}
            self.add("system", {"subtype": "compact_boundary", "compactMetadata": metadata})
            self.context = 12_000

    def save(self, path: Path) -> None:
        self.source.save(path, self.lines, self.now)


def write_session(source: Source, projects: Path, size: float, days: int) -> None:
    pick, session = source.random, source.uuid()
    cwd = f"/home/dev/code/project{pick.randrange(25)}"
    folder = projects / cwd.replace("/", "-")
    longest = size / 100 + 3600
    main = Thread(source, session, cwd, time.time() - longest - pick.uniform(0, days * 86400))
    while main.size < size:
        main.turn()
        if pick.random() < 0.15:
            child = Thread(source, session, cwd, main.now, agent=f"a{pick.getrandbits(64):016x}")
            child.turn()
            child.save(folder / session / "subagents" / f"agent-{child.agent}.jsonl")
            echo = {"type": "assistant", "message": child.last_message}
            main.add(
                "progress",
                {"data": {"type": "agent_progress", "agentId": child.agent, "message": echo}},
            )
            size -= child.size
    main.save(folder / f"{session}.jsonl")
    if pick.random() < 0.05:
        fork = Thread(source, source.uuid(), cwd, main.now)
        fork.lines = [line.replace(session, fork.session) for line in main.lines]
        fork.turn()
        fork.save(folder / f"{fork.session}.jsonl")


def write_corpus(
    usage: str, folder: str, write_session: Callable[[Source, Path, float, int], None]
) -> None:
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("home", type=Path)
    for flag, default in [
        ("--megabytes", 1024),
        ("--sessions", 600),
        ("--days", 30),
        ("--seed", 1),
    ]:
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    history = args.home / folder
    if history.exists():
        parser.error(f"{history} exists already; name an empty home")
    source = Source(args.seed)
    weights = [source.random.lognormvariate(0, 1.3) for _ in range(args.sessions)]
    for weight in weights:
        write_session(
            source, history, args.megabytes * 2**20 * 0.88 * weight / sum(weights), args.days
        )
    (args.home / "expected.json").write_text(json.dumps(source.total, indent=2) + "\n")
    print(json.dumps(source.total))


if __name__ == "__main__":
    write_corpus(__doc__, ".claude/projects", write_session)
