//! Names Hermes's chats after their group, person or cron job.

use std::cell::LazyCell;

use serde_json::Value;
use warden_core::ChatName;
use warden_host::files;

use crate::agent::Agent;
use crate::chat::Snapshot;

/// The channel that stands for all runs of a cron job, if the session `id` is such a run. Hermes
/// names a run `cron_JOB_DATE_TIME`.
pub fn job_of(id: &str) -> Option<String> {
    Some(format!("cron:{}", id.strip_prefix("cron_")?.rsplitn(3, '_').nth(2)?))
}

impl Agent {
    pub fn name_chats(&self, names: &mut [ChatName]) {
        let routes = Snapshot::take(&self.home).map(|now| now.routes).unwrap_or_default();
        let jobs = LazyCell::new(|| {
            files::read_json::<Value>(&self.home.folder.join("cron/jobs.json")).unwrap_or_default()
        });
        for name in names {
            let key = &name.key.channel;
            if let Some(id) = key.strip_prefix("cron:") {
                let job = jobs["jobs"].as_array().into_iter().flatten().find(|job| job["id"] == id);
                name.title = job.and_then(|job| job["name"].as_str()).map(Into::into);
                name.job = Some(key.clone());
            } else if let Some(route) = routes.by_key.get(key) {
                name.title = title(key, &route.origin);
                name.service = route.origin["platform"].as_str().map(Into::into);
            }
        }
    }
}

/// The name of the chat `key`. In a group, each person can have a chat of their own with the agent.
fn title(key: &str, origin: &Value) -> Option<String> {
    let user = origin["user_name"].as_str();
    let is_theirs = origin["chat_type"] != "dm"
        && origin["user_id"].as_str().is_some_and(|id| key.ends_with(&format!(":{id}")));
    match (origin["chat_name"].as_str(), user) {
        (Some(group), Some(user)) if is_theirs => Some(format!("{group} / {user}")),
        (chat, _) => chat.or(user.filter(|_| origin["chat_type"] == "dm")).map(Into::into),
    }
}
