"""A real Hermes gateway between the mock model and a loopback IRC server."""

import contextlib
import importlib.util
import itertools
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import threading
import time
from pathlib import Path

from harness import BIN, HOME, LAB, START_SECONDS, Log, Supervised, ensure_sandbox, spawn, until

STATE = HOME / ".hermes-ada"
IS_NEW = os.environ["LAB_VERSION"] != "0.13.0"
MODEL = Log("hermes-requests.jsonl")

CONFIG = """\
# The operator's own comment.
model:
  default: mock-model  # the everyday one
  provider: custom
  base_url: http://127.0.0.1:18080/v1
  api_key: made-up-key
  context_length: 200000
# Without these Hermes downloads things in the middle of a turn.
security: {tirith_enabled: false, allow_lazy_installs: false}
# Or else it rewrites this file, without its comments, to note that it gave a tip.
onboarding:
  seen: {profile_build_offered: true, busy_input_prompt: true, tool_progress_prompt: true}
display: {show_reasoning: false}
approvals: {destructive_slash_confirm: false}
agent: {api_max_retries: 1}
compression: {protect_first_n: 1, protect_last_n: 2, threshold: 0.95}
# A background review follows every third turn.
memory: {nudge_interval: 3}
skills: {creation_nudge_interval: 0}
# It reaps any child that has ended, and a command that failed is then reported with exit code 0.
kanban: {dispatch_in_gateway: false}
platforms:
  irc:
    extra:
      allow_admin_from: [boss]
      group_allow_admin_from: [boss]
      user_allowed_commands: [new, compress, undo, stop, model]
plugins:
  enabled: [irc-platform]
"""
DOTENV = """\
API_SERVER_ENABLED=true
API_SERVER_KEY=made-up-api-key-0123456789abcdef
GATEWAY_ALLOW_ALL_USERS=true
IRC_SERVER=127.0.0.1
IRC_PORT=16667
IRC_USE_TLS=false
IRC_NICKNAME=bot
IRC_CHANNEL="#ops"
IRC_HOME_CHANNEL=home
"""


class Irc:
    """As much of a server as Hermes needs. It keeps what the bot says to each nick."""

    def __init__(self):
        self.server = socket.create_server(("127.0.0.1", 16667))
        self.bot, self.said = None, []
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            threading.Thread(target=self.talk, args=self.server.accept()[:1], daemon=True).start()

    def talk(self, connection):
        with connection, contextlib.suppress(OSError):
            for line in connection.makefile(encoding="utf-8"):
                if line.startswith("NICK"):
                    nick = line.split()[1]
                elif line.startswith("USER"):
                    connection.sendall(f":server 001 {nick} :welcome\r\n".encode())
                    # `hermes send` makes a connection of its own, under another nick.
                    self.bot = connection if nick == "bot" else self.bot
                elif line.startswith("PRIVMSG"):
                    self.said.append(line.strip().removeprefix("PRIVMSG ").split(" :", 1))
        if self.bot is connection:
            self.bot = None


def start_lab(script):
    """Starts the mocks. They end with the sandbox."""
    global irc, model_server
    ensure_sandbox()
    LAB.mkdir(exist_ok=True)
    STATE.mkdir()
    (STATE / "config.yaml").write_text(CONFIG)
    (STATE / ".env").write_text(DOTENV)
    if not IS_NEW:
        # That release ships its IRC adapter without the manifest that makes it a plugin.
        shipped = Path(importlib.util.find_spec("run_agent").origin).parent / "plugins"
        plugin = shutil.copytree(shipped / "platforms/irc", STATE / "plugins/irc-platform")
        (plugin / "plugin.yaml").write_text("name: irc-platform\nkind: platform\n")
    (HOME / "bin/systemctl").symlink_to(BIN / "mock-systemctl")
    (LAB / "hermes-script.json").write_text(json.dumps(script))
    arguments = ["--script", LAB / "hermes-script.json", "--log", MODEL.path]
    model_server = spawn("mock.log", BIN / "mock-openai", *arguments)
    irc = Irc()


def gateway_state():
    with contextlib.suppress(OSError, ValueError):
        return json.loads((STATE / "gateway_state.json").read_text())
    return {}


def gateway_pid():
    return int((LAB / "gateway.pid").read_text())


def until_ready():
    def is_ready():
        state = gateway_state()
        return irc.bot and (state.get("pid"), state["gateway_state"]) == (gateway_pid(), "running")

    until("the gateway is ready", lambda: gateway_state() and is_ready(), START_SECONDS)


def systemctl(verb):
    subprocess.run(["systemctl", "--user", verb, "hermes-ada-gateway"], check=True)
    if verb != "stop":
        until_ready()


def start_without_resuming():
    """After a stop that cut off any turn, Hermes would start one in every recently active chat."""
    (STATE / ".clean_shutdown").touch()
    systemctl("start")


def query(sql, *values):
    path = f"file:{STATE}/state.db?mode=ro"
    with contextlib.closing(sqlite3.connect(path, uri=True)) as database:
        return database.execute(sql, values).fetchall()


class Request:
    """What the model received."""

    def __init__(self, body):
        self.model, messages = body["model"], body["messages"]
        self.newest = json.dumps(messages[-1]["content"], ensure_ascii=False)
        self.text = json.dumps(messages, ensure_ascii=False)
        self.earlier_replies = sum(message["role"] == "assistant" for message in messages)


def requests(text):
    """The agent's own requests whose last message holds `text`."""
    bodies = [entry["request"] for entry in MODEL.read() if entry["request"].get("tools")]
    return [request for request in map(Request, bodies) if text in request.newest]


class Chat(Supervised):
    """A direct chat that no other test uses."""

    serial = itertools.count()

    def __init__(self, nick=None):
        self.agent, self.nick = "ada", nick or f"user{next(self.serial)}"
        self.key = f"agent:main:irc:dm:{self.nick}"

    def say(self, text):
        until_ready()
        irc.bot.sendall(f":{self.nick}!u@h PRIVMSG bot :{text}\r\n".encode())

    def replies(self):
        return [text for nick, text in irc.said if nick == self.nick]

    def ask(self, text="Go on."):
        """Sends a message, waits until it is answered, and returns the model's request for it."""
        before, label = len(self.replies()), f"(message {next(self.serial)})"
        self.say(f"{text} {label}")
        until(
            f"{self.key} answers {text}",
            lambda: requests(label) and any(r.startswith("ok") for r in self.replies()[before:]),
        )
        until("the turn ends", lambda: gateway_state().get("active_agents") == 0)
        time.sleep(0.6)  # The gateway takes a message that comes sooner for an interruption.
        return requests(label)[0]

    def command(self, text, confirmed_by=""):
        before = len(self.replies())
        self.say(text)
        until(text, lambda: any(confirmed_by in reply for reply in self.replies()[before:]))
        time.sleep(2)

    def session_id(self):
        return json.loads((STATE / "sessions/sessions.json").read_text())[self.key]["session_id"]
