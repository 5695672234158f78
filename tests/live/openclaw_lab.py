"""A real OpenClaw gateway between the mock model and the mock Telegram, and ways to look at it."""

import contextlib
import itertools
import json
import os
import shutil
import sqlite3
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import registry_lab
from harness import (
    BIN,
    HOME,
    LAB,
    START_SECONDS,
    Log,
    Supervised,
    ensure_sandbox,
    spawn,
    until,
    warden,
)

STATE = HOME / ".openclaw"
MODEL_URL = "http://127.0.0.1:8787"
HAS_SQLITE = os.environ["LAB_VERSION"] != "2026.6.11"

# `alpha` runs on Claude Code, and the others on OpenClaw's own runner.
MODELS = {"alpha": "anthropic/claude-sonnet-4-6", "beta": "mock/big", "gamma": "mock/big"}
GROUPS = {"alpha": range(7001, 7050), "beta": range(8001, 8050), "gamma": range(9001, 9013)}
DIRECT_USER = 4343
# The owner, a guest with the ordinary tools, and one who is denied some. Others are guests too.
OWNER, GUEST, LIMITED_GUEST = 4242, 5001, 5002
# Only in these groups does a sender's policy hold.
POLICED = [8047, 8048, 8049]
# A suite can change these before it starts its gateway.
FALLBACKS = {}
OWNERS = [f"telegram:{OWNER}"]
LOGIN = {"ANTHROPIC_API_KEY": "made-up"}


def config(agents):
    roster = {
        agent: {"workspace": f"~/.openclaw/workspace-{agent}", "model": {"primary": MODELS[agent]}}
        for agent in agents
    }
    for agent, models in FALLBACKS.items():
        roster[agent]["model"]["fallbacks"] = models
    defaults = {
        "skipBootstrap": True,
        "heartbeat": {"every": "0m"},
        "models": {MODELS["alpha"]: {"agentRuntime": {"id": "claude-cli"}}, "mock/big": {}},
    }
    if HAS_SQLITE:
        defaults["systemAgent"] = {"agentId": "alpha"}
        section = {"ownership": "explicit", "entries": roster}
    else:
        section = {"list": [{"id": agent, **entry} for agent, entry in roster.items()]}
    peers = [(agent, "group", -group) for agent in agents for group in GROUPS[agent]]
    model = {"id": "big", "name": "big", "contextWindow": 200000, "maxTokens": 8192}
    model["input"] = ["text", "image"]
    models = [{**model, "id": name} for name in ["big", "small", "retired"]]
    provider = {"baseUrl": MODEL_URL, "apiKey": "made-up", "api": "anthropic-messages"}
    limits = {f"id:{LIMITED_GUEST}": {"deny": ["group:runtime", "write", "edit", "apply_patch"]}}
    groups = {f"-{n}": {"requireMention": False, "toolsBySender": limits} for n in POLICED}
    return {
        "gateway": {"mode": "local", "bind": "loopback", "auth": {"token": "${LAB_TOKEN}"}},
        "update": {"checkOnStart": False},
        "logging": {"file": str(LAB / "openclaw.log")},
        # With `full` the older gateway passes Claude Code a flag that root may not use.
        "tools": {"exec": {"security": "full" if HAS_SQLITE else "allowlist", "ask": "off"}},
        "session": {"resetByType": {"direct": {"mode": "idle", "idleMinutes": 1}}},
        "models": {
            "catalogRefresh" if HAS_SQLITE else "pricing": {"enabled": False},
            "providers": {"mock": {**provider, "models": models}},
        },
        "agents": {"defaults": defaults, **section},
        "channels": {
            "telegram": {
                "enabled": True,
                "botToken": "123456:made-up",
                "apiRoot": "http://127.0.0.1:8081",
                "dmPolicy": "allowlist",
                "allowFrom": ["4242", "4444", str(DIRECT_USER)],
                "groupPolicy": "open",
                "groups": {"*": {"requireMention": False}, **groups},
            }
        },
        "commands": {"ownerAllowFrom": OWNERS, "allowFrom": {"telegram": ["*"]}},
        "bindings": [
            {"agentId": agent, "match": {"channel": "telegram", "peer": {"kind": k, "id": str(n)}}}
            for agent, k, n in [*peers, ("beta", "direct", DIRECT_USER)]
        ]
        + [{"agentId": "alpha", "match": {"channel": "telegram"}}],
        "plugins": {"$include": "./plugins.json5"},
    }


