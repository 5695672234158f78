// Written by `session-warden install openclaw`, and removed by `session-warden uninstall`.
// It shows each chat the handoff that session-warden published for it, and no other.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";

// OpenClaw runs a copy of this file from elsewhere, so the installer fills in the path.
const FOLDER = "CHATS_FOLDER";
const VERSION = 1;
const OWN_RESET_MS = 120_000;

/** @typedef {{version: number, sessionKey: string, text?: string, transcript?: string, at?: number}} Slot */

/** @type {(sessionKey: string, slot: string) => string} */
const pathOf = (sessionKey, slot) =>
  join(FOLDER, `${createHash("sha256").update(sessionKey).digest("hex")}.${slot}.json`);

/** @type {(sessionKey: string, slot: string) => Slot | undefined} */
function read(sessionKey, slot) {
  try {
    const content = JSON.parse(readFileSync(pathOf(sessionKey, slot), "utf8"));
    return content.version === VERSION && content.sessionKey === sessionKey ? content : undefined;
  } catch {
    return undefined;
  }
}

/** @type {(sessionKey: string) => string | undefined} */
function handoff(sessionKey) {
  const standby = read(sessionKey, "standby");
  // Without its transcript Claude Code starts empty, which is a reset in all but name.
  if (standby?.transcript && !existsSync(standby.transcript)) return standby.text;
  return read(sessionKey, "current")?.text;
}

/** @type {(sessionKey: string, reason: string) => void} */
function sessionEnded(sessionKey, reason) {
  const announced = read(sessionKey, "resetting")?.at ?? 0;
  if (reason === "reset" && Date.now() - announced < OWN_RESET_MS) {
    rmSync(pathOf(sessionKey, "resetting"), { force: true });
  } else if (["new", "reset", "deleted"].includes(reason)) {
    for (const slot of ["current", "standby"]) rmSync(pathOf(sessionKey, slot), { force: true });
    noteWhoReset(sessionKey, "person");
  } else if (["daily", "idle", "compaction"].includes(reason) && read(sessionKey, "standby")) {
    renameSync(pathOf(sessionKey, "standby"), pathOf(sessionKey, "current"));
    noteWhoReset(sessionKey, "runtime");
  }
}

/** @type {(sessionKey: string, text: string) => void} */
function noteWhoReset(sessionKey, text) {
  if (!existsSync(FOLDER)) return;
  const path = pathOf(sessionKey, "began");
  writeFileSync(`${path}.new`, JSON.stringify({ version: VERSION, sessionKey, text }), { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

export default {
  id: "session-warden",
  /** @param {{on: (hook: string, handler: (event: any, context: any) => unknown) => void}} api */
  register(api) {
    // With its cache of sessions.json on, OpenClaw refuses a chat's second message after a reset.
    process.env.OPENCLAW_SESSION_CACHE_TTL_MS ??= "0";

    api.on("before_prompt_build", (_event, { sessionKey }) => {
      if (!sessionKey) return undefined;
      const [text, news] = [handoff(sessionKey), read(sessionKey, "news")?.text];
      if (news) rmSync(pathOf(sessionKey, "news"), { force: true });
      return text || news ? { appendSystemContext: text, prependContext: news } : undefined;
    });
    api.on("session_end", ({ reason }, { sessionKey }) => {
      if (sessionKey) sessionEnded(sessionKey, reason);
    });
  },
};
