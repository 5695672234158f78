"""The status line, the hooks and auto-rotation, inside real Claude Code."""

import json
import threading
import time
import unittest
from datetime import datetime
from pathlib import Path

from claude_lab import LIMITS, PROMPT, Desk, Terminal, bash, is_a_subagents, on, quota
from harness import LAB, ensure_sandbox, is_there, only_if_long, until

REPOSITORY = Path(__file__).parents[2]
NOTE = bash("session-warden note --next 'Round the VAT in cart.rs'")
NEXT = "Noted: Round the VAT in cart.rs"
BLOAT = {"cache_read_input_tokens": 120_000}
# A test has no minutes in which to measure a rate, so the used share decides.
BY_SHARE = {"burn_rate_seconds": 10}


def setUpModule():
    ensure_sandbox()
    LAB.mkdir()


def spawning(prompt):
    task = {"description": "Errand", "prompt": prompt, "run_in_background": False}
    return [{"name": "Agent", "input": task}]


class Walls(unittest.TestCase):
    def test_a_rising_quota_climbs_the_ladder_and_a_spawn_is_denied_at_land(self):
        desk = Desk(
            self,
            [
                on("USE-82", headers=quota(82)),
                on("USE-91", headers=quota(91)),
                on("SPAWN-1", tools=spawning("FIRST-ERRAND"), headers=quota(91)),
                on("FIRST-ERRAND", text="ERRAND-OVER", delay=20, headers=quota(91)),
                on("ERRAND-OVER", headers=quota(91)),
                on("USE-96", headers=quota(96)),
                on("SPAWN-2", tools=spawning("SECOND-ERRAND"), headers=quota(96)),
                on("do the most important part", headers=quota(96)),
                on("no next action is written down", headers=quota(96)),
                on("USE-99", headers=quota(99.5)),
            ],
            **BY_SHARE,
        )
        terminal = Terminal(desk)
        for prompt, shown in [("USE-82", "WATCH  ctx"), ("USE-91", "PREPARE  ctx")]:
            self.assertNotIn("session-warden WATCH", terminal.turn(prompt))
            terminal.until_shown(shown)
        terminal.send("SPAWN-1")
        terminal.until_shown("general-purpose · Errand · ")
        # It is idle for a moment between the subagent's end and the turn that hears of it.
        terminal.until("it hears of the errand", lambda: "ERRAND-OVER" in terminal.sent())
        terminal.until_idle()
        self.assertEqual(terminal.sent().count("session-warden PREPARE"), 1)

        terminal.turn("USE-96")
        terminal.until_shown("LAND  ctx")
        sent = terminal.turn("SPAWN-2")
        self.assertIn("config set spawn_gate off", sent)
        for said_once in ["then carry on in small steps", "no next action is written down"]:
            self.assertIn(said_once, sent)
        errands = [r for r in desk.requests() if is_a_subagents(r)]
        self.assertEqual(len(errands), 1)
        self.assertIn(
            r"FIRST-ERRAND\n\n[session-warden] A limit is near", json.dumps(errands[0]["body"])
        )
        terminal.turn("USE-99")
        terminal.until_shown("EMERGENCY  ctx")
        self.assertEqual(desk.json("walls")["shares"][0]["channel"], terminal.id)

    def test_a_429_is_a_hard_stop_until_its_reset(self):
        reset = int(time.time()) + 3600
        refusal = {
            f"{LIMITS}-status": "rejected",
            f"{LIMITS}-reset": reset,
            f"{LIMITS}-representative-claim": "five_hour",
            f"{LIMITS}-5h-reset": reset,
        }
        desk = Desk(self, [on("TOO-MUCH", status=429, headers=refusal, times=-1)])
        terminal = Terminal(desk)
        terminal.turn("TOO-MUCH")
        terminal.until_shown("HARD_STOPPED")
        self.assertEqual(datetime.fromisoformat(desk.json("wait")["resetsAt"]).timestamp(), reset)
        self.assertIn("TOO-MUCH", desk.json("resume")["text"])
        asked = len(desk.requests())
        terminal.send("/wait")
        terminal.until_shown("HARD_STOPPED: ")
        self.assertEqual(len(desk.requests()), asked)

    @only_if_long
    def test_claude_code_continues_by_itself_after_a_limit_that_we_landed_for(self):
        soon = int(time.time()) + 60
        reset = {f"{LIMITS}-reset": soon, f"{LIMITS}-5h-reset": soon}
        refusal = {
            **reset,
            f"{LIMITS}-status": "rejected",
            f"{LIMITS}-representative-claim": "five_hour",
        }
        replies = [
            on("USE-99", text="Nearly out.", headers={**quota(99), **reset}),
            on("Begin", headers={**quota(99), **reset}, tools=NOTE),
            on("Noted", status=429, headers=refusal),
            on("limit has reset", tools=bash("echo CARRIED-ON")),
            on("CARRIED-ON", text="FINISHED"),
        ]
        terminal = Terminal(Desk(self, replies, **BY_SHARE))
        terminal.turn("USE-99")
        terminal.until_shown("EMERGENCY")
        terminal.send("Begin")
        terminal.until_shown("Usage limit reached")
        until("it has continued", lambda: "FINISHED" in terminal.screen(), 300)


