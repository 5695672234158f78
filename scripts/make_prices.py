#!/usr/bin/env python3
"""Writes the built-in prices from LiteLLM's public table (MIT licence).

    scripts/make_prices.py [VERSION]

It downloads that version of LiteLLM with pip, and reads the table without running any of it.
`scripts/price_additions.json` has what the table lacks, and wins where both have a figure.
"""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

VERSION = "1.115.1"
TABLE = "litellm/model_prices_and_context_window_backup.json"
HERE = Path(__file__).resolve().parent
OUTPUT = HERE.parent / "crates/warden-burn/src/prices.json"
# A model gets the price of its maker's own API. Each pattern matches the names of that maker's.
MAKERS = {
    "anthropic": "claude-",
    "openai": r"gpt-|o\d",
    "gemini": r"gemini-\d",
    "xai": "grok-",
    "deepseek": "deepseek-",
    "moonshot": "kimi-",
    "zai": "glm-",
    "minimax": "minimax-",
    "mistral": "mistral-|ministral-|magistral-|codestral-|devstral-",
    "dashscope": "qwen|qwq",
    "xiaomi_mimo": "mimo-",
    "meta": "muse-",
    # Its prices are not the usual tenth above the others.
    "bedrock_converse": r"us-gov\.anthropic\.",
}
NOT_FOR_AGENTS = re.compile("audio|realtime|search-|robotics|experimental|-beta|computer-use")
RATES = {
    "in": "input_cost_per_token",
    "out": "output_cost_per_token",
    "cacheRead": "cache_read_input_token_cost",
    "cacheWrite": "cache_creation_input_token_cost",
    "cacheWrite1h": "cache_creation_input_token_cost_above_1hr",
}
DATE = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d)$")


def download_table(version: str) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder]
        pip = [sys.executable, "-m", "pip", "download", *flags, f"litellm=={version}"]
        subprocess.run(pip, check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            table: Json = json.loads(wheel.read(TABLE))
    return table


def rates(entry: Json, ending: str = "") -> Json:
    """In dollars for a million tokens. With no rate for cache reads, they get no discount."""
    costs = {ours: entry.get(theirs + ending) for ours, theirs in RATES.items()}
    found = {name: float(f"{cost * 1e6:.6g}") for name, cost in costs.items() if cost}
    return found | {"cacheRead": found.get("cacheRead", found["in"])} if "in" in found else {}


def price(entry: Json) -> Json:
    # The table gives the rates of long prompts in two ways.
    tiers = entry.get("tiered_pricing") or [entry]
    found = rates(tiers[0])
    if len(tiers) > 1:
        found["long"] = {"above": int(tiers[1]["range"][0])} | rates(tiers[1])
    for key in entry:
        if long := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            found["long"] = {"above": int(long[2]) * 1000} | rates(entry, long[1])
    # Codex's fast mode is OpenAI's priority tier.
    priority = entry.get("input_cost_per_token_priority")
    if priority and found and entry.get("litellm_provider") == "openai":
        found["fast"] = round(priority * 1e6 / found["in"], 3)
    factors = entry.get("provider_specific_entry", {})
    for ours, theirs in [("fast", "fast"), ("regional", "us")]:
        if theirs in factors:
            found[ours] = factors[theirs]
    return found


def prices_in(table: Json) -> Json:
    models: Json = {}
    for key, entry in table.items():
        name = key.rsplit("/", 1)[-1].lower()
        names = MAKERS.get(entry.get("litellm_provider"))
        is_chat = entry.get("mode") in ("chat", "responses")
        if names and re.match(names, name) and is_chat and not NOT_FOR_AGENTS.search(name):
            found = price(entry)
            if "in" in found and "out" in found:
                models[name.removesuffix("-preview").removesuffix(":0")] = found
    # A dated name is found under its undated one.
    return {
        name: found
        for name, found in models.items()
        if not (DATE.search(name) and models.get(DATE.sub("", name)) == found)
    }


def main() -> None:
    version = sys.argv[1] if len(sys.argv) > 1 else VERSION
    models = prices_in(download_table(version))
    additions = json.loads((HERE / "price_additions.json").read_text())["models"]
    for name, added in additions.items():
        models[name] = models.get(name, {}) | added
    comment = f"Written by scripts/make_prices.py from LiteLLM {version}. See docs/burn.md."
    lines = [f"    {json.dumps(name)}: {json.dumps(models[name])}" for name in sorted(models)]
    body = ",\n".join(lines)
    OUTPUT.write_text(f'{{\n  "comment": "{comment}",\n  "models": {{\n{body}\n  }}\n}}\n')
    print(f"{len(models)} models")


if __name__ == "__main__":
    main()
