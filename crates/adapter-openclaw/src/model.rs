//! Calls to a chat's model, which the plugin makes inside the gateway.

use std::time::Duration;

use serde_json::json;
use warden_core::{Answer, Error, ErrorKind, Question, Result, SessionKey, Usage};

use crate::OpenClaw;

/// The extra time that the gateway is given on top of the model's deadline.
const SLACK: Duration = Duration::from_secs(30);

impl OpenClaw {
    /// Asks the chat's model a `question` through the plugin. The inner error is the model's own
    /// failure, and the outer error means that the model could not be asked.
    pub(crate) async fn call_model(
        &self,
        session: &SessionKey,
        question: &Question,
        deadline: Duration,
    ) -> Result<Result<Answer>> {
        let agent = self.declared_agent(session).await?;
        let mut params = json!({"agentId": agent.id, "instructions": question.instructions,
            "material": question.material, "timeoutMs": deadline.as_millis() as u64});
        if let Some(model) = agent.row(session)?.entry.chosen_model() {
            params["model"] = model.into();
        }
        let call = async {
            let mut connection = self.find_gateway().await?.connect().await?;
            connection.call("session-warden.ask", &params, deadline.saturating_add(SLACK)).await
        };
        let impossible = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unsupported, format!("the gateway cannot ask this model: {why}"))
        };
        let answer = call.await.map_err(|error| impossible(&error))?;
        let text = |name: &str| answer[name].as_str().unwrap_or_default();
        match text("outcome") {
            "answered" => {
                let count = |name: &str| answer["usage"][name].as_u64().unwrap_or(0);
                let mut usage = Usage::default();
                usage.model = text("model").into();
                usage.input = count("inputTokens");
                usage.output = count("outputTokens");
                usage.cache_read = count("cacheReadTokens");
                usage.cache_write = count("cacheWriteTokens");
                Ok(Ok(Answer::new(text("text"), usage)))
            }
            // "Not logged in" does not count as the model's failure. The gateway starts Claude Code
            // for this call without the user's settings, which may hold the login.
            "failed" if !text("error").contains("Not logged in") => {
                Ok(Err(Error::new(ErrorKind::Unavailable, text("error"))))
            }
            _ => Err(impossible(&text("error"))),
        }
    }
}
