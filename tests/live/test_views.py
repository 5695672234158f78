"""The metrics in Prometheus, the board in Chromium, `top` in tmux, and an update through npm."""

import html
import json
import os
import re
import subprocess
import tarfile
import time
import unittest
import urllib.error
import urllib.parse
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

import registry_lab
from harness import HOME, LAB, ensure_sandbox, spawn, until

DEPLOY = Path(__file__).parents[2] / "deploy"
EVIL = '<img src=x onerror="document.title=1"></script><b>bold'


def setUpModule():
    ensure_sandbox()
    LAB.mkdir()


def run(*command, check=True, stdin=None, **variables):
    env = {**os.environ, **variables}
    ran = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, check=False)
    assert ran.returncode == 0 or not check, ran.stdout + ran.stderr
    return ran.stdout if check else ran


class Demo:
    def __init__(self, name):
        self.home = HOME / name
        run("session-warden", "demo", "--dir", self.home)

    def json(self, *arguments, **variables):
        return json.loads(run("session-warden", *arguments, "--json", HOME=self.home, **variables))


def get(url):
    try:
        with urllib.request.urlopen(url, timeout=10) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, ""
    except OSError:
        return 0, ""


def query(expression):
    status, text = get(
        "http://127.0.0.1:9090/api/v1/query?" + urllib.parse.urlencode({"query": expression})
    )
    assert status != 400, expression
    return [float(one["value"][1]) for one in json.loads(text)["data"]["result"]] if text else []


