// Stops a running turn at its next tool call once a budget is used up. OpenClaw has no hook that
// could refuse a model call.
import { read, runWarden } from "./slots.js";

/** The gateway refuses a tool call whose hook takes too long. */
const PATIENCE_MS = 10_000;
const STOPPED = "The agent's budget is used up. Call no other tool, and end this turn. It will be continued later.";

/** The check that is under way for each chat, which parallel tool calls share.
 * @type {Map<string, Promise<boolean>>} */
const underWay = new Map();

/** @type {(slot: Record<string, any> | undefined) => boolean} */
const holds = (slot) => (slot?.until ?? 0) > Date.now();

/**
 * Whether the agent has used up a budget. session-warden then pauses it, and ends the turn of
 * `sessionKey` if that is given. If it fails, the call goes ahead, because nothing would bring a
 * stopped turn back. If it is slow, only a known pause counts.
 * @type {(agentId: string, sessionKey?: string) => Promise<boolean>}
 */
export async function isOverBudget(agentId, sessionKey) {
  if (!holds(read("", "checks"))) return false;
  const turn = sessionKey ? [`--channel=${sessionKey}`] : [];
  const key = sessionKey ?? agentId;
  const check =
    underWay.get(key) ??
    runWarden((runtime) => ["check-budget", `--runtime=${runtime}`, `--agent=${agentId}`, ...turn])
      .then((answer) => answer.trim() === "stop")
      .catch(() => false)
      .finally(() => underWay.delete(key));
  underWay.set(key, check);
  const late = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS).unref());
  return (await Promise.race([check, late])) ?? holds(read(agentId, "paused"));
}

/** @type {(api: {on: (hook: string, handler: (event: any, context: any) => unknown) => void}) => void} */
export function holdToBudgets(api) {
  api.on("before_tool_call", async (_event, { agentId, sessionKey }) =>
    agentId && sessionKey && (await isOverBudget(agentId, sessionKey)) ? { block: true, blockReason: STOPPED } : undefined,
  );
  // The gateway takes the stop for a failure, and would advise a /new, which throws the work away.
  /** @type {(sessionKey?: string, text?: string) => object | undefined} */
  const hushed = (sessionKey = "", text = "") => {
    const isBeingStopped = underWay.has(sessionKey) && holds(read(sessionKey.split(":")[1] ?? "", "paused"));
    return isBeingStopped && text.startsWith("⚠️") ? { cancel: true } : undefined;
  };
  api.on("reply_payload_sending", ({ payload, sessionKey }) => hushed(sessionKey, payload.text));
  api.on("message_sending", ({ content }, { sessionKey }) => hushed(sessionKey, content));
}
