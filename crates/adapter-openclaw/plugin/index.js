// Written by `session-warden install openclaw`, and removed by `session-warden uninstall`.
// It shows each chat the handoff that session-warden published for it, and no other, it refuses
// the turns of a paused agent, and it passes on the clicks on a skill's card. Each file beside it
// has one more job.
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import process from "node:process";
import { holdToBudgets, isOverBudget } from "./budget.js";
import { offerCommand } from "./command.js";
import { offerModel } from "./model.js";
import { tidyNotices } from "./notices.js";
import { offerRecall } from "./recall.js";
import { limitReplays } from "./rights.js";
import { FOLDER, pathOf, read, remove, runWarden, write } from "./slots.js";
import { followMessages, takeNewest, takeUp } from "./waiting.js";

const REFUSED = join(dirname(FOLDER), "refused");
const LOADED = join(FOLDER, "loaded");
const TEXT_DISPLAY = 10;
const MOST_KEPT = 1000;
const NOT_KEPT = "This agent is paused, and your message could not be kept. Send it again later.";
const OWN_RESET_MS = 120_000;
/** A reset waits up to 15 s for a turn to end. */
const HOLD_MS = 20_000;

/** @type {(sessionKey: string) => string | undefined} */
function handoff(sessionKey) {
  const standby = read(sessionKey, "standby");
  // Without its transcript Claude Code starts empty, which is a reset in all but name.
  if (standby?.transcript && !existsSync(standby.transcript)) return standby.text;
  return read(sessionKey, "current")?.text;
}

/** @type {(sessionKey: string, reason: string) => void} */
function sessionEnded(sessionKey, reason) {
  const isAskedFor = ["new", "reset", "deleted"].includes(reason);
  if (isAskedFor) remove(sessionKey, "waiting");
  const announced = read(sessionKey, "resetting")?.at ?? 0;
  if (reason === "reset" && Date.now() - announced < OWN_RESET_MS) {
    remove(sessionKey, "resetting");
  } else if (isAskedFor) {
    for (const slot of ["current", "standby"]) remove(sessionKey, slot);
    noteWhoReset(sessionKey, "person");
  } else if (["daily", "idle", "compaction"].includes(reason) && read(sessionKey, "standby")) {
    renameSync(pathOf(sessionKey, "standby"), pathOf(sessionKey, "current"));
    noteWhoReset(sessionKey, "runtime");
  }
}

/** @type {(sessionKey: string, text: string) => void} */
function noteWhoReset(sessionKey, text) {
  write(pathOf(sessionKey, "began"), { sessionKey, text });
}

/** @typedef {Record<string, string | undefined>} Turn */

/**
 * Keeps a message that gets no turn now. session-warden brings it to the agent later.
 * Taking it writes a file too, and a hook that throws would let the turn run.
 * @type {(take: () => object | undefined) => boolean}
 */
function keep(take) {
  try {
    const message = take();
    if (!message) return false;
    if (existsSync(REFUSED) && readdirSync(REFUSED).length >= MOST_KEPT) return false;
    write(join(REFUSED, `${Date.now()}-${randomUUID()}.json`), message);
    return true;
  } catch {
    return false;
  }
}

/**
 * The older gateway's reset stops the turn of a message that arrives during it, and never answers it.
 * @type {(event: {content: string}, turn: Turn) => object | undefined}
 */
function holdDuringReset({ content }, { sessionKey }) {
  const reset = sessionKey ? read(sessionKey, "resetting") : undefined;
  if (!sessionKey || !reset?.holdsFor || Date.now() - reset.at > HOLD_MS) return undefined;
  const isKept = keep(() => {
    const message = takeNewest(sessionKey, content);
    return message && { ...message, agentId: reset.holdsFor, sessionKey };
  });
  return isKept ? { handled: true } : undefined;
}

