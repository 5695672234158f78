//! One tiny call to a chat's model, which the plugin makes inside the gateway.

use std::time::Duration;

use serde_json::json;
use warden_core::{Error, ErrorKind, Probe, Result, SessionKey, Usage};

use crate::OpenClaw;

/// The plugin gives the model a minute.
const DEADLINE: Duration = Duration::from_secs(90);

impl OpenClaw {
    pub(crate) async fn probe_model(&self, session: &SessionKey) -> Result<Probe> {
        let agent = self.declared_agent(session).await?;
        let entry = &agent.row(session)?.entry;
        let mut params = json!({"agentId": agent.id});
        if let Some(model) = entry.chosen_model() {
            params["model"] = model.into();
        }
        let mut connection = self.find_gateway().await?.connect().await?;
        let answer = connection.call("session-warden.probe", &params, DEADLINE).await?;
        let error = answer["error"].as_str().unwrap_or_default();
        match answer["outcome"].as_str() {
            Some("answered") => {
                let count = |name: &str| answer["usage"][name].as_u64().unwrap_or(0);
                let mut usage = Usage::default();
                usage.model = answer["model"].as_str().unwrap_or_default().into();
                usage.input = count("inputTokens");
                usage.output = count("outputTokens");
                usage.cache_read = count("cacheReadTokens");
                usage.cache_write = count("cacheWriteTokens");
                Ok(Probe::Answered(usage))
            }
            // The gateway starts Claude Code for such a call without the user's settings, and a login can be in those.
            Some("failed") if !error.contains("Not logged in") => Ok(Probe::Failed),
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                format!("the gateway cannot probe this model: {error}"),
            )),
        }
    }
}
