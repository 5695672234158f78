"""Takes the pictures of `top` and the board that the docs show. Needs tmux and Chromium.

tests/live/bin/sandbox /tmp/pictures PATH="$PWD/target/debug:$PATH" python3 scripts/make_pictures.py
"""

import html
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

DOCS = Path(__file__).absolute().parents[1] / "docs"
COLUMNS, ROWS = 100, 24
INK, PAPER = "#e2e5ec", "#15171e"
# The terminal's colours by their numbers.
COLOURS = {"1": "#f7706f", "2": "#4cc37f", "3": "#e9b04a", "6": "#55c1d4", "8": "#868b96"}
STYLES = {
    "1": "font-weight:bold",
    "2": f"color:{COLOURS['8']}",
    "7": f"color:{PAPER};background:{INK}",
}


def run(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def as_html(screen: str) -> str:
    """Turns the escape codes of `tmux capture-pane -e` into styles."""
    styles: dict[str, str] = {}
    spans = []
    for codes, text in re.findall("(?:\x1b\\[([0-9;]*)m)?([^\x1b]*)", screen):
        for code in re.findall(r"38;5;\d+|\d+", codes):
            if code == "0":
                styles.clear()
            elif code == "39":
                styles.pop("colour", None)
            elif code.startswith("3"):
                styles["colour"] = f"color:{COLOURS[code[-1]]}"
            elif code in STYLES:
                styles[code] = STYLES[code]
        spans.append(f"<span style='{';'.join(styles.values())}'>{html.escape(text)}</span>")
    font = "15px/19px 'DejaVu Sans Mono'"
    body = f"<body style='margin:14px;color:{INK};background:{PAPER}'>"
    return f'<meta charset=utf-8>{body}<pre style="margin:0;font:{font}">{"".join(spans)}</pre>'


def photograph(page: Path, name: str, width: int, height: int) -> None:
    flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--virtual-time-budget=2000"]
    run("chromium", *flags, f"--window-size={width},{height}", f"--screenshot={DOCS / name}", page)


def screen_of_top() -> str:
    run("tmux", "-u", "new-session", "-d", "-x", COLUMNS, "-y", ROWS, "session-warden top")
    try:
        for _ in range(100):
            if "q quit" in (screen := run("tmux", "capture-pane", "-p", "-e", "-N")):
                return screen
            time.sleep(0.2)
        raise SystemExit("`top` drew nothing")
    finally:
        run("tmux", "kill-server")


def main() -> None:
    home = Path(tempfile.mkdtemp()) / "demo"
    run("session-warden", "demo", "--dir", home)
    os.environ |= {"HOME": str(home), "TMUX_TMPDIR": str(home)}
    (home / "top.html").write_text(as_html(screen_of_top()))
    photograph(home / "top.html", "top.png", COLUMNS * 9 + 32, ROWS * 19 + 28)
    run("session-warden", "board", "--out", home / "site")
    photograph(home / "site/index.html", "board.png", 1160, 1150)


if __name__ == "__main__":
    main()