class Meter(unittest.TestCase):
    def test_the_dollars_are_those_that_claude_code_reports(self):
        big = {"input_tokens": 100_000, "output_tokens": 10_000}
        step = {"type": "message", "input_tokens": 50_000, "output_tokens": 5000}
        advice = {**step, "type": "advisor_message", "model": "claude-opus-5"}
        searches = {"server_tool_use": {"web_search_requests": 5}}
        hour = {"ephemeral_1h_input_tokens": 9000, "ephemeral_5m_input_tokens": 0}
        cached = {"cache_read_input_tokens": 70_000, "cache_creation_input_tokens": 9000}
        search = [{"name": "WebSearch", "input": {"query": "otters"}}]
        replies = [
            on("DEAR", tools=search, usage={**big, "speed": "fast", "inference_geo": "us"}),
            {"when": "Perform a web search", "usage": {**big, **searches, "inference_geo": "us"}},
            on("otters", tools=spawning("Count the holts."), usage={"inference_geo": "us"}),
            on("holts", usage={**cached, "cache_creation": hour, "inference_geo": "us"}),
            on("ADVISED", usage={**big, **searches, "iterations": [step, advice, step]}),
            on("LONG", usage={"input_tokens": 150_000}),
        ]
        desk = Desk(self, replies)

        def ask(prompt, model, *flags):
            flags = ["--output-format=json", "--allowedTools=WebSearch", "--model", model, *flags]
            return json.loads(desk.run("claude", "-p", prompt, *flags))

        first = ask("DEAR", "claude-opus-5-6")
        self.assertEqual(first["modelUsage"]["claude-opus-5-6"]["webSearchRequests"], 5)
        resumed = ask("ADVISED", "claude-sonnet-5-6", "--resume", first["session_id"])
        forked = ask("LONG", "claude-haiku-5-5", "--resume", first["session_id"], "--fork-session")
        for run in [first, resumed]:
            self.assertLess(run["total_cost_usd"], forked["total_cost_usd"], "it adds up the runs")
        ours = desk.json("burn")["totals"]["cost_usd"]
        self.assertAlmostEqual(ours, forked["total_cost_usd"], places=5)


