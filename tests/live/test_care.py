"""The rate guard, the channels and the notices, on one real gateway. The tests run in order."""

import json
import subprocess
import time
import unittest

import openclaw_lab as lab
from claude_lab import LIMITS
from harness import HOME, START_SECONDS, daemon, until, warden
from openclaw_lab import STATE, Chat
from openclaw_script import always

CONFIG = STATE / "openclaw.json"
REFUSAL = {
    f"{LIMITS}-status": "rejected",
    f"{LIMITS}-representative-claim": "seven_day",
    f"{LIMITS}-reset": "now+30",
}
OWN_WORDS = "⚠️ The billing run failed on a rate limit."
SCRIPT = {
    "replies": [
        always("WEEK-IS-OVER", status=429, headers=REFUSAL, times=1, needs_tools=True),
        always("ITS-OWN-WORDS", text=OWN_WORDS),
        always("LIMITED", status=429, error="scripted limit", needs_tools=True),
        always("REFUSED", status=400, error="scripted refusal", needs_tools=True),
    ],
    "default": {"text": "OK"},
}


def setUpModule():
    global gateway
    lab.FALLBACKS["alpha"] = ["mock/small"]
    lab.MODELS["gamma"] = lab.MODELS["alpha"]
    lab.LOGIN = {"CLAUDE_CODE_OAUTH_TOKEN": "made-up"}
    lab.offer_discord()
    (HOME / ".config/session-warden").mkdir(parents=True)
    (HOME / ".config/session-warden/config.toml").write_text(
        'summary_model = "none"\nrate_guard_restore_grace_sec = 1\n'
        "openclaw_quiet_limits_seconds = 600\nopenclaw_plain_errors = true\n"
        "gateway_restart_cooldown_seconds = 0\n"
    )
    gateway = lab.Gateway(SCRIPT, with_plugin=True)


def printed(*arguments):
    ran = warden(*arguments, "--json")
    assert ran.stdout, ran.stderr
    return json.loads(ran.stdout)


def checks(name):
    return [check for check in printed("doctor")["checks"] if check["name"] == name]


class Care(unittest.TestCase):
    def test_1_our_plugin_holds_back_a_repeated_notice_and_rewords_a_raw_error(self):
        log = STATE / "session-warden/notices.jsonl"

        chat, raw = Chat("gamma"), Chat("beta")
        chat.say("LIMITED")
        until("it is told", chat.replies)
        chat.say("LIMITED")
        until("it is held back", lambda: log.exists() and "held back" in log.read_text(), 30)
        raw.say("REFUSED")
        self.assertIn("could not take that message", until("it is told", raw.replies)[0])
        self.assertIn("reworded", log.read_text())
        own = Chat("beta")
        for _ in range(2):
            own.ask("ITS-OWN-WORDS")
        self.assertEqual((own.replies(), len(chat.replies())), ([OWN_WORDS] * 2, 1))

        (STATE / "session-warden/manners.json").write_text("broken")
        chat.say("LIMITED")
        until("the original goes out", lambda: chat.replies()[1:])

    def test_2_a_weekly_limit_moves_the_agent_to_its_fallback_and_the_reset_back(self):
        chat, rule = Chat("alpha"), "Always count in dozens."
        chat.ask(rule)
        self.assertEqual(printed("rate-guard")["action"], "noop")
        before = json.loads(CONFIG.read_text().removeprefix("// JSON5"))
        chat.ask("WEEK-IS-OVER")
        for action, model in [("demoted", "mock/small"), ("restored", lab.MODELS["alpha"])]:
            until(f"it is {action}", lambda a=action: printed("rate-guard")["action"] == a)
            self.assertTrue(CONFIG.read_text().startswith("// JSON5"))
            time.sleep(6)  # The gateway watches its config, and is not told.
            request = chat.ask()
            self.assertEqual(request.body["model"], model.split("/")[1])
            self.assertRegex(request.text, rf"your model was changed from \S+ to {model}")
            self.assertRegex(request.system + request.newest, f"Handoff from.*{rule}")
        self.assertEqual(json.loads(CONFIG.read_text().removeprefix("// JSON5")), before)
        told = [r for r in printed("history")["history"] if r["reason"] == "rate-guard"]
        self.assertEqual(len(told), 2)

    def test_3_the_board_lists_the_gateways_jobs_and_the_doctors_advice_works(self):
        job = ["--name=PRIVATE-JOB", "--cron=0 3 1 1 *", "--agent=beta", "--message=PRIVATE"]
        subprocess.run(["openclaw", "cron", "add", *job], check=True, capture_output=True)
        printed("board", "--out", HOME / "public")
        self.assertNotIn("PRIVATE", (HOME / "public/index.html").read_text())
        printed("board", "--private", "--only=timers", "--out", HOME)
        loops = json.loads((HOME / "timers.json").read_text())["loops"]
        (own,) = (loop for loop in loops if loop["label"] == "PRIVATE-JOB")
        self.assertEqual((own["agent"], own["cadence"]), ("beta", "0 3 1 1 *"))
        self.assertRegex(own["nextRun"], "-01-01T03:0")

        advice = checks("claude-limits")
        self.assertEqual([check["status"] for check in advice], [] if lab.HAS_SQLITE else ["warn"])
        for check in advice:
            subprocess.run(check["fix"], shell=True, check=True, capture_output=True)
            self.assertEqual(checks("claude-limits")[0]["status"], "ok")

    def test_4_a_dark_channel_is_found_and_its_plugin_installed_when_the_gateway_starts(self):
        self.assertEqual([check["status"] for check in checks("channels")], ["ok"])
        gateway.stop()
        # Discord is out of reach. So is the registry for the gateway, which would heal itself.
        lab.write_config(lab.MODELS, discord={"enabled": True, "token": "made-up"})
        (STATE / "plugins.json5").write_text(
            lab.PLUGINS.replace('"telegram"', '"telegram", "discord"')
        )
        gateway.start(npm_config_offline="true")
        self.assertIn("runs without it", json.dumps(checks("channels")))
        ran = warden("channel-parity", "check")
        self.assertEqual(ran.returncode, 1)
        self.assertIn("discord is enabled in openclaw, and no plugin provides it", ran.stdout)

        # The chats that failed in the first test are not retried. OpenClaw cannot note the end of a
        # turn while it installs a plugin, and would put off its restart five minutes for that turn.
        with daemon(jobs_enabled="channel-parity", failed_grace_seconds=3600):
            told = until(
                "it is healed",
                lambda: [r for r in printed("history")["history"] if r["reason"] == "channels"],
                START_SECONDS,
            )
        self.assertIn(
            "@openclaw/discord was installed\nthe gateway was restarted", told[0]["evidence"]
        )
        until("it is told", lambda: "not connected" in json.dumps(checks("channels")))
