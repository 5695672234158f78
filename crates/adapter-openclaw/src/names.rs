//! Names OpenClaw's chats after their group, person or cron job.

use warden_core::ChatName;

use crate::entry::Entry;
use crate::installation::{Chats, Installation};

/// What the newer and the older gateway put before a cron job's name in its label.
const JOB_PREFIXES: [&str; 2] = ["Automation: ", "Cron: "];

/// The key of the cron job that the session `key` stands for or is one run of.
pub fn job_of(key: &str) -> Option<&str> {
    let job = key.split_once(":run:").map_or(key, |(job, _)| job);
    (key.split(':').nth(2) == Some("cron")).then_some(job)
}

impl Installation {
    pub fn name_chats(&self, names: &mut [ChatName]) {
        let (agents, _) = self.read_agents(Chats::None);
        for name in names {
            let key = &name.key.channel;
            name.job = job_of(key).map(Into::into);
            let Some(agent) = agents.iter().find(|agent| agent.id == name.key.agent) else {
                continue;
            };
            let entry_of = |key: &String| agent.entries.by_key.get(key)?.as_ref().ok();
            let Some(entry) = name.job.as_ref().and_then(entry_of).or(entry_of(key)) else {
                continue;
            };
            name.title = title(key, entry);
            name.service =
                entry.reply_route().map(|route| route.channel).or_else(|| service_in(key));
        }
    }
}

fn title(key: &str, entry: &Entry) -> Option<String> {
    let parts: Vec<_> = key.split(':').skip(2).collect();
    let label = entry.label.as_deref().map(|label| match parts.first() {
        Some(&"cron") => {
            JOB_PREFIXES.iter().find_map(|start| label.strip_prefix(start)).unwrap_or(label)
        }
        _ => label,
    });
    let group =
        [entry.group_channel.as_ref().or(entry.subject.as_ref()), entry.topic_name.as_ref()];
    let group: Vec<_> = group.into_iter().flatten().map(String::as_str).collect();
    match parts[..] {
        _ if label.is_some() => label.map(Into::into),
        // All of an agent's direct chats can share one session, so its last sender does not name it.
        [_] => None,
        _ if !group.is_empty() => Some(group.join(" / ")),
        ["dashboard", ..] => entry.display_name.clone(),
        _ => entry.origin_label().and_then(|label| label.split(" id:").next()).map(Into::into),
    }
}

/// The chat service that the `key` of a group or a channel names.
fn service_in(key: &str) -> Option<String> {
    match key.split(':').collect::<Vec<_>>()[..] {
        ["agent", _, service, "group" | "channel", ..] => Some(service.into()),
        _ => None,
    }
}
