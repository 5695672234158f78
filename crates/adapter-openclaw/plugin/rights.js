// Gives a replay no tool that its sender's own turns lack.
//
// The gateway applies no policy for senders to a turn that session-warden starts. So this notes the
// tools of each sender's real turns, and holds a replay to those.
import { digest, pathOf, read, write } from "./slots.js";

/** A limited replay's run id ends with this, and the digest of its sender's id. */
const LIMITED = ":as:";
const MOST_SENDERS = 200;
/** These start other turns, which would not be held to the limit. */
const STARTS_TURNS = new Set([
  "sessions_spawn", "sessions_send", "subagents", "conversations_turn", "automations", "cron", "create_goal",
]);
const WITHOUT_TOOLS =
  "You have no tools in this turn. If the message needs one, say so and ask its sender to send it again.";

/** @typedef {Record<string, any>} Turn */

/**
 * A digest of every tool policy in the config. A sender's noted tools hold only while it stays the same.
 * @type {(api: any) => string | undefined}
 */
function policies(api) {
  const { tools, agents, channels } = api.runtime?.config?.current?.() ?? api.config ?? {};
  /** @type {unknown[]} */
  const found = [];
  JSON.stringify({ tools, agents, channels }, (key, value) => {
    if (key === "tools" || key === "toolsBySender") found.push(value);
    return value;
  });
  return digest(JSON.stringify(found));
}

/** @type {(api: any, tools: {name: string}[] | undefined, turn: Turn) => void} */
function noteTools(api, tools, { sessionKey, channel, senderId, trigger }) {
  if (!tools || !sessionKey || !senderId || trigger !== "user") return;
  const key = digest(`${channel}:${senderId}`);
  const own = { policies: policies(api), tools: tools.map(({ name }) => name) };
  const { [key]: before, ...others } = read(sessionKey, "tools")?.senders ?? {};
  if (JSON.stringify(before) === JSON.stringify(own)) return;
  const senders = Object.fromEntries([...Object.entries(others), [key, own]].slice(-MOST_SENDERS));
  write(pathOf(sessionKey, "tools"), { sessionKey, senders });
}

/**
 * The tools of a limited replay, which are none if its sender's are not known. Other turns have no limit.
 * @type {(api: any, turn: Turn) => string[] | undefined}
 */
function limitOf(api, { runId, sessionKey }) {
  if (!runId?.includes(LIMITED)) return undefined;
  const noted = read(sessionKey ?? "", "tools")?.senders?.[runId.split(LIMITED)[1]];
  const tools = noted && noted.policies === policies(api) ? noted.tools : [];
  return tools.filter((/** @type {string} */ name) => !STARTS_TURNS.has(name));
}

/** @type {(api: any) => void} */
export function limitReplays(api) {
  api.on("llm_input", (/** @type {any} */ { tools }, /** @type {Turn} */ turn) => noteTools(api, tools, turn));
  api.on("before_prompt_build", (/** @type {unknown} */ _event, /** @type {Turn} */ turn) => {
    const tools = limitOf(api, turn);
    if (!tools) return undefined;
    // Other tools would cost a CLI backend its session, so there each call is refused instead.
    const toolsAllow = turn.modelProviderId?.endsWith("-cli") ? undefined : tools;
    return { toolsAllow, prependContext: tools.length === 0 ? WITHOUT_TOOLS : undefined };
  });
  // The gateway skips a prompt hook that fails, and refuses the call if this one does.
  api.on("before_tool_call", (/** @type {any} */ { toolName }, /** @type {Turn} */ turn) => {
    const isRefused = limitOf(api, turn)?.includes(toolName) === false;
    return isRefused ? { block: true, blockReason: "This turn does not have that tool. Ask the sender to send the message again." } : undefined;
  });
}
