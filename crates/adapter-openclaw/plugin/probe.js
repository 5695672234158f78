// Answers session-warden's probe: one tiny call to an agent's model, with no history and no tools.
const TIMEOUT_MS = 60_000;
/** The model was asked, and did not answer. Other codes mean that the gateway could not ask it. */
const NO_ANSWER = /^LLM_COMPLETION_(FAILED|TIMEOUT|OUTPUT_REJECTED)$/;

/** @type {(api: any, params: {agentId?: string, model?: string}) => Promise<object>} */
async function probe(api, { agentId, model }) {
  try {
    const answer = await api.runtime.llm.complete({
      agentId,
      model,
      purpose: "session-warden.probe",
      messages: [{ role: "user", content: "Reply with the word OK." }],
      execution: { mode: "isolated-agent-runtime", timeoutMs: TIMEOUT_MS },
    });
    // The older gateway drops the provider's error, and returns no words.
    if (!answer.text) return { outcome: "failed", error: "the model said nothing" };
    return { outcome: "answered", model: answer.model, usage: answer.usage };
  } catch (/** @type {any} */ error) {
    return { outcome: NO_ANSWER.test(error.code) ? "failed" : "impossible", error: String(error.cause ?? error) };
  }
}

/** @type {(api: any) => void} */
export function offerProbe(api) {
  api.registerGatewayMethod?.("session-warden.probe", async (/** @type {any} */ { params, respond }) =>
    respond(true, await probe(api, params)),
  );
}
