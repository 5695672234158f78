"""Runs inside Hermes's gateway, and does what no public call of Hermes can do.

It starts or stops a turn in a chat, puts one question to a chat's model, and takes a chat back to
an earlier session. session-warden asks for these on a Unix socket in the Hermes home: one line of
JSON in, one line of JSON out. It also gives each chat a tool that searches the chat's own past,
holds a paused agent back, and answers the owner's `/warden`.
"""

import asyncio
import json
import logging
import os
import sys
import threading
import time
from importlib import import_module
from typing import Any

from . import brake, command
from .shared import COMMAND, FOLDER, Json, post, run_warden, running_gateway

SOCKET = FOLDER / "plugin.sock"
# It tells session-warden which gateway has loaded this plugin.
SIGN_IN = FOLDER / "plugin.json"
RECALL = {
    "name": "chat_recall",
    "description": "Search all that was said in this chat, its earlier sessions too. "
    "Use it before you say that you do not remember.",
    "parameters": {
        "type": "object",
        "properties": {
            "question": {"type": "string", "description": "What to look for, in plain words"},
            "open": {"type": "string", "description": "The id of a hit, to read around it instead"},
        },
    },
}
RECALL_SECONDS = 120
LONGEST_REQUEST = 16 << 20
START_SECONDS = 600
# A wake that comes again this soon is a repeat, from a session-warden that was restarted.
REPEAT_SECONDS = 60

logger = logging.getLogger(__name__)


def register(context: Any) -> None:
    """Every Hermes command loads its plugins, and does so before a gateway exists."""
    if any("gateway" in argument for argument in sys.argv):
        threading.Thread(target=wait_for_gateway, name="session-warden", daemon=True).start()
        context.register_tool(RECALL["name"], "session-warden", RECALL, recall, COMMAND.exists)
        context.register_hook("pre_gateway_dispatch", brake.refuse_message)
        context.register_middleware("llm_execution", brake.before_model_call)
        command.register(context)


def recall(arguments: Json, session_id: str = "", **_others: object) -> str:
    """Hermes says which session calls. The model gives only the question or the hit."""
    hit, question = arguments.get("open"), str(arguments.get("question", ""))[:2000]
    wanted = [f"--open={hit}"] if hit else ["--", question]
    done = run_warden(["recall", "--as-agent", f"--channel={session_id}", *wanted], RECALL_SECONDS)
    result = {"error": done.stderr} if done.returncode else {"found": done.stdout}
    return json.dumps(result, ensure_ascii=False)


def wait_for_gateway() -> None:
    deadline = time.monotonic() + START_SECONDS
    while not (gateway := running_gateway()):
        if time.monotonic() > deadline:
            return
        time.sleep(0.5)
    try:
        asyncio.run_coroutine_threadsafe(Server(gateway).listen(), gateway._gateway_loop).result()
    except OSError as error:
        logger.warning("session-warden cannot listen on %s: %s", SOCKET, error)


class Server:
    def __init__(self, gateway: Any) -> None:
        self.gateway = gateway
        self.woken_at: dict[str, float] = {}

    async def listen(self) -> None:
        # Whoever can reach the socket can start a turn.
        FOLDER.mkdir(exist_ok=True)
        FOLDER.chmod(0o700)
        await asyncio.start_unix_server(self.serve, SOCKET, limit=LONGEST_REQUEST)
        version = import_module("hermes_cli").__version__
        abilities = {"brakes": True, "has_chat_command": command.has_owner(self.gateway)}
        SIGN_IN.write_text(json.dumps({"pid": os.getpid(), "version": version, **abilities}))

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = json.loads(await reader.readline())
            calls = {"wake": self.wake, "abort": self.abort, "ask": self.ask, "resume": self.resume}
            answer = await calls[request["call"]](request)
        # This plugin uses Hermes's internals, which a newer Hermes may have changed.
        except Exception as error:
            answer = {"outcome": "unable", "error": repr(error)}
        writer.write(json.dumps(answer).encode() + b"\n")
        writer.close()

    def source_of(self, request: Json) -> Any:
        source = import_module("gateway.session").SessionSource.from_dict(request["origin"])
        if self.gateway._session_key_for_source(source) != request["chat"]:
            raise LookupError("the chat's origin leads to another chat")
        return source

    async def wake(self, request: Json) -> Json:
        source, now = self.source_of(request), time.monotonic()
        adapter = self.gateway._adapter_for_source(source)
        if adapter is None or not adapter.is_connected:
            return {"outcome": "later", "error": "the chat's platform is not connected"}
        # Hermes does not check the sender of an internal event.
        if source.user_id and not self.gateway._is_user_authorized(source):
            return {"outcome": "unable", "error": "the sender is not allowed to use the agent"}
        self.woken_at = {tag: at for tag, at in self.woken_at.items() if now - at < REPEAT_SECONDS}
        if request["tag"] not in self.woken_at:
            event = import_module("gateway.platforms.base").MessageEvent(
                text=request["text"],
                source=source,
                internal=True,
                media_urls=[image["location"] for image in request["images"]],
                media_types=[image["media_type"] for image in request["images"]],
            )
            await adapter.handle_message(event)
            self.woken_at[request["tag"]] = now
        return {"outcome": "done"}

    async def abort(self, request: Json) -> Json:
        agent = self.gateway._running_agents.get(request["chat"])
        if hasattr(agent, "interrupt"):
            brake.interrupt(agent)
        if request["notice"]:
            await post(self.gateway, self.source_of(request), request["notice"])
        return {"outcome": "done"}

    async def resume(self, request: Json) -> Json:
        """Does what `/resume` does, but posts nothing, and leaves the chat the model it chose."""
        store, chat = self.gateway.async_session_store, request["chat"]
        await store.get_or_create_session(self.source_of(request))
        if not await store.switch_session(chat, request["session"]):
            return {"outcome": "unable", "error": "Hermes did not switch the session"}
        self.gateway._evict_cached_agent(chat)
        return {"outcome": "done"}

    async def ask(self, request: Json) -> Json:
        return await asyncio.to_thread(self.call_model, self.source_of(request), request)

    def call_model(self, source: Any, request: Json) -> Json:
        """`ctx.llm` would fall back to other providers, which the chat has never used."""
        model, runtime = self.gateway._resolve_session_agent_runtime(source=source)
        client, model = import_module("agent.auxiliary_client").resolve_provider_client(
            runtime["provider"],
            model,
            explicit_base_url=runtime.get("base_url"),
            explicit_api_key=runtime.get("api_key"),
            api_mode=runtime.get("api_mode"),
        )
        complete = client.chat.completions.create
        roles = {"system": request["instructions"], "user": request["material"]}
        messages = [{"role": role, "content": text} for role, text in roles.items() if text]
        try:
            answer = complete(model=model, messages=messages, timeout=request["seconds"])
        except Exception as error:
            return {"outcome": "failed", "error": str(error)}
        details = getattr(answer.usage, "prompt_tokens_details", None)
        cached = getattr(details, "cached_tokens", 0) or 0
        return {
            "outcome": "done",
            "text": answer.choices[0].message.content,
            "model": model,
            "input": getattr(answer.usage, "prompt_tokens", 0) - cached,
            "cached": cached,
            "output": getattr(answer.usage, "completion_tokens", 0),
        }