class Handoffs(unittest.TestCase):
    def test_the_next_action_outlasts_a_compaction_and_a_reboot(self):
        summary = {"when": "Respond with TEXT ONLY", "text": "<summary>Some work.</summary>"}
        reboot = bash("session-warden note --next 'Ship the invoice'")
        desk = Desk(self, [summary, on("BEGIN", tools=NOTE), on("about to replace", tools=reboot)])
        # With the plugin too, nothing may be said twice.
        desk.run("claude", "plugin", "marketplace", "add", REPOSITORY)
        desk.run("claude", "plugin", "install", "session-warden@session-warden")
        terminal = Terminal(desk)
        terminal.turn("BEGIN")
        (desk.project / "cart.rs").write_text("two\n")
        terminal.send("/compact")
        terminal.until_shown("Compacted")
        terminal.until_idle()
        self.assertEqual(terminal.turn("Go on").count(NEXT), 1)
        checkpoint = desk.json("resume")["checkpoint"]
        desk.run("session-warden", "restore", checkpoint, "--to", "../restored")
        self.assertEqual(desk.run("cat", "../restored/cart.rs"), "two\n")

        terminal.reboot()
        terminal.clear()  # A person who is used to two steps loses nothing by this.
        sent = terminal.turn("Go on")
        self.assertEqual(sent.count("Noted: Ship the invoice"), 1)
        self.assertNotIn("Some work.</summary>", sent)

        terminal.clear()
        sent = terminal.turn("Something else")
        self.assertEqual(sent.count("To continue that work"), 1)
        self.assertNotIn("## Next action", sent)

    def test_reboot_is_one_step_in_tmux_and_leaves_a_draft_alone(self):
        reboot = bash("session-warden note --next 'Ship the invoice'")
        replies = [on("SLOWLY", tools=reboot, delay=3), on("about to replace", tools=reboot)]
        terminal = Terminal(Desk(self, replies))
        terminal.turn("Remember the walrus")
        terminal.reboot()
        sent = terminal.turn("Go on")
        self.assertEqual([sent.count(w) for w in ["Ship the invoice", "the walrus"]], [1, 1])

        session = terminal.id
        terminal.send("/reboot SLOWLY")
        terminal.until("the model is asked", lambda: "SLOWLY" in terminal.sent())
        terminal.type("half a thought")
        terminal.until_shown("We will type /clear")
        helpers = ["pgrep", "-f", "finish-reboot"]
        terminal.until("we give up", lambda: not terminal.desk.run(*helpers, check=False))
        self.assertEqual(terminal.id, session)
        self.assertRegex(terminal.screen(), "half a thought *\n")

    def test_tmux_shows_the_segments_of_the_session_in_its_pane(self):
        terminal = Terminal(Desk(self, []))
        terminal.turn("Hello")
        desk, command = terminal.desk, "session-warden statusline --segment ctx,5h --color tmux"
        desk.tmux("set", "-g", "status-right", f"#(cd #{{q:pane_current_path}} && {command})")
        desk.tmux("set", "-g", "status-interval", "1")
        # A second server shows the first one's bar in a pane, where it can be read.
        self.addCleanup(desk.tmux, "-L", "outer", "kill-server")
        desk.tmux("-L", "outer", "new-session", "-d", "-x", "140", "TMUX= tmux -u attach")
        bar = ["-L", "outer", "capture-pane", "-p"]
        terminal.until("the bar", lambda: "%  5h 10%" in desk.tmux(*bar).strip().split("\n")[-1])

    def test_the_plugin_is_valid_and_works_alone_and_the_mcp_tools_answer(self):
        note = [{"name": "mcp__warden__note", "input": {"next": "Round the VAT in cart.rs"}}]
        status = [{"name": "mcp__warden__status", "input": {}}]
        recall = [{"name": "mcp__warden__recall", "input": {"query": "the gate code"}}]
        replies = [on("BEGIN", tools=note), on("Noted in", tools=status), on("LOOK", tools=recall)]
        desk = Desk(self, replies)
        plugin = REPOSITORY / "crates/adapter-standalone/plugin"
        for folder in [REPOSITORY, plugin]:
            self.assertIn("Validation passed\n", desk.run("claude", "plugin", "validate", folder))
        desk.run("claude", "mcp", "add", "--scope=user", "warden", "--", "session-warden", "mcp")
        settings = desk.home / ".claude/settings.json"
        status_line = json.loads(settings.read_text())["statusLine"]
        desk.run("session-warden", "uninstall", "claude")
        self.assertFalse(settings.exists())
        settings.write_text(json.dumps({"statusLine": status_line}))

        terminal = Terminal(desk, flags=f"--plugin-dir {plugin} --allowedTools mcp__warden")
        self.assertIn("five_hour", terminal.turn("BEGIN. The gate code is 4471."))
        terminal.turn("/session-warden:reboot")
        terminal.clear()
        sent = terminal.turn("LOOK it up")
        self.assertEqual(sent.count(NEXT), 1)
        self.assertIn("The gate code is 4471.", sent.split("These are records")[1])

    def test_an_answer_and_a_refusal_are_handed_on_and_a_rewound_request_is_not(self):
        options = [{"label": label, "description": ""} for label in ["Half to even", "Half up"]]
        question = {"question": "Round how?", "header": "VAT", "multiSelect": False}
        ask = {
            "name": "AskUserQuestion",
            "input": {"questions": [{**question, "options": options}]},
        }
        desk = Desk(self, [on("ASK-ME", tools=[ask]), on("Half to even", tools=bash("touch db"))])
        terminal = Terminal(desk)
        terminal.send("ASK-ME")
        terminal.until_shown("Half up")
        terminal.press("Enter")
        terminal.until_shown("Do you want to proceed?")
        for key in ["Up", "Tab", "It is shared with QA", "Enter"]:
            terminal.press(key)
        terminal.until("the refusal is sent", lambda: "shared with QA" in terminal.sent())
        terminal.until_idle()
        terminal.turn("Drop the otter table")
        terminal.send("/rewind")
        terminal.until_shown("Rewind")
        for key in ["Up", "Enter", "Enter"]:
            terminal.press(key)
        terminal.until("it is taken back", lambda: "Rewind" not in terminal.screen())
        terminal.press("C-u")
        self.assertNotIn("otter", terminal.turn("Keep the heron table"))

        terminal.turn("/reboot then do the invoices")
        terminal.until_shown("wrote down no next step")
        terminal.clear()
        sent = terminal.turn("Go on")
        for said in ["Round how?", "Half to even", "shared with QA", "heron", "the invoices"]:
            self.assertIn(said, sent)
        self.assertNotIn("otter", sent + desk.run("session-warden", "recall", "otter table"))

    def test_on_a_read_only_disk_the_session_goes_on_and_sees_its_walls(self):
        desk = Desk(self, [on("BEGIN", tools=bash("echo begun"))])
        state = desk.home / ".local"
        desk.run("mount", "--bind", "-o", "ro", state, state)
        terminal = Terminal(desk)
        self.assertIn("begun", terminal.turn("BEGIN").rpartition("tool_result")[2])
        terminal.until_shown("5h ▓░░░░░░░░░ 10%")
        self.assertNotIn("hook error", terminal.screen())
        self.assertEqual(list(state.rglob("sensed.json")), [])


