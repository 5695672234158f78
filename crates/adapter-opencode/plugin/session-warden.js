// Written by `session-warden install opencode`, and deleted by `session-warden uninstall opencode`.
// It keeps each session's handoff current, and shows it to the model after a compaction.
import { execFile } from "node:child_process";

const PROGRAM = "session-warden";
const TIMEOUT_MS = 30_000;
/** How the instructions begin of the requests that are not the agent's own turns. */
const SIDE_REQUEST = /^You are a (title generator|context summarization agent)/;

/**
 * Runs the hook, and resolves to its output. A failure must not disturb the session.
 * @type {(event: string, session: string, folder: string) => Promise<string>}
 */
const tell = (event, session, folder) =>
  new Promise((resolve) => {
    const options = { cwd: folder, timeout: TIMEOUT_MS };
    const child = execFile(PROGRAM, ["opencode-hook"], options, (error, text) => resolve(error ? "" : text.trim()));
    child.stdin?.on("error", () => {}).end(JSON.stringify({ event, session, folder }));
  });

/** @type {(context: {directory: string}) => Promise<object>} */
export const SessionWarden = async ({ directory }) => ({
  "chat.message": async (/** @type {any} */ { sessionID }) => {
    await tell("prompt", sessionID, directory);
  },
  // OpenCode does not store this text, so it is added to every request.
  "experimental.chat.system.transform": async (/** @type {any} */ { sessionID }, /** @type {any} */ { system }) => {
    if (!sessionID || SIDE_REQUEST.test(system[0])) return;
    const text = await tell("request", sessionID, directory);
    if (text) system[0] += `\n\n${text}`;
  },
  event: async (/** @type {any} */ { event }) => {
    if (event.type === "session.idle") await tell("idle", event.properties.sessionID, directory);
  },
});
