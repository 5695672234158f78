// The small files through which the plugin and session-warden talk about one chat.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import process from "node:process";
import { promisify } from "node:util";

// OpenClaw runs a copy of this file from elsewhere, so the installer fills in the path.
export const FOLDER = "CHATS_FOLDER";
const VERSION = 1;

/** @typedef {Record<string, any>} Slot */

/** @type {(text: string) => string} */
export const digest = (text) => createHash("sha256").update(text).digest("hex");

/** @type {(sessionKey: string, slot: string) => string} */
export const pathOf = (sessionKey, slot) => join(FOLDER, `${digest(sessionKey)}.${slot}.json`);

/** @type {(sessionKey: string, slot: string) => Slot | undefined} */
export function read(sessionKey, slot) {
  try {
    const content = JSON.parse(readFileSync(pathOf(sessionKey, slot), "utf8"));
    return content.version === VERSION && content.sessionKey === sessionKey ? content : undefined;
  } catch {
    return undefined;
  }
}

/** @type {(path: string, content: object) => void} */
export function write(path, content) {
  // The older gateway runs the plugin on after an uninstall, which has deleted our folder.
  if (!existsSync(dirname(FOLDER))) return;
  // Half of a surrogate pair would make the file unreadable.
  const json = JSON.stringify({ version: VERSION, ...content }, (_key, value) =>
    typeof value === "string" ? Buffer.from(value).toString() : value,
  );
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(`${path}.new`, json, { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

/** @type {(sessionKey: string, slot: string) => void} */
export const remove = (sessionKey, slot) => rmSync(pathOf(sessionKey, slot), { force: true });

/**
 * Runs session-warden as its installer said to, and returns what it printed.
 * @type {(words: (runtime: string) => string[]) => Promise<string>}
 */
export async function runWarden(words) {
  const { program, env, runtime } = JSON.parse(readFileSync(join(dirname(FOLDER), "command.json"), "utf8"));
  const options = { env: { PATH: process.env.PATH, ...env }, timeout: 120_000 };
  return (await promisify(execFile)(program, words(runtime), options)).stdout;
}
