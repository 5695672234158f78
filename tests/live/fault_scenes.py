"""A home and a command for each path that writes, and how the home must be afterwards."""

import collections
import contextlib
import json
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

from harness import HOME

FIXTURES = Path(__file__).parent.parent / "fixtures"
CAPTURE = FIXTURES / "openclaw/2026.6.11/later"
NOW = json.loads((CAPTURE / "expected.json").read_text())["captured_at_ms"] // 1000 + 200
STATE = ".local/state/session-warden"
BETA = ".openclaw/workspace-beta"
CRONTAB = "case $1 in -l) cat ~/table ;; -) cat >~/.table && mv ~/.table ~/table ;; esac"
WEEK = {"seven_day": {"used_percentage": 99, "resets_at": NOW + 86400}}

FILES = {
    ".config/session-warden/config.toml": "# Mine\nmax_turns = 400\n",
    ".claude/settings.json": '{"model": "opus"}\n',
    f"{BETA}/MEMORY.md": "# Mine\n\n## Lessons learned\n- Greet people.\n",
    f"{BETA}/memory/2026-01-01.md": "- An old note\n",
    f"{BETA}/memory/pending-lessons-2026-12-24.md": "- Knock. [2026-12-24, source: beta]\n",
    ".openclaw/skills-pending/beta/ship/SKILL.md": "---\ndescription: How to ship\n---\nSo.\n",
    "bin/crontab": f"#!/bin/sh\n{CRONTAB}\n",
    "table": "0 1 * * * ~/backup.sh\n",
}
BASH_TOOL = {
    "session-warden/config/thresholds.env": "WARDEN_MAX_TOKENS=7m\nWARDEN_TELEGRAM_BOT_TOKEN=x\n",
    "session-warden/config/fleet-roster.tsv": "alpha\tops\n",
    "dotfiles/bin/scan.sh": "#!/bin/sh\necho old\n",
    "session-warden/bin/scan.sh": Path("../../dotfiles/bin/scan.sh"),
    "table": "0 1 * * * ~/backup.sh\n* * * * * /bin/bash $HOME/session-warden/bin/scan.sh\n",
}

# `before` is run first, with no fault. `done` is what a command says if it has nothing left
# to do. `undo` takes it back, and must then leave the same home too. `ruined` is a table of the
# main store that loses its first page.
Scene = collections.namedtuple(
    "Scene", "command before files done undo ruined", defaults=("", {}, "", "", "")
)
SCENES = {
    "rotation": Scene("rotate alpha fail", before="scan --agent beta", done="not rotated"),
    "pass": Scene("scan --agent beta"),
    "ledger": Scene("meter"),
    "mending": Scene("cleanup", before="rotate alpha fail", ruined="facts", done="set aside"),
    "notes": Scene("note Tea --agent beta"),
    "old notes": Scene("memory rotate --agent beta"),
    "checkpoint": Scene("handoff beta --channel main"),
    "settings": Scene("config set max_context_pct 60"),
    "hooks": Scene("install claude --yes", undo="uninstall claude --yes"),
    "no hooks": Scene("uninstall claude --yes", before="install claude --yes"),
    "model": Scene("model-switch beta mock/big"),
    "rate guard": Scene("rate-guard", before="statusline"),
    "lessons": Scene("apply-lessons beta", done="no lesson"),
    "skill": Scene("promote-skill beta ship", done="no draft"),
    "migration": Scene("migrate --yes", files=BASH_TOOL, undo="migrate --undo --yes"),
    "no migration": Scene("migrate --undo --yes", before="migrate --yes", files=BASH_TOOL),
}
# A checkpoint that is asked for again is made again, and replaces the last one.
REPEATABLE = {"handoff"}