def type_behind(terminal, shown, text):
    give_up = time.monotonic() + 30
    while PROMPT + shown not in terminal.screen() and time.monotonic() < give_up:
        time.sleep(0.02)
    terminal.desk.tmux("send-keys", "-t", terminal.name, "-l", text)


class InTmux(unittest.TestCase):
    def test_auto_rotation_carries_on_and_leaves_a_draft_a_dialog_and_a_kept_session_alone(self):
        desk = Desk(
            self,
            [
                on("BEGIN", tools=NOTE),
                on("ASK-ME", tools=bash("touch approved"), usage=BLOAT),
                on("SWELL", usage=BLOAT, times=-1),
                on("is kept", usage=BLOAT),
            ],
            auto_rotate_percent=10,
            active_threshold_secs=0,
        )
        work, draft, dialog, kept = (
            Terminal(desk, name) for name in ["work", "draft", "dialog", "kept"]
        )
        work.turn("BEGIN")
        for terminal in [work, draft]:
            terminal.turn("SWELL")
        draft.type("half a thought")
        kept.turn("/keep")
        dialog.send("ASK-ME")
        dialog.until_shown("Do you want to proceed?")
        before = {terminal: terminal.id for terminal in [work, draft, dialog, kept]}
        self.assertEqual(desk.json("scan")["actions"], [], "it is off until it is asked for")
        rows = desk.run("session-warden", "status").splitlines()
        self.assertRegex(rows[1], r"^waiting +shop \(main\): .* tmux dialog:0\.0 ")
        self.assertEqual(desk.json("health", "draft:0.0")["channel"], before[draft])

        desk.run("session-warden", "config", "set", "auto_rotate", "on")
        actions = desk.json("scan")["actions"]
        self.assertEqual([(a["channel"], a["action"]) for a in actions], [(before[work], "rotate")])
        work.until("the new session is woken", lambda: desk.json("scan") and work.requests())
        self.assertIn(NEXT, work.sent())
        self.assertNotIn("OK", work.sent().replace("You: OK", ""))
        self.assertEqual([t for t, was in before.items() if t.id != was], [work])
        self.assertIn(PROMPT + "half a thought\n", draft.screen())
        self.assertIn("Do you want to proceed?", dialog.screen())
        self.assertFalse((desk.project / "approved").exists())

        draft.press("C-u")
        typist = threading.Thread(target=lambda: type_behind(draft, "/clear", " hello"))
        typist.start()
        desk.json("scan")
        typist.join()
        draft.until_shown(PROMPT + " hello\n")
        self.assertEqual(draft.id, before[draft])

        draft.press("C-u")
        draft.until("it is rotated", lambda: desk.json("scan") and draft.id != before[draft])
        self.assertEqual(len(work.requests()), 1)
        self.assertEqual(draft.requests(), [], "nothing was pending there")
        self.assertIn("SWELL", draft.turn("Go on"))

        self.assertEqual(desk.json("undo")["outcome"], "undone")
        self.assertEqual(draft.id, before[draft])
        self.assertRegex(draft.turn("Back again"), 'SWELL.*"role": "assistant".*Back again')
        self.assertEqual(desk.json("scan")["actions"], [], "it is not rotated again")
        self.assertNotIn("alert", [entry["action"] for entry in desk.json("history")["history"]])

    def test_reap_ends_what_was_left_only_when_told_to(self):
        desk = Desk(self, [], reap_protect="vip*")
        left, protected = Terminal(desk, "left"), Terminal(desk, "vip-1")
        left.turn("Fix the cart")
        session = left.id

        def reap(*flags):
            found = desk.json("reap", *flags)["sessions"]
            return {one["tmux"]: (one["spared"], one["ended"]) for one in found}

        self.assertEqual(reap(), {"left": (None, False), "vip-1": ("protected", False)})
        self.assertEqual(reap("--yes"), {"left": (None, True), "vip-1": ("protected", False)})
        left.until("it is gone", lambda: not is_there(left.pid))
        self.assertEqual(protected.entry()["status"], "idle")
        self.assertIn("Fix the cart", desk.json("resume", "--session", session)["text"])
