"""Nothing is rotated without evidence, no message is lost, and a replay has its sender's rights.

LAB_SIZE is the number of stalls, and of chats in the incident up to ten. CI keeps it small.
"""

import json
import os
import re
import time
import unittest
from pathlib import Path

import openclaw_lab as lab
from harness import daemon, spawn, until, variables, warden
from openclaw_lab import HAS_SQLITE, Chat, requests
from openclaw_script import TRIES

SIZE = int(os.environ.get("LAB_SIZE") or 1)
SLOTS = lab.STATE / "session-warden/chats"
QUICK = {"summary_model": "none", "failed_grace_seconds": 1, "poll_seconds": 2}


def replays(text):
    """The requests that replay a message which starts with `text`."""
    return requests(f"\\n> {text}")


def attached_file(replay):
    (path,) = re.findall(r"\[attached: \S+ (.+?)\]", replay.newest)
    return Path(path)


def deeds(agent):
    """What was done about the agent or its chats, oldest first."""
    records = json.loads(warden("history", "--json", "--limit", "9999").stdout)["history"]
    return [record for record in records[::-1] if record["agent"] == agent]


class Evidence:
    def test_a_replay_has_the_tools_and_the_photo_of_its_sender(self):
        tools, senders = {}, [lab.OWNER, lab.GUEST, lab.LIMITED_GUEST]
        with daemon(**QUICK):
            for sender, group in zip(senders, lab.POLICED, strict=True):
                chat, message = Chat("beta", group=group), f"FAILS for {sender}"
                own = tools[sender] = chat.ask(from_id=sender).tools
                chat.say(message, from_id=sender, attach="photo")
                # The older gateway records no sender, so any may be the one who is limited.
                if not HAS_SQLITE:
                    until("the request", lambda c=chat: "send it again" in "".join(c.replies()))
                    self.assertEqual(replays(message), [])
                    continue
                until("the reply lands", lambda c=chat: "RECOVERED" in c.replies())
                (replay,) = replays(message)
                self.assertEqual(replay.tools, own, sender)
                self.assertIn('"type": "image"', replay.newest)
                self.assertTrue(attached_file(replay).is_file(), attached_file(replay))
                self.assertEqual("From the guest" in replay.newest, sender != lab.OWNER)
        self.assertGreater(tools[lab.GUEST], tools[lab.LIMITED_GUEST])

    @unittest.skipUnless(HAS_SQLITE, "the script has only the newer gateway's words for audio")
    def test_a_replay_has_a_voice_note_with_no_caption_and_a_file(self):
        with daemon(**QUICK):
            for caption, kind, quoted, shown in [
                ("", "voice", "[Audio]", ".ogg]"),
                ("FAILS with a file", "document", "FAILS with a file", "ledger"),
            ]:
                chat = Chat("beta")
                chat.say(caption, attach=kind)
                until("the reply lands", lambda c=chat: "RECOVERED" in c.replies())
                (replay,) = replays(quoted)
                self.assertIn(shown, replay.newest)
                self.assertTrue(attached_file(replay).is_file(), attached_file(replay))

    def test_a_follow_up_behind_a_stall_is_answered_and_so_is_the_stalled_message(self):
        # Two at a time, and on both runners.
        with daemon(stall_hard_cap_seconds=12, **QUICK):
            for first in range(0, SIZE, 2):
                numbers = range(first, min(first + 2, SIZE))
                chats = {number: Chat(["beta", "alpha"][number % 2]) for number in numbers}
                for number, chat in chats.items():
                    chat.say(f"STALL-{number}.")
                for number, chat in chats.items():
                    until("the turn hangs", lambda n=number: requests(f"STALL-{n}."))
                    chat.say(f"Also cancel plumber {number}.")
                for number, chat in chats.items():
                    with self.subTest(number):
                        follow_up = f"Also cancel plumber {number}."
                        until("the follow-up reaches the model", lambda f=follow_up: requests(f))
                        until("the reply lands", lambda c=chat: "RECOVERED" in c.replies())
                        (replay,) = replays(f"STALL-{number}.")
                        answered = "OK" in chat.replies()
                        self.assertNotEqual(answered, f"> {follow_up}" in replay.newest)
                        self.assertEqual(chat.replies().count("RECOVERED"), 1)

    @unittest.skipUnless(SIZE > 1, "it needs many tries to meet the moment")
    def test_a_message_that_races_the_reset_is_answered_once(self):
        chats = [Chat(["beta", "alpha"][number % 2]) for number in range(min(2 * SIZE, 12))]
        settings = variables({**QUICK, "active_threshold_secs": 0})
        for number, chat in enumerate(chats):
            chat.ask()
            before = set(SLOTS.glob("*.current.json"))
            command = ["session-warden", "rotate", chat.agent, chat.key]
            rotating = spawn("warden.log", *command, **settings)
            # The handoff is published just before the reset. Each message comes a little later.
            while rotating.poll() is None and set(SLOTS.glob("*.current.json")) <= before:
                time.sleep(0.005)
            time.sleep(0.015 * number)
            chat.say(f"Just then {number}.")
            rotating.wait(90)
        with daemon(**QUICK):
            until("all are answered", lambda: all(chat.replies()[1:] for chat in chats))
        self.assertEqual([len(chat.replies()) for chat in chats], [2] * len(chats))
        # Only on the older gateway is a message held, and some try must meet that moment.
        self.assertEqual(any("CAUGHT-UP" in chat.replies() for chat in chats), not HAS_SQLITE)

    def test_a_full_chat_is_rotated_only_once_its_subagent_has_reported(self):
        chat = Chat("beta")
        with daemon(**QUICK):
            chat.say("Please SPAWN-A-HELPER")
            chat.until_rotated()
            self.assertEqual(chat.replies()[-2:], ["SPAWNED", "REPORTED"])
        self.assertGreater(requests("HELPER-DONE")[0].earlier_replies, 0)

    @unittest.skipUnless(HAS_SQLITE, "the older gateway's agents may run no command here")
    def test_a_full_chat_is_rotated_only_once_its_background_command_has_ended(self):
        chat = Chat("beta")
        chat.ask("Please BUILD-IN-THE-BACKGROUND")
        with daemon(**QUICK):
            until("it is held", lambda: "command is still at work" in warden("status").stdout)
            self.assertEqual(chat.history("rotate"), [])
            (lab.STATE / "workspace-beta/built").touch()
            chat.until_rotated()

    def test_an_unknown_error_is_rotated_only_after_a_retry_and_a_probe(self):
        chat = Chat("beta")
        chat.ask()
        with daemon(**QUICK):
            chat.say("Something ODD")
            until("the reply lands", lambda: "RECOVERED" in chat.replies())
        own = [record["action"] for record in deeds("beta") if record["channel"] == chat.key]
        self.assertEqual(own, ["wake", "probe", "rotate", "wake"])
        has_history = [request.earlier_replies > 0 for request in replays("Something ODD")]
        self.assertEqual(has_history, [True] * TRIES + [False])

    def test_a_wrong_model_is_one_incident_and_costs_no_session(self):
        def use(model):
            lab.MODELS["gamma"] = model
            lab.write_config(lab.MODELS)
            if not HAS_SQLITE:  # Its Telegram keeps the config that it started with.
                self.gateway.restart()

        chats = [Chat("gamma") for _ in range(min(max(SIZE, 2), 10))]
        use("mock/retired")
        if HAS_SQLITE:
            time.sleep(4)  # The gateway watches its config, and is not told.
        with daemon(**{**QUICK, "failed_grace_seconds": 3 * len(chats)}):
            for chat in chats:
                chat.say(f"Where is parcel {chat.id}?")
            until("all fail", lambda: all(chat.has_failed() for chat in chats))
            until("the alert", lambda: any(deed["action"] == "alert" for deed in deeds("gamma")))
            use("mock/big")
            until("all are answered", lambda: all("RECOVERED" in c.replies() for c in chats))
        done = [deed for deed in deeds("gamma") if deed["action"] != "probe"]
        self.assertEqual(
            [deed["reason"] for deed in done],
            ["outside", "all-clear"] + ["unanswered"] * len(chats),
        )
        self.assertIn("model-switch gamma", done[0]["evidence"])
        for chat in chats:
            self.assertEqual((chat.generations(), chat.replies().count("RECOVERED")), (0, 1))
            self.assertEqual(len(replays(f"Where is parcel {chat.id}?")), 1)
