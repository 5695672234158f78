"""`/warden` against the real gateway. `test_reaper` runs these on the one that it starts."""

import json
import unittest

from harness import only_if_long, until, warden
from openclaw_lab import GUEST, HAS_SQLITE, MODEL, OWNER, Chat, ensure_plugin, requests


def command(chat, words, **more):
    """The reply to a `/warden` command."""
    before = len(chat.replies())
    chat.say(f"/warden {words}", **{"is_command": 1, **more})
    return until(f"the reply to /warden {words}", lambda: chat.replies()[before:])[0]


def paused():
    return [pause["agent"] for pause in json.loads(warden("status", "--json").stdout)["pauses"]]


class Commands:
    @classmethod
    def setUpClass(cls):
        ensure_plugin()
        cls.group, cls.other = Chat("beta"), Chat("beta")
        cls.private = Chat("alpha", direct=OWNER)
        cls.group.ask("We are planning the launch.")
        cls.other.ask()
        cls.other_name = f"Room {-cls.other.id}"

    def test_the_owner_sees_every_chat_in_private_and_only_the_group_in_a_group(self):
        calls = len(MODEL.read())
        # Telegram has a route of its own for commands. Other services send them as plain text.
        for route in [{}, {"is_command": ""}]:
            for words in ["status", "spending"]:
                self.assertIn("beta: Room", command(self.private, words, **route))
                reply = command(self.group, words, **route)
                self.assertIn("this chat", reply.lower())
                self.assertNotIn("Room", reply)
            refused = command(self.group, f"rotate {self.other_name}", **route)
            self.assertIn("covers only that group", refused)
        self.assertEqual((len(MODEL.read()), self.other.history("rotate")), (calls, []))
        if HAS_SQLITE:  # The older gateway shows the agent the chat's latest messages.
            self.assertNotIn("beta: Room", self.private.ask().text)

    def test_nobody_else_can_use_it(self):
        calls = len(MODEL.read())
        for route in [{}, {"is_command": ""}]:
            for chat, sender in [(self.group, {"from_id": GUEST}), (Chat("alpha", 4444), {})]:
                self.assertIn("requires", command(chat, "pause", **sender, **route))
        self.assertEqual((paused(), len(MODEL.read())), ([], calls))

    def test_it_works_while_the_agent_is_paused(self):
        self.addCleanup(warden, "resume", "beta")
        self.assertIn("is paused", command(self.private, "pause beta"))
        self.group.say("HELD-for-the-command")
        until("the notice", lambda: "Your message is kept" in self.group.replies()[-1])
        self.assertIn("is paused until you resume it", command(self.group, "status"))
        self.assertIn("we paused the agent", command(self.group, "why"))
        self.assertEqual(requests("HELD-for-the-command"), [])
        command(self.group, "resume")
        until("the kept message is answered", lambda: "CAUGHT-UP" in self.group.replies())
        self.assertEqual(paused(), [])

    def test_a_rule_and_a_rotation_from_the_chat_reach_its_next_session(self):
        for route in [{}, {"is_command": ""}]:
            chat, rule = Chat("beta"), "Never deploy on a Friday."
            chat.ask("The launch is in March.")
            self.assertIn(rule, command(chat, f"rules add {rule}", **route))
            self.assertIn("We are starting a new session", command(chat, "rotate", **route))
            chat.until_rotated()
            request = chat.ask()
            self.assertEqual(request.earlier_replies, 0)
            for expected in [rule, "The launch is in March."]:
                self.assertIn(expected, request.system)
        self.assertIn("the owner asked for it", command(chat, "why"))
        self.assertIn("We cannot take this chat back", command(chat, "undo"))
        self.assertIn("has only just answered", command(self.private, f"rotate Room {-chat.id}"))

    @only_if_long
    @unittest.skipUnless(HAS_SQLITE, "the older gateway queues it behind the turn")
    def test_it_is_answered_during_a_turn_and_leaves_the_turn_running(self):
        chat = Chat("beta")
        chat.ask()
        chat.say("Count the pallets.")
        until("the turn runs", lambda: requests("Count the pallets."))
        self.assertIn("this chat: working", command(chat, "status"))
        until("the turn ends", lambda: "COUNTED" in chat.replies())
