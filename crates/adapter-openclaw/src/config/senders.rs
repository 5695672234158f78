//! What the config says about the people who write to an agent.

use serde_json::Value;
use warden_core::{Sender, SessionKey};

use super::Config;
use crate::sender::Origin;

impl Config {
    /// Whether a per-sender tool policy may apply to `origin` in `chat`. This matters because the
    /// gateway applies no such policy to a turn that we start. In doubt the answer is yes.
    pub fn may_limit_tools(&self, chat: &SessionKey, origin: &Origin) -> bool {
        let search = Search { chat: &chat.channel, sender: origin.sender_id.as_deref() };
        let own = self.agent(&chat.agent).map_or(&Value::Null, |agent| &agent["tools"]);
        let channels = self.root["channels"].as_object().into_iter().flatten();
        let mut channels =
            channels.filter(|(id, _)| origin.channel.as_ref().is_none_or(|own| own == *id));
        [&self.root["tools"], own]
            .into_iter()
            .any(|tools| search.names_sender(&tools["toolsBySender"]))
            || channels.any(|(_, channel)| search.finds_policy(channel))
    }

    /// Whether the config says who the owners are. A wildcard does not.
    pub fn names_owner(&self) -> bool {
        let is_wildcard =
            |owner: &Value| owner.as_str().is_some_and(|own| own.trim().ends_with('*'));
        let owners = self.root["commands"]["ownerAllowFrom"].as_array();
        owners.is_some_and(|all| !all.is_empty() && !all.iter().any(is_wildcard))
    }

    /// Marks `sender` as the owner if the config names them as one, which an older gateway does not
    /// record. If the config names no owner, the only allowed sender counts as one. The sender's
    /// origin is not changed, so they gain no tools by this.
    pub fn recognise_owner(&self, sender: &mut Sender) {
        let origin = Origin::of(Some(sender));
        let (Some(channel), Some(id)) = (&origin.channel, &origin.sender_id) else { return };
        let owners = self.root["commands"]["ownerAllowFrom"].as_array();
        if let Some(owners) = owners.filter(|all| !all.is_empty()) {
            sender.is_owner |= owners.contains(&format!("{channel}:{id}").into());
            return;
        }
        let channel = &self.root["channels"][channel];
        let of_account =
            &channel["accounts"][origin.account_id.as_deref().unwrap_or_default()]["allowFrom"];
        let lists = [of_account, &channel["allowFrom"], &channel["dm"]["allowFrom"]];
        if let Some([only]) = lists.into_iter().find_map(Value::as_array).map(Vec::as_slice) {
            let only = only.as_str().map_or_else(|| only.to_string(), str::to_owned);
            sender.is_owner |= only.rsplit(':').next() == Some(id);
        }
    }
}

/// A search of the config for tool policies that may apply to one sender in one chat.
struct Search<'a> {
    chat: &'a str,
    sender: Option<&'a str>,
}

impl Search<'_> {
    /// Whether any key of the `toolsBySender` table `policies` may match the sender. A key is ruled
    /// out only if it is the id of somebody else.
    fn names_sender(&self, policies: &Value) -> bool {
        let may_match = |key: &String| {
            let key = key.trim().to_lowercase();
            let id = key
                .strip_prefix("id:")
                .or_else(|| Some(key.strip_prefix("channel:")?.split_once(':')?.1));
            // Match substrings, because an IRC sender can also be named by a part of their id.
            id.zip(self.sender).is_none_or(|(id, sender)| {
                sender.to_lowercase().contains(id.trim().trim_start_matches('@'))
            })
        };
        policies.as_object().is_some_and(|policies| policies.keys().any(may_match))
    }

    fn finds_policy(&self, settings: &Value) -> bool {
        let is_another_group =
            |id: &str| id.parse::<i64>().is_ok() && !self.chat.split(':').any(|part| part == id);
        let is_in_group = self.chat.split(':').any(|part| matches!(part, "group" | "channel"));
        settings.as_object().into_iter().flatten().any(|(key, value)| match key.as_str() {
            "toolsBySender" => self.names_sender(value),
            // The gateway finds the `tools` policy of a direct chat or a named channel through the
            // sender's message, which a turn that we start does not have.
            "tools" => true,
            // The gateway applies a group's own `tools` to our turns too, so only the group's
            // per-sender and per-topic policies matter.
            "groups" => value.as_object().into_iter().flatten().any(|(id, group)| {
                is_in_group
                    && !is_another_group(id)
                    && (self.names_sender(&group["toolsBySender"])
                        || self.finds_policy(&group["topics"]))
            }),
            "direct" | "dms" if is_in_group => false,
            _ => self.finds_policy(value),
        })
    }
}
