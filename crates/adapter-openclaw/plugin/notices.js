// Holds back repeated notices of a limit, and puts raw errors in plain words. Whatever fails here, the
// message goes out as it was.
import { appendFileSync, existsSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";

const LONGEST = 1200;
const LOG_BYTES = 1 << 20;
const MOST_NOTED = 5000;
const MOMENT_MS = 15_000;
// The newer gateway sends this when a turn's only reply was held back.
const APOLOGY = "couldn't produce or deliver a reply";

// An agent's own words about a limit or an error do not begin like these.
const OPENINGS = [
  "⚠️ (Agent failed before reply|API (rate limit|provider returned)|All (attempted )?models|Rate-limited —|Missing API key for)",
  "⚠️ (The model (request was|provider re)|Model login (expired|failed) on|LLM connection|OpenClaw couldn't)",
  "↪️ Model Fallback",
  String.raw`(⚠️ )?(API Error: |HTTP [45]\d\d(:| \w+_error)|LLM (request|error)|All models failed|You've hit your|\{"type": ?"error")`,
];
const OF_THE_GATEWAY = new RegExp(`^(${OPENINGS.join("|")})`, "u");
const RAW = /failed before reply:|All models failed|API Error:|HTTP [45]\d\d\b|LLM (request|error)|\{"type": ?"error"|\w+_error\b/u;

/** @type {[string, RegExp, string?][]} */
const CAUSES = [
  ["cleared", /^↪️ Model Fallback cleared/u],
  ["fallback", /^↪️ Model Fallback/u],
  ["credit", /billing|credit balance|insufficient_quota/iu, "The account behind this agent is out of credit. Its owner has to top it up."],
  ["length", /prompt is too long|context (overflow|limit)|request_too_large/iu, "This conversation has grown too long for the model. Send /new to start afresh."],
  ["limit", /rate.?limit|usage limit|hit your .*limit|\b429\b/iu, "This agent has reached a usage limit. Please try again later."],
  ["login", /re-?auth|\blog(ged )?in\b|api key|authentication|\b40[13]\b/iu, "This agent cannot sign in to its model. Its owner has to renew the login."],
  ["outage", /overloaded|api_error|server_error|\b5\d\d\b|timed? ?out|econn|fetch failed/iu, "The model's provider is having trouble. Please try again in a few minutes."],
  ["rejected", /invalid_request|\b400\b|rejected/iu, "The model could not take that message. Please try again, or send /new if it keeps happening."],
];
const REPEATED = new Set(["fallback", "cleared", "credit", "limit", "login"]);

/** When each thing last happened. @type {Map<string, number>} */
const last = new Map();

/** @type {(folder: string, entry: object) => void} */
function log(folder, entry) {
  const path = join(folder, "notices.jsonl");
  if (existsSync(path) && statSync(path).size > LOG_BYTES) renameSync(path, `${path}.1`);
  appendFileSync(path, `${JSON.stringify({ at: new Date(), ...entry })}\n`, { mode: 0o600 });
}

/** @type {(key: string, millis: number) => boolean} */
function isRecent(key, millis) {
  const age = Date.now() - (last.get(key) ?? -Infinity);
  return age >= 0 && age < millis;
}

/** @type {(key: string) => void} */
function note(key) {
  if (last.size >= MOST_NOTED) last.clear();
  last.set(key, Date.now());
}

/**
 * The text that is to go out, or `null` for none.
 * @type {(folder: string, chat: string, text: string) => string | null}
 */
function treated(folder, chat, text) {
  try {
    if (text.length > LONGEST || text.includes("```") || !OF_THE_GATEWAY.test(text)) return text;
    if (text.includes(APOLOGY) && isRecent(`${chat} held`, MOMENT_MS)) return null;
    const { quietMs, rewords } = JSON.parse(readFileSync(join(folder, "manners.json"), "utf8"));
    const [cause, , plain] = CAUSES.find(([, pattern]) => pattern.test(text)) ?? [""];
    if (REPEATED.has(cause) && isRecent(`${chat} ${cause}`, quietMs)) {
      log(folder, { chat, did: "held back", text });
      note(`${chat} held`);
      return null;
    }
    const isReworded = rewords && plain && RAW.test(text);
    if (isReworded) log(folder, { chat, did: "reworded", text });
    const outgoing = isReworded ? `⚠️ ${plain}` : text;
    note(`${chat} ${cause}`);
    note(outgoing);
    return outgoing;
  } catch {
    return text;
  }
}

/**
 * Not every message passes both hooks, and one that does is treated by the first alone.
 * @type {(api: {on: (hook: string, handler: (event: any, context: any) => unknown) => void}, folder: string) => void}
 */
export function tidyNotices(api, folder) {
  api.on("reply_payload_sending", ({ payload, sessionKey }, { channelId, conversationId }) => {
    const text = treated(folder, `${channelId} ${conversationId ?? sessionKey}`, payload.text);
    if (text === null) return { cancel: true };
    return text === payload.text ? undefined : { payload: { ...payload, text } };
  });
  api.on("message_sending", ({ to, content }, { channelId, conversationId }) => {
    const text = isRecent(content, MOMENT_MS) ? content : treated(folder, `${channelId} ${conversationId ?? to}`, content);
    if (text === null) return { cancel: true };
    return text === content ? undefined : { content: text };
  });
}