class Stage:
    """A scene's home, which can be put back as it was."""

    def __init__(self, name):
        self.scene, self.home = SCENES[name], HOME / "stage"
        self.command = ["session-warden", *self.scene.command.split()]
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.home}/bin:{HOME}/bin:/usr/bin:/bin",
            "TMPDIR": str(HOME / ".tmp"),
            "TZ": "UTC",
            "WARDEN_NOW": str(NOW),
        }
        self.lay_out()
        shutil.rmtree(HOME / "start", ignore_errors=True)
        shutil.copytree(self.home, HOME / "start", symlinks=True)

    def lay_out(self):
        shutil.rmtree(self.home, ignore_errors=True)
        shutil.copytree(CAPTURE / "state", self.home / ".openclaw")
        shutil.copytree(CAPTURE / "claude", self.home / ".claude")
        config = self.home / ".openclaw/openclaw.json"
        parsed = json.loads(config.read_text())
        parsed["agents"]["list"][0]["model"]["fallbacks"] = ["mock/big"]
        config.write_text(json.dumps(parsed, indent=1))
        for name, text in (FILES | self.scene.files).items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(text, Path):
                (self.home / name).symlink_to(text)
                continue
            (self.home / name).write_text(text)
            (self.home / name).chmod(0o700 if "bin/" in name else 0o600)
        if self.scene.before:
            payload = json.dumps({"session_id": "s", "rate_limits": WEEK})
            assert self.run(self.scene.before, input=payload).returncode == 0
        if self.scene.ruined:
            where = f"SELECT rootpage FROM sqlite_schema WHERE name = '{self.scene.ruined}'"
            ((page,),) = self.query("warden.sqlite", where)
            with (self.home / STATE / "warden.sqlite").open("r+b") as store:
                store.seek((page - 1) * 4096)
                store.write(bytes(4096))

    def reset(self):
        shutil.rmtree(self.home)
        shutil.copytree(HOME / "start", self.home, symlinks=True)

    def run(self, words=None, input="", **variables):
        command = ["session-warden", *words.split()] if words else self.command
        env = self.env | variables
        return subprocess.run(
            command, env=env, cwd=self.home, input=input, capture_output=True, text=True
        )

    def is_fine(self, code, said):
        return code == 0 or (self.scene.done and re.search(self.scene.done, said))

    def finish(self):
        """Runs the command again, as a person or the next pass would."""
        again = self.run()
        assert self.is_fine(again.returncode, again.stderr), again.stderr
        if (self.home / STATE / "warden.sqlite").exists():
            assert self.run("context-sync", WARDEN_SCAN_AGENTS="nobody").returncode == 0

    def query(self, store, sql):
        if not (path := self.home / STATE / store).exists():
            return []
        with contextlib.closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            has_tables = database.execute("PRAGMA user_version").fetchone()[0]
            return sorted(database.execute(sql), key=str) if has_tables else []

    def files(self):
        """The content of each file, with what differs from run to run masked."""
        found = collections.defaultdict(set)
        for path in self.home.rglob("*"):
            name = str(path.relative_to(self.home))
            if path.is_file() and not PASSED_OVER.search(name):
                text = masked(path.read_bytes().decode(errors="replace"))
                # An agent's chats are saved side by side, and the last one comes first in these.
                text = "" if name.endswith("/CONTEXT.md") else text
                text = str(sorted(text.splitlines())) if "/memory/MEMORY.md" in name else text
                found[masked(name)].add((text, oct(path.stat().st_mode)))
        return dict(found)

    def outcome(self):
        deeds = self.query("warden.sqlite", "SELECT action, reason, agent, channel FROM history")
        deeds = [deed for deed in deeds if deed[:2] != ("alert", "fault")]
        waiting = "SELECT lane, count(*) FROM outbox WHERE closed_at IS NULL GROUP BY lane"
        sums = "SELECT sum(count), sum(input), sum(output), sum(cache_write), sum(cache_read)"
        outcome = self.files() | {
            "deeds": [deed for deed in deeds if deed[0] not in REPEATABLE],
            "checkpoints": {deed for deed in deeds if deed[0] in REPEATABLE},
            "outbox": self.query("warden.sqlite", waiting),
            "rotations": self.query("warden.sqlite", "SELECT closed_at IS NULL FROM rotations"),
            "ledger": self.query("ledger.sqlite", f"{sums} FROM spend"),
        }
        if self.scene.undo:
            undone = self.run(self.scene.undo)
            assert undone.returncode == 0, undone.stderr
            outcome |= {f"undone/{name}": content for name, content in self.files().items()}
        return outcome


# Locks, logs, backups, and the temporary files that a kill leaves behind.
PASSED_OVER = re.compile(r"locks/|\.lock$|\.log$|\.sqlite|\.bak-|/\.warden-|^\.table|/migration/")
VARIES = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{8}-\d{6}(-\d+)?|\b\d{13}\b"
    r"|\d{4}-\d\d-\d\dT[\d:.-]+Z"
)


def masked(text):
    return VARIES.sub("*", text)
