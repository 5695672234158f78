"""A person's home with real Claude Code in tmux, on a scripted subscription."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BIN, HOME, Log, spawn, until

LIMITS = "anthropic-ratelimit-unified"
PROMPT = "\u276f\u00a0"
RESET = int(time.time()) + 9000


def quota(used):
    """The headers of a response that leaves `used` percent of the 5-hour window spent."""
    return {
        f"{LIMITS}-status": "allowed",
        f"{LIMITS}-5h-utilization": used / 100,
        f"{LIMITS}-5h-reset": RESET,
        f"{LIMITS}-7d-utilization": 0.2,
        f"{LIMITS}-7d-reset": RESET + 300_000,
    }


def on(word, **reply):
    return {"when": word, "needs_tools": True, **reply}


def bash(command):
    return [{"name": "Bash", "input": {"command": command}}]


def is_a_subagents(request):
    return "x-claude-code-agent-id" in request["headers"]


class Desk:
    """A home with a repository, a model server and a tmux server of its own."""

    def __init__(self, test, replies, **settings):
        self.home = Path(tempfile.mkdtemp(dir=HOME))
        self.project = self.home / "shop"
        self.model = Log(f"{self.home.name}.jsonl")
        script, ready = self.home / "script.json", self.home / "port"
        script.write_text(json.dumps({"replies": replies, "headers": quota(10)}))
        flags = ["--port", "0", "--ready", ready, "--log", self.model.path]
        mock = spawn("mock.log", BIN / "mock-anthropic", script, *flags)
        test.addCleanup(lambda: (self.tmux("kill-server"), mock.kill(), mock.wait()))
        port = until("the model listens", lambda: ready.exists() and ready.read_text().strip())
        self.env = {
            **os.environ,
            "HOME": str(self.home),
            "TMUX_TMPDIR": str(self.home),
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_OAUTH_TOKEN": "made-up",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}",
        }
        (self.home / ".claude").mkdir()
        self.project.mkdir()
        (self.project / "cart.rs").write_text("one\n")
        for step in ["init -b main", "add .", "-c user.name=t -c user.email=t@t commit -m first"]:
            self.run("git", *step.split())
        projects = {str(self.project): {"hasTrustDialogAccepted": True}}
        first_run = {"hasCompletedOnboarding": True, "projects": projects}
        (self.home / ".claude.json").write_text(json.dumps(first_run))
        self.run("session-warden", "install", "claude", "--yes")
        for key, value in {"summary_model": "none", **settings}.items():
            self.run("session-warden", "config", "set", key, str(value))

    def run(self, *command, check=True):
        where = {"env": self.env, "cwd": self.project, "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, **where, capture_output=True, text=True, check=False)
        assert not check or done.returncode == 0, done
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.run("session-warden", *arguments, "--json"))

    def tmux(self, *arguments):
        return self.run("tmux", "-u", *arguments, check=False)

    def requests(self):
        """The requests of turns, which unlike those for a title offer tools."""
        return [entry for entry in self.model.read() if entry["body"].get("tools")]


class Terminal:
    """One Claude Code process in a detached tmux session."""

    def __init__(self, desk, name="work", flags=""):
        self.desk, self.name = desk, f"={name}:"
        command = f"exec claude --permission-mode manual {flags}"
        desk.tmux("new-session", "-d", "-s", name, "-x", "140", "-y", "50", command)
        self.pid = int(desk.tmux("display-message", "-p", "-t", self.name, "#{pane_pid}"))
        self.until_idle()
        self.until_shown("5h ")

    def entry(self):
        """What Claude Code's registry has of it."""
        try:
            return json.loads((self.desk.home / f".claude/sessions/{self.pid}.json").read_text())
        except (FileNotFoundError, ValueError):
            return {}

    @property
    def id(self):
        return until("it is registered", lambda: self.entry().get("sessionId"))

    def screen(self):
        return self.desk.tmux("capture-pane", "-p", "-t", self.name)

    def until(self, what, check):
        try:
            return until(what, check, 60)
        except AssertionError as late:
            raise AssertionError(f"{late}\n{self.screen()}") from None

    def until_shown(self, text):
        self.until(f"{text!r} is shown", lambda: text in self.screen())

    def until_idle(self):
        self.until("it is idle", lambda: self.entry().get("status") == "idle")

    def type(self, text):
        self.desk.tmux("send-keys", "-t", self.name, "-l", text)
        self.until_shown(PROMPT + text)

    def press(self, key):
        # An Enter that comes at once is taken for a part of a paste.
        time.sleep(0.5)
        self.desk.tmux("send-keys", "-t", self.name, key)

    def send(self, text):
        self.type(text)
        self.press("Enter")

    def requests(self):
        """Those of its main thread. A subagent's have the same session id."""
        own = self.id
        main = [r for r in self.desk.requests() if not is_a_subagents(r)]
        return [r for r in main if r["headers"]["x-claude-code-session-id"] == own]

    def sent(self):
        """The messages of its last request."""
        return json.dumps(self.requests()[-1]["body"]["messages"], ensure_ascii=False)

    def turn(self, text):
        """Sends a prompt, waits out the turn, and returns what the model was last sent."""
        before = len(self.requests())
        self.send(text)
        self.until("the model is asked", lambda: len(self.requests()) > before)
        self.until_idle()
        return self.sent()

    def clear(self):
        before = self.id
        self.send("/clear")
        self.until("a new session begins", lambda: self.id != before)

    def reboot(self):
        before = self.id
        self.send("/reboot")
        self.until("a new session begins", lambda: self.id != before)
        self.until_shown("has the last one's handoff")
