"""The service and the move, against the real `crontab` and `systemd-analyze`."""

import json
import os
import plistlib
import pty
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import HOME, ensure_sandbox, until

# Each character here means something to one of the managers.
ODD = HOME / 'it\'s 100% "odd" $HOME & <more>'
FOREIGN = b"MAILTO=me\n# caf\xe9, in Latin-1\n\n0 1 * * * backup --date +\\%F  # mine\n"


def setUpModule():
    ensure_sandbox()
    assert os.path.ismount("/var/spool/cron/crontabs"), "the sandbox needs a spool of its own"
    (HOME / ".claude/projects").mkdir(parents=True)
    (ODD / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("session-warden"), ODD / "bin")
    settings = HOME / ".config/session-warden/config.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text('overseer_file = "~/overseer/status.json"\n')


def warden(*arguments, stdin=subprocess.DEVNULL):
    env = {
        **os.environ,
        "PATH": f"{ODD}/bin:{os.environ['PATH']}",
        "XDG_STATE_HOME": f"{ODD}/state",
    }
    command = [ODD / "bin/session-warden", *arguments]
    return subprocess.run(
        command, env=env, stdin=stdin, capture_output=True, text=True, check=False
    )


def crontab(content=None):
    command = ["crontab", "-l" if content is None else "-"]
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout


def stand_in(name):
    (ODD / "bin" / name).write_text("#!/bin/sh\n")
    (ODD / "bin" / name).chmod(0o755)
    return (ODD / "bin" / name).unlink


class Service(unittest.TestCase):
    def succeeds(self, *arguments, **options):
        ran = warden(*arguments, **options)
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        return ran

    def test_cron_keeps_one_daemon_running_and_foreign_lines_as_they_were(self):
        self.succeeds("install")
        self.assertEqual(len(crontab().splitlines()), 1, "there was no crontab before")
        crontab(FOREIGN)
        self.assertIn("[FAIL] service: its entry in cron has changed", warden("doctor").stdout)
        warden("doctor", "--fix")
        self.assertEqual(json.loads(self.succeeds("install", "--json").stdout)["changes"], [])
        *foreign, line = crontab().splitlines(keepends=True)
        self.assertEqual(b"".join(foreign), FOREIGN)

        # As cron runs it.
        command = ["/bin/sh", "-c", line.decode().split(maxsplit=5)[5].replace("\\%", "%")]
        daemon = subprocess.Popen(command, env={})
        # `doctor` is content with a service that has only just been installed.
        until("the daemon has its lock", (ODD / "state/session-warden/cron-daemon.json").exists)
        until("all is well", lambda: warden("doctor").returncode == 0, 30)
        self.assertEqual(subprocess.run(command, env={}, timeout=30, check=False).returncode, 0)
        self.assertIsNone(daemon.poll())
        self.succeeds("uninstall")
        self.assertEqual((daemon.wait(10), crontab()), (0, FOREIGN))

    def test_the_unit_passes_systemd_analyze(self):
        self.addCleanup(stand_in("systemctl"))
        self.succeeds("install", "service")
        unit = HOME / ".config/systemd/user/session-warden.service"
        verify = ["systemd-analyze", "--user", "verify", unit]
        verified = subprocess.run(verify, capture_output=True, text=True, check=False)
        self.assertEqual((verified.returncode, verified.stdout + verified.stderr), (0, ""))
        # At this level it prints the unit as it has understood it.
        env = {**os.environ, "SYSTEMD_LOG_LEVEL": "debug"}
        understood = subprocess.run(verify, env=env, capture_output=True, text=True, check=True)
        self.assertIn(f"Environment: XDG_STATE_HOME={ODD}/state\n", understood.stdout)
        self.succeeds("uninstall", "service")
        self.assertFalse(unit.exists())

    def test_the_property_list_parses(self):
        self.addCleanup(stand_in("launchctl"))
        self.succeeds("install", "service")
        agent = plistlib.loads(
            (HOME / "Library/LaunchAgents/dev.session-warden.plist").read_bytes()
        )
        self.assertEqual(Path(agent["ProgramArguments"][0]), ODD / "bin/session-warden")
        self.assertEqual(agent["EnvironmentVariables"]["XDG_STATE_HOME"], f"{ODD}/state")
        self.succeeds("uninstall", "service")

    def test_migrate_asks_at_a_terminal_and_undo_restores_the_crontab(self):
        thresholds = HOME / "session-warden/config/thresholds.env"
        thresholds.parent.mkdir(parents=True)
        thresholds.write_text("WARDEN_ARCHIVE_RETENTION_DAYS=${WARDEN_ARCHIVE_RETENTION_DAYS:-7}\n")
        before = (
            f"* * * * * /bin/bash {HOME}/session-warden/bin/scan.sh # session-warden\n".encode()
        )
        crontab(before + FOREIGN)
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"y\nn\ny\ny\n")
        refused = warden("migrate", stdin=terminal)
        self.assertIn("after 7 days. Do so too? [y/N]", refused.stderr)
        self.assertEqual((refused.returncode, crontab()), (1, before + FOREIGN))

        self.succeeds("migrate", stdin=terminal)
        self.assertEqual(warden("config", "get", "archive_retention_days").stdout, "7\n")
        self.assertEqual(crontab().rpartition(b"* * * * * /bin/sh")[0], FOREIGN)
        self.succeeds("migrate", "--undo")
        self.assertEqual(crontab(), before + FOREIGN)
        self.assertEqual(warden("config", "get", "archive_retention_days").stdout, "0\n")
