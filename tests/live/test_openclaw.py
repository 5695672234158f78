"""What the model server received is the proof. The tests share one gateway, and run in order."""

import hashlib
import json
import os
import subprocess
import time
import unittest
from pathlib import Path

import openclaw_lab as lab
from harness import (
    HOME,
    IS_LONG,
    SETTINGS,
    daemon,
    files_with,
    only_if_long,
    sessions,
    spawn,
    status_of,
    until,
    warden,
)
from openclaw_lab import Chat, ensure_plugin, requests, wakes
from openclaw_script import (
    AGENTS,
    ALPHA_OR_BOTH,
    BETA_OR_BOTH,
    GUEST_SAYS,
    KNOWS,
    SCRIPT,
    SUMMARY_REQUEST,
)

STEPS = ["SaveState", "Archive", "Summarise", "Remember", "Reset", "Sweep", "Restart", "Recover"]
# Each step takes long, so the short form tries only those that call the gateway.
STEPS = STEPS if IS_LONG else ["Reset", "Recover"]
# The newer gateway offers Claude Code one tool only in a turn that a channel starts. The older one
# records no sender, so its replays have a guest's tools.
NOT_IN_A_REPLAY = {
    f"mcp__openclaw__{tool}"
    for tool in (["transcripts"] if lab.HAS_SQLITE else ["cron", "nodes", "gateway"])
}
HANDOFF = "Handoff from your previous session"


def setUpModule():
    global gateway
    lab.OWNERS = []  # Most operators name none.
    gateway = lab.Gateway(SCRIPT)


class A_WithoutThePlugin(unittest.TestCase):
    def test_the_handoff_travels_in_a_silent_wake_and_the_chat_does_not_jam(self):
        with daemon():
            for agent in BETA_OR_BOTH:
                with self.subTest(agent):
                    chat, rule = Chat(agent), f"Always sign as Plain-{agent}."
                    chat.ask(rule)
                    self.assertEqual(chat.rotate().returncode, 0)
                    until("the wake ends", lambda c=chat: c.entry().get("status") == "done")
                    self.assertEqual((len(wakes(rule)), chat.replies()), (1, ["OK"]))
                    for _ in range(3):
                        request = chat.ask()
                        self.assertIn("flux capacitor", request.text)
                        self.assertIn(rule, request.text)