class Views(unittest.TestCase):
    def start_fleet(self, hosts, **settings):
        """Runs a warden on each host, by its port, and a Prometheus that scrapes them."""
        wardens = [
            spawn(
                "warden.log",
                "session-warden",
                "run",
                HOME=host.home,
                WARDEN_METRICS_LISTEN=str(port),
                WARDEN_OVERSEER_FILE=host.home / "status.json",
                **settings,
            )
            for port, host in hosts.items()
        ]
        targets = [{"targets": [f"127.0.0.1:{port}" for port in hosts]}]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "prometheus/rules.yml")],
            "scrape_configs": [{"job_name": "session-warden", "static_configs": targets}],
        }
        (LAB / "prometheus.yml").write_text(json.dumps(config))
        flags = [f"--config.file={LAB}/prometheus.yml", f"--storage.tsdb.path={LAB}/{min(hosts)}"]
        prometheus = spawn(
            "prometheus.log", "prometheus", *flags, "--web.listen-address=127.0.0.1:9090"
        )
        for process in [*wardens, prometheus]:
            self.addCleanup(process.wait)
            self.addCleanup(process.terminate)
        return wardens, prometheus

    def test_two_wardens_share_one_budget_also_while_prometheus_is_away(self):
        hosts = {9487: Demo("east"), 9488: Demo("west")}
        east, west = hosts.values()
        window = {"WARDEN_BURN_WINDOW_SECONDS": "30d"}
        both = sum(host.json("burn", **window)["total_consumed"] for host in hosts.values())
        settings = {
            **window,
            "WARDEN_BURN_PLAN_BUDGET": str(both + 1000),
            "WARDEN_BURN_PROMETHEUS_URL": "http://127.0.0.1:9090",
            "WARDEN_BURN_ENFORCE": "1",
            "WARDEN_POLL_SECONDS": "1",
        }
        wardens, prometheus = self.start_fleet(hosts, **settings)

        def spend(host, tokens):
            message = {"id": str(tokens), "model": "m", "usage": {"output_tokens": tokens}}
            now = datetime.now(UTC).isoformat()
            line = {"type": "assistant", "timestamp": now, "message": message}
            folder = next(host.home.glob(".claude/projects/*"))
            (folder / f"{tokens}.jsonl").write_text(json.dumps(line) + "\n")

        def until_counted(tokens):
            def is_counted():
                (plan,) = east.json("burn", **settings)["budgets"]
                return plan["figures"].startswith(f"{tokens:,} of")

            until(f"{tokens} tokens are counted", is_counted)

        spend(west, 600)
        until_counted(both + 600)
        wardens[1].terminate()
        until("it is missed", lambda: query("sum(up)") == [1])
        spend(east, 1)
        until_counted(both + 601)
        self.assertEqual(east.json("status")["pauses"], [])

        prometheus.terminate()
        until("it says so", lambda: east.json("status")["otherHosts"]["fault"])
        spend(east, 399)
        pause = until("the budget is used up", lambda: east.json("status")["pauses"])[0]
        self.assertRegex(pause["evidence"], "100%.* of 1 other host from .* ago .cannot reach Prom")

    def test_prometheus_adds_up_two_wardens(self):
        hosts = {9477: Demo("one"), 9478: Demo("two")}
        next(hosts[9478].home.glob(".openclaw/agents/support/sessions/*earlier*")).unlink()
        (hosts[9478].home / ".local/state/session-warden/ledger.sqlite").unlink(missing_ok=True)
        payload = {
            "rate_limits": {"five_hour": {"used_percentage": 40, "resets_at": time.time() + 999}}
        }
        run("session-warden", "statusline", stdin=json.dumps(payload), HOME=hosts[9477].home)
        wardens, _ = self.start_fleet(hosts, WARDEN_BURN_PLAN_BUDGET="900m")
        until("both are scraped", lambda: query("sum(up)") == [2])
        totals = [host.json("burn", "--window=all")["totals"] for host in hosts.values()]
        each = [
            sum(own[kind] for kind in ["input", "output", "cache_write", "cache_read"])
            for own in totals
        ]
        self.assertGreater(each[0], each[1])
        until("the sum is true", lambda: query("sum(session_warden_tokens_total)") == [sum(each)])
        self.assertEqual(
            [get(f"http://127.0.0.1:9477/{path}")[0] for path in ["healthz", "x"]], [200, 404]
        )
        self.assertEqual(run("ss", "-Hltn", "sport = 9477").split()[3], "127.0.0.1:9477")
        run("promtool", "check", "metrics", stdin=get("http://127.0.0.1:9477/metrics")[1])
        run("promtool", "test", "rules", DEPLOY / "prometheus/rules_test.yml")
        for name in re.findall(
            r"session_warden_\w+", (DEPLOY / "prometheus/rules.yml").read_text()
        ):
            self.assertTrue(query(name), name)
        for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]:
            expression = panel["targets"][0]["expr"].replace("$instance", ".*")
            until(f"{panel['title']} has data", lambda e=expression: query(e), 20)
        wardens[1].terminate()
        until("it is missed", lambda: query('ALERTS{alertname="WardenDown",instance=~".*9478"}'))

    def test_the_board_shows_names_as_text_asks_nobody_and_owns_up_to_its_age(self):
        demo, site = Demo("board"), HOME / "site"
        agent = "<svg/onload=document.title=1>"
        with (demo.home / ".config/session-warden/fleet-roster.tsv").open("a") as roster:
            roster.write(f"{agent}\nevil\twork\t\t{EVIL}\t1\t{EVIL}\t{EVIL}\n")
        labels = {"loops": {"scan": {"label": EVIL, "desc": EVIL, "cadence": EVIL}}}
        (demo.home / ".config/session-warden/timers-labels.json").write_text(json.dumps(labels))
        demo.json("board", "--out", site)
        server = spawn(
            "site.log", "python3", "-m", "http.server", "-b", "127.0.0.1", "-d", site, "8000"
        )
        self.addCleanup(server.wait)
        self.addCleanup(server.terminate)
        until("it is served", lambda: get("http://127.0.0.1:8000/")[0])

        def shown(url):
            flags = [
                "--headless",
                "--disable-gpu",
                "--disable-background-networking",
                "--virtual-time-budget=2000",
            ]
            page = run(
                "chromium", *flags, *["--no-sandbox"] * (os.geteuid() == 0), "--dump-dom", url
            )
            self.assertIn("<title>Fleet board</title>", page)
            return re.search("<main.*</main>", page, re.DOTALL)[0]

        page = shown(f"file://{site}/index.html")
        self.assertEqual(page.count(html.escape(EVIL, quote=False)), 6)
        self.assertIn(html.escape(agent), page)
        self.assertNotRegex(page, "<img|<svg|<b>bold|stale")
        for words in ["Builder", "86/100", "migrate-on-staging", "paid for subscriptions"]:
            self.assertIn(words, page)

        demo.json("board", "--out", HOME / "old", WARDEN_NOW=str(int(time.time()) - 7200))
        (HOME / "old/live.json").replace(site / "live.json")
        self.assertIn(
            "This data is stale: it was collected 2 h ago", shown("http://127.0.0.1:8000/")
        )
        self.assertEqual(
            set(re.findall(r"GET (\S+)", (LAB / "site.log").read_text())), {"/", "/live.json"}
        )
        self.assertNotRegex((site / "index.html").read_text(), "https?:|src=[\"']|@import")

    def test_top_fits_80_by_24_and_acts_only_when_told_twice(self):
        demo = Demo("top")
        command = f"HOME={demo.home} session-warden top --interval=0.2; echo LEFT-WITH-$?; sleep 99"
        run("tmux", "-u", "new-session", "-d", "-x", "80", "-y", "24", command)
        self.addCleanup(run, "tmux", "kill-server")

        def press(keys, expected):
            for key in keys.split():
                run("tmux", "send-keys", key)
            screen = lambda: run("tmux", "capture-pane", "-p")  # noqa: E731
            return until(f"{expected} is shown", lambda: expected in screen() and screen(), 30)

        def deeds():
            return [
                (record["action"], record["agent"]) for record in demo.json("history")["history"]
            ]

        before, screen = deeds(), press("", "q quit")
        self.assertRegex(screen.splitlines()[3], r"^failed +support: main +OpenClaw +20% ")
        for runtime in ["builder", "ada", "shop"]:
            self.assertIn(runtime, screen)
        press("Enter", "Summarise this week's tickets")
        press("q r", "Replace the session of support: main?")
        press("n", "Nothing was done")
        self.assertEqual(deeds(), before)
        press("p y", "Paused support")
        press("", " paused ")
        press("p", "Resume support?")
        press("y", "Resumed support")
        press("r y", "Rotated support: main")
        self.assertLessEqual({("pause", "support"), ("resume", "support")}, set(deeds()))
        self.assertEqual(
            deeds().count(("rotate", "support")), before.count(("rotate", "support")) + 1
        )
        run("tmux", "resize-window", "-x", "10", "-y", "3")
        run("tmux", "resize-window", "-x", "80", "-y", "24")
        press("End q", "LEFT-WITH-0")


