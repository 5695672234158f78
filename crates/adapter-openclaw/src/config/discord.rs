//! Reads from the config whose messages the gateway accepts in a Discord channel.

use serde_json::Value;
use warden_core::{DiscordAccess, Route};

use super::Config;

impl Config {
    /// The bot token and access rules for the Discord channel of `route`. A chat does not name its
    /// guild, so the strictest rules of all the guilds that it may be in apply. Roles cannot be
    /// looked up, so they admit nobody here.
    pub fn discord_access(&self, route: &Route) -> DiscordAccess {
        let discord = &self.root["channels"]["discord"];
        let account = &discord["accounts"][route.account.as_deref().unwrap_or("default")];
        let guilds = account["guilds"].as_object().or(discord["guilds"].as_object());
        let mut guilds: Vec<_> = guilds.into_iter().flat_map(|guilds| guilds.values()).collect();
        let names_it = |guild: &&Value| guild["channels"][&route.channel].is_object();
        if guilds.iter().any(names_it) {
            guilds.retain(names_it);
        }
        let token = self.text(&account["token"]).or_else(|| self.text(&discord["token"]));
        let mut access = DiscordAccess::default();
        access.token = token;
        for guild in guilds {
            let places = [&guild["channels"][&route.channel], &guild["channels"]["*"], guild];
            let rule =
                |key: &str| places.iter().map(|place| &place[key]).find(|found| !found.is_null());
            access.needs_mention |= rule("requireMention").is_none_or(|needs| *needs != false);
            let name = |user: &Value| {
                let written = user.as_str().map_or_else(|| user.to_string(), str::to_owned);
                written.rsplit(':').next().unwrap_or_default().to_owned()
            };
            let list = |key| rule(key).and_then(Value::as_array).filter(|list| !list.is_empty());
            let mut users: Vec<_> = list("users").into_iter().flatten().map(name).collect();
            if list("users").or(list("roles")).is_some() && !users.iter().any(|user| user == "*") {
                users.retain(|user| {
                    access.senders.as_ref().is_none_or(|others| others.contains(user))
                });
                access.senders = Some(users);
            }
        }
        access
    }
}
