"""Discord on loopback: the documented routes and gateway that a bot with buttons needs."""

import base64
import hashlib
import itertools
import json
import re
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import until

APPLICATION, GUILD, CHANNEL = "100000000000000001", "200000000000000002", "300000000000000003"
TOKEN = base64.b64encode(APPLICATION.encode()).decode() + ".made.up"
BOT = {"id": APPLICATION, "username": "warden", "discriminator": "0", "bot": True}
ROOM = {"id": CHANNEL, "type": 0, "guild_id": GUILD, "name": "skills"}
EPHEMERAL, ONLY_COMPONENTS = 1 << 6, 1 << 15


def parts_of(component):
    """The component or message, and all that are inside it."""
    inner = [part for own in component.get("components") or [] for part in parts_of(own)]
    return [component, *inner]


def buttons_of(message):
    return {part["label"]: part["custom_id"] for part in parts_of(message) if part.get("type") == 2}


def text_of(message):
    return "\n".join(part.get("content") or "" for part in parts_of(message))


def fault_of(message):
    if len((message.get("content") or "").encode("utf-16-le")) > 4000:
        return "content is over 2,000 characters"
    if any(len(value) > 100 for value in buttons_of(message).values()):
        return "custom_id is over 100 characters"
    if (message.get("flags") or 0) & ONLY_COMPONENTS and message.get("content"):
        return "content cannot be used with components v2"
    return None if text_of(message).strip() else f"cannot send an empty message: {message}"