PLUGINS = """// The operator's own comment.
{
  allow: ["anthropic", "telegram"],
  slots: { memory: "none" },
}
"""


def write_config(agents, discord=None):
    whole = config(agents)
    if discord:
        whole["channels"]["discord"] = discord
        whole["bindings"].append({"agentId": "beta", "match": {"channel": "discord"}})
    (STATE / "openclaw.json").write_text("// JSON5\n" + json.dumps(whole, indent=1))


def offer_discord():
    """The gateway installs the plugin of a configured channel when it starts."""
    peers = Path(shutil.which("openclaw")).parents[3]
    tarball = peers / f"openclaw-discord-{os.environ['LAB_VERSION']}.tgz"
    os.environ["npm_config_registry"] = registry_lab.serve(tarball)  # noqa: SIM112


def readiness():
    with contextlib.suppress(OSError):
        return json.load(urllib.request.urlopen("http://127.0.0.1:18789/readyz", timeout=5))
    return None


class Gateway:
    """The mocks and the gateway. They all end with the sandbox."""

    def __init__(self, script, with_plugin=False, discord=None):
        ensure_sandbox()
        for folder in [LAB, HOME / ".claude", *(STATE / f"workspace-{a}" for a in MODELS)]:
            folder.mkdir(parents=True)
        # The gateway strips ANTHROPIC_* from Claude Code's environment, so they go here.
        env = {
            "ANTHROPIC_BASE_URL": MODEL_URL,
            **LOGIN,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        hook = {"type": "command", "command": f'echo "$OPENCLAW_CLI" >>{LAB}/claude-starts'}
        settings = {"env": env, "hooks": {"SessionStart": [{"hooks": [hook]}]}}
        (HOME / ".claude/settings.json").write_text(json.dumps(settings))
        (STATE / ".env").write_text("LAB_TOKEN=made-up-token\n")
        (STATE / "plugins.json5").write_text(PLUGINS)
        write_config(MODELS, discord)
        if discord:
            offer_discord()
            (STATE / "plugins.json5").write_text(
                PLUGINS.replace('"telegram"', '"telegram", "discord"')
            )
        (LAB / "script.json").write_text(json.dumps(script))
        self.mocks = [
            spawn("mock.log", BIN / "mock-telegram", "--log", TELEGRAM.path),
            spawn("mock.log", BIN / "mock-anthropic", LAB / "script.json", "--log", MODEL.path),
        ]
        if with_plugin:
            assert warden("install", "openclaw").returncode == 0
        self.start()

    def start(self, **variables):
        quiet = {"OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_DISABLE_BONJOUR": "1", **variables}
        command = ["openclaw", "gateway", "run"]
        self.process = spawn("gateway.log", *command, AWS_EC2_METADATA_DISABLED="true", **quiet)
        until("the gateway is ready", lambda: self.process.poll() or readiness(), START_SECONDS)
        assert self.process.poll() is None, (LAB / "gateway.log").read_text()[-2000:]
        self.ready_at = time.monotonic()

    def stop(self):
        self.process.terminate()
        self.process.wait(120)

    def restart(self):
        """Asks it to, as a person would. `was_restarted` does not count that."""
        asked_at = time.monotonic()
        command = ["openclaw", "gateway", "restart", "--safe"]
        subprocess.run(command, check=True, capture_output=True)

        def is_back():
            now = readiness() or {}
            return now.get("ready") and now["uptimeMs"] / 1000 < time.monotonic() - asked_at

        until("the gateway is back", is_back, START_SECONDS)
        self.ready_at = time.monotonic()

    def was_restarted(self):
        uptime = until("the gateway is ready", readiness, START_SECONDS)["uptimeMs"] / 1000
        return uptime < time.monotonic() - self.ready_at - 1


MODEL, TELEGRAM = Log("requests.jsonl"), Log("telegram.jsonl")


class Request:
    """What the model received."""

    def __init__(self, entry):
        self.body, self.status = entry["body"], entry.get("status")
        self.usage = entry.get("usage")
        self.tools = {tool["name"] for tool in self.body.get("tools", [])}
        self.session = entry["headers"].get("x-claude-code-session-id")
        messages = self.body.get("messages", [])
        replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        self.earlier_replies = len(replies)
        self.newest = json.dumps(messages[replies[-1] + 1 if replies else 0 :], ensure_ascii=False)
        self.system = json.dumps(self.body.get("system"), ensure_ascii=False)
        self.text = self.system + json.dumps(messages, ensure_ascii=False)


def requests(text, with_tools=True):
    """The model requests whose newest input holds `text`. Only an agent's turn has tools."""
    entries = [entry for entry in MODEL.read() if bool(entry["body"].get("tools")) == with_tools]
    for entry in entries:
        entry.setdefault("request", None)
        entry["request"] = entry["request"] or Request(entry)
    return [entry["request"] for entry in entries if text in entry["request"].newest]


class Chat(Supervised):
    """A Telegram chat that no other test uses."""

    unused = {agent: iter(groups) for agent, groups in GROUPS.items()}  # noqa: RUF012
    serial = itertools.count()

    def __init__(self, agent, direct=None, group=None):
        self.agent, self.id = agent, direct or -(group or next(self.unused[agent]))
        self.key = f"agent:{agent}:" + ("main" if direct else f"telegram:group:{self.id}")

    def say(self, text, **more):
        form = urllib.parse.urlencode({"chat_id": self.id, "text": text, **more}).encode()
        urllib.request.urlopen("http://127.0.0.1:8081/control/say", form, timeout=10).close()

    def replies(self):
        sent = [call["params"] for call in TELEGRAM.read() if call["method"] == "sendMessage"]
        return [message["text"] for message in sent if int(message["chat_id"]) == self.id]

    def ask(self, text="Go on.", **more):
        """Sends a message, waits until it is answered, and returns the model's request for it."""
        before, label = len(self.replies()), f"(message {next(self.serial)})"
        self.say(f"{text} {label}", **more)
        until(f"{self.key} answers {text}", lambda: requests(label) and self.replies()[before:])
        until(f"{self.key} ends its turn", lambda: self.entry().get("status") != "running")
        return requests(label)[0]

    def entry(self):
        folder = STATE / "agents" / self.agent
        if HAS_SQLITE:
            rows = self.query("SELECT entry_json FROM session_nodes WHERE session_key = ?")
            return json.loads(rows[0][0]) if rows else {}
        store = folder / "sessions/sessions.json"
        return json.loads(store.read_text()).get(self.key, {}) if store.exists() else {}

    def query(self, sql):
        path = STATE / "agents" / self.agent / "agent/openclaw-agent.sqlite"
        if not path.exists():
            return []
        with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            # An agent's first turn creates the file, and its tables a moment later.
            tables = database.execute("SELECT 1 FROM sqlite_schema WHERE name = 'session_nodes'")
            return database.execute(sql, [self.key]).fetchall() if tables.fetchall() else []

    def generations(self):
        """A value that grows by one with each reset of a chat of this agent, as OpenClaw has it."""
        if not HAS_SQLITE:
            return len(list((STATE / "agents" / self.agent / "sessions").glob("*.jsonl.reset.*")))
        return self.query(
            "SELECT count(*) FROM transcript_events JOIN session_nodes "
            "ON session_id = current_session_id "
            """WHERE session_key = ? AND event_json LIKE '{"type":"reset"%'"""
        )[0][0]

    def has_failed(self):
        return self.entry().get("status") == "failed"


def ensure_plugin():
    """Installs the plugin, and returns once the gateway has it."""
    if json.loads(warden("install", "openclaw", "--json").stdout)["changes"]:
        probe = ["pause", "alpha", "--dry-run", "--json"]
        until("the plugin loads", lambda: not json.loads(warden(*probe).stdout)["cannotRefuse"])
        time.sleep(6)  # A turn that starts while the plugins reload can lose its reply.


def wakes(text):
    """The distinct wakes that the model received and that quote `text`."""
    found = [r.newest for tag in ["wake", "kept"] for r in requests(f"[session-warden {tag}-")]
    return {newest.rsplit("[session-warden ", 1)[1][:21] for newest in found if text in newest}
