"""Stalls, incidents and pauses on a real gateway of their own, which the tests freeze and kill."""

import json
import os
import shutil
import signal
import time
import unittest

from harness import HOME, LAB, daemon, is_there, only_if_long, spawn, until, variables, warden
from openclaw_commands import Commands
from openclaw_evidence import Evidence
from openclaw_firewall import Enforcement
from openclaw_lab import HAS_SQLITE, STATE, Chat, Gateway, requests
from openclaw_learning import Learning
from openclaw_script import SCRIPT

WORKSPACE = STATE / "workspace-alpha"
QUIET = {"summary_model": "none", "failed_grace_seconds": 3600}


def setUpModule():
    global gateway
    gateway = Gateway(SCRIPT, with_plugin=True)


class A_BeforeAnyStall(Learning, unittest.TestCase):
    """It counts the agents' turns, so it needs a gateway that has had none."""


class B_OnEvidence(Evidence, unittest.TestCase):
    def setUp(self):
        self.gateway = gateway


class C_AsAFirewall(Enforcement, unittest.TestCase):
    pass


class C_FromTheChat(Commands, unittest.TestCase):
    pass


def end(process):
    process.kill()
    process.wait()


def registry():
    return [json.loads(path.read_text()) for path in (HOME / ".claude/sessions").glob("*.json")]


def pid_of(session):
    found = [entry["pid"] for entry in registry() if entry["sessionId"] == session]
    return next((pid for pid in found if is_there(pid)), None)


def hang(chat, number):
    """Starts a turn that the model never ends. Returns its Claude Code session, if it has one."""
    chat.say(f"HANG-{number}.")
    return until("the turn hangs", lambda: requests(f"HANG-{number}."))[0].session


