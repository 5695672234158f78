"""The `/warden` command, with which the owner controls session-warden from a chat.

Hermes does not tell a plugin's command who wrote it. So the command is answered from the hook that
sees each message first, and the owner is whoever Hermes's config names as an admin.
"""

import asyncio
import subprocess
from importlib import import_module
from typing import Any

from .shared import OWN_CHATS, Json, installation, post, run_warden

NAME = "warden"
DESCRIPTION = "See and control session-warden (for the owner)"
NO_OWNER = (
    "/warden is off here, because Hermes names no owner. Name one in config.yaml, under this "
    "platform's `allow_admin_from` for private chats and `group_allow_admin_from` for groups."
)
NOT_OWNER = "Only the owner can use /warden."
NOT_HERE = "/warden does not work in this chat."
NOT_RUN = "session-warden did not answer. Run `session-warden doctor` on its machine."
ONLY_YOURS = 'Each member of this group has their own session, and "this chat" means yours.'
SURE_OF_DMS = ("discord", "irc", "signal", "telegram", "whatsapp")
SECONDS = 120


def register(context: Any) -> None:
    # This puts the command in the menus. Its handler only gets what the hook has let pass.
    context.register_command(NAME, lambda _text: NOT_HERE, DESCRIPTION, "<command>")
    context.register_hook("pre_gateway_dispatch", take_command)
    # During a turn, Hermes knows only the commands in this table. Any other would stop the turn.
    commands = import_module("hermes_cli.commands")
    commands._COMMAND_LOOKUP[NAME] = commands.CommandDef(NAME, DESCRIPTION, "Session")


def has_owner(gateway: Any) -> bool:
    """Whether anyone can use the command in a private chat."""
    return any(own.extra.get("allow_admin_from") for own in gateway.config.platforms.values())


def is_private(source: Any) -> bool:
    """On some platforms, Hermes calls a conversation of several people a "dm" too."""
    platform = source.platform.value
    is_sure = platform in SURE_OF_DMS or (platform == "slack" and source.chat_id.startswith("D"))
    return source.chat_type == "dm" and is_sure


def reply_to(gateway: Any, source: Any, chat: str, text: str) -> str:
    admins = import_module("gateway.slash_access").policy_for_source(gateway.config, source)
    # With no admin named, Hermes counts everyone as one.
    if not admins.enabled:
        return NO_OWNER
    if not admins.is_admin(source.user_id):
        return NOT_OWNER
    private = ["--private"] if is_private(source) else []
    try:
        place = [f"--runtime={installation()}", f"--channel={chat}", *private]
        done = run_warden(["chat-command", *place, "--", text], SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return NOT_RUN
    if done.returncode:
        return NOT_RUN
    reply = done.stdout.strip()
    is_one_members = source.chat_type != "dm" and chat.endswith(f":{source.user_id}")
    return f"{reply}\n\n{ONLY_YOURS}" if is_one_members and "this chat" in reply.lower() else reply


async def answer(gateway: Any, source: Any, chat: str, text: str) -> None:
    """session-warden may call back into the gateway, whose loop must therefore stay free."""
    await post(gateway, source, await asyncio.to_thread(reply_to, gateway, source, chat, text))


def take_command(event: Any, gateway: Any, **_others: object) -> Json | None:
    # This hook comes before Hermes checks the sender.
    if event.get_command() != NAME or not gateway._is_user_authorized(event.source):
        return None
    chat = gateway._session_key_for_source(event.source)
    if not chat.startswith(OWN_CHATS):
        return None
    answering = answer(gateway, event.source, chat, event.get_command_args())
    asyncio.run_coroutine_threadsafe(answering, gateway._gateway_loop)
    return {"action": "skip", "reason": "session-warden answers this command"}
