"""Keeps a paused agent from spending. It refuses messages, and stops turns before a model call."""

import asyncio
import contextlib
import inspect
import json
import os
import subprocess
import time
import uuid
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .shared import FOLDER, OWN_CHATS, Json, post, run_warden

REFUSED = FOLDER / "refused"
MOST_KEPT = 1000
NOT_KEPT = "This agent is paused, and your message could not be kept. Send it again later."
CHECK_SECONDS = 20
# A gateway can serve other profiles too, which have other homes.
HOME = FOLDER.parent.resolve()


def in_force(name: str) -> Json | None:
    """What session-warden wrote into that file, unless its time has passed."""
    with contextlib.suppress(OSError, ValueError):
        content: Json = json.loads((FOLDER / name).read_text(encoding="utf-8"))
        if content["until"] is None or content["until"] > time.time():
            return content
    return None


def interrupt(agent: Any) -> None:
    """With any other reason, Hermes would take the reason for the next message."""
    agent.interrupt(import_module("gateway.run")._INTERRUPT_REASON_STOP)


def keep(chat: str, event: Any) -> bool:
    """Keeps a message that gets no turn now. session-warden brings it to the agent later."""
    source = event.source
    files = zip(event.media_urls, event.media_types, strict=False)
    message = {
        "chat": chat,
        "text": event.text or "",
        "platform": source.platform.value,
        "user": source.user_id,
        "name": source.user_name,
        "files": [{"location": path, "media_type": kind} for path, kind in files],
    }
    path = REFUSED / f"{time.time_ns()}-{uuid.uuid4()}.new"
    try:
        REFUSED.mkdir(0o700, exist_ok=True)
        if len(os.listdir(REFUSED)) >= MOST_KEPT:
            return False
        path.write_bytes(json.dumps(message, ensure_ascii=False).encode(errors="replace"))
        path.rename(path.with_suffix(".json"))
    except OSError:
        return False
    return True


def refuse_message(event: Any, gateway: Any, session_store: Any, **_others: object) -> Json | None:
    pause = in_force("paused.json")
    # This hook comes before Hermes checks the sender.
    if not pause or event.is_command() or not gateway._is_user_authorized(event.source):
        return None
    chat = gateway._session_key_for_source(event.source)
    # The message may be the answer that a running turn is waiting for.
    if not chat.startswith(OWN_CHATS) or chat in gateway._running_agents:
        return None
    # Only a chat that Hermes knows can be woken.
    session_store._ensure_loaded()
    if chat not in session_store._entries:
        session_store.get_or_create_session(event.source)
    notice = pause["text"] if keep(chat, event) else NOT_KEPT
    asyncio.run_coroutine_threadsafe(post(gateway, event.source, notice), gateway._gateway_loop)
    return {"action": "skip", "reason": "session-warden has paused the agent"}


def calling_agent() -> Any:
    """Hermes does not tell a middleware which agent calls, and lists only those of chats."""
    frame = inspect.currentframe()
    while frame and not hasattr(frame.f_locals.get("agent"), "interrupt"):
        frame = frame.f_back
    return frame and frame.f_locals["agent"]


def must_stop(agent: Any, is_first_call: bool) -> bool:
    """A chat's turn stops only if session-warden says so, as only that brings it back later."""
    # A subagent is part of a turn that is already running.
    is_first_call = is_first_call and agent.platform != "subagent"
    checks, pause = in_force("checks.json"), in_force("paused.json")
    chat = getattr(agent, "_gateway_session_key", None)
    names = checks or (pause if is_first_call else None)
    if not names or import_module("hermes_constants").get_hermes_home().resolve() != HOME:
        return False
    arguments = ["check-budget", f"--runtime={names['runtime']}", f"--agent={names['agent']}"]
    if chat:
        arguments += [f"--channel={chat}", *(["--first-call"] if is_first_call else [])]
    with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
        if run_warden(arguments, CHECK_SECONDS).stdout.strip() == "stop":
            return True
    return not chat and pause is not None and (is_first_call or pause["until"] is not None)


def before_model_call(
    request: Json, next_call: Callable[[Json], Any], api_call_count: int = 0, **_others: object
) -> Any:
    """An agent that has been interrupted ends its turn without sending the request."""
    agent = calling_agent()
    if agent and must_stop(agent, api_call_count <= 1):
        interrupt(agent)
    return next_call(request)
