"""A generated OpenClaw fleet with no gateway, which knows all that has happened in it."""

import collections
import fcntl
import json
import random
import time
from datetime import UTC, datetime

from harness import HOME

OWN_NOTES = "# Mine\n\nThe agent's own words.\n"


class Fleet:
    def __init__(self, chats, agents, seed=1):
        self.state, self.random = HOME / ".openclaw-load", random.Random(seed)
        self.chats = [(f"a{n % agents}", f"agent:a{n % agents}:chat{n}") for n in range(chats)]
        self.calls, self.output = 0, 0
        # The sessions that each chat has had, and the bytes of each.
        self.sessions, self.written = collections.defaultdict(list), collections.Counter()
        roster = [{"id": f"a{n}", "workspace": str(self.state / f"a{n}")} for n in range(agents)]
        for agent in roster:
            self.store(agent["id"]).parent.mkdir(parents=True)
            self.store(agent["id"]).write_text("{}")
            (self.state / agent["id"]).mkdir()
            (self.state / agent["id"] / "MEMORY.md").write_text(OWN_NOTES)
        self.store_lock = self.state / "session-warden/locks/store"
        self.store_lock.parent.mkdir(parents=True)
        config = {"gateway": {"port": 1}, "agents": {"list": roster}}
        (self.state / "openclaw.json").write_text(json.dumps(config))
        for chat in self.chats:
            self.turn(chat, f"Always sign as {chat[1]}.")

    def store(self, agent):
        return self.state / f"agents/{agent}/sessions/sessions.json"

    def entry(self, chat):
        """The store's entry for `chat`. A session that is new to us is noted."""
        agent, key = chat
        entry = json.loads(self.store(agent).read_text()).get(key, {"sessionId": key[6:]})
        entry["sessionId"] = entry["sessionId"].replace(":", "-")
        if entry["sessionId"] not in self.sessions[key]:
            self.sessions[key].append(entry["sessionId"])
        return entry

    def add(self, chat, role, text):
        """Appends a message to the chat's transcript, in two writes as a busy runtime would."""
        session = self.entry(chat)["sessionId"]
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        if role == "assistant":
            usage = {"input": 10, "output": self.random.randrange(1, 900), "cacheRead": 800}
            message |= {"usage": usage, "stopReason": "stop", "model": "claude-haiku-4-5"}
            self.calls, self.output = self.calls + 1, self.output + usage["output"]
        record = {"type": "message", "id": self.random.randbytes(8).hex(), "message": message}
        line = json.dumps(record | {"timestamp": datetime.now(UTC).isoformat()}).encode() + b"\n"
        with self.store(chat[0]).with_name(f"{session}.jsonl").open("ab", buffering=0) as file:
            self.written[session] += file.write(line[:50]) + file.write(line[50:])

    def turn(self, chat, prompt="Go on.", fails=False):
        self.add(chat, "user", prompt)
        if not fails:
            self.add(chat, "assistant", "Done. " * self.random.randrange(1, 200))
        store, (_, key) = self.store(chat[0]), chat
        change = {"status": "failed" if fails else "done", "updatedAt": int(time.time() * 1000)}
        change["lastRunError"] = "Prompt is too long" if fails else None
        # The warden edits the store because no gateway runs, and this write must not undo that.
        with self.store_lock.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            entries = json.loads(store.read_text()) | {key: self.entry(chat) | change}
            store.with_name("new").write_text(json.dumps(entries))
            store.with_name("new").rename(store)
