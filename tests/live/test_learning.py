"""Each job through real `claude -p`, and the skills' cards through our bot and a real OpenClaw."""

import json
import os
import shutil
import subprocess
import unittest

import learning_script as learning
import openclaw_lab as lab
from discord_lab import CHANNEL, TOKEN, Discord, buttons_of, text_of
from harness import HOME, daemon, until, warden
from learning_script import done
from openclaw_lab import STATE, requests
from openclaw_script import SCRIPT

SHOP = HOME / "shop"
OWNER, STRANGER = "500000000000000005", "600000000000000006"


def setUpModule():
    global discord, gateway
    discord = Discord()
    os.environ["DISCORD_API_URL"] = discord.url
    channel = {
        "enabled": True,
        "token": TOKEN,
        "groupPolicy": "open",
        "commands": {"native": False},
        "voice": {"enabled": False},
    }
    gateway = lab.Gateway(SCRIPT, with_plugin=True, discord=channel)
    warden("config", "set", "discord_allowed_user_ids", OWNER)
    (HOME / ".config/session-warden/agent-paths.env").write_text("~/shop* = shop\n")
    SHOP.mkdir()


def claude(*arguments):
    subprocess.run(
        ["claude", "-p", *arguments],
        cwd=SHOP,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )


def asked(word):
    return requests(word, with_tools=False)[-1]


def draft(name):
    file = STATE / "skills-pending/beta" / name / "SKILL.md"
    file.parent.mkdir(parents=True)
    file.write_text(f"---\nname: {name}\ndescription: Does {name}.\n---\nTHE STEPS\n")


class Jobs(unittest.TestCase):
    def test_each_job_runs_through_claude_and_the_next_session_has_learnt(self):
        claude(learning.CORRECTION)
        for prompt in [learning.AGAIN, "Thanks.", "That is all."]:
            claude("--continue", prompt)
        starts = (lab.LAB / "claude-starts").read_text()

        (page,) = done("snapshot")["results"]
        self.assertIn(learning.AGAIN, asked("<folder>").newest)
        self.assertEqual(done("snapshot")["results"], [])
        self.assertEqual(done("recall", "walrus")["pages"][0]["slug"], page["slug"])
        done("dream")
        self.assertIn("walrus table", asked("<page>").newest)
        learning.teach("shop")
        self.assertEqual(asked("<existing-skills>").body["model"], "claude-sonnet-4-6")
        self.assertIn("haiku", asked("</notes>\\n\\n<lessons>").body["model"])
        self.assertEqual(done("fleet-review", "--agent", "shop")["results"][0]["score"], 64)
        self.assertIn("4 turns in 1 sessions", asked("<role>").newest)
        self.assertEqual(done("scorecard", "--agent", "beta")["summary"], ["beta: 56/80"])
        self.assertIn("no other rota fits", asked("<rubric>").newest)

        memory = next(HOME.glob(".claude/projects/*-shop/memory/MEMORY.md"))
        lessons = [f"Rule number {number:03} holds" for number in range(250)]
        memory.write_text(memory.read_text() + "".join(f"- {lesson}\n" for lesson in lessons))
        done("eval-memory", "--generate", "shop")
        (tried,) = done("eval-memory", "--agent", "shop")["results"]
        self.assertEqual(tried["rate"], 100)
        self.assertIn(learning.LESSON, asked("<file>").newest)
        self.assertEqual((lab.LAB / "claude-starts").read_text(), starts, "no hook has fired")

        claude("A new day")
        prompt = requests("A new day")[-1].text
        self.assertIn(learning.LESSON, prompt)
        self.assertIn(learning.SKILL["description"], prompt)
        self.assertEqual(
            tried["beyondCap"], [lesson for lesson in lessons if f"{lesson}\\n" not in prompt]
        )

    def test_a_rate_limit_stops_a_run(self):
        lab.Chat("gamma").ask("Say the word.")
        ran = warden("fleet-review", "--agent", "gamma")
        self.assertEqual(ran.returncode, 1)
        self.assertIn("fleet-review stopped", ran.stderr)


class Cards(unittest.TestCase):
    def setUp(self):
        shutil.rmtree(STATE / "skills-pending/beta", ignore_errors=True)

    def review(self, server, card, name):
        self.assertEqual(
            list(buttons_of(card)), ["Promote", "Promote shared", "Reject", "View draft"]
        )
        self.assertIn(f"Does {name}.", text_of(card))
        self.assertIn("Only the users in", server.click(card, "Promote", STRANGER))
        self.assertIn("THE STEPS", server.click(card, "View draft", OWNER))
        self.assertEqual(server.click(card, "Promote", OWNER), "")
        self.assertIn("was promoted", text_of(card))
        self.assertTrue((STATE / "workspace-beta/skills" / name / "SKILL.md").exists())

    def test_our_plugin_takes_the_clicks_of_a_real_gateway(self):
        until("the gateway is in Discord", lambda: discord.peer)
        draft("by-plugin")
        done(
            "skills", "cards", harvest_discord_account="default", harvest_discord_channel_id=CHANNEL
        )
        self.review(discord, discord.cards[-1], "by-plugin")
        self.assertEqual(requests("harvest:"), [], "no click has reached an agent")

    def test_our_bot_takes_them_through_each_way_of_losing_its_socket(self):
        own = Discord(beat_millis=1000)
        bot = {
            "discord_api_url": own.url,
            "discord_bot_token": TOKEN,
            "harvest_discord_channel_id": CHANNEL,
        }
        for name in ["a-by-bot", "b-shared", "c-rejected"]:
            draft(name)
        done("skills", "cards", **bot)
        first, second, third = own.cards

        def until_greeted(*greetings):
            until(f"the bot sends {greetings}", lambda: own.greetings == list(greetings), 60)

        with daemon(**bot, scan_agents="nobody"):
            until_greeted("identify")
            self.review(own, first, "a-by-bot")
            own.peer.hang_up(4000)
            self.assertEqual(own.click(second, "Promote shared", OWNER), "", "a resume brings it")
            own.peer.push({"op": 7})
            until_greeted("identify", "resume", "resume")
            own.answers_beats = False
            until_greeted("identify", "resume", "resume", "resume")
            own.peer.push({"op": 9, "d": False})
            until_greeted("identify", "resume", "resume", "resume", "identify")
            self.assertEqual(own.click(third, "Reject", OWNER), "")
            own.peer.hang_up(4004)
            until("it is told", lambda: "do not work" in json.dumps(done("history")))
        self.assertTrue((STATE / "skills/b-shared/SKILL.md").exists())
        self.assertEqual(len(list(STATE.glob("skills-rejected/beta/c-rejected-*/SKILL.md"))), 1)
        refused = warden("harvest-actions", **{**bot, "discord_bot_token": "wrong-token"})
        self.assertEqual(refused.returncode, 1)
        self.assertIn("401", refused.stderr)
