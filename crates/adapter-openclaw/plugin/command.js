// The `/warden` command, with which the owner controls session-warden from a chat. It calls no model.
import { runWarden } from "./slots.js";

const NO_OWNER =
  "/warden is off here, because the gateway names no owner for this service. Name one under commands.ownerAllowFrom in openclaw.json.";
const NOT_RUN = "session-warden did not answer. Run `session-warden doctor` on its machine.";

/**
 * @typedef {{
 *   args?: string, sessionKey?: string, agentId?: string, channel?: string, senderId?: string, from?: string,
 *   gatewayClientScopes?: string[], config: Record<string, any>,
 * }} Command
 */

/**
 * The older gateway calls every allowed sender an owner if the list has `*`, or nobody for this service.
 * @type {(command: Command) => boolean}
 */
function namesOwner({ config, channel }) {
  /** @type {string[]} */
  const owners = (config.commands?.ownerAllowFrom ?? []).map(String).map((/** @type {string} */ id) => id.trim());
  const isOfThisService = (/** @type {string} */ id) => id !== "" && (!id.includes(":") || id.startsWith(`${channel}:`));
  return owners.some(isOfThisService) && !owners.some((id) => id.endsWith("*"));
}

/**
 * A private chat's address is its sender's own id. Any chat of which we are not sure counts as a group.
 * @type {(command: Command) => boolean}
 */
function isPrivate({ sessionKey = "", from = "", senderId, gatewayClientScopes }) {
  if (/:(group|channel):/.test(`${sessionKey}:${from}`)) return false;
  if (gatewayClientScopes) return true;
  // Feishu gives the sender's id as the address of a group too, so the key must agree.
  const hasPrivateKey = /^agent:[^:]+:[^:]+(:thread:|$)|:(direct|dm):/.test(sessionKey);
  return hasPrivateKey && Boolean(senderId) && `:${from}`.endsWith(`:${senderId}`);
}

/** @type {(command: Command) => Promise<{text: string}>} */
async function handler(command) {
  const { args = "", sessionKey = "", gatewayClientScopes } = command;
  // Only the gateway's own clients have scopes, such as its web page, and those are the admin's here.
  if (!gatewayClientScopes && !namesOwner(command)) return { text: NO_OWNER };
  const chat = [`--agent=${command.agentId ?? sessionKey.split(":")[1]}`, `--channel=${sessionKey}`];
  if (isPrivate(command)) chat.push("--private");
  try {
    return { text: (await runWarden((runtime) => ["chat-command", `--runtime=${runtime}`, ...chat, "--", args])).trim() };
  } catch {
    return { text: NOT_RUN };
  }
}

/** @type {(api: any) => void} */
export function offerCommand(api) {
  api.registerCommand?.({
    name: "warden",
    description: "See and control session-warden (for the owner)",
    acceptsArgs: true,
    // With this, the gateway itself refuses everyone but its owner.
    requiredScopes: ["operator.admin"],
    handler,
  });
}
