"""Real Codex, Gemini CLI and OpenCode on a person's desk, each with a scripted model server."""

import json
import socket
import subprocess
import time

from harness import BIN, Log, spawn, until

CODEX_CONFIG = """\
openai_base_url = "{url}/v1"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ apps = false, plugins = false, daemon_updates = false }}
tools.update_plan.enabled = true
tui.screen_reader_detection_done = true

[projects."{project}"]
trust_level = "trusted"
"""


class Tool:
    """A tool's model server. A subclass sets `server`, and points the tool at it in `set_up`."""

    def __init__(self, test, desk, rules):
        self.desk, self.log = desk, Log(f"{desk.home.name}-{self.server}.jsonl")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        script = desk.home / f"{self.server}.json"
        script.write_text(json.dumps([*self.side_rules, *rules]))
        flags = ["--port", str(port), "--script", script, "--log", self.log.path]
        mock = spawn("mock.log", BIN / self.server, *flags)
        test.addCleanup(lambda: (mock.kill(), mock.wait()))
        with socket.socket() as probe:
            until("the model listens", lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
        self.set_up(f"http://127.0.0.1:{port}")

    def write(self, path, text):
        (self.desk.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.desk.home / path).write_text(text)

    def turns(self):
        """The log's entries for the agent's own turns, without side calls such as for a title."""
        side = range(len(self.side_rules))
        return [entry for entry in self.log.read() if entry["rule"] not in side]

    def sent(self, index=-1):
        until("the model is asked", self.turns)
        return json.dumps(self.turns()[index]["request"], ensure_ascii=False)

    def metered(self):
        """The calls that `burn` counts for the tool."""
        groups = self.desk.json("burn", "--by", "agent")["groups"]
        return sum(group["calls"] for group in groups if group["runtime"] == self.runtime)

    def served(self):
        return sum(entry["status"] in (None, 200) for entry in self.turns())


class Codex(Tool):
    runtime, server = "codex", "mock-responses"
    side_rules = ({"match": "task title", "content": '{"title": "A title"}'},)

    def set_up(self, url):
        self.write(".codex/config.toml", CODEX_CONFIG.format(url=url, project=self.desk.project))
        login = ["codex", "login", "--with-api-key"]
        subprocess.run(login, input=b"made-up", env=self.desk.env, capture_output=True, check=True)


def script(source):
    """The call with which Codex's model runs the JavaScript `source`."""
    return [{"name": "exec", "namespace": "functions", "input": source}]


class Gemini(Tool):
    runtime, server = "gemini", "mock-gemini"
    side_rules = ({"tools": False, "content": "<state_snapshot>Short.</state_snapshot>"},)

    def set_up(self, url):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self.write(".gemini/settings.json", f"// Mine.\n{json.dumps(settings, indent=2)}\n")
        self.desk.env |= {
            "GEMINI_API_KEY": "made-up",
            "GEMINI_MODEL": "gemini-3.8-flash",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GOOGLE_GEMINI_BASE_URL": url,
        }


class OpenCode(Tool):
    runtime, server = "opencode", "mock-openai"
    side_rules = ({"tools": False, "content": "Short."},)

    def set_up(self, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "made-up"},
            "models": {"mock-model": {"limit": {"context": 200_000, "output": 8000}}},
        }
        settings = {"share": "disabled", "model": "mock/mock-model", "provider": {"mock": provider}}
        self.write(".config/opencode/opencode.json", json.dumps(settings))
        offline = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"]
        self.desk.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in offline}
        self.desk.env |= {"npm_config_offline": "true", "npm_config_fetch_retries": "0"}


class Window:
    """A command in a detached tmux session, with the variables that the desk has by now."""

    def __init__(self, desk, name, command):
        self.desk, self.name = desk, f"={name}:"
        variables = [f"-e{name}={value}" for name, value in desk.env.items()]
        size = ["-x", "140", "-y", "50"]
        desk.tmux("new-session", "-d", "-s", name, *size, *variables, f"{command}; sleep 600")

    def screen(self):
        return self.desk.tmux("capture-pane", "-p", "-t", self.name)

    def until(self, what, check):
        try:
            return until(what, check, 90)
        except AssertionError as late:
            raise AssertionError(f"{late}\n{self.screen()}") from None

    def until_shown(self, text):
        self.until(f"{text!r} is shown", lambda: text in self.screen())

    def press(self, *keys):
        for key in keys:
            # A key that comes at once is taken for a part of a paste.
            time.sleep(0.6)
            self.desk.tmux("send-keys", "-t", self.name, key)

    def send(self, text, answer=None):
        self.desk.tmux("send-keys", "-t", self.name, "-l", text)
        self.until_shown(text)
        self.press("Enter")
        if answer:
            self.until_shown(answer)
