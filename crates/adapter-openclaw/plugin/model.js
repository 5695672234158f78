// Puts one question to an agent's model, with no history and no tools: a probe, or a call for a summary.

/** The model was asked, and did not answer. Other codes mean that the gateway could not ask it. */
const NO_ANSWER = /^LLM_COMPLETION_(FAILED|TIMEOUT|OUTPUT_REJECTED)$/;

/** @type {(api: any, params: Record<string, any>) => Promise<object>} */
async function ask(api, { agentId, model, instructions, material, timeoutMs }) {
  try {
    const answer = await api.runtime.llm.complete({
      agentId,
      model,
      purpose: "session-warden",
      systemPrompt: instructions || undefined,
      messages: [{ role: "user", content: material }],
      execution: { mode: "isolated-agent-runtime", timeoutMs },
    });
    // The older gateway drops the provider's error, and returns no words.
    if (!answer.text) return { outcome: "failed", error: "the model said nothing" };
    return { outcome: "answered", text: answer.text, model: answer.model, usage: answer.usage };
  } catch (/** @type {any} */ error) {
    return { outcome: NO_ANSWER.test(error.code) ? "failed" : "impossible", error: String(error.cause ?? error) };
  }
}

/** @type {(api: any) => void} */
export function offerModel(api) {
  api.registerGatewayMethod?.("session-warden.ask", async (/** @type {any} */ { params, respond }) =>
    respond(true, await ask(api, params)),
  );
}