class Reaping(unittest.TestCase):
    def assert_recovers(self, chat, number):
        until(
            f"{chat.key} recovers",
            lambda: warden("scan", **QUIET) and "RECOVERED" in chat.replies(),
        )
        self.assertEqual([record["reason"] for record in chat.history("rotate")], ["stall"])
        (wake,) = [r for r in requests("[session-warden wake-") if f"> HANG-{number}." in r.newest]
        self.assertIn("INCOMPLETE: the last turn hung", wake.newest)
        self.assertEqual(chat.replies().count("RECOVERED"), 1)

    def test_it_ends_hung_turns_and_nothing_else(self):
        # A resumed Claude session, a fresh one, and the gateway's own runner.
        hung = [Chat("alpha"), Chat("alpha"), Chat("beta")]
        napping, delegating, idle = healthy = [Chat("alpha") for _ in range(3)]
        warm = pid_of(idle.ask().session)
        self.assertEqual(bool(warm), HAS_SQLITE, "only the newer gateway keeps an idle child")
        hung[0].ask()
        sessions = [hang(chat, number) for number, chat in enumerate(hung, 1)]
        children = [pid_of(session) for session in sessions[:2]]

        in_workspace = ["env", "-C", WORKSPACE]
        person = spawn("claude.log", *in_workspace, "claude", "-p", "HANG-4.")
        self.addCleanup(end, person)
        # It has a pid that the registry gives to the hung session, and all else that a child has.
        shutil.copy(shutil.which("sleep"), LAB / "claude")
        heir = spawn("claude.log", *in_workspace, LAB / "claude", "600", OPENCLAW_CLI="1")
        self.addCleanup(end, heir)
        stale = {"pid": heir.pid, "sessionId": sessions[0], "procStart": "1", "status": "busy"}
        (HOME / f".claude/sessions/{heir.pid}.json").write_text(json.dumps(stale))

        napping.say("Take a NAP")
        delegating.say("Please DELEGATE")
        until("all are under way", lambda: all(map(requests, ["HANG-4.", "NAP", "errand-1."])))
        self.assertEqual(warden("oversee", "--once").returncode, 0)
        status = json.loads((HOME / "overseer/status.json").read_text())
        (subagent,) = status["subagents"]["details"]
        self.assertEqual([subagent["status"], subagent["channel"]], ["active", delegating.key])
        self.assertTrue(status["gateway"]["health"]["responsive"])

        with daemon(stall_hard_cap_seconds=30, **QUIET):
            for chat in hung:
                chat.until_rotated()
            until("the tool ends", lambda: "SLEPT-WELL" in napping.replies())
            until("the subagent ends", lambda: "DELEGATED" in delegating.replies())
        for number, chat in enumerate(hung, 1):
            self.assert_recovers(chat, number)
        self.assertEqual([pid and is_there(pid) for pid in children], [False, False])
        for chat in healthy:
            self.assertEqual([chat.history(deed) for deed in ["abort", "kill", "rotate"]], [[]] * 3)
        self.assertEqual([person.poll(), heir.poll()], [None, None])
        self.assertTrue(not warm or is_there(warm))
        self.assertFalse(gateway.was_restarted())

    def freeze(self):
        """Stops the gateway, once the turns that hang are over a cap of 3 s."""
        folder = STATE / "tmp" if HAS_SQLITE else HOME / ".tmp"
        pid = json.loads(next(folder.glob("openclaw-*/gateway.*.lock")).read_text())["pid"]
        time.sleep(4)
        os.kill(pid, signal.SIGSTOP)
        self.addCleanup(lambda: is_there(pid) and os.kill(pid, signal.SIGCONT))
        return pid

    def test_it_needs_no_help_from_a_frozen_gateway(self):
        chat = Chat("alpha")
        child = pid_of(hang(chat, 5))
        self.freeze()
        self.assertIn(
            "[FAIL] gateway: the gateway of openclaw is running, but", warden("doctor").stdout
        )
        reaped = warden("reap-stalls", stall_hard_cap_seconds=3, **QUIET)
        self.assertEqual((reaped.returncode, reaped.stderr, is_there(child)), (0, "", False))
        self.assertIn(f"process {child} and its tools", chat.history("kill")[0]["evidence"])
        self.assert_recovers(chat, 5)
        self.assertIn("[ok]   gateway", warden("doctor").stdout)

    @only_if_long
    def test_it_restarts_a_frozen_service_and_leaves_the_resume_to_it(self):
        stalled, bystander = Chat("beta"), Chat("alpha")
        hang(stalled, 6)
        orphan = pid_of(hang(bystander, 7))
        pid, systemctl = self.freeze(), HOME / "bin/systemctl"
        systemctl.write_text(
            '#!/bin/sh\ncase "$*" in\n'
            f'  "--user show "*" openclaw-gateway") echo {pid} ;;\n'
            f'  "--user restart openclaw-gateway") kill -9 {pid} ;;\nesac\n'
        )
        systemctl.chmod(0o755)
        self.addCleanup(systemctl.unlink)
        settings = {"stall_hard_cap_seconds": 3, "gateway_restart_cooldown_seconds": 0, **QUIET}
        command = ["session-warden", "reap-stalls", "--agent", "beta"]
        reaper = spawn("warden.log", *command, **variables(settings))
        gateway.process.wait(60)
        self.assertTrue(is_there(orphan))
        warden("reap-stalls", "--agent", "alpha")
        self.assertFalse(is_there(orphan))
        gateway.start()
        self.assertEqual(reaper.wait(60), 0)
        self.assertEqual(len(stalled.history("restart")), 1)

        # The older gateway asks for the message of its own runner's turn again, and keeps the
        # answer of a resumed turn from the chat.
        settings = {"stall_hard_cap_seconds": 30, "scan_agents": "alpha beta"}
        resumes = 2 if HAS_SQLITE else 1

        def is_taken_up():
            warden("scan", **settings)
            if HAS_SQLITE:
                return all("RESUMED" in chat.replies() for chat in [stalled, bystander])
            asked = any("send that last request again" in reply for reply in stalled.replies())
            return asked and requests("interrupted by a gateway restart")

        until("the gateway takes up both turns", is_taken_up)
        warden("scan", **settings)
        self.assertEqual(len(requests("interrupted by a gateway restart")), resumes)
        for chat in [stalled, bystander]:
            self.assertEqual((chat.history("wake"), "RECOVERED" in chat.replies()), ([], False))
