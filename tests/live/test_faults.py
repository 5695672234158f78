"""Every path that writes meets each fault, is run again, and must end as an unbroken run does.

LAB_SIZE is how many steps of each scene are tried with each fault. The default is all.
"""

import contextlib
import difflib
import os
import pprint
import random
import sqlite3
import subprocess
import sysconfig
import time
import unittest

from fault_lab import FAULTS, Run
from fault_scenes import NOW, SCENES, STATE, Stage
from harness import ensure_sandbox

SIZE = int(os.environ.get("LAB_SIZE") or 10**6)
FAKETIME = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/faketime/libfaketimeMT.so.1"


class Faults:
    @classmethod
    def setUpClass(cls):
        ensure_sandbox()
        cls.stage = Stage(cls.scene)
        start = cls.stage.files()
        unbroken = cls.broken()
        assert cls.stage.is_fine(unbroken.code, unbroken.said), unbroken.said
        cls.stage.finish()
        cls.steps, cls.expected = unbroken.steps, cls.stage.outcome()
        assert cls.stage.files() != start or cls.scene in ["ledger", "mending"], "nothing changes"
        print(f"{cls.scene}: {len(cls.steps)} steps", flush=True)

    @classmethod
    def broken(cls, fault=None, at=None):
        cls.stage.reset()
        return Run(cls.stage.command, cls.stage.env, cls.stage.home, fault, at)

    def some_steps(self, most=SIZE):
        steps = range(len(self.steps))
        return sorted(random.Random(self.id()).sample(steps, min(most, SIZE, len(steps))))

    def assert_as_unbroken(self, why="", only=lambda name: True):
        self.stage.finish()
        found, expected = self.stage.outcome(), self.expected
        names = [name for name in found | expected if only(name)]
        differing = [name for name in names if found.get(name) != expected.get(name)]
        parts = [{name: whole.get(name) for name in differing} for whole in [expected, found]]
        lines = difflib.unified_diff(
            *(pprint.pformat(part, width=400).splitlines() for part in parts), n=1
        )
        self.assertFalse(differing, "\n".join([str(why), *lines]))

    def test_a_kill_a_full_disk_or_a_read_only_one_at_any_step(self):
        for fault in FAULTS:
            for at in self.some_steps():
                run = self.broken(fault, at)
                why = f"{fault} at {at}, {run.steps[at : at + 1]}: {run.said}"
                self.assertIn(run.code, [0, -9] if fault == "kill" else [0, 1, 2], why)
                self.assertNotIn("panicked", run.said, why)
                names_a_place = str(self.stage.home) in run.said or "`crontab -`" in run.said
                self.assertTrue(run.code <= 0 or names_a_place, why)
                # Other programs use these, and do not wait for our next run.
                for name in self.stage.scene.files:
                    self.assertTrue((self.stage.home / name).exists(), f"{name} is gone: {why}")
                self.assert_as_unbroken(why)

    def test_two_at_once(self):
        for _ in range(min(SIZE, 10)):
            self.stage.reset()
            quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
            options = {"env": self.stage.env, "stderr": subprocess.PIPE, "text": True, **quiet}
            twins = [subprocess.Popen(self.stage.command, **options) for _ in range(2)]
            said = [twin.communicate()[1] for twin in twins]
            codes = [twin.returncode for twin in twins]
            self.assertTrue(any(map(self.stage.is_fine, codes, said)), said)
            self.assert_as_unbroken(said)

    def test_a_clock_that_jumps_either_way_after_a_kill(self):
        for at in self.some_steps(4):
            for seconds in [3600, -3600]:
                self.broken("kill", at)
                jumped = {"LD_PRELOAD": FAKETIME, "FAKETIME": f"{seconds:+}", "NO_FAKE_STAT": "1"}
                jumped |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "WARDEN_NOW": str(NOW + seconds)}
                self.assertNotIn("preload", self.stage.run(**jumped).stderr)
                # The files say when they were written, so only what was done is compared.
                self.assert_as_unbroken(f"{seconds} at {at}", str.isalpha)

    def stores(self):
        sound = [] if self.stage.scene.ruined else ["warden.sqlite", "ledger.sqlite"]
        return [name for name in sound if self.is_written(name)]

    def is_written(self, name):
        written = [path.removesuffix("-wal") for call, path in self.steps if call == "pwrite64"]
        return f"{STATE}/{name}" in written

    def test_a_store_that_is_corrupt(self):
        if not self.stores():
            self.skipTest("it has no store")
        for name in self.stores():
            self.stage.reset()
            (self.stage.home / STATE).mkdir(parents=True, exist_ok=True)
            (self.stage.home / STATE / name).write_bytes(random.Random(1).randbytes(20000))
            if "doctor --fix" in self.stage.run().stderr:
                self.stage.run("doctor --fix")
            self.assert_as_unbroken(name, lambda name: name != "deeds")
            self.assertEqual(len(list((self.stage.home / STATE).glob(f"{name}.damaged-*-1"))), 1)

    def test_a_store_that_is_locked_for_longer_than_we_wait(self):
        if not self.stores() or (SIZE < 10 and self.scene != "rotation"):
            return self.skipTest("it has no store, or this is a short run")
        self.stage.reset()
        self.stage.run("context-sync", WARDEN_SCAN_AGENTS="nobody")
        with contextlib.closing(sqlite3.connect(self.stage.home / STATE / "warden.sqlite")) as db:
            db.execute("BEGIN IMMEDIATE")
            options = {"env": self.stage.env, "stdin": subprocess.DEVNULL}
            waiting = subprocess.Popen(self.stage.command, stdout=subprocess.DEVNULL, **options)
            time.sleep(7)
        self.assertIn(waiting.wait(60), [0, 1, 2])
        self.assert_as_unbroken()


for scene in SCENES:
    name = scene.title().replace(" ", "")
    globals()[name] = type(name, (Faults, unittest.TestCase), {"scene": scene})
