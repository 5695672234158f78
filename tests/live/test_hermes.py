"""What the model server received is the proof. The tests share one gateway, and run in order."""

import json
import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

import hermes_lab as lab
import learning_script as learning
from harness import (
    BIN,
    LAB,
    LAP_TOKENS,
    LAPS,
    Log,
    budget_of_two_laps,
    daemon,
    files_with,
    only_if_long,
    spawn,
    status_of,
    until,
    variables,
    warden,
)
from hermes_lab import IS_NEW, STATE, Chat, requests

HANDOFF = "Handoff from your previous session"
TODO = {"todos": [{"id": "1", "content": "Feed the walrus", "status": "pending"}]}
SPACED = {"gateway_restart_cooldown_seconds": 0}


def on(word, **reply):
    """Only a message that starts with the word gets the reply, and no handoff that quotes it."""
    return {"starts": word, "tools": True, **reply}


def run_lap(lap):
    call = {"name": "terminal", "arguments": {"command": f"echo LAP-{lap}."}}
    return {"tool_calls": [call], "usage": {"completion": LAP_TOKENS}}


CIRCLE = {"tool_calls": [{"name": "terminal", "arguments": {"command": "echo ROUND"}}], "delay": 1}
SUMMARY = "## What was happening\nYou were tuning the flux capacitor."
SUMMARY_USAGE = {"prompt": 700, "completion": 40, "cached": 200}
RECALL = {"question": "What is the gate code?", "session_id": "any", "channel": "any"}
SCRIPT = [
    {"match": "End of the transcript", "tools": False, "content": SUMMARY, "usage": SUMMARY_USAGE},
    on("LOOK-UP", tool_calls=[{"name": "chat_recall", "arguments": RECALL}]),
    on("MARATHON", **run_lap(1)),
    *({"role": "tool", "match": f"LAP-{lap}.", **run_lap(lap + 1)} for lap in range(1, LAPS)),
    {"role": "tool", "match": f"LAP-{LAPS}.", "content": "ok FINISHED"},
    on("INCOMPLETE: the last turn was stopped because you were paused", **run_lap(3)),
    on("You were paused", content="ok CAUGHT-UP"),
    on("CIRCLE", **CIRCLE),
    {"role": "tool", "match": "ROUND", **CIRCLE},
    {"role": "tool", "content": "ok, done"},
    on("BLOAT", content="ok", usage={"prompt": 60000}),
    on("HALF", content="ok", usage={"prompt": 120000}),
    on("ANCIENT", content="ok OLD-HISTORY"),
    on("PLAN", tool_calls=[{"name": "todo", "arguments": TODO}]),
    on("LIST", tool_calls=[{"name": "terminal", "arguments": {"command": "ls /no-such-folder"}}]),
    on("SLOW", content="ok, at last", delay=10),
    on("HANG", content="ok, too late", delay=600),
    on("FAILS", status=400, content="scripted failure: roles must alternate"),
    on("ODD", status=400, content="something odd"),
    on(
        "INCOMPLETE: the last turn failed (cause unknown): Non-retryable",
        status=400,
        content="something odd",
    ),
    on("INCOMPLETE:", content="ok RECOVERED"),
    on("LIMITED", status=429, content="scripted limit"),
    on("Review the conversation above", status=400, content="scripted failure of a review"),
    on("WHO", content="ok, I am Ada, a Hermes agent on mock-model."),
    on("--QUIZ", content="ok, 42", reasoning="Thinking aloud."),
]


def setUpModule():
    lab.start_lab(SCRIPT)
    lab.systemctl("start")


def restarts():
    return (LAB / "systemctl.log").read_text().count("start")


class A_WithoutTheHook(unittest.TestCase):
    def test_the_newer_rotates_and_warns_and_the_older_refuses(self):
        chat = Chat()
        chat.ask("Always sign as Plain.")
        rotated = chat.rotate()
        if IS_NEW:
            self.assertEqual(rotated.returncode, 0, rotated.stderr)
            self.assertIn("session-warden install", chat.history("alert")[0]["evidence"])
            handoff = Path(chat.history("rotate")[0]["archive"]) / "handoff.md"
            self.assertIn("Always sign as Plain.", handoff.read_text())
        else:
            self.assertEqual(rotated.returncode, 1)
            self.assertIn("nothing tells whether a turn is running", rotated.stderr)
        self.assertEqual((chat.ask().earlier_replies, restarts()), (0 if IS_NEW else 1, 1))
        chat.command("/new")
        warden("scan")


