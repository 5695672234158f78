"""`continue`, the hooks and the metering, with real Codex, Gemini CLI and OpenCode."""

import json
import time
import unittest

from claude_lab import LIMITS, Desk, Terminal, on
from harness import LAB, ensure_sandbox, only_if_long, until
from tools_lab import Codex, Gemini, OpenCode, Window, script

TASK = "Port the logger to structlog"
CORRECTION = "No, keep the old field names, and ignore @secret.txt please"
NEXT = "Next I will port the audit log"
CUT_OFF = "Go on with that one"
RESET = int(time.time()) + 3600
REFUSAL = {
    f"{LIMITS}-status": "rejected",
    f"{LIMITS}-representative-claim": "five_hour",
    f"{LIMITS}-reset": RESET,
    f"{LIMITS}-5h-reset": RESET,
}
USAGE_LIMIT = {
    "status": 429,
    "error": {"type": "usage_limit_reached", "resets_in": 900},
    "limits": {"primary": [100, 300, 900], "secondary": [42, 10080, 90_000]},
}
TAKING_OVER = "You are taking over"


def setUpModule():
    ensure_sandbox()
    LAB.mkdir()


def steps():
    """Rules that answer `Step-N now`. A handoff quotes earlier steps, so later ones come first."""
    # Gemini CLI keeps a compression only if it makes the chat shorter.
    filler = " ".join(map(str, range(1000, 1150)))
    rules = [{"match": f"Step-{n} now", "content": f"Answer-{n} {filler}"} for n in range(6, 0, -1)]
    return [{"match": "Hang now", "delay": 600}, *rules]


class Case(unittest.TestCase):
    def assert_has(self, text, *parts):
        for part in parts:
            self.assertIn(part, text)

    def state_of(self, desk, runtime):
        agents = [own for own in desk.json("status")["agents"] if own["runtime"] == runtime]
        return agents[0]["sessions"][0] if agents else {}


class Continuing(Case):
    def setUp(self):
        replies = [
            on(TAKING_OVER, text="CLAUDE-GOES-ON"),
            on(CUT_OFF, status=429, headers=REFUSAL),
            on("No, keep", text=f"The names stay. {NEXT}."),
        ]
        self.desk = Desk(self, replies)

    def stop_claude_code_at_a_limit(self):
        terminal = Terminal(self.desk)
        terminal.turn(TASK)
        terminal.turn(CORRECTION)
        terminal.send(CUT_OFF)
        terminal.until_shown("HARD_STOPPED")
        # The file comes only now, so that no tool has read it for the person's own prompt.
        (self.desk.project / "secret.txt").write_text("FILE-BODY\n")
        return terminal

    def assert_has_the_work(self, sent):
        self.assert_has(sent, TASK, "No, keep the old field names", NEXT, CUT_OFF)
        self.assertNotIn("FILE-BODY", sent)

    def test_work_goes_from_claude_code_to_codex_at_a_limit_and_back_at_the_next(self):
        desk = self.desk
        rules = [
            {"match": TAKING_OVER, "content": "The audit log is ported. CODEX-GOES-ON"},
            {"match": "Also the metrics", **USAGE_LIMIT},
        ]
        codex = Codex(self, desk, rules)
        self.stop_claude_code_at_a_limit().until_shown("session-warden continue --in codex")

        window = Window(desk, "codex", "session-warden continue --in codex")
        window.until_shown("CODEX-GOES-ON")
        self.assert_has_the_work(codex.sent(0))
        window.send("Also the metrics", "usage limit")
        until("the limit is recorded", lambda: self.state_of(desk, "codex")["status"] == "failed")
        self.assert_has(desk.run("session-warden", "wait"), "Codex: HARD_STOPPED", "resets in 1")
        self.assertEqual(codex.metered(), codex.served())

        Window(desk, "back", "session-warden continue --in claude").until_shown("CLAUDE-GOES-ON")
        sent = json.dumps(desk.requests()[-1]["body"]["messages"], ensure_ascii=False)
        self.assert_has_the_work(sent)
        self.assert_has(sent, "The audit log is ported", "Also the metrics")
        again = desk.json("continue", "--dry-run")
        self.assertEqual([again["from"], again["prompt"].count(TASK)], ["claude", 1])

    @only_if_long
    def test_work_goes_into_gemini_cli_and_opencode_with_and_without_a_terminal(self):
        desk = self.desk
        rules = [{"match": TAKING_OVER, "content": "IT-GOES-ON"}]
        tools = [kind(self, desk, rules) for kind in [Gemini, OpenCode, Codex]]
        stopped = self.stop_claude_code_at_a_limit().id
        for tool in tools:
            command = ["session-warden", "continue", "--session", stopped, "--in", tool.runtime]
            self.assertIn("IT-GOES-ON", desk.run(*command))
            Window(desk, tool.runtime, " ".join(command)).until_shown("IT-GOES-ON")
            for index in [0, -1]:
                self.assert_has_the_work(tool.sent(index))
            until("both calls are metered", lambda tool=tool: tool.metered() == 2)
            # The new session's own handoff carries the work on.
            again = desk.json("continue", "--dry-run")
            self.assertEqual(again["from"], tool.runtime)
            self.assert_has(again["prompt"], TASK, NEXT, "IT-GOES-ON")


