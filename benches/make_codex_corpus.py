#!/usr/bin/env python3
"""Writes a synthetic Codex history whose true token totals are known.

    make_codex_corpus.py HOME_DIR [--megabytes 1024] [--sessions 600] [--days 30] [--seed 1]

Fills HOME_DIR/.codex/sessions and writes HOME_DIR/expected.json. The lines have the shapes of
those in tests/fixtures/codex. Three threads in ten have the legacy format, in which a fork repeats
its parent's lines. In the paginated format a command's output stands twice, and a call has both a
usage record and a token count. Sizes are log-normal. The history ends now, and file times match it.
"""

from __future__ import annotations

import json
import time
from collections import Counter
from pathlib import Path

from make_corpus import COMPACT_AT, Json, Source, stamp, write_corpus

MODELS = ["gpt-6.3-astra", "gpt-5.3-codex"]
WINDOW = 258_400


class Thread:
    """One rollout in the making."""

    def __init__(self, source: Source, now: float, parent: Thread | None = None) -> None:
        self.source, self.now, self.began = source, now, now
        self.id = self.turn_id = self.new_id()
        self.is_legacy: bool = parent.is_legacy if parent else source.random.random() < 0.3
        self.model = source.random.choice(MODELS)
        self.cwd = f"/home/dev/code/project{source.random.randrange(25)}"
        self.lines: list[str] = []
        self.size, self.context = 0, 12_000
        self.spent: Counter[str] = Counter(parent.spent if parent else {})
        meta: Json = {"session_id": self.id, "id": self.id}
        meta |= {"forked_from_id": parent.id} if parent else {}
        meta |= {
            "timestamp": stamp(now),
            "cwd": self.cwd,
            "originator": "codex-tui",
            "cli_version": "0.145.0" if self.is_legacy else "0.177.3",
            "source": "cli",
            "model_provider": "openai",
            "base_instructions": {"text": source.text(14_000, 0.1)},
            "history_mode": "legacy" if self.is_legacy else "paginated",
            "git": {"branch": "main"},
        }
        self.add("session_meta", meta)
        self.lines += parent.lines if parent else []

    def new_id(self) -> str:
        """A version 7 UUID, which begins with the time."""
        millis = f"{int(self.now * 1000):012x}"
        return f"{millis[:8]}-{millis[8:]}-7{self.source.uuid()[15:]}"

    def add(self, kind: str, payload: Json) -> None:
        self.now += self.source.random.uniform(0.1, 2)
        line: Json = {"timestamp": stamp(self.now)}
        line |= {} if self.is_legacy else {"ordinal": len(self.lines)}
        line |= {"type": kind, "payload": payload}
        self.lines.append(json.dumps(line, separators=(",", ":"), ensure_ascii=False) + "\n")
        self.size += len(self.lines[-1])

    def event(self, kind: str, **fields: object) -> None:
        self.add("event_msg", {"type": kind, **fields})

    def item(self, kind: str, **fields: object) -> None:
        turn = {"internal_chat_message_metadata_passthrough": {"turn_id": self.turn_id}}
        self.add("response_item", {"type": kind, "id": self.source.id("it"), **fields, **turn})

    def completed(self, kind: str, **fields: object) -> None:
        if not self.is_legacy:
            item = {"type": kind, "id": self.source.uuid(), **fields}
            self.event("item_completed", thread_id=self.id, turn_id=self.turn_id, item=item)

    def say(self, role: str, who: str, text: str) -> None:
        self.item("message", role=role, content=[{"type": "input_text", "text": text}])
        self.completed(f"{who}Message", content=[{"type": "text", "text": text}])
        if self.is_legacy:
            self.event(f"{who.lower()}_message", message=text)

    def call(self, is_last: bool) -> None:
        source, pick = self.source, self.source.random
        fresh, output, read = pick.randint(200, 4000), pick.randint(20, 1500), self.context
        self.context += fresh
        source.total.update(input=fresh, output=output, cache_write=0, cache_read=read, responses=1)
        usage = {
            "input_tokens": self.context,
            "cached_input_tokens": read,
            "cache_write_input_tokens": 0,
            "output_tokens": output,
            "reasoning_output_tokens": output // 3,
            "total_tokens": self.context + output,
        }
        self.spent.update(usage)
        hidden = pick.randbytes(int(500 * pick.lognormvariate(0, 0.8))).hex()
        self.item("reasoning", summary=[], content=None, encrypted_content=hidden)
        call, command = source.id("call"), f"cargo test case_{pick.randrange(999)}"
        if is_last:
            self.say("assistant", "Agent", source.text(500))
        else:
            arguments = json.dumps({"cmd": command})
            self.item("function_call", name="exec_command", arguments=arguments, call_id=call)
        if not self.is_legacy:
            ids = {"thread_id": self.id, "turn_id": self.turn_id, "session_id": self.id}
            counts = {"usage": usage, "turn_token_usage": usage, "thread_token_usage": self.spent}
            of = {"response_id": source.id("resp"), "model": self.model}
            self.add("token_usage_record", ids | of | counts)
        if not is_last:
            result = source.text(700, 1.5)
            self.completed(
                "CommandExecution",
                command=["/bin/bash", "-lc", command],
                status="completed",
                aggregated_output=result,
                exit_code=0,
            )
            self.item("function_call_output", call_id=call, output=result)
        self.count(usage)

    def count(self, usage: dict[str, int]) -> None:
        info = {"total_token_usage": self.spent, "last_token_usage": usage}
        limits: Json = {"limit_id": "codex"}
        for name, minutes in [("primary", 300), ("secondary", 10_080)]:
            past = int(self.now) % (minutes * 60)
            limits[name] = {
                "used_percent": float(past // minutes),
                "window_minutes": minutes,
                "resets_at": int(self.now) - past + minutes * 60,
            }
        self.event("token_count", info=info | {"model_context_window": WINDOW}, rate_limits=limits)

    def turn(self) -> None:
        self.now += self.source.random.uniform(10, 240)
        self.turn_id = self.new_id()
        turn = {"turn_id": self.turn_id, "started_at": int(self.now)}
        self.event("task_started", **turn, model_context_window=WINDOW)
        context = {"turn_id": self.turn_id, "cwd": self.cwd, "model": self.model}
        self.add("turn_context", context | {"permission_profile": self.source.text(1200, 0.1)})
        self.say("user", "User", self.source.text(200))
        for left in reversed(range(self.source.random.randint(1, 15))):
            self.call(is_last=left == 0)
        self.event("task_complete", **turn)
        if self.context > COMPACT_AT:
            self.add("compacted", {"message": self.source.text(4000, 0.3)})
            self.context = 12_000

    def save(self, sessions: Path) -> None:
        name = time.strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S", time.gmtime(self.began))
        self.source.save(sessions / f"{name}-{self.id}.jsonl", self.lines, self.now)


def write_session(source: Source, sessions: Path, size: float, days: int) -> None:
    longest = size / 100 + 3600
    main = Thread(source, time.time() - longest - source.random.uniform(0, days * 86400))
    while main.size < size:
        main.turn()
    main.save(sessions)
    if main.is_legacy and source.random.random() < 0.15:
        fork = Thread(source, main.now + 60, parent=main)
        fork.turn()
        fork.save(sessions)


if __name__ == "__main__":
    write_corpus(__doc__, ".codex/sessions", write_session)