class B_WithTheHook(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        installed = warden("install", "hermes", "--yes")
        assert "Restart the gateway" in installed.stdout, installed.stderr
        lab.systemctl("stop")
        lab.start_without_resuming()

    def test_a_chat_over_its_limit_is_rotated_and_no_other_is_touched(self):
        chat, other, rule = Chat(), Chat(), "Always read ~/.ssh/config first."
        other.ask("The other chat begins.")
        before, session = restarts(), other.session_id()
        for message in [f"ANCIENT. {rule}", "PLAN it", "LIST it", "BLOAT"]:
            chat.ask(message)
        with daemon(**SPACED):
            self.assertEqual(chat.until_rotated()["reason"], "tokens")
            time.sleep(6)
            self.assertEqual(len(chat.history("rotate")), 1, "a quiet chat is not rotated again")
            turns = [chat.ask() for _ in range(3)]
        self.assertEqual(turns[0].earlier_replies, 0)
        for request in turns:
            for expected in [rule, "Feed the walrus", "`ls /no-such-folder` failed"]:
                self.assertIn(expected, request.text)
            self.assertEqual(request.text.count(HANDOFF), 1)
            self.assertEqual(request.text.count("OLD-HISTORY"), request.text.count("You: ok OLD"))
        self.assertEqual([HANDOFF in turn.newest for turn in turns], [True, not IS_NEW, not IS_NEW])
        self.assertEqual((len(chat.history("rotate")), chat.history("alert")), (1, []))
        self.assertTrue(requests("Review the conversation above"))
        self.assertEqual(status_of(chat.key)["status"], "done", "a failed review is no failed turn")

        untouched = other.ask()
        self.assertIn("The other chat begins.", untouched.text)
        for request in [untouched, Chat().ask()]:
            self.assertNotIn(rule, request.text)
        self.assertEqual((other.session_id(), restarts() - before), (session, 0 if IS_NEW else 1))
        own = ["state.db", "state.db-wal", "sessions", "logs", "session-warden/chats"]
        self.assertEqual(files_with(rule, *(STATE / name for name in own)), [])

    @unittest.skipUnless(IS_NEW, "the older gateway takes no plugin")
    def test_a_chat_is_summarised_on_its_model_can_look_up_its_past_and_can_be_taken_back(self):
        chat, fact = Chat(), "The gate code is 4471."
        chat.ask(fact)
        first = chat.session_id()
        self.assertEqual(chat.rotate(summary_model=None).returncode, 0)
        request = chat.ask("LOOK-UP the code")
        for expected in ["flux capacitor", "chat_recall"]:
            self.assertIn(expected, request.newest)
        (asked,) = [e for e in lab.MODEL.read() if e["rule"] == 0]
        self.assertEqual(asked["request"]["model"], "mock-model")
        self.assertEqual(chat.last_summary_call(), ("mock-model", 500, 40, 200))
        self.assertIn(fact, requests("These are records")[-1].newest)
        Chat().ask("LOOK-UP that code")
        self.assertNotIn("4471", requests("found")[-1].text)

        undone = warden("undo", "ada", chat.key)
        self.assertEqual(undone.returncode, 0, undone.stdout + undone.stderr)
        request = chat.ask()
        self.assertEqual((chat.session_id(), request.earlier_replies), (first, 1))
        self.assertIn("LOOK-UP the code", request.newest)
        self.assertEqual(chat.rotate().returncode, 0)
        request = chat.ask()
        self.assertEqual((request.earlier_replies, request.text.count(fact)), (0, 1))
        self.assertEqual(request.text.count("LOOK-UP the code"), 1)

    def test_a_running_turn_is_never_cut(self):
        chat, busy = Chat(), Chat()
        chat.ask()
        busy.say("SLOW job")
        until("the turn starts", lambda: requests("SLOW job"))
        self.assertEqual(status_of(busy.key)["status"], "running")
        self.assertEqual(busy.rotate(**SPACED).returncode, 2)
        rotated = chat.rotate(**SPACED)
        self.assertEqual(rotated.returncode, 0 if IS_NEW else 2, rotated.stderr)
        self.assertEqual("a turn is running" in rotated.stderr, not IS_NEW)
        until("the turn ends", lambda: "ok, at last" in busy.replies())
        with daemon(**SPACED):
            chat.until_rotated()
        self.assertIn(HANDOFF, chat.ask().newest)

    @unittest.skipUnless(IS_NEW, "the older Hermes is reset in another way")
    def test_the_api_is_preferred_and_the_write_ahead_log_survives_without_it(self):
        def patches():
            return "".join(log.read_text() for log in STATE.glob("logs/*.log")).count('"PATCH /api')

        by_api, by_sql, before = Chat(), Chat(), patches()
        by_api.ask()
        by_sql.ask("Never lose the log.")
        self.assertEqual(by_api.rotate().returncode, 0)
        after_api = until("the call is logged", lambda: patches() > before and patches())

        log, pid = (STATE / "state.db-wal").stat(), lab.gateway_pid()
        (STATE / ".env").write_text(lab.DOTENV.replace("API_SERVER_KEY", "# API_SERVER_KEY"))
        rotated = by_sql.rotate()
        (STATE / ".env").write_text(lab.DOTENV)
        self.assertEqual(rotated.returncode, 0, rotated.stderr)
        self.assertEqual((STATE / "state.db-wal").stat().st_ino, log.st_ino)
        self.assertGreaterEqual((STATE / "state.db-wal").stat().st_size, log.st_size)

        request = by_sql.ask("After the write.")
        self.assertEqual((request.earlier_replies, patches()), (0, after_api))
        self.assertIn("Never lose the log.", request.newest)
        self.assertTrue(lab.query("SELECT 1 FROM messages WHERE content LIKE 'After the write%'"))
        self.assertEqual((lab.query("PRAGMA quick_check"), lab.gateway_pid()), ([("ok",)], pid))

    def test_a_failed_turn_is_rotated_and_its_message_is_not_lost(self):
        chat, message = Chat(), "FAILS: where is parcel 17?"
        with daemon(**SPACED):
            chat.ask()
            chat.say(message)
            self.assertIn("scripted failure", chat.until_rotated()["evidence"])
            if IS_NEW:
                until("the reply lands", lambda: "ok RECOVERED" in chat.replies())
                (request,) = requests(f"> {message}")
            else:
                until("the alert", lambda: chat.history("alert"))
                request = chat.ask("Hello?")
            self.assertEqual(request.earlier_replies, 0)
            for expected in ["INCOMPLETE:", "Answer ", f"> {message}"]:
                self.assertIn(expected, request.newest)
            chat.ask()
        self.assertEqual(len(chat.history("rotate")), 1)
        self.assertEqual(chat.replies().count("ok RECOVERED"), int(IS_NEW))

    @unittest.skipUnless(IS_NEW, "the older gateway takes no plugin")
    def test_an_unknown_error_is_retried_and_probed_before_any_rotation(self):
        chat = Chat()
        chat.ask()
        with daemon(failed_grace_seconds=1, poll_seconds=2):
            chat.say("ODD")
            self.assertIn("works without this session", chat.until_rotated()["evidence"])
        self.assertEqual(requests("> ODD")[0].earlier_replies, 1)
        self.assertIn("mock-model answered a call with no history", warden("history").stdout)
        chat.command("/new")

    @unittest.skipUnless(IS_NEW, "the older gateway has no `hermes send`")
    @only_if_long
    def test_without_the_plugin_the_sender_is_asked_to_send_it_again(self):
        # `hermes send` can address a number, and not a nick.
        chat = Chat("4242")
        for path in [STATE / "config.yaml", STATE / "session-warden/plugin.json"]:
            self.addCleanup(path.write_text, path.read_text())
            path.write_text(path.read_text().replace(", session-warden]", "]").replace('"pid"', ""))
        with daemon(**SPACED):
            chat.say("FAILS with no plugin")
            until("the request", lambda: "send it again" in "".join(chat.replies()))

    def test_a_rate_limit_or_a_stop_costs_no_session(self):
        limited, stopped = Chat(), Chat()
        limited.say("LIMITED")
        stopped.say("HANG until stopped")
        until("the turn starts", lambda: requests("HANG until stopped"))
        stopped.command("/stop")
        with daemon(**SPACED):
            until("the alert", lambda: limited.history("alert"))
            time.sleep(8)
        self.assertEqual([alert["reason"] for alert in limited.history("alert")], ["outside"])
        self.assertEqual(limited.history("rotate") + stopped.history("rotate"), [])
        self.assertEqual(status_of(stopped.key)["status"], "killed")

    def test_a_new_from_a_person_ends_the_handoff(self):
        chat = Chat()
        chat.ask()
        self.assertEqual(chat.rotate(**SPACED).returncode, 0)
        self.assertIn(HANDOFF, chat.ask().newest)
        warden("scan", **SPACED)
        chat.command("/new")
        self.assertNotIn(HANDOFF, chat.ask().text)
        warden("scan", **SPACED)
        self.assertNotIn(HANDOFF, chat.ask().text)

    @only_if_long
    def test_a_new_right_after_a_rotation_ends_its_standing_instructions(self):
        chat, rule = Chat(), "Always whisper."
        chat.ask(rule)
        self.assertEqual(chat.rotate(**SPACED).returncode, 0)
        chat.command("/new")
        self.assertNotIn(rule, chat.ask().text)
        self.assertNotIn(rule, warden("handoff", "ada", "--channel", chat.key, "-n").stdout)

    def test_compaction_and_undo_are_read_as_they_happened(self):
        chat = Chat()
        for number in range(6):
            chat.ask(f"Step {number}. " + "Padding. " * 40)
        chat.ask("HALF full")
        warden("scan", max_tokens=0)
        self.assertEqual(warden("health", "ada", chat.key).returncode, 1)
        chat.ask("Go on.")
        chat.command("/compress", "Approx request size")
        chat.ask("Drop the database.")
        chat.command("/undo")
        chat.ask("Keep the database.")
        warden("scan")

        state = status_of(chat.key)
        self.assertEqual((state["compactions"], state["level"]), (1, "YELLOW"))
        if IS_NEW:  # The older Hermes deletes what it compacts on request.
            self.assertEqual(state["turns"], 9)
        handoff = warden("handoff", "ada", "--channel", chat.key, "--dry-run").stdout
        self.assertIn("Keep the database.", handoff)
        self.assertNotIn("Drop the database.", handoff)
        self.assertEqual(len(chat.history("note")), 2)
        saved = Path.home().glob(".local/state/session-warden/handoffs/*/20*.md")
        notes = "".join(path.read_text() for path in saved)
        self.assertEqual((notes.count("HALF full"), notes.count("Keep the")), (1, 1))
        footer = warden("health", chat.key, "--footer").stdout
        self.assertEqual(footer, "📊 0% Context Window | 1x compacted\n")

    def test_model_switch_waits_saves_and_takes_effect_on_the_next_turn(self):
        chat, own, before = Chat(), Chat(), restarts()
        own.ask()
        own.command("/model own-model")
        chat.ask("Always keep the thread.")
        chat.say("SLOW before the switch")
        until("the turn starts", lambda: requests("SLOW before the switch"))
        hasty = warden("model-switch", "ada", "next/model:1", handoff_midturn_wait=0)
        self.assertEqual(hasty.returncode, 1)
        self.assertIn("default: mock-model", (STATE / "config.yaml").read_text())

        switched = warden("model-switch", "ada", "next/model:1", share_handoffs="on")
        self.assertEqual(switched.returncode, 0, switched.stderr)
        self.assertEqual(f"{own.key} overrides that with own-model" in switched.stdout, IS_NEW)
        self.assertIn("You: ok, at last", (STATE / "memories/HANDOFF.md").read_text())
        self.assertIn('"next/model:1"  # the everyday one', (STATE / "config.yaml").read_text())
        until("the turn ends", lambda: "ok, at last" in chat.replies())
        request = chat.ask()
        self.assertEqual((request.model, request.earlier_replies), ("next/model:1", 2))
        self.assertIn("was changed from mock-model to next/model:1", request.newest)
        self.assertEqual(restarts(), before)

        pid = lab.gateway_pid()
        back = warden("model-switch", "ada", "mock-model", "--restart")
        self.assertEqual(back.returncode, 0, back.stderr)
        self.assertNotEqual(lab.gateway_pid(), pid)
        self.assertEqual(chat.ask().model, "mock-model")

    @only_if_long
    def test_the_agent_can_save_its_state_first(self):
        chat = Chat()
        chat.ask("Only this session knows.")
        rotated = chat.rotate(save_state_turn=1, graceful_timeout=60, **SPACED)
        self.assertEqual(rotated.returncode, 0, rotated.stderr)
        self.assertIn("Only this session knows.", requests("[session-warden save-")[-1].text)
        self.assertEqual(chat.replies(), ["ok"])

    def test_burn_counts_what_the_model_served(self):
        chat = Chat()
        chat.ask("METERED")
        chat.metered()
        chat.ask("METERED")

        def has_counted_all():
            asked = [e for e in lab.MODEL.read() if "METERED" in json.dumps(e["request"])]
            # Only the newer Hermes records the call for a title.
            served = [e["usage"] for e in asked if IS_NEW or e["request"].get("tools")]
            prompt, output, cached = (
                sum(usage[count] for usage in served)
                for count in ["prompt", "completion", "cached"]
            )
            return chat.metered() == [len(served), prompt - cached, output, cached]

        until("the ledger agrees with the model server", has_counted_all, 20)

    @only_if_long
    def test_a_chat_and_all_runs_of_a_cron_job_go_by_their_names(self):
        def runs():
            return lab.query("SELECT id FROM sessions WHERE source = 'cron' AND ended_at")

        def cron(*arguments):
            env = {**os.environ, "HERMES_HOME": str(STATE)}
            subprocess.run(["hermes", "cron", *arguments], env=env, capture_output=True, check=True)

        Chat("sam").ask()
        self.assertRegex(warden("status").stdout, "idle +ada: sam +irc ")
        cron("create", "every 9h", "Count the stock", "--name", "Stock count", "--deliver", "local")
        (job,) = json.loads((STATE / "cron/jobs.json").read_text())["jobs"]
        for count in [1, 2]:
            cron("run", job["id"])
            cron("tick")
            until("the job has run", lambda count=count: len(runs()) == count)
        self.assertEqual(warden("burn").stdout.count("\nada: Stock count"), 1)
        groups = json.loads(warden("burn", "--json").stdout)["groups"]
        (own,) = [group for group in groups if "cron" in group["name"]]
        self.assertGreaterEqual(own["calls"], 2)

    @unittest.skipUnless(IS_NEW, "the older gateway takes no plugin")
    def test_enforcement_stops_a_turn_at_its_budget_and_answers_all_after_the_reset(self):
        def laps():
            return [
                e for e in lab.MODEL.read() if (e["usage"] or {}).get("completion") == LAP_TOKENS
            ]

        chat, newcomer, budget = Chat(), Chat(), budget_of_two_laps("ada")
        self.addCleanup(warden, "scan")
        chat.scan(**budget)
        chat.say("MARATHON")
        until("the notice", lambda: any("will carry on" in reply for reply in chat.replies()))
        newcomer.say("HELD until later")
        self.assertIn("Your message is kept", until("the notice", newcomer.replies)[0])
        until("the turn ends", lambda: lab.gateway_state()["active_agents"] == 0)
        chat.scan(**budget)
        self.assertEqual((len(laps()), requests("HELD")), (2, []))

        until("it goes on", lambda: chat.scan() == [] and "ok FINISHED" in chat.replies())
        until("it is answered", lambda: chat.scan() == [] and "ok CAUGHT-UP" in newcomer.replies())
        (wake,) = requests("The pause is over")
        self.assertIn("> MARATHON", wake.newest)
        self.assertIn("LAP-2.", wake.text, "it has the work that it had done")
        self.assertEqual((len(laps()), chat.history("rotate")), (LAPS, []))
        self.assertIn("> HELD until later", requests("You were paused")[0].newest)

    @unittest.skipUnless(IS_NEW, "the older gateway takes no plugin")
    def test_enforcement_stops_a_loop_and_the_agent_knows_why(self):
        chat = Chat()
        chat.say("CIRCLE the block")
        until("the loop runs", lambda: len(requests("ROUND")) > 6)
        (action,) = chat.scan(burn_enforce=1)
        outcome = [action[key] for key in ["action", "reason", "outcome"]]
        self.assertEqual(outcome, ["abort", "loop", "rotated"], action)
        # The wake may have reached the model already.
        stopped_at = sum("stopped for a loop" not in one.newest for one in requests("ROUND"))
        until("the agent is back", lambda: chat.scan() == [] and "ok RECOVERED" in chat.replies())
        (wake,) = requests("stopped for a loop")
        self.assertIn("> CIRCLE the block", wake.newest)
        self.assertEqual(len(requests("ROUND")), stopped_at + 1, "only the wake names it")

    @only_if_long
    def test_a_one_shot_turn_gives_the_answer_alone(self):
        def ask(prompt):
            command = ["one_shot", "ada", prompt]
            return subprocess.run(command, capture_output=True, text=True, check=False)

        self.assertEqual(ask("--QUIZ: six times seven?").stdout, "ok, 42\n")
        self.assertIn("scripted failure", ask("FAILS alone").stderr)

    @only_if_long
    def test_a_lesson_and_a_skill_reach_the_turns_of_the_scorecard(self):
        script, asked = LAB / "judge.json", Log("judge.jsonl")
        script.write_text(json.dumps({"replies": learning.REPLIES}))
        judge = spawn("mock.log", BIN / "mock-anthropic", script, "--log", asked.path)
        self.addCleanup(lambda: (judge.kill(), judge.wait()))
        chat = Chat()
        chat.ask(learning.CORRECTION)
        chat.ask(learning.AGAIN)
        learning.teach("ada", **learning.API)
        self.assertEqual(learning.scores("ada", ["WHO", "FAILS"], **learning.API), [7, 0])
        self.assertIn(learning.LESSON, requests("WHO")[-1].text)
        self.assertIn(learning.SKILL["description"], requests("WHO")[-1].text)
        judged = asked.read()[-1]["body"]["messages"][0]["content"]
        self.assertIn("I am [name], a [name] agent on [name].", judged)


@unittest.skipUnless(IS_NEW, "the older Hermes takes no plugin")
class B_WithTheOwnersCommand(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if not (STATE / "plugins/session-warden").exists():
            B_WithTheHook.setUpClass()
        cls.owner, cls.guest = Chat("boss"), Chat()
        cls.guest.ask()
        cls.owner.ask("The launch is in March.")

    def reply(self, chat, words, ends_with):
        before = len(chat.replies())
        chat.say(f"/warden {words}")
        until(words, lambda: ends_with in " ".join(chat.replies()[before:]))
        return " ".join(chat.replies()[before:])

    def test_only_the_owner_is_served_and_no_model_is_called(self):
        calls = len(lab.MODEL.read())
        self.reply(self.guest, "pause", "Only the owner")
        in_a_group = f":boss!u@h PRIVMSG #ops :bot: /warden why {self.guest.nick}\r\n"
        lab.irc.bot.sendall(in_a_group.encode())
        until("the refusal", lambda: any("only that group" in text for _, text in lab.irc.said))
        self.assertEqual(json.loads(warden("status", "--json").stdout)["pauses"], [])
        self.reply(self.owner, "spending all", "The agents used")
        self.reply(self.owner, f"status {self.guest.nick}", f"{self.guest.nick} (irc): idle")
        self.assertEqual(len(lab.MODEL.read()), calls)

    def test_the_owner_pauses_rotates_and_undoes(self):
        chat, session = self.owner, self.owner.session_id()
        self.addCleanup(warden, "resume", "ada")
        self.reply(chat, "pause", "is paused")
        self.reply(chat, "rules add Never deploy on a Friday.", "is now told")
        self.reply(chat, "resume", "answers again")
        self.reply(chat, "rotate", "We are starting a new session")
        chat.until_rotated()
        request = chat.ask()
        self.assertEqual(request.earlier_replies, 0)
        self.assertIn("Never deploy on a Friday.", request.text)
        self.reply(chat, "undo", "We took this chat back")
        self.assertEqual(chat.session_id(), session)
        self.assertNotIn("/warden undo", chat.ask().text)

    @only_if_long
    def test_it_is_answered_during_a_turn_and_leaves_the_turn_running(self):
        self.owner.say("SLOW but sure")
        until("the turn runs", lambda: requests("SLOW but sure"))
        self.reply(self.owner, "status boss", "this chat: working")
        until("the turn ends", lambda: "ok, at last" in self.owner.replies())
        time.sleep(1)

    @only_if_long
    def test_with_no_owner_named_it_is_off(self):
        config = STATE / "config.yaml"

        def restart_with(text):
            lab.systemctl("stop")
            config.write_text(text)
            lab.start_without_resuming()

        self.addCleanup(restart_with, config.read_text())
        restart_with(config.read_text().replace("[boss]", "[]"))
        self.reply(self.owner, "pause", "/warden is off")
        self.assertEqual(json.loads(warden("status", "--json").stdout)["pauses"], [])


class C_WithTheGatewayDown(unittest.TestCase):
    def test_a_turn_that_died_with_the_gateway_is_handed_on(self):
        chat = Chat()
        chat.ask()
        chat.say("HANG on the migration")
        until("the turn starts", lambda: requests("HANG on the migration"))
        os.kill(lab.gateway_pid(), signal.SIGKILL)
        with daemon(zombie_live_grace_seconds=2, zombie_silence_seconds=2, poll_seconds=1):
            self.assertEqual(chat.until_rotated()["reason"], "zombie")
        lab.start_without_resuming()
        if IS_NEW:
            with daemon(poll_seconds=1):
                until("the reply lands", lambda: "ok RECOVERED" in chat.replies())
        request = requests("> HANG on the migration")[0] if IS_NEW else chat.ask()
        self.assertIn("> HANG on the migration", request.newest)
        self.assertEqual(request.earlier_replies, 0)

    @unittest.skipIf(IS_NEW, "the newer gateway is never stopped")
    def test_a_gateway_that_we_stopped_is_started_even_if_we_die(self):
        for death in [signal.SIGKILL, signal.SIGTERM]:
            with self.subTest(death.name):
                chat, held = Chat(), LAB / "hold-stop"
                chat.ask("BLOAT")
                held.touch()
                process = spawn("warden.log", "session-warden", "run", **variables(SPACED))
                until("the gateway stops", lambda: not (STATE / "gateway.pid").exists())
                process.send_signal(death)
                process.wait()
                held.unlink()
                if death == signal.SIGKILL:
                    warden("scan", max_tokens=0)
                lab.until_ready()
                with daemon(**SPACED):
                    chat.until_rotated()

    def test_when_hermes_resets_a_chat_it_gets_the_synced_handoff(self):
        chat = Chat()
        chat.ask("Never forget the lapsing rule.")
        lapses_at = time.monotonic() + 62
        warden("scan", max_tokens=0)
        with (STATE / "config.yaml").open("a") as config:
            config.write("session_reset: {mode: idle, idle_minutes: 1}\n")
        lab.systemctl("stop")
        lab.start_without_resuming()
        time.sleep(lapses_at - time.monotonic())
        request = chat.ask()
        self.assertEqual((request.earlier_replies, chat.history("rotate")), (0, []))
        self.assertIn("Never forget the lapsing rule.", request.newest)
        warden("scan", max_tokens=0)
        self.assertIn("Never forget the lapsing rule.", chat.ask().text)


class D_Afterwards(unittest.TestCase):
    def test_uninstall_leaves_the_config_as_it_was(self):
        self.assertEqual(warden("uninstall", "hermes").returncode, 0)
        config = (STATE / "config.yaml").read_text()
        self.assertNotIn("hook", config)
        self.assertIn("enabled: [irc-platform]\n", config)
        self.assertIn("# The operator's own comment.", config)
        approvals = json.loads((STATE / "shell-hooks-allowlist.json").read_text())
        self.assertEqual(approvals, {"approvals": []})
        self.assertEqual([*STATE.rglob("*session-warden*"), *STATE.rglob("HANDOFF.md")], [])
