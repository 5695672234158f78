"""Enforcement against the real gateway. `test_reaper` runs these on the one that it starts."""

import json
import time
import unittest

from harness import LAP_TOKENS, LAPS, budget_of_two_laps, daemon, only_if_long, until, warden
from openclaw_lab import HAS_SQLITE, Chat, ensure_plugin, requests, wakes
from openclaw_script import AGENTS, BETA_OR_BOTH


class Enforcement:
    def setUp(self):
        ensure_plugin()

    def test_enforcement_stops_a_loop_in_one_pass_and_the_agent_knows_why(self):
        for agent in BETA_OR_BOTH:
            with self.subTest(agent):
                chat, word = Chat(agent), f"CIRCLE-{agent}"
                chat.ask()
                chat.say(f"Please {word}")
                until("the loop runs", lambda w=word: len(requests(w)) > 7)
                self.assertEqual(chat.scan(), [])
                (action,) = chat.scan(burn_enforce=1)
                self.assertEqual(
                    [action[key] for key in ["action", "reason", "outcome"]],
                    ["abort", "loop", "rotated"],
                    action,
                )
                stopped_at = len(requests(word))

                until(
                    "the agent is back",
                    lambda c=chat: c.scan() == [] and "ANOTHER-WAY" in c.replies(),
                )
                wake = requests("stopped for a loop")[-1]
                self.assertRegex(wake.system, f"stopped for a loop.*same results: `[^`]*{word}`")
                self.assertIn(f"> Please {word}", wake.newest)
                time.sleep(3)
                late = requests(word)[stopped_at:]
                self.assertEqual([r.newest for r in late if "[session-warden" not in r.newest], [])
                self.assertEqual(len(chat.history("abort")), 1)

    @only_if_long
    def test_enforcement_stops_a_wake_that_loops_too_and_sends_no_other(self):
        chat = Chat("alpha")
        with daemon(burn_enforce=1, poll_seconds=2):
            chat.say("Be STUBBORN")
            chat.until_rotated(times=2)
            time.sleep(2)
            stopped_at = len(requests("STUBBORN"))
            time.sleep(6)
        self.assertEqual(len(requests("STUBBORN")), stopped_at)
        self.assertEqual([len(chat.history(deed)) for deed in ["abort", "wake"]], [2, 1])

    def test_enforcement_stops_a_turn_at_its_budget_and_finishes_it_after_the_reset(self):
        self.addCleanup(warden, "scan")
        for agent in AGENTS:
            with self.subTest(agent):
                chat, word = Chat(agent), f"LAP-{agent}"
                budget = budget_of_two_laps(agent)
                chat.scan(**budget)
                before = len(requests(""))
                chat.say(f"Run a {word}")
                until("the notice", lambda c=chat: any("will carry on" in r for r in c.replies()))
                until("the turn ends", lambda c=chat: c.entry()["status"] != "running")
                chat.scan(**budget)
                self.assertLessEqual(len(requests("")) - before, 2 + 2)
                self.assertNotIn("⚠️", "".join(chat.replies()))

                def has_finished(chat=chat):
                    return chat.scan() == [] and "FINISHED" in chat.replies()

                until("it goes on", has_finished)
                self.assertEqual(len(requests(word)), LAPS + 1)
                (wake,) = [r for r in requests("The pause is over") if word in r.newest]
                self.assertTrue(f"{word} 0" in wake.text, "it has the work that it had done")
                self.assertEqual((len(chat.history("abort")), chat.history("rotate")), (1, []))

    @only_if_long
    def test_enforcement_spreads_a_long_turn_over_as_many_windows_as_it_needs(self):
        self.addCleanup(warden, "scan")
        budget = {"burn_enforce": 1, "burn_window_budget": 2 * LAP_TOKENS}
        with daemon(**budget, burn_window_seconds=40, poll_seconds=2):
            time.sleep(40)
            chats = [Chat(agent) for agent in AGENTS]
            for chat in chats:
                chat.say(f"Run a MILE-{chat.agent}")
            for chat in chats:
                until("it has finished", lambda c=chat: "FINISHED" in c.replies(), 500)
                # The older gateway tells no plugin of a wake's turn on Claude Code.
                stops = 1 if chat.agent == "alpha" and not HAS_SQLITE else 2
                self.assertGreaterEqual(len(chat.history("abort")), stops)
                self.assertEqual(len(chat.history("wake")), len(chat.history("abort")))
                self.assertEqual(len(requests(f"MILE-{chat.agent}")), LAPS + 1)

    @only_if_long
    @unittest.skipUnless(HAS_SQLITE, "the older gateway lets no plugin refuse Claude Code's tools")
    def test_enforcement_aborts_a_turn_that_goes_on_when_it_is_told_to_end(self):
        chat, budget = Chat("alpha"), budget_of_two_laps("alpha")
        self.addCleanup(warden, "scan")
        chat.scan(**budget)
        before = len(requests(""))
        chat.say("Run a DEAF-alpha")
        until("it is stopped", lambda: chat.entry().get("status") in ["killed", "failed"])
        time.sleep(5)
        self.assertLessEqual(len(requests("")) - before, 2 + 2)
        self.assertEqual(len(chat.replies()), 1, chat.replies())

    def test_enforcement_pauses_one_agent_and_answers_what_was_kept(self):
        chats = {agent: Chat(agent) for agent in AGENTS}
        budget = {"burn_enforce": 1, "burn_window_budget": "800k", "scan_agents": "alpha beta"}
        chats["alpha"].ask("SPEND")
        for agent, other in [AGENTS, AGENTS[::-1]]:
            with self.subTest(agent):
                chat, newcomer = chats[agent], Chat(agent)
                chat.ask()
                if agent == "alpha":
                    warden("scan", **budget)
                else:
                    warden("pause", agent)
                status = json.loads(warden("status", "--json").stdout)
                self.assertEqual([pause["agent"] for pause in status["pauses"]], [agent])
                self.assertEqual(status["cannotRefuse"], {})

                held = [
                    (chat, f"HELD-{agent}-1"),
                    (chat, f"HELD-{agent}-2"),
                    (newcomer, f"HELD-{agent}-3"),
                ]
                for sender, text in held:
                    before = len(sender.replies())
                    sender.say(text)
                    (notice,) = until("the notice", lambda s=sender, b=before: s.replies()[b:])
                    self.assertIn("Your message is kept", notice)
                chats[other].ask()
                self.assertEqual(requests(f"HELD-{agent}") + requests(f"HELD-{agent}", False), [])

                if agent == "alpha":
                    warden("scan", **{**budget, "burn_window_seconds": 1})
                else:
                    warden("resume", agent)
                for sender in [chat, newcomer]:
                    until(
                        "the answer",
                        lambda s=sender: (
                            warden("scan", failed_grace_seconds=3600) and "CAUGHT-UP" in s.replies()
                        ),
                    )
                    self.assertEqual(sender.replies().count("CAUGHT-UP"), 1)
                self.assertEqual(len(wakes(f"> HELD-{agent}-1\\n\\n> HELD-{agent}-2")), 1)
                (own,) = [r for r in requests("You were paused") if f"HELD-{agent}-3" in r.newest]
                self.assertNotIn(f"HELD-{agent}-1", own.text)
                chat.ask()

    def test_enforcement_pauses_keep_apart_two_people_who_share_a_session(self):
        people = [Chat("alpha", direct=user) for user in [4242, 4444]]
        warden("pause", "alpha")
        for person in people:
            person.say(f"PRIVATE-{person.id}")
            until("the notice", person.replies)
        warden("resume", "alpha")
        for person in people:
            until(
                "the answer",
                lambda p=person: warden("scan", "--agent", "alpha") and p.replies()[1:],
            )
            self.assertEqual(person.replies()[1:], [f"FOR-{person.id}"])
