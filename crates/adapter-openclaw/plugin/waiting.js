// Notes each message from when the gateway receives it until its turn takes it up. Meanwhile it is
// only in the gateway's memory, and a reset would drop it.
import { pathOf, read, remove, write } from "./slots.js";

const MOST_WAITING = 50;
/** With no turn running, a message that has waited this long is one that gets no turn. */
const STALE_MS = 60_000;

/** @typedef {{at: number, id?: string, text: string, sender: Record<string, any>, media?: object[]}} Received */

/** The chats whose turn is running. @type {Set<string>} */
const running = new Set();

/** @type {(sessionKey: string) => Received[]} */
const waitingIn = (sessionKey) => read(sessionKey, "waiting")?.messages ?? [];

/** @type {(sessionKey: string, messages: Received[]) => void} */
function save(sessionKey, messages) {
  if (messages.length === 0) remove(sessionKey, "waiting");
  else write(pathOf(sessionKey, "waiting"), { sessionKey, messages: messages.slice(-MOST_WAITING) });
}

/** @type {(sessionKey: string, isTaken: (message: Received) => boolean) => Received[]} */
function take(sessionKey, isTaken) {
  const all = waitingIn(sessionKey);
  const taken = all.filter(isTaken);
  if (taken.length > 0) save(sessionKey, all.filter((message) => !taken.includes(message)));
  return taken;
}

/** @type {(event: Record<string, any>, context: Record<string, any>) => void} */
function received({ content = "", messageId, senderId, media, metadata }, { sessionKey, channelId, accountId }) {
  if (!sessionKey) return;
  // A command is no message to the agent, and `/stop` empties the gateway's queue.
  if (content.startsWith("/")) return /^\/stop\b/.test(content) ? save(sessionKey, []) : undefined;
  const earlier = waitingIn(sessionKey).filter(({ at }) => running.has(sessionKey) || Date.now() - at < STALE_MS);
  const sender = { channel: channelId, accountId, senderId, name: metadata?.senderName };
  save(sessionKey, [...earlier, { at: Date.now(), id: messageId, text: content, sender, media: media ?? mediaIn(metadata) }]);
}

/**
 * The older gateway gives a message's files as two lists.
 * @type {(metadata?: {mediaPaths?: string[], mediaTypes?: string[]}) => object[] | undefined}
 */
const mediaIn = (metadata) => metadata?.mediaPaths?.map((path, at) => ({ path, contentType: metadata.mediaTypes?.[at] }));

/** The last message that each chat's history got, for as long as its turn has not begun.
 * @type {Map<string, Record<string, any>>} */
const lastWritten = new Map();

/** @type {(event: Record<string, any>, context: Record<string, any>) => void} */
function written({ message }, { sessionKey }) {
  if (message?.role !== "user" || !sessionKey) return;
  const facts = message["__openclaw"] ?? {};
  const text = typeof message.content === "string" ? message.content : JSON.stringify(message.content);
  // Several waiting messages can be joined into one.
  const taken = take(sessionKey, (own) => (own.id !== undefined && own.id === facts.transport?.messageId) || isIn(own, text));
  // The queue keeps its order, so an older message has been dropped from it, as by a plain "stop".
  if (taken.length > 0 && !running.has(sessionKey)) take(sessionKey, ({ at }) => at < taken[0].at);
  if (!running.has(sessionKey)) lastWritten.set(sessionKey, facts);
}

/** @type {(message: Received, text: string) => boolean} */
const isIn = (message, text = "") => message.text !== "" && `\n${text}\n`.includes(`\n${message.text}\n`);

/**
 * What is known of the message that begins a turn, beyond its words.
 * @type {(turn: Record<string, any>, body: string) => {name?: string, isOwner?: boolean, media?: object[]}}
 */
export function takeUp({ sessionKey, senderId }, body) {
  const facts = lastWritten.get(sessionKey);
  lastWritten.delete(sessionKey);
  if (facts?.senderId !== undefined && facts.senderId === senderId) {
    return { name: facts.senderName, isOwner: facts.senderIsOwner, media: facts.media };
  }
  const [own] = take(sessionKey, (message) => message.sender.senderId === senderId && isIn(message, body));
  return { name: own?.sender.name, media: own?.media };
}

/** @type {(sessionKey: string, text: string) => Received | undefined} */
export function takeNewest(sessionKey, text) {
  const newest = waitingIn(sessionKey).findLast((message) => message.text === text);
  return newest && take(sessionKey, ({ at, id }) => at === newest.at && id === newest.id)[0];
}

/** @type {(api: {on: (hook: string, handler: (event: any, context: any) => unknown) => void}) => void} */
export function followMessages(api) {
  api.on("message_received", received);
  api.on("before_message_write", written);
  api.on("llm_input", (_event, { sessionKey }) => {
    running.add(sessionKey);
    lastWritten.delete(sessionKey);
  });
  api.on("agent_end", (_event, { sessionKey }) => void running.delete(sessionKey));
}
