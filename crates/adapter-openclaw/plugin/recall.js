// The tool with which an agent searches what was said in its chat.
//
// The gateway says which chat that is. The model's arguments are only ever the question and the hit.
import { runWarden } from "./slots.js";

const NAME = "chat_recall";

/** @type {(chat: {agentId?: string, sessionKey?: string}) => object | null} */
function toolFor({ agentId, sessionKey }) {
  if (!agentId || !sessionKey) return null;
  return {
    name: NAME,
    label: "Recall",
    description:
      "Search all that was said in this chat, its earlier sessions too. Use it before you say that you do not remember.",
    parameters: {
      type: "object",
      properties: {
        question: { type: "string", description: "What to look for, in plain words" },
        open: { type: "string", description: "The id of a hit, to read the talk around it instead" },
      },
    },
    execute: async (/** @type {string} */ _call, /** @type {any} */ { question, open }) => {
      const wanted = open ? [`--open=${open}`] : ["--", String(question ?? "").slice(0, 2000)];
      const chat = ["--as-agent", `--agent=${agentId}`, `--channel=${sessionKey}`];
      const text = await runWarden((runtime) => ["recall", `--runtime=${runtime}`, ...chat, ...wanted]);
      return { content: [{ type: "text", text }], details: {} };
    },
  };
}

/** @type {(api: any) => void} */
export function offerRecall(api) {
  api.registerTool?.(toolFor, { name: NAME });
}
