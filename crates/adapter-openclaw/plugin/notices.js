// Holds back repeated notices of a limit, and puts raw errors in plain words. Whatever fails here, the
// message goes out as it was.
import { appendFileSync, existsSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";

const LONGEST = 1200;
const LOG_BYTES = 1 << 20;
const MOST_CHATS = 5000;

// An agent's own words about a limit or an error do not begin like these.
const OF_THE_GATEWAY = /^(⚠️|↪️ Model Fallback|API Error:|HTTP [45]\d\d\b|LLM (request|error)|All models failed|You['’]ve hit your|\{"type": ?"error")/u;
const RAW = /failed before reply:|All models failed|API Error:|HTTP [45]\d\d\b|LLM (request|error)|\{"type": ?"error"|\w+_error\b/u;

/** @type {[string, RegExp, string?][]} */
const CAUSES = [
  ["cleared", /^↪️ Model Fallback cleared/u],
  ["fallback", /^↪️ Model Fallback/u],
  ["credit", /billing|credit balance|insufficient_quota/iu, "The account behind this agent is out of credit. Its owner has to top it up."],
  ["length", /prompt is too long|context (overflow|limit)|request_too_large/iu, "This conversation has grown too long for the model. Send /new to start afresh."],
  ["limit", /rate.?limit|usage limit|hit your .*limit|\b429\b/iu, "This agent has reached a usage limit. Please try again later."],
  ["login", /re-?auth|log ?in|api key|authentication|\b40[13]\b/iu, "This agent cannot sign in to its model. Its owner has to renew the login."],
  ["outage", /overloaded|api_error|server_error|\b5\d\d\b|timed? ?out|econn|fetch failed/iu, "The model's provider is having trouble. Please try again in a few minutes."],
  ["rejected", /invalid_request|\b400\b|rejected/iu, "The model could not take that message. Please try again, or send /new if it keeps happening."],
];
const REPEATED = new Set(["fallback", "cleared", "credit", "limit", "login"]);

/** When each chat was last shown each sort of notice. @type {Map<string, number>} */
const shown = new Map();

/** @type {(folder: string, entry: object) => void} */
function log(folder, entry) {
  const path = join(folder, "notices.jsonl");
  if (existsSync(path) && statSync(path).size > LOG_BYTES) renameSync(path, `${path}.1`);
  appendFileSync(path, `${JSON.stringify({ at: new Date(), ...entry })}\n`, { mode: 0o600 });
}

/** @type {(key: string, quietMs: number) => boolean} */
function isRepeat(key, quietMs) {
  const age = Date.now() - (shown.get(key) ?? -Infinity);
  if (age >= 0 && age < quietMs) return true;
  if (shown.size >= MOST_CHATS) shown.clear();
  shown.set(key, Date.now());
  return false;
}

/** @type {(folder: string, chat: string, text: string) => {cancel: true} | {content: string} | undefined} */
export function treat(folder, chat, text) {
  try {
    if (text.length > LONGEST || text.includes("```") || !OF_THE_GATEWAY.test(text)) return undefined;
    const { quietMs, rewords } = JSON.parse(readFileSync(join(folder, "manners.json"), "utf8"));
    const [cause, , plain] = CAUSES.find(([, pattern]) => pattern.test(text)) ?? [""];
    if (REPEATED.has(cause) && isRepeat(`${chat} ${cause}`, quietMs)) {
      log(folder, { chat, did: "held back", text });
      return { cancel: true };
    }
    if (!rewords || !plain || !RAW.test(text)) return undefined;
    log(folder, { chat, did: "reworded", text });
    return { content: `⚠️ ${plain}` };
  } catch {
    return undefined;
  }
}
