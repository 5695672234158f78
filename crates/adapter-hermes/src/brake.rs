//! Refusing and stopping turns, which the plugin does inside the gateway. See `plugin/brake.py`.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use warden_core::policy::Reason;
use warden_core::{
    Activity, Attachment, Brake, Message, Refusal, Refused, Result, Runtime, SessionKey, Timestamp,
    async_trait,
};
use warden_host::KeptMessages;
use warden_host::files;

use crate::gateway::Gateway;
use crate::{Hermes, Home, plugin, senders};

const PAUSED: &str = "paused.json";
const CHECKS: &str = "checks.json";

/// A message that the plugin refused during a pause, and saved so that it can be delivered later.
#[derive(Deserialize)]
struct Kept {
    chat: String,
    text: String,
    platform: String,
    user: Option<String>,
    name: Option<String>,
    files: Vec<Attachment>,
}

/// The paths of the files that tell the plugin to refuse turns and to check budgets.
pub fn orders(home: &Home) -> [PathBuf; 2] {
    [PAUSED, CHECKS].map(|name| home.own_folder().join(name))
}

impl Hermes {
    fn kept(&self) -> KeptMessages {
        KeptMessages(self.0.home.own_folder().join("refused"))
    }

    /// Writes `order` to the file `name` for the plugin, or removes the file if `order` is `None`.
    /// The runtime's id and the agent's name are added, because the plugin needs them to ask for a
    /// budget check.
    fn give(&self, name: &str, order: Option<Value>) -> Result<()> {
        let home = &self.0.home;
        let path = home.own_folder().join(name);
        let Some(mut order) = order else { return files::remove(&path).map(drop) };
        order["runtime"] = home.id.as_str().into();
        order["agent"] = home.agent.as_str().into();
        files::write(&path, order.to_string().as_bytes()).map(drop)
    }

    async fn interrupt(&self, session: &SessionKey, notice: Option<&str>) -> Result<()> {
        let chat = session.clone();
        let request = json!({"call": "abort", "notice": notice});
        self.with_agent(move |agent| agent.call_plugin(&chat, request)).await.map(drop)
    }
}

#[async_trait]
impl Brake for Hermes {
    async fn abort(&self, session: &SessionKey) -> Result<()> {
        let is_running =
            async || Result::Ok(self.read_state(session).await?.activity == Activity::Running);
        if is_running().await? {
            self.interrupt(session, None).await?;
        }
        for _ in 0..60 {
            if !is_running().await? {
                break;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    }

    /// Only a looping turn can be stopped, and only with the plugin. An interruption is just a
    /// request, which a stalled turn may never see.
    fn can_abort(&self, reason: Reason) -> bool {
        reason == Reason::Loop && self.cannot_refuse().is_none()
    }

    /// Interrupts the turn without waiting for it to end. The turn may be blocked on the very
    /// budget check that makes this call.
    async fn abort_for_pause(&self, session: &SessionKey, notice: Option<&Message>) -> Result<()> {
        self.interrupt(session, notice.map(|notice| notice.text.as_str())).await
    }

    fn require_checks(&self, until: Option<Timestamp>) -> Result<()> {
        let until = until.filter(|_| plugin::folder(&self.0.home).is_dir());
        self.give(CHECKS, until.map(|until| json!({"until": until.as_second()})))
    }

    fn refuse(&self, _agent: &str, refusal: Option<&Refusal>) -> Result<()> {
        let order = |refusal: &Refusal| {
            let until = refusal.until.map(|until| until.as_duration().as_secs_f64());
            json!({"text": refusal.notice, "until": until})
        };
        self.give(PAUSED, refusal.map(order))
    }

    fn cannot_refuse(&self) -> Option<String> {
        let home = &self.0.home;
        if home.serving_home().is_some() {
            return Some("another profile's gateway serves it".into());
        }
        let brakes = plugin::sign_in(&Gateway::look(&self.0)).is_some_and(|plugin| plugin.brakes);
        (!brakes).then(|| {
            format!(
                "its gateway does not run this version's plugin, which needs Hermes 0.19; run \
                 `session-warden install hermes`, and then `{}`",
                home.restart_command()
            )
        })
    }

    fn refused(&self) -> Result<Vec<Refused>> {
        let home = &self.0.home;
        let refused = |(name, kept): (String, Kept)| {
            let mut refused =
                Refused::new(name, SessionKey::new(&home.agent, kept.chat), kept.text);
            refused.message.attachments = kept.files;
            refused.message.sender =
                kept.user.map(|user| senders::of_user(home, &kept.platform, &user, kept.name));
            refused
        };
        Ok(self.kept().all()?.into_iter().map(refused).collect())
    }

    fn forget(&self, message: &Refused) -> Result<()> {
        self.kept().forget(&message.id)
    }
}