def pack(version, script):
    """A small package in OpenClaw's place. The real one has 600 MB of dependencies."""
    folder, tarball = LAB / version, LAB / f"openclaw-{version}.tgz"
    folder.mkdir()
    about = {"name": "openclaw", "version": version, "bin": {"openclaw": "openclaw.mjs"}}
    (folder / "package.json").write_text(json.dumps(about))
    (folder / "openclaw.mjs").write_text(f"#!/bin/sh\n{script}\n")
    with tarfile.open(tarball, "w:gz") as archive:
        archive.add(folder, "package")
    return tarball


class Updating(unittest.TestCase):
    def test_an_update_keeps_the_way_back_and_tells_of_a_dropped_plugin(self):
        home = HOME / "update"
        (home / ".openclaw").mkdir(parents=True)
        config = {"gateway": {"port": 1}, "channels": {"discord": {"enabled": True}}}
        (home / ".openclaw/openclaw.json").write_text(json.dumps(config))
        registry = registry_lab.serve(
            pack("1.0.0", """echo '{"plugins": [{"id": "discord"}]}'"""),
            pack("3.0.0", "exit 1"),
            pack("2.0.0", """echo '{"plugins": []}'"""),
        )
        env = {
            "HOME": home,
            "PATH": f"{home}/npm/bin:{os.environ['PATH']}",
            "npm_config_registry": registry,
        }
        run("npm", "install", "--global", "--prefix", home / "npm", "openclaw@1.0.0", **env)
        for arguments, code, told, version in [
            (["--rollback"], 1, "no earlier package", "1.0.0"),
            (["npm:evil"], 1, "is neither a version", "1.0.0"),
            (["--dry-run"], 0, "Would replace", "1.0.0"),
            ([], 1, "no plugin provides it", "2.0.0"),
            (["9.9.9"], 1, "old version is still installed", "2.0.0"),
            (["3.0.0"], 1, "old version is still installed", "2.0.0"),
            (["2.0.0"], 1, "Replaced", "2.0.0"),
            (["--rollback"], 0, "discord of openclaw is in order", "1.0.0"),
        ]:
            ran = run("session-warden", "openclaw-update", *arguments, check=False, **env)
            self.assertIn(told, ran.stdout + ran.stderr)
            about = json.loads((home / "npm/lib/node_modules/openclaw/package.json").read_text())
            self.assertEqual((ran.returncode, about["version"]), (code, version), arguments)

        (home / "bin").mkdir()
        (home / "bin/npm").write_text(
            "#!/bin/sh\nrm -r ~/npm/bin/* ~/npm/lib/node_modules/*; kill -9 $PPID"
        )
        (home / "bin/npm").chmod(0o755)
        run(
            "session-warden",
            "openclaw-update",
            check=False,
            **{**env, "PATH": f"{home}/bin:{env['PATH']}"},
        )
        self.assertFalse((home / "npm/bin/openclaw").exists(), "it was killed in the middle")
        run("session-warden", "openclaw-update", "--rollback", **env)
        self.assertIn("discord", run(home / "npm/bin/openclaw"))
