use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use warden_core::{Answer, Error, ErrorKind, Model, Question, Result, async_trait};

use crate::http;

const SERVICE: &str = "the Anthropic API";
const MAX_OUTPUT_TOKENS: u32 = 8192;
/// The values of `stop_reason` that mean that an answer is incomplete.
const UNFINISHED: [&str; 3] = ["refusal", "max_tokens", "model_context_window_exceeded"];

/// The Anthropic Messages API.
#[derive(Debug)]
pub struct AnthropicApi {
    url: String,
    key: SecretString,
    model: String,
}

impl AnthropicApi {
    /// Creates a client that asks `model` with the API key `key`. `base_url` is an address such as
    /// `https://api.anthropic.com`.
    pub fn new(base_url: &str, key: &str, model: &str) -> Self {
        let url = format!("{}/v1/messages", base_url.trim_end_matches('/'));
        Self { url, key: key.into(), model: model.to_owned() }
    }

    async fn ask_once(&self, question: &Question) -> Result<Answer> {
        let model = question.model.as_ref().unwrap_or(&self.model);
        let asked = json!({
            "model": model,
            "max_tokens": MAX_OUTPUT_TOKENS,
            "system": question.instructions,
            "messages": [{"role": "user", "content": question.material}],
        });
        let build = |client: reqwest::Client| {
            (client.post(&self.url).timeout(crate::LONGEST_CALL))
                .header("x-api-key", self.key.expose_secret())
                .header("anthropic-version", "2023-06-01")
                .json(&asked)
        };
        let body = http::call(SERVICE, &self.key, build).await?;
        let cut_off =
            || Error::new(ErrorKind::Unavailable, format!("{SERVICE} sent an incomplete answer"));
        let blocks = body["content"].as_array().ok_or_else(cut_off)?;
        // An incomplete answer's text is dropped, because it could be mistaken for a whole one. The
        // call was still billed, so it gives an empty answer with its usage instead of an error.
        let is_whole = !UNFINISHED.iter().any(|reason| body["stop_reason"] == *reason);
        let text: String =
            blocks.iter().filter_map(|block| block["text"].as_str()).filter(|_| is_whole).collect();
        Ok(Answer::new(text, crate::usage_in(&body, model)))
    }
}

#[async_trait]
impl Model for AnthropicApi {
    async fn ask(&self, question: &Question) -> Result<Answer> {
        let backoff = |fault: &Error| {
            fault.retry_after().or(fault.is_retryable().then_some(http::SHORTEST_BACKOFF))
        };
        http::retry_once(backoff, || self.ask_once(question)).await
    }
}
