"""What the plugin's parts share: session-warden's files, its command, and the running gateway."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).absolute().parents[2] / "session-warden"
# How to run session-warden. Its installer writes this.
COMMAND = FOLDER / "command.json"
# A gateway can serve other profiles too, whose chats have other names.
OWN_CHATS = "agent:main:"

Json = dict[str, Any]


def installation() -> str:
    """The name that session-warden has for this Hermes home."""
    return str(json.loads(COMMAND.read_text())["runtime"])


def run_warden(arguments: list[str], seconds: float) -> subprocess.CompletedProcess[str]:
    command = json.loads(COMMAND.read_text())
    return subprocess.run(
        [command["program"], *arguments],
        env=command["env"],
        capture_output=True,
        encoding="utf-8",
        timeout=seconds,
        check=False,
    )


def running_gateway() -> Any:
    # The module is `__main__` if the gateway was started with `python -m gateway.run`.
    for name in ("gateway.run", "__main__"):
        find: Callable[[], Any] | None = getattr(sys.modules.get(name), "_gateway_runner_ref", None)
        gateway = find() if find else None
        if getattr(gateway, "_gateway_loop", None):
            return gateway
    return None


async def post(gateway: Any, source: Any, text: str) -> None:
    metadata = gateway._thread_metadata_for_source(source)
    await gateway._adapter_for_source(source).send(source.chat_id, text, metadata=metadata)