/** @type {(event: {cleanedBody: string}, turn: Turn) => object | undefined} */
function refusal({ cleanedBody }, turn) {
  const { agentId, sessionKey, trigger, channel, accountId, senderId } = turn;
  const pause = agentId ? read(agentId, "paused") : undefined;
  // A subagent is part of a turn that is already running.
  if (!agentId || !pause || (pause.until ?? Infinity) <= Date.now() || sessionKey?.includes(":subagent:")) {
    return undefined;
  }
  if (trigger !== "user" || !sessionKey) return { handled: true };
  const isKept = keep(() => {
    const { name, isOwner, media } = takeUp(turn, cleanedBody);
    const sender = channel && senderId ? { channel, accountId, senderId, name, isOwner } : undefined;
    return { agentId, sessionKey, sender, text: cleanedBody, media };
  });
  return { handled: true, reply: { text: isKept ? pause.text : NOT_KEPT } };
}

/**
 * session-warden decides who may click, and what follows.
 * @type {(click: {senderId?: string, interaction: {data: string}, respond: any}) => Promise<object>}
 */
async function clicked({ senderId, interaction, respond }) {
  /** @type {{settled: boolean, texts: string[]}} */
  let answer = { settled: false, texts: ["session-warden could not be run. Use `session-warden skills` instead."] };
  try {
    const flags = ["skills", "click", `--user=${senderId ?? ""}`, `--button=${interaction.data}`];
    answer = JSON.parse(await runWarden(() => flags));
  } catch {
    // The person is told so.
  }
  if (answer.settled) {
    // A card is made of components alone, so its text is one too.
    const text = { isV2: true, type: TEXT_DISPLAY, serialize: () => ({ type: TEXT_DISPLAY, content: answer.texts[0] }) };
    await respond.editMessage({ components: [text] });
  } else {
    await answer.texts.reduce(
      (sent, text) => sent.then(() => respond.followUp({ text, ephemeral: true })),
      Promise.resolve(),
    );
  }
  return { handled: true };
}

/** Tells session-warden that this process has the plugin. `openclaw` commands load it too. */
function signIn() {
  try {
    write(join(LOADED, String(process.pid)), { limitsReplays: true });
    for (const pid of readdirSync(LOADED)) {
      if (existsSync("/proc/self") && !existsSync(`/proc/${pid}`)) rmSync(join(LOADED, pid), { force: true });
    }
  } catch {
    // Then handoffs travel in wakes too, which costs turns and loses nothing.
  }
}

export default {
  id: "session-warden",
  /**
   * @param {{
   *   on: (hook: string, handler: (event: any, context: any) => unknown) => void,
   *   registerInteractiveHandler?: (registration: object) => void,
   * }} api
   */
  register(api) {
    // With its cache of sessions.json on, OpenClaw refuses a chat's second message after a reset.
    process.env.OPENCLAW_SESSION_CACHE_TTL_MS ??= "0";

    api.on("before_prompt_build", (_event, { sessionKey }) => {
      if (!sessionKey) return undefined;
      const [text, news] = [handoff(sessionKey), read(sessionKey, "news")?.text];
      if (news) remove(sessionKey, "news");
      return text || news ? { appendSystemContext: text, prependContext: news } : undefined;
    });
    api.on("before_agent_reply", async (event, turn) => {
      // The last turn may have used up a budget since session-warden last looked.
      if (turn.agentId) await isOverBudget(turn.agentId);
      return refusal(event, turn);
    });
    holdToBudgets(api);
    api.on("before_dispatch", holdDuringReset);
    followMessages(api);
    limitReplays(api);
    offerCommand(api);
    offerModel(api);
    offerRecall(api);
    tidyNotices(api, dirname(FOLDER));
    api.on("session_end", ({ reason }, { sessionKey }) => {
      if (sessionKey) sessionEnded(sessionKey, reason);
    });
    api.registerInteractiveHandler?.({ channel: "discord", namespace: "harvest", handler: clicked });
    signIn();
  },
};