class Discord(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, beat_millis=30_000):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/api/v10"
        self.socket_url = f"ws://127.0.0.1:{self.server_address[1]}"
        self.beat_millis, self.answers_beats, self.ids = (
            beat_millis,
            True,
            itertools.count(4 * 10**17),
        )
        self.cards, self.clicks, self.faults, self.greetings, self.events = [], {}, [], [], []
        self.session = self.peer = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def dispatch(self, name, data):
        """An event that finds no socket waits for a resume."""
        self.events.append({"op": 0, "t": name, "s": len(self.events) + 1, "d": data})
        if self.peer:
            self.peer.push(self.events[-1])

    def start_click(self, card, label, user):
        number = str(next(self.ids))
        click = {"card": card, "at": time.monotonic(), "seen": False, "whispers": []}
        self.clicks[f"token-{number}"] = click
        data = {"custom_id": buttons_of(card)[label], "component_type": 2}
        member = {"user": {"id": user, "username": f"u{user}", "discriminator": "0"}, "roles": []}
        own = {"id": number, "type": 3, "token": f"token-{number}", "application_id": APPLICATION}
        place = {"guild_id": GUILD, "channel_id": CHANNEL, "channel": ROOM, "message": card}
        self.dispatch("INTERACTION_CREATE", {**own, **place, "data": data, "member": member})
        return click

    def outcome(self, click):
        """What only the clicker was shown, once there is that or the card has no buttons."""
        until(
            "the click is answered",
            lambda: self.faults or click["whispers"] or not buttons_of(click["card"]),
            60,
        )
        assert not self.faults, self.faults
        return "".join(map(text_of, click["whispers"]))

    def click(self, card, label, user):
        return self.outcome(self.start_click(card, label, user))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while len(chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)) > 2:
            body += chunk[:-2]
        return body

    def route(self):
        if self.headers.get("upgrade", "").lower() == "websocket":
            return self.serve_socket()
        body = json.loads(self.read_body() or "{}")
        path = self.path.split("?")[0].removeprefix("/api/v10").replace("%40", "@")
        try:
            status, answer = self.answer(path, body)
        except AssertionError as fault:
            self.server.faults.append(f"{self.command} {path}: {fault}")
            status, answer = 400, {"message": str(fault)}
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = route

    def answer(self, path, body):
        discord = self.server
        if found := re.fullmatch(r"/(interactions|webhooks)/\d+/([\w-]+)(.*)", path):
            return 200, self.follow(discord.clicks[found[2]], found[3], body)
        if self.headers.get("authorization") != f"Bot {TOKEN}":
            return 401, {"message": "401: Unauthorized"}
        if (self.command, path) == ("POST", f"/channels/{CHANNEL}/messages"):
            assert not fault_of(body), fault_of(body)
            discord.cards.append(
                {**body, "id": str(next(discord.ids)), "channel_id": CHANNEL, "author": BOT}
            )
            return 200, discord.cards[-1]
        limit = {"total": 1000, "remaining": 999, "reset_after": 1000, "max_concurrency": 1}
        known = {
            "/gateway/bot": {"url": discord.socket_url, "shards": 1, "session_start_limit": limit},
            "/users/@me": BOT,
            "/oauth2/applications/@me": {"id": APPLICATION, "flags": 1 << 19},
            f"/channels/{CHANNEL}": ROOM,
            f"/applications/{APPLICATION}/commands": [],
        }
        return (200, known[path]) if path in known else (404, {"message": "404: Not Found"})

    def follow(self, click, rest, body):
        assert click["seen"] != (rest == "/callback"), "a click is acknowledged once, and first"
        if rest == "/callback":
            assert time.monotonic() - click["at"] < 3, "the click has expired"
            assert body["type"] == 6, body
            click["seen"] = True
        elif rest == "/messages/@original":
            flags = (click["card"].get("flags") or 0) | (body.get("flags") or 0)
            edited = {**click["card"], **body, "flags": flags}
            assert not fault_of(edited), fault_of(edited)
            click["card"].update(edited)
        else:
            assert body["flags"] & EPHEMERAL and not fault_of(body), body
            click["whispers"].append(body)
        return {"id": "1"}

    def push(self, event, kind=1):
        data = json.dumps(event).encode() if kind == 1 else event
        length = bytes([len(data)]) if len(data) < 126 else struct.pack(">BH", 126, len(data))
        self.wfile.write(bytes([0x80 | kind]) + length + data)

    def hang_up(self, code):
        self.server.peer = None
        self.push(struct.pack(">H", code), kind=8)

    def frames(self):
        while len(head := self.rfile.read(2)) == 2 and head[0] & 15 != 8:
            length = head[1] & 127
            if length > 125:
                length = int.from_bytes(self.rfile.read(2 if length == 126 else 8))
            mask, data = self.rfile.read(4), self.rfile.read(length)
            if head[0] & 15 == 1:
                yield json.loads(bytes(byte ^ mask[at % 4] for at, byte in enumerate(data)))

    def serve_socket(self):
        discord, self.close_connection = self.server, True
        key = self.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("upgrade", "websocket")
        self.send_header("connection", "Upgrade")
        self.send_header(
            "sec-websocket-accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        )
        self.end_headers()
        self.push({"op": 10, "d": {"heartbeat_interval": discord.beat_millis}})
        for frame in self.frames():
            if frame["op"] == 1 and discord.answers_beats:
                self.push({"op": 11})
            elif frame["op"] in (2, 6):
                self.greet(frame["op"] == 6, frame["d"])

    def greet(self, resumes, said):
        discord = self.server
        if said["token"].removeprefix("Bot ") != TOKEN:
            return self.hang_up(4004)
        if resumes and (said["session_id"], self.path[:7]) != (discord.session, "/resume"):
            return self.push({"op": 9, "d": False})
        discord.peer, discord.answers_beats = self, True
        if resumes:
            for missed in discord.events[said["seq"] :]:
                self.push(missed)
            discord.dispatch("RESUMED", {})
        else:
            discord.session, discord.events = str(next(discord.ids)), []
            ready = {"v": 10, "user": BOT, "guilds": [], "application": {"id": APPLICATION}}
            again = {
                "session_id": discord.session,
                "resume_gateway_url": f"{discord.socket_url}/resume",
            }
            discord.dispatch("READY", {**ready, **again})
        discord.greetings.append("resume" if resumes else "identify")
