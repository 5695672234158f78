// Stops a running turn at its next tool call once a budget is used up. OpenClaw has no hook that
// could refuse a model call.
import { read, runWarden } from "./slots.js";

/** The gateway refuses a tool call whose hook takes too long. */
const PATIENCE_MS = 10_000;
const STOPPED = "The agent's budget is used up. Call no other tool, and end this turn. It will be continued later.";

/** The check that is under way for each chat, which parallel tool calls share.
 * @type {Map<string, Promise<boolean>>} */
const underWay = new Map();

/**
 * @typedef {{
 *   on: (hook: string, handler: (event: any, context: any) => unknown) => void,
 *   registerAgentEventSubscription?: (subscription: object) => void,
 *   runtime?: {version?: string},
 * }} Api
 */

/** @type {(sessionKey: string) => string} */
const agentOf = (sessionKey) => sessionKey.split(":")[1] ?? "";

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

/**
 * The older gateway calls no hook before Claude Code's own tools, and only reports them. So the check
 * comes when their results are in, and the stop cuts off the model call that follows, not a tool.
 * It reports the start of a turn, which names the chat, only if that came from a channel.
 * @type {(api: Api) => void}
 */
function checkAfterTools(api) {
  const [year, month] = (api.runtime?.version ?? "").split(".").map(Number);
  if (!(year === 2026 && month < 9)) return;
  /** The chats whose latest tool calls were checked before they ran.
   * @type {Set<string>} */
  const checkedBeforeTool = new Set();
  api.on("before_tool_call", (_event, { sessionKey }) => void checkedBeforeTool.add(sessionKey));
  /** The chat of each running turn, and how many of its tool calls have no result yet.
   * @type {Map<string, {sessionKey: string, open: number}>} */
  const runs = new Map();
  /** @type {(event: {runId: string, sessionKey?: string, stream: string, data: {phase?: string}}) => void} */
  const handle = ({ runId, sessionKey, stream, data: { phase } }) => {
    const run = runs.get(runId);
    if (stream === "lifecycle") {
      if (phase === "start" && sessionKey) runs.set(runId, { sessionKey, open: 0 });
      else if (phase === "end" || phase === "error") runs.delete(runId);
    } else if (run && phase === "start") {
      run.open += 1;
    } else if (run && phase === "result") {
      run.open = Math.max(run.open - 1, 0);
      if (run.open > 0 || checkedBeforeTool.delete(run.sessionKey)) return;
      isOverBudget(agentOf(run.sessionKey), run.sessionKey);
    }
  };
  api.registerAgentEventSubscription?.({ id: "budget", streams: ["lifecycle", "tool"], handle });
}

/** @type {(api: Api) => void} */
export function holdToBudgets(api) {
  // It comes first, as no later hook hears of a call that one has refused.
  checkAfterTools(api);
  api.on("before_tool_call", async (_event, { agentId, sessionKey }) =>
    agentId && sessionKey && (await isOverBudget(agentId, sessionKey)) ? { block: true, blockReason: STOPPED } : undefined,
  );
  // The gateway takes the stop for a failure, and would advise a /new, which throws the work away.
  /** @type {(sessionKey?: string, text?: string) => object | undefined} */
  const hushed = (sessionKey = "", text = "") => {
    const isBeingStopped = underWay.has(sessionKey) && holds(read(agentOf(sessionKey), "paused"));
    return isBeingStopped && text.startsWith("⚠️") ? { cancel: true } : undefined;
  };
  api.on("reply_payload_sending", ({ payload, sessionKey }) => hushed(sessionKey, payload.text));
  api.on("message_sending", ({ content }, { sessionKey }) => hushed(sessionKey, content));
}
