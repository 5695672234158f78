use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use warden_core::text::one_line;
use warden_core::{Answer, Error, ErrorKind, Model, Question, Result, async_trait};

const MAX_OUTPUT_TOKENS: u32 = 8192;

/// The Anthropic Messages API.
#[derive(Debug)]
pub struct AnthropicApi {
    url: String,
    key: SecretString,
    model: String,
}

impl AnthropicApi {
    /// `model` at `base_url`, such as `https://api.anthropic.com`.
    pub fn new(base_url: &str, key: &str, model: &str) -> Self {
        let url = format!("{}/v1/messages", base_url.trim_end_matches('/'));
        Self { url, key: key.into(), model: model.to_owned() }
    }
}

#[async_trait]
impl Model for AnthropicApi {
    async fn ask(&self, question: &Question) -> Result<Answer> {
        let unreachable = |error| crate::http::unreachable("the Anthropic API", error);
        let model = question.model.as_ref().unwrap_or(&self.model);
        // A redirect would take the key to another host.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let response =
            (client.timeout(crate::LONGEST_CALL).build().map_err(unreachable)?.post(&self.url))
                .header("x-api-key", self.key.expose_secret())
                .header("anthropic-version", "2023-06-01")
                .json(&json!({
                    "model": model,
                    "max_tokens": MAX_OUTPUT_TOKENS,
                    "system": question.instructions,
                    "messages": [{"role": "user", "content": question.material}],
                }))
                .send()
                .await
                .map_err(unreachable)?;

        let status = response.status();
        let body: Value = response.json().await.unwrap_or_default();
        let Some(blocks) = body["content"].as_array().filter(|_| status.is_success()) else {
            let passing = status.is_server_error() || status.as_u16() == 429;
            let kind = if passing { ErrorKind::Unavailable } else { ErrorKind::Refused };
            let why =
                one_line(body["error"]["message"].as_str().unwrap_or("no message in it"), 300);
            return Err(Error::new(
                kind,
                format!("the Anthropic API answered with status {status}: {why}"),
            ));
        };
        let refused = body["stop_reason"] == "refusal";
        let text: String =
            blocks.iter().filter_map(|block| block["text"].as_str()).filter(|_| !refused).collect();
        Ok(Answer::new(text, crate::usage_in(&body, model)))
    }
}