@only_if_long
class Hooks(Case):
    def setUp(self):
        self.desk = Desk(self, [])

    def check(self, name):
        report = json.loads(self.desk.run("session-warden", "doctor", "--json", check=False))
        return next(check for check in report["checks"] if check["name"] == name)

    def test_codex_gets_its_work_back_after_a_compaction_and_a_clear_once_it_trusts_the_hooks(self):
        desk = self.desk
        escalated = {"cmd": "sleep 600", "sandbox_permissions": "require_escalated"}
        asking = json.dumps({**escalated, "justification": "May I?", "yield_time_ms": 30_000})
        rules = [
            {
                "match": "compaction_trigger",
                "items": [{"type": "compaction", "encrypted_content": "bW9jaw=="}],
            },
            {"match": "Wait-for-me", "tool_calls": script(f"await tools.exec_command({asking})")},
            *steps(),
        ]
        codex = Codex(self, desk, rules)
        desk.run("session-warden", "install", "codex")
        self.assertIn("not yet trusted", self.check("codex")["finding"])
        window = Window(desk, "codex", "codex")
        window.until_shown("Trust all")
        window.press("Down", "Enter")
        until("the trust is seen", lambda: self.check("codex")["status"] == "ok")

        window.send("Step-1 now", "Answer-1")
        window.send("Step-2 now", "Answer-2")
        window.press("Escape", "Escape", "Enter")
        window.until_shown("reverted")
        window.press("C-u")
        window.send("Step-3 now", "Answer-3")
        window.send("/compact", "ompacted")
        window.send("Step-4 now", "Answer-4")
        self.assert_has(codex.sent(), "has just been compacted", "You: Answer-1", "You: Answer-3")
        self.assertNotIn("Answer-2", codex.sent())

        window.send("/clear")
        window.until("it is cleared", lambda: "Answer-4" not in window.screen())
        window.send("Step-5 now", "Answer-5")
        self.assert_has(codex.sent(), "You: Answer-1", "You: Answer-4")
        window.send("/new", "Where should the new conversation run?")
        window.press("Enter")
        window.until("it is new", lambda: "Answer-5" not in window.screen())
        window.send("Step-6 now", "Answer-6")
        self.assertNotIn("Answer-5", codex.sent())

        window.send("Wait-for-me", "May I?")
        until("it waits", lambda: self.state_of(desk, "codex")["waitingFor"])
        window.press("Enter")
        until("it works", lambda: not self.state_of(desk, "codex")["waitingFor"])
        state = self.state_of(desk, "codex")
        self.assertEqual([state["status"], bool(state["pid"])], ["running", True])
        self.assertEqual(codex.metered(), codex.served())

    def gets_its_work_back(self, tool, command, ready, compaction, clear):
        desk = self.desk
        desk.run("session-warden", "install", tool.runtime)
        self.assertEqual(self.check(tool.runtime)["status"], "ok")
        window = Window(desk, tool.runtime, command)
        window.until_shown(ready)
        for n in [1, 2, 3]:
            window.send(f"Step-{n} now", f"Answer-{n}")
        self.assertNotIn("It is a record", tool.sent())
        window.send(compaction)
        window.until("it is compacted", lambda: self.state_of(desk, tool.runtime)["compactions"])
        for n in [4, 5]:
            window.send(f"Step-{n} now", f"Answer-{n}")
            self.assert_has(tool.sent(), "You: Answer-1")
            self.assertEqual(tool.sent().count("has just been compacted"), 1)

        desk.run("session-warden", "seal")
        window.send(clear)
        window.until("it is cleared", lambda: "Answer-5" not in window.screen())
        window.send("Step-6 now", "Answer-6")
        self.assert_has(tool.sent(), "You: Answer-1", "You: Answer-5")
        window.send("Hang now")
        until("it is busy", lambda: self.state_of(desk, tool.runtime)["status"] == "running")
        desk.tmux("kill-server")
        until("it is over", lambda: self.state_of(desk, tool.runtime)["status"] == "killed")

    def test_gemini_cli_gets_its_work_back_after_a_compression_and_a_sealed_clear(self):
        rules = [{**rule, "usage": {"prompt": 90_000, "output": 400}} for rule in steps()]
        gemini = Gemini(self, self.desk, rules)
        self.gets_its_work_back(gemini, "gemini", "Type your message", "/compress", "/clear")

    def test_opencode_gets_its_work_back_after_a_compaction_and_a_sealed_clear(self):
        opencode = OpenCode(self, self.desk, steps())
        self.gets_its_work_back(opencode, "opencode", "Ask anything", "/compact", "/new")