class B_WithThePlugin(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        ensure_plugin()
        if not lab.HAS_SQLITE:  # Its channels get a new plugin's tool only after a restart.
            gateway.restart()

        # These take minutes to come about, so they start now and are looked at last.
        cls.limited = [Chat(agent) for agent in AGENTS]
        for chat in cls.limited:
            chat.say(f"LIMITED {chat.agent}")
        cls.lapsing = Chat("beta", direct=lab.DIRECT_USER)
        cls.lapsing.ask("Never forget the lapsing rule.")
        cls.lapses_at = time.monotonic() + 65

    def test_a_chat_over_its_limit_is_rotated_and_no_other_is_touched(self):
        with daemon():
            for agent in AGENTS:
                with self.subTest(agent):
                    chat, other, rule = Chat(agent), Chat(agent), f"Always sign as Secret-{agent}."
                    other.ask("The other chat begins.")
                    other.ask()
                    before = other.entry()
                    chat.ask(f"ancient-{agent}. {rule}")
                    chat.ask("Now use a tool." if agent == "alpha" else "Go on.")
                    chat.ask(f"BLOAT-{agent}")
                    self.assertEqual(chat.until_rotated()["reason"], "tokens")

                    turns = [chat.ask() for _ in range(3)]
                    self.assertEqual(turns[0].earlier_replies, 0)
                    shown = {r.system.split(HANDOFF)[1].split("Archived conv")[0] for r in turns}
                    self.assertEqual(len(shown), 1, "a text that changes would break the cache")
                    for request in turns:
                        for expected in [HANDOFF, rule, "flux capacitor", "Archived conversation"]:
                            self.assertIn(expected, request.system)
                        self.assertIn(f"You: OLD-HISTORY-{agent}", request.system)
                        self.assertEqual(request.text.count(f"OLD-HISTORY-{agent}"), 1)
                        self.assertEqual("no-such-folder" in request.system, agent == "alpha")
                    self.assertEqual((len(chat.history("rotate")), chat.history("wake")), (1, []))

                    for request in [other.ask(), Chat(agent).ask()]:
                        self.assertNotIn(f"Secret-{agent}", request.text)
                        self.assertNotIn(HANDOFF, request.text)
                    self.assertIn("The other chat begins.", other.ask().text)
                    for field in ["sessionId", "cliSessionIds"]:
                        self.assertEqual(other.entry().get(field), before.get(field))
        self.assertFalse(gateway.was_restarted())

    def test_warden_is_off_while_the_gateway_names_no_owner(self):
        chat = Chat("beta")
        chat.say("/warden pause", is_command=1)
        (reply,) = until("the refusal", chat.replies)
        self.assertRegex(reply, "requires gateway scope|names no owner")
        self.assertEqual(json.loads(warden("status", "--json").stdout)["pauses"], [])

    def test_a_fact_outlasts_three_rotations_and_only_its_own_chat_can_look_it_up(self):
        def found(chat, asker):
            word = f"LOOK-UP-{chat.agent}-{asker}"
            chat.ask(word)
            return [r for r in requests("tool_result") if word in r.text][-1].newest

        for agent in BETA_OR_BOTH:
            with self.subTest(agent):
                chat, fact = Chat(agent, group=KNOWS[agent]), f"The gate code is {agent}-4471."
                for message in [fact, "How is the weather?", "What is for lunch?"]:
                    chat.ask(message)
                    self.assertEqual(chat.rotate(summary_model="none").returncode, 0)
                request = chat.ask()
                self.assertEqual(request.earlier_replies, 0)
                for expected in [fact, "chat_recall"]:
                    self.assertIn(expected, request.system)
                self.assertIn(fact, found(chat, "own"))
                pried = found(Chat(agent), "other")
                self.assertRegex(pried, "Nothing was found|These are records")
                self.assertNotIn("4471", pried)

    @only_if_long
    @unittest.skipUnless(lab.HAS_SQLITE, "the test reads the newer gateway's database")
    def test_a_goal_is_open_work_and_what_was_rewound_is_gone(self):
        chat = Chat("beta")
        chat.ask("Keep the heron table.")
        chat.ask("Drop the otter table.")
        ((entry,),) = chat.query(
            "SELECT event_json ->> 'id' FROM transcript_events JOIN session_nodes "
            "ON session_id = current_session_id WHERE session_key = ? "
            "AND event_json ->> '$.message.role' = 'user' AND event_json LIKE '%otter%'"
        )
        params = json.dumps({"sessionKey": chat.key, "entryId": entry})
        rewind = ["openclaw", "gateway", "call", "sessions.rewind", "--params", params]
        subprocess.run(rewind, check=True, capture_output=True)
        chat.say("/goal Get the import green")
        until("the goal is set", lambda: chat.entry().get("goal") and chat.replies()[2:])
        until("the turn ends", lambda: chat.entry().get("status") != "running")

        handoff = warden("handoff", "beta", "--channel", chat.key, "--dry-run").stdout
        self.assertRegex(handoff, r"\[o-\w+\] .*Get the import green")
        for text in [handoff, warden("recall", "heron otter", "--channel", chat.key).stdout]:
            self.assertEqual((text.count("Keep the heron"), text.count("Drop the otter")), (1, 0))

    def test_a_failed_turn_gets_one_rotation_and_one_wake(self):
        with daemon():
            for agent in ALPHA_OR_BOTH:
                with self.subTest(agent):
                    chat, message = Chat(agent), f"FAILS: where is parcel {agent}-17?"
                    tools = chat.ask().tools
                    chat.say(message)
                    until("the reply lands", lambda c=chat: "RECOVERED" in c.replies())
                    wake = requests("[session-warden wake-")[-1]
                    self.assertRegex(wake.newest, r'("|\] |\\n)INCOMPLETE: the last turn failed')
                    self.assertIn(f"> {message}", wake.newest)
                    self.assertEqual(wake.earlier_replies, 0)
                    self.assertLessEqual(wake.tools, tools)
                    self.assertLessEqual(tools - wake.tools, NOT_IN_A_REPLAY)

                    handoff = Path(chat.until_rotated()["archive"]) / "handoff.md"
                    until("the summary is added", lambda h=handoff: "flux" in h.read_text())
                    time.sleep(8)
                    self.assertEqual([r["reason"] for r in chat.history("rotate")], ["failed"])
                    self.assertEqual((len(wakes(message)), len(chat.history("wake"))), (1, 1))
                    self.assertEqual(chat.replies().count("RECOVERED"), 1)

    @only_if_long
    def test_a_message_that_always_fails_is_replayed_once(self):
        chats = [Chat(agent) for agent in BETA_OR_BOTH]
        with daemon():
            for chat in chats:
                chat.say(f"POISON for {chat.agent}")
            for chat in chats:
                chat.until_rotated(times=2)
            time.sleep(15)
        for chat in chats:
            with self.subTest(chat.agent):
                self.assertEqual(len(chat.history("rotate")), 2)
                self.assertEqual(len(wakes(f"POISON for {chat.agent}")), 1)
                (alert,) = chat.history("alert")
                kept = Path(alert["evidence"].split()[-1]).read_text()
                self.assertIn(f"POISON for {chat.agent}", kept)
                self.assertNotIn("POISON", chat.ask().system)

    def test_a_message_that_arrives_during_a_rotation_is_answered(self):
        with daemon():
            for agent in BETA_OR_BOTH:
                with self.subTest(agent):
                    chat = Chat(agent)
                    chat.ask(f"SLOW-SUMMARY SWELL-{agent}")
                    until("the summary begins", lambda a=agent: requests(f"SWELL-{a}", False))
                    self.assertEqual(chat.history("rotate"), [])
                    self.assertIn(f"SWELL-{agent}", chat.ask("Are you there?").text)
                    until("the rotation gives way", lambda c=chat: c.history("cancel"))
                    self.assertEqual(chat.replies(), ["OK", "OK"])

    @only_if_long
    def test_a_new_from_a_person_ends_the_handoff(self):
        for agent, command in zip(AGENTS, ["/reset", "/new"], strict=True):
            with self.subTest(agent):
                chat = Chat(agent)
                chat.ask()
                chat.rotate()
                self.assertIn(HANDOFF, chat.ask().system)
                chat.say(command)
                until("the reset is confirmed", lambda c=chat: c.replies()[2:])
                self.assertNotIn(HANDOFF, chat.ask().system)

    def test_a_lost_claude_transcript_gets_the_synced_handoff_or_is_restored(self):
        chat = Chat("alpha")
        chat.ask("Never lose the thread.")
        warden("scan", "--agent", "alpha", max_tokens=0, failed_grace_seconds=3600)
        session = chat.entry()["cliSessionIds"]["claude-cli"]
        (transcript,) = (lab.HOME / ".claude/projects").glob(f"*/{session}.jsonl")
        transcript.unlink()
        # The newer gateway fails the first message after such a loss.
        if lab.HAS_SQLITE:
            chat.say("Hello?")
            until("the turn ends", lambda: chat.replies()[1:] or chat.has_failed())
        self.assertIn("Never lose the thread.", chat.ask().system)

        chat.ask("Remember the password swordfish.")
        session = chat.entry()["cliSessionIds"]["claude-cli"]
        chat.rotate()
        transcript.with_stem(session).unlink()
        self.assertIn(f"claude --resume {session}", warden("restore", session).stdout)
        resume = ["claude", "-p", "--resume", session, "after the restore"]
        env = {**os.environ, "OPENCLAW_CLI": "test"}
        subprocess.run(resume, env=env, cwd=lab.LAB, check=True, capture_output=True, input="")
        self.assertIn("swordfish", requests("after the restore")[-1].text)

    @only_if_long
    def test_a_retired_agent_is_never_woken(self):
        chat = Chat("gamma")
        chat.say("FAILS in retirement")
        until("the turn fails", chat.has_failed)
        lab.write_config(AGENTS)
        with daemon():
            time.sleep(15)
        self.assertEqual(chat.rotate().returncode, 1)
        self.assertEqual(chat.history("rotate"), [])
        self.assertEqual(wakes("in retirement"), set())
        self.assertEqual(json.loads(warden("status", "--json").stdout)["undeclared"], ["gamma"])

    def test_killed_at_each_step_a_rotation_still_ends_whole(self):
        quick = {"summary_model": "none", "failed_grace_seconds": 3600, "scan_agents": "beta"}
        quick["share_handoffs"] = "on"
        chats = {f"{when}-{step}": Chat("beta") for step in STEPS for when in ["Before", "After"]}
        for point, chat in chats.items():
            chat.say(f"FAILS at {point}.")
            until("the error is posted", chat.replies)
        for point, chat in chats.items():
            with self.subTest(point):
                message = f"FAILS at {point}."
                until("the turn fails", chat.has_failed)
                before = chat.generations()
                self.assertEqual(chat.rotate(crash_at=point, **quick).returncode, -6)
                until(
                    "the reply lands",
                    lambda c=chat: warden("scan", **quick) and "RECOVERED" in c.replies(),
                )
                warden("scan", **quick)

                self.assertEqual(chat.generations(), before + 1)
                self.assertEqual(len(wakes(message)), 1)
                self.assertEqual(chat.replies().count("RECOVERED"), 1)
                (rotation,) = chat.history("rotate")
                unpacked = lab.LAB / point
                restored = warden("restore", rotation["archive"], "--to", unpacked)
                self.assertEqual(restored.returncode, 0)
                self.assertIn(message, (unpacked / "openclaw.jsonl").read_text())
                context = (lab.STATE / "workspace-beta/CONTEXT.md").read_text()
                self.assertEqual(context.count(f"Channel: {chat.key}_"), 1)
        # The workspace held only our files, and OpenClaw must still accept it without them.
        warden("scan", "--agent", "beta")
        self.assertFalse((lab.STATE / "workspace-beta/CONTEXT.md").exists())
        Chat("beta").ask()

    def test_by_default_a_word_stays_with_its_chat_its_provider_and_our_state(self):
        chats = {f"planted-{agent}-word": Chat(agent) for agent in AGENTS}
        for word, chat in chats.items():
            chat.ask(f"Remember {word}.")
        warden("scan", summary_model=None)
        for word, chat in chats.items():
            self.assertEqual(chat.rotate(summary_model=None).returncode, 0)
            self.assertRegex(chat.ask().system, f"flux capacitor.*{word}")
            self.assertNotIn(word, Chat(chat.agent).ask().text)
            (summary,) = [r for r in requests(word, False) if SUMMARY_REQUEST in r.text]
            # Claude Code's login is in its settings here, which the gateway's call leaves out. So
            # our own `claude` writes alpha's summary, on the same provider.
            model = {"alpha": SETTINGS["summary_model"], "beta": "big"}[chat.agent]
            self.assertEqual(summary.body["model"], model)
            counts = ["input_tokens", "output_tokens", "cache_read_input_tokens"]
            self.assertEqual(chat.last_summary_call(), (model, *map(summary.usage.get, counts)))
            own = [lab.STATE / "agents", lab.STATE / "state", lab.STATE / "session-warden/chats"]
            found = files_with(word, *own)
            transcripts = (HOME / ".claude/projects").glob("*/*.jsonl")
            self.assertEqual(set(found) - set(transcripts), set())

    @only_if_long
    def test_the_agent_can_save_its_state_first(self):
        for agent in ALPHA_OR_BOTH if lab.HAS_SQLITE else ["beta"]:
            with self.subTest(agent):
                chat = Chat(agent)
                chat.ask(f"Only this session knows {agent}.")
                self.assertEqual(chat.rotate(save_state_turn=1, graceful_timeout=60).returncode, 0)
                turn = requests("[session-warden save-")[-1]
                self.assertIn(f"Only this session knows {agent}.", turn.text)
                self.assertEqual((turn.earlier_replies, chat.replies()), (1, ["OK"]))

    @only_if_long
    def test_the_command_is_the_fallback_for_the_websocket(self):
        chat, key = Chat("beta"), lab.STATE / "session-warden/device.key"
        chat.ask()
        key.rename(key.with_suffix(".aside"))
        key.mkdir()
        self.addCleanup(lambda: (key.rmdir(), key.with_suffix(".aside").rename(key)))
        rotated = chat.rotate()
        self.assertEqual(rotated.returncode, 0, rotated.stderr)
        self.assertIn(HANDOFF, chat.ask().system)

    def test_the_summary_call_is_isolated_and_can_go_to_the_api(self):
        (lab.LAB / "private.txt").write_text("PRIVATE-FILE")
        api = {"anthropic_api_key": "made-up", "anthropic_base_url": lab.MODEL_URL}
        for provider in ["claude", "api"]:
            with self.subTest(provider):
                chat, key = Chat("beta"), "sk-ant-" + hashlib.sha256(b"made up").hexdigest()
                chat.ask(f"Via {provider}: see @{lab.LAB}/private.txt and {key}")
                transcripts = set((lab.HOME / ".claude/projects").glob("*/*.jsonl"))
                self.assertEqual(chat.rotate(summary_provider=provider, **api).returncode, 0)

                (call,) = requests(f"{GUEST_SAYS} Via {provider}", with_tools=False)
                self.assertNotIn("PRIVATE-FILE", call.text)
                self.assertNotIn(key, call.text)
                self.assertEqual(
                    set((lab.HOME / ".claude/projects").glob("*/*.jsonl")), transcripts
                )
                self.assertIn("flux capacitor", chat.ask().system)
        starts = (lab.LAB / "claude-starts").read_text().splitlines()
        self.assertTrue(
            starts and all(starts), "the user's hook ran for the gateway, and not for us"
        )

    def test_when_the_runtime_resets_a_chat_it_gets_the_synced_handoff(self):
        warden("scan", "--agent", "beta", max_tokens=0, failed_grace_seconds=3600)
        time.sleep(max(0, self.lapses_at - time.monotonic()))
        self.assertIn("Never forget the lapsing rule.", self.lapsing.ask().system)
        self.assertEqual(self.lapsing.history("rotate"), [])

    def test_with_a_rate_limit_the_session_is_kept_and_retried_later(self):
        # The answers in the other tests' chats have shown that the limit has passed.
        with daemon(outside_retry_seconds=5):
            for chat in self.limited:
                until("the retry is answered", lambda c=chat: "RECOVERED" in c.replies(), 240)
        for chat in self.limited:
            # Another test edits the gateway's config, and the reload can end a wake before it
            # reaches the model. That wake is sent again, so it is the answers that are counted.
            self.assertEqual((chat.history("rotate"), chat.replies().count("RECOVERED")), ([], 1))
            self.assertTrue(chat.history("wake"))


class C_BesideTheGateway(unittest.TestCase):
    def test_burn_counts_what_the_model_served_across_a_rotation(self):
        counts = ["input_tokens", "output_tokens", "cache_read_input_tokens"]
        for chat in map(Chat, AGENTS):
            served = []
            for turn in [1, 2, 3]:
                served.append(chat.ask().usage)
                # After each turn, because the older gateway may drop a Claude session at the next.
                sums = [sum(usage[count] for usage in served) for count in counts]
                self.assertEqual(chat.metered(), [turn, *sums], chat.key)
                if turn == 1:
                    self.assertEqual(chat.rotate().returncode, 0)

    def test_claude_code_on_its_own_is_observed_and_the_gateways_is_not_listed_twice(self):
        Chat("alpha").ask()
        command = ["claude", "-p", "--model", "claude-sonnet-4-5", "PONDER-alone"]
        process = spawn("claude.log", "env", "-C", lab.HOME, *command, OPENCLAW_CLI="test")
        until("the turn starts", lambda: requests("PONDER-alone"))
        (own,) = [session for session in sessions("--all") if session["runtime"] == "standalone"]
        self.assertEqual(
            [own["agent"], own["status"], own["pid"]], ["home", "running", process.pid]
        )
        self.assertEqual(process.wait(60), 0)

        warden("scan", "--agent", "home", active_threshold_secs=0)
        own = status_of(own["channel"])
        self.assertEqual([own["status"], own["level"], own["pid"]], ["ended", "YELLOW", None])
        self.assertEqual(
            json.loads(warden("history", "--json", "--agent", "home").stdout)["history"], []
        )

    def test_model_switch_waits_saves_and_takes_effect_on_the_next_turn(self):
        ensure_plugin()
        for agent in ALPHA_OR_BOTH:
            with self.subTest(agent):
                model = {"alpha": "anthropic/claude-opus-4-6", "beta": "mock/small"}[agent]
                chat, rule = Chat(agent), f"Always keep the thread of {agent}."
                chat.ask(rule)
                chat.say(f"PONDER-{agent}")
                until("the turn starts", lambda a=agent: requests(f"PONDER-{a}"))
                switched = warden("model-switch", agent, model, "--json", summary_model="none")
                self.assertEqual(switched.returncode, 0, switched.stderr)
                saved = {made["channel"]: made for made in json.loads(switched.stdout)["handoffs"]}
                self.assertIn(rule, saved[chat.key]["text"])
                self.assertNotIn("INCOMPLETE", saved[chat.key]["text"])
                self.assertTrue((lab.STATE / "openclaw.json").read_text().startswith("// JSON5"))

                time.sleep(6)  # The gateway watches its config, and is not told.
                request = chat.ask()
                self.assertEqual(request.body["model"], model.split("/")[1])
                self.assertIn(f"was changed from {lab.MODELS[agent]} to {model}", request.text)
                self.assertIn(rule, request.text)
        self.assertEqual(gateway.was_restarted(), not lab.HAS_SQLITE)


class D_WithTheGatewayDown(unittest.TestCase):
    def test_json_is_edited_and_sqlite_waits(self):
        warden("install", "openclaw")
        chat = Chat("alpha")
        chat.ask("Always survive an outage.")
        gateway.stop()
        before = chat.entry()
        self.assertEqual(chat.rotate().returncode, 2 if lab.HAS_SQLITE else 0)
        self.assertEqual(chat.entry() == before, lab.HAS_SQLITE)
        gateway.start()
        with daemon():
            chat.until_rotated()
            request = chat.ask()
        self.assertIn("Always survive an outage.", request.system)
        self.assertEqual(request.earlier_replies, 0)

    def test_restart_is_confirmed_and_uninstall_leaves_no_trace(self):
        chat = Chat("beta")
        chat.ask()
        rotated = chat.rotate(restart_gateway_after_rotation=1, gateway_restart_cooldown_seconds=0)
        self.assertEqual((rotated.returncode, len(chat.history("restart"))), (0, 1))
        self.assertTrue(gateway.was_restarted())

        self.assertEqual(warden("uninstall").returncode, 0)
        self.assertEqual((lab.STATE / "plugins.json5").read_text(), lab.PLUGINS)
        self.assertNotIn(HANDOFF, chat.ask().system)
        self.assertEqual(list(lab.STATE.rglob("*session-warden*")), [])


class E_Afterwards(unittest.TestCase):
    def test_the_adapter_keeps_its_contract(self):
        Chat("alpha").ask()
        time.sleep(3)  # No chat may change during the suite.
        checked = subprocess.run(["conformance", lab.STATE], capture_output=True, text=True)
        self.assertEqual(checked.stdout, "23 rules hold, 0 are broken\n", checked.stderr)
